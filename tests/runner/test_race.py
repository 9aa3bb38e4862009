"""Races of real runs, and the `time_limit` of any command."""

import pytest

from pinnsweep import InputError
from pinnsweep.report.contents import Report
from pinnsweep.runner.command import Command
from pinnsweep.runner.session import Session
from pinnsweep.store.sweeps import open_sweep

LINE = "{domain: {x: [0, 1]}, constants: {c: 1}, equations: {slope: u_x = c}, " + (
    "conditions: {start: u = 0 at x = 0}, exact: {u: c*x}}"
)
RATES = "lr=1e-7,3e-2,1e-6,1e-5"


@pytest.fixture
def race(workplace, write, tmp_path):
    write("conf/pde/line.yaml", LINE)

    def race(*words, kind="race"):
        words = [
            "pde=line",
            "shape=1x4",
            "steps=100",
            "workers=1",
            f"outputs={tmp_path}/outputs",
            *words,
        ]
        session = Session(Command(words, kind), workplace[1])
        session.run()
        return open_sweep(session.sweep.folder)

    return race


def test_each_problem_has_its_own_race_which_reuses_stored_runs(race):
    grid = race(RATES, "seed=0,1", kind="sweep")
    both = race(RATES, "pde.constants.c=1,2")
    assert {job.run for job in both.jobs if job.cached} == {job.run for job in grid.jobs}
    for found in Report([both]).comparisons:
        assert found.winner.label == "lr=0.03"
        assert [(row.screening_seeds, row.fresh_seeds) for row in found.rows] == [(2, 8)] * 3 + [
            (2, 0)
        ]
    seeds = {(job.phase, job.keys["seed"]) for job in both.jobs}
    assert seeds == {("screen", 0), ("screen", 1), *(("confirm", seed) for seed in range(16, 24))}
    again = race(RATES, "pde.constants.c=1,2", "workers=2", "time_limit=1e-9")
    assert [(job.run, job.cached) for job in again.jobs] == [(job.run, True) for job in both.jobs]


def test_a_race_computes_the_reference_that_its_problem_lacks(race):
    (found,) = Report([race("lr=1e-7,3e-2", "~pde.exact")]).comparisons
    assert (found.measure.column, found.winner.label) == ("rel_l2", "lr=0.03")


@pytest.mark.parametrize("kind", ["race", "sweep"])
def test_a_time_limit_stops_training_and_names_no_winner(race, kind, capsys):
    stopped = race(RATES, "seed=7,5", "time_limit=1e-9", kind=kind)
    assert stopped.timed_out
    assert {job.keys["seed"] for job in stopped.jobs} == ({5, 6} if kind == "race" else {5, 7})
    assert "names no winner" in Report([stopped]).tables[0].verdict.finding
    assert "Stopped at time_limit=1e-09" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["seed=0,1,2"], "at least two different configurations"),
        (["optimizer=lm", RATES], "at least two different configurations"),
        (["pde.loss_weights.start=2,2.0"], "at least two different configurations"),
        ([RATES, "seed=4294967295"], "Give a lower seed"),
        ([RATES, "pde.constants.c=${seed}"], "each seed is another problem"),
        (["experiment=search"], "cannot be a race"),
        (["steps=range(500)", "points=range(1,100)"], "the limit is 100,000 runs"),
        ([RATES, "time_limit=0"], "Give a number above 0"),
    ],
)
def test_a_race_that_cannot_be_run_is_refused(race, words, message, tmp_path):
    with pytest.raises(InputError, match=message):
        race(*words)
    assert not list(tmp_path.glob("outputs/sweeps/*"))
