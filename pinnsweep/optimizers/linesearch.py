"""A step length that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5)."""

from math import copysign, inf, isfinite, nan, sqrt
from typing import NamedTuple

import numpy as np

from pinnsweep.backends.objective import Objective

DECREASE, CURVATURE, TRIALS = 1e-4, 0.9, 30


class Trial(NamedTuple):
    length: float
    loss: float
    slope: float
    w: np.ndarray
    gradient: np.ndarray  # float64


def search(objective: Objective, start: Trial, direction: np.ndarray, first: float) -> Trial | None:
    """The point found; failing that, the lowest with enough decrease; failing that, None."""
    low, high, length = start, None, first
    for _ in range(TRIALS):
        w = (start.w + length * direction).astype(objective.dtype, copy=False)
        loss, gradient = objective.loss_and_gradient(w)
        gradient = gradient.astype(float, copy=False)
        slope = float(gradient @ direction)
        trial = Trial(length, loss if isfinite(loss + slope) else inf, slope, w, gradient)
        if trial.loss > start.loss + DECREASE * length * start.slope or trial.loss >= low.loss:
            high = trial
        elif abs(slope) <= -CURVATURE * start.slope:
            return trial
        else:
            if slope * (1 if high is None else high.length - length) >= 0:
                high = low
            low = trial
        length = 4 * length if high is None else _between(low, high)
    return None if low is start else low


def _between(low: Trial, high: Trial) -> float:
    """The minimum of the cubic through both ends, kept away from either."""
    span, share = high.length - low.length, nan
    if span and isfinite(high.loss):
        bend = low.slope + high.slope - 3 * (high.loss - low.loss) / span
        square = bend * bend - low.slope * high.slope
        root = copysign(sqrt(square), span) if square >= 0 else nan
        if below := high.slope - low.slope + 2 * root:
            share = 1 - (high.slope + root - bend) / below
    if not isfinite(share):
        share = 0.5 if isfinite(high.loss) else 0.1
    return low.length + span * min(max(share, 0.1), 0.9)
