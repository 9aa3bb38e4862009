"""What only scores can change without anything being trained again."""

from pathlib import Path

import pytest

import pinnsweep
from pinnsweep import InputError
from pinnsweep.runner import hashing
from pinnsweep.store.sweeps import open_sweep
from pinnsweep.trained.predict import predict

PROBLEM = """\
constants: {c: 2}
domain: {x: [0, 2]}
define: {load: c}
equations: {bend: u_xx = -load}
conditions: {ends: u = 0 on boundary}
"""
EXACT = "exact: {u: x*(2 - x)}"


@pytest.fixture
def bar(sweep):
    def bar(text, *words):
        Path("conf/pde").mkdir(parents=True, exist_ok=True)
        Path("conf/pde/bar.yaml").write_text(text)
        return sweep("pde=bar", "shape=1x4", "optimizer=lm", *words).sweep

    return bar


def records(sweep):
    return [sweep.store.get(job.run, job.problem) for job in sweep.jobs]


def test_a_new_exact_scores_the_stored_weights_as_training_would_have(bar, capsys):
    first = bar(PROBLEM, "name=before")
    capsys.readouterr()
    (before,), (after,) = records(first), records(bar(PROBLEM + EXACT))
    assert "Training" not in capsys.readouterr().err
    assert (after.run, after.result.seconds) == (before.run, before.result.seconds)
    assert records(open_sweep(first.folder))[0].result.rel_l2 is None
    (trained,) = records(bar(PROBLEM + EXACT, "cache=false"))
    assert after.result.rel_l2 == trained.result.rel_l2 < 1e-3
    assert "reference.u" in after.artifacts().solution


def test_a_definition_trains_again_only_if_a_term_uses_it(bar):
    (before,) = records(bar(PROBLEM))
    more = PROBLEM.replace("load: c", "load: c, slope: k*u_x").replace("c: 2", "c: 2, k: 3")
    sweep = bar(more + EXACT + "\nscore: [slope]")
    assert [(job.run, job.cached) for job in sweep.jobs] == [(before.run, True)]
    assert list(records(sweep)[0].result.field_errors) == ["slope"]
    assert pinnsweep.load(before.run, sweep.store.root).fields == ("u", "slope")
    assert bar(PROBLEM.replace("c: 2", "c: 3")).jobs[0].run != before.run
    Path("slopes.csv").write_text("x,u,slope\n1,1,0\n")
    runs = (bar(more.replace("k: 3", k) + "data: {d: slopes.csv}") for k in ("k: 3", "k: 4"))
    assert len({sweep.jobs[0].run for sweep in runs}) == 2


def test_one_sweep_over_two_references_trains_once(bar, capsys):
    one, two = records(bar(PROBLEM + EXACT, "pde.exact.u=1,2"))
    assert "Training 1 run" in capsys.readouterr().err
    assert one.run == two.run
    assert one.result.rel_l2 < two.result.rel_l2


def test_a_table_is_hashed_with_its_role(bar):
    def run(data, reference):
        for folder, value in (("train", data), ("truth", reference)):
            Path(folder).mkdir(exist_ok=True)
            Path(folder, "u.csv").write_text(f"x,u\n1,{value}\n")
        return bar(PROBLEM + "data: {d: train/u.csv}\nreference: truth/u.csv").jobs[0]

    first, swapped, rescored = run(1, 2), run(2, 1), run(1, 3)
    assert first.run == rescored.run != swapped.run
    assert first.problem != rescored.problem


def test_an_upgrade_is_named(bar, monkeypatch, capsys):
    bar(PROBLEM, "name=old")
    versions = hashing.versions()
    monkeypatch.setattr(hashing, "versions", lambda: versions | {"sympy": "99", "code": "new"})
    assert not bar(PROBLEM).jobs[0].cached
    changed = f"pinnsweep's code and sympy ({versions['sympy']} to 99) changed since sweep old"
    assert changed in capsys.readouterr().err


def test_runs_on_two_versions_of_a_table_have_no_mean(bar):
    runs = []
    for value in (1, 2):
        Path("edited.csv").write_text(f"x,u\n1,{value}\n")
        sweep = bar(PROBLEM + "data: {d: edited.csv}")
        runs.append(sweep.jobs[0].run)
    with pytest.raises(InputError, match="or read different tables"):
        predict(runs, "edited.csv", sweep.store.root)


def test_new_scoring_code_scores_again_and_trains_nothing(bar, capsys):
    (before,) = records(bar(PROBLEM + EXACT))
    file = before.folder / "record.json"
    file.write_text(file.read_text().replace(before.environment["scoring"], "earlier"))
    capsys.readouterr()
    (after,), (again,) = (records(bar(PROBLEM + EXACT)) for _ in range(2))
    assert "Training" not in capsys.readouterr().err
    assert after.run == before.run and before.folder != after.folder == again.folder
