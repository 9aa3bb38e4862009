"""A comparison as cells and sentences of plain text, which each format lays out in its own way."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pinnsweep.report import labels, remarks, statistics
from pinnsweep.report.comparison import Comparison, Row, listed_by
from pinnsweep.report.conclusion import Conclusion, conclude
from pinnsweep.report.runs import Run, grouped
from pinnsweep.report.wording import MISSING, counted, decimal, listed, percent, scientific
from pinnsweep.store.result import COLUMNS
from pinnsweep.store.sweeps import Sweep

UNENDED = {"pending": "pending", "error": "crashed"}
WRITERS: dict[str | None, Callable[[float], str]] = {
    "percent": percent,
    "scientific": scientific,
    "decimal": lambda value: decimal(value, 5),
}


@dataclass
class Column:
    header: str
    cells: list[str]
    is_setting: bool = False  # set to the left; figures are set to the right
    marks: list[str] = field(default_factory=list)  # a character or none after each cell

    def marked(self, pad: str = "") -> list[str]:
        """Return the cells with their marks. `pad` fills a missing mark, to align digits."""
        if not any(self.marks):
            return self.cells
        pairs = zip(self.cells, self.marks, strict=True)
        return [f"{cell} {mark}" if mark else cell + 2 * pad for cell, mark in pairs]


@dataclass
class Table:
    title: str
    subtitle: str
    columns: list[Column]
    verdict: Conclusion
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    has_winner: bool = False  # it is the first row
    p_values: list[str] = field(default_factory=list)  # against the first row, if it was tested

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    def head(self, rows: int, rest: str) -> "Table":
        """Return the best rows, with a note that says where the `rest` are."""
        if len(self) <= rows:
            return self
        columns = [
            Column(c.header, c.cells[:rows], c.is_setting, c.marks[:rows]) for c in self.columns
        ]
        notes = [f"These are the best {rows} rows of {len(self):,}; {rest}.", *self.notes]
        return replace(self, columns=columns, notes=notes)


def tables(comparisons: Sequence[Comparison], sweeps: Sequence[Sweep]) -> list[Table]:
    """Return a table for each problem, then one across problems that share configurations."""
    found = [_table(comparison, sweeps) for comparison in comparisons]
    overall = _across_problems(comparisons)
    return [*found, overall] if overall else found


def _table(comparison: Comparison, sweeps: Sequence[Sweep]) -> Table:
    rows = comparison.rows
    sizes = sorted({len(row.runs) for row in rows})
    seeds = (f"{sizes[0]} to " if len(sizes) > 1 else "") + counted(sizes[-1], "seed")
    columns = [
        *_settings(rows, comparison.settings or ["net", "shape"]),
        Column("weights", [str(row.weights or MISSING) for row in rows]),
        *_scores(comparison),
        *_standing(comparison),
        *_findings(rows),
    ]
    return Table(
        f"{comparison.title}: {comparison.measure.title}",
        f"{counted(len(rows), 'configuration')}, {seeds}{' each' if len(rows) > 1 else ''}",
        columns,
        conclude(comparison, sweeps),
        list(remarks.notes(comparison)),
        list(remarks.warnings(comparison)),
        has_winner=comparison.winner is not None,
        p_values=[decimal(row.p_value, 2) for row in rows] if comparison.tested else [],
    )


def _settings(rows: Sequence[Row], names: Sequence[str]) -> Iterator[Column]:
    for name in names:
        yield Column(name, [labels.value(row.keys, name) or MISSING for row in rows], True)


def _scores(comparison: Comparison) -> Iterator[Column]:
    rows, measure = comparison.rows, comparison.measure
    write = measure.write

    def by_seed(row: Row) -> dict[int, str]:
        cells = {seed(run): UNENDED.get(run.status, "") for run in row.runs}
        return cells | dict(zip(map(seed, row.ended), map(write, row.scores), strict=True))

    def seed(run: Run) -> int:
        return run.job.keys["seed"]

    most = max(len(row.runs) for row in rows)
    if most < statistics.FEWEST_SEEDS:
        values = [by_seed(row) for row in rows]
        seeds = sorted({number for cells in values for number in cells})
        if most == 1:
            yield Column(measure.noun, [next(iter(cells.values())) for cells in values])
            return
        if len(seeds) < statistics.FEWEST_SEEDS:
            for number in seeds:
                yield Column(f"seed {number}", [cells.get(number, MISSING) for cells in values])
        else:  # merged sweeps with different seeds
            yield Column("each seed", [" ".join(cells.values()) for cells in values])
    yield Column("median", [write(row.median) for row in rows])
    if most >= statistics.FEWEST_SEEDS:
        yield Column("95% interval", [_spread(row, write) for row in rows])


def _spread(row: Row, write: Callable[[float], str]) -> str:
    """Return the row's interval, or its scores if there are too few for one."""
    if row.interval:
        low, high = map(write, row.interval)
        return low if math.isinf(row.interval[0]) else f"{low} to {high}"
    return f"({' '.join(map(write, row.scores))})" if row.ended else MISSING


def _standing(comparison: Comparison) -> Iterator[Column]:
    rows = comparison.rows
    if len(rows) > 1:
        write = _ratio if comparison.measure.has_ratios else _difference
        yield Column(
            "vs best",
            [write(comparison.against_best(row)) for row in rows],
            marks=[remarks.TIED * row.tied for row in rows],
        )
    yield Column("failed", [f"{row.failures}/{len(row.runs)}" for row in rows])
    if not all(run.ended for run in comparison.runs):
        yield Column("done", [f"{len(row.ended)}/{len(row.runs)}" for row in rows])
    if "engine" not in comparison.settings and len({r.engine for r in comparison.results}) > 1:
        yield Column("engine", [row.timed_on[1] or MISSING for row in rows])
    yield Column(
        "s/run",
        [_seconds(row.seconds) for row in rows],
        marks=[
            remarks.ELSEWHERE
            if remarks.timed_elsewhere(comparison, row)
            else remarks.PARETO * row.pareto
            for row in rows
        ],
    )


def _ratio(ratio: float) -> str:
    return MISSING if math.isnan(ratio) else f"{decimal(ratio, 2)}x"


def _difference(difference: float) -> str:
    if math.isnan(difference):
        return MISSING
    return f"+{difference:.3f}" if difference < 100 else f"+{decimal(difference)}"


def _seconds(seconds: float) -> str:
    return f"{seconds:.2f}" if 0.1 <= seconds < 10 else decimal(seconds, 3 if seconds > 1 else 2)


def _findings(rows: Sequence[Row]) -> Iterator[Column]:
    """Yield the columns that only some problems have, such as each constant and its error."""
    shown = listed_by(rows, [column for column in COLUMNS.values() if column.traits.table])
    for names in grouped(shown, lambda name: name.partition(".")[2]):
        for name in names:
            write = WRITERS[shown[name].traits.table]
            cells = [write(row.typical(shown[name], name)) for row in rows]
            yield Column(name.removeprefix("unknown."), cells)


def _across_problems(comparisons: Sequence[Comparison]) -> Table | None:
    """Return a table of ratios to each problem's best, since their errors are not comparable."""
    comparisons = [c for c in comparisons if c.measure.has_ratios and len(c.rows) > 1]
    unverified = [c.title for c in comparisons if not c.measure.is_evidence]
    summary = "These ratios summarise the tables above; only those test for a winner."
    if unverified and len(comparisons) - len(unverified) > 1:
        comparisons = [c for c in comparisons if c.measure.is_evidence]
        summary += f" They leave out {listed(unverified)}, ranked by residual alone."
    elif unverified:
        summary = (
            f"These ratios are unverified, and name no winner: those of {listed(unverified)} "
            "compare residuals, not errors."
        )
    entries = [(row, c.against_best(row)) for c in comparisons for row in c.rows if row.ended]
    shared = [
        (group[0][0], [math.inf if math.isnan(ratio) else ratio for _, ratio in group])
        for group in grouped(entries, lambda entry: _apart_from_problem(entry[0], comparisons))
        if len(group) == len(comparisons)
    ]
    if len(comparisons) < 2 or len(shared) < 2:
        return None
    means = [math.exp(sum(map(math.log, ratios)) / len(ratios)) for _, ratios in shared]
    ranked = sorted(zip(means, shared, strict=True), key=lambda entry: entry[0])
    rows = [row for _, (row, _) in ranked]
    names = [n for n in comparisons[0].settings if n != "width" or not rows[0].keys.get("budget")]

    def ratios(values: Iterator[float]) -> list[str]:
        return [_ratio(value) if value < math.inf else "diverged" for value in values]

    return Table(
        f"Across {len(comparisons)} problems: ratio to each problem's best",
        counted(len(rows), "configuration"),
        [
            *_settings(rows, names),
            Column("geometric mean", ratios(mean for mean, _ in ranked)),
            Column("worst", ratios(max(each) for _, (_, each) in ranked)),
            Column("lowest in", [f"{each.count(1)}/{len(each)}" for _, (_, each) in ranked]),
        ],
        Conclusion(summary),
    )


def _apart_from_problem(row: Row, comparisons: Sequence[Comparison]) -> str:
    """Return a row's label without what depends on its problem, such as a budget's width."""
    names = {name for comparison in comparisons for name in comparison.settings}
    if row.keys.get("budget"):
        names -= {"width", "shape"}
    return labels.label(row.keys, sorted(names))
