"""Adam (Kingma and Ba 2015) and AdamW (Loshchilov and Hutter 2019), as `torch.optim` has them."""

import numpy as np

from pinnsweep.backends.objective import AdamCall, AdamSteps, Layout, Objective
from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.descent import Descent, rates


class Adam(Descent):
    def init(self, layout: Layout, w: np.ndarray) -> State:
        return {"mean": np.zeros_like(w), "square": np.zeros_like(w)}

    def direction(
        self, objective: Objective, gradient: np.ndarray, state: State, done: int
    ) -> np.ndarray:
        beta1, beta2, eps = (self.options[key] for key in ("beta1", "beta2", "eps"))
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
            clip=self.stage.clip,
            weight_decay=self.stage.weight_decay,
            decoupled=self.decoupled,
            **self.options,
        )
        return AdamCall(objective, w, state["mean"], state["square"], steps)


class AdamW(Adam):
    decoupled = True
