"""A run's share of a command's time, after which it is scored and can still be continued."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from pinnsweep.training.march import March


@dataclass
class Turn:
    """Ends training when the clock reads `end`, as `max_seconds` would.

    The run's checkpoint is saved at the first cut, so it holds a state of the unlimited run. A
    `last` turn shares its time among the windows that are left, so that each is trained.
    """

    end: float
    last: bool = False
    clock: Callable[[], float] = time.monotonic
    cut: bool = False  # some attempt has been ended early
    covered: float | None = None  # the share of the span that was trained, if time ran out midway
    _share: float = 1.0  # of the time that is left, for the present attempt
    _limit: float = 0.0  # which that gives, once the attempt has been set up
    _looked: float | None = None

    def begin(self, march: March) -> None:
        """Prepare for the next attempt. If no time is left, one window takes all the rest."""
        self._share, self._looked = 1.0, None
        if self.cut and (not self.last or self.clock() >= self.end):
            self.covered = march.start if self.covered is None else self.covered
            march.hurry()
            self._share = 0.0
        elif self.last:
            self._share = march.share_of_rest

    def is_over(self) -> bool:
        """Return whether another step as long as the last would pass the attempt's limit."""
        before, now = self._looked, self.clock()
        if before is None:
            before, self._limit = now, now + (self.end - now) * self._share
        self._looked = now
        return now + (now - before) >= self._limit
