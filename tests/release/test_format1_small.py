"""`format1_small/` was written in format 1, and must stay readable. For a new format, add another.

It is u'' = -2 on [0, 2] with zero ends: shape=1x4,modified:1x3 seed=0,1 optimizer=lm steps=30
"""

import csv
import io
from pathlib import Path

import pytest
import torch

import pinnsweep
from pinnsweep import cli

STORE = Path(__file__).with_name("format1_small")
SWEEP = STORE / "sweeps/format1"
ROWS = list(csv.DictReader(io.StringIO((SWEEP / "results.csv").read_text())))


def test_its_results_are_rebuilt_from_the_records(capsys):
    assert cli.run(["report", str(SWEEP), "--format", "runs"]) == 0
    rebuilt = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert len(rebuilt) == 4
    assert [{key: row[key] for key in ROWS[0]} for row in rebuilt] == ROWS


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['net']}-{row['seed']}")
def test_its_networks_still_solve_the_problem(row):
    x = torch.linspace(0, 2, 9, dtype=torch.float64)[:, None]
    u = pinnsweep.load(row["run"], STORE)(x)
    torch.testing.assert_close(u, x * (2 - x), atol=1e-4, rtol=0)
