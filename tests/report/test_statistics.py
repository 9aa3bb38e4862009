"""The statistics against SciPy, and their error rates by seeded simulation."""

import math

import numpy as np
import pytest
from scipy import stats

from pinnsweep.report import statistics

INF = math.inf


def beats(samples):
    return statistics.corrected_tests(samples)[1]


def errors(random, shape, diverging=0.0):
    """As widely spread as the benchmark's deep networks."""
    drawn = np.exp(random.normal(-5, 1, shape))
    return np.where(random.random(shape) < diverging, INF, drawn)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([3, 1, 2], 2), ([1, 2, 4, INF], 3), ([1, INF], INF), ([INF, INF], INF), ([1, 2, INF], 2)],
)
def test_a_diverged_run_ranks_worst_in_the_median(scores, expected):
    assert statistics.median(scores) == expected


@pytest.mark.parametrize("n", [6, 7, 8, 9, 10, 17, 30, 60, 1500])
def test_the_interval_is_the_narrowest_with_95_percent(n):
    low, high = statistics.median_interval(np.arange(n, dtype=float)[::-1])
    assert low + high == n - 1
    assert 2 * stats.binom.cdf(low, n, 0.5) <= 0.05 < 2 * stats.binom.cdf(low + 1, n, 0.5)


def test_five_seeds_have_no_interval():
    assert statistics.median_interval(np.arange(5.0)) is None


@pytest.mark.parametrize("diverging", [0, 0.2])
@pytest.mark.parametrize("n", [6, 30])
def test_intervals_cover_the_true_median(n, diverging):
    truth = math.exp(stats.norm.ppf(0.5 / (1 - diverging), -5, 1))
    samples = errors(np.random.default_rng(1), (4000, n), diverging)
    low, high = np.array([statistics.median_interval(sample) for sample in samples]).T
    assert 0.945 <= np.mean((low <= truth) & (truth <= high)) <= 0.98


@pytest.mark.parametrize(("n", "m"), [(6, 6), (7, 19), (30, 30), (50, 50), (60, 60), (8, 400)])
def test_rank_tests_agree_with_scipy(n, m):
    random = np.random.default_rng(2)
    samples = [errors(random, n), 2 * errors(random, m), 40 * errors(random, n)]
    p, lower = statistics.rank_tests(samples)
    for i, j in [(0, 1), (1, 0), (0, 2), (2, 1)]:
        a, b = samples[i], samples[j]
        method = "exact" if len(a) * len(b) <= statistics.LARGEST_EXACT else "asymptotic"
        theirs = stats.mannwhitneyu(a, b, method=method)
        assert p[i, j] == pytest.approx(theirs.pvalue, rel=1e-9)
        assert lower[i, j] == (theirs.statistic < len(a) * len(b) / 2)


def test_ties_between_diverged_runs_err_on_the_safe_side():
    a, b = np.array([1, 2, 3, 4, 6, INF, INF]), np.array([5, 7, INF, INF, INF, INF, INF])
    exact = stats.mannwhitneyu(a, b, method=stats.PermutationMethod()).pvalue
    assert statistics.rank_tests([a, b])[0][0, 1] >= exact


def test_holm_by_hand():
    assert statistics.holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx(
        [0.09, 0.04, 0.09, 0.9]
    )


@pytest.mark.parametrize("diverging", [0, 0.15])
def test_identical_configurations_rarely_differ(diverging):
    random = np.random.default_rng(3)
    false = [beats(errors(random, (20, 30), diverging)).any() for _ in range(1000)]
    assert 0.005 <= np.mean(false) <= 0.05


def test_a_tenfold_difference_is_nearly_always_found():
    random = np.random.default_rng(4)
    sizes = np.array([0.1] + 19 * [1])[:, None]
    found = [beats(sizes * errors(random, (20, 30)))[0, 1:].all() for _ in range(300)]
    assert np.mean(found) >= 0.99


@pytest.mark.parametrize(("seeds", "most"), [(6, 7), (10, 96)])
def test_the_seeds_needed_are_just_enough(seeds, most):
    def apart(configurations):
        return beats(np.arange(configurations * seeds).reshape(-1, seeds))[0, 1:]

    assert (statistics.seeds_needed(most), statistics.seeds_needed(most + 1)) == (seeds, seeds + 1)
    assert apart(most).all()
    assert not apart(most + 1).any()


def test_five_seeds_settle_nothing():
    assert not beats([np.arange(5.0), np.arange(100.0, 200)]).any()


def test_the_pareto_front_agrees_with_its_definition():
    random = np.random.default_rng(5)
    for _ in range(200):
        points = random.integers(0, 5, (8, 2)).astype(float)
        dominated = [((points <= p).all(1) & (points < p).any(1)).any() for p in points]
        assert (statistics.pareto_front(*points.T) != dominated).all()
    assert statistics.pareto_front(np.array([1, 2]), np.array([INF, 3])).tolist() == [False, True]
