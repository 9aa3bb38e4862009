"""Penalty continuation, for an inverse problem: the weight of the physics rises in stages.

While the equations are a soft penalty, the network violates them to follow the noise, and that
biases the constants. The bias falls as the weight rises, until the network can satisfy the
equations no better.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.linalg import LinAlgError

from pinnsweep.backends.objective import Objective
from pinnsweep.optimizers.base import State
from pinnsweep.problem.readings import Readings
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.training.hook import Finish, Position
from pinnsweep.training.uncertainty.evidence import fit_prior
from pinnsweep.training.uncertainty.laplace import NO_PRIOR, WEAK_PRIOR, Laplace
from pinnsweep.training.uncertainty.prior import Prior
from pinnsweep.training.watch import Watch

FIRST, RISE, LAST = 1e-2, 10.0, 1e12  # the weight of the physics, over that of the data
LEAD = 15  # the most steps of a stage in which the data weigh more than the physics
# A constant has settled once a stage changes it, and its standard deviation, by less than this
# share of that deviation.
STILL = 0.1
MET = 0.02  # equations whose loss is below this many units of chi-square cannot bias the constants
LEAST_GAIN = 2  # what a stage should divide the loss of the physics by
# A stage is over when 5 steps gain less than `NEGLIGIBLE` units of chi-square, or when `STRETCH`
# steps gain less than a `SHARE` of the physics' loss. While that loss is above `UNSOLVED`, training
# may be crossing a plateau, and gets the `LONGER_STRETCH`.
NEGLIGIBLE, SHARE, STRETCH, LONGER_STRETCH, UNSOLVED = 0.2, 0.4, 15, 40, 1e-3
SOLVED = 1e-4  # a loss of the physics that is small enough, if the network can do no better


class PenaltyContinuation(Watch):
    """Keeps each stage's best weights, judged by all the data and by the physics on fresh points.

    `fresh` returns each term's mean square on such points. A `Prior` is fitted at each stage.
    """

    changes_loss = True

    def __init__(
        self,
        objective: Objective,
        readings: Readings,
        fresh: Callable[[np.ndarray], np.ndarray],
        w: np.ndarray,
    ) -> None:
        super().__init__(self._loss, w, patience=0)
        self.prior = objective if isinstance(objective, Prior) else None
        self.every, self.objective, self.readings, self.fresh = 5, objective, readings, fresh
        weights = np.where(readings.is_data, 1 / FIRST, 1) * readings.given
        self._begin(FIRST, weights, readings.weights(self._losses(w), FIRST)[1], w)

    @property
    def physics(self) -> float:
        """Return the weight of the physics at the weights that are kept."""
        return float(self.state["physics"])

    def act(self, at: Position, w: np.ndarray) -> None:
        state = self.state
        self._improves(w)
        state["curve"] = np.append(state["curve"], state["lowest"])
        losses = self._losses(state["w"])
        unmet = float(self.readings.given @ (losses * ~self.readings.is_data))
        weights, unit = self.readings.weights(losses, self.physics)
        is_over = self._is_over(unmet, unit)
        if not is_over and (self._is_at_capacity(unmet) or not self._follows_noise(unmet, unit)):
            return
        if self.physics >= 1:
            self._judge(unmet, weights, unit, may_end=is_over)
        state["unmet"] = np.array(unmet)
        physics = RISE * self.physics
        self._begin(physics, *self.readings.weights(losses, physics), w)
        self.act(at, w)

    def best(self, last: np.ndarray) -> np.ndarray:
        return self.state["w"] if "done" in self.state else super().best(last)

    def restore(self, state: State) -> None:
        self.state = state
        self._weigh(state["weights"])
        if self.prior:
            self.prior.state = state["prior"]

    def _loss(self, w: np.ndarray) -> float:
        penalty = self.prior.penalty(w) if self.prior else 0
        return float(self.state["weights"] @ self._losses(w) + penalty)

    def _losses(self, w: np.ndarray) -> np.ndarray:
        return np.where(self.readings.is_data, self.objective.term_losses(w), self.fresh(w))

    def _weigh(self, weights: np.ndarray) -> None:
        self.objective.weigh(weights, self.objective.point_weights)

    def _begin(self, physics: float, weights: np.ndarray, unit: float, w: np.ndarray) -> None:
        self.state |= {"physics": np.array(physics), "weights": weights, "curve": np.zeros(0)}
        self.state |= {"w": w.copy(), "lowest": np.array(np.inf)}
        self._weigh(weights)
        if self.prior:
            self.prior.unit = unit
            if physics > FIRST:
                fit_prior(self.prior, w, self.readings)
            self.state["prior"] = self.prior.state

    def _is_over(self, unmet: float, unit: float) -> bool:
        curve = self.state["curve"]
        gains = curve[::-1] - curve[-1]  # over the last 0, 5, 10, ... steps
        if self.physics < 1:
            return len(gains) > LEAD // self.every
        looks = (LONGER_STRETCH if unmet > UNSOLVED else STRETCH) // self.every
        if len(gains) > 1 and unmet < UNSOLVED and 0 < gains[1] < NEGLIGIBLE * unit:
            return True
        return len(gains) > looks and gains[looks] < max(SHARE * unmet, NEGLIGIBLE * unit)

    def _follows_noise(self, unmet: float, unit: float) -> bool:
        """Return whether the stage has gained enough, and more steps would only fit the noise."""
        has_gained = len(self.state["curve"]) > 2 and LEAST_GAIN**2 * unmet < self.state.get(
            "unmet", 0
        )
        return bool(has_gained and unit < unmet < unit * self.readings.rows.sum() / 2)

    def _is_at_capacity(self, unmet: float) -> bool:
        """Return whether, with an unknown function, the network can fit the physics no better.

        Each stage divides the violation that noise causes by `RISE`, but leaves the network's own
        approximation error. If the weight rose further, the network could not follow a change in
        the function, whose error bars would then be far too small.
        """
        is_judged = self.prior is not None and "before.w" in self.state
        return is_judged and self.state["unmet"] / (LEAST_GAIN * RISE) < unmet < SOLVED

    def _judge(self, unmet: float, weights: np.ndarray, unit: float, may_end: bool) -> None:
        """End the run if this stage gained nothing on the one before, or else remember it."""
        state, w = self.state, self.state["w"]
        self._weigh(weights)
        if self.prior:
            self.prior.unit = unit
        try:
            spread = Laplace(self.objective, w, unit, NO_PRIOR if self.prior else WEAK_PRIOR).spread
        except LinAlgError:
            return
        sizes = self.prior.sizes if self.prior else partial(np.linalg.norm, axis=1)
        deviations = sizes(spread)
        if may_end and "before.w" in state:
            moves = sizes((w - state["before.w"])[self.objective.layout.weights :, None])
            falls = state["before.deviations"] - deviations
            if (np.maximum(moves, falls) < STILL * deviations).all() or unmet < MET * unit:
                self._finish(StopReason.SETTLED)
            if LEAST_GAIN * unmet > state["unmet"] or self.physics >= LAST:
                state["w"], state["physics"] = state["before.w"], state["physics"] / RISE
                self._finish(StopReason.SATURATED)
            if self._is_at_capacity(unmet):
                self._finish(StopReason.NO_GAIN)
        state |= {"before.w": w, "before.deviations": deviations}

    def _finish(self, reason: StopReason) -> None:
        self.state["done"] = np.array(True)
        raise Finish(reason)
