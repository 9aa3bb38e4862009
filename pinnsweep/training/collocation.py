"""Keeps the objective supplied with points: fixed, redrawn or in minibatches."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from pinnsweep.backends.objective import Objective
from pinnsweep.optimizers.base import State
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.sampling import Sampling
from pinnsweep.problem.terms import Sample
from pinnsweep.settings.schema import SAMPLING_KEYS, Settings, Stage
from pinnsweep.training.hook import Hook, Position

AHEAD = 1 << 16  # points that are drawn in one go, so that compiled Adam need not pause for each
AHEAD_INPUTS = 1 << 20  # numbers in those points, where each has many


def sampling_of(settings: Settings, problem: Problem) -> Sampling:
    return problem.sampling(*(getattr(settings, key) for key in SAMPLING_KEYS))


class Collocation(Hook):
    """Draws on construction, since the published set-up takes its points from torch's stream."""

    changes_loss = True

    def __init__(self, settings: Settings, problem: Problem, objective: Objective) -> None:
        super().__init__()
        self.problem, self.objective, self.seed = problem, objective, settings.seed
        self.sampling = sampling_of(settings, problem)
        self.period = self.sampling.every or sys.maxsize  # steps that one draw serves
        self.ahead = 1  # draws that are loaded together
        if self.sampling.every and not self.sampling.adaptive:
            size = sum(self.problem.counts(self.sampling))
            most = min(AHEAD, AHEAD_INPUTS // len(problem.coordinates))
            self.ahead = max(1, min(most // size, 1000 // self.period))
        self._load(self.problem.draw(self.sampling, self.seed, 0, self.ahead), first=0)

    def wait(self, at: Position, stage: Stage) -> int:
        return (int(self.state["first"]) + self.ahead) * self.period - at.step

    def act(self, at: Position, w: np.ndarray) -> None:
        first = at.step // self.period
        self._load(self.problem.draw(self.sampling, self.seed, first, self.ahead), first)

    def restore(self, state: State) -> None:
        groups = range(len(self.objective.groups))
        samples = [Sample(state[f"inputs.{i}"], state[f"columns.{i}"]) for i in groups]
        self._load(samples, int(state["first"]))

    def draws(self, step: int, count: int) -> np.ndarray:
        """Which of the loaded draws each of the next steps uses."""
        if self.ahead == 1:
            return np.zeros(count, int)
        return np.arange(step, step + count) // self.period % self.ahead

    def select(self, step: int) -> bool:
        """Point the objective at this step's draw, and say whether that is another one."""
        before, self.objective.draw = self.objective.draw, step // self.period % self.ahead
        return self.objective.draw != before

    def current(self) -> list[Sample]:
        """Each group's points in the selected draw."""
        samples = []
        for inputs, columns in self.samples:
            count = len(inputs) // self.ahead
            rows = slice(self.objective.draw * count, (self.objective.draw + 1) * count)
            samples.append(Sample(inputs[rows], columns[rows]))
        return samples

    @contextmanager
    def thinned(self, most: int) -> Iterator[None]:
        """For a while, leave the objective no more than `most` points of each group."""
        objective, thin = self.objective, []
        draw, point_weights = objective.draw, objective.point_weights
        for inputs, columns in self.current():
            rows = np.linspace(0, len(inputs) - 1, min(most, len(inputs))).round().astype(int)
            thin.append(Sample(inputs[rows], columns[rows]))
        objective.load(thin)
        yield
        objective.load(self.samples, self.ahead)
        objective.draw = draw
        objective.weigh(objective.term_weights, point_weights)

    def _load(self, samples: Sequence[Sample], first: int) -> None:
        self.samples, self.state = samples, {"first": np.array(first)}
        for i, sample in enumerate(samples):
            self.state |= {f"inputs.{i}": sample.inputs, f"columns.{i}": sample.columns}
        self.objective.load(samples, self.ahead)
