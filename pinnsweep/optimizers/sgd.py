"""Gradient descent with heavy-ball momentum, as `torch.optim.SGD` has it."""

from dataclasses import dataclass

from pinnsweep.backends.arrays import Array, namespace
from pinnsweep.backends.objective import Layout, Objective
from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.descent import Descent
from pinnsweep.settings.declare import SHARE, setting


@dataclass
class SGD(Descent):
    momentum: float = setting(0.9, SHARE, "the share of the last step that is kept")

    def init(self, layout: Layout, w: Array) -> State:
        return {"velocity": namespace(w).zeros_like(w)}

    def direction(self, objective: Objective, gradient: Array, state: State, done: int) -> Array:
        velocity = state["velocity"]
        velocity *= self.momentum
        velocity += gradient
        return velocity
