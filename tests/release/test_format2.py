"""`format2/` must open as it did when it was written. Never write it again.

It has what format 1 lacks: time windows, a posterior, features, a polygon, a table under `define`,
parameters, a continued run, a race and a solve. Its one absolute path was made relative.
"""

import io
from pathlib import Path

import pandas as pd
import pytest

from pinnsweep import cli
from pinnsweep.store.sweeps import open_sweep

FIXTURE = Path(__file__).with_name("format2")
SWEEPS = dict.fromkeys(["windows", "bars", "features", "solved"], ("points.csv",))
SWEEPS |= dict.fromkeys(["continued", "family", "raced"], ("more_points.csv",))
SWEEPS["polygon"] = ("more_points.csv", "--quantity", "q=u_x")
SWEEPS["table"] = ("more_points.csv", "--quantity", "q=k*u_t")


@pytest.fixture(autouse=True)
def _beside_its_problems(monkeypatch):
    monkeypatch.chdir(FIXTURE)


def table(capsys, *words):
    assert cli.run([*words, "--outputs", str(FIXTURE / "store")]) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out))


@pytest.mark.parametrize("sweep", SWEEPS)
def test_it_reports_the_same_figures(capsys, sweep):
    stored = pd.read_csv(FIXTURE / "store/sweeps" / sweep / "results.csv")
    assert table(capsys, "report", sweep, "--format", "runs")[list(stored)].equals(stored)


@pytest.mark.parametrize("sweep", SWEEPS)
def test_it_predicts_the_same_values(capsys, sweep):
    found = table(capsys, "predict", sweep, *SWEEPS[sweep])
    expected = pd.read_csv(FIXTURE / "printed" / f"{sweep}.csv")
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7)


@pytest.mark.parametrize("sweep", SWEEPS)
def test_it_prints_its_table_and_all_its_arrays_open(capsys, sweep):
    assert cli.run(["report", sweep, "--format", "md", "--outputs", "store"]) == 0
    stored = (FIXTURE / "store/sweeps" / sweep / "table.md").read_text()
    rows = [line for line in stored.splitlines() if line.startswith("|")]
    assert rows and set(rows) <= set(capsys.readouterr().out.splitlines())
    opened = open_sweep(sweep, "store")
    assert all(opened.store.get(job.run, job.problem).artifacts().state for job in opened.jobs)


def test_its_dates_count_from_the_first_day_of_its_table(capsys, tmp_path):
    (tmp_path / "late.csv").write_text("t\n2024-03-02 12:00\n")
    assert table(capsys, "predict", "table", str(tmp_path / "late.csv"))["t"].tolist() == [1.5]


def test_its_polygon_still_bounds_the_grid(capsys):
    found = table(capsys, "predict", "polygon", "--grid", "3")
    assert len(found) == 6 and (found["x"] / 2 + found["y"] <= 1).all()
