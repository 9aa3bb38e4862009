"""Adam (Kingma and Ba 2015) and AdamW (Loshchilov and Hutter 2019), as `torch.optim` has them."""

from dataclasses import dataclass

import numpy as np

from pinnsweep.backends.objective import AdamCall, AdamSteps, Layout, Objective
from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.descent import Descent, rates
from pinnsweep.settings.declare import POSITIVE, SHARE, setting


@dataclass
class Adam(Descent):
    beta1: float = setting(0.9, SHARE, "decay of the gradient's running mean")
    beta2: float = setting(0.999, SHARE, "decay of its running mean square")
    eps: float = setting(1e-8, POSITIVE, "added to the root of that mean square")

    stacks = True

    def init(self, layout: Layout, w: np.ndarray) -> State:
        return {"mean": np.zeros_like(w), "square": np.zeros_like(w)}

    def direction(
        self, objective: Objective, gradient: np.ndarray, state: State, done: int
    ) -> np.ndarray:
        beta1, beta2, eps = self.beta1, self.beta2, self.eps
        mean, square = state["mean"], state["square"]
        mean += (1 - beta1) * (gradient - mean)
        square += (1 - beta2) * (gradient * gradient - square)
        spread = np.sqrt(square / (1 - beta2 ** (done + 1))) + eps
        return mean / (1 - beta1 ** (done + 1)) / spread

    def adam_call(
        self, objective: Objective, w: np.ndarray, state: State, done: int, draws: np.ndarray
    ) -> AdamCall:
        steps = AdamSteps(
            done,
            rates(self.stage, done, len(draws)),
            draws,
            *(self.beta1, self.beta2, self.eps),
            clip=self.stage.clip,
            weight_decay=self.stage.weight_decay,
            decoupled=self.decoupled,
        )
        return AdamCall(objective, w, state["mean"], state["square"], steps)


class AdamW(Adam):
    decoupled = True
