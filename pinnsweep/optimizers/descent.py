"""What the methods with a learning rate share: its schedule, clipping and weight decay."""

from math import isfinite

import numpy as np

from pinnsweep.backends.arrays import Array, double, norm
from pinnsweep.backends.objective import Objective
from pinnsweep.optimizers.base import Optimizer, State
from pinnsweep.settings.schema import Stage

_DECAY = {
    "none": lambda stage, t: np.ones(len(t)),
    "exponential": lambda stage, t: stage.decay_rate ** (t / stage.decay_steps),
    "cosine": lambda stage, t: 0.5 + 0.5 * np.cos(np.pi * t / max(stage.steps - stage.warmup, 1)),
}


def rates(stage: Stage, done: int, count: int) -> np.ndarray:
    """Return the next steps' learning rates. Warm-up is linear, and decay starts after it."""
    if stage.schedule == "none" and done >= stage.warmup:
        return np.full(count, stage.lr, float)
    steps = np.arange(done, done + count, dtype=float)
    decay = _DECAY[stage.schedule](stage, np.maximum(steps - stage.warmup, 0))
    return stage.lr * decay * np.minimum((steps + 1) / max(stage.warmup, 1), 1)


class Descent(Optimizer):
    """Moves by the learning rate times a `direction` that is made from the gradient."""

    has_rate, compares_losses = True, False
    decoupled = False  # decay shrinks the weights themselves, instead of joining the gradient

    def direction(self, objective: Objective, gradient: Array, state: State, done: int) -> Array:
        raise NotImplementedError

    def step(self, objective: Objective, w: Array, state: State, done: int) -> float:
        loss, gradient = objective.loss_and_gradient(w)
        if not isfinite(loss):
            return loss
        stage, rate = self.stage, float(rates(self.stage, done, 1)[0])
        if stage.clip and (length := norm(double(gradient))) > stage.clip:
            gradient *= stage.clip / length
        if stage.weight_decay:
            network = slice(objective.layout.weights)  # unknown constants do not decay
            if self.decoupled:
                w[network] *= 1 - rate * stage.weight_decay
            else:
                gradient[network] += stage.weight_decay * w[network]
        w -= rate * self.direction(objective, gradient, state, done)
        return loss
