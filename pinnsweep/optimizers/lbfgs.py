"""L-BFGS (Liu and Nocedal 1989), with each of its two loops written as one triangular solve."""

from dataclasses import dataclass

from pinnsweep.backends.arrays import Array, namespace, zeros
from pinnsweep.optimizers.algebra.choose import algebra_of
from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.quasi_newton import QuasiNewton
from pinnsweep.settings.declare import setting, whole


@dataclass
class LBFGS(QuasiNewton):
    """`s` and `y` are ring buffers of the latest pairs, and `sy[i, j]` is s[i] . y[j]."""

    history: int = setting(50, whole(1, 1000), "the pairs that are remembered")

    def identity(self, w: Array) -> State:
        pairs = self.history
        widths = {"s": len(w), "y": len(w), "sy": pairs}
        return {name: zeros((pairs, width), w) for name, width in widths.items()}

    def times(self, state: State, vector: Array) -> Array:
        updates, pairs = int(state["updates"]), self.history
        if not updates:
            return vector
        s, y = state["s"][:updates], state["y"][:updates]
        by_age = namespace(s).arange(max(updates - pairs, 0), updates, device=s.device) % pairs
        sy, newest = state["sy"][by_age][:, by_age], y[(updates - 1) % pairs]
        first, second = zeros((2, len(by_age)), s)
        solve = algebra_of(s).solve_upper
        first[by_age] = solve(sy, (s @ vector)[by_age])
        result = (vector - first @ y) * (sy[-1, -1] / (newest @ newest))
        second[by_age] = solve(sy, sy.diagonal() * first[by_age] - (y @ result)[by_age], True)
        return result + second @ s

    def update(self, state: State, s: Array, y: Array, bend: float) -> None:
        slot = int(state["updates"]) % self.history
        state["s"][slot], state["y"][slot] = s, y
        state["sy"][:, slot] = state["s"] @ y

    def memory(self, weights: int, residuals: int) -> int:
        return 8 * weights * (2 * self.history + 10)
