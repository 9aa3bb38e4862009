"""Composite quadrature over the domain and its boundaries, for integrals of a trained solution.

Each `level` doubles the resolution, so the difference between two levels estimates the error.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, product

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.quadrature import Locus, Quadrature
from pinnsweep.geometry.samplers import even_points
from pinnsweep.geometry.shapes.inequality import InequalityShape
from pinnsweep.geometry.shapes.normals import outward_normals
from pinnsweep.geometry.shapes.surfaces import cross

# By the number of axes: the boxes along each, their Gauss order at level 0, and the least order in
# a subdomain, which integrates products of its features exactly.
TILING = {0: (1, 1, 1), 1: (4, 64, 16), 2: (4, 24, 10), 3: (2, 8, 6)}
MANY_AXES = (1, 3, 3)
# A plane box that is cut into more pieces than this gets a lower order in each.
FEW = 16
SCATTERED = 2**15  # Sobol points at level 0, in more than three axes
TOUCHING = 1e-12  # of a coordinate's size: boxes that overlap by less only touch


def rule_over(
    locus: Locus,
    low: np.ndarray,
    high: np.ndarray,
    level: int,
    breaks: Sequence[Expr] = (),
    subdomains: np.ndarray | None = None,
) -> Quadrature:
    """Return one rule for the place from `low` to `high`, which are equal along fixed axes."""
    if _is_scattered(locus, low, high):
        return _joined(_scattered(locus, low, high, level, SCATTERED << level), len(low))
    boxes = boxes_over(low, high, level, subdomains)
    return _joined((nodes_in(locus, *box, breaks) for box in boxes), len(low))


def boxes_over(
    low: np.ndarray, high: np.ndarray, level: int, subdomains: np.ndarray | None = None
) -> list[tuple[np.ndarray, np.ndarray, int]]:
    """Return boxes that tile the range, each with its Gauss order and within one subdomain."""
    free = high > low
    count, order, least = TILING.get(int(free.sum()), MANY_AXES)
    found = []
    for tile in tiles(low, high, count):
        for start, end in [tile] if subdomains is None else parted(*tile, subdomains):
            share = count * ((end - start)[free] / (high - low)[free]).max(initial=0)
            own = max(round(share * (order << level)), least + least * level // 2)
            found.append((start, end, own))
    return found


def nodes_in(
    locus: Locus, low: np.ndarray, high: np.ndarray, order: int, breaks: Sequence[Expr] = ()
) -> Quadrature:
    """Return one rule for the place in a box. It may be cached, so it must not be changed."""
    if _is_scattered(locus, low, high):
        return _joined(_scattered(locus, low, high, 0, SCATTERED // 8), len(low))
    if order > TILING.get(int((high > low).sum()), MANY_AXES)[2]:
        if (
            np.count_nonzero(high > low) == 2
            and (count := len(locus.quadrature(low, high, 1, breaks))) > FEW
        ):
            order = max(int(order * (FEW / count) ** 0.5), 2 + order // 32)
        return _joined(locus.quadrature(low, high, order, breaks), len(low))
    return _small(locus, tuple(low), tuple(high), order, tuple(breaks))


@lru_cache(maxsize=4096)
def _small(
    locus: Locus, low: Sequence[float], high: Sequence[float], order: int, breaks: Sequence[Expr]
) -> Quadrature:
    """Return a rule of low order. It is cached, since most subdomains survive a refinement."""
    return _joined(locus.quadrature(np.array(low), np.array(high), order, breaks), len(low))


def _is_scattered(locus: Locus, low: np.ndarray, high: np.ndarray) -> bool:
    is_wide = np.count_nonzero(high > low) not in TILING and locus.beyond is None
    return is_wide and all(isinstance(shape, InequalityShape) for shape in locus.domain.shapes)


def _joined(parts: Iterable[Quadrature], axes: int) -> Quadrature:
    nothing = Quadrature(np.empty((0, axes)), np.empty((0, axes)), np.empty(0))
    return Quadrature(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def parted(
    low: np.ndarray, high: np.ndarray, boxes: np.ndarray, finest: float = 0.0
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Split a range along the faces of the boxes, until no part meets two disjoint boxes.

    No part is narrower than the fraction `finest` of the range.
    """
    slack = TOUCHING * abs(boxes).max(axis=(0, 1))
    return _parted(low, high, boxes, slack, finest * (high - low))


def _parted(
    low: np.ndarray, high: np.ndarray, boxes: np.ndarray, slack: np.ndarray, least: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Split recursively, each time where the fewest boxes are left on the two sides."""
    margin = np.where(high > low, slack, -slack)
    boxes = boxes[((boxes[:, 0] < high - margin) & (boxes[:, 1] > low + margin)).all(axis=1)]
    cuts = []
    for axis in np.flatnonzero(high > low):
        starts, ends = np.sort(boxes[:, :, axis], axis=0).T
        below = starts.searchsorted(ends - slack[axis])
        above = len(ends) - ends.searchsorted(ends + slack[axis], "right")
        has_room = np.minimum(ends - low[axis], high[axis] - ends) > least[axis]
        if (parts := np.flatnonzero((below < len(ends)) & has_room)).size:
            k = parts[(costs := below[parts] ** 2 + above[parts] ** 2).argmin()]
            cuts.append((costs.min(), axis, ends[k]))
    if not cuts:
        yield low, high
        return
    _, axis, position = min(cuts)
    is_cut = np.arange(len(low)) == axis
    yield from _parted(low, np.where(is_cut, position, high), boxes, slack, least)
    yield from _parted(np.where(is_cut, position, low), high, boxes, slack, least)


def tiles(low: np.ndarray, high: np.ndarray, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    ticks = (np.linspace(a, b, count + 1 if a < b else 2) for a, b in zip(low, high, strict=True))
    for ranges in product(*map(pairwise, ticks)):
        start, end = np.transpose(ranges)
        yield start, end


def _scattered(
    locus: Locus, low: np.ndarray, high: np.ndarray, level: int, count: int
) -> Iterator[Quadrature]:
    """Yield quasi-Monte Carlo rules for a volume or a boundary, in more than three axes.

    A curved boundary is sampled where Sobol lines along each axis cross it. Each axis is weighted
    by the fourth power of the normal's component along it, so that lines which graze the surface,
    and would converge slowly, count for little.
    """
    domain, unit = locus.domain, np.eye(len(low))

    def spread(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        free, x = high > low, np.tile(low, (count, 1))
        x[:, free] += (high - low)[free] * even_points(len(x), int(free.sum()), (level, 0))
        return x, np.full(len(x), (high - low)[free].prod() / len(x))

    def kept(x: np.ndarray, normals: np.ndarray, weights: np.ndarray, test: Expr) -> Quadrature:
        points = domain.points(x) | domain.named_normals(normals)
        rows = domain.inside(points) & (
            evaluate(f.all_of(f.all_of(locus.test, locus.part), test), points) != 0
        )
        return Quadrature(x[rows], np.broadcast_to(normals, x.shape)[rows], weights[rows])

    if not locus.on:
        x, weights = spread(low, high)
        yield kept(x, locus.normal, weights, f.ONE)
        return
    named = [shape for shape in domain.shapes if locus.on in ("boundary", *shape.names)]
    cuts = [shape.form for shape in named if isinstance(shape, InequalityShape)]
    on_face = f.ONE if locus.on in ("boundary", "box") else cuts[0].tight
    for axis in domain.space:
        lines, widths = spread(low, np.where(unit[axis], low, high))
        for side, end in ((-1, low), (1, high)) if axis in domain.walls else ():
            yield kept(np.where(unit[axis], end, lines), side * unit[axis], widths, on_face)
        for cut in (cut for cut in cuts if axis in cut.axes):
            x, outward, line = cross(cut, axis, lines, low[axis], high[axis])
            normals = outward_normals(cut, x, axis, outward, 2 * domain.half)
            normals /= np.linalg.norm(normals, axis=1, keepdims=True)
            shares = abs(normals[:, axis]) ** 3 / (normals**4).sum(axis=1)
            yield kept(x, normals, widths[line] * shares, f.ONE)
