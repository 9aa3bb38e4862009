"""Statistics of scores over seeds: pure functions of arrays, in which lower is better.

A diverged run scores infinity. Everything here works on ranks, so it counts as the worst run
without spoiling the rest.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import count

import numpy as np

ALPHA = 0.05
FEWEST_SEEDS = 6  # the fewest whose range is a 95% interval for the median
LARGEST_EXACT = 2500  # pairs of runs; past it the normal approximation serves


def median(scores: Sequence[float] | np.ndarray) -> float:
    """Return the median, or NaN for no scores. Unlike `np.quantile`, it accepts infinities."""
    ordered, n = sorted(scores), len(scores)
    return float(ordered[(n - 1) // 2] / 2 + ordered[n // 2] / 2) if n else math.nan


def median_interval(scores: np.ndarray) -> tuple[float, float] | None:
    """Return the narrowest symmetric pair of order statistics with 95% coverage of the median."""
    if len(scores) < FEWEST_SEEDS:
        return None
    ordered, outside = np.sort(scores), _left_outside(len(scores))
    return float(ordered[outside]), float(ordered[-1 - outside])


@cache
def _left_outside(n: int) -> int:
    """Return the largest k with P(Binomial(n, 1/2) <= k) <= ALPHA / 2."""
    k, ways, tail, total = 0, 1, 1, 2**n
    while tail / total <= ALPHA / 2:
        ways = ways * (n - k) // (k + 1)
        k, tail = k + 1, tail + ways
    return k - 1


def seeds_needed(configurations: int) -> int:
    """Return the fewest seeds at which a rank test could pass Holm's first threshold."""
    pairs = math.comb(configurations, 2)
    return next(n for n in count(FEWEST_SEEDS) if 2 / math.comb(2 * n, n) * pairs <= ALPHA)


def corrected_tests(samples: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's p-value after Holm's correction, and whether i beats j beyond chance.

    The correction covers all pairs, not only those with the observed winner, because the same
    data chose that winner. A sample of too few seeds takes part in no verdict.
    """
    sizes = np.array([len(sample) for sample in samples])
    enough = np.flatnonzero(sizes >= FEWEST_SEEDS)
    p, lower = np.ones((len(sizes),) * 2), np.zeros((len(sizes),) * 2, bool)
    if len(enough) > 1:
        tested = np.ix_(enough, enough)
        p[tested], lower[tested] = rank_tests([samples[i] for i in enough.tolist()])
    pairs = np.triu_indices(len(sizes), 1)
    p[pairs] = p.T[pairs] = holm(p[pairs])
    return p, (p <= ALPHA) & lower


def rank_tests(samples: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return two-sided Mann-Whitney p-values of all pairs (i, j), and whether i tends lower.

    Ties count a half, against the distribution without ties, which is the wider one.
    """
    sizes = np.array([len(sample) for sample in samples])
    pooled, starts = np.concatenate(samples), np.cumsum(sizes) - sizes
    higher = np.empty((len(sizes),) * 2)  # pairs of runs in which i's is the higher
    for j, ordered in enumerate(map(np.sort, samples)):
        below = np.searchsorted(ordered, pooled, "left") + np.searchsorted(ordered, pooled, "right")
        higher[:, j] = np.add.reduceat(below, starts) / 2
    smaller = np.ceil(np.minimum(higher, higher.T)).astype(int)
    p = np.empty_like(higher)
    for n in set(sizes.tolist()):
        for m in set(sizes.tolist()):
            block = np.ix_(sizes == n, sizes == m)
            p[block] = 2 * _lower_tail(smaller[block], min(n, m), max(n, m))
    return np.minimum(p, 1), higher < higher.T


def largest_shift(ours: np.ndarray, theirs: np.ndarray, level: float) -> float:
    """Return the upper end of the Hodges-Lehmann interval for how much higher `ours` lie.

    A rank test at the two-sided `level` rejects any larger shift. Two diverged runs may differ by
    any amount.
    """
    with np.errstate(invalid="ignore"):
        differences = np.subtract.outer(ours, theirs).ravel()
    differences = np.sort(np.where(np.isnan(differences), math.inf, differences))
    tails = _lower_tail(np.arange(len(differences)), *sorted((len(ours), len(theirs))))
    outside = np.count_nonzero(2 * tails <= level)
    return float(differences[-outside]) if outside else math.inf


def _lower_tail(u: np.ndarray, n: int, m: int) -> np.ndarray:
    if n * m <= LARGEST_EXACT:
        return _exact_distribution(n, m)[u]
    z = (n * m / 2 - u - 0.5) / math.sqrt(n * m * (n + m + 1) / 12)
    return np.vectorize(math.erfc)(z / math.sqrt(2)) / 2


@cache
def _exact_distribution(n: int, m: int) -> np.ndarray:
    """Return P(U <= u) from the Gaussian binomial coefficient, in integers, as floats cancel."""
    ways = np.zeros(n * m + 1, object)
    ways[0] = 1
    for i in range(1, n + 1):
        ways[m + i :] = ways[m + i :] - ways[: -(m + i)]  # times 1 - q^(m + i)
        for start in range(i):  # over 1 - q^i
            ways[start::i] = np.cumsum(ways[start::i])
    return (np.cumsum(ways) / math.comb(n + m, n)).astype(float)


def holm(p: np.ndarray) -> np.ndarray:
    """Return p-values adjusted by Holm's method, which bounds the family-wise error rate."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def pareto_front(
    costs: np.ndarray, scores: np.ndarray, highest: np.ndarray | None = None
) -> np.ndarray:
    """Return which points are on the Pareto front of cost and score.

    With `highest`, each cost may lie anywhere up to that, and costs that overlap count as equal.
    """
    highest = costs if highest is None else highest
    order = np.lexsort((costs, scores))
    cheapest = np.minimum.accumulate(np.append(math.inf, costs[order]))
    of_better = cheapest[np.searchsorted(scores[order], scores, "left")]
    surely = np.minimum.accumulate(highest[order])
    of_as_good = surely[np.searchsorted(scores[order], scores, "right") - 1]
    return np.isfinite(scores) & (highest < of_better) & (costs <= of_as_good)
