"""What an optimiser is: `init` and `step` over a state that is a dict of arrays."""

from abc import ABC, abstractmethod
from importlib import import_module

import numpy as np

from pinnsweep.backends.objective import AdamCall, Layout, Objective
from pinnsweep.optimizers.names import OPTIMIZERS
from pinnsweep.settings.schema import Stage

State = dict[str, np.ndarray]


class Stalled(Exception):
    """No step lowers the loss. The weights are unchanged, and the message is recorded."""


class Optimizer(ABC):
    """Holds settings only. All that changes is in the state, which is what a checkpoint saves."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.options = {**OPTIMIZERS[stage.optimizer].options, **stage.options}

    @abstractmethod
    def init(self, layout: Layout, w: np.ndarray) -> State: ...

    @abstractmethod
    def step(self, objective: Objective, w: np.ndarray, state: State, done: int) -> float:
        """Update `w` and `state` in place after `done` earlier steps; return the loss before.

        If that loss is not finite, nothing is updated.
        """

    def adam_call(
        self, objective: Objective, w: np.ndarray, state: State, done: int, draws: np.ndarray
    ) -> AdamCall | None:
        """One step on each of `draws` as a job for the engine's own loop, if there is one."""
        return None

    def forget(self, state: State) -> None:  # noqa: B027
        """Drop whatever the state remembers of the loss, whose points or weights have changed."""

    def memory(self, weights: int, residuals: int) -> int:
        """The most bytes that the state and one step hold."""
        return 8 * 6 * weights

    def work(self, weights: int, residuals: int, gradient: float) -> float:
        """The floating-point operations of a typical step, given those of one gradient."""
        return gradient + 20 * weights


def create(stage: Stage) -> Optimizer:
    module, _, name = OPTIMIZERS[stage.optimizer].target.rpartition(".")
    optimizer: Optimizer = getattr(import_module(f"pinnsweep.optimizers.{module}"), name)(stage)
    return optimizer
