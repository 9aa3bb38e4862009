"""Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna 2012).

A step is one Jacobian and as many trial dampings as it takes to lower the loss. The algebra is in
float64 whatever the weights are.

Departure: the acceleration removes the second-order part of the residuals' bending, and up to
`corrections` further solves with the same factor remove what is left. Each costs a small share of
a Jacobian, and they let the damping fall much sooner.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite

import numpy as np

from pinnsweep.backends.arrays import Array, cast, double
from pinnsweep.backends.objective import Layout, Objective
from pinnsweep.optimizers.algebra.choose import algebra_of
from pinnsweep.optimizers.base import Optimizer, Stalled, State
from pinnsweep.optimizers.damped import DampedSystem
from pinnsweep.settings.declare import POSITIVE, SWITCH, setting, whole
from pinnsweep.store.stop_reasons import StopReason

PROBE = 0.1  # the share of the step at which the residuals' curvature is measured
WORTHWHILE = 0.9  # a correction, or `IDLE_STEPS` steps, should leave at most this share of the loss
IDLE_STEPS = 25
NEARLY_UNDAMPED = 1e-14  # of the trace of J^T J; with more, slow progress may be just a plateau
EPSILON = float(np.finfo(float).eps)


@dataclass
class LevenbergMarquardt(Optimizer):
    damping: float = setting(1e-2, POSITIVE, "the damping at the first step")
    geodesic: bool = setting(True, SWITCH, "geodesic acceleration")
    corrections: int = setting(8, whole(0, 100), "the most further solves with one factor")

    least_squares = True
    passes = 12

    def init(self, layout: Layout, w: Array) -> State:
        damping = np.array(float(self.damping))
        return {"damping": damping, "reference": np.array(np.inf), "idle": np.array(0)}

    def forget(self, state: State) -> None:
        state["reference"][()] = np.inf

    def step(self, objective: Objective, w: Array, state: State, done: int) -> float:
        def residuals(move: Array | float) -> Array:
            return double(objective.residuals(cast(w + move, w.dtype)))

        r = residuals(0.0)
        loss = float(r @ r)
        if not isfinite(loss):
            return loss
        jacobian = objective.jacobian(w)
        system = DampedSystem(double(jacobian), algebra_of(w, objective.pool))
        if not isfinite(system.trace):
            raise Stalled(StopReason.BAD_JACOBIAN)
        if not (loss and system.trace):
            raise Stalled(StopReason.ZERO_GRADIENT)
        damping = max(float(state["damping"]), EPSILON**2 * system.trace)
        if loss < WORTHWHILE * state["reference"] or damping > NEARLY_UNDAMPED * system.trace:
            state["reference"][()], state["idle"][()] = loss, 0
        elif state["idle"] >= IDLE_STEPS:
            raise Stalled(StopReason.CONVERGED)
        state["idle"] += 1
        while damping < 1e8 * system.trace + self.damping:
            move, after = self._propose(system, damping, residuals, r)
            if after < loss:
                w[:], state["damping"][()] = w + move, damping / 3
                objective.recycle(jacobian)
                return loss
            damping *= 2
        raise Stalled(StopReason.NO_DAMPING)

    def _propose(
        self,
        system: DampedSystem,
        damping: float,
        residuals: Callable[[Array], Array],
        r: Array,
    ) -> tuple[Array, float]:
        """Return a move at this damping, and the loss after it."""
        solve = system.solver(damping)
        move = solve(r)
        if self.geodesic:
            curvature = 2 / PROBE * ((residuals(PROBE * move) - r) / PROBE - system.times(move))
            move += solve(curvature) / 2
        after = residuals(move)
        best = move, float(after @ after)
        for _ in range(self.corrections * self.geodesic):
            move = solve.again(move, after)
            after, before = residuals(move), best[1]
            if (loss := float(after @ after)) < before:
                best = move, loss
            if not loss < WORTHWHILE * before:
                break
        return best

    def memory(self, weights: int, residuals: int) -> int:
        side = min(weights, residuals)
        return 8 * (2 * weights * residuals + 4 * side * side)  # QR works on a copy of J

    def gpu_memory(self, weights: int, residuals: int) -> int:
        side = min(weights, residuals)  # torch forms each Q, and J may be there in float32 too
        return 20 * weights * residuals + 8 * 8 * side * side

    def work(self, weights: int, residuals: int, gradient: float) -> float:
        side = min(weights, residuals)
        return 6 * gradient + (side + 100) * weights * residuals + side**3
