"""Sweeps and their results as DataFrames, for scripts and notebooks."""

import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pandas as pd

from pinnsweep.report.commands import finish
from pinnsweep.report.runs import listing, open_sweeps, read_runs
from pinnsweep.runner.pool import Pool
from pinnsweep.store.result import COLUMNS
from pinnsweep.store.sweeps import Sweep


def sweep(overrides: Sequence[str] | str = ()) -> pd.DataFrame:
    """Do what `pinnsweep -m OVERRIDES` does, and return one row for each run.

    Bad input raises `InputError`. A run that diverges or crashes is a row with that `status`.
    """
    return _run(overrides, "sweep")


def solve(overrides: Sequence[str] | str = ()) -> pd.DataFrame:
    """Do what `pinnsweep solve OVERRIDES` does, and return one row for each network, best first.

    Only the answer has an `error_estimate`. If no row has one, no solution can be vouched for.
    """
    return _run(overrides, "solve")


def race(overrides: Sequence[str] | str = ()) -> pd.DataFrame:
    """Do what `pinnsweep race OVERRIDES` does, and return one row for each run.

    The column `phase` is `screen` or `confirm`. Only the latter runs compare without bias.
    """
    return _run(overrides, "race")


def _run(overrides: Sequence[str] | str, kind: str) -> pd.DataFrame:
    from pinnsweep.runner.command import Command
    from pinnsweep.runner.session import Session

    words = shlex.split(overrides) if isinstance(overrides, str) else overrides
    with closing(Pool()) as pool:
        pool.start()
        session = Session(Command(words, kind), pool)
        session.run()
    finish(session.sweep)
    return _frame([session.sweep])


def results(
    *sweeps: str | Path | Sequence[str | Path], outputs: str | Path = "outputs"
) -> pd.DataFrame:
    """Return the merged rows of results.csv for sweeps by name or folder, or for the newest.

    The rows are read from the store, so a sweep may be unfinished: its missing runs are `pending`.
    """
    lists = ([given] if isinstance(given, str | Path) else given for given in sweeps)
    return _frame(open_sweeps([name for names in lists for name in names], outputs))


def _frame(sweeps: Sequence[Sweep]) -> pd.DataFrame:
    frame = pd.DataFrame(listing(read_runs(sweeps), [key for s in sweeps for key in s.swept]))
    floats = {name: float for name, c in COLUMNS.items() if c.is_float and name in frame}
    return frame.astype(floats)  # also where a column is all empty
