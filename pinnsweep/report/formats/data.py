"""CSV and JSON, with numbers in full, for other programs to read."""

import csv
import io
import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pinnsweep.report import labels, timing
from pinnsweep.report.comparison import Comparison, Row, listed_by
from pinnsweep.report.conclusion import command_line
from pinnsweep.report.contents import Report
from pinnsweep.report.race import RaceRow, race_figures
from pinnsweep.store.result import COLUMNS

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
JSON_FORMAT = 1


def runs_csv(report: Report) -> str:
    return _csv(report.listing)


def table_csv(report: Report) -> str:
    names = list(dict.fromkeys(name for c in report.comparisons for name in c.settings))

    def rows() -> Iterator[dict[str, Any]]:
        for comparison in report.comparisons:
            for row in comparison.rows:
                settings = {name: labels.value(row.keys, name) for name in names}
                yield {"problem": comparison.title, **settings, **_figures(comparison, row)}

    return _csv(rows)


def to_json(report: Report) -> str:
    problems = [
        {
            "problem": comparison.title,
            "measure": comparison.measure.column,
            "winner": comparison.winner and comparison.winner.label,
            "verified": comparison.measure.is_evidence,
            "verdict": table.verdict.sentence,
            "commands": table.verdict.commands,
            "notes": table.notes,
            "warnings": table.warnings,
            "rows": [
                {
                    "label": row.label,
                    "settings": {key: v for key, v in row.keys.items() if key != "seed"},
                    **_figures(comparison, row),
                }
                for row in comparison.rows
            ],
        }
        for comparison, table in zip(report.comparisons, report.tables, strict=False)
    ]
    content = {
        "format": JSON_FORMAT,
        "sweeps": [{"name": s.name, "command": command_line(s.command)} for s in report.sweeps],
        "problems": problems,
        "runs": list(report.listing()),
    }
    return json.dumps(_finite(content), indent=1, allow_nan=False) + "\n"


def _figures(comparison: Comparison, row: Row) -> dict[str, Any]:
    low, high = row.interval or (None, None)
    extras = listed_by([row], [column for column in COLUMNS.values() if column.traits.summary])
    return {
        "weights": row.weights,
        "measure": comparison.measure.column,
        "median": row.median,
        "low": low,
        "high": high,
        "vs_best": comparison.against_best(row),
        "tied": row.tied if comparison.tested else None,
        "pareto": row.pareto,
        "failed": row.failures,
        "done": len(row.ended),
        "planned": len(row.runs),
        "seconds": row.seconds,
        "disturbed": sum(map(timing.is_disturbed, row.timed)),
        "timed_on": ", ".join(filter(None, row.timed_on)),
        **{name: row.typical(column, name) for name, column in extras.items()},
        **(race_figures(comparison, row) if isinstance(row, RaceRow) else {}),
    }


def _finite(content: Any) -> Any:
    """Replace infinity and NaN, which JSON lacks, with None."""
    if isinstance(content, dict):
        return {key: _finite(value) for key, value in content.items()}
    if isinstance(content, list):
        return [_finite(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content


def _csv(rows: Callable[[], Iterable[dict[str, Any]]]) -> str:
    """Return the rows as CSV. `rows` is called twice, so that they are never all in memory."""
    names = list(dict.fromkeys(name for row in rows() for name in row))
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(cell, names))
    writer.writerows([cell(row.get(name)) for name in names] for row in rows())
    return out.getvalue()


def cell(value: Any) -> Any:
    """Return a CSV cell. Text that a spreadsheet would run as a formula gets an apostrophe."""
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS):
        try:
            float(value)
        except ValueError:
            return f"'{value}"
    return value
