"""Everything that a format may show of some sweeps."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any

from pinnsweep.report.comparison import compare
from pinnsweep.report.conclusion import key_of
from pinnsweep.report.constants import add_error_bars
from pinnsweep.report.quantities import add_quantities, studies
from pinnsweep.report.race import races
from pinnsweep.report.race_table import race_table
from pinnsweep.report.runs import listing, read_runs
from pinnsweep.report.solve_table import solve_table
from pinnsweep.report.table import tables
from pinnsweep.store.sweeps import Sweep


class Report:
    """The runs, comparisons and tables of some sweeps.

    `tables` starts with a table for each of `comparisons`, and ends with those of `studies`.
    """

    def __init__(self, sweeps: Sequence[Sweep]) -> None:
        self.sweeps = sweeps
        self.runs = read_runs(sweeps)
        self.swept = [key for sweep in sweeps for key in sweep.swept]
        typed = [key_of(word) for sweep in sweeps for word in sweep.command if "=" in word]
        chosen = list(dict.fromkeys([*self.swept, *typed]))
        # A race or a solve chose its runs by their results, so they are never pooled with others.
        grids = [sweep for sweep in sweeps if sweep.kind == "sweep"]
        pooled = compare(self.runs if len(grids) == len(sweeps) else read_runs(grids), chosen)
        raced = [race for s in sweeps if s.kind == "race" for race in races(s, chosen)]
        for race in raced if len(sweeps) > 1 else ():
            race.title += f", race {race.sweep.name}"
        solves = [sweep for sweep in sweeps if sweep.kind == "solve"]
        solved = [(one, s) for s in solves for one in compare(read_runs([s]), chosen)]
        self.comparisons = [*(one for one, _ in solved), *raced, *pooled]
        self.studies = list(studies(self.comparisons))
        self.tables = [
            *starmap(solve_table, solved),
            *map(race_table, raced),
            *tables(pooled, grids),
            *(study.table() for study in self.studies),
        ]
        for table, comparison in zip(self.tables, self.comparisons, strict=False):
            add_error_bars(table, comparison)
            add_quantities(table, comparison)

    def listing(self) -> Iterator[dict[str, Any]]:
        return listing(self.runs, self.swept)
