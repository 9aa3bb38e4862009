"""Gathers the evidence on a stored run, and judges it. The problem is read without its truth."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np
import torch
from numpy.linalg import LinAlgError
from sympy import Symbol

from pinnsweep.formulas.tape import Points
from pinnsweep.local.amplification import Probe, probes
from pinnsweep.local.correction import correction, enrichment
from pinnsweep.local.equations import Formulation
from pinnsweep.local.equations import obstacle as local_obstacle
from pinnsweep.nets.local import Local
from pinnsweep.problem import load_problem
from pinnsweep.problem.autograd import input_derivatives
from pinnsweep.problem.checks.warnings import wrongly_posed
from pinnsweep.problem.outline import names, unscored
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.terms import Derivative
from pinnsweep.problem.validation import rms
from pinnsweep.scoring.linearised import Linearisation
from pinnsweep.scoring.references import solve
from pinnsweep.scoring.specimen import Specimen
from pinnsweep.scoring.verdict import SINGULAR, Findings, Method, Spot, Verdict, is_settled, judge
from pinnsweep.settings.schema import Settings
from pinnsweep.store.records import Record
from pinnsweep.store.result import FAILED_ERROR, Result
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.support.errors import InputError
from pinnsweep.trained.solution import Solution, fields_at, rebuild
from pinnsweep.training.run import one_thread

SMALL = 6000  # local networks with so many weights take about a second
SOLVED = 1e-3  # below this residual or error, a linearisation about the solution is reliable
FUNCTIONS, POINTS = 800, 3072  # the size of the global basis, and its collocation points
QUICK = 150, 600  # the same, for each run of a sweep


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
    own = (error for name, error in result.refinement_errors.items() if name in specimen.values)
    is_solved = max(own, default=result.residual or inf) < SOLVED
    is_linear = Formulation(problem).is_linear
    verdict = judge(replace(evidence, noise=noise, is_conclusive=is_linear or is_solved))
    return replace(verdict, cause=_misfit(result) or verdict.cause) if verdict.is_posed else verdict


def is_refuted(record: Record) -> bool:
    """Return whether a small basis, which takes little time, shows a run to be no solution."""
    problem, solution, result = stated(record.settings), rebuild(record), record.result
    if problem.encoding or not problem.least_squares:
        return False
    functions, points = QUICK
    with one_thread():
        specimen = Specimen(
            problem, partial(_derivatives, solution), solution.tail.numpy(), (), points
        )
        evidence = Linearisation(specimen, functions).evidence(narrow=False)
    if result.refinement_errors:
        evidence = _with_refinement(evidence, result, specimen)
    unbounded = dict.fromkeys(evidence.values, 0.0)  # only what is measured counts against it
    finest = evidence.amplifications[-1:]
    verdict = judge(replace(evidence, unresolved=unbounded, amplifications=finest, conflict=0.0))
    return not verdict.is_posed or verdict.error > FAILED_ERROR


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
    found = []
    if not (has_data or local_obstacle(problem)):
        with suppress(FloatingPointError, LinAlgError):
            found = list(probes(specimen))
    is_local = isinstance(network, Local)
    linearisation = Linearisation(specimen, FUNCTIONS // (2 if found and is_local else 1))
    evidence = linearisation.evidence(narrow=not is_local)
    if found:
        evidence = _with_probes(evidence, found, specimen)
    if isinstance(network, Local):
        conflict, where = linearisation.imbalance(*network.boxes())
        evidence = replace(evidence, conflict=conflict, residual=where)
        evidence = _with_refinement(evidence, result, specimen)
        # That estimate is often far above the error. A small run can afford a sharper one.
        own = max(result.refinement_errors.get(name, inf) for name in problem.model.own_fields)
        is_small = found and result.weights <= SMALL and not judge(evidence).cause
        if is_small and (measured := enrichment(specimen, record.settings, own)):
            finer = replace(evidence, method=Method.LOCAL, step=measured[0], unresolved=measured[1])
            return finer if judge(finer).error < SOLVED else evidence  # or it is another solution
        return evidence
    if found and is_settled(evidence.amplifications) and (measured := correction(specimen)):
        evidence = replace(evidence, method=Method.LOCAL, step=measured[0], unresolved=measured[1])
    # Neither step sees the jumps between windows.
    windows = result.windows or 1
    unseen = (result.residual or 0) * windows**0.5 if windows > 1 else 0.0
    missed = {k: v + unseen * specimen.variation(k) for k, v in evidence.unresolved.items()}
    return replace(evidence, unresolved=missed)


def _with_probes(evidence: Findings, found: Sequence[Probe], specimen: Specimen) -> Findings:
    """Replace the global amplifications by local ones, unless they show a singular problem.

    The global basis can measure larger amplifications, so it still shows what is exactly
    undetermined. But over a long time span it may mistake a growing mode, which peaks at the end,
    for an undetermined one.
    """
    ends = specimen.problem.model.domain.bounds.get("t", (0, inf))
    grows = len(found) > 1 and evidence.free and evidence.free.point.get("t") == ends[1]
    if grows or evidence.amplifications[-1] < SINGULAR:
        probe = max(found, key=lambda probe: not is_settled(probe.amplifications))
        remedy = specimen.remedy(probe.free)
        evidence = replace(
            evidence, amplifications=probe.amplifications, free=probe.free, remedy=remedy
        )
    return evidence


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
    points, fields, accuracy = solve("ode", problem.model)
    found = fields_at(solution, problem.model.domain.array(points))
    values = {name: found[name] for name in fields}
    step = {name: fields[name] - values[name] for name in fields}
    missed = {name: accuracy * rms(values[name]) for name in fields}
    return Findings(Method.INTEGRATOR, values, problem.automatic.sizes, step, missed)


def _derivatives(
    solution: Solution, inputs: np.ndarray, wanted: Mapping[Symbol, Derivative]
) -> Points:
    x = torch.tensor(inputs, requires_grad=True)
    derivative = input_derivatives(solution.network(x).reshape(len(x), -1), x)
    return {symbol.name: derivative(each).detach().numpy() for symbol, each in wanted.items()}
