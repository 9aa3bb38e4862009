"""Chooses the lengths of time windows, as a step-size controller does for an integrator.

Times are shares of the span, from 0 where the problem starts to 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import ClassVar

from pinnsweep.problem import windows
from pinnsweep.problem.model import Model
from pinnsweep.problem.problem import Problem
from pinnsweep.settings.schema import Settings

SLACK = 10  # an error of this many times the tolerance is always accepted
DRIFT = 5e-3  # the error that a PDE's window may have, and any window if there is no tolerance
FIRST_DRIFT = 1e-6  # the same for the first of several, which sets the length of the others
SHORTEST = 1e-9
LEAST_GAIN = 2  # shortening a PDE's window helps if it divides the error by this
HOPELESS = 1e4  # a window whose error is this many times the threshold is quartered, not halved
MOST_AHEAD = 64  # a PDE's windows grow while more than this many would be left
# After this many attempts the threshold doubles every few more, so that every run ends.
LENIENT_AFTER, DOUBLING = 40, 4


@dataclass
class Controller(ABC):
    """The window from `start` to `end` is the one to train now."""

    warm_starts: ClassVar[bool]  # a window starts from the weights and scales of the one before

    tolerance: float
    length: float = 1.0
    is_fixed: bool = False  # every window has this length, and is accepted
    # Times at which the forcing jumps; only a window of the whole span crosses one.
    jumps: Sequence[float] = ()
    start: float = 0.0
    attempts: float = 0  # an accepted attempt counts a quarter
    rejected: float = inf  # the least error of a longer window from this start

    @abstractmethod
    def error(self, residual: float, problem: Problem) -> float:
        """Return the error of a window with this residual, as a share of the fields' sizes."""

    @property
    @abstractmethod
    def deadlines(self) -> dict[int, float]:
        """Return steps of `optimizer=auto`, each with the error above which the attempt ends."""

    @abstractmethod
    def _aim(self) -> float:
        """Return the threshold, before the tolerance and the number of attempts raise it."""

    @abstractmethod
    def _is_too_short(self, error: float) -> bool:
        """Return whether the window after this accepted one should be longer."""

    @property
    def end(self) -> float:
        """Return the window's end. A remainder under a third of its length is included."""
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
        return share if self.is_fixed else max(share, 1 / 3)

    @property
    def may_shorten(self) -> bool:
        return not self.is_fixed and self.length > SHORTEST

    @property
    def threshold(self) -> float:
        """Return the largest error with which a window is accepted."""
        lenience = 2 ** (max(self.attempts - LENIENT_AFTER, 0) / DOUBLING)
        return max(self._aim(), SLACK * self.tolerance) * lenience

    def reject(self, error: float) -> bool:
        """Replace the window by another if its error is too large, and return whether it was."""
        if error <= self.threshold or not self.may_shorten:
            return False
        self.attempts, self.rejected = self.attempts + 1, min(self.rejected, error)
        is_hopeless = error > HOPELESS * max(self.threshold, FIRST_DRIFT)
        self.length = (self.end - self.start) / (4 if self.is_whole or is_hopeless else 2)
        return True

    def accept(self, residual: float, error: float) -> None:
        """Move on to the next window, which is twice as long if this one was needlessly short."""
        is_short = residual <= self.tolerance or self._is_too_short(error)
        grows = is_short and not self.is_fixed and self.rejected == inf
        self.start, self.rejected = self.end, inf
        self.length, self.attempts = self.length * (2 if grows else 1), self.attempts + 1 / 4

    def hurry(self) -> None:
        """Make one window of all the rest, since time has run out."""
        if not self.is_fixed:
            self.length, self.jumps = 1.0, ()


class OdeController(Controller):
    """An ODE's windows are cheap, so they are shortened until the residual meets the tolerance."""

    warm_starts = False

    def error(self, residual: float, problem: Problem) -> float:
        return residual

    @property
    def deadlines(self) -> dict[int, float]:
        return {40: HOPELESS * self.threshold, 60: 30 * self.threshold, 80: 0}

    def _aim(self) -> float:
        return 0.0 if self.tolerance else DRIFT

    def _is_too_short(self, error: float) -> bool:
        return error <= self.threshold / SLACK


@dataclass
class PdeController(Controller):
    """A PDE's error may lie in space, so its windows are shortened only while that helps."""

    warm_starts = True

    futile: int = 0  # shortenings in a row that did not help
    attainable: float = 0.0  # an error that shortening has been seen not to improve on

    def error(self, residual: float, problem: Problem) -> float:
        return residual * windows.stiffness(problem.model, problem.scales)

    @property
    def deadlines(self) -> dict[int, float]:
        return {70: 10 * self.threshold} if self.is_whole else {50: 0}

    def reject(self, error: float) -> bool:
        has_helped, length = LEAST_GAIN * error < self.rejected, self.length
        if (not has_helped and error <= DRIFT) or not super().reject(error):
            return False
        self.futile = 0 if has_helped else self.futile + 1
        if self.futile >= 2 and self.start == 0:  # the difficulty is not the length of time
            self.is_fixed, self.length = True, 1.0
        elif self.futile >= 2:
            self.attainable, self.length, self.futile = LEAST_GAIN * self.rejected, 2 * length, 0
        return True

    def accept(self, residual: float, error: float) -> None:
        super().accept(residual, error)
        self.futile = 0

    def _aim(self) -> float:
        is_first = self.tolerance and not (self.start or self.is_whole)
        return max(FIRST_DRIFT if is_first else DRIFT, self.attainable)

    def _is_too_short(self, error: float) -> bool:
        return error <= self.threshold / 1e5 or 1 - self.end > MOST_AHEAD * self.length


def controller_for(settings: Settings, model: Model) -> Controller:
    kind = OdeController if model.domain.names == ("t",) else PdeController
    if settings.windows == "auto":
        return kind(settings.tolerance, jumps=windows.jumps(model))
    return kind(settings.tolerance, 1 / int(settings.windows), is_fixed=True)
