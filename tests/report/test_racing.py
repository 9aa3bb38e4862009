"""The rules of a race, in seeded simulations, and the reports of stored races."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from benchmarks.race import FIELDS, GRID_SEEDS, play, simulate
from pinnsweep import InputError
from pinnsweep.report import racing, statistics
from pinnsweep.report.commands import FORMATS, check
from pinnsweep.report.contents import Report
from pinnsweep.store.sweeps import CONFIRM, SCREEN, open_sweep

BENCHMARK, *_, ALL_EQUAL = FIELDS.values()


def test_a_third_of_a_grids_runs_find_the_best_at_least_as_often():
    found = simulate(BENCHMARK, 200)
    assert found["runs"] <= racing.most_runs(24) <= 24 * GRID_SEEDS / 3
    assert found["best first"] >= found["best first on the grid"] > 0.9
    assert found["a winner"] > 0.5


def test_among_24_equals_a_winner_is_rare():
    assert simulate(ALL_EQUAL, 200)["a winner"] <= 0.05


def test_the_error_rate_holds_over_all_looks():
    """Two equals are the worst case. Each look at 5% would give about 11%."""
    assert simulate([1, 1], 1500)["a winner"] <= 0.05


@pytest.mark.parametrize("configurations", [2, 3, 4, 7, 24, 100])
def test_equal_scores_take_the_most_runs_and_name_no_winner(configurations):
    left, runs = play(np.ones((configurations, 48)))
    assert (len(left), runs) == (min(configurations, 3), racing.most_runs(configurations))


def test_a_diverged_run_ranks_worst_and_luck_in_screening_wins_nothing():
    scores = np.repeat([[1.0], [2.0], [3.0], [4.0], [0.5]], 48, axis=1)
    scores[4, :2], scores[0, 16:] = math.inf, 5.0
    assert play(scores) == ([1], 5 * 2 + 3 * 8)


def test_the_bound_on_a_shift_is_where_the_rank_test_begins_to_reject():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 32))
    bound = statistics.largest_shift(ours, theirs, 0.03)
    below, above = (
        stats.mannwhitneyu(ours - bound - step, theirs, method="exact").pvalue
        for step in (-1e-9, 1e-9)
    )
    assert below > 0.03 >= above


@pytest.fixture
def stored(maker):
    """Store a race from each width's screening and fresh errors."""

    def store(rows, name="demo", timed_out=False, **figures):
        made = maker(name=name, command=["race", "width=1,2,3,4", "cache=false", "time_limit=9"])
        made.sweep.kind, made.sweep.timed_out = "race", timed_out
        for width, (screening, fresh) in enumerate(rows, 1):
            made.add(screening, {"width": width}, **figures)
            made.add(fresh, {"width": width}, first=16, **figures)
        for job in made.sweep.jobs:
            job.phase = CONFIRM if job.keys["seed"] >= 16 else SCREEN
        return open_sweep(made.save("width").name)

    return store


def findings(*sweeps):
    return json.loads(FORMATS["json"](Report(sweeps)))["problems"]


def test_the_winner_and_its_figures_come_from_fresh_seeds_alone(stored, around):
    fresh = [around(1e-2, 8), around(1e-4, 8), around(1e-1, 8), []]
    race = stored([([1e-9 * 10**i] * 2, errors) for i, errors in enumerate(fresh)])
    (found,) = findings(race)
    assert found["winner"] == "width=2"
    columns = ("label", "screening_seeds", "fresh_seeds", "dropped_out", "tied")
    assert [tuple(row[key] for key in columns) for row in found["rows"]] == [
        ("width=2", 2, 8, None, False),
        ("width=1", 2, 8, "final", False),
        ("width=3", 2, 8, "final", False),
        ("width=4", 2, 0, "round 1", None),
    ]
    assert found["rows"][0]["median"] == pytest.approx(np.median(fresh[1]))
    for kind in ("text", "md", "latex", "html"):
        page = " ".join(FORMATS[kind](Report([race])).split())
        assert "on 8 fresh seeds" in page
        assert "round 1" in page
    assert FORMATS["runs"](Report([race])).count(",screen,") == 8


def test_finalists_that_cannot_be_told_apart_get_a_bound(stored):
    errors = np.geomspace(1e-3, 2e-3, 32)
    (found,) = findings(stored([([], errors * 1.05), ([], errors), ([], errors[:8] * 100)]))
    assert (found["winner"], found["commands"]) == (None, [])
    assert "32 fresh seeds cannot tell width=2 and width=1 apart" in found["verdict"]
    assert "at most 1.3 times apart" in found["verdict"]


def test_a_race_by_residual_names_no_winner(stored):
    residuals = iter(np.geomspace(1e-6, 1e-2, 16))
    race = stored([([], [0.0] * 8)] * 2, rel_l2=None, each=lambda _: {"residual": next(residuals)})
    (found,) = findings(race)
    assert (found["winner"], [row["dropped_out"] for row in found["rows"]]) == (
        None,
        [None, "final"],
    )
    assert "reference=auto found no reference" in found["verdict"]
    race.command.append("reference=off")
    assert findings(race)[0]["commands"] == ["pinnsweep race width=1,2,3,4 reference=auto"]


def test_diverged_finalists_get_neither_a_bound_nor_a_win(stored):
    often = [1e-3] * 17 + [math.inf] * 15
    (found,) = findings(stored([([], often), ([], often)]))
    assert "Too many of their runs diverged" in found["verdict"]
    (found,) = findings(stored([([], [math.inf] * 8)] * 2, name="worse"))
    assert found["winner"] is None
    assert "Nothing wins" in found["verdict"]


@pytest.mark.parametrize(
    ("fresh", "timed_out", "words"),
    [
        ([], False, "is unfinished in the final"),
        ([1e-9] * 7 + [None], True, "reached its time_limit in the final"),
        ([1e-9] * 7 + ["crash"], False, "is unfinished in the final"),
    ],
)
def test_an_unfinished_race_names_no_winner(stored, around, fresh, timed_out, words):
    rivals = [(around(m, 2), around(m, len(fresh))) for m in (1e-4, 1e-3)]
    race = stored([([1e-9] * 2, fresh), *rivals, ([0.3] * 2, [])], timed_out=timed_out)
    (found,) = findings(race)
    assert found["winner"] is None
    assert words in found["verdict"]
    assert found["commands"] == ["pinnsweep race width=1,2,3,4"]


def test_screening_seeds_settle_nothing_in_a_merged_report_or_a_check(stored, maker, around):
    race = stored([(around(10.0**-width, 16), []) for width in range(1, 5)])
    grid = maker(name="grid").add([0.1], {"width": 1}).add([1e-4], {"width": 4}).save("width")
    raced, pooled = findings(grid, race)
    assert raced["winner"] is pooled["winner"] is None
    assert raced["problem"] == "poisson, race demo"
    assert [(row["low"], row["tied"], row["pareto"]) for row in raced["rows"]] == [
        (None, None, False)
    ] * 4
    assert [row["done"] for row in pooled["rows"]] == [1, 1]
    with pytest.raises(InputError, match="screening seeds prove nothing"):
        check("demo")
