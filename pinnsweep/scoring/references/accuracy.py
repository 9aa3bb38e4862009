"""How the solvers measure their accuracy, and what they ask of it."""

import numpy as np

from pinnsweep.support.errors import InputError

CONVERGED = 1e-8  # an accuracy at which a solver stops refining
USABLE = 1e-3  # and the worst that it may deliver
ROUNDING = 1e-13  # no smaller error is claimed


class Unsolvable(InputError):
    """The problem is of the solver's kind, and no method would find a solution to trust."""


def distance(values: np.ndarray, others: np.ndarray) -> float:
    """Return the relative L2 distance in the worst field. Fields lie along the first axis."""
    sizes, changes = (np.hypot.reduce(a.reshape(len(a), -1), 1) for a in (values, values - others))
    return float(np.max(changes / np.where(sizes == 0, 1, sizes)))
