"""L-BFGS (Liu and Nocedal 1989), with each of its two loops written as one triangular solve."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dtrsv

from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.quasi_newton import QuasiNewton
from pinnsweep.settings.declare import setting, whole


@dataclass
class LBFGS(QuasiNewton):
    """`s` and `y` are ring buffers of the latest pairs, and `sy[i, j]` is s[i] . y[j]."""

    history: int = setting(50, whole(1, 1000), "the pairs that are remembered")

    def identity(self, size: int) -> State:
        pairs = self.history
        return {
            "s": np.zeros((pairs, size)),
            "y": np.zeros((pairs, size)),
            "sy": np.zeros((pairs, pairs)),
        }

    def times(self, state: State, vector: np.ndarray) -> np.ndarray:
        updates, pairs = int(state["updates"]), self.history
        if not updates:
            return vector
        s, y = state["s"][:updates], state["y"][:updates]
        by_age = np.arange(max(updates - pairs, 0), updates) % pairs
        sy, newest = state["sy"][by_age][:, by_age], y[by_age[-1]]
        first, second = np.empty((2, len(by_age)))
        first[by_age] = dtrsv(sy, (s @ vector)[by_age])
        result = (vector - first @ y) * (sy[-1, -1] / (newest @ newest))
        second[by_age] = dtrsv(sy, sy.diagonal() * first[by_age] - (y @ result)[by_age], trans=1)
        return result + second @ s

    def update(self, state: State, s: np.ndarray, y: np.ndarray, bend: float) -> None:
        slot = int(state["updates"]) % self.history
        state["s"][slot], state["y"][slot] = s, y
        state["sy"][:, slot] = state["s"] @ y

    def memory(self, weights: int, residuals: int) -> int:
        return 8 * weights * (2 * self.history + 10)
