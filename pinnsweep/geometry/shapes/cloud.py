"""Uniform points on one side of an inequality, however small a share of the box that side is.

This is subset simulation (Au and Beck, 2001): keep the tenth of the points that is nearest to the
side, multiply them by Metropolis moves, and repeat.
"""

from typing import NamedTuple

import numpy as np

from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.samplers import even_points
from pinnsweep.geometry.shapes.margin import Margin

POINTS = 8192
LEVELS = 20  # so a side is found down to 1e-20 of the box
SWEEPS = 8  # of moves along every axis, at each level


class Cloud(NamedTuple):
    x: np.ndarray  # coordinates that the inequality does not read are left at mid-range
    kept: bool  # whether this is the side where the inequality holds
    volume: float  # of the side, over the coordinates that the inequality reads


def smaller_side(cut: Margin) -> Cloud | None:
    """Return points that fill the smaller side evenly, or None if none is found."""
    frame, rng = cut.frame, np.random.default_rng(0)
    widths = 2 * frame.half[cut.axes]
    x = np.tile(frame.centre, (POINTS, 1))
    x[:, cut.axes] = frame.low[cut.axes] + widths * even_points(POINTS, len(widths))
    kept, volume = bool(cut.keeps(frame.points(x)).mean() < 0.5), float(widths.prod())

    def depth(x: np.ndarray) -> np.ndarray:
        margin = np.nan_to_num(evaluate(cut.margin, frame.points(x)), nan=-1.0)
        return margin if kept else -margin

    for _ in range(LEVELS):
        level = min(float(np.quantile(depths := depth(x), 0.9, method="lower")), 0)
        if not (deeper := depths > level).any():
            break
        volume *= deeper.mean()
        reach = 3 * x.std(axis=0)
        x = np.asfortranarray(np.resize(x[deeper], x.shape))
        for axis in cut.axes * SWEEPS:
            before = x[:, axis].copy()
            x[:, axis] += reach[axis] * rng.uniform(-1, 1, POINTS)
            in_box = abs(x[:, axis] - frame.centre[axis]) <= frame.half[axis]
            x[:, axis] = np.where(in_box & (depth(x) > level), x[:, axis], before)
        if level == 0:
            return Cloud(x, kept, volume)
    return None
