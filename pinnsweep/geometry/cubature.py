"""Rules over whole ranges of the domain and its boundaries, for integrals of a trained solution.

`level` doubles a rule's resolution, so two levels show how far an integral can be trusted.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.quadrature import Locus, Quadrature
from pinnsweep.geometry.samplers import sobol
from pinnsweep.geometry.shapes.inequality import Cut
from pinnsweep.geometry.shapes.normals import outward_normals
from pinnsweep.geometry.shapes.surfaces import cross

# Boxes along each axis, and their order at level 0, by the number of axes.
TILING = {0: (1, 1), 1: (4, 64), 2: (4, 24), 3: (2, 8)}
SCATTERED = 2**15  # Sobol points at level 0, in more axes than that


def rule_over(
    locus: Locus, low: np.ndarray, high: np.ndarray, level: int, breaks: Sequence[Expr] = ()
) -> Quadrature:
    """Return one rule for the place from `low` to `high`, which are equal along fixed axes."""
    domain, free = locus.domain, np.count_nonzero(high > low)
    if free in TILING or not all(isinstance(shape, Cut) for shape in domain.shapes):
        count, order = TILING.get(int(free), (1, 3))
        boxes = tiles(low, high, count)
        parts = [q for box in boxes for q in locus.quadrature(*box, order << level, breaks)]
    else:
        parts = list(_scattered(locus, low, high, level))
    nothing = Quadrature(np.empty((0, len(low))), np.empty((0, len(low))), np.empty(0))
    return Quadrature(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def tiles(low: np.ndarray, high: np.ndarray, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    ticks = (np.linspace(a, b, count + 1 if a < b else 2) for a, b in zip(low, high, strict=True))
    for ranges in product(*map(pairwise, ticks)):
        start, end = np.transpose(ranges)
        yield start, end


def _scattered(locus: Locus, low: np.ndarray, high: np.ndarray, level: int) -> Iterator[Quadrature]:
    """Yield Sobol points in the volume or on the faces, and where Sobol lines cross inequalities.

    The axes share each piece of surface by the fourth powers of its normal's components. So lines
    that graze it, which would converge slowly, count for little.
    """
    domain, unit = locus.domain, np.eye(len(low))

    def spread(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        free, x = high > low, np.tile(low, (SCATTERED << level, 1))
        x[:, free] += (high - low)[free] * sobol((level, 0), range(1), len(x), int(free.sum()))[0]
        return x, np.full(len(x), (high - low)[free].prod() / len(x))

    def kept(x: np.ndarray, normals: np.ndarray, weights: np.ndarray, test: Expr) -> Quadrature:
        points = domain.points(x) | locus.named_normals(normals)
        rows = domain.inside(points) & (evaluate(f.all_of(locus.test, test), points) != 0)
        return Quadrature(x[rows], np.broadcast_to(normals, x.shape)[rows], weights[rows])

    if not locus.on:
        x, weights = spread(low, high)
        yield kept(x, locus.normal, weights, f.ONE)
        return
    named = [shape for shape in domain.shapes if locus.on in ("boundary", *shape.names)]
    cuts = [shape.form for shape in named if isinstance(shape, Cut)]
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
