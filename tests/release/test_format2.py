"""`format2/` must open as it did when it was written. Never write it again.

It has what format 1 lacks: time windows, error bars, features and the answer of `solve`.
"""

import io
from pathlib import Path

import pandas as pd
import pytest

from pinnsweep import cli

FIXTURE = Path(__file__).with_name("format2")
SWEEPS = ["windows", "bars", "features", "solved"]


def table(capsys, *words):
    assert cli.run([*words, "--outputs", str(FIXTURE / "store")]) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out))


@pytest.mark.parametrize("sweep", SWEEPS)
def test_it_reports_the_same_figures(capsys, sweep):
    stored = pd.read_csv(FIXTURE / "store/sweeps" / sweep / "results.csv")
    assert table(capsys, "report", sweep, "--format", "runs")[list(stored)].equals(stored)


@pytest.mark.parametrize("sweep", SWEEPS)
def test_it_predicts_the_same_values(capsys, sweep):
    found = table(capsys, "predict", sweep, str(FIXTURE / "points.csv"))
    expected = pd.read_csv(FIXTURE / "printed" / f"{sweep}.csv")
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7)
