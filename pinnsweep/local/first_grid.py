"""The boxes that a solve starts from, found from the problem's shape and its formulas."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import parts, symbols_in
from pinnsweep.formulas.events import stopping_times
from pinnsweep.geometry.places import Place
from pinnsweep.geometry.quadrature import Quadrature
from pinnsweep.local.equations import Formulation
from pinnsweep.local.features import Orders
from pinnsweep.local.partition import Box
from pinnsweep.support.errors import InputError

BOXES = {1: 4, 2: 12, 3: 4}  # the least number of boxes, by the number of divided coordinates
LONGEST = 64  # the most boxes along one coordinate
MOST_CUTS = 40  # for the edges of formulas, along one coordinate
MOST_BOXES = 1500  # past this, shapes are left to refinement
PULSE = 0.005  # a pulse narrower than this share of a side might fall between the points
SHARP = np.radians(30)  # a corner that turns by less needs no cut
CURVATURE = 4  # a box may be so many times as long as its distance from a curved wall's centre
# The argument at which each of these functions is taken to have the edge of its peak or step.
_LEVELS = {f.exp: -3, f.cosh: 2, f.tanh: 0, f.erf: 0, f.erfc: 0}

_Coefficients = dict[Orders, np.ndarray]  # of one output's derivatives in one equation


class _Cut(NamedTuple):
    """A flat piece of edge, which should not lie inside a box."""

    axis: int
    low: np.ndarray
    high: np.ndarray


def first_grid(
    equations: Formulation, whole: Box, axes: Sequence[int], near_holes: float = CURVATURE
) -> list[Box]:
    """Return boxes of about equal sides, which are cut only along these axes.

    Flat walls and the edges of formulas lie on their faces, and corners at their vertices. Near a
    curved wall or a peak they are about as small as its radius. `near_holes` takes the place of
    `CURVATURE` where the wall is that of a hole.
    """
    if not axes:
        return [whole]
    walls = _walls(equations, whole)
    bends = _bends([*walls, *_outlines(equations, whole)], near_holes)
    found = [cut for cut in _cuts(equations, whole, walls) if cut.axis in axes]
    along = np.array([cut.axis for cut in found], int)
    lows, highs = np.reshape([cut[1:] for cut in found], (-1, 2, len(whole.low))).transpose(1, 0, 2)
    sides, positions = usual_sides(equations, tuple(axes)), lows[np.arange(len(found)), along]
    # A cut must lie strictly inside a box along its axis, and only touch it along the others.
    slack = np.where(np.arange(len(whole.low)) == along[:, None], -1e-7, 1e-7)
    boxes: list[Box] = []
    pending = [whole]
    while pending:
        box, is_early = pending.pop(0), len(boxes) + len(pending) < MOST_BOXES
        margins = slack * box.sides
        inside = ((highs > box.low - margins) & (lows < box.high + margins)).all(axis=1)
        counts = np.maximum(np.round(box.sides / sides), 1).astype(int)
        if inside.any() and is_early:  # the cut that leaves the widest narrower part
            widths = np.minimum(positions - box.low[along], box.high[along] - positions)
            best = np.where(inside, widths / sides[along], 0).argmax()
            pending += box.cut(along[best], positions[best])
        elif counts.max() > 1:
            pending += box.divided(counts)
        elif is_early and (bent := [k for k in _too_long(box, *bends) if k in axes]):
            pending += box.split(dict.fromkeys(bent, 0.5))
        else:
            boxes.append(box)
    return boxes


def formula_edges(equations: Formulation, axis: int) -> np.ndarray:
    """Return the positions along an axis where a formula or a place jumps, or has a pulse."""
    model, name = equations.problem.model, equations.domain.names[axis]
    formulas = [each for rule in model.rules for each in (rule.residual, rule.where.test)]
    (low, high), found = equations.domain.bounds[name], np.empty(0)
    most = MOST_CUTS * (100 if equations.inputs == 1 else 1)
    for step in (0, PULSE * (high - low)):
        with suppress(InputError):
            more = stopping_times(formulas, name, (low, high), step)[0]
            found = more if len(more) <= most else found
    slices = [value for rule in model.rules for k, value in rule.where.at if k == axis]
    found = np.union1d(found, slices)
    margin = 1e-9 * (high - low)
    found = found[(found > low + margin) & (found < high - margin)]
    return found[np.diff(found, prepend=low) > margin]


def _walls(equations: Formulation, whole: Box) -> list[Quadrature]:
    """Return the pieces of the conditions' boundaries and interfaces."""
    places = dict.fromkeys(terms.source for terms in equations.terms if not terms.pinned)
    walls = (place for place in places if isinstance(place, Place) and not place.has_volume)
    return [piece for wall in walls for piece in wall.quadrature(whole.low, whole.high, 4)]


def _outlines(equations: Formulation, whole: Box) -> Iterator[Quadrature]:
    """Yield the edges of the formulas' patches and peaks, which might fall between points."""
    model, tests = equations.problem.model, dict[Expr, None]()
    coordinates = set(model.jets.coordinates)
    for rule in model.rules:
        tests |= dict.fromkeys(model.domain.switches(rule.residual))
        for part in parts(rule.residual):
            if part.func in _LEVELS and coordinates.issuperset(symbols_in(part)):
                tests[f.lt(part.args[0], f.number(_LEVELS[part.func]))] = None
    for test in tests:
        if len(symbols_in(test)) > 1:
            yield from model.interior.edge(test).quadrature(whole.low, whole.high, 4)


def _cuts(equations: Formulation, whole: Box, walls: Sequence[Quadrature]) -> Iterator[_Cut]:
    domain = equations.domain
    points = [
        dict(rule.where.at) for rule in equations.problem.model.rules if len(rule.where.at) > 1
    ]
    for axis in range(equations.inputs):
        lone = {point[axis] for point in points if axis in point}
        for position in formula_edges(equations, axis):
            if position not in lone:
                flat = whole.along(axis, position, position)
                yield _Cut(axis, flat.low, flat.high)
    for x, normals, _ in walls:
        axis = int(abs(normals[0]).argmax())
        if normals[0, axis] and not np.ptp(x[:, axis]) > 1e-12 * whole.sides[axis]:
            yield _Cut(axis, x.min(axis=0), x.max(axis=0))
    if len(domain.space) == 2:
        for point, angle in zip(*domain.corners, strict=True):
            if abs(angle - np.pi) > SHARP:
                low, high = whole.low.copy(), whole.high.copy()
                low[domain.space] = high[domain.space] = point
                yield from (_Cut(axis, low, high) for axis in domain.space)


def _bends(pieces: Sequence[Quadrature], near_holes: float) -> np.ndarray:
    """Return points of the curved walls, each with the radius there and a box's span in radii.

    The result is [3, points, axes]. The radius is infinite along an axis on which a wall is flat.
    """
    found = [np.empty((3, 0, pieces[0].x.shape[1] if pieces else 0))]
    for x, normals, _ in pieces:
        if (turns := np.ptp(normals, axis=0)).max() > 0.1:
            bent = turns > 0.01
            radius = np.linalg.norm(np.ptp(x, axis=0)[bent]) / np.linalg.norm(turns)
            is_hole = ((x - x.mean(axis=0)) * normals).sum() < 0
            span = near_holes if is_hole else CURVATURE
            found.append(np.array(np.broadcast_arrays(x, np.where(bent, radius, np.inf), span)))
    return np.concatenate(found, axis=1)


def _too_long(box: Box, points: np.ndarray, radii: np.ndarray, spans: np.ndarray) -> list[int]:
    """Return the axes along which the box is too long for its distance from a wall's centre."""
    if not len(points):
        return []
    gaps = np.maximum(abs(points - box.centre) - box.sides / 2, 0) * np.isfinite(radii)
    allowed = spans * (radii + np.linalg.norm(gaps, axis=1, keepdims=True))
    return np.flatnonzero((box.sides > allowed).any(axis=0)).tolist()


@lru_cache(maxsize=2)
def usual_sides(equations: Formulation, axes: tuple[int, ...]) -> np.ndarray:
    """Return the sides of a first box, on which the highest derivatives in space weigh alike."""
    counts, whole = np.ones(equations.inputs), Box(equations.domain.low, equations.domain.high)
    if not axes:
        return whole.sides
    space = [axis for axis in axes if axis in equations.domain.space]
    coefficients = list(_coefficients(equations))
    reaches = _reaches(coefficients, space)
    for axis, reach in reaches.items():
        relative = whole.sides[axis] / equations.lengths[axis] / reach
        counts[axis] = relative
    if reaches:
        counts[list(reaches)] /= counts[list(reaches)].min()
    counts[list(axes)] *= max(BOXES[len(axes)] / counts.prod(), 1) ** (1 / len(axes))
    has_waves = equations.is_linear and equations.domain.time is None
    for axis, wavenumber in _wavenumbers(coefficients if has_waves else [], space).items():
        waves = wavenumber * whole.sides[axis] / equations.lengths[axis] / (2 * np.pi)
        counts[axis] = max(counts[axis], min(waves, (MOST_BOXES / 4) ** (1 / len(axes))))
    return whole.sides / np.minimum(counts, LONGEST)


def _reaches(every: Sequence[_Coefficients], space: Sequence[int]) -> dict[int, float]:
    """Return a length scale for each axis: the n-th root of the n-th derivative's coefficient.

    The coefficients are those of the equation and the output whose derivatives have the same order
    n along the most axes. The lengths are in the network's inputs.
    """
    best: dict[int, float] = {}
    for coefficients in every:
        found: dict[int, dict[int, float]] = {}
        for (orders, values), axis in product(coefficients.items(), space):
            size = float(np.median(abs(values)))
            if 0 < orders[axis] == sum(orders) and 0 < size < np.inf:
                found.setdefault(-orders[axis], {})[axis] = size ** (1 / orders[axis])
        best = max([best, *(found[key] for key in sorted(found))], key=len)
    return best


def _wavenumbers(every: Sequence[_Coefficients], space: Sequence[int]) -> dict[int, float]:
    """Return k along each axis on which a linear equation has the terms u_xx + k^2 u.

    A fit on boxes longer than a wavelength is noise, and does not show where to refine.
    """
    found: dict[int, float] = {}
    for coefficients in every:
        flat = (0,) * len(next(iter(coefficients)))
        for axis in space:
            second = (*flat[:axis], 2, *flat[axis + 1 :])
            if {flat, second} <= coefficients.keys():
                square = np.median(coefficients[flat] / coefficients[second])
                if 0 < square < np.inf:
                    found[axis] = max(found.get(axis, 0), float(np.sqrt(square)))
    return found


def _coefficients(equations: Formulation) -> Iterator[_Coefficients]:
    """Yield the coefficients of each output's derivatives in each equation, at many points."""
    for terms in equations.terms:
        if not terms.has_volume or not isinstance(terms.source, Place):
            continue
        state = {name: np.float64(0.3) for name in terms.variables}
        slopes = terms.tapes[1](terms.columns(terms.source.survey) | state)
        found: dict[tuple[int, int], dict[Orders, np.ndarray]] = {}
        for (term, variable), slope in zip(terms.slopes, slopes, strict=True):
            if variable < len(terms.derivatives):
                output, orders = terms.derivatives[variable]
                found.setdefault((term, output), {})[orders] = slope
        yield from (found[key] for key in sorted(found))
