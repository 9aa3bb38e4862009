"""The error of a quantity, from its values and the residuals over a sequence of refinements."""

from collections.abc import Sequence
from math import inf

import numpy as np

SAFETY = 2.0  # of an estimate, and squared for the first
REMEMBERED = 3  # changes, since one number may stand still by chance
# A subdomain that is not split keeps its error, and no change shows it. So the error for a unit of
# residual is at least this share of the value, and far more while changes are few.
LEAST_GAIN = 0.03
STALLED = 1e-3  # of the last growth: the subdomain at a singular point was not split again


def estimated_error(residuals: Sequence[float], values: Sequence[float]) -> float:
    """Return the absolute error of the last value, which is infinite if they do not converge.

    The error is taken to fall as the residual does. So a change, over the fall of the residual, is
    the error for a unit of residual. Changes that shrink more slowly are summed as a series.
    """
    r, v = (np.array(each[-REMEMBERED - 1 :], float) for each in (residuals, values))
    if len(v) < 2 or not np.isfinite([r, v]).all() or diverges(residuals, values):
        return inf
    changes = np.diff(v)
    gains = abs(changes) / np.maximum(-np.diff(r), r[1:] / 3).clip(1e-300)
    least = LEAST_GAIN if len(gains) == REMEMBERED else SAFETY
    gain = max(gains.max() * (SAFETY if len(gains) == 1 else 1), least * abs(v[-1]))
    last = abs(changes[-1])
    # A change as large as the value says only that the one before was wrong.
    error = max(SAFETY * gain * r[-1], last**2 / (abs(v[-2:]).max() or 1))
    if len(changes) > 1 and changes[-1] * changes[-2] > 0:
        ratio = min(changes[-1] / changes[-2], 0.8)
        error = max(error, last * ratio / (1 - ratio))
    return float(error)


def diverges(residuals: Sequence[float], values: Sequence[float]) -> bool:
    """Return whether the value grew three times in a row, by steps that did not halve.

    A step is over as many refinements as it takes to halve the residual.
    """
    kept = [len(values) - 1]
    for level in reversed(range(len(values))):
        kept += [level] * (residuals[level] > 2 * residuals[kept[-1]])
    v = np.array(values)[kept[::-1]]
    for end in range(4, len(v) + 1):
        first, *steps = np.diff(v[end - 4 : end], prepend=0) * np.sign(v[end - 1])
        grows = min(first, *steps) > 0 and steps[-1] >= max(steps) / 2
        if grows and abs(v[-1] - v[end - 1]) <= STALLED * steps[-1] > STALLED**2 * first:
            return True
    return False


def has_settled(residuals: Sequence[float], values: Sequence[float], tolerance: float) -> bool:
    """Return whether the quantity gives no reason to refine further.

    A value that cannot be told from zero has no relative error, so the residual stands in for it.
    One that diverges must have done so for two refinements, as a narrow peak may look alike.
    """
    if not np.isfinite(values[-1]):
        return True
    if diverges(residuals, values):
        return diverges(residuals[:-1], values[:-1])
    error, size = estimated_error(residuals, values), abs(values[-1])
    is_zero = size <= 3 * error < inf and size <= max(map(abs, values[:-1]))
    return error <= tolerance * size or (is_zero and residuals[-1] <= tolerance)
