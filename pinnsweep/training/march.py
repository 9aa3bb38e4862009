"""Chooses time windows. Times are shares of the span, from 0 where the problem starts to 1."""

from dataclasses import dataclass
from math import inf

from pinnsweep.settings.schema import Settings

SLACK = 10  # times the tolerance, for a window's residual to pass
DRIFT = 1e-3  # of a field's size: what a PDE's window, which is dear, may lose and still pass
FIRST, SHORTEST = 1 / 4, 1e-9
PAYS = 2  # what shortening a PDE's window should divide its drift by
HOPELESS = 1e4  # times the goal, for a window to be quartered and not halved
LENIENT_AFTER, DOUBLING = 40, 4  # attempts, after which the goal doubles every so many more


@dataclass
class March:
    """The window from `start` to `end` is the one to train now.

    An ODE's window is judged by its residual, and a PDE's by its drift: the residual times the
    ratio of an equation's largest part to its time derivative.
    """

    windows: int  # 0 lets the residual choose them
    is_ode: bool
    goal: float
    start: float = 0.0
    length: float = 1.0
    attempts: int = 0
    rejected: float = inf  # the best figure of a longer window from this start
    futile: int = 0  # shortenings in a row that did not pay

    @classmethod
    def of(cls, settings: Settings, is_ode: bool) -> "March":
        windows = 0 if settings.windows == "auto" else int(settings.windows)
        goal = max(SLACK * settings.tolerance, 0 if is_ode and settings.tolerance else DRIFT)
        return cls(windows, is_ode, goal, length=1 / (windows or 1))

    @property
    def end(self) -> float:
        """A remainder of under a third of a window joins it."""
        return 1.0 if self.start + 4 / 3 * self.length > 1 else self.start + self.length

    @property
    def is_whole(self) -> bool:
        return (self.start, self.end) == (0, 1)

    @property
    def share_of_rest(self) -> float:
        return (self.end - self.start) / (1 - self.start)

    @property
    def may_shorten(self) -> bool:
        return not self.windows and self.length > SHORTEST

    @property
    def passing(self) -> float:
        """Return the figure that a window must reach. It rises, so that every march ends."""
        return self.goal * 2 ** (max(self.attempts - LENIENT_AFTER, 0) / DOUBLING)

    def retry(self, figure: float) -> bool:
        """Return whether the window that reached this figure is to be replaced by another."""
        self.attempts += 1
        if figure <= self.passing or not self.may_shorten:
            return False
        self.futile = 0 if self.is_ode or PAYS * figure < self.rejected else self.futile + 1
        self.rejected = min(self.rejected, figure)
        if self.futile < 2:
            halvings = 1 + (self.is_whole or figure > HOPELESS * self.passing)
            self.length = (self.end - self.start) / 2**halvings
        elif self.start == 0:  # what is hard is no matter of time
            self.windows, self.length = 1, 1.0
        else:
            self.goal, self.length, self.futile = PAYS * self.rejected, 2 * self.length, 0
        return True

    def advance(self, figure: float) -> None:
        """Move on to the next window, which is longer after an easy one."""
        easy = not self.windows and self.rejected == inf and figure <= self.passing / SLACK
        self.start, self.rejected, self.futile = self.end, inf, 0
        self.length *= 2 if easy else 1
