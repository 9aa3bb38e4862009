"""Quantities with their estimated errors: in sentences, in tables, and against swept constants."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pinnsweep.report import labels, statistics
from pinnsweep.report.comparison import Comparison, Row
from pinnsweep.report.conclusion import Conclusion
from pinnsweep.report.constants import plus_minus
from pinnsweep.report.runs import grouped
from pinnsweep.report.table import Column, Table
from pinnsweep.report.wording import (
    MISSING,
    advised,
    counted,
    decimal,
    listed,
    position,
    scientific,
)
from pinnsweep.store.result import Result

UNBOUNDED, FAILED = "unbounded", "failed"
ESTIMATED = "± after a quantity is its estimated error."


class QuantityValue(NamedTuple):
    """A quantity of one configuration: the medians over its seeds."""

    value: float
    estimate: float | None  # None if the networks give none, or refinement ended too early
    is_unbounded: bool

    @classmethod
    def of(cls, results: Sequence[Result], name: str) -> "QuantityValue":
        known = [result for result in results if name in result.quantities]
        estimate = statistics.median([result.estimates.get(name, math.inf) for result in known])
        return cls(
            statistics.median([result.quantities[name] for result in known]),
            estimate if math.isfinite(estimate) else None,
            any(name in result.unbounded for result in known),
        )

    def __str__(self) -> str:
        if self.is_unbounded:
            return UNBOUNDED
        if not math.isfinite(self.value):
            return MISSING
        text = plus_minus(self.value, self.estimate)
        if self.estimate and self.value and "± 0.0000" in text:  # too many zeros to count
            first, last = (math.floor(math.log10(abs(x))) for x in (self.value, self.estimate))
            return f"{decimal(self.value, max(first - last + 2, 1))} ± {scientific(self.estimate)}"
        return text


def names_in(rows: Sequence[Row]) -> list[str]:
    return list({name: None for row in rows for one in row.results for name in one.quantities})


def stated(result: Result) -> Iterator[str]:
    """Yield a phrase for each quantity that has a value, such as `peak = 2.31 ± 0.01 at x = 0`."""
    for name, value in result.quantities.items():
        reading = QuantityValue.of([result], name)
        if math.isfinite(value) and not reading.is_unbounded:
            doubt = " (with no error estimate)" * (reading.estimate is None)
            yield f"{name} = {reading}{_at(result, name)}{doubt}"


def add_quantities(table: Table, comparison: Comparison) -> None:
    """Give the table's quantities their estimates, and warn of those that have no value."""
    rows = comparison.rows
    for name in names_in(rows):
        for column in table.columns:
            if column.header == f"quantity.{name}":
                column.header, column.cells = (
                    name,
                    [str(QuantityValue.of(r.results, name)) for r in rows],
                )
                is_new = ESTIMATED not in table.notes and any("±" in c for c in column.cells)
                table.notes += [ESTIMATED] * is_new
        results = [result for result in comparison.results if name in result.quantities]
        if growing := next((result for result in results if name in result.unbounded), None):
            table.warnings.append(
                advised(
                    f"{name} is {UNBOUNDED}{_at(growing, name)}: it grows with every refinement, "
                    "as at a sharp corner or a jump in a condition, so no value of it is right.",
                    "Round the corner or the jump, or ask for it away from there.",
                )
            )
        elif not any(math.isfinite(result.quantities[name]) for result in results):
            table.warnings.append(
                f"{name} is not finite. Its formula has a pole, or its place is empty."
            )


@dataclass
class Study:
    """The best row of each problem, where problems differ only in some `keys` of their file."""

    keys: list[str]
    rows: list[Row]

    @property
    def constants(self) -> list[str]:
        return [key.removeprefix("pde.").removeprefix("constants.") for key in self.keys]

    @property
    def title(self) -> str:
        return f"{self.rows[0].keys.get('pde')}: quantities against {listed(self.constants, 9)}"

    def table(self) -> Table:
        rows, names = self.rows, names_in(self.rows)
        settings = zip(self.keys, self.constants, strict=True)
        columns = [Column(c, [labels.value(r.keys, k) for r in rows], True) for k, c in settings]
        if len(networks := [row.label for row in rows]) > 1 and len(set(networks)) > 1:
            columns.append(Column("network", networks, True))
        for name in names:
            cells = [
                FAILED if row.failed else str(QuantityValue.of(row.results, name)) for row in rows
            ]
            columns.append(Column(name, cells))
        has_estimates = any("±" in cell for column in columns for cell in column.cells)
        caveat = ESTIMATED if has_estimates else "Only net=local estimates their errors."
        finding = f"Each row is from the first row of its problem's table. {caveat}"
        return Table(self.title, counted(len(rows), "problem"), columns, Conclusion(finding))


def studies(comparisons: Sequence[Comparison]) -> Iterator[Study]:
    best = [each.best for each in comparisons if names_in([each.best])]
    for rows in grouped(best, lambda row: row.keys.get("pde")):
        edited = dict.fromkeys(key for row in rows for key in row.keys if key.startswith("pde."))
        if keys := [k for k in edited if len({labels.value(row.keys, k) for row in rows}) > 1]:
            yield Study(keys, rows)


def _at(result: Result, name: str) -> str:
    return f" at {position(result.peaks[name])}" if name in result.peaks else ""
