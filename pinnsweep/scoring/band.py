"""The standard deviation of any function of the weights, from a posterior's modes."""

from collections.abc import Callable, Mapping

import numpy as np

NUDGE = 1e-5  # the length of a change in the weights, for a central difference
LINEAR_NUDGE = 1e-2  # the same for a linear network, in standard deviations


def deviations_of(
    values: Callable[[np.ndarray], Mapping[str, np.ndarray]],
    w: np.ndarray,
    modes: np.ndarray,
    is_linear: bool = False,
) -> dict[str, np.ndarray]:
    """Return the standard deviation of each of the `values`, linearised about `w`.

    Each row of `modes` is an independent change of the weights by one standard deviation. If the
    network `is_linear` in its weights, the differences use longer steps, since its weights may
    cancel over many digits.
    """
    variances: dict[str, np.ndarray] = {}
    for mode in modes:
        step = LINEAR_NUDGE if is_linear else NUDGE / (np.linalg.norm(mode) or 1)
        above, below = values(w + step * mode), values(w - step * mode)
        for name in above:
            slope = (above[name] - below[name]) / (2 * step)
            variances[name] = variances.get(name, 0) + slope**2
    return {name: np.sqrt(variance) for name, variance in variances.items()}
