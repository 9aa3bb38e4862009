"""The rules of a race: pure functions of scores, in which lower is better.

Screening is successive halving, and only chooses the finalists. They then meet on fresh seeds,
which the screening cannot have biased, and only there is anything tested.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from pinnsweep.report import statistics

SCREENING = (2, 4, 8, 16)  # the seeds that a contender has after each round
FINALISTS = 3
# The fresh seeds at each look, and the two-sided level that it spends. These sum to 5%, so either
# of its two rivals beats the best finalist, at any look, in at most 2.5% of races.
LOOKS = {8: 0.01, 16: 0.01, 32: 0.03}

Scores = Sequence[np.ndarray]  # for each configuration, in the order of its seeds


@dataclass
class Standing:
    """How far a race has come. Configurations go by their position."""

    contenders: list[int]  # those still in
    screened_out: dict[int, int] = field(default_factory=dict)  # the round of each, from 1
    beaten: dict[int, int] = field(default_factory=dict)  # finalists, and after how many seeds
    confirming: bool = False
    wanted: int = 0  # the seeds of this phase that each contender needs; 0 once the race is over


def standing(screening: Scores, fresh: Scores) -> Standing:
    """Replay a race as far as these scores go. Scores past a whole round decide nothing."""
    race = Standing(list(range(len(screening))))
    for number, seeds in enumerate(SCREENING, 1):
        if len(race.contenders) <= FINALISTS:
            break
        if any(len(screening[i]) < seeds for i in race.contenders):
            race.wanted = seeds
            return race
        ranks = mean_ranks([screening[i][:seeds] for i in race.contenders])
        order = [race.contenders[i] for i in np.argsort(ranks, kind="stable")]
        kept = _kept(len(order), seeds)
        race.contenders = sorted(order[:kept])
        race.screened_out |= dict.fromkeys(order[kept:], number)
    race.confirming = True
    for seeds, level in LOOKS.items():
        if any(len(fresh[i]) < seeds for i in race.contenders):
            race.wanted = seeds
            return race
        samples = [fresh[i][:seeds] for i in race.contenders]
        p, lower = statistics.rank_tests(samples)
        lost = ((p <= level) & lower).any(axis=0)
        lost[np.argmin(mean_ranks(samples))] = False  # rank tests are not transitive
        race.beaten |= {i: seeds for i, out in zip(race.contenders, lost, strict=True) if out}
        race.contenders = [i for i in race.contenders if i not in race.beaten]
        hopeless = all(np.isinf(sample).all() for sample in samples)
        if len(race.contenders) == 1 or hopeless:
            break
    return race


def _kept(contenders: int, seeds: int) -> int:
    return FINALISTS if seeds == SCREENING[-1] else contenders // 2 + 1


def most_runs(configurations: int) -> int:
    """Return the runs that a race takes if no finalist is ever beaten."""
    runs, had = 0, 0
    for seeds in SCREENING:
        if configurations > FINALISTS:
            runs += configurations * (seeds - had)
            configurations, had = _kept(configurations, seeds), seeds
    return runs + configurations * max(LOOKS)


def mean_ranks(samples: Scores) -> np.ndarray:
    """Return each sample's mean rank among all the scores. Equal scores share their ranks."""
    pooled = np.sort(np.concatenate(samples))
    sides = (
        np.searchsorted(pooled, s, "left") + np.searchsorted(pooled, s, "right") for s in samples
    )
    return np.array([ranks.mean() / 2 for ranks in sides])


def widest_gap(samples: Scores) -> float:
    """Return a 95% upper bound on the largest shift between two finalists at the last look.

    It is the end of the Hodges-Lehmann interval at that look's level, and infinite where too many
    runs diverged. For a ratio, pass logarithms.
    """
    level = LOOKS[max(LOOKS)]
    return max(statistics.largest_shift(*pair, level) for pair in permutations(samples, 2))
