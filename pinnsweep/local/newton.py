"""The Gauss-Newton method on one least-squares system.

A step is accepted if the next step with the same Jacobian would be shorter (the natural
monotonicity test; Deuflhard 2004). The loss is no guide, since the heavily weighted balance rows
raise it even on a step that is nearly right.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from pinnsweep.local.equations import Terms
from pinnsweep.local.factor import Factor
from pinnsweep.local.system import LeastSquares

MOST_FACTORS = 12
SHORTEST = 1 / 16  # the smallest share of a step that is tried
WILD = 1e8  # an unknown constant's step of so many times its size comes from rounding
FACTOR_COST = 6  # a factorisation costs so many steps, and is reused while they would converge


class Fit(NamedTuple):
    x: np.ndarray
    converged: bool
    residual: np.ndarray
    factor: Factor | None
    steps: int


def gauss_newton(
    system: LeastSquares,
    x: np.ndarray,
    sizes: np.ndarray,
    readings: Mapping[Terms, np.ndarray],
    pause: Callable[[], None],
    *,
    accuracy: float = 1e-10,
    relative: float = 1e-2,
    load: float = 1.0,
    rest: np.ndarray | None = None,
    patience: int = MOST_FACTORS,
) -> Fit:
    """Step from x until a step is below `accuracy`, or `relative` times the distance covered.

    With a `load` below 1, only that share of the residual at `rest` is removed. That scales down
    all sources and boundary values, so a nonlinear problem becomes nearly linear.
    """
    metric, start, equations = system.metric(sizes), x, system.equations
    residual, factor = np.full(system.rows, np.inf), None

    def norm(step: np.ndarray) -> float:
        return float(np.linalg.norm(metric * step))

    def rows(x: np.ndarray) -> np.ndarray:
        pause()
        return system.residual(x) - relief

    def correction(residual: np.ndarray) -> np.ndarray:
        assert factor is not None
        if not np.isfinite(residual).all():
            return np.full(len(x), np.inf)
        return factor.solve(factor.transposed_times(-residual))

    for steps in range(1, patience + 1):
        if (factor := system.linearise(x, sizes, readings, pause)) is None:
            break
        relief: np.ndarray | float = 0.0
        if load < 1 and rest is not None:
            relief = (1 - load) * system.residual(rest)
        if not np.isfinite(residual := rows(x)).all():
            break
        if equations.is_linear:
            x = x + factor.least_squares(-residual)
            return Fit(x, True, rows(x), factor, steps)
        step = factor.least_squares(-residual, 1e-2, rough=not readings)
        # A constant that multiplies a field at rest has no slope yet, so it waits for one step.
        if (is_wild := abs(step[system.tail]) > WILD).any():
            step[system.tail][is_wild] = 0
            x = x + step
            continue
        length, share = norm(step), 1.0
        while True:
            tried = rows(x + share * step)
            further = correction(tried)
            if norm(further) <= max((1 - share / 4) * length, accuracy):
                break
            if (share := share / 2) < SHORTEST:
                return Fit(x, False, residual, factor, steps)
        x, residual = x + share * step, tried
        # With readings or unknown constants, an old Jacobian leads to the wrong minimum.
        if readings or len(equations.start):
            if length <= max(accuracy, relative * norm(x - start)):
                return Fit(x, True, residual, factor, steps)
            continue
        while share == 1:
            goal = max(accuracy, relative * norm(x - start))
            if norm(further) * min(norm(further) / (length or 1), 1) ** FACTOR_COST > goal:
                break
            x, length = x + further, norm(further)
            residual = rows(x)
            if length <= goal:
                return Fit(x, bool(np.isfinite(residual).all()), residual, factor, steps)
            further = correction(residual)
    return Fit(x, False, residual, factor, steps)
