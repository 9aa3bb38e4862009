"""What to know when reading a table (notes), and reasons to distrust it (warnings)."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from pinnsweep.report import advice, statistics, timing
from pinnsweep.report.comparison import (
    ERROR,
    LOSS,
    NLL,
    RESIDUAL,
    TRAINING_NLL,
    Comparison,
    Row,
)
from pinnsweep.report.wording import advised, counted, decimal, listed, scientific
from pinnsweep.scoring.verdict import TRUSTED, distances
from pinnsweep.store.result import FAILED_ERROR, FAILED_RESIDUAL
from pinnsweep.store.stop_reasons import StopReason

TIED, PARETO, ELSEWHERE = "=", "*", "?"

SMALL_RESIDUAL = 1e-2
# Under Adam, seeds of well-posed problems differ by up to 6 times their residual, and those of a
# problem that lacks a condition by about 80 times or more.
DISAGREEMENT_PER_RESIDUAL = 30
MANY_MORE_WEIGHTS = 1.5

RANKED_BY = {
    RESIDUAL: "With no exact solution or reference, the rows are ranked by residual, which is not "
    "the error. A run that has not failed may still be wrong.",
    NLL: "The rows are ranked by nll, the negative log-likelihood of the held-out data.",
    TRAINING_NLL: advised(
        "No rows are held out, so this ranking rewards overfitting.",
        "Add 'holdout: 0.2' to the data.",
    ),
    LOSS: "There is no reference and no held-out data, so the rows are ranked by training loss.",
}


def timed_elsewhere(comparison: Comparison, row: Row) -> bool:
    return not math.isnan(row.seconds) and row.timed_on[0] != comparison.hardware


def notes(comparison: Comparison) -> Iterator[str]:
    rows, results, noun = comparison.rows, comparison.results, comparison.measure.noun
    if any(row.tied for row in rows):
        yield f"{TIED} cannot be told from the best (rank tests at 5%, with Holm's correction)"
    if any(row.pareto for row in rows):
        yield f"{PARETO} on the Pareto front: clearly faster than every row with a lower {noun}"
    if others := sorted({row.timed_on[0] for row in rows if timed_elsewhere(comparison, row)}):
        yield f"{ELSEWHERE} timed on {listed(others)}, so not comparable with the other times"
    if any(row.failures for row in rows) and (limit := _failure_limit(comparison)):
        yield f"A run has failed if it diverged, or if {limit}."
    if comparison.measure in RANKED_BY:
        yield RANKED_BY[comparison.measure]
    if comparison.measure.column == "rel_l2":
        if absolute := sorted({name for result in results for name in result.absolute}):
            yield f"The reference of {listed(absolute, 9)} is zero, so its error is absolute."
        if any(len(result.field_errors) > 1 for result in results):
            yield "A run's error is that of its worst field."
    yield from _estimate_notes(comparison)
    yield from _timing_notes(comparison)
    yield from _ending_notes(comparison)


def _failure_limit(comparison: Comparison) -> str | None:
    if any(result.centered_l2 is not None for result in comparison.results):
        return f"its error is over {FAILED_ERROR} of the reference's variation (centered_l2)"
    if comparison.measure is RESIDUAL:
        return (
            f"its residual is over {FAILED_RESIDUAL}, or a Gauss-Newton step shows it to be wrong"
        )
    return f"its error is over {FAILED_ERROR}" if comparison.measure is ERROR else None


def _estimate_notes(comparison: Comparison) -> Iterator[str]:
    local = [run for run in comparison.runs if run.is_local and run.status == "ok"]
    if estimates := sorted(e for run in local if (e := run.error_estimate) is not None):
        span = " to ".join(dict.fromkeys(map(scientific, (estimates[0], estimates[-1]))))
        yield f"Local networks estimate their error at {span} of the variation (error_estimate)."
    results = (run.result for run in local if run.result)
    refined = (result for result in results if not result.ended_by(StopReason.FIXED_GRID))
    if early := sum(not result.refinement_errors for result in refined):
        yield (
            f"{counted(early, 'run')} of local networks ended too early for an estimate, and may "
            "not have reached the end of t or the full load."
        )


def _timing_notes(comparison: Comparison) -> Iterator[str]:
    timed = [result for row in comparison.rows for result in row.timed]
    if shares := [timing.core_share(result) for result in timed if timing.is_disturbed(result)]:
        yield advised(
            f"Timings were disturbed: {len(shares):,} of {counted(len(timed), 'run')} waited for a "
            f"processor, and had as little as {min(shares):.0%} of one, so s/run is too high.",
            "Compare cpu_seconds in results.csv, or repeat with cache=false on a quiet machine.",
        )
    if len({run.hardware for run in comparison.runs if run.status == "ok"}) > 1:
        yield f"Times are not averaged across machines. Unmarked ones: {comparison.hardware}."
    if stacks := [result.stack for result in comparison.results if result.stack > 1]:
        yield (
            f"{counted(len(stacks), 'run')} trained in stacks of up to {max(stacks)}, whose runs "
            "share the stack's time equally."
        )


def _ending_notes(comparison: Comparison) -> Iterator[str]:
    if steps := sorted(r.steps for r in comparison.results if r.status == "diverged"):
        when = f"step {steps[0]}" if steps[0] == steps[-1] else f"steps {steps[0]} to {steps[-1]}"
        yield f"{counted(len(steps), 'run')} diverged, at {when}. A diverged run ranks worst."
    overfitting = f"; {StopReason.OVERFITTING}"  # it has a warning of its own
    ended = (r.stopped.removesuffix(overfitting) for r in comparison.results if r.status == "ok")
    planned = (StopReason.FINISHED, StopReason.FIXED_GRID)
    reasons = Counter(reason for reason in ended if reason not in planned)
    for reason, number in reasons.most_common(3):
        yield f"{counted(number, 'run')} stopped early: {reason}."
    if rest := sum(number for _, number in reasons.most_common()[3:]):
        yield f"{counted(rest, 'run')} stopped early for other reasons; results.csv has each."


def warnings(comparison: Comparison) -> Iterator[str]:
    checks = (_crashes, _unsolved, _overfitting, _corners, _ambiguity, _reference_limit)
    for check in (*checks, _size_advantage):
        if warning := check(comparison):
            yield warning


def _crashes(comparison: Comparison) -> str | None:
    crashed = [run for run in comparison.runs if run.status == "error"]
    record = crashed[0].record() if crashed else None
    if record is None:
        return None
    return advised(
        f"{counted(len(crashed), 'run')} crashed ({record.result.stopped}).",
        f"See {record.folder / 'traceback.txt'}",
    )


def _unsolved(comparison: Comparison) -> str | None:
    rows = [row for row in comparison.rows if row.ended]
    if not all(row.failed for row in rows):
        return None
    if not math.isfinite(comparison.best.median):  # the verdict has the advice
        return None
    trained = [run for row in rows for run in row.ended if run.status == "ok"]
    remedy = advice.for_failure(trained)
    if all(run.result and run.result.overfits for run in trained):
        remedy = ""  # the next warning has it
    opening = "Most runs of every row have failed, so nothing here solves the problem yet."
    return advised(opening, remedy)


def _overfitting(comparison: Comparison) -> str | None:
    found = [
        (row, run, run.result)
        for row in comparison.rows
        for run in row.ended
        if run.result and run.result.overfits
    ]
    if not found:
        return None
    labels = list(dict.fromkeys(row.label for row, _, _ in found))
    worst = max((result for _, _, result in found), key=lambda result: result.residual or 0)
    return advised(
        f"{counted(len(found), 'run')} of {listed(labels)} ended in overfitting. "
        f"{'At worst, the' if len(found) > 1 else 'The'} loss fell to "
        f"{scientific(worst.loss or 0)} on the training points, but the residual on fresh ones is "
        f"{scientific(worst.residual or 0)}.",
        advice.for_overfitting([run for _, run, _ in found]),
    )


def _corners(comparison: Comparison) -> str | None:
    if number := sum(bool(run.result and run.result.corners) for run in comparison.runs):
        return (
            f"{counted(number, 'run')} met a singular corner, and counted the residual near it "
            "for less. Do not trust derivatives there, such as stresses and fluxes."
        )
    return None


def _ambiguity(comparison: Comparison) -> str | None:
    for row in comparison.rows:
        solved = [
            ({**(run.fingerprint or {}), **_unknowns(result.unknowns)}, result)
            for run in row.ended
            if (result := run.result) and run.status == "ok" and not run.is_fit
            if result.residual is not None and result.residual < SMALL_RESIDUAL
        ]
        if len(solved) < 2:
            continue
        residual = statistics.median([result.residual or 0 for _, result in solved])
        allowed = max(TRUSTED, DISAGREEMENT_PER_RESIDUAL * residual)
        for name in solved[0][0]:
            solutions = [values.get(name, ()) for values, _ in solved]
            if name in solved[0][1].absolute or len(set(map(len, solutions))) > 1:
                continue
            # One stray seed among many is not counted.
            centre = {name: np.median(np.array(solutions), axis=0)}
            spread = statistics.median(
                [distances(centre, {name: np.array(s)})[name] for s in solutions]
            )
            if spread > allowed:
                cause = (
                    "The data may not determine it. Add readings, or fix another unknown."
                    if name in solved[0][1].unknowns
                    else "The problem may lack a condition, and so have more than one solution."
                )
                return advised(
                    f"The seeds of {row.label} reach a small residual ({scientific(residual)}) yet "
                    f"disagree on {name} by {spread:.0%}.",
                    cause,
                )
    return None


def _unknowns(values: dict[str, float]) -> dict[str, np.ndarray]:
    return {name: np.array([value], float) for name, value in values.items()}


def _reference_limit(comparison: Comparison) -> str | None:
    reached = [row.label for row in comparison.at_reference_limit]
    if not reached:
        return None
    return (
        f"The errors of {listed(reached)} reach the reference's own accuracy of about "
        f"{scientific(comparison.reference_accuracy)}. Differences at that level say nothing about "
        "the networks."
    )


def _size_advantage(comparison: Comparison) -> str | None:
    best = comparison.best
    others = [row.weights for row in comparison.rows[1:] if row.weights]
    if not others or not best.weights or math.isinf(best.median) or best.weights <= others[0]:
        return None
    if any(run.is_local for run in best.ended):  # their width does not set their size
        return None
    ratio = best.weights / statistics.median(others)
    if ratio < MANY_MORE_WEIGHTS:
        return None
    return advised(
        f"{best.label} leads with {decimal(ratio, 2)} times the weights of a typical rival.",
        f"To compare at equal size, set budget={best.weights} in place of the widths.",
    )
