"""Sweeps on ordinary tables, from the problem file to `predict` and the page."""

import io

import numpy as np
import pandas as pd
import pytest

import pinnsweep
from pinnsweep.problem import load_problem
from pinnsweep.report.figures import curves, fit
from pinnsweep.settings.schema import NetSettings, Settings, Stage
from pinnsweep.store.records import Store
from pinnsweep.trained.predict import predict
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import train

ROWS = 300
HELD = np.random.default_rng(0).permutation(ROWS) < 60
PROBLEM = """
features: [all, {note: {text: 20}}]
fields: [kind]
data: {rows: {file: animals.csv, likelihood: categorical, holdout: 0.2}}
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory, sharing_workers):
    """Three classes that 30 noisy columns and a note tell apart, but not always."""
    folder, random = tmp_path_factory.mktemp("animals"), np.random.default_rng(0)
    kinds = random.integers(3, size=ROWS)
    numbers = random.normal(size=(ROWS, 30)) + 0.45 * random.normal(size=(3, 30))[kinds]
    table = pd.DataFrame(500 + 40 * numbers).add_prefix("c")
    table["kind"] = np.array(["cat", "=dog", "owl"])[kinds]
    table["note"] = np.array(["It purrs.", "It barks, loudly", "it hoots", "it sleeps"])[
        np.where(random.random(ROWS) < 0.3, kinds, 3)
    ]
    table.to_csv(folder / "animals.csv", index=False)
    with sharing_workers(animals=PROBLEM.replace("animals.csv", str(folder / "animals.csv"))):
        words = "pde=animals steps=1000 lr=3e-3 patience=0,50 keep=last workers=1"
        runs = pinnsweep.sweep(f"{words} outputs={folder}/outputs")
    return folder, table, runs.set_index("patience")


def test_predict_gives_the_scores_from_what_the_run_stored(swept, capsys):
    folder, table, runs = swept
    held, run = table[HELD], runs.loc[50]
    held.drop(columns="kind").iloc[:, ::-1].to_csv(folder / "new.csv", index=False)
    predict([run["run"]], str(folder / "new.csv"), str(folder / "outputs"))
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    guessed = found["kind"].str.removeprefix("'").to_numpy()
    assert run["accuracy"] == np.mean(guessed == held["kind"]) > 0.7
    chances = [found[f"kind.{kind}"][row] for row, kind in enumerate(held["kind"])]
    assert run["nll"] == pytest.approx(-np.log(chances).mean(), rel=1e-6)

    held.assign(c7=held["c7"] * 1000, note="?").to_csv(folder / "new.csv", index=False)
    predict([run["run"]], str(folder / "new.csv"), str(folder / "outputs"))
    warnings = capsys.readouterr().err
    assert "60 of 60 rows have a value far outside" in warnings
    assert "'c7'" in warnings
    assert "'note' has no word that the run knows" in warnings


def test_the_curves_show_overfitting_and_patience_ends_it(swept):
    folder, table, runs = swept
    long, stopped = runs.loc[0], runs.loc[50]
    stored = Store(folder / "outputs").get(long["run"]).artifacts("history", "solution")
    training, held = stored.history["data.training"], stored.history["data.held_out"]
    assert held[-1] == pytest.approx(long["nll"], rel=1e-4)
    assert training[-1] < 0.05
    assert held[-1] > 1.2 * held.min()
    assert stopped["steps_taken"] < 500
    assert stopped["nll"] < long["nll"]
    counts = stored.solution["confusion.kind"]
    assert counts.sum(axis=1).tolist() == table["kind"][HELD].value_counts().sort_index().tolist()
    assert counts.trace() / 60 == long["accuracy"]
    labels = fit.draw(stored.solution).axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == ["=dog", "cat", "owl"]
    lines = curves.held_out([stored.history]).axes[0].lines
    np.testing.assert_array_equal([line.get_ydata() for line in lines[:2]], [training, held])


@pytest.mark.parametrize(
    ("stage", "dropout", "error"),
    [(Stage("auto", 30, None), 0, 0.2), (Stage(steps=150, lr=0.01), 0.05, 3)],
)
def test_a_regression_on_features(tmp_path, stage, dropout, error):
    x = np.random.default_rng(0).normal(size=(ROWS, 14))
    np.savez(tmp_path / "t.npz", x=x, price=1000 + 10 * x[:, 13] - 5 * x[:, 0])
    rows = {"file": str(tmp_path / "t.npz"), "holdout": 0.2}
    problem = {"features": "all", "fields": ["price"], "data": {"rows": rows}}
    net = NetSettings(width=8, depth=1, dropout=dropout)
    settings = Settings("t", problem, net=net, stages=(stage,), dtype="float64", device="cpu")
    result, artifacts = train(resolve(settings).settings)
    true, found = artifacts.solution["parity.price"]
    assert len(load_problem(problem, "").coordinates) == 14
    assert np.sqrt(np.mean((true - found) ** 2)) < error  # the prices vary by 11
    assert np.isfinite(result.nll)
