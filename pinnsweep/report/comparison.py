"""Runs grouped into one ranked comparison for each problem."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pinnsweep.report import labels, statistics, timing
from pinnsweep.report.runs import Run, grouped, identity
from pinnsweep.report.wording import decimal, scientific
from pinnsweep.store.result import Result, ResultColumn

NEAR_REFERENCE = 3  # errors below this many times the reference's accuracy cannot be ranked


@dataclass(frozen=True)
class Measure:
    """What ranks the runs of a problem."""

    column: str
    noun: str
    title: str
    has_ratios: bool = True  # a log-likelihood has differences instead
    is_evidence: bool = True  # a lower score shows a better solution, so it can name a winner

    def write(self, score: float) -> str:
        return scientific(score) if self.has_ratios else decimal(score)


ERROR = Measure("rel_l2", "error", "relative L2 error")
ABSOLUTE = Measure("rel_l2", "error", "absolute error")
RESIDUAL = Measure("residual", "residual", "residual on fresh points", is_evidence=False)
NLL = Measure("nll", "nll", "held-out negative log-likelihood", has_ratios=False)
TRAINING_NLL = Measure("nll", "nll", "negative log-likelihood of the training rows", False)
LOSS = Measure("loss", "loss", "training loss", has_ratios=False, is_evidence=False)


@dataclass
class Row:
    """One configuration. `scores` belong to `ended`, and are infinite for diverged runs."""

    runs: list[Run]
    ended: list[Run]
    scores: np.ndarray
    median: float
    failures: int
    label: str = ""
    seconds: float = math.nan
    timed_on: tuple[str, str, str] = ("", "", "")  # hardware, engine, device
    tied: bool = False  # tested, and not significantly different from the best
    p_value: float = math.nan  # of that test, corrected; NaN for the best and the untested
    pareto: bool = False

    @property
    def keys(self) -> dict[str, Any]:
        return self.runs[0].job.keys

    @property
    def failed(self) -> bool:
        """Return whether most of its runs have failed."""
        return 2 * self.failures > len(self.ended)

    @property
    def results(self) -> list[Result]:
        return [run.result for run in self.ended if run.result]

    @property
    def timed(self) -> list[Result]:
        """Return the results that `seconds` is the median of."""
        return [r.result for r in self.ended if r.result and _timed_on(r) == self.timed_on]

    @property
    def weights(self) -> int | None:
        return next((result.weights for result in self.results), None)

    @property
    def interval(self) -> tuple[float, float] | None:
        return statistics.median_interval(self.scores)

    def values(self, column: ResultColumn, name: str, worst: float | None) -> list[float | None]:
        """Return one cell of results.csv for each ended run, with `worst` for a diverged one."""
        return [r.figures([column]).get(name) if r.status == "ok" else worst for r in self.ended]

    def typical(self, column: ResultColumn, name: str) -> float:
        """Return the median of a column of results.csv over the runs that have a value."""
        values = self.values(column, name, column.traits.worst)
        return statistics.median([v for v in values if v is not None and not math.isnan(v)])


def listed_by(rows: Sequence[Row], columns: Sequence[ResultColumn]) -> dict[str, ResultColumn]:
    """Return the names that these rows' runs list for these columns, each with its column."""
    runs = [run for row in rows for run in row.ended]
    return {name: c for run in runs for c in columns for name in run.figures([c])}


@dataclass
class Comparison:
    """The configurations of one problem, best first."""

    title: str
    measure: Measure
    rows: list[Row]
    settings: list[str] = field(default_factory=list)  # the keys that tell the rows apart
    naming: list[str] = field(default_factory=list)  # those that a row's label needs
    hardware: str = ""  # where most runs were timed
    tested: bool = False

    @property
    def best(self) -> Row:
        return self.rows[0]

    @property
    def runs(self) -> list[Run]:
        return [run for row in self.rows for run in row.runs]

    @property
    def results(self) -> list[Result]:
        return [result for row in self.rows for result in row.results]

    @property
    def settled(self) -> bool:
        """Return whether all runs have ended, and the tests tell the best score from all others."""
        apart = self.tested and not any(row.tied for row in self.rows[1:])
        return apart and all(run.ended for run in self.runs)

    @property
    def winner(self) -> Row | None:
        """Return the best row if it is `settled`. A ranking by residual has no winner."""
        is_told = self.settled and self.measure.is_evidence and len(self.at_reference_limit) < 2
        return self.best if is_told else None

    @property
    def reference_accuracy(self) -> float:
        return max((result.reference_accuracy or 0 for result in self.results), default=0)

    @property
    def at_reference_limit(self) -> list[Row]:
        """Return the rows whose errors the reference is too coarse to measure."""
        limit = NEAR_REFERENCE * self.reference_accuracy * (self.measure.column == "rel_l2")
        return [row for row in self.rows if limit and row.median <= limit]

    def against_best(self, row: Row) -> float:
        """Return a ratio of medians, or their difference where the measure has no ratios."""
        best = self.best.median
        if not (math.isfinite(best) and math.isfinite(row.median)):
            return math.nan
        if not self.measure.has_ratios:
            return row.median - best
        return row.median / best if best > 0 else 1.0 if row.median == 0 else math.nan


def compare(runs: Sequence[Run], chosen: Sequence[str]) -> list[Comparison]:
    """Return a comparison for each problem. `chosen`, the typed keys, decide the columns."""
    problems = grouped(runs, lambda run: run.job.problem)
    titles = _titles([problem[0].job.keys for problem in problems])
    return [_compare(*problem, chosen) for problem in zip(titles, problems, strict=True)]


def _titles(problems: list[dict[str, Any]]) -> list[str]:
    """Return each problem's name with its set constants, numbered if its file has changed."""
    titles, seen = [], Counter[str]()
    for keys in problems:
        constants = [key for key in keys if key.startswith("pde.constants.")]
        title = f"{keys.get('pde')} {labels.label(keys, constants)}".strip()
        title = title.replace(" pde.constants.", ", ")
        seen[title] += 1
        titles.append(title if seen[title] == 1 else f"{title} (version {seen[title]})")
    return titles


def _compare(title: str, runs: list[Run], chosen: Sequence[str]) -> Comparison:
    measure = _measure(runs)
    rows = [_row(group, measure) for group in grouped(runs, lambda r: identity(r.job))]
    settings = labels.differing([row.keys for row in rows], chosen)
    naming = labels.naming([row.keys for row in rows], settings)
    for row in rows:
        row.label = labels.label(row.keys, naming)
    rows.sort(key=lambda row: (not row.ended, row.median if row.ended else 0, row.failures))
    comparison = Comparison(title, measure, rows, settings, naming)
    _time(comparison)
    _test(comparison)
    return comparison


def _measure(runs: list[Run]) -> Measure:
    results = [run.result for run in runs if run.result and run.status == "ok"]
    error = ABSOLUTE if any(result.is_absolute for result in results) else ERROR
    nll = NLL if any(run.holds_out for run in runs) else TRAINING_NLL
    order = (nll, error, RESIDUAL) if any(r.is_fit for r in runs) else (error, RESIDUAL, nll)
    known = (m for m in (*order, LOSS) if any(getattr(r, m.column) is not None for r in results))
    return next(known, ERROR)


def _row(runs: list[Run], measure: Measure) -> Row:
    runs = sorted(runs, key=lambda run: run.job.keys.get("seed") or 0)
    ended = [run for run in runs if run.ended]
    values = [getattr(run.result, measure.column) if run.status == "ok" else None for run in ended]
    scores = np.array(values, float)
    scores[~np.isfinite(scores)] = math.inf
    failures = sum(run.failed for run in ended)
    return Row(runs, ended, scores, statistics.median(scores.tolist()), failures)


def _timed_on(run: Run) -> tuple[str, str, str] | None:
    """Return the run's hardware, engine and device, or None if it did not train to its end."""
    if run.result is None or run.status != "ok":
        return None
    return run.hardware, run.result.engine, run.result.device.partition(":")[0]


def _time(comparison: Comparison) -> None:
    """Time each row on one engine and one machine, the table's usual one if possible."""
    machines = Counter(run.hardware for run in comparison.runs if run.status == "ok")
    comparison.hardware = usual = max(machines, key=machines.__getitem__, default="")
    for row in comparison.rows:
        if places := Counter(filter(None, map(_timed_on, row.ended))):
            row.timed_on = max(places, key=lambda place: (place[0] == usual, places[place]))
            row.seconds = statistics.median([result.seconds for result in row.timed])
    rivals = [r for r in comparison.rows if r.timed_on[0] == usual and not math.isnan(r.seconds)]
    if len(rivals) > 1:
        ranges = [timing.time_ranges(row.timed) for row in rivals]
        front = timing.clear_front(ranges, [row.median for row in rivals])
        for row, on_front in zip(rivals, front, strict=True):
            row.pareto = bool(on_front)


def _test(comparison: Comparison) -> None:
    rows, best = comparison.rows, comparison.best
    if len(rows) < 2 or not math.isfinite(best.median):
        return
    if len(best.scores) >= statistics.seeds_needed(len(rows)):
        comparison.tested = True
        p, beats = statistics.corrected_tests([row.scores for row in rows])
        for row, p_value, lost in zip(rows[1:], p[0, 1:], beats[0, 1:], strict=True):
            row.tied = not lost
            if len(row.scores) >= statistics.FEWEST_SEEDS:
                row.p_value = float(p_value)
