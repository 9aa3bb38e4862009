"""Assigns points on the region's boundary, or outside it by rounding, to the adjacent material.

A material's fields are meaningless far from it, so such a point must not fall to another one.
"""

import dataclasses
from collections.abc import Iterable
from functools import reduce

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import parts, replace
from pinnsweep.formulas.parser import Where
from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.frame import TYPED
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.geometry.quadrature import Locus
from pinnsweep.support.errors import InputError


def closed_at_boundary(test: Expr, finder: PlaceFinder) -> Expr:
    """Return the test, changed so that boundary points get the result of their inner neighbours.

    Otherwise the point x = 0 would be outside the layer 0 < x < 1, and get another layer's field.
    """
    domain = finder.domain
    changed = {
        node: _grown(node, 0.2 * domain.slack[domain.space].min()) for node in _bodies_in(test)
    }
    try:
        points = finder.place(Where("boundary")).survey
    except InputError:
        return replace(test, changed)
    outward = domain.normals(points)
    inner = domain.points(domain.array(points) - 1e5 * domain.slack * outward)
    for node in (node for node in parts(test) if node.func in (f.lt, f.le)):
        margin = node.args[1] - node.args[0]
        change = evaluate(margin, inner) - (there := evaluate(margin, points))
        if (tied := abs(there) < 1e-3 * abs(change)).any():
            step = float(np.quantile(change[tied], 0.5, method="lower"))
            changed[node] = node.func(node.args[0], node.args[1] + f.number(2e-6 * step))
            if not points_on(finder.interior.edge(node)):
                changed[node] = f.number(step > 0)
    return replace(test, changed)


def points_on(locus: Locus) -> tuple[np.ndarray, np.ndarray] | None:
    """Return some points of an interface, and its normals there."""
    pieces = locus.quadrature(locus.domain.low, locus.domain.high, 4)
    if not pieces:
        return None
    return np.concatenate([q.x for q in pieces]), np.concatenate([q.normals for q in pieces])


def widened_outside(tests: Iterable[Expr], domain: Domain) -> dict[Expr, Expr]:
    """Return a replacement for each body in the tests, which extends just past the region."""
    reach = 10 * TYPED * float(domain.half[domain.space].max(initial=0))
    bodies = {node for test in tests for node in _bodies_in(test)}
    inside = reduce(f.all_of, domain.tests(), f.ONE) if bodies else f.ONE
    return {node: f.where(inside, node, _grown(node, reach)) for node in bodies}


def _bodies_in(test: Expr) -> list[f.Tabulated]:
    return list(filter(f.is_indicator, parts(test)))


def _grown(node: Expr, reach: float) -> Expr:
    grown = dataclasses.replace(node.interpolant, reach=reach)
    return f.indicator(grown, [x.name for x in node.args])
