"""How far the seconds of some runs can be trusted."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.report import statistics
from pinnsweep.store.result import Result

LEAST_SHARE = 0.85  # of a core; an undisturbed run keeps at least one busy
CLOCK_TICKS = 0.02  # seconds that a coarse processor clock may miss
# The factor by which one timing may be off in either direction. Other processes also slow a run
# through shared caches.
QUIET_NOISE, BUSY_NOISE = 1.05, 1.15


def _processor_time(result: Result) -> float:
    """Return `cpu_seconds`, or `seconds` if it is unknown or a GPU did the work."""
    if result.device != "cpu" or result.cpu_seconds is None:
        return result.seconds
    return result.cpu_seconds


def core_share(result: Result) -> float:
    """Return how many cores the run had on average. Its threads may make that more than 1."""
    return _processor_time(result) / result.seconds if result.seconds else 1.0


def is_disturbed(result: Result) -> bool:
    """Return whether the run spent a good part of its time waiting for a processor."""
    waited = result.seconds - _processor_time(result)
    return waited > CLOCK_TICKS and core_share(result) < LEAST_SHARE


def time_ranges(results: Sequence[Result]) -> np.ndarray:
    """Return the range of the runs' undisturbed time, as `[elapsed or processor, low or high]`.

    The range is the middle half of the runs, widened by the noise of a single timing. A disturbed
    run counts with its processor time, which it would not have exceeded on a quiet machine.
    """
    elapsed = [_processor_time(r) if is_disturbed(r) else r.seconds for r in results]
    clocks = [elapsed, np.maximum(elapsed, [_processor_time(r) for r in results])]
    noise = BUSY_NOISE if any(map(is_disturbed, results)) else QUIET_NOISE
    return np.quantile(np.array(clocks), [0.25, 0.75], axis=1).T * [1 / noise, noise]


def clear_front(ranges: Sequence[np.ndarray], scores: Sequence[float]) -> np.ndarray:
    """Return which rows are clearly faster than every row with a lower score.

    That must hold in processor time too, since a run with several threads can be kept waiting
    and still use more than one core.
    """
    by_clock = np.array(ranges).transpose(1, 2, 0)
    fronts = [statistics.pareto_front(low, np.array(scores), high) for low, high in by_clock]
    return np.logical_and.reduce(fronts)
