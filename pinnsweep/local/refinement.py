"""Which boxes to split, and how."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.local.mesh import Cell, Mesher
from pinnsweep.local.partition import SMALLEST, Box
from pinnsweep.local.subdomains import ROUGH

MARKED = 0.99  # the marked cells make up this share of the sum of the indicators
DOMINANT = 10  # a box with so many times its siblings' indicator has a singularity at its outer end
GRADING = 0.25  # the share of a side that is cut off towards a singularity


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


def marked(indicator: np.ndarray, most: int, share: float = 0) -> list[int]:
    """Return the fewest cells that make up nearly all of the sum (Doerfler 1996), worst first."""
    order = np.argsort(-indicator, kind="stable")
    needed = np.cumsum(indicator[order]).searchsorted((share or MARKED) * indicator.sum()) + 1
    return order[: min(needed, most)].tolist()


def roughness(cell: Cell, mesher: Mesher, sizes: np.ndarray) -> np.ndarray:
    supports = mesher.equations.supports
    each = (s.roughness(sizes[list(supports[k].outputs)]) for k, s in cell.subdomains.items())
    return np.max(list(each), axis=0)


def rough_axes(box: Box, rough: np.ndarray, mesher: Mesher) -> list[int]:
    """Return the axes to split: the roughest, and those that are nearly as rough."""
    is_rough = ~(rough < rough.max() / 2 ** (ROUGH - 1.5))
    return np.flatnonzero(is_rough & (box.sides > SMALLEST * mesher.whole.sides)).tolist()


def splits(
    cells: Sequence[Cell], indicator: np.ndarray, chosen: dict[int, list[int]]
) -> dict[int, list[Box]]:
    """Return the parts of each cell that is chosen to be split along some axes."""
    families: dict[str, list[tuple[Box, float]]] = {}
    for cell, value in zip(cells, indicator, strict=True):
        families.setdefault(cell.box.family, []).append((cell.box, value))
    found: dict[int, list[Box]] = {}
    for k, axes in chosen.items():
        box = cells[k].box
        singular = [axis for axis in axes if _is_dominant(box, axis, families[box.family])]
        found |= {k: _parts(box, axes, singular)} if axes else {}
    return found


def _is_dominant(box: Box, axis: int, siblings: Sequence[tuple[Box, float]]) -> bool:
    if not (side := box.toward.get(axis)):
        return False
    near, far = (sum(v for b, v in siblings if b.toward.get(axis) == s) for s in (side, -side))
    return near > DOMINANT * far


def _parts(box: Box, axes: list[int], singular: list[int]) -> list[Box]:
    """Halve a box, or cut off a quarter towards a singularity. A graded box is cut twice."""
    if set(singular) != set(axes):
        return box.split(dict.fromkeys(axes, 0.5))
    shares = {axis: 0.5 + box.toward[axis] * (0.5 - GRADING) for axis in singular}
    parts = box.split(shares, graded=True)
    if box.graded:
        inner = next(p for p in parts if all(p.toward[k] == box.toward[k] for k in singular))
        parts = [part for part in parts if part is not inner] + inner.split(shares, graded=True)
    return parts
