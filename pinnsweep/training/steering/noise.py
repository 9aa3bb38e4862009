"""Detects noisy readings in a problem without unknowns, where they are first taken as exact."""

import numpy as np

from pinnsweep.backends.objective import Objective
from pinnsweep.problem.readings import Readings
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.training.hook import Finish, Hook, Position

DOMINANT = 10  # the misfit dominates the loss if it is so many times the loss of the physics
STALLED = 0.9  # the misfit has stopped falling if it is above this share of its last value


class NoiseFloor(Hook):
    """Ends the attempt once the data's misfit is most of the loss, and has stopped falling."""

    every = 15

    def __init__(self, objective: Objective, readings: Readings) -> None:
        super().__init__()
        self.objective, self.readings = objective, readings

    def act(self, at: Position, w: np.ndarray) -> None:
        losses = self.readings.given * self.objective.term_losses(w)
        misfit, physics = losses[self.readings.is_data].sum(), losses[~self.readings.is_data].sum()
        if misfit > max(DOMINANT * physics, STALLED * self.state.get("misfit", np.inf)):
            raise Finish(StopReason.NOISE_FLOOR)
        self.state = {"misfit": np.array(misfit)}
