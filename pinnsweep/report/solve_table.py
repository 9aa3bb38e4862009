"""A solve's table: each network that was tried, then the answer and how far to trust it."""

import math
import shlex
from collections.abc import Callable, Iterator, Sequence

from pinnsweep.report import constants, labels
from pinnsweep.report.comparison import Comparison
from pinnsweep.report.conclusion import Conclusion, command_line, commands, key_of
from pinnsweep.report.quantities import stated
from pinnsweep.report.runs import Run
from pinnsweep.report.table import Column, Table
from pinnsweep.report.wording import MISSING, counted, listed, scientific
from pinnsweep.store.result import Result
from pinnsweep.store.sweeps import TIME_LIMIT, Answer, Sweep

CUT = "*"
MOST_FIELDS = 6  # that the conclusion names; results.csv has all
UNDERESTIMATE = 10  # times the estimate, for a true error to be worth a warning
_USUAL = {"activation": "tanh", "embedding": "none", "adaptive": False}


def solve_table(comparison: Comparison, sweep: Sweep) -> Table:
    """Return a solve's table. This sorts the rows in the solve's order, not by their true error."""
    order = {job.run: position for position, job in enumerate(sweep.jobs)}
    comparison.rows.sort(key=lambda row: min(order[run.job.run] for run in row.runs))
    runs = sorted(comparison.runs, key=lambda run: order[run.job.run])
    answer = next((one for one in sweep.answers if one.problem == runs[0].job.problem), None)
    names = _names(runs, [*sweep.swept, *comparison.settings])
    for position, run in enumerate(runs):
        if answer and run.job.run in answer.others:
            names[position] = f"{names[0]}, from another start"
    marks = [CUT * bool(run.job.keys.get("max_seconds")) for run in runs]

    def cells(write: Callable[[Result], str]) -> list[str]:
        return [write(run.result) if run.result and run.ended else MISSING for run in runs]

    windows = cells(lambda result: str(result.windows or 1))
    columns = [
        Column("network", names, is_setting=True),
        Column("weights", cells(lambda result: str(result.weights))),
        *([Column("windows", windows)] if set(windows) - {"1", MISSING} else []),
        Column("seconds", cells(lambda result: f"{result.seconds:.1f}"), marks=marks),
        Column("residual", cells(lambda result: _figure(result, result.residual_beyond_noise))),
    ]
    if answer and answer.error_estimate is not None:
        estimates = [scientific(answer.error_estimate), *[MISSING] * (len(runs) - 1)]
        columns.append(Column("estimate", estimates))
    if any(run.result and run.result.rel_l2 is not None for run in runs):
        columns.append(Column("true error", cells(lambda result: _figure(result, _true(result)))))
    return Table(
        f"{comparison.title}: the best solution in the time given",
        f"{counted(len(runs), 'network')} tried",
        columns,
        _conclusion(answer, runs[0], names[0], sweep),
        list(_notes(columns, any(marks))),
        list(_warnings(runs[0])),
        has_winner=bool(answer and not answer.cause),
    )


def _true(result: Result) -> float | None:
    return result.rel_l2 if result.centered_l2 is None else result.centered_l2


def _figure(result: Result, value: float | None) -> str:
    return scientific(math.inf if result.status != "ok" else math.nan if value is None else value)


def _names(runs: Sequence[Run], varying: Sequence[str]) -> list[str]:
    """Return short names such as `mlp 3x22 sin`, with any further keys that tell them apart."""
    rows = [run.job.keys for run in runs]
    names = [
        "local"
        if keys["net"] == "local"
        else " ".join([keys["net"], labels.value(keys, "shape"), *_traits(keys)]).replace("  ", " ")
        for keys in rows
    ]
    for key in dict.fromkeys([*varying, "seed", "tolerance"]):
        longer = [
            f"{name} {labels.label(keys, [key])}".rstrip() if names.count(name) > 1 else name
            for name, keys in zip(names, rows, strict=True)
        ]
        if key != "max_seconds" and len(set(longer)) > len(set(names)):
            names = longer
    return names


def _traits(keys: labels.Keys) -> Iterator[str]:
    for key, usual in _USUAL.items():
        if keys.get(key) not in (None, usual):
            yield key if keys[key] is True else keys[key]


def _notes(columns: Sequence[Column], is_cut: bool) -> Iterator[str]:
    if is_cut:
        yield f"{CUT} stopped by the clock, before its own end"
    if columns[-1].header in ("estimate", "true error"):
        yield "Errors are those of the worst field, over its variation."
    if columns[-1].header == "true error":
        yield "The true error is only shown: neither the choice nor the estimate reads it."


def _warnings(best: Run) -> Iterator[str]:
    result, estimate = best.result, best.error_estimate
    if result is None or result.rel_l2 is None or estimate is None:
        return
    centering = (_true(result) or 0) / (result.rel_l2 or 1)
    if (_true(result) or 0) > UNDERESTIMATE * max(
        estimate, centering * (result.reference_accuracy or 0)
    ):
        yield (
            f"The true error is over {UNDERESTIMATE} times the estimate. Either the reference "
            "is not that accurate, or it solves another problem, or the estimate is too low."
        )


def _conclusion(answer: Answer | None, best: Run, name: str, sweep: Sweep) -> Conclusion:
    if answer is None:
        return Conclusion(
            "The solve was interrupted, and has no answer.", "To go on:", commands([sweep])
        )
    if answer.cause:
        finding = f"Cannot vouch for any solution: {answer.cause}."
        if answer.more_time:
            typed = [w.partition("=")[2] for w in sweep.command if key_of(w) == "time_limit"]
            needed = answer.more_time * float(typed[-1] if typed else TIME_LIMIT)
            digit = 10 ** math.floor(math.log10(needed))
            longer = labels.written(float(math.ceil(needed / digit) * digit))
            invitation = f"At the rate that it was gaining, about {longer} s would do:"
            return Conclusion(finding, invitation, commands([sweep], time_limit=longer))
        if not answer.run:
            return Conclusion(finding)
        return Conclusion(
            finding, "To look at the unverified first row:", [_predict(answer, sweep)]
        )
    assert best.result is not None and answer.error_estimate is not None
    result = best.result
    windows = f" in {result.windows} time windows" if (result.windows or 1) > 1 else ""
    true = "" if (error := _true(result)) is None else f" (true error {scientific(error)})"
    sentences = [
        f"{name} solves it{windows}, with an estimated error of "
        f"{scientific(answer.error_estimate)}{true}."
    ]
    fields = [
        f"{key} to about {error:.1g} ({share:.0e} of its variation)".replace("e-0", "e-")
        for (key, error), share in zip(answer.errors.items(), answer.shares.values(), strict=True)
        if key not in result.unknowns
    ]
    found = [
        f"{key} = {constants.plus_minus(value, result.deviations.get(key))}"
        for key, value in result.unknowns.items()
    ]
    found += stated(result)
    sentences += [f"That is {listed(fields, MOST_FIELDS)}."] * bool(fields) + [answer.evidence]
    sentences += [f"It gives {listed(found, len(found))}."] * bool(found)
    if others := [f"run {run}, {words}" for run, words in answer.others.items()]:
        sentences.append(f"Other starts found {counted(len(others), 'other solution')}: ")
        sentences[-1] += f"{'; '.join(others)}."
    return Conclusion(
        " ".join(sentences),
        f"To use run {answer.run}, and to train it again:",
        [_predict(answer, sweep), command_line(answer.command)],
    )


def _predict(answer: Answer, sweep: Sweep) -> str:
    where = "" if sweep.store.is_default else f" outputs={shlex.quote(str(sweep.store.root))}"
    return f"pinnsweep predict {answer.run} POINTS.csv{where}"
