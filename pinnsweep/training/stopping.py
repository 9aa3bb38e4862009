"""Hooks that end training by what they see on fresh points."""

from collections.abc import Callable

import numpy as np

from pinnsweep.optimizers.names import optimizer_class
from pinnsweep.settings.schema import Stage
from pinnsweep.training.hook import Finish, Hook, Position
from pinnsweep.training.watch import Watch

REACHED = "the residual on fresh points reached the tolerance"
UNPAID = "more work no longer paid"

GAIN = 1.7  # what the residual must fall by, over the latest stretch, for training to go on
# A stretch has 100 steps, or so many steps and estimated seconds. A run whose loss is still above
# `UNSOLVED` gets the longer one, since it may be crossing a plateau.
MOST_STEPS, STRETCH, LONGER_STRETCH = 100, (20, 10.0), (60, 25.0)
UNSOLVED = 1e-4
LONG_RUN = (100, 40.0)  # steps and estimated seconds, past both of which the gain must grow
# At these steps, how many times its goal a window's figure may be: for a PDE, and for an ODE.
DEADLINES = ({70: 30}, {40: 1e4, 60: 30, 80: 0})


def interval(stage: Stage) -> int:
    """Return the steps between two looks at fresh points, which cost about as much as one."""
    return 5 if optimizer_class(stage.optimizer).least_squares else 50


class Tolerance(Hook):
    def __init__(self, residual: Callable[[np.ndarray], float | None], tolerance: float) -> None:
        super().__init__()
        self.residual, self.tolerance = residual, tolerance

    def wait(self, at: Position, stage: Stage) -> int:
        return -at.done % interval(stage)

    def act(self, at: Position, w: np.ndarray) -> None:
        if (residual := self.residual(w)) is not None and residual <= self.tolerance:
            raise Finish(REACHED)


class DiminishingReturns(Watch):
    """Ends a run whose latest stretch of work has gained little.

    Work is counted in estimated seconds and never timed, so that a run repeats bit for bit.
    """

    def __init__(
        self, loss: Callable[[np.ndarray], float], w: np.ndarray, step_seconds: Callable[[], float]
    ) -> None:
        super().__init__(loss, w, patience=0)
        self.every, self.step_seconds = 5, step_seconds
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
        gain = GAIN * max(1, min(at.step / LONG_RUN[0], self.work / LONG_RUN[1])) ** 2
        if len(earlier) and earlier[-1, 2] < gain**2 * rows[-1, 2]:
            raise Finish(UNPAID)


class Deadline(Hook):
    """Ends a window that is far from its `goal`, since a shorter one will get there sooner."""

    def __init__(self, figure: Callable[[np.ndarray], float], is_ode: bool, goal: float) -> None:
        super().__init__()
        self.figure, self.goal, self.limits = figure, goal, DEADLINES[is_ode]

    def wait(self, at: Position, stage: Stage) -> int:
        return min((step - at.step for step in self.limits if step >= at.step), default=stage.steps)

    def act(self, at: Position, w: np.ndarray) -> None:
        if self.figure(w) > self.limits[at.step] * self.goal:
            raise Finish(UNPAID)
