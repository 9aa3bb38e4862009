"""The error of a quantity, from its values and the residuals over a sequence of refinements."""

from collections.abc import Sequence
from math import inf

import numpy as np

SAFETY = 2.0  # the factor on an estimate; it is applied twice if there is only one change
REMEMBERED = 3  # changes that are used, since a single one may be small by chance
# A subdomain that is not refined keeps its error, and no change reveals that. So the error per unit
# of residual is taken as at least this share of the value, and far more while there are few
# changes.
LEAST_GAIN = 0.03
# A change below this share of the last growth means that the singular point was not refined again.
STALLED = 1e-3


def estimated_error(residuals: Sequence[float], values: Sequence[float]) -> float:
    """Return the absolute error of the last value, which is infinite if they do not converge.

    The error is assumed proportional to the residual. The gain, or error per unit of residual, is
    then a change in the value divided by the drop in the residual. Changes that shrink more slowly
    than the residual are summed as a geometric series.
    """
    r, v = (np.array(each[-REMEMBERED - 1 :], float) for each in (residuals, values))
    if len(v) < 2 or not np.isfinite([r, v]).all() or diverges(residuals, values):
        return inf
    changes = np.diff(v)
    gains = abs(changes) / np.maximum(-np.diff(r), r[1:] / 3).clip(1e-300)
    least = LEAST_GAIN if len(gains) == REMEMBERED else SAFETY
    gain = max(gains.max() * (SAFETY if len(gains) == 1 else 1), least * abs(v[-1]))
    last = abs(changes[-1])
    # A change as large as the value shows only that the previous value was wrong, so it counts in
    # proportion to its relative size.
    error = max(SAFETY * gain * r[-1], last**2 / (abs(v[-2:]).max() or 1))
    if len(changes) > 1 and changes[-1] * changes[-2] > 0:
        ratio = min(changes[-1] / changes[-2], 0.8)
        error = max(error, last * ratio / (1 - ratio))
    return float(error)


def diverges(residuals: Sequence[float], values: Sequence[float]) -> bool:
    """Return whether the value grew in three successive steps, the last over half the largest.

    A step spans as many refinements as it takes to halve the residual.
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
    """Return whether the quantity has converged, or cannot converge, under refinement.

    A value within its error of zero has no relative error, so the residual is tested instead.
    Divergence must show in two successive refinements, as an unresolved peak looks the same at
    first.
    """
    if not np.isfinite(values[-1]):
        return True
    if diverges(residuals, values):
        return diverges(residuals[:-1], values[:-1])
    error, size = estimated_error(residuals, values), abs(values[-1])
    is_zero = size <= 3 * error < inf and size <= max(map(abs, values[:-1]))
    return error <= tolerance * size or (is_zero and residuals[-1] <= tolerance)
