"""What L-BFGS and SSBroyden share: a line search along -H g, and a restart when it fails."""

from abc import abstractmethod
from math import copysign, inf, isfinite, nan, sqrt
from typing import NamedTuple

import numpy as np

from pinnsweep.backends.arrays import Array, all_finite, cast, double, norm, zeros
from pinnsweep.backends.objective import Layout, Objective
from pinnsweep.optimizers.base import Optimizer, Stalled, State
from pinnsweep.store.stop_reasons import StopReason

DECREASE, CURVATURE, TRIALS = 1e-4, 0.9, 30


class Trial(NamedTuple):
    length: float
    loss: float
    slope: float
    w: Array
    gradient: Array  # float64


def search(objective: Objective, start: Trial, direction: Array, first: float) -> Trial | None:
    """Return a point that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5).

    Failing that, return the lowest with enough decrease, or else None.
    """
    low, high, length = start, None, first
    for _ in range(TRIALS):
        w = cast(start.w + length * direction, start.w.dtype)
        loss, gradient = objective.loss_and_gradient(w)
        gradient = double(gradient)
        slope = float(gradient @ direction)
        trial = Trial(length, loss if isfinite(loss + slope) else inf, slope, w, gradient)
        if trial.loss > start.loss + DECREASE * length * start.slope or trial.loss >= low.loss:
            high = trial
        elif abs(slope) <= -CURVATURE * start.slope:
            return trial
        else:
            if slope * (1 if high is None else high.length - length) >= 0:
                high = low
            low = trial
        length = 4 * length if high is None else _between(low, high)
    return None if low is start else low


def _between(low: Trial, high: Trial) -> float:
    """Return the minimum of the cubic through both ends, kept away from either."""
    span, share = high.length - low.length, nan
    if span and isfinite(high.loss):
        bend = low.slope + high.slope - 3 * (high.loss - low.loss) / span
        square = bend * bend - low.slope * high.slope
        root = copysign(sqrt(square), span) if square >= 0 else nan
        if below := high.slope - low.slope + 2 * root:
            share = 1 - (high.slope + root - bend) / below
    if not isfinite(share):
        share = 0.5 if isfinite(high.loss) else 0.1
    return low.length + span * min(max(share, 0.1), 0.9)


class QuasiNewton(Optimizer):
    """A method whose H estimates the inverse Hessian. H is kept when the points are redrawn."""

    @abstractmethod
    def identity(self, w: Array) -> State:
        """Return the state for H = I."""

    @abstractmethod
    def times(self, state: State, vector: Array) -> Array:
        """Return H times the vector."""

    @abstractmethod
    def update(self, state: State, s: Array, y: Array, bend: float) -> None:
        """Learn from the step s that changed the gradient by y; `bend` is s . H^-1 s."""

    def init(self, layout: Layout, w: Array) -> State:
        known = {"loss": np.array(np.nan), "gradient": zeros(len(w), w), "updates": np.array(0)}
        return known | self.identity(w)

    def forget(self, state: State) -> None:
        state["loss"][()] = np.nan

    def step(self, objective: Objective, w: Array, state: State, done: int) -> float:
        loss, gradient = float(state["loss"]), state["gradient"]
        if not isfinite(loss):
            loss, gradient[:] = objective.loss_and_gradient(w)
            if not isfinite(loss):
                return loss
        if not all_finite(gradient):
            raise Stalled(StopReason.BAD_GRADIENT)
        if not gradient.any():
            raise Stalled(StopReason.ZERO_GRADIENT)
        found = self._search(objective, w, loss, state)
        if found is None and state["updates"]:
            state.update(self.identity(w), updates=np.array(0))
            found = self._search(objective, w, loss, state)
        if found is None:
            raise Stalled(StopReason.LINE_SEARCH)
        s, y = double(found.w) - w, found.gradient - gradient
        if s @ y > 1e-14 * norm(s) * norm(y) and s @ gradient < 0:
            self.update(state, s, y, -found.length * float(s @ gradient))
            state["updates"] += 1
        w[:], gradient[:], state["loss"][()] = found.w, found.gradient, found.loss
        return loss

    def _search(self, objective: Objective, w: Array, loss: float, state: State) -> Trial | None:
        gradient = state["gradient"]
        direction = -self.times(state, gradient)
        slope = float(gradient @ direction)
        if not slope < 0:
            return None
        first = 1.0 if state["updates"] else min(1.0, 1 / norm(gradient))
        return search(objective, Trial(0.0, loss, slope, w, gradient), direction, first)
