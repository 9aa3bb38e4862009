"""Causal weights (Wang, Sankaran and Perdikaris 2024): later times count once earlier ones fit.

Departures: slices are equally long in time, so that equations on different points share them, and
the weights are held for up to ten steps, so that compiled Adam need not pause at every one.
"""

from math import gcd

import numpy as np

from pinnsweep.backends.objective import Objective
from pinnsweep.optimizers.base import State
from pinnsweep.problem.windows import obstacle, whole_span
from pinnsweep.training.collocation import Collocation
from pinnsweep.training.hook import Hook, Position

SLICES = 32


class Causal(Hook):
    """Weighs the equations in slice k by exp(-eps * their mean squares in all slices before k).

    Slices are ordered from the time of the conditions, also for a network that sees it mirrored.
    """

    changes_loss = True

    def __init__(self, objective: Objective, points: Collocation, time: int, eps: float) -> None:
        super().__init__()
        self.objective, self.points, self.time, self.eps = objective, points, time, eps
        model = points.problem.model
        first, last = (0, 1) if obstacle(model) else whole_span(model)
        self.sign = np.sign(points.problem.readout.lengths[time] * (last - first))
        self.every = gcd(10, points.sampling.every)  # new points need new weights

    def act(self, at: Position, w: np.ndarray) -> None:
        pairs = zip(self.objective.groups, self.points.current(), strict=True)
        terms = [(term, sample) for group, sample in pairs for term in group.terms]
        times = {
            i: self.sign * sample.inputs[:, self.time]
            for i, (term, sample) in enumerate(terms)
            if term.kind == "equation"
        }
        everywhere = np.concatenate(list(times.values()))
        edges = np.linspace(everywhere.min(), everywhere.max(), SLICES + 1)[1:-1]
        slices = {i: np.searchsorted(edges, time) for i, time in times.items()}
        values, losses = self.objective.values(w), np.zeros(SLICES)
        for i, k in slices.items():
            squares = np.bincount(k, np.square(values[i], dtype=float), SLICES)
            losses += squares / np.maximum(np.bincount(k, minlength=SLICES), 1)
        weights = np.exp(-self.eps * np.concatenate([[0], np.cumsum(losses[:-1])]))
        self.restore({str(i): weights[k] for i, k in slices.items()})

    def restore(self, state: State) -> None:
        self.state = state
        self.objective.weigh(self.objective.term_weights, {int(i): v for i, v in state.items()})
