"""A time slice: a run trains until its end, is scored, and can go on in a later slice."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from pinnsweep.training.steering.controllers import Controller

USUAL_SETUP = 2.0  # seconds that setting up an attempt takes without compiling


@dataclass
class TimeSlice:
    """Ends training when the clock reads `end`, as `max_seconds` would.

    The run's checkpoint is saved at the first cut, so it holds a state of the unlimited run. A
    `last` slice shares its time among the windows that are left, so that each is trained. If
    the first attempt has to compile kernels, that puts off the end by `delay`.
    """

    end: float
    last: bool = False
    clock: Callable[[], float] = time.monotonic
    compilations: Callable[[], int] = lambda: 0  # how many this process has made
    delay: float = 0.0
    cut: bool = False  # some attempt has been ended early
    covered: float | None = None  # the share of the span that was trained, if time ran out midway
    _share: float = 1.0  # of the time that is left, for the present attempt
    _limit: float = 0.0  # the clock's reading at which the present attempt ends
    _looked: float | None = None
    _began: float = 0.0
    _compiled: int | None = None  # the compilations before the first attempt was set up

    def __post_init__(self) -> None:
        self._compiled = self.compilations()

    def begin(self, controller: Controller) -> None:
        """Prepare for the next attempt. If no time is left, one window takes all the rest."""
        self._share, self._looked, self._began = 1.0, None, self.clock()
        if self.cut and (not self.last or self._began >= self.end):
            self.covered = controller.start if self.covered is None else self.covered
            controller.hurry()
            self._share = 0.0
        elif self.last:
            self._share = controller.share_of_rest

    def compile(self, build: Callable[[], object]) -> None:
        """Call `build`, and put off the end by its time if it had to compile."""
        before, began = self.compilations(), self.clock()
        build()
        if self.compilations() != before:
            self.delay = self.clock() - began
            self.end += self.delay

    def is_over(self) -> bool:
        """Return whether another step as long as the last would pass the attempt's limit."""
        before, now = self._looked, self.clock()
        if self._compiled not in (None, self.compilations()):
            self.delay = max(now - self._began - USUAL_SETUP, 0)
            self.end += self.delay
        self._compiled = None
        if before is None:
            before, self._limit = now, now + (self.end - now) * self._share
        self._looked = now
        return now + (now - before) >= self._limit
