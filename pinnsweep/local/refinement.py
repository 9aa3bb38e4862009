"""Which boxes to split, and how."""

from collections.abc import Mapping, Sequence

import numpy as np

from pinnsweep.local.grading import Focus, graded
from pinnsweep.local.mesh import Cell, Mesher
from pinnsweep.local.partition import SMALLEST, Box

# By the number of coordinates: the share of the indicators' sum that is marked, and
# the layers that are added at once at a singular corner. A split in three makes many more boxes.
MARKED, LAYERS = {1: 0.99, 2: 0.99, 3: 0.95}, {1: 1, 2: 2, 3: 1}
ROUGH = 4  # the order of the derivative that shows along which axes to refine
# A cell whose `_lean` towards a wall is larger has a singularity there. In three coordinates the
# features' degree is lower, and they cannot lean as far.
LEAN = {1: 0.45, 2: 0.45, 3: 0.2}


def indicators(
    cells: Sequence[Cell], losses: np.ndarray, whole: Box, axes: Sequence[int]
) -> np.ndarray:
    """Return each cell's error indicator: its loss times the size of a face of its box.

    Where a boundary value jumps, the loss stays the same at every level, but the error that it
    causes shrinks with the box.
    """
    shares = (
        np.reshape([cell.box.sides for cell in cells], (-1, len(whole.low)))[:, axes]
        / whole.sides[axes]
    )
    return losses * shares.prod(axis=1) ** (1 - 1 / len(axes) if len(axes) > 1 else 1)


def marked(indicator: np.ndarray, most: int, share: float) -> list[int]:
    """Return the fewest cells that make up a share of the sum (Doerfler 1996), worst first.

    Up to half as many more are taken, to end at the widest gap between two indicators. Cells that
    mirror each other are then split together. Otherwise a symmetric part would bend sideways.
    """
    order = np.argsort(-indicator, kind="stable")
    ranked = np.append(indicator[order], 0) + np.finfo(float).tiny
    needed = min(np.cumsum(ranked).searchsorted(share * indicator.sum()) + 1, most, len(order))
    gaps = -np.diff(np.log(ranked[needed - 1 : needed + needed // 2 + 1]))
    return order[: needed + int(gaps.argmax())].tolist()


def roughness(cell: Cell, sizes: Sequence[np.ndarray]) -> np.ndarray:
    """Return the size of a high derivative along each axis. `sizes` are by support."""
    each = (own.squares(ROUGH, sizes[k]).sum(axis=0) for k, own in cell.subdomains.items())
    return np.sqrt(np.max(list(each), axis=0))


def rough_axes(box: Box, rough: np.ndarray, mesher: Mesher) -> list[int]:
    """Return the axes to split: the roughest, and those that are nearly as rough."""
    is_rough = ~(rough < rough.max() / 2 ** (ROUGH - 1.5))
    return np.flatnonzero(is_rough & (box.sides > SMALLEST * mesher.whole.sides)).tolist()


def splits(
    mesher: Mesher,
    cells: Sequence[Cell],
    chosen: Mapping[int, list[int]],
    sizes: Sequence[np.ndarray],
) -> dict[int, list[Box]]:
    """Return the parts of the cells that are chosen to be split along some axes, in their order.

    A box is halved along an axis, or else graded towards a singularity at one of its ends. All
    other boxes at a singular vertex or edge are graded alike. If one stayed large, the balance rows
    would force it to follow its tiny neighbours, and it would oscillate.
    """
    found: dict[int, list[Box]] = {}
    corners: list[Focus] = []
    for k, axes in chosen.items():
        box, lean = cells[k].box, _lean(cells[k], sizes)
        ends = {axis: lean[axis] > 0 for axis in axes if abs(lean[axis]) > LEAN[len(lean)]}
        focus = Focus.at(box, ends, LAYERS[len(lean)] if len(ends) > 1 else 1)
        ends = ends if ends and _is_at_wall(mesher, focus) else {}
        found[k] = box.split(dict.fromkeys((axis for axis in axes if axis not in ends), 0.5))
        if ends:
            found[k] = [part for parts in graded(found[k], [focus]) for part in parts]
            corners += [focus] * (len(ends) > 1)
    found |= {k: [cell.box] for k, cell in enumerate(cells) if k not in found}
    each = iter(graded([box for boxes in found.values() for box in boxes], corners))
    found = {k: [part for _ in boxes for part in next(each)] for k, boxes in found.items()}
    return {k: boxes for k, boxes in found.items() if len(boxes) > 1}


def _is_at_wall(mesher: Mesher, focus: Focus) -> bool:
    """Return whether a wall passes through a vertex or an edge, or runs along a face.

    Elsewhere a cell leans only towards something smooth beside it, and is better halved.
    """
    is_flat = focus.sides < np.inf
    reach = np.where(is_flat, focus.sides / 4, 0)
    pieces = mesher.walls(focus.low - reach, focus.high + reach)
    return any(is_flat.sum() > 1 or abs(piece.normals[:, is_flat]).max() > 0.5 for piece in pieces)


def _lean(cell: Cell, sizes: Sequence[np.ndarray]) -> np.ndarray:
    """Return the centroid of the squared third derivatives, in the box's coordinates."""
    moment, total = np.zeros(len(cell.box.low)), np.finfo(float).tiny
    for k, own in cell.subdomains.items():
        squares = own.squares(3, sizes[k]).sum(axis=1)
        moment, total = moment + squares @ (own.rule.x - cell.box.centre), total + squares.sum()
    return 2 * moment / cell.box.sides / total
