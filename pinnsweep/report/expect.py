"""Parses the `expect:` block of an experiment, and checks a sweep against it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.problem.outline import check_keys
from pinnsweep.report import labels, statistics
from pinnsweep.report.comparison import Row
from pinnsweep.report.wording import counted, listed
from pinnsweep.settings.declare import number
from pinnsweep.store.result import COLUMNS, column_named
from pinnsweep.support.errors import InputError, about, suggest

_FINITE = number(math.isfinite, "a number")


class Finding(NamedTuple):
    passed: bool
    subject: str
    expected: str
    found: str


Expectation = Callable[[Sequence[Row]], Iterator[Finding]]


def _selected(rows: Sequence[Row], selector: str) -> list[Row]:
    """Return the rows in whose settings all the selector's `key=value` words hold."""
    wanted = [word.partition("=")[::2] for word in selector.split() if word != "all"]
    return [row for row in rows if all(_holds(row.keys, *pair) for pair in wanted)]


def _holds(keys: dict[str, Any], key: str, wanted: str) -> bool:
    if key == "shape" and ":" in wanted:
        net, _, shape = wanted.partition(":")
        return _holds(keys, "net", net) and _holds(keys, "shape", shape)
    found = labels.value(keys, key)
    try:
        return float(found) == float(wanted)
    except ValueError:
        return found == (wanted.lower() if isinstance(keys.get(key), bool) else wanted)


def _check_seeds(least: float, rows: Sequence[Row]) -> Iterator[Finding]:
    fewest = min(len(row.ended) for row in rows)
    yield Finding(fewest >= least, "seeds", f"at least {least:g}", str(fewest))


def _check_band(
    figure: str, selector: str, low: float, high: float, rows: Sequence[Row]
) -> Iterator[Finding]:
    digits = 8 if figure.startswith("quantity.") else 3
    expected, chosen = _band_text(low, high, digits), _selected(rows, selector)
    if not chosen:
        yield Finding(False, f"{figure} of {selector}", expected, "no such row")
    for row in chosen:
        value = _figure(row, figure)
        passed = math.isfinite(value) and low <= value <= high
        yield Finding(passed, f"{figure} of {row.label}", expected, _written(value, digits))


def _band_text(low: float, high: float, digits: int) -> str:
    if low == high:
        return f"{low:.10g}"
    if low == -math.inf:
        return f"at most {high:.{digits}g}"
    return (
        f"at least {low:.{digits}g}"
        if high == math.inf
        else f"{low:.{digits}g} to {high:.{digits}g}"
    )


def _check_order(
    better: list[str], worse: list[str], factor: float, rows: Sequence[Row]
) -> Iterator[Finding]:
    against = listed(worse, 9) or "all others"
    expected = f"{factor:g} times lower" if factor != 1 else "lower"
    for selector in (*better, *worse):
        if not _selected(rows, selector):
            yield Finding(False, f"order of {selector}", expected, "no such row")
    leaders = {id(row): row for selector in better for row in _selected(rows, selector)}
    others = [row for selector in worse or ["all"] for row in _selected(rows, selector)]
    for row in leaders.values():
        problem = row.runs[0].job.problem
        rivals = [r for r in others if id(r) not in leaders and r.runs[0].job.problem == problem]
        if not rivals:
            yield Finding(False, f"{row.label} against {against}", expected, "no such row")
            continue
        rival = min(rivals, key=lambda r: r.median if r.ended else -math.inf)
        passed = row.median * factor < rival.median
        found = f"{_written(row.median)} and {_written(rival.median)}"
        if factor != 1 and row.median < 0:  # as an nll can be
            passed, found = False, f"{found}, which have no ratio; leave out `factor`"
        yield Finding(passed, f"{row.label} against {rival.label}", expected, found)


def _figure(row: Row, name: str) -> float:
    column = column_named(name)
    if column is None:  # `failures`, the one figure that is no column
        return row.failures if row.ended else math.nan
    if name in ("weights", "seconds"):  # as the table shows them
        return getattr(row, name) or math.nan
    higher_is_better = column.traits.worst not in (None, math.inf)
    values = row.values(column, name, -math.inf if higher_is_better else math.inf)
    return math.nan if None in values else statistics.median(np.array(values, float))


def _written(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "nothing" if math.isnan(value) else "diverged"
    return str(value) if isinstance(value, int) else f"{value:.{digits}g}"


def completeness(rows: Sequence[Row]) -> Finding:
    planned, ended = (sum(len(row.runs) for row in rows), sum(len(row.ended) for row in rows))
    return Finding(ended == planned, "finished", counted(planned, "run"), f"{ended:,}")


def parse(block: Any) -> list[Expectation]:
    """Return the block's rules. Anything else is refused, so that a typo cannot pass a check."""
    rules: list[Expectation] = []
    for key, content in _mapping(block, "expect", None).items() if block else ():
        where = f"expect.{key}"
        if key == "seeds":
            rules.append(partial(_check_seeds, _number(content, where)))
        elif key == "order":
            entries = content if isinstance(content, list) else [content]
            rules += [_order(entry, where) for entry in entries]
        elif key == "failures" or ((column := column_named(str(key))) and column.traits.checked):
            for selector, band in _mapping(content, where, None).items():
                limits = _band(band, f"{where}, at {selector}")
                rules.append(partial(_check_band, key, _selector(selector, where), *limits))
        else:
            figures = [name for name, c in COLUMNS.items() if c.traits.checked and "." not in name]
            known = ["seeds", "order", "failures", *figures]
            raise InputError(f"expect: cannot check '{key}'. {suggest(str(key), known)}")
    return rules


def _band(content: Any, where: str) -> tuple[float, float]:
    if not isinstance(content, dict):
        return (_number(content, where),) * 2
    given = _mapping(content, where, ("min", "max", "near", "factor"))
    band = {key: _number(value, where) for key, value in given.items()}
    if set(band) == {"near", "factor"} and band["factor"] >= 1:
        ends = (band["near"] / band["factor"], band["near"] * band["factor"])
        return min(ends), max(ends)
    low, high = band.get("min", -math.inf), band.get("max", math.inf)
    if not set(band) <= {"min", "max"} or low > high:
        raise InputError(
            f"{where}: {content} is not a band. Write a number, {{min: 1e-4, max: 1e-3}} (either "
            "may be left out) or {near: 1e-3, factor: 2}."
        )
    return low, high


def _order(content: Any, where: str) -> Expectation:
    rule = _mapping(content, where, ("better", "worse", "factor"))
    if not rule.get("better"):
        raise InputError(f"{where}: a rule needs `better`, as in {{better: net=modified}}.")

    def selectors(given: Any) -> list[str]:
        return [_selector(s, where) for s in (given if isinstance(given, list) else [given])]

    factor = _number(rule.get("factor", 1), where)
    if factor < 1:
        raise InputError(f"{where}: `factor` is {factor:g}, but must be at least 1.")
    return partial(
        _check_order, selectors(rule["better"]), selectors(rule.get("worse", [])), factor
    )


def _selector(text: Any, where: str) -> str:
    words = str(text).split()
    if not words or (words != ["all"] and not all("=" in word for word in words)):
        raise InputError(
            f"{where}: '{text}' selects no rows. Write settings, as in `net=mlp depth=3`, or `all`."
        )
    return " ".join(words)


def _mapping(content: Any, where: str, known: Sequence[str] | None) -> dict[str, Any]:
    if not isinstance(content, dict) or not content:
        raise InputError(f"{where}: expected `key: value` lines, but found {content!r}.")
    with about(where):
        check_keys(content, known or content)
    return content


def _number(content: Any, where: str) -> float:
    if (found := _FINITE.parse(content)) is None:
        raise InputError(f"{where}: expected a number, but found {content!r}.")
    return float(found)
