"""What happens between steps: redrawing, reweighing, recording and watching."""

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
    """How far a run is."""

    stage: int = 0
    done: int = 0  # steps of this stage
    step: int = 0  # steps of all stages
    idle_until: int = 0  # the step that brings new points to an optimiser that has stalled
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
    """Acts at steps that depend on the settings alone, so that a resumed run pauses where an
    uninterrupted one does. All that it remembers is in `state`, which a checkpoint saves."""

    every = 1
    changes_loss = False  # the optimiser must forget what it knows of the loss
    timed = True  # its time is part of training

    def __init__(self) -> None:
        self.state: State = {}

    def wait(self, at: Position, stage: Stage) -> int:
        """The steps until it next acts; 0 for now."""
        return -at.step % self.every

    @abstractmethod
    def act(self, at: Position, w: np.ndarray) -> None: ...

    def restore(self, state: State) -> None:
        self.state = state


class RunProgress(NamedTuple):
    """How far a run has come."""

    step: int  # over all stages and windows
    loss: float  # that the optimiser last saw
    window: int | None  # None for a run of one
    share: float  # of the run that is done
    may_end_early: bool


OnPause = Callable[[Callable[[], RunProgress | None]], None]  # may ask a run, between its steps


def prefixed(owner: object, state: State) -> State:
    """Return the state under names that let a checkpoint hold it beside others."""
    return {f"{owner}:{key}": array for key, array in state.items()}


def part_of(owner: object, saved: State) -> State:
    prefix = f"{owner}:"
    return {key.removeprefix(prefix): a for key, a in saved.items() if key.startswith(prefix)}
