"""What an optimiser is: `init` and `step` over a state that is a dict of arrays."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pinnsweep.backends.arrays import Array
from pinnsweep.backends.objective import AdamCall, Layout, Objective
from pinnsweep.settings.schema import Stage

State = dict[str, Array]  # an optimiser keeps scalars on the host, and the rest beside the weights


class Stalled(Exception):
    """No step lowers the loss. The weights are unchanged. Its argument is a `StopReason`."""


@dataclass
class Optimizer(ABC):
    """Holds settings only. All that changes is in the state, which is what a checkpoint saves.

    A subclass declares its options as further fields, with `setting`, and overrides these traits.
    """

    stage: Stage

    has_rate: ClassVar[bool] = False  # `lr`, its schedule, `clip` and `weight_decay` apply
    compares_losses: ClassVar[bool] = True  # so it wants float64, whole batches and no dropout
    least_squares: ClassVar[bool] = False  # it needs residuals and their Jacobian
    stacks: ClassVar[bool] = False  # `adam_call` hands its steps to the back end
    steered: ClassVar[bool] = False  # the run chooses its own scales, and when to end
    passes: ClassVar[int] = 1  # through the network in a typical step, each with its own dispatch

    @abstractmethod
    def init(self, layout: Layout, w: Array) -> State: ...

    @abstractmethod
    def step(self, objective: Objective, w: Array, state: State, done: int) -> float:
        """Update `w` and `state` in place after `done` earlier steps; return the loss before.

        If that loss is not finite, nothing is updated.
        """

    def adam_call(
        self, objective: Objective, w: np.ndarray, state: State, done: int, draws: np.ndarray
    ) -> AdamCall | None:
        """Return one step for each of `draws` as a call of the engine's own Adam, or None."""
        return None

    def forget(self, state: State) -> None:  # noqa: B027
        """Drop whatever the state remembers of the loss, whose points or weights have changed."""

    def memory(self, weights: int, residuals: int) -> int:
        """Return the peak bytes of the state and one step."""
        return 8 * 6 * weights

    def gpu_memory(self, weights: int, residuals: int) -> int:
        """Return `memory` on a GPU, whose algebra may differ."""
        return self.memory(weights, residuals)

    def work(self, weights: int, residuals: int, gradient: float) -> float:
        """Return the floating-point operations of a typical step, given those of one gradient."""
        return gradient + 20 * weights
