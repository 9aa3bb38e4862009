"""The step of `optimizer=auto`. Its points, scales and windows are steered from `training`."""

from dataclasses import dataclass

import numpy as np

from pinnsweep.backends.arrays import Array
from pinnsweep.backends.objective import Layout
from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.damped import GRAM_FLOOR, DampedSystem
from pinnsweep.optimizers.lm import LevenbergMarquardt
from pinnsweep.settings.declare import SWITCH, setting

# Steps at the Gram matrix's floor after which a QR is worth its cost, and the same if crowded.
HELD_STEPS = (5, 15)
CROWDED = 1.75  # residuals a weight: a run that needs so many is mostly limited by its points


@dataclass
class Auto(LevenbergMarquardt):
    """Levenberg-Marquardt that uses QR only once Cholesky's least damping limits progress."""

    fallback: bool = setting(True, SWITCH, "take soap where the Jacobian is large")

    steered = True

    def init(self, layout: Layout, w: Array) -> State:
        return super().init(layout, w) | {"held": np.array(0)}

    def least_damping(self, system: DampedSystem, state: State) -> float:
        floor, (residuals, weights) = 2 * GRAM_FLOOR * system.trace, system.jacobian.shape
        held = state["damping"] < floor
        state["held"][()] = (state["held"] + 1) * held
        freed = state["held"] > HELD_STEPS[residuals > CROWDED * weights]
        return super().least_damping(system, state) if freed else floor
