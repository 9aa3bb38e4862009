"""Even points on the surface where an inequality is tight, in any number of dimensions.

Lines are cast along each axis of space, and the surface is found on them by bisection. A crossing
is kept by the lines that meet the surface most squarely there, and stands for the piece of surface
that its line's cell cuts out. Corners need no care: each side is found with its own normal.

In many coordinates a lattice of lines is too coarse, and most of it misses. There the lines run
through even points on one side of the surface.
"""

from collections.abc import Iterator

import numpy as np

from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.frame import bisect
from pinnsweep.geometry.patches import Surface
from pinnsweep.geometry.samplers import lattice
from pinnsweep.geometry.shapes.cloud import smaller_side
from pinnsweep.geometry.shapes.margin import Margin
from pinnsweep.geometry.shapes.normals import outward_normals

SEARCH = 512  # lines along each axis, over the whole box
DETAIL = 2048  # the same, over the part of the box where the search found the surface
STEPS = 512  # on a line; a surface that is more than a curve gets four times the lines instead
LATTICE_AXES = 5  # the most coordinates for which lines lie on a lattice


# Crossings, their unit normals, and their areas in the user's units and in the unit box.
Piece = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def trace(cut: Margin) -> Surface | None:
    """Return the surface, or None if the inequality changes nowhere inside the box."""
    domain = cut.domain
    axes = [axis for axis in cut.axes if axis in domain.space]
    search = _through_cloud if len(cut.axes) > LATTICE_AXES else _on_lattice
    if not axes or not (pieces := list(search(cut, axes))):
        return None
    x, normals, areas, sizes = map(np.concatenate, zip(*pieces, strict=True))
    return Surface(x, normals, areas * (sizes.sum() / areas.sum())) if len(x) else None


def _on_lattice(cut: Margin, axes: list[int]) -> Iterator[Piece]:
    domain = cut.domain

    def sweep(axis: int, low: np.ndarray, high: np.ndarray, lines: int) -> tuple[np.ndarray, ...]:
        others = [other for other in cut.axes if other != axis]
        unit = lattice([_side(cut, lines)] * len(others))
        starts = np.tile(domain.centre, (len(unit), 1))
        starts[:, others] = low[others] + (high - low)[others] * unit
        return cross(cut, axis, starts, low[axis], high[axis])

    found = np.vstack([sweep(axis, domain.low, domain.high, SEARCH)[0] for axis in axes])
    if not len(found):
        return
    gap = 4 * domain.half / _side(cut, SEARCH)  # two lines
    low = np.maximum(found.min(axis=0) - gap, domain.low)
    high = np.minimum(found.max(axis=0) + gap, domain.high)
    # The slight preference settles edges that run diagonally.
    preference = 1 + 1e-3 * np.arange(len(low))
    for axis in axes:
        x, outward, _ = sweep(axis, low, high, DETAIL)
        normals = outward_normals(cut, x, axis, outward, high - low)
        squarest = (abs(normals) * (high - low) * preference).argmax(axis=1) == axis
        yield _piece(cut, axis, x[squarest], normals[squarest], (high - low) / _side(cut, DETAIL))


def _through_cloud(cut: Margin, axes: list[int]) -> Iterator[Piece]:
    """A line is met in proportion to its chord, so its cell is in inverse proportion to that.

    Each axis takes the share of a crossing that the square of its normal's component gives it.
    """
    domain = cut.domain
    if (cloud := smaller_side(cut)) is None:
        return
    spread = np.ptp(cloud.x, axis=0)
    low = np.maximum(cloud.x.min(axis=0) - spread / 2, domain.low)
    high = np.minimum(cloud.x.max(axis=0) + spread / 2, domain.high)
    for axis, starts in zip(axes, np.array_split(cloud.x, len(axes)), strict=True):
        x, outward, line = cross(cut, axis, starts, low[axis], high[axis])
        at_end = cut.keeps(domain.points(starts) | {domain.names[axis]: high[[axis] * len(starts)]})
        span = high[axis] - low[axis]
        kept = span * at_end + np.bincount(line, outward * (x[:, axis] - low[axis]), len(starts))
        chords = np.maximum(kept if cloud.kept else span - kept, span / STEPS)[line]
        normals = outward_normals(cut, x, axis, outward, high - low)
        x, unit, areas, sizes = _piece(cut, axis, x, normals, np.ones(len(low)))
        cells = unit[:, axis] ** 2 * cloud.volume / (len(starts) * chords)
        yield x, unit, areas * cells, sizes * cells


def _piece(cut: Margin, axis: int, x: np.ndarray, normals: np.ndarray, cell: np.ndarray) -> Piece:
    """Measure the surface that each line's cell, which has these sides, cuts out."""
    others = [other for other in cut.axes if other != axis]
    widths = 2 * cut.domain.half

    def area(cell: np.ndarray, normals: np.ndarray) -> np.ndarray:
        return cell[others].prod() * np.linalg.norm(normals, axis=1) / abs(normals[:, axis])

    unit = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    return x, unit, area(cell, unit), area(cell / widths, unit * widths)


def cross(
    cut: Margin, axis: int, starts: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return where lines along the axis cross, 1 for leaving or -1 for entering, and which line."""
    domain = cut.domain
    along = np.linspace(low, high, STEPS // 4 ** (len(cut.axes) > 2) + 1)
    nodes = {**domain.points(starts[:, None, :]), domain.names[axis]: along}
    inside = cut.keeps({x: np.broadcast_to(v, (len(starts), len(along))) for x, v in nodes.items()})
    line, step = np.nonzero(inside[:, 1:] != inside[:, :-1])
    nth = np.arange(len(line)) - np.searchsorted(line, line)
    line, step = (index[np.argsort(nth, kind="stable")] for index in (line, step))
    leaves = inside[line, step]
    kept, lost = starts[line], starts[line]
    kept[:, axis], lost[:, axis] = along[step + ~leaves], along[step + leaves]
    x, _ = bisect(lambda middle: evaluate(cut.margin, domain.points(middle)) >= 0, kept, lost)
    # Exact zeros let `if x >= 0` and `if x <= 0` both hold there.
    rounded = np.where(abs(x) < 1e-15 * domain.half, 0, x)
    x = np.where(cut.keeps(domain.points(rounded))[:, None], rounded, x)
    return x, np.where(leaves, 1.0, -1.0), line


def _side(cut: Margin, lines: int) -> int:
    """Return how many lines lie side by side along each of the other axes."""
    across = max(len(cut.axes) - 1, 1)
    return max(round((lines * 4 ** (across > 1)) ** (1 / across)), 2)
