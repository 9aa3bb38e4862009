"""A worker's part in `solve`: the survey of the problem, and the verdicts on the runs.

The problem is loaded without `exact` and `reference`, and no run's true error is read.
"""

from math import inf, log2

import numpy as np

from pinnsweep.formulas.events import stopping_times
from pinnsweep.local.equations import obstacle as local_obstacle
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.scales.frequencies import wavenumbers
from pinnsweep.problem.scales.nonlinearity import nonlinear_sizes
from pinnsweep.runner.calls import Examination, Survey
from pinnsweep.scoring.references import find_solver
from pinnsweep.scoring.references.accuracy import Unsolvable
from pinnsweep.scoring.verdict import TRUSTED
from pinnsweep.settings.schema import Settings
from pinnsweep.store.records import Record, Store
from pinnsweep.store.sweeps import Answer
from pinnsweep.support.errors import InputError
from pinnsweep.trained.evidence import obstacle, stated, verdict_on

MOST_STOPS = 200  # an integrator restarts at each jump in a formula, and more would take too long
# Other initial guesses, in units of the size at which a field acts nonlinearly.
STARTS = (2, -2, 4, -4)
MOST_TIME = 100  # more time is suggested only if less than so many times as much would do


def survey(settings: Settings) -> Survey:
    problem = stated(settings)
    model, scaling = problem.model, settings.problem.get("scaling")
    has_data = [rule.kind == "data" for rule in model.rules]
    if all(has_data):
        raise InputError(
            f"pde={settings.pde} is a plain fit, with no equation to solve. Compare networks on "
            f"its held-out rows, as in: pinnsweep race pde={settings.pde} depth=2,3 width=16,32"
        )
    found = {} if scaling == "none" else wavenumbers(model, problem.scales)
    free = {x: k for x, k in found.items() if not (isinstance(scaling, dict) and x in scaling)}
    doubt, integrable = obstacle(problem), False
    if len(problem.coordinates) == 1 and _has_few_stops(problem):
        try:
            integrable = find_solver(model) is not None
        except Unsolvable as error:
            doubt = doubt or f"a classical integrator fails on it: {error}"
    is_steady = problem.time is None and not (integrable or any(has_data) or scaling == "none")
    sizes = nonlinear_sizes(model, problem.scales) if is_steady else {}
    starts = [
        {k: (problem.scales.offsets.get(k, 0) + times * size, size) for k, size in sizes.items()}
        for times in STARTS * bool(sizes)
    ]
    suits_local = not local_obstacle(problem)
    return Survey(len(problem.coordinates), free, integrable, doubt, suits_local, starts)


def judge(examination: Examination) -> Answer:
    run, found = examination.run, examination.survey
    if found.doubt:
        return Answer(run, cause=found.doubt, is_posed=False)
    record = Store(examination.outputs).get(run)
    assert record is not None
    verdict = verdict_on(record, found.integrable, examination.quantities)
    estimate = None if verdict.cause else verdict.error
    more_time = _more_time(record, verdict.error) if verdict.cause else None
    return Answer(run, estimate, **vars(verdict), more_time=more_time)


def _has_few_stops(problem: Problem) -> bool:
    (name, span), rules = *problem.model.domain.bounds.items(), problem.model.rules
    try:
        return len(stopping_times([r.residual for r in rules], name, span, 0)[0]) <= MOST_STOPS
    except InputError:
        return False


def _more_time(record: Record, error: float) -> float | None:
    """Return how many times as long the run would need, if it went on as in its second half."""
    history = record.artifacts("history").history
    if len(seconds := history.get("seconds", np.empty(0))) < 2 or error == inf:
        return None
    figures = history["estimate"] if "estimate" in history else np.sqrt(abs(history["loss"]))
    before = np.fmin.reduce(figures[seconds <= max(seconds[-1] / 2, seconds[0])])
    order = log2(before / figures[-1]) if 0 < figures[-1] < before < inf else 0.0
    doublings = log2(max(3 * error / TRUSTED, 2)) / order if order else inf
    return 2 ** max(doublings, 1) if doublings < log2(MOST_TIME) else None
