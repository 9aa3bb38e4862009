"""Corners of a plane domain, where a solution's derivatives may be infinite.

The mean squared residual is then infinite too, and minimising it pollutes the whole solution.
Weighting residuals by a power of the distance to the corner makes it finite (Kondratiev's weighted
norms).
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from sympy import Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.tape import Points, count, select
from pinnsweep.geometry.places import Place
from pinnsweep.geometry.samplers import even_points
from pinnsweep.problem.model import Model, Rule

STRAIGHT = 0.45  # radians: a boundary that turns by less has no corner that matters
SAME = 0.008  # of the box's half-widths: ends this close together are one corner
MOST_ENDS = 250  # an outline with more is rough everywhere, and no corner is weighted
NEAR = 0.02  # of the box's shorter side
# How far the powers exceed those of the energy norm. More converges faster, but lets in false
# solutions that grow like r^-EXCESS.
EXCESS = 0.25

Corner = list[float]  # its two coordinates of space


def find_corners(model: Model, mixed: bool = False) -> list[Corner]:
    """Return the points where the boundary has a kink, or a condition on it ends.

    `mixed` ones have conditions of different orders on their sides, such as a clamp and a load.
    """
    domain, sides = model.domain, defaultdict(set)
    for rule in model.rules if len(domain.space) == 2 and _half_order(model) >= 1 else ():
        if rule.governs and isinstance(rule.source, Place) and rule.source.has_normals:
            sides[rule.source].add(_order(rule, model))
    ends = [(x, frozenset(orders)) for side, orders in sides.items() for x in _ends(side)]
    corners = []
    while 0 < len(ends) <= MOST_ENDS:
        same = [(abs(x - ends[0][0]) < SAME * domain.half[domain.space]).all() for x, _ in ends]
        points, orders = zip(*compress(ends, same), strict=True)
        if not mixed or len(set(orders)) > 1:
            corners.append(np.median(points, axis=0).tolist())
        ends = list(compress(ends, np.logical_not(same)))
    return corners


def _ends(place: Place) -> np.ndarray:
    return place.locus.kinks(place.domain.array(place.survey)[0], STRAIGHT).x


def points_near(place: Place, corner: Corner) -> Points:
    """Return points of a place around a corner, evenly spread in their distance from it."""
    domain = place.domain
    x = domain.array(place.survey)
    radius, turn = even_points(count(place.survey), 2, (1,)).T
    ways = np.column_stack([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)])
    x[:, domain.space] = NEAR * _shorter_side(place) * radius[:, None] * ways + corner
    points = domain.points(x[((domain.low < x) & (x < domain.high)).all(axis=1)])
    return select(points, place.accepts(points))


def off_corners(model: Model, points: Points) -> np.ndarray:
    """Return which of the points lie on no corner."""
    domain = model.domain
    x, corners = domain.array(points)[:, domain.space], np.reshape(find_corners(model), (-1, 2))
    return ~(abs(x[:, None] - corners) < SAME * domain.half[domain.space]).all(axis=2).any(axis=1)


def with_corner_weights(model: Model, corners: Sequence[Corner]) -> Model:
    """Return the model with each rule times a power of the distance to the nearest corner."""
    plane = [Symbol(model.domain.names[axis]) for axis in model.domain.space]
    side, half_order = f.number(_shorter_side(model.interior)), _half_order(model)
    squares = (
        sum(((x - f.number(value)) / side) ** 2 for x, value in zip(plane, corner, strict=True))
        for corner in corners
    )
    nearest = f.smallest(f.ONE, *squares)

    def weighed(rule: Rule) -> Rule:
        if not (isinstance(rule.source, Place) and rule.source.dimensions and rule.governs):
            return rule
        power = _order(rule, model) - half_order + EXCESS + rule.source.has_normals / 2
        factor = f.power(nearest, f.number(power / 2))
        return replace(rule, residual=rule.residual * factor) if power > 0 else rule

    return replace(model, rules=tuple(map(weighed, model.rules)))


def _order(rule: Rule, model: Model) -> int:
    """Return the order of a rule's highest derivative in space."""
    return model.jets.order(rule.residual, model.domain.space)


def _half_order(model: Model) -> float:
    equations = (rule for rule in model.rules if rule.kind == "equation" and rule.governs)
    return max((_order(rule, model) for rule in equations), default=0) / 2


def _shorter_side(place: Place) -> float:
    return 2 * float(place.domain.half[place.domain.space].min())
