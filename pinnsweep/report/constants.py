"""Recovered constants with their error bars, and what to know before trusting those."""

import math
from collections.abc import Iterable, Iterator, Sequence

from pinnsweep.report import statistics
from pinnsweep.report.comparison import Comparison, Row
from pinnsweep.report.table import Table
from pinnsweep.report.wording import advised, counted, decimal, listed
from pinnsweep.store.result import COLUMNS, UNLIKELY, Result

UNDETERMINED = "undetermined"
STRONG = 0.7  # a correlation that is worth a remark
FITTED = 2.0  # a run has fitted the data if its residual is within this factor of the least
SCATTERED = 2.0  # standard deviations; seeds share their data, so they should agree far better


def plus_minus(value: float, deviation: float | None) -> str:
    """Return text such as `0.05006 ± 0.00061`, rounded at the deviation's second digit."""
    if deviation is None or not (deviation > 0 and math.isfinite(value)):
        return decimal(value, 5)
    if math.isinf(deviation):
        return UNDETERMINED
    last = int(f"{deviation:.1e}".partition("e")[2]) - 1
    exponent = math.floor(math.log10(max(abs(value), deviation)))
    if not -4 < exponent < 6:
        return f"({plus_minus(value / 10.0**exponent, deviation / 10.0**exponent)})e{exponent:+d}"
    value, deviation = round(value, -last) + 0.0, round(deviation, -last)
    return f"{value:.{max(-last, 0)}f} ± {deviation:.{max(-last, 0)}f}"


def add_error_bars(table: Table, comparison: Comparison) -> None:
    """Give the table's constants their deviations, and add the notes and warnings about those."""
    rows, columns = comparison.rows, {c.header: c for c in table.columns if not c.is_setting}
    for name in _names(k for row in rows for result in _trained(row) for k in result.deviations):
        if name in columns:
            values = (row.typical(COLUMNS["unknown."], f"unknown.{name}") for row in rows)
            deviations = (_deviation_in(row, name) for row in rows)
            columns[name].cells = list(map(plus_minus, values, deviations))
    table.notes[:0] = _notes(comparison)
    table.warnings += _warnings(comparison)


def _deviation_in(row: Row, name: str) -> float | None:
    """Return the median of the runs' deviations, which is infinite if any one is."""
    found = [result.deviations[name] for result in _trained(row) if name in result.deviations]
    return None if not found else math.inf if math.inf in found else statistics.median(found)


def _notes(comparison: Comparison) -> Iterator[str]:
    """Yield the noise, the reduced chi-square and the correlations of the best row with any."""
    row = next((r for r in comparison.rows if any(one.freedom for one in _trained(r))), None)
    if row is None:
        return
    results = [result for result in _trained(row) if result.freedom]
    sentences = []
    if any(math.isfinite(_deviation_in(row, name) or 0) for name in results[0].deviations):
        sentences.append("± is one standard deviation.")
    if figures := [result.chi_square for result in results if result.chi_square is not None]:
        sentences.append(
            f"The reduced chi-square is {decimal(statistics.median(figures))}, with "
            f"{_median(result.freedom for result in results):,.0f} degrees of freedom."
        )
    levels = [
        f"{decimal(_median(result.noise.get(name) for result in results), 2)} in {name}"
        for name in results[0].noise
    ]
    if levels:
        sentences.append(
            f"The misfit puts the noise at {listed(levels, 6)}, taken as equal for all rows."
        )
    for name, axes in results[0].correlated.items():
        sentences.append(
            f"The misfit of {name} is correlated along {listed(axes, 6)}, as with a drift or a "
            "wrong model, and the error bars are widened to allow for that."
        )
    for pair in results[0].correlations:
        correlation = _median(result.correlations.get(pair) for result in results)
        if abs(correlation) >= STRONG and all(
            math.isfinite(_deviation_in(row, name) or 0) for name in pair.split()
        ):
            digits = 2 + (abs(correlation) >= 0.995)
            sentences.append(
                f"{listed(pair.split())} are strongly correlated ({correlation:+.{digits}f})."
            )
    if sentences:
        facts = f"For {row.label}: " * (len(comparison.rows) > 1) + " ".join(sentences)
        yield advised(facts, "Give the data an 'error:' if it is known." if levels else "")


def _warnings(comparison: Comparison) -> Iterator[str]:
    results = [result for row in comparison.rows for result in _trained(row)]
    if spent := [result for result in results if result.freedom == 0]:
        yield advised(
            f"{counted(len(spent), 'run')} fitted every reading, so the misfit says nothing of the "
            "noise, and there are no error bars.",
            "Give the data an 'error:', or add readings.",
        )
    results = [result for result in results if result.freedom != 0]
    # A run that is far from fitting the data cannot tell what they determine.
    closest = min((result.residual or math.inf for result in results), default=0)
    fits = [r for r in results if (r.residual or math.inf) <= FITTED * closest]
    if flat := _names(k for r in fits for k, std in r.deviations.items() if math.isinf(std)):
        yield advised(
            f"The data do not determine {listed(flat, 9)}: far other values fit them as well.",
            f"Add readings of another kind{', or fix one of them' * (len(flat) > 1)}.",
        )
    if moving := _names(name for result in results for name in result.unsettled):
        yield advised(
            f"Further training would move {listed(moving, 9)} by more than the noise does, and "
            "that distance is part of the error bar.",
            "Use optimizer=auto, and let it end by itself.",
        )
    best = _trained(comparison.best)
    yield from _misfit(best)
    if scattered := [
        k for k in _names(k for r in best for k in r.deviations) if _scatters(best, k)
    ]:
        yield (
            f"The seeds of {comparison.best.label} disagree on {listed(scattered, 9)} by more than "
            "their error bars. Some have found another minimum, so trust none of the bars yet."
        )


def _misfit(results: Sequence[Result]) -> Iterator[str]:
    figure = _median(result.chi_square for result in results)
    if math.isnan(figure):
        return
    distance = _median(result.chi_square_excess for result in results)
    if distance > UNLIKELY:
        yield (
            f"A reduced chi-square of {decimal(figure)} is too high for chance. The stated errors "
            "are too small, or the model does not fit the data, so the error bars are too narrow."
        )
    elif distance < -UNLIKELY:
        yield (
            f"A reduced chi-square of {decimal(figure)} is too low for chance. The stated errors "
            "are probably too large, and so are the error bars."
        )


def _scatters(results: Sequence[Result], name: str) -> bool:
    pairs = [(r.unknowns[name], r.deviations[name]) for r in results if name in r.deviations]
    lows, highs = ([v + side * SCATTERED / 2 * std for v, std in pairs] for side in (-1, 1))
    return max(lows) > min(highs)


def _trained(row: Row) -> list[Result]:
    return [run.result for run in row.ended if run.result and run.status == "ok"]


def _median(values: Iterable[float | None]) -> float:
    return statistics.median([value for value in values if value is not None])


def _names(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
