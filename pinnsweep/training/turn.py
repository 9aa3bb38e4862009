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
    _limit: float = 0.0  # of the present attempt
    _looked: float | None = None

    def begin(self, march: March) -> None:
        """Set the next attempt's limit. If no time is left, one window takes all the rest."""
        now, self._looked = self.clock(), None
        if self.cut and (now >= self.end or not self.last):
            self.covered = march.start if self.covered is None else self.covered
            march.length, self._limit = 1.0, now
        else:
            self._limit = now + (self.end - now) * (march.share_of_rest if self.last else 1)

    def is_over(self) -> bool:
        """Return whether another step as long as the last would pass the limit."""
        before, self._looked = self._looked, self.clock()
        return 2 * self._looked - (self._looked if before is None else before) >= self._limit
