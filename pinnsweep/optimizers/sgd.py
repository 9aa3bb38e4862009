"""Gradient descent with heavy-ball momentum, as `torch.optim.SGD` has it."""

from dataclasses import dataclass

import numpy as np

from pinnsweep.backends.objective import Layout, Objective
from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.descent import Descent
from pinnsweep.settings.declare import SHARE, setting


@dataclass
class SGD(Descent):
    momentum: float = setting(0.9, SHARE, "the share of the last step that is kept")

    def init(self, layout: Layout, w: np.ndarray) -> State:
        return {"velocity": np.zeros_like(w)}

    def direction(
        self, objective: Objective, gradient: np.ndarray, state: State, done: int
    ) -> np.ndarray:
        velocity = state["velocity"]
        velocity *= self.momentum
        velocity += gradient
        return velocity
