"""Hooks that end training by what they see on fresh points."""

from collections.abc import Callable

import numpy as np

from pinnsweep.optimizers.names import optimizer_class
from pinnsweep.settings.schema import Stage
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.training.hook import Finish, Hook, Position
from pinnsweep.training.watch import Watch

# Training goes on while the latest stretch of steps divides the residual by this factor. The factor
# rises with the square of the work so far, and is 2 after the steps and seconds of `LONG_RUN`.
LEAST_GAIN, LONG_RUN = 1.2, (110, 40.0)  # steps, and estimated seconds
# A stretch has 100 steps, or so many steps and estimated seconds. A run whose loss is still above
# `UNSOLVED` gets the longer one, since it may be crossing a plateau.
MOST_STEPS, STRETCH, LONGER_STRETCH = 100, (20, 10.0), (60, 25.0)
UNSOLVED = 1e-4


def interval(stage: Stage) -> int:
    """Return the steps between two looks at fresh points, which cost about as much as one."""
    return 5 if optimizer_class(stage.optimizer).least_squares else 50


class Tolerance(Hook):
    """Holds every term to the tolerance. In their mean, easy conditions would hide the equation."""

    def __init__(self, residuals: Callable[[np.ndarray], list[float]], tolerance: float) -> None:
        super().__init__()
        self.residuals, self.tolerance = residuals, tolerance

    def wait(self, at: Position, stage: Stage) -> int:
        return -at.done % interval(stage)

    def act(self, at: Position, w: np.ndarray) -> None:
        if (sizes := self.residuals(w)) and all(size <= self.tolerance for size in sizes):
            raise Finish(StopReason.TOLERANCE)


class DiminishingReturns(Watch):
    """Ends a run whose latest stretch of work has gained little.

    Work is counted in estimated seconds and never timed, so that a run repeats bit for bit.
    A run that `is_creeping` towards a singular solution needs less gain, and gets longer for it.
    """

    def __init__(
        self,
        loss: Callable[[np.ndarray], float],
        w: np.ndarray,
        step_seconds: Callable[[], float],
        is_creeping: Callable[[np.ndarray], bool],
    ) -> None:
        super().__init__(loss, w, patience=0)
        self.every, self.step_seconds, self.is_creeping = 5, step_seconds, is_creeping
        self.state["rows"] = np.zeros((0, 3))  # the step, the work so far and the lowest loss

    @property
    def work(self) -> float:
        return float(self.state["rows"][-1:, 1].sum())

    def act(self, at: Position, w: np.ndarray) -> None:
        super().act(at, w)
        row = [at.step, self.work + self.every * self.step_seconds(), float(self.state["lowest"])]
        rows = self.state["rows"] = np.vstack([self.state["rows"], row])
        steps, work = (rows[-1] - rows).T[:2]
        fewest, least = LONGER_STRETCH if rows[-1, 2] > UNSOLVED else STRETCH
        earlier = rows[((steps >= fewest) & (work >= least)) | (steps >= MOST_STEPS)]
        gain = max(LEAST_GAIN, 1 + min(at.step / LONG_RUN[0], self.work / LONG_RUN[1]) ** 2)
        if self.is_creeping(w):
            earlier, gain = rows[steps >= MOST_STEPS], LEAST_GAIN
        if len(earlier) and earlier[-1, 2] < gain**2 * rows[-1, 2]:
            raise Finish(StopReason.NO_GAIN)


class Deadline(Hook):
    """Ends a window whose error is over the limit for its step. A shorter one will do better."""

    def __init__(self, error: Callable[[np.ndarray], float], limits: dict[int, float]) -> None:
        super().__init__()
        self.error, self.limits = error, limits

    def wait(self, at: Position, stage: Stage) -> int:
        return min((step - at.step for step in self.limits if step >= at.step), default=stage.steps)

    def act(self, at: Position, w: np.ndarray) -> None:
        if self.error(w) > self.limits[at.step]:
            raise Finish(StopReason.NO_GAIN)
