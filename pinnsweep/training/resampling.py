"""Residual-based resampling, for `sampler=adaptive` and `points=auto`.

Each redraw evaluates a fresh pool, and keeps points with odds |r| / mean |r| + 1 (Wu, Zhu, Tan,
Kartha and Lu 2023). Unlike them, it samples the pool systematically along a Z-order curve, so that
the kept points are as even as their odds allow. Under `points=auto`, half the points stay,
conditions are resampled too, and a group that the network overfits gets more points.
"""

from collections.abc import Sequence

import numpy as np

from pinnsweep.backends.objective import Objective
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.sampling import CANDIDATES, is_inside
from pinnsweep.problem.terms import Sample
from pinnsweep.settings.schema import Settings
from pinnsweep.training.collocation import Collocation
from pinnsweep.training.hook import Position

OVERFIT = 4  # a group is overfitted if its loss on the pool is this many times its training loss
STAYING = 0.5  # of the points, at each redraw
GROWTH = 1.5
MATTERS = 0.1  # of the pool's loss: a group with less gets no more points
PER_WEIGHT = 2.5  # the most residuals for each weight; more cost more than they gain
MOST_RESIDUALS = 8192


def most_residuals(weights: int, first: int) -> int:
    """Return how many residuals a run may grow to, from the `first` number."""
    return int(max(min(PER_WEIGHT * weights, MOST_RESIDUALS), GROWTH * first))


class Resampling(Collocation):
    def __init__(self, settings: Settings, problem: Problem, objective: Objective) -> None:
        super().__init__(settings, problem, objective)
        self._most = most_residuals(objective.layout.size, sum(objective.counts))
        self._terms = np.array([len(group.terms) for group in objective.groups])

    def act(self, at: Position, w: np.ndarray) -> None:
        first, refines = at.step // self.period, self.sampling.refined
        drawn = np.array(self.problem.drawn if refines else [*map(is_inside, self.problem.bundles)])
        counts = np.array([len(sample.inputs) for sample in self.samples])
        trained = np.array([squares.mean() for squares in self._squares(w)])
        sizes = np.where(drawn, CANDIDATES * counts, counts).tolist()
        pool = self.problem.draw_each(self.sampling, sizes, self.seed, first)
        self.objective.load(pool)
        squares = self._squares(w)
        fresh = np.array([part.mean() for part in squares])
        overfit = refines & drawn & (fresh > OVERFIT * trained) & (fresh > MATTERS * fresh.sum())
        if more := (GROWTH - 1) * (overfit * counts) @ self._terms:
            share = np.clip((self._most - counts @ self._terms) / more, 0, 1)
            counts += (share * (GROWTH - 1) * overfit * counts).astype(int)
        rng = np.random.default_rng([self.seed, 0, first])
        kept = [
            _renewed(old, new, np.sqrt(part), count, STAYING * refines, rng) if is_drawn else new
            for old, new, part, count, is_drawn in zip(
                self.samples, pool, squares, counts, drawn, strict=True
            )
        ]
        self._load(kept, first)

    def _squares(self, w: np.ndarray) -> Sequence[np.ndarray]:
        """Return, for each group, the weighted sum of its terms' squares at each point."""
        values, weights = iter(self.objective.values(w)), iter(self.objective.term_weights)
        return [
            sum(next(weights) * np.square(next(values), dtype=float) for _ in group.terms)  # type: ignore[misc]
            for group in self.objective.groups
        ]


def _renewed(
    old: Sample, pool: Sample, sizes: np.ndarray, count: int, share: float, rng: np.random.Generator
) -> Sample:
    """Return a share of the old points, and the rest from the pool by their residuals' sizes."""
    odds = sizes / sizes.mean() + 1 if 0 < sizes.mean() < np.inf else np.ones(len(sizes))
    staying = _systematic(old.inputs, np.ones(len(old.inputs)), int(share * len(old.inputs)), rng)
    new = _systematic(pool.inputs, odds, count - len(staying), rng)
    return Sample(*(np.concatenate([a[staying], b[new]]) for a, b in zip(old, pool, strict=True)))


def _systematic(
    points: np.ndarray, odds: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the indices of `count` points, by systematic sampling with these odds.

    The odds are capped first, so that hardly any point is drawn twice.
    """
    for _ in range(20):
        odds = np.minimum(odds, odds.sum() / max(count, 1))
    order = _z_order(points)
    ends = np.cumsum(odds[order])
    return order[
        np.searchsorted(ends, (np.arange(count) + rng.random()) * ends[-1] / max(count, 1))
    ]


def _z_order(points: np.ndarray) -> np.ndarray:
    """Return the order of the points along Morton's space-filling curve."""
    bits = min(62 // points.shape[1], 20)
    unit = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    cells, keys = (unit * (2**bits - 1)).astype(np.int64), np.zeros(len(points), np.int64)
    for bit in reversed(range(bits)):
        for column in cells.T:
            keys = keys << 1 | column >> bit & 1
    return keys.argsort(kind="stable")
