"""Hooks that end training by what they see on fresh points."""

from collections.abc import Callable

import numpy as np

from pinnsweep.optimizers.names import optimizer_class
from pinnsweep.settings.schema import Stage
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.training.hook import Finish, Hook, Position
from pinnsweep.training.watch import Watch

# Training goes on while so many steps divide the residual by this factor. Levenberg-Marquardt
# crosses most plateaus in fewer.
STRETCH, LEAST_GAIN = 60, 1.5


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
    """Ends a run whose latest steps have gained little."""

    def __init__(self, loss: Callable[[np.ndarray], float], w: np.ndarray) -> None:
        super().__init__(loss, w, patience=0)
        self.every, self.state["curve"] = 5, np.zeros(0)  # the lowest loss at each look

    def act(self, at: Position, w: np.ndarray) -> None:
        super().act(at, w)
        curve = self.state["curve"] = np.append(self.state["curve"], self.state["lowest"])
        looks = STRETCH // self.every
        if len(curve) > looks and curve[-1 - looks] < LEAST_GAIN**2 * curve[-1]:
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
