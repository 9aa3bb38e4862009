"""The self-scaled Broyden method (Urban, Stefanou and Pons 2025), with a dense H."""

from math import sqrt

import numpy as np

from pinnsweep.backends.arrays import Array, eye
from pinnsweep.optimizers.algebra.choose import algebra_of
from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.quasi_newton import QuasiNewton


class SSBroyden(QuasiNewton):
    """H is `scale` times `matrix`, so that rescaling it costs no pass over it."""

    def identity(self, w: Array) -> State:
        return {"matrix": eye(len(w), w), "scale": np.array(1.0)}

    def times(self, state: State, vector: Array) -> Array:
        return algebra_of(vector).symmetric_times(state["matrix"], float(state["scale"]), vector)

    def update(self, state: State, s: Array, y: Array, bend: float) -> None:
        hy = self.times(state, y)
        ys, yhy = float(y @ s), float(y @ hy)
        if not yhy > 0:  # rounding has spoilt H; the next failed search restarts it
            return
        tau, phi = _coefficients(bend / ys, yhy / ys, len(s))
        # tau H' = H - hy hy^T / yhy + phi yhy v v^T + tau s s^T / ys, with v = s / ys - hy / yhy
        scale, matrix, algebra = float(state["scale"]), state["matrix"], algebra_of(s)
        partner = (phi * yhy / ys + tau) / (2 * ys) * s - phi / ys * hy
        algebra.add_outer(matrix, 1 / scale, s, partner)
        algebra.add_outer(matrix, (phi - 1) / (yhy * scale), hy)
        state["scale"] /= tau
        if not 1e-50 < state["scale"] < 1e50:
            matrix *= float(state["scale"])
            state["scale"][()] = 1

    def memory(self, weights: int, residuals: int) -> int:
        return 8 * weights * (2 * weights + 10)  # a restart or a checkpoint holds H twice

    def work(self, weights: int, residuals: int, gradient: float) -> float:
        return 1.5 * gradient + 25 * weights**2  # four passes over H, at the speed of memory


def _coefficients(b: float, h: float, size: int) -> tuple[float, float]:
    """Return the scaling tau and the Broyden parameter phi. (1, 1) is BFGS."""
    a = b * h - 1
    if a < 1e-12 or size == 1:  # s and H y are parallel, so every phi gives the same H
        return min(1, 1 / b), 1.0
    rho = min(1, h / (1 + a) / (1 + sqrt(a / (1 + a))))  # h (1 - sqrt(a / (1 + a))), stably
    theta = max((rho - 1) / a, min(1 / rho, (1 - b) / b))
    sigma = max(1 + a * theta, rho)
    p, q = min(1, 1 / b), sigma ** (1 / (1 - size))
    tau = min(p * q, sigma) if theta <= 0 else p * min(q, 1 / theta)
    return tau, (1 - theta) / sigma
