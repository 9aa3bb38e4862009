"""Evenly spread points on the surface of an inequality, in any number of dimensions.

Lines are cast along each axis of space, and their crossings are found by bisection. Each crossing
is kept only for the axis that is closest to its normal, and is weighted by the area of surface in
its line's cell. Corners need no special care, as each side is found with its own normal.

In many coordinates, most lines of a lattice would miss the surface. There the lines run through
uniform points on one side of it.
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
    frame = cut.frame
    axes = [axis for axis in cut.axes if axis in frame.space]
    search = _through_cloud if len(cut.axes) > LATTICE_AXES else _on_lattice
    if not axes or not (pieces := list(search(cut, axes))):
        return None
    x, normals, areas, sizes = map(np.concatenate, zip(*pieces, strict=True))
    return Surface(x, normals, areas * (sizes.sum() / areas.sum())) if len(x) else None


def _on_lattice(cut: Margin, axes: list[int]) -> Iterator[Piece]:
    """Yield the crossings of a coarse lattice of lines, refined over the box that they span."""
    frame = cut.frame

    def sweep(axis: int, low: np.ndarray, high: np.ndarray, lines: int) -> tuple[np.ndarray, ...]:
        others = [other for other in cut.axes if other != axis]
        unit = lattice([_side(cut, lines)] * len(others))
        starts = np.tile(frame.centre, (len(unit), 1))
        starts[:, others] = low[others] + (high - low)[others] * unit
        return cross(cut, axis, starts, low[axis], high[axis])

    found = np.vstack([sweep(axis, frame.low, frame.high, SEARCH)[0] for axis in axes])
    if not len(found):
        return
    gap = 4 * frame.half / _side(cut, SEARCH)  # two lines
    low = np.maximum(found.min(axis=0) - gap, frame.low)
    high = np.minimum(found.max(axis=0) + gap, frame.high)
    # The slight preference settles edges that run diagonally.
    preference = 1 + 1e-3 * np.arange(len(low))
    for axis in axes:
        x, outward, _ = sweep(axis, low, high, DETAIL)
        normals = outward_normals(cut, x, axis, outward, high - low)
        squarest = (abs(normals) * (high - low) * preference).argmax(axis=1) == axis
        yield _piece(cut, axis, x[squarest], normals[squarest], (high - low) / _side(cut, DETAIL))


def _through_cloud(cut: Margin, axes: list[int]) -> Iterator[Piece]:
    """Yield the crossings of lines through uniform points on the surface's smaller side.

    A line is drawn with a probability proportional to its chord, so it is weighted by the inverse
    of that. Each axis is weighted by the square of the normal's component along it.
    """
    frame = cut.frame
    if (cloud := smaller_side(cut)) is None:
        return
    spread = np.ptp(cloud.x, axis=0)
    low = np.maximum(cloud.x.min(axis=0) - spread / 2, frame.low)
    high = np.minimum(cloud.x.max(axis=0) + spread / 2, frame.high)
    for axis, starts in zip(axes, np.array_split(cloud.x, len(axes)), strict=True):
        x, outward, line = cross(cut, axis, starts, low[axis], high[axis])
        at_end = cut.keeps(frame.points(starts) | {frame.names[axis]: high[[axis] * len(starts)]})
        span = high[axis] - low[axis]
        kept = span * at_end + np.bincount(line, outward * (x[:, axis] - low[axis]), len(starts))
        chords = np.maximum(kept if cloud.kept else span - kept, span / STEPS)[line]
        normals = outward_normals(cut, x, axis, outward, high - low)
        x, unit, areas, sizes = _piece(cut, axis, x, normals, np.ones(len(low)))
        cells = unit[:, axis] ** 2 * cloud.volume / (len(starts) * chords)
        yield x, unit, areas * cells, sizes * cells


def _piece(cut: Margin, axis: int, x: np.ndarray, normals: np.ndarray, cell: np.ndarray) -> Piece:
    """Return the crossings with the area of surface in each line's cell, which has these sides."""
    others = [other for other in cut.axes if other != axis]
    widths = 2 * cut.frame.half

    def area(cell: np.ndarray, normals: np.ndarray) -> np.ndarray:
        return cell[others].prod() * np.linalg.norm(normals, axis=1) / abs(normals[:, axis])

    unit = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    return x, unit, area(cell, unit), area(cell / widths, unit * widths)


def cross(
    cut: Margin, axis: int, starts: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return where lines along the axis cross, 1 for leaving or -1 for entering, and which line."""
    frame = cut.frame
    along = np.linspace(low, high, STEPS // 4 ** (len(cut.axes) > 2) + 1)
    nodes = {**frame.points(starts[:, None, :]), frame.names[axis]: along}
    inside = cut.keeps({x: np.broadcast_to(v, (len(starts), len(along))) for x, v in nodes.items()})
    line, step = np.nonzero(inside[:, 1:] != inside[:, :-1])
    nth = np.arange(len(line)) - np.searchsorted(line, line)
    line, step = (index[np.argsort(nth, kind="stable")] for index in (line, step))
    leaves = inside[line, step]
    kept, lost = starts[line], starts[line]
    kept[:, axis], lost[:, axis] = along[step + ~leaves], along[step + leaves]
    x, _ = bisect(lambda middle: evaluate(cut.margin, frame.points(middle)) >= 0, kept, lost)
    # Exact zeros let `if x >= 0` and `if x <= 0` both hold there.
    rounded = np.where(abs(x) < 1e-15 * frame.half, 0, x)
    x = np.where(cut.keeps(frame.points(rounded))[:, None], rounded, x)
    return x, np.where(leaves, 1.0, -1.0), line


def _side(cut: Margin, lines: int) -> int:
    """Return how many lines lie side by side along each of the other axes."""
    across = max(len(cut.axes) - 1, 1)
    return max(round((lines * 4 ** (across > 1)) ** (1 / across)), 2)
