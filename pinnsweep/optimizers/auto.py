"""The step of `optimizer=auto`. Its points, scales and windows are steered from `training`."""

from dataclasses import dataclass

from pinnsweep.optimizers.lm import LevenbergMarquardt
from pinnsweep.settings.declare import SWITCH, setting


@dataclass
class Auto(LevenbergMarquardt):
    fallback: bool = setting(True, SWITCH, "take soap where the Jacobian is large")

    steered = True
