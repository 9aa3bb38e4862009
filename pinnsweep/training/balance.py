"""Loss balancing: a factor on each term's weight, which follows the size of its gradients.

Annealing is from Wang, Teng and Perdikaris (2021), as their code has it. The other two are from
Wang, Sankaran, Wang and Perdikaris (2023). A term L_i here includes its weight in the problem.
"""

from abc import abstractmethod

import numpy as np

from pinnsweep.backends.objective import Objective
from pinnsweep.optimizers.base import State
from pinnsweep.training.collocation import Collocation
from pinnsweep.training.hook import Hook, Position

ROUNDING = 1e-12  # a condition that changes less than this does not depend on the weights


class Balance(Hook):
    """Moves each factor a tenth of the way to its target, unless the term has no gradient."""

    every = 1000
    changes_loss = True

    def __init__(self, objective: Objective, points: Collocation) -> None:
        self.objective, self.points = objective, points
        self.given = np.array([term.weight for term in objective.terms], float)
        self.state = {"factors": np.ones(len(self.given))}
        self.movable = _movable(objective)

    @abstractmethod
    def targets(self, w: np.ndarray) -> np.ndarray: ...

    def act(self, at: Position, w: np.ndarray) -> None:
        factors, targets = self.state["factors"], self.targets(w)
        usable = self.movable & np.isfinite(targets) & (targets > 0)
        self.restore({"factors": np.where(usable, 0.9 * factors + 0.1 * targets, factors)})

    def restore(self, state: State) -> None:
        self.state = state
        self.objective.weigh(self.given * state["factors"], self.objective.point_weights)

    def gradients(self, w: np.ndarray) -> np.ndarray:
        return self.given[:, None] * self.objective.term_gradients(w)


def _movable(objective: Objective) -> np.ndarray:
    """Return which terms may be rescaled: all but the conditions that an ansatz already meets.

    What is left of such a condition is rounding error, such as sin(pi) * net. Scaled up to the size
    of the other terms, that would become a false condition on the network.
    """
    trials = np.random.default_rng(0).normal(0, 0.5, (2, objective.layout.size))
    here, there = (objective.values(w) for w in trials.astype(objective.dtype))
    still = [(abs(a - b) < ROUNDING).all() for a, b in zip(here, there, strict=True)]
    return ~(np.array(still) & [term.kind == "condition" for term in objective.terms])


class Annealing(Balance):
    """The target is max |grad L_equations| / mean |grad (factor L_i)|.

    Both are taken over the weight matrices, leaving out the encoders of a modified MLP.
    """

    every = 10

    def __init__(self, objective: Objective, points: Collocation) -> None:
        super().__init__(objective, points)
        layout = objective.layout
        self.equations = np.array([term.kind == "equation" for term in objective.terms])
        self.matrices = [
            layout.slices[name]
            for name, shape in layout.shapes.items()
            if len(shape) == 2 and ".encoder_" not in name
        ] or list(layout.slices.values())

    def targets(self, w: np.ndarray) -> np.ndarray:
        gradients = self.gradients(w)
        lead, sizes = np.abs(gradients[self.equations].sum(axis=0)), np.abs(gradients)
        largest = max(lead[part].max() for part in self.matrices)
        means = np.mean([sizes[:, part].mean(axis=1) for part in self.matrices], axis=0)
        return np.where(self.equations, 1.0, largest / (self.state["factors"] * means))


class GradientNorm(Balance):
    """The target is the mean of all terms' gradient norms, divided by this term's."""

    def targets(self, w: np.ndarray) -> np.ndarray:
        norms = np.linalg.norm(self.gradients(w), axis=1)
        return norms.mean() / norms


class NeuralTangentKernel(Balance):
    """The target is the mean of all terms' NTK traces, divided by this term's.

    The traces come from the Jacobian, on as many points as fit in about 100 MB.
    """

    def targets(self, w: np.ndarray) -> np.ndarray:
        objective = self.objective
        with self.points.thinned(max(8, (1 << 24) // (len(w) * len(self.given)))):
            jacobian = objective.jacobian(w)
            starts = np.cumsum([0, *objective.counts[:-1]])
        rows = np.einsum("ij,ij->i", jacobian, jacobian, dtype=float)
        traces = np.add.reduceat(rows, starts) / self.state["factors"]
        return traces.mean() / traces


BALANCES: dict[str, type[Balance]] = {
    "annealing": Annealing,
    "grad_norm": GradientNorm,
    "ntk": NeuralTangentKernel,
}
