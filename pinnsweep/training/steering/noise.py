"""Notices that readings are noisy, in a problem that has no unknowns to say that they may be."""

import numpy as np

from pinnsweep.backends.objective import Objective
from pinnsweep.problem.readings import Readings
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.training.hook import Finish, Hook, Position

DOMINANT = 10  # times the loss of the physics, for that of the data to be what is left
STALLED = 0.9  # of the data's loss at the last look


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
