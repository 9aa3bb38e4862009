"""`uncertainty=laplace`: the error bars of a run's constants, and the band of its fields."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.linalg import LinAlgError

from pinnsweep.backends.objective import Objective
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.readings import Readings
from pinnsweep.problem.terms import Sample
from pinnsweep.problem.validation import rms
from pinnsweep.scoring.band import deviations_of
from pinnsweep.store.result import Result
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.steering.continuation import PenaltyContinuation
from pinnsweep.training.trainer import Trainer
from pinnsweep.training.uncertainty.correlation import Misfit
from pinnsweep.training.uncertainty.evidence import Evidence
from pinnsweep.training.uncertainty.identifiability import refitted, undetermined
from pinnsweep.training.uncertainty.laplace import FIT_PRIOR, NO_PRIOR, WEAK_PRIOR, Laplace
from pinnsweep.training.uncertainty.prior import Prior

FEWEST_POINTS = 256  # for each place of equations or conditions
PROBED = 768  # values of the network, whose variance the stored modes are chosen to hold
ROUNDING = 1e-6  # of a constant's size: a smaller move is not worth a warning
LEAST_FREEDOM = 0.5  # readings beyond the parameters, for the misfit to show the noise
_FIELD = re.compile(r"(case\d+\.|)field\.(.+)")


def with_error_bars(result: Result, trainer: Trainer) -> tuple[Result, np.ndarray | None]:
    """Return the result with its error bars, and the posterior's modes if it has any."""
    pinn, problem, w = trainer.pinn, trainer.pinn.problem, trainer.w.astype(float)
    if not result.steps:  # nothing has been fitted, so nothing is known of the data
        return result, None
    readings, (objective, samples) = Readings(problem), _objective(trainer)
    losses = objective.term_losses(w)
    physics = trainer.watch.physics if isinstance(trainer.watch, PenaltyContinuation) else 1.0
    weights, unit = readings.weights(losses, physics)
    objective.weigh(weights)
    precision = WEAK_PRIOR if readings.has_physics else FIT_PRIOR
    if trainer.prior:
        objective, precision = Prior(objective, problem.model), NO_PRIOR
        objective.hyper, objective.unit = trainer.prior.hyper, unit
    unbounded = dict.fromkeys(problem.readout.unknowns, np.inf)
    try:
        laplace = Laplace(objective, w, unit, precision)
    except LinAlgError:
        return replace(result, deviations=unbounded), None
    if isinstance(objective, Prior):
        evidence = Evidence(objective, laplace, w, readings)
        laplace.spread = evidence.spread(hyper := evidence.best())

    owners = np.repeat(np.arange(len(losses)), objective.counts)
    rows = {term: np.flatnonzero(owners == term) for term in np.flatnonzero(readings.is_data)}
    influences = [laplace.influence(each) for each in rows.values()]
    leverages = np.array([np.square(each).sum() for each in influences])
    result, widening = _with_noise(result, readings, losses, readings.rows - leverages)
    if result.freedom == 0:
        return replace(result, deviations=unbounded), None

    drifts, correlated = np.empty((0, len(w))), {}  # the modes that correlated noise adds
    residuals = objective.residuals(w) / np.sqrt(unit)
    inputs = [s.inputs for s, g in zip(samples, objective.groups, strict=True) for _ in g.terms]
    for (term, own), influence in zip(rows.items(), influences, strict=True):
        found = readings.has_physics and Misfit(inputs[term], residuals[own], influence).drift()
        if found:
            correlated[objective.terms[term].name] = [problem.coordinates[i] for i in found[0]]
            drifts = np.vstack([drifts, laplace.moves(found[1])])
    result = replace(result, correlated=correlated)

    if isinstance(objective, Prior):
        laplace.spread = evidence.averaged_spread(hyper)
    if unbounded:
        tails = drifts[:, objective.layout.weights :]
        covariance = widening**2 * laplace.covariance + tails.T @ tails
        # Chi-square counts for less by as much as correlation has raised a constant's variance.
        unit *= (np.diag(covariance) / laplace.deviations**2)[: len(problem.model.unknowns)].max()
        result = _with_constants(result, problem, objective, w, unit, covariance, physics)
    return result, np.vstack([widening * laplace.modes(_gradients(pinn, w)), drifts])


def _with_noise(
    result: Result, readings: Readings, losses: np.ndarray, freedom: np.ndarray
) -> tuple[Result, float]:
    """Return the result with its chi-square or its noise, and a factor for all deviations."""
    rows, noise, stated = readings.rows, readings.noise(losses), readings.is_stated
    result = replace(result, freedom=float(freedom.sum()))
    if (spare := float(freedom[stated].sum())) >= LEAST_FREEDOM:
        squares = (rows * losses[readings.is_data] / noise**2)[stated].sum()
        result = replace(result, chi_square=float(squares / spare), freedom=spare)
    if stated.all():
        return result, 1.0
    if freedom[~stated].sum() < LEAST_FREEDOM:
        return replace(result, freedom=0.0), 1.0
    # A fit is closer to its readings than the truth is, by the parameters that it spent.
    widening = float(np.sqrt(rows[~stated].sum() / freedom[~stated].sum()))
    levels = zip(readings.names, widening * noise * readings.scales, stated, strict=True)
    return replace(result, noise={k: float(s) for k, s, known in levels if not known}), widening


def _objective(trainer: Trainer) -> tuple[Objective, list[Sample]]:
    """Return the loss in float64 and without dropout, on the last points and on all the rows."""
    problem, points = trainer.pinn.problem, trainer.points
    whole = problem.draw(replace(points.sampling, batch=0, sampler="sobol"), 0)
    samples = zip(points.current(), problem.validation.fresh, whole, problem.drawn, strict=True)
    objective = trainer.pinn.in_double(problem.groups)
    loaded = [_topped_up(a, b) if is_drawn else rows for a, b, rows, is_drawn in samples]
    objective.load(loaded)
    return objective, loaded


def _topped_up(trained: Sample, fresh: Sample) -> Sample:
    """Add even points to a few, since a network would be uncertain in each gap between those."""
    missing = max(FEWEST_POINTS - len(trained.inputs), 0)
    return Sample(*(np.vstack([a, b[:missing]]) for a, b in zip(trained, fresh, strict=True)))


def _with_constants(
    result: Result,
    problem: Problem,
    objective: Objective,
    w: np.ndarray,
    unit: float,
    covariance: np.ndarray,
    physics: float,
) -> Result:
    """A constant that further training would move has that distance added to its deviation."""
    first, unknowns = objective.layout.weights, problem.model.unknowns
    own = {name: i for i, name in enumerate(unknowns) if name in problem.readout.unknowns}
    rested = refitted(objective, w, unit)
    positive = np.zeros(len(w) - first, bool)  # then the weight is a logarithm
    positive[: len(unknowns)] = [unknown.positive for unknown in unknowns.values()]
    sizes = np.where(positive, 1, np.maximum(abs(w[first:]), 1))
    sizes[np.setdiff1d(range(len(sizes)), list(own.values()))] = np.inf
    flat = undetermined(
        objective, rested, unit, covariance, np.array(problem.start), sizes, physics
    )
    spread, moves = np.sqrt(np.diag(covariance)), abs(rested - w)[first:]
    values = problem.readout.constants(w[first:])
    slopes = {k: values[k] if positive[i] else problem.scales.sizes[k] for k, i in own.items()}
    widths = np.where(flat, np.inf, np.hypot(spread, moves))
    known = {name: i for name, i in own.items() if not flat[i]}
    return replace(
        result,
        deviations={name: float(abs(slopes[name] or 1) * widths[i]) for name, i in own.items()},
        unsettled=[name for name, i in known.items() if moves[i] > max(spread[i], ROUNDING)],
        correlations={
            f"{a} {b}": float(covariance[i, j] / (spread[i] * spread[j]))
            for (a, i), (b, j) in combinations(known.items(), 2)
        },
    )


def _gradients(pinn: Pinn, w: np.ndarray) -> np.ndarray:
    """Return the gradients of the network's values at the problem's points and all over its box."""
    problem, rng = pinn.problem, np.random.default_rng(0)
    count = max(PROBED // len(problem.validation.probe.terms) // 2, 32)
    own = rng.permutation(np.vstack([sample.inputs for sample in problem.validation.fresh]))[:count]
    reach = np.ptp(problem.readout.bounds, axis=1) / 2 / problem.readout.lengths
    inputs = np.vstack([own, reach * rng.uniform(-1, 1, (count, len(reach)))])
    objective = pinn.in_double([problem.validation.probe])
    objective.load([Sample(inputs, np.empty((len(inputs), 0)))])
    return objective.jacobian(w)


def band(pinn: Pinn, w: np.ndarray, modes: np.ndarray) -> dict[str, np.ndarray]:
    """Return a layer `std.<name>` for each layer `field.<name>` of the solution's picture."""

    def fields(w: np.ndarray) -> dict[str, np.ndarray]:
        layers = ((_FIELD.fullmatch(key), grid) for key, grid in pinn.picture(w).items())
        return {match.expand(r"\1std.\2"): grid for match, grid in layers if match}

    return deviations_of(fields, w.astype(float), modes)


def typical_deviations(layers: dict[str, np.ndarray]) -> dict[str, float]:
    """Return the root mean square of each quantity's layer in a `band`."""
    own = {k.removeprefix("std."): v for k, v in layers.items() if k.startswith("std.")}
    return {name: rms(v[~np.isnan(v)]) for name, v in own.items() if not np.isnan(v).all()}
