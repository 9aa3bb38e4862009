"""Everything that a format may show of some sweeps."""

from collections.abc import Iterator, Sequence
from typing import Any

from pinnsweep.report.comparison import compare
from pinnsweep.report.runs import listing, read_runs
from pinnsweep.report.table import tables
from pinnsweep.report.verdict import key_of
from pinnsweep.store.sweeps import Sweep


class Report:
    """`tables` starts with one table for each of `comparisons`, in their order."""

    def __init__(self, sweeps: Sequence[Sweep]) -> None:
        self.sweeps = sweeps
        self.runs = read_runs(sweeps)
        self.swept = [key for sweep in sweeps for key in sweep.swept]
        typed = [key_of(word) for sweep in sweeps for word in sweep.command if "=" in word]
        self.comparisons = compare(self.runs, list(dict.fromkeys([*self.swept, *typed])))
        self.tables = tables(self.comparisons, sweeps)

    def listing(self) -> Iterator[dict[str, Any]]:
        return listing(self.runs, self.swept)
