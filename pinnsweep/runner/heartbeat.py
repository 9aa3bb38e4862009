"""What a worker tells the command about a run in progress. Nothing here changes a result."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from pinnsweep.report.wording import scientific

if TYPE_CHECKING:
    from pinnsweep.runner.calls import Pending
    from pinnsweep.training.steering.driver import Driver
    from pinnsweep.training.trainer import Trainer

INTERVAL_SECONDS = 1.0


class Heartbeat(NamedTuple):
    run: str
    step: int  # over all stages and windows
    loss: float  # that the optimiser last saw
    window: int | None  # None for a run of one
    spent: float  # the part of the run's estimated cost that is done
    left: float | None  # seconds, once there is a pace to go by
    may_end_early: bool

    def __str__(self) -> str:
        window = f"window {self.window}, " * (self.window is not None)
        return f"{window}step {self.step:,}, loss {scientific(self.loss)}"


class Monitor:
    """Is called at each pause of one run, and sends a heartbeat about once a second."""

    def __init__(
        self,
        pending: Pending,
        send: Callable[[Heartbeat], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._pending, self._send, self._clock = pending, send, clock
        self._due = clock() + INTERVAL_SECONDS
        self._first: tuple[float, float] | None = None  # the time and the share, for the pace

    def __call__(self, driver: Driver, trainer: Trainer) -> None:
        now, at, settings = self._clock(), trainer.at, driver.settings
        if (self._first and now < self._due) or at.loss is None:
            return
        share = _share(driver, trainer)
        if self._first is None or share < self._first[1]:  # an attempt may be discarded
            self._first = now, share
        if now < self._due:
            return
        self._due, gained = now + INTERVAL_SECONDS, share - self._first[1]
        self._send(
            Heartbeat(
                self._pending.run,
                driver.result.steps + at.step,
                at.loss,
                None if driver.controller.is_whole else (driver.result.windows or 0) + 1,
                share * self._pending.resolution.seconds,
                (now - self._first[0]) * (1 - share) / gained if gained else None,
                bool(settings.steered or settings.tolerance or settings.patience),
            )
        )


def _share(driver: Driver, trainer: Trainer) -> float:
    """Return how much of the run is done: of its steps, or of its `max_seconds` if that is more."""
    at, controller, settings, cost = trainer.at, driver.controller, driver.settings, trainer.cost()
    costs = [cost.step_seconds(stage) * stage.steps for stage in settings.stages]
    done = sum(costs[: at.stage]) + cost.step_seconds(settings.stages[at.stage]) * at.done
    share = controller.start + (controller.end - controller.start) * done / sum(costs)
    if settings.max_seconds:
        share = max(share, (driver.result.seconds + at.seconds) / settings.max_seconds)
    return min(share, 1.0)
