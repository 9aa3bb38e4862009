"""Keeps the weights on the optimiser's device, and copies them to the host only when read."""

import numpy as np

from pinnsweep.backends.arrays import Array, to_host
from pinnsweep.backends.objective import Objective
from pinnsweep.optimizers.base import Optimizer, State


class Placement:
    """Tracks where the current weights are. `on_host` brings `w` up to date, in place."""

    def __init__(self, objective: Objective, w: np.ndarray) -> None:
        self._objective, self._w = objective, w
        self._placed: Array | None = None

    def for_steps(self, optimizer: Optimizer) -> Array:
        """Return the weights for this optimiser to update in place."""
        if optimizer.stacks:  # a stack moves them itself, once for a stretch of steps
            return self.on_host()
        if self._placed is None:
            self._placed = self._objective.place(self._w)
        return self._placed

    def on_host(self) -> np.ndarray:
        if self._placed is not None:
            self._w[:], self._placed = to_host(self._placed), None
        return self._w

    def restored(self, optimizer: Optimizer, saved: State) -> State:
        """Return an optimiser's saved state as its `init` placed it. Scalars stay on the host."""
        place = self._objective.place
        return {k: place(a) if a.ndim and not optimizer.stacks else a for k, a in saved.items()}
