"""A worker's part in `solve`: what it reads off the problem, and the verdict on the runs.

The problem is loaded without `exact` and `reference`, and no run's error is read.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pinnsweep.problem import load_problem
from pinnsweep.problem.checks.warnings import wrongly_posed
from pinnsweep.problem.outline import names, unscored
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.scales.frequencies import wavenumbers
from pinnsweep.report.wording import listed, scientific
from pinnsweep.runner.calls import Shortlist, Survey
from pinnsweep.scoring.references import find_solver, solve
from pinnsweep.scoring.references.accuracy import Unsolvable
from pinnsweep.settings.schema import Settings
from pinnsweep.store.records import Record, Store
from pinnsweep.store.sweeps import Answer
from pinnsweep.support.errors import InputError
from pinnsweep.trained import agreement
from pinnsweep.trained.solution import fields_at, rebuild

SATISFIED = 0.01  # the largest residual of equations and conditions that is vouched for
LOPSIDED = 30  # times the best run's residual


def survey(settings: Settings) -> Survey:
    problem = _stated(settings)
    if all(rule.kind == "data" for rule in problem.model.rules):
        raise InputError(
            f"pde={settings.pde} is a plain fit, with no equation to solve. Compare networks on "
            f"its held-out rows, as in: pinnsweep race pde={settings.pde} depth=2,3 width=16,32"
        )
    scaling = settings.problem.get("scaling")
    found = {} if scaling == "none" else wavenumbers(problem.model, problem.scales)
    free = {x: k for x, k in found.items() if not (isinstance(scaling, dict) and x in scaling)}
    doubt, integrable = _doubt(problem), False
    if len(problem.coordinates) == 1:
        try:
            integrable = find_solver(problem.model) is not None
        except Unsolvable as error:
            doubt = doubt or f"a classical integrator fails on it: {error}"
    return Survey(len(problem.coordinates), free, integrable, doubt)


def answer(shortlist: Shortlist) -> Answer:
    """Choose among the stored runs, and judge the choice."""
    store, found = Store(shortlist.outputs), shortlist.survey
    records = [record for run in shortlist.runs if (record := store.get(run))]
    if found.integrable:
        verdict = _by_integrator(records)
    elif rival := next((one for one in records if is_independent(one, records[0])), None):
        verdict = _by_agreement(records[0], rival)
    else:
        verdict = Answer(records[0].run, cause="no second, independent solution checks it")
    if found.doubt:
        return Answer(verdict.run, cause=found.doubt, is_posed=False)
    return verdict


def is_independent(one: Record, other: Record) -> bool:
    return (one.settings.net, one.settings.seed) != (other.settings.net, other.settings.seed)


def _stated(settings: Settings) -> Problem:
    return load_problem(unscored(settings.problem), settings.problem_file)


def _doubt(problem: Problem) -> str:
    for warning in wrongly_posed(problem.model, problem.automatic):
        return f"the problem may be wrongly posed, since {warning.removesuffix('.')}"
    return agreement.obstacle(problem)


def _by_agreement(best: Record, rival: Record) -> Answer:
    quantities: list[str] = []
    with suppress(InputError):
        quantities += names(best.settings.problem.get("score"))
    found, _ = agreement.judge([best, rival], quantities)
    if cause := _misfit(best) or found.cause or _unsatisfied(best) or _undetermined(best, rival):
        return Answer(best.run, rival.run, cause=cause)
    evidence = (
        f"An independent network differs from it by {scientific(found.distance or 0)} of its "
        f"variation, and its residual is {scientific(found.residual or 0)}."
    )
    if best.result.corners or rival.result.corners:
        evidence += (
            " Neither figure shows the error at its singular corners, so the estimate is at least "
            f"{scientific(agreement.BLUNTED)}."
        )
    elif best.result.field_deviations:
        evidence += " The estimate includes the uncertainty that the readings leave."
    elif (found.distance or 0) > LOPSIDED * (found.residual or 0) < (rival.result.residual or 0):
        evidence += " The other's residual is far larger, so the estimate is probably too high."
    return Answer(best.run, rival.run, found.accuracy, evidence)


def _misfit(best: Record) -> str:
    """Return why a solution of the equations is none of the readings, if it is not."""
    result = best.result
    if not result.freedom or result.residual_beyond_noise != result.residual:
        return ""
    if result.chi_square is None:
        return f"it does not fit {listed([*result.correlated], 3)}: the misfit is systematic"
    return (
        "it does not fit the readings within their stated errors: the reduced chi-square is "
        f"{result.chi_square:.3g}. Either the model is wrong, or the errors are too small"
    )


def _unsatisfied(best: Record) -> str:
    """Return why agreement is no evidence: networks smooth a shock or a corner in the same way."""
    result = best.result
    residual = result.residual if result.equation_residual is None else result.equation_residual
    if (residual or 0) <= SATISFIED:
        return ""
    return (
        f"the best solution keeps a residual of {scientific(residual or 0)}, as happens with a "
        "shock, a singular corner or conditions that conflict"
    )


def _undetermined(best: Record, rival: Record) -> str:
    """Return which recovered constant two solutions disagree on, although their fields agree."""
    for name, ours in best.result.unknowns.items():
        if best.result.deviations.get(name) == np.inf:
            return f"the data do not determine {name}"
        theirs, size = rival.result.unknowns[name], _stated(best.settings).scales.sizes[name]
        near = agreement.FAR * max(abs(ours), agreement.FAR * size)
        if not abs(ours - theirs) <= max(near, best.result.deviations.get(name, 0)):
            return (
                f"two independent solutions give {name} = {ours:.4g} and {theirs:.4g}, so the "
                "data may not determine it"
            )
    return ""


def _by_integrator(records: Sequence[Record]) -> Answer:
    """Return the run that is closest to SciPy's solution of the same equations."""
    problem = _stated(records[0].settings)
    points, fields, accuracy = solve("ode", problem.model)
    times, judged = problem.model.domain.array(points), []
    for solution in map(rebuild, records):
        values = fields_at(solution, times)
        judged.append(agreement.agreement([fields, values], [accuracy, 1], problem.scales.sizes))
    distances = np.nan_to_num(np.array([one.distance for one in judged], float), nan=np.inf)
    run, found = records[distances.argmin()].run, judged[distances.argmin()]
    if found.distance is None:
        return Answer(run, cause=found.cause)
    apart = (
        f"differs from a classical integrator's solution by {scientific(found.distance)} of its "
        "variation"
    )
    if found.cause:
        return Answer(run, cause=f"the best network {apart}")
    return Answer(run, error_estimate=found.accuracy, evidence=f"It {apart}.")
