"""Chooses time windows. Times are shares of the span, from 0 where the problem starts to 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from pinnsweep.problem.model import Model
from pinnsweep.problem.windows import jumps
from pinnsweep.settings.schema import Settings

SLACK = 10  # times the tolerance, for an ODE's window to pass
DRIFT = 5e-3  # of a field's size: what a PDE's window, which is dear, may lose and still pass
FIRST_DRIFT = 1e-6  # the same for the first of several, which sets the length of the others
SHORTEST = 1e-9
PAYS = 2  # what shortening a PDE's window should divide its drift by
HOPELESS = 1e4  # times the mark, for a window to be quartered and not halved
MOST_AHEAD = 64  # windows of a PDE; while more would be left, each tries to be longer than the last
LENIENT_AFTER, DOUBLING = 40, 4  # attempts, after which the mark doubles every so many more


@dataclass
class March:
    """The window from `start` to `end` is the one to train now.

    A window is judged by one figure. An ODE's is its residual. A PDE's is its drift: the residual
    times the ratio of an equation's largest part to its time derivative.
    """

    windows: int  # 0 lets the figures choose them
    is_ode: bool
    tolerance: float
    start: float = 0.0
    length: float = 1.0
    jumps: Sequence[float] = ()  # of the forcing; no window but the whole span reaches across one
    attempts: float = 0  # those that passed count a quarter
    rejected: float = inf  # the best figure of a longer window from this start
    futile: int = 0  # shortenings in a row that did not pay
    attainable: float = 0.0  # a figure that shortening has been seen not to improve on

    @classmethod
    def of(cls, settings: Settings, model: Model) -> "March":
        count = 0 if settings.windows == "auto" else int(settings.windows)
        is_ode, breaks = model.domain.names == ("t",), [] if count else jumps(model)
        return cls(count, is_ode, settings.tolerance, length=1 / (count or 1), jumps=breaks)

    @property
    def end(self) -> float:
        """A remainder of under a third of a window joins it."""
        ahead = [
            jump for jump in self.jumps if jump > self.start and (self.start or self.length < 1)
        ]
        last = min(ahead, default=1.0)
        return last if self.start + 4 / 3 * self.length > last else self.start + self.length

    @property
    def is_whole(self) -> bool:
        return (self.start, self.end) == (0, 1)

    @property
    def share_of_rest(self) -> float:
        """Return the share of the seconds left that this window may take."""
        share = (self.end - self.start) / (1 - self.start)
        return share if self.windows else max(share, 1 / 3)

    @property
    def may_shorten(self) -> bool:
        return not self.windows and self.length > SHORTEST

    @property
    def mark(self) -> float:
        """Return the figure that a window must reach. It rises, so that every march ends."""
        usual = DRIFT  # also for a run that has named no tolerance to aim at
        if self.tolerance and self.is_ode:
            usual = 0.0
        elif self.tolerance and not (self.start or self.is_whole):
            usual = FIRST_DRIFT
        lenience = 2 ** (max(self.attempts - LENIENT_AFTER, 0) / DOUBLING)
        return max(usual, SLACK * self.tolerance, self.attainable) * lenience

    @property
    def deadlines(self) -> dict[int, float]:
        """Return steps of `optimizer=auto`, each with the figure above which the attempt ends."""
        if self.is_ode:
            return {40: HOPELESS * self.mark, 60: 30 * self.mark, 80: 0}
        return {70: 10 * self.mark} if self.is_whole else {50: 0}

    def retry(self, figure: float) -> bool:
        """Return whether the window that reached this figure is to be replaced by another."""
        pays = self.is_ode or PAYS * figure < self.rejected
        if figure <= self.mark or not self.may_shorten or (not pays and figure <= DRIFT):
            return False
        self.attempts += 1
        self.futile, self.rejected = 0 if pays else self.futile + 1, min(self.rejected, figure)
        if self.futile < 2:
            halvings = 1 + (self.is_whole or figure > HOPELESS * max(self.mark, FIRST_DRIFT))
            self.length = (self.end - self.start) / 2**halvings
        elif self.start == 0:  # what is hard is no matter of time
            self.windows, self.length = 1, 1.0
        else:
            self.attainable, self.length, self.futile = PAYS * self.rejected, 2 * self.length, 0
        return True

    def hurry(self) -> None:
        """Make one window of all the rest, since time has run out."""
        if not self.windows:
            self.length, self.jumps = 1.0, ()

    def advance(self, residual: float, figure: float) -> None:
        """Move on to the next window, which is longer after one that was easy or far too short."""
        easy = residual <= self.tolerance or figure <= self.mark / (SLACK if self.is_ode else 1e5)
        crawls = not self.is_ode and 1 - self.end > MOST_AHEAD * self.length
        longer = (easy or crawls) and not self.windows and self.rejected == inf
        self.start, self.rejected, self.futile = self.end, inf, 0
        self.length, self.attempts = self.length * (2 if longer else 1), self.attempts + 1 / 4
