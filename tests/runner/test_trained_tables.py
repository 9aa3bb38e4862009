"""A stored run remembers its tables: their day 0, and the values that it was trained on."""

import gc
import io
import warnings
import weakref

import pandas as pd
import pytest
import torch

import pinnsweep
from pinnsweep import cli
from pinnsweep.problem import load_problem
from pinnsweep.problem.autograd import input_derivatives
from pinnsweep.problem.terms import Derivative
from pinnsweep.scoring import truth_of

SEASON = """
domain: {t: [0, 30]}
define:
  k: {file: season_k.csv, interpolation: linear}
equations: {decay: u_t = -k*u}
data: {counts: {file: season.csv, columns: {t: day}}}
"""
ROWS = "features: all\nfields: [u]\ndata: {rows: {file: season.csv, holdout: 0.3}}"


@pytest.fixture
def train(sweep, workplace, tmp_path, capsys):
    """Train a problem on the season's tables, and return a function that runs `predict` on it."""
    folder = workplace[0] / "conf/pde"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "season_k.csv").write_text("t,k\n2024-03-01,1\n2024-03-31,4\n")
    (folder / "season.csv").write_text("day,u\n2024-03-05,3\n2024-03-10,2\n2024-03-25,1\n")

    def predict(points, *words):
        (tmp_path / "points.csv").write_text(points)
        capsys.readouterr()
        store = f"outputs={tmp_path / 'outputs'}"
        assert cli.run(["predict", "best", str(tmp_path / "points.csv"), store, *words]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    def train(name, problem):
        (folder / f"{name}.yaml").write_text(problem)
        sweep(f"pde={name}", "shape=1x4", "engine=torch", "steps=2")
        return folder, predict

    return train


def test_predict_and_load_know_the_training_after_its_tables_were_edited(train, tmp_path):
    folder, predict = train("season", SEASON)
    (folder / "season_k.csv").write_text("t,k\n2024-02-01,0\n2024-03-31,0\n")
    found = predict("t\n2024-03-21\n2024-03-28\n", "--quantity", "rate=k")
    assert found["t"].tolist() == [20, 27]
    assert found["rate"].tolist() == pytest.approx([3, 3.7])

    solution = pinnsweep.load("best", tmp_path / "outputs")
    with pytest.warns(UserWarning, match="1 of 2 points lie outside the domain") as caught:
        solution(torch.tensor([[30.0], [31.0]]))
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        inside = torch.tensor([[0.0], [30.0]]).double()
        assert torch.allclose(torch.vmap(solution)(inside[:, None])[:, 0], solution(points=inside))


def test_a_feature_of_dates_counts_from_the_first_day_of_training(train):
    _, predict = train("season_rows", ROWS)
    assert predict("day\n2024-03-21\n2024-03-28\n").equals(predict("day\n16\n23\n"))


def test_all_tables_of_a_problem_count_from_the_earliest_date_that_it_trains_on(write, capsys):
    write("late.csv", "t,u\n2024-03-21,1\n2024-03-28,2\n")
    write("early.csv", "t,v\n2024-03-01,1\n2024-03-02,2\n")
    write("true.csv", "t,u,vy\n2024-02-28,1,1\n2024-03-11,2,2\n")
    content = {"domain": {"t": [-5, 30]}, "fields": ["u", "v"], "reference": "true.csv"}
    problem = load_problem(content | {"data": {"a": "late.csv", "b": "early.csv"}}, "own.yaml")
    days = [rule.source.training["t"].tolist() for rule in problem.model.rules]
    assert days == [[20, 27], [0, 1]]
    assert truth_of(problem).points["t"].tolist() == [-2, 10]
    assert "no values of v, so the error covers only u" in capsys.readouterr().err


def test_derivatives_free_their_graph_without_the_garbage_collector():
    x = torch.ones(2, 1, requires_grad=True)
    outputs = x**3
    alive = weakref.ref(outputs)
    gc.disable()
    try:
        assert input_derivatives(outputs, x)(Derivative(0, (2,))).tolist() == [6, 6]
        del outputs
        assert alive() is None
    finally:
        gc.enable()
