"""What an objective offers if it can take the Adam steps of several runs together."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Protocol

import numpy as np

from pinnsweep.backends.objective import AdamCall, AdamSteps, Objective


class Stack(Protocol):
    """The memory and the code that step some runs together."""

    def fits(self, requests: Sequence[AdamCall]) -> bool:
        """Return whether it can serve these requests."""

    def adam(self, requests: Sequence[AdamCall]) -> list[np.ndarray]:
        """Do `Objective.adam` for each run. If this raises, no run's arrays have changed."""


class Stackable(Objective):
    """An objective that can join a stack. On its own it steps as a stack of one run."""

    _alone: Stack | None = None

    @abstractmethod
    def kind(self, steps: AdamSteps) -> Hashable:
        """Return a key that is equal for runs of one problem that can share a stack."""

    @abstractmethod
    def capacity(self) -> int:
        """Return the most runs that a stack may hold in the device's memory."""

    @abstractmethod
    def stack(self, requests: Sequence[AdamCall]) -> Stack:
        """Return a stack that fits these requests, which are all of this objective's kind."""

    def adam(
        self, w: np.ndarray, mean: np.ndarray, square: np.ndarray, steps: AdamSteps
    ) -> np.ndarray:
        requests = [AdamCall(self, w, mean, square, steps)]
        if not (self._alone and self._alone.fits(requests)):
            self._alone = self.stack(requests)
        return self._alone.adam(requests)[0]


def unstack(
    requests: Sequence[AdamCall], losses: np.ndarray, states: np.ndarray
) -> list[np.ndarray]:
    """Copy back each run's row of `states`, and return its losses up to any non-finite one."""
    results, is_finite = [], np.isfinite(losses).all(axis=1).tolist()
    rows = zip(requests, losses.astype(float), states, is_finite, strict=False)
    for (_, w, mean, square, steps), row, state, healthy in rows:
        w[:], mean[:], square[:] = state[0], state[1], state[2]
        own = row[: len(steps.rates)]
        if not healthy and len(bad := np.flatnonzero(~np.isfinite(own))):
            own = own[: bad[0] + 1]
        results.append(own)
    return results
