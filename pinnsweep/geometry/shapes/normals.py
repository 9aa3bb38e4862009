"""Outward normals on the surface of an inequality, however the inequality is written."""

import numpy as np

from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.frame import bisect
from pinnsweep.geometry.shapes.margin import Margin

NUDGE = 1e-6  # of the surface's extent
STEEPEST = 100  # the largest slope that is measured; lines along other axes find steeper parts


def outward_normals(
    cut: Margin, x: np.ndarray, axis: int, outward: np.ndarray, extent: np.ndarray
) -> np.ndarray:
    """Return unnormalised normals where lines along the axis leave (1) or enter (-1) the region.

    They are the margin's gradient where the margin has a simple root. Where it jumps, as sign(x +
    y) does, or is flat, as x^3 is, they come from finite differences of the surface itself.
    """
    normals = cut.normals(x)
    steps = np.outer(outward, NUDGE * extent * (np.arange(len(extent)) == axis))
    with np.errstate(all="ignore"):
        fall = normals[:, axis] * steps[:, axis]
        inner, outer = (_margin(cut, x + side * steps) / fall for side in (-1, 1))
    doubted = np.flatnonzero(~((abs(inner - 1) < 0.1) & (abs(outer + 1) < 0.1)))
    if len(doubted):
        measured, smooth = _measure(cut, x[doubted], axis, steps[doubted], extent)
        normals[doubted[smooth]] = (outward[doubted, None] * measured)[smooth]
    undefined = ~np.isfinite(normals).all(axis=1) | ~normals.any(axis=1)
    normals[undefined] = np.sign(steps[undefined])
    return normals


def _measure(
    cut: Margin, x: np.ndarray, axis: int, steps: np.ndarray, extent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return normals from the crossings of neighbouring lines, and where there is no corner."""
    normals, smooth = np.zeros_like(x), np.ones(len(x), bool)
    normals[:, axis] = 1
    for other in set(cut.axes).intersection(cut.frame.space) - {axis}:
        aside = NUDGE * extent * (np.arange(len(extent)) == other)
        rises = []
        for side in (-1, 1):
            ends = (x + side * aside + end * STEEPEST * steps for end in (-1, 1))
            found, _ = bisect(lambda middle: _margin(cut, middle) >= 0, *ends)
            rises.append(side * (found - x)[:, axis])
        normals[:, other] = -np.mean(rises, axis=0) / aside[other]
        smooth &= np.isclose(rises[0], rises[1], rtol=0.5, atol=0.01 * NUDGE * extent[axis])
    return normals, smooth


def _margin(cut: Margin, x: np.ndarray) -> np.ndarray:
    return evaluate(cut.margin, cut.frame.points(x))
