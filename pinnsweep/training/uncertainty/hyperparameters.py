"""Optimises and samples a few hyperparameters, given a cost of -2 log likelihood."""

from collections.abc import Callable, Iterable

import numpy as np

Cost = Callable[[np.ndarray], float]
STEPS, THINNING = 400, 8  # of the Markov chain
STRIDE = 1.5  # the mean length of a proposed move; the parameters are logarithms


def most_probable(cost: Cost, starts: Iterable[np.ndarray], bounds: np.ndarray) -> np.ndarray:
    """Return a minimum within the `bounds`, searched for from the best of the `starts`."""
    from scipy.optimize import minimize

    start = min((np.clip(each, *bounds.T) for each in starts), key=cost)
    inwards = np.where(start < bounds.mean(axis=1), 0.5, -0.5)
    simplex = np.vstack([start, start + np.diag(inwards)])
    options = {"initial_simplex": simplex, "xatol": 0.1, "fatol": 0.05}
    return minimize(cost, start, method="Nelder-Mead", bounds=bounds, options=options).x


def sampled(cost: Cost, start: np.ndarray, bounds: np.ndarray) -> list[np.ndarray]:
    """Return samples of the posterior under a uniform prior, by a seeded Metropolis chain."""
    rng, here, level, samples = np.random.default_rng(0), start, cost(start), []
    for _ in range(STEPS):
        there = here + rng.normal(size=len(here)) * rng.exponential(STRIDE) / np.sqrt(len(here))
        is_inside = (there == np.clip(there, *bounds.T)).all()
        if is_inside and (new := cost(there)) < level + rng.exponential(2):
            here, level = there, new
        samples.append(here)
    return samples[::THINNING]
