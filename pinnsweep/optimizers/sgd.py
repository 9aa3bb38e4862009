"""Gradient descent with heavy-ball momentum, as `torch.optim.SGD` has it."""

import numpy as np

from pinnsweep.backends.objective import Layout, Objective
from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.descent import Descent


class SGD(Descent):
    def init(self, layout: Layout, w: np.ndarray) -> State:
        return {"velocity": np.zeros_like(w)}

    def direction(
        self, objective: Objective, gradient: np.ndarray, state: State, done: int
    ) -> np.ndarray:
        velocity = state["velocity"]
        velocity *= self.options["momentum"]
        velocity += gradient
        return velocity
