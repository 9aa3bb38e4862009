"""Hooks, which act between an optimiser's steps: to resample, reweight, record or stop."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pinnsweep.optimizers.base import State
from pinnsweep.settings.schema import Stage
from pinnsweep.store.stop_reasons import Ending, StopReason


@dataclass
class Position:
    """The training loop's position and totals, which a checkpoint saves."""

    stage: int = 0
    done: int = 0  # steps of this stage
    step: int = 0  # steps of all stages
    idle_until: int = 0  # a stalled optimiser waits until this step brings new points
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    loss: float | None = None  # that the optimiser last saw
    endings: list[Ending] = field(default_factory=list)  # why stages ended before their steps did
    diverged: bool = False

    def ended_by(self, reason: StopReason) -> bool:
        return any(own == reason for _, own in self.endings)


class Stop(Exception):
    """A hook ends the stage. Its argument is a `StopReason`."""


class Finish(Exception):
    """A hook ends all the stages. Its argument is a `StopReason`."""


class Hook(ABC):
    """Something that the training loop calls between steps.

    When it acts must depend on the settings alone, so that a resumed run pauses at the same steps
    as an uninterrupted one. All that it remembers must be in its `snapshot`, for checkpoints.
    """

    every = 1
    changes_loss = False  # the optimiser must forget what it knows of the loss
    timed = True  # its time is part of training

    def __init__(self) -> None:
        self.state: State = {}

    def wait(self, at: Position, stage: Stage) -> int:
        """Return the number of steps until it next acts, or 0 to act now."""
        return -at.step % self.every

    @abstractmethod
    def act(self, at: Position, w: np.ndarray) -> None: ...

    def snapshot(self) -> State:
        return self.state

    def restore(self, state: State) -> None:
        self.state = state


class RunProgress(NamedTuple):
    """A run's progress, as the progress bar shows it."""

    step: int  # over all stages and windows
    loss: float  # that the optimiser last saw
    window: int | None  # None for a run of one
    share: float  # of the run that is done
    may_end_early: bool


# A callback between steps, which is given a function that returns the run's progress.
OnPause = Callable[[Callable[[], RunProgress | None]], None]


def prefixed(owner: object, state: State) -> State:
    """Return the state with `owner` before each key, so that a checkpoint can hold several."""
    return {f"{owner}:{key}": array for key, array in state.items()}


def part_of(owner: object, saved: State) -> State:
    prefix = f"{owner}:"
    return {key.removeprefix(prefix): a for key, a in saved.items() if key.startswith(prefix)}
