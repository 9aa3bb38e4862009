"""Finds the constants that the data do not determine, by their profile likelihood.

The curvature at a fit cannot be trusted for this: along a flat valley the network drifts to where
it can follow the noise, and sits there in a narrow dip. So a constant is fixed far from its value
and the rest are fitted again (Raue and others 2009). If that fits equally well, the constant is not
determined.
"""

from contextlib import suppress

import numpy as np

from pinnsweep.backends.objective import Objective
from pinnsweep.optimizers.base import Stalled
from pinnsweep.optimizers.names import create
from pinnsweep.settings.schema import Stage
from pinnsweep.training.wrapper import Wrapper

FAR = 6  # a constant is fixed at least this many standard deviations from its value
MOVED = 3  # another constant that moves this many standard deviations is undetermined too
# A refit is equally good if its chi-square rises by less than both of these: a share of the rise
# that the curvature predicts, and the most that the network may have gained by fitting the noise.
PREDICTED_SHARE, MOST_EXCESS = 1 / 9, 25
CORRELATED = 0.9  # the correlation at which two constants share one valley
FIRST_WEIGHT, WEIGHT_FACTOR = (
    10,
    30.0,
)  # the physics' first weight in a refit, and its factor per stage
MOST_STEPS, SLOW_GAIN, SLOW_STEPS = 40, 0.05, 3


class _Restricted(Wrapper):
    """Another objective's least squares, in which only the `free` weights move."""

    def __init__(self, objective: Objective, free: np.ndarray) -> None:
        super().__init__(objective)
        self._free = free

    def loss_and_gradient(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = self.inner.loss_and_gradient(w)
        return loss, gradient * self._free

    def jacobian(self, w: np.ndarray) -> np.ndarray:
        return self.inner.jacobian(w) * self._free


def refitted(objective: Objective, w: np.ndarray, unit: float, goal: float = 0.0) -> np.ndarray:
    """Return the weights after Levenberg-Marquardt steps, once the loss stops falling.

    A loss of `unit` is one unit of chi-square. The further it is above a `goal`, the faster it must
    fall for the steps to go on.
    """
    w, loss, slow = w.copy(), objective.loss(w), 0
    optimizer = create(Stage("auto", MOST_STEPS, None))
    state = optimizer.init(objective.layout, w)
    state["damping"][()] = min(max(loss - goal, unit) if goal else unit, state["damping"])
    with suppress(Stalled):
        for done in range(MOST_STEPS):
            if slow == SLOW_STEPS or (slow and loss < goal) or not np.isfinite(loss):
                break
            optimizer.step(objective, w, state, done)
            before, loss = loss, objective.loss(w)
            is_slow = before - loss < max(SLOW_GAIN * (loss - goal) * bool(goal), unit)
            slow = (slow + 1) * is_slow
    return w


def undetermined(
    objective: Objective,
    w: np.ndarray,
    unit: float,
    covariance: np.ndarray,
    start: np.ndarray,
    sizes: np.ndarray,
    physics: float,
) -> np.ndarray:
    """Return whether each unknown is undetermined, given a converged fit `w`.

    A constant is undetermined if its standard deviation exceeds its size. Those of infinite size
    are not tested. `physics` is the weight of equations and conditions, over that of the data.
    """
    first, deviations = objective.layout.weights, np.sqrt(np.diag(covariance))
    correlated, found = _correlated(covariance), wider_than(covariance, sizes)
    tested, least = found | np.isinf(sizes), objective.loss(w)
    for i in np.argsort(-deviations / sizes):
        if tested[i]:
            continue
        towards = start[i] - w[first + i]
        distance = max(abs(towards), sizes[i] / 4, FAR * deviations[i])
        goal = least + unit * min(PREDICTED_SHARE * (distance / deviations[i]) ** 2, MOST_EXCESS)
        other = w.copy()
        other[first + i] += np.copysign(distance, towards)
        if (fit := _profiled(objective, other, first + i, unit, goal, physics)) is not None:
            found |= abs(fit - w)[first:] > MOVED * deviations
        tested |= found | correlated[i]
    return found


def wider_than(covariance: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return which unknowns have a deviation above their size, or correlate with one that has."""
    return _correlated(covariance)[np.diag(covariance) > sizes**2].any(axis=0)


def _correlated(covariance: np.ndarray) -> np.ndarray:
    return covariance**2 > CORRELATED**2 * np.outer(np.diag(covariance), np.diag(covariance))


def _profiled(
    objective: Objective, w: np.ndarray, held: int, unit: float, goal: float, physics: float
) -> np.ndarray | None:
    """Return a fit that reaches `goal` with the weight `held` fixed, or None.

    The weight of the physics rises in stages. A lower weight gives a faster fit and no higher loss,
    so missing the goal at any stage ends the search. The last stage is one below the full weight,
    where a few steps might not suffice.
    """
    full, positions = objective.term_weights, np.arange(len(w))
    is_physics = np.array([term.kind != "data" for term in objective.terms])
    free, unknowns = positions != held, positions >= objective.layout.weights
    if (free & unknowns).any():  # the other constants first, which in a valley is nearly enough
        w = refitted(_Restricted(objective, free & unknowns), w, unit, goal)
    stages = max(int(np.log(physics / FIRST_WEIGHT) / np.log(WEIGHT_FACTOR) + 0.01), 0)
    for stage in range(stages, 0, -1) or [0]:
        objective.weigh(np.where(is_physics, full / WEIGHT_FACTOR**stage, full))
        w = refitted(_Restricted(objective, free), w, unit, goal)
        if not (is_reached := objective.loss(w) <= goal):
            break
    objective.weigh(full)
    return w if is_reached else None
