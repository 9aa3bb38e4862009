"""What a worker tells the command about a run in progress. Nothing here changes a result."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from pinnsweep.report.wording import scientific

if TYPE_CHECKING:
    from pinnsweep.runner.calls import Pending
    from pinnsweep.training.hook import RunProgress

INTERVAL_SECONDS = 1.0


class Heartbeat(NamedTuple):
    run: str
    step: int  # over all stages and windows
    loss: float  # that the optimiser last saw
    window: int | None  # None for a run of one
    spent: float  # the part of the run's estimated cost that is done
    left: float | None  # seconds, once the speed is known
    may_end_early: bool

    def __str__(self) -> str:
        window = f"window {self.window}, " * (self.window is not None)
        return f"{window}step {self.step:,}, loss {scientific(self.loss)}"


class Monitor:
    """A callback for the pauses of one run, which sends a heartbeat about once a second."""

    def __init__(
        self,
        pending: Pending,
        send: Callable[[Heartbeat], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._pending, self._send, self._clock = pending, send, clock
        self._due = clock() + INTERVAL_SECONDS
        self._first: tuple[float, float] | None = None  # the first time and progress, for the speed

    def __call__(self, progress: Callable[[], RunProgress | None]) -> None:
        now = self._clock()
        if (self._first and now < self._due) or (at := progress()) is None:
            return
        if self._first is None or at.share < self._first[1]:  # an attempt may be discarded
            self._first = now, at.share
        if now < self._due:
            return
        self._due, gained = now + INTERVAL_SECONDS, at.share - self._first[1]
        spent = at.share * self._pending.resolution.seconds
        left = (now - self._first[0]) * (1 - at.share) / gained if gained else None
        self._send(Heartbeat(self._pending.run, *at[:3], spent, left, at.may_end_early))
