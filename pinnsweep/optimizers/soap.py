"""SOAP (Vyas et al. 2024): Adam in the eigenbases of each weight matrix's gradient covariances.

Departures: the first step moves the weights too, in the standard basis; and biases, unknowns and
any side of a matrix longer than `LONGEST` are not rotated.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from pinnsweep.backends.arrays import Array, all_finite, cast, copy, double, eye, namespace, zeros
from pinnsweep.backends.objective import Layout, Objective
from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.descent import Descent
from pinnsweep.settings.declare import POSITIVE, SHARE, setting, whole

LONGEST = 1024
TIE_BREAK = 1e-6  # on a covariance's diagonal, or rounding would pick the basis of its null space


@dataclass
class Soap(Descent):
    beta1: float = setting(0.95, SHARE, "decay of the gradient's running mean")
    beta2: float = setting(0.95, SHARE, "decay of its running mean square")
    eps: float = setting(1e-8, POSITIVE, "added to the root of that mean square")
    refresh: int = setting(10, whole(1), "steps between updates of the eigenbases")

    decoupled = True

    def init(self, layout: Layout, w: Array) -> State:
        state = {name: namespace(w).zeros_like(w) for name in ("mean", "square")}
        for key, view in _sides(layout, w):
            state[f"covariance.{key}"] = zeros((len(view), len(view)), w)
            state[f"basis.{key}"] = cast(eye(len(view), w), w.dtype)
        return state

    def direction(self, objective: Objective, gradient: Array, state: State, done: int) -> Array:
        beta1, beta2, eps = self.beta1, self.beta2, self.eps
        layout, mean, square = objective.layout, state["mean"], state["square"]
        mean += (1 - beta1) * (gradient - mean)
        square += (1 - beta2) * (_rotate(layout, state, gradient) ** 2 - square)
        spread = namespace(square).sqrt(square / (1 - beta2 ** (done + 1))) + eps
        scaled = _rotate(layout, state, mean) / (1 - beta1 ** (done + 1)) / spread
        direction = _rotate(layout, state, scaled, back=True)
        for key, view in _sides(layout, double(gradient)):
            covariance = state[f"covariance.{key}"]
            covariance += (1 - beta2) * (view @ view.T - covariance)
        if done % self.refresh == 0 and all_finite(gradient):
            _refresh(layout, state, first=done == 0)
        return direction

    def memory(self, weights: int, residuals: int) -> int:
        return 8 * (12 * weights + 4 * min(weights, LONGEST) ** 2)


def _sides(layout: Layout, vector: Array) -> Iterator[tuple[str, Array]]:
    """Return a view of each matrix in `vector` for each rotated side, with that side first."""
    for name, matrix in layout.unpack(vector).items():
        if matrix.ndim == 2:
            for side, view in enumerate((matrix, matrix.T)):
                if 1 < len(view) <= LONGEST:
                    yield f"{name}.{side}", view


def _rotate(layout: Layout, state: State, vector: Array, back: bool = False) -> Array:
    rotated = copy(vector)
    for key, view in _sides(layout, rotated):
        basis = state[f"basis.{key}"]
        view[:] = (basis if back else basis.T) @ view
    return rotated


def _refresh(layout: Layout, state: State, first: bool) -> None:
    """Do one round of subspace iteration, and reorder the second moments to match."""
    xp = namespace(state["square"])
    for key, square in _sides(layout, state["square"]):
        covariance, basis = state[f"covariance.{key}"], state[f"basis.{key}"]
        ties = xp.linspace(1, 0, len(basis), dtype=xp.float64, device=basis.device)
        covariance = covariance + xp.diag(TIE_BREAK * covariance.trace() * ties)
        if first:
            basis[:] = xp.fliplr(xp.linalg.eigh(covariance)[1])
            continue
        image = covariance @ double(basis)
        order = xp.argsort(-xp.einsum("ij,ij->j", double(basis), image), stable=True)
        square[:] = square[order]
        basis[:] = xp.linalg.qr(image[:, order])[0]
