"""How far to trust a solution that has no reference: its distance from an independent one.

The distance misses an error that both share, which shows as a residual. So both must be small.
`exact` and `reference` are never read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pinnsweep.formulas.tape import Points
from pinnsweep.problem import load_problem
from pinnsweep.problem.checks.warnings import wrongly_posed
from pinnsweep.problem.corners import off_corners
from pinnsweep.problem.outline import unscored
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.validation import holds
from pinnsweep.scoring import truth_of
from pinnsweep.store.records import Record
from pinnsweep.trained.peaks import residuals_at_peaks
from pinnsweep.trained.solution import fields_at, rebuild

FAR = 0.03  # the largest distance, over the variation, at which two solutions agree
LARGE = 0.03  # the largest residual that a solution may keep
# The least error that is claimed with singular corners. All networks round those alike, and the
# weighted residual hides it: errors from 7e-4 to 1.5e-2 came with residuals up to 40 times smaller.
BLUNTED = 0.01
FLAT = 1e-5  # a field that varies by less than this share of its scale is a constant


@dataclass(frozen=True)
class Agreement:
    """Either `accuracy` is set, or `cause` says why neither solution can be trusted."""

    cause: str = ""
    accuracy: float | None = None  # the estimated `rel_l2` of the better solution
    centered: float | None = None  # and its `centered_l2`
    distance: float | None = None  # over the variation, in the worst field
    residual: float | None = None  # of the better solution
    better: int = 0  # the position of the solution with the lower residual
    values: Points = field(default_factory=dict)  # its values, without fields that are zero


def agreement(
    solutions: Sequence[Points],
    residuals: Sequence[float],
    scales: Mapping[str, float],
    deviations: Mapping[str, float] | None = None,
) -> Agreement:
    """Judge two solutions by their values at the same points, and their residuals.

    Noisy readings leave fields with `deviations`, which add to the error and excuse a distance.
    """
    noise = [0.0]
    better = int(np.argmin(np.nan_to_num(residuals, nan=np.inf)))
    residual, distances, spreads = float(residuals[better]), {}, {}
    for name, values in solutions[better].items():
        other, known = solutions[1 - better][name], np.isfinite(values)
        size, variation, apart = map(
            _rms, (values[known], values[known] - values[known].mean(), (values - other)[known])
        )
        if max(size, apart) < FLAT * scales.get(name, 0):
            continue  # zero, up to noise that would score runs at random
        if max(variation, apart) < FLAT * scales.get(name, 0):
            variation = size
        if (deviation := (deviations or {}).get(name)) is not None:
            if deviation > max(size, scales.get(name, 0)):
                return Agreement(f"the data do not determine {name}", better=better)
            noise.append(deviation / (size or 1))
            apart = apart if apart > deviation else min(apart, FAR * variation)
        distances[name], spreads[name] = apart / (variation or np.nan), variation / (size or 1)
    if not distances:
        return Agreement("both solutions are zero", residual=residual, better=better)
    worst = list(distances)[np.argmax(list(distances.values()))]  # NaN is the worst
    distance, cause = distances[worst], ""
    if not residual <= LARGE:
        cause = (
            f"two independent solutions both keep a residual of {residual:.1e} or more, as "
            "happens with a shock, a singular corner, a narrow source, noisy data or conditions "
            "that conflict"
        )
    elif not distance <= FAR:
        cause = (
            f"two independent solutions differ in {worst} by {distance:.0%} of its variation, so "
            "one has not converged, or the problem has more than one solution"
        )
    if cause:
        return Agreement(cause, distance=distance, residual=residual, better=better)
    centered = max(distance, residual)
    kept = {name: solutions[better][name] for name in distances}
    accuracy = max(centered * max(spreads.values()), *noise)
    return Agreement("", accuracy, centered, distance, residual, better, kept)


def obstacle(problem: Problem) -> str:
    """Return why no agreement of two solutions would be evidence here, or else nothing."""
    if all(rule.kind == "data" for rule in problem.model.rules):
        return "a plain fit has no equation to solve; score it on held-out rows"
    if not problem.least_squares:
        return "its data have a likelihood that is not a sum of squares"
    if wrongly_posed(problem.model, problem.automatic):
        return "the problem may be wrongly posed, as its warning says"
    return ""


def judge(records: Sequence[Record], quantities: Sequence[str] = ()) -> tuple[Agreement, Points]:
    """Judge two stored runs of one problem, in its fields and these defined quantities.

    Also return the points at which they were compared, which are those that score `exact`.
    """
    residuals = [r.result.residual_beyond_noise for r in records if r.result.status == "ok"]
    if len(residuals) < 2 or None in residuals:
        return Agreement("one of two independent solutions diverged"), {}
    settings = records[0].settings
    problem = load_problem(unscored(settings.problem), settings.problem_file)
    model, points, solutions = problem.model, truth_of(problem).points, []
    names = [name for name in model.quantities if name in (*model.fields, *quantities)]
    networks = [rebuild(record) for record in records]
    is_blunted = any(record.result.corners for record in records)
    # On a corner where its boundary value jumps, a solution has no value to compare.
    counts = off_corners(model, points) if is_blunted else True
    for solution in networks:
        found = fields_at(solution, model.domain.array(points))
        solutions.append(
            {k: np.where(holds(k, points, model) & counts, found[k], np.nan) for k in names}
        )
    worst = np.maximum(np.array(residuals, float), residuals_at_peaks(problem, networks))
    deviations = records[0].result.field_deviations
    judged = agreement(solutions, worst.tolist(), problem.scales.sizes, deviations)
    if judged.accuracy is not None and is_blunted:
        accuracy, centered = max(judged.accuracy, BLUNTED), max(judged.centered or 0, BLUNTED)
        judged = replace(judged, accuracy=accuracy, centered=centered)
    return judged, points


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
