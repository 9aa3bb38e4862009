"""Early stopping and `keep=best`. Both watch a loss whose points and weights stay fixed."""

from collections.abc import Callable

import numpy as np

from pinnsweep.settings.schema import Stage
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.training.hook import Hook, Position, Stop


class Watch(Hook):
    """Remembers the weights with the lowest `loss`, and ends a stage that stops finding lower."""

    def __init__(self, loss: Callable[[np.ndarray], float], w: np.ndarray, patience: int) -> None:
        self.loss, self.patience = loss, patience
        self.every = max(patience // 10, 1) if patience else 10
        self.state = {"w": w.copy(), "lowest": np.array(np.inf), "since": np.array(0)}

    def wait(self, at: Position, stage: Stage) -> int:
        return -at.done % self.every

    def act(self, at: Position, w: np.ndarray) -> None:
        if self._improves(w) or at.done == 0:
            self.state["since"][()] = at.step
        elif self.patience and at.step - self.state["since"] >= self.patience:
            raise Stop(StopReason.PATIENCE)

    def best(self, last: np.ndarray) -> np.ndarray:
        self._improves(last)
        return self.state["w"]

    def _improves(self, w: np.ndarray) -> bool:
        loss = self.loss(w)
        if improves := bool(loss < self.state["lowest"]):
            self.state["w"][:], self.state["lowest"][()] = w, loss
        return improves
