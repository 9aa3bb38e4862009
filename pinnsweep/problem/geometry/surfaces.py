"""Even points on the surface where an inequality is tight, in any number of dimensions.

Lines are cast along each axis of space, and the surface is found on them by bisection. A crossing
is kept by the lines that meet the surface most squarely there, and stands for the piece of surface
that its line's cell cuts out. Corners need no care: each side is found with its own normal.
"""

from typing import NamedTuple

import numpy as np

from pinnsweep.problem.geometry.domain import Cut, bisect
from pinnsweep.problem.geometry.samplers import lattice
from pinnsweep.problem.tape import evaluate

SEARCH = 512  # lines along each axis, over the whole box
DETAIL = 2048  # the same, over the part of the box where the search found the surface
STEPS = 512  # on a line; a surface that is more than a curve gets four times the lines instead


class Surface(NamedTuple):
    """Points in order along the surface, where it is a curve."""

    x: np.ndarray  # coordinates that the inequality does not read are left at mid-range
    normals: np.ndarray
    shares: np.ndarray  # by true length or area; in all, its size if each face of the box has 1


def trace(cut: Cut) -> Surface | None:
    """Return the surface, or None if the inequality changes nowhere inside the box."""
    domain = cut.domain
    axes = [axis for axis in cut.axes if axis != domain.time]
    if not axes:
        return None
    found = np.vstack([_cross(cut, axis, domain.low, domain.high, SEARCH)[0] for axis in axes])
    if not len(found):
        return None
    gap = 4 * domain.half / _side(cut, SEARCH)  # two lines
    low = np.maximum(found.min(axis=0) - gap, domain.low)
    high = np.minimum(found.max(axis=0) + gap, domain.high)
    pieces = [_piece(cut, axis, low, high) for axis in axes]
    x, normals, areas, sizes = map(np.concatenate, zip(*pieces, strict=True))
    return Surface(x, normals, areas * (sizes.sum() / areas.sum())) if len(x) else None


def _piece(cut: Cut, axis: int, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return crossings, unit normals, and their areas in the user's units and in the unit box."""
    x, outward = _cross(cut, axis, low, high, DETAIL)
    normals = cut.normals(x)
    undefined = ~np.isfinite(normals).all(axis=1) | ~normals.any(axis=1)
    normals[undefined] = 0
    normals[undefined, axis] = outward[undefined]
    # The slight preference settles edges that run diagonally.
    preference = 1 + 1e-3 * np.arange(len(low))
    squarest = (abs(normals) * (high - low) * preference).argmax(axis=1) == axis
    x, normals = x[squarest], normals[squarest]
    others = [other for other in cut.axes if other != axis]
    cell = (high - low)[others] / _side(cut, DETAIL)
    widths = 2 * cut.domain.half

    def area(cell: np.ndarray, normals: np.ndarray) -> np.ndarray:
        return cell.prod() * np.linalg.norm(normals, axis=1) / abs(normals[:, axis])

    unit = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    return x, unit, area(cell, unit), area(cell / widths[others], unit * widths)


def _cross(
    cut: Cut, axis: int, low: np.ndarray, high: np.ndarray, lines: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return where lines along the axis cross the surface, with 1 for leaving, -1 for entering."""
    domain = cut.domain
    others = [other for other in cut.axes if other != axis]
    unit = lattice([_side(cut, lines)] * len(others))
    starts = np.tile(domain.centre, (len(unit), 1))
    starts[:, others] = low[others] + (high - low)[others] * unit
    along = np.linspace(low[axis], high[axis], STEPS // 4 ** (len(others) > 1) + 1)
    nodes = {**domain.points(starts[:, None, :]), domain.names[axis]: along}
    inside = cut.keeps({x: np.broadcast_to(v, (len(unit), len(along))) for x, v in nodes.items()})
    line, step = np.nonzero(inside[:, 1:] != inside[:, :-1])
    nth = np.arange(len(line)) - np.searchsorted(line, line)
    line, step = (index[np.argsort(nth, kind="stable")] for index in (line, step))
    leaves = inside[line, step]
    kept, lost = starts[line], starts[line]
    kept[:, axis], lost[:, axis] = along[step + ~leaves], along[step + leaves]
    x, _ = bisect(lambda middle: evaluate(cut.margin, domain.points(middle)) >= 0, kept, lost)
    x[abs(x) < 1e-15 * domain.half] = 0  # so that `if x >= 0` and `if x <= 0` both hold there
    return x, np.where(leaves, 1.0, -1.0)


def _side(cut: Cut, lines: int) -> int:
    """Return how many lines lie side by side along each of the other axes."""
    across = max(len(cut.axes) - 1, 1)
    return max(round((lines * 4 ** (across > 1)) ** (1 / across)), 2)
