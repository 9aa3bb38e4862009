"""Gathers the evidence on a stored run, and judges it. The problem is read without its truth."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.linalg import LinAlgError
from sympy import Symbol

from pinnsweep.formulas.tape import Points, count
from pinnsweep.local.amplification import probes
from pinnsweep.local.correction import correction, enrichment
from pinnsweep.local.equations import MOST_COORDINATES, Formulation
from pinnsweep.local.equations import obstacle as local_obstacle
from pinnsweep.nets.local import Local
from pinnsweep.problem import load_problem, windows
from pinnsweep.problem.autograd import input_derivatives
from pinnsweep.problem.checks.warnings import wrongly_posed
from pinnsweep.problem.outline import names, unscored
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.terms import Derivative
from pinnsweep.problem.validation import rms
from pinnsweep.scoring.linearised import Linearisation
from pinnsweep.scoring.polynomials import Polynomials
from pinnsweep.scoring.references import solve
from pinnsweep.scoring.separable import separable_probes
from pinnsweep.scoring.specimen import Specimen
from pinnsweep.scoring.tangents import Tangents
from pinnsweep.scoring.verdict import (
    CONFLICT,
    SINGULAR,
    Findings,
    Method,
    Probe,
    Spot,
    Verdict,
    is_settled,
    judge,
)
from pinnsweep.settings.schema import Settings
from pinnsweep.store.records import Record
from pinnsweep.store.result import FAILED_ERROR, Result
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.support.errors import InputError
from pinnsweep.trained.solution import Solution, fields_at, rebuild
from pinnsweep.training.run import one_thread

# Local networks with so many weights take about a second: solved at once, and marched.
SMALL, SMALL_MARCH = 8000, 20_000
SOLVED = 1e-3  # below this residual or error, a linearisation about the solution is reliable
FUNCTIONS, POINTS = 800, 3072  # the size of the global basis, and its collocation points
BOXES = 100  # the net residual is taken on so many of the smallest boxes, and on as many others
QUICK = 150, 600, 4  # the same three, for each run of a sweep
DOUBTFUL = 2.5  # the rise of the amplification, in that small basis, that calls for the verdict

_posed: WeakKeyDictionary[Problem, bool] = WeakKeyDictionary()


def stated(settings: Settings) -> Problem:
    return load_problem(unscored(settings.problem), settings.problem_file)


def scored_names(settings: Settings) -> list[str]:
    with suppress(InputError):  # loading the problem refuses it, in its own words
        return list(map(str, names(settings.problem.get("score"))))
    return []


def obstacle(problem: Problem) -> str:
    """Return why no solution could be vouched for, as far as the problem's text shows."""
    if all(rule.kind == "data" for rule in problem.model.rules):
        return "a plain fit has no equation to solve; score it on held-out rows"
    if not problem.least_squares:
        return "its data have a likelihood that is not a sum of squares"
    for warning in wrongly_posed(problem.model, problem.automatic):
        return f"the problem may be wrongly posed, since {warning.removesuffix('.')}"
    return ""


def verdict_on(record: Record, integrable: bool = False, quantities: Sequence[str] = ()) -> Verdict:
    """Judge a run. `integrable` says that a classical integrator solves its problem."""
    result = record.result
    if result.status != "ok":
        return Verdict("the best solution diverged")
    problem, solution = stated(record.settings), rebuild(record)
    if result.ended_by(StopReason.STALLED):
        return _stalled(problem, solution)
    typed = (*quantities, *scored_names(record.settings))
    quantities = [k for name in typed for k in problem.model.layouts.get(name, {"": name}).values()]
    with one_thread():
        if integrable and set(quantities) <= set(problem.model.fields):
            return judge(_by_integrator(problem, solution))
        network = partial(_derivatives, solution)
        specimen = Specimen(problem, network, solution.tail.numpy(), quantities, POINTS)
        evidence = _evidence(specimen, record, solution.network)
    noise = {**evidence.noise, **result.field_deviations, **result.deviations}
    is_conclusive = _is_conclusive(specimen, result)
    verdict = judge(replace(evidence, noise=noise, is_conclusive=is_conclusive))
    return replace(verdict, cause=_misfit(result) or verdict.cause) if verdict.is_posed else verdict


def is_refuted(record: Record) -> bool:
    """Return whether the problem is wrongly posed, or the run is far from its solution.

    A small basis, which takes little time, measures the run's error. If it leaves any doubt about
    the problem, the verdict decides, once for all of the problem's runs.
    """
    problem, solution, result = stated(record.settings), rebuild(record), record.result
    if problem.encoding or not problem.least_squares:
        return False
    if wrongly_posed(problem.model, problem.automatic) or result.ended_by(StopReason.STALLED):
        return True
    functions, points, boxes = QUICK
    with one_thread():
        network = partial(_derivatives, solution)
        specimen = Specimen(problem, network, solution.tail.numpy(), (), points)
        linearisation = Linearisation(specimen, Polynomials(specimen, functions))
        evidence, conflict = linearisation.evidence(narrow=False), 0.0
        if isinstance(solution.network, Local):
            conflict, _ = linearisation.imbalance(*solution.network.boxes(), boxes)
    is_rising = evidence.amplifications[-1] > min(DOUBTFUL * min(evidence.amplifications), SINGULAR)
    if (is_rising or conflict > CONFLICT) and _is_conclusive(specimen, result):
        if problem not in _posed:
            _posed[problem] = verdict_on(record).is_posed
        if not _posed[problem]:
            return True
    if result.refinement_errors:
        evidence = _with_refinement(evidence, result, specimen)
    unbounded = dict.fromkeys(evidence.values, 0.0)  # only what is measured counts against it
    measured = replace(evidence, unresolved=unbounded, amplifications=(), conflict=0.0)
    return judge(measured).error > FAILED_ERROR


def _is_conclusive(specimen: Specimen, result: Result) -> bool:
    """Return whether the linearisation about this run is that about a solution.

    A small residual is enough, since refinements may wander among many solutions.
    """
    own = (error for name, error in result.refinement_errors.items() if name in specimen.values)
    is_solved = min(max(own, default=inf), result.residual or inf) < SOLVED
    return is_solved or Formulation(specimen.problem).is_linear


def _stalled(problem: Problem, solution: Solution) -> Verdict:
    """Return the verdict on a march that stalled. Its smallest box shows where."""
    assert isinstance(solution.network, Local)
    domain, (centres, halves) = problem.model.domain, solution.network.boxes()
    inputs = centres[halves.prod(axis=1).argmin()].round(3)
    x = domain.centre + inputs * problem.readout.lengths
    where = Spot("", dict(zip(domain.names, x.tolist(), strict=True))).near
    return Verdict(
        f"there is no smooth solution: the equations and conditions conflict{where}, unless a "
        "field jumps there. A shock needs some viscosity. A source on a slice belongs in the "
        "equation, as a narrow pulse",
        is_posed=False,
    )


def _misfit(result: Result) -> str:
    """Return why the solution does not fit the readings, or "" if it does."""
    if not result.freedom or result.residual_beyond_noise != result.residual:
        return ""
    if result.chi_square is None:
        return f"it does not fit {', '.join(result.correlated)}: the misfit is systematic"
    return (
        "it does not fit the readings within their stated errors: the reduced chi-square is "
        f"{result.chi_square:.3g}. Either the model is wrong, or the errors are too small"
    )


def _evidence(specimen: Specimen, record: Record, network: torch.nn.Module) -> Findings:
    """Return the findings of the global basis, improved by local bases where they apply."""
    problem, result = specimen.problem, record.result
    has_data = any(rule.kind == "data" for rule in problem.model.rules)
    if len(problem.coordinates) > MOST_COORDINATES:
        evidence = _in_tangent_space(specimen, network)
        evidence = evidence if has_data else _with_products(evidence, specimen)
        return _with_windows(evidence, result, specimen)
    found = []
    if not (has_data or local_obstacle(problem)):
        with suppress(FloatingPointError, LinAlgError):
            found = list(probes(specimen))
    is_local = isinstance(network, Local)
    functions = FUNCTIONS // (2 if found and is_local else 1)
    linearisation = Linearisation(specimen, Polynomials(specimen, functions))
    evidence = linearisation.evidence(narrow=not is_local)
    if found and not _is_singular(evidence, specimen):
        evidence = _with_worst(evidence, found, specimen)
    if isinstance(network, Local):
        conflict, where = linearisation.imbalance(*network.boxes(), BOXES)
        evidence = replace(evidence, conflict=conflict, residual=where)
        evidence = _with_refinement(evidence, result, specimen)
        # That estimate is often far above the error, and misses what all refinements share. A small
        # run can afford an independent one.
        most = SMALL_MARCH if (result.windows or 1) > 1 else SMALL
        own = max(result.refinement_errors.get(name, inf) for name in problem.model.own_fields)
        is_small = found and result.weights <= most and not judge(evidence).cause
        if is_small and (measured := enrichment(specimen, record.settings, own, result.weights)):
            finer = replace(evidence, method=Method.LOCAL, step=measured[0], unresolved=measured[1])
            return finer if judge(finer).error < SOLVED else evidence  # or it is another solution
        return evidence
    if found and is_settled(evidence.amplifications) and (measured := correction(specimen)):
        evidence = replace(evidence, method=Method.LOCAL, step=measured[0], unresolved=measured[1])
    return _with_windows(evidence, result, specimen)


def _in_tangent_space(specimen: Specimen, network: torch.nn.Module) -> Findings:
    """Return the findings of the network's own basis, or of polynomials if it cannot give one."""
    try:
        return Linearisation(specimen, Tangents(specimen, network, FUNCTIONS)).evidence()
    except RuntimeError:
        return Linearisation(specimen, Polynomials(specimen, FUNCTIONS)).evidence()


def _with_products(evidence: Findings, specimen: Specimen) -> Findings:
    """Add the amplifications of polynomials and of separable changes, for one case of parameters.

    A trained network varies least in the ways that a missing condition leaves free.
    """
    points = count(specimen.points)
    case = Specimen(specimen.problem, specimen.network, specimen.tail, (), points, one_case=True)
    whole = Linearisation(case, Polynomials(case, FUNCTIONS)).evidence(narrow=False)
    found = list(separable_probes(case))
    if whole.conflict:
        evidence = replace(evidence, conflict=whole.conflict, residual=whole.residual)
    # Either basis gives a lower bound on the amplification, by which the residual is multiplied.
    gain = max(whole.amplifications[-1] / evidence.amplifications[-1], 1)
    for each in (whole, evidence):
        # A growing mode peaks after the start. The separable probes are not misled by one.
        is_late = _peak_time(each, specimen) > 0
        if each.free and (not is_late or _is_singular(each, specimen)):
            found.append(Probe(each.amplifications, each.free))
    missed = {name: gain * bound for name, bound in evidence.unresolved.items()}
    return _with_worst(replace(evidence, unresolved=missed), found, specimen)


def _with_windows(evidence: Findings, result: Result, specimen: Specimen) -> Findings:
    """Add the error of the jumps between time windows, which no step sees."""
    number = result.windows or 1
    unseen = (result.residual or 0) * number**0.5 if number > 1 else 0.0
    missed = {k: v + unseen * specimen.variation(k) for k, v in evidence.unresolved.items()}
    return replace(evidence, unresolved=missed)


def _is_singular(evidence: Findings, specimen: Specimen) -> bool:
    """Return whether a global basis shows a change that is exactly undetermined.

    It can measure larger amplifications than local bases can. But over a long time span it may
    mistake a growing mode, which peaks at the end, for an undetermined one.
    """
    return evidence.amplifications[-1] >= SINGULAR and _peak_time(evidence, specimen) < 1


def _peak_time(evidence: Findings, specimen: Specimen) -> float:
    """Return the share of the span at which the most amplified change peaks, or 0 if none grows."""
    model = specimen.problem.model
    if windows.obstacle(model) or not evidence.free:
        return 0.0
    first, last = model.domain.bounds["t"]
    return (evidence.free.point.get("t", first) - first) / (last - first)


def _with_worst(evidence: Findings, found: Sequence[Probe], specimen: Specimen) -> Findings:
    """Replace the amplifications by those of the first probe that has not settled, if any."""
    amplifications, free = max(found, key=lambda probe: not is_settled(probe.amplifications))
    return replace(evidence, amplifications=amplifications, free=free, remedy=specimen.remedy(free))


def _with_refinement(evidence: Findings, result: Result, specimen: Specimen) -> Findings:
    """Replace the step by the errors that local networks estimated from their refinements.

    They estimate none for a defined quantity. Its error is the global basis's bound for it, scaled
    by the ratio of the fields' estimates to their bounds.
    """
    own, bounds = result.refinement_errors, specimen.shares(evidence.unresolved)
    known = [name for name in evidence.values if name in own]
    ratio = max((own[k] for k in known), default=inf) / max(
        [1e-300, *map(bounds.__getitem__, known)]
    )
    step = {
        name: np.full(
            len(values), own.get(name, ratio * (bounds[name] or 1e-300)) * specimen.variation(name)
        )
        for name, values in evidence.values.items()
    }
    missed = {name: evidence.conflict * specimen.variation(name) for name in step}
    return replace(evidence, method=Method.REFINEMENT, step=step, unresolved=missed)


def _by_integrator(problem: Problem, solution: Solution) -> Findings:
    """Return the distance from the integrator's solution.

    Its stated accuracy is the error of the cruder method that checks it. Two unrelated methods do
    not share their errors, so a small distance shows that it is more accurate than that.
    """
    points, fields, accuracy = solve("ode", problem.model)
    found = fields_at(solution, problem.model.domain.array(points))
    values = {name: found[name] for name in fields}
    step = {name: fields[name] - values[name] for name in fields}
    missed = {name: min(accuracy * rms(values[name]), rms(step[name])) for name in fields}
    return Findings(Method.INTEGRATOR, values, problem.automatic.sizes, step, missed)


def _derivatives(
    solution: Solution, inputs: np.ndarray, wanted: Mapping[Symbol, Derivative]
) -> Points:
    x = torch.tensor(inputs, requires_grad=True)
    derivative = input_derivatives(solution.network(x).reshape(len(x), -1), x)
    return {symbol.name: derivative(each).detach().numpy() for symbol, each in wanted.items()}
