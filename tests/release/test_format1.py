"""`format1/` was written by commit 3cfa858, and must open as it did then. Never write it again.

`store/` holds its sweeps, `conf/` and `own_net.py` their inputs, and `printed/` what that release
printed for them. Later releases may add columns and remarks, but change no figure.
"""

import csv
import io
import shutil
import sys
from pathlib import Path

import pytest

import pinnsweep
from pinnsweep import cli

FIXTURE = Path(__file__).with_name("format1")
SWEEPS = ["networks", "own", "ansatz", "inverse", "fewer", "classifier"]


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def printed(name):
    return (FIXTURE / "printed" / name).read_text(encoding="utf-8")


def stored_rows(sweep):
    return rows((FIXTURE / "store/sweeps" / sweep / "results.csv").read_text())


def assert_contains(found, expected):
    assert [{key: row[key] for key in expected[0]} for row in found] == expected


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command on a copy of the fixture, and return what it prints."""
    monkeypatch.chdir(shutil.copytree(FIXTURE, tmp_path / "copy"))
    monkeypatch.setattr(sys, "path", list(sys.path))

    def command(*words):
        assert cli.run([*words, "--outputs", "store"]) == 0
        return capsys.readouterr().out

    return command


@pytest.mark.parametrize("sweep", SWEEPS)
def test_it_reports_the_same_figures(command, sweep):
    assert_contains(rows(command("report", sweep, "--format", "runs")), stored_rows(sweep))
    assert_contains(
        rows(command("report", sweep, "--format", "csv")), rows(printed(f"{sweep}.csv"))
    )
    title_and_table = "\n\n".join(printed(f"{sweep}.txt").split("\n\n")[:2])
    assert command("report", sweep).startswith(title_and_table)


def test_it_passes_the_same_checks(command):
    assert command("check", "networks") == printed("check.txt")


@pytest.mark.parametrize("sweep", SWEEPS)
def test_it_predicts_the_same_values(command, sweep):
    for run in (row["run"] for row in stored_rows(sweep)):
        found, expected = rows(command("predict", run, "points.csv")), rows(printed(f"{run}.csv"))
        assert list(found[0]) == list(expected[0])
        for ours, theirs in zip(found, expected, strict=True):
            numbers = [float(cell) for cell in theirs.values()]
            assert [float(cell) for cell in ours.values()] == pytest.approx(numbers, rel=1e-9)


def test_it_loads_with_its_recovered_constant():
    (row,) = stored_rows("inverse")
    solution = pinnsweep.load(row["run"], FIXTURE / "store")
    assert (solution.coordinates, solution.fields) == (("x", "t"), ("u",))
    assert solution.unknowns == {"a": pytest.approx(float(row["unknown.a"]), rel=1e-12)}


def test_it_draws_its_page(command):
    page = command("report", "ansatz", "classifier", "--format", "html", "--out", "-")
    assert page.count('<figure class="solution">') == 2
