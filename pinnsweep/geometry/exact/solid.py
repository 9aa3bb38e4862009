"""The heights at which the plane slices of a cut box change their topology.

These are the points where three surfaces meet, and the turning points: those where a surface, or
the curve in which two meet, has a horizontal tangent. Between them, an integral over a slice is a
smooth function of height.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from pinnsweep.geometry.exact.arcs import Level

STEPS = 30  # of Newton's method
_GRID = np.array(list(product((0.11, 0.87), (0.16, 0.92), (0.08, 0.83))))


def critical_points(
    levels: Sequence[Level], low: np.ndarray, high: np.ndarray, axes: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the critical points near the box, and which are turning points.

    Height is the last of `axes`.
    """
    widths, count = (high - low)[axes], len(levels)
    seeds = [((level.starts(low, high) - low)[:, axes] / widths) for level in levels]
    starts = np.vstack([_GRID, *seeds])
    # Each system of equations is three indices into the levels and then the faces. An index of -1
    # stands for a condition of a turning point.
    if not count:
        return np.empty((0, len(low))), np.empty(0, bool)
    boxes = np.array([(low, high) if each.extent is None else each.extent for each in levels])
    faces = np.array([(low, high)] * 4)
    for face, (axis, end) in zip(faces, product(axes[:2], (low, high)), strict=True):
        face[:, axis] = end[axis]
    boxes = np.vstack([boxes, faces])
    meet: Any = ((boxes[:, None, 0] <= boxes[:, 1]) & (boxes[:, 0] <= boxes[:, None, 1])).all(
        axis=2
    )
    pairs = [(a, b) for a, b in np.argwhere(np.triu(meet, 1)).tolist() if a < count]
    systems = [(a, b, c) for a, b in pairs for c in np.flatnonzero(meet[a] & meet[b]) if c > b]
    turns = [(a, b, -1) for a, b in pairs] + [(a, -1, -1) for a in range(count)]
    members = np.repeat(np.array(systems + turns), len(starts), axis=0)
    unit = np.tile(starts, (len(systems + turns), 1))
    moving, solved = np.arange(len(unit)), np.zeros(len(unit), bool)
    for _ in range(STEPS):
        values, slopes = _system(levels, members[moving], unit[moving], low, widths, axes)
        square = slopes @ slopes.swapaxes(1, 2) + 1e-14 * np.eye(3)
        step = (slopes.swapaxes(1, 2) @ np.linalg.solve(square, values[..., None]))[..., 0]
        unit[moving] -= step
        solved[moving] = abs(values).max(axis=1) < 1e-7
        moving = moving[(abs(step).max(axis=1) > 1e-12) & (abs(unit[moving]).max(axis=1) < 1e3)]
        if not len(moving):
            break
    _, first = np.unique(
        np.c_[unit[solved].round(9), members[solved, 2] < 0], axis=0, return_index=True
    )
    x = np.tile(low, (len(first), 1))
    x[:, axes] += unit[solved][first] * widths
    return x, members[solved, 2][first] < 0


def _system(
    levels: Sequence[Level],
    members: np.ndarray,
    unit: np.ndarray,
    low: np.ndarray,
    widths: np.ndarray,
    axes: list[int],
) -> tuple[np.ndarray, np.ndarray]:
    """Return each system's three equations and their unit gradients, in the box's coordinates."""
    values, slopes = np.zeros(members.shape), np.zeros((*members.shape, 3))
    curvatures = np.zeros((*members.shape, 3, 3))
    x = np.tile(low, (len(unit), 1))
    x[:, axes] += unit * widths
    for index, level in enumerate(levels):
        rows, slots = np.nonzero(members == index)
        values[rows, slots], gradient, hessian = level.jet(x[rows])
        slopes[rows, slots] = gradient[:, axes] * widths
        curvatures[rows, slots] = hessian[..., axes, :][..., axes] * np.outer(widths, widths)
    rows, slots = np.nonzero(members >= len(levels))
    axis, side = np.divmod(members[rows, slots] - len(levels), 2)
    values[rows, slots], slopes[rows, slots, axis] = unit[rows, axis] - side, 1
    one, two = members[:, 1] < 0, (members[:, 2] < 0) & (members[:, 1] >= 0)
    values[one, 1:], slopes[one, 1:] = slopes[one, 0, :2], curvatures[one, 0, :2]
    (f, g, _), (df, dg, _) = slopes[two].transpose(1, 2, 0), curvatures[two].transpose(1, 2, 3, 0)
    values[two, 2] = f[0] * g[1] - f[1] * g[0]
    slopes[two, 2] = (df[0] * g[1] + f[0] * dg[1] - df[1] * g[0] - f[1] * dg[0]).T
    with np.errstate(all="ignore"):
        sizes = np.linalg.norm(slopes, axis=2)
        values, slopes = np.where(values == 0, 0, values / sizes), slopes / sizes[..., None]
        return np.fmax(np.fmin(values, 1e6), -1e6), np.where(np.isfinite(slopes), slopes, 0)
