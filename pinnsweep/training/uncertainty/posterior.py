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
from pinnsweep.scoring.band import deviations_of
from pinnsweep.store.result import Result
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.steering.continuation import PenaltyContinuation
from pinnsweep.training.trainer import Trainer
from pinnsweep.training.uncertainty.identifiability import refitted, undetermined
from pinnsweep.training.uncertainty.laplace import FIT_PRIOR, WEAK_PRIOR, Laplace

FEWEST_POINTS = 256  # for each place of equations or conditions
PROBED = 768  # values of the network, whose variance the stored modes are chosen to hold
ROUNDING = 1e-6  # of a constant's size: a smaller move is not worth a warning
LEAST_FREEDOM = 0.5  # readings beyond the parameters, for the misfit to show the noise
_FIELD = re.compile(r"(case\d+\.|)field\.(.+)")


def with_error_bars(result: Result, trainer: Trainer) -> tuple[Result, np.ndarray | None]:
    """Return the result with its error bars, and the posterior's modes if it has any."""
    pinn, problem, w = trainer.pinn, trainer.pinn.problem, trainer.w.astype(float)
    readings, objective = Readings(problem), _objective(trainer)
    losses = objective.term_losses(w)
    physics = trainer.watch.physics if isinstance(trainer.watch, PenaltyContinuation) else 1.0
    weights, unit = readings.weights(losses, physics)
    objective.weigh(weights)
    unbounded = dict.fromkeys(problem.readout.unknowns, np.inf)
    try:
        laplace = Laplace(objective, w, unit, WEAK_PRIOR if readings.has_physics else FIT_PRIOR)
    except LinAlgError:
        return replace(result, deviations=unbounded), None

    rows, noise = readings.rows, readings.noise(losses)
    terms = np.flatnonzero(readings.is_data)
    owners = np.repeat(np.arange(len(losses)), objective.counts)
    freedom = rows - np.array([laplace.leverage(owners == term) for term in terms])
    stated, widening = readings.is_stated, 1.0
    result = replace(result, freedom=float(freedom.sum()))
    if freedom[stated].sum() >= LEAST_FREEDOM:
        squares = (rows * losses[terms] / noise**2)[stated].sum()
        spare = float(freedom[stated].sum())
        result = replace(result, chi_square=float(squares / spare), freedom=spare)
    if not stated.all():
        if freedom[~stated].sum() < LEAST_FREEDOM:
            return replace(result, deviations=unbounded, freedom=0.0), None
        # A fit is closer to its readings than the truth is, by the parameters that it spent.
        widening = float(np.sqrt(rows[~stated].sum() / freedom[~stated].sum()))
        levels = zip(readings.names, widening * noise * readings.scales, stated, strict=True)
        result = replace(result, noise={name: float(s) for name, s, known in levels if not known})
    if unbounded:
        covariance = widening**2 * laplace.covariance
        result = _with_constants(
            result, problem, objective, w, widening**2 * unit, covariance, physics
        )
    return result, widening * laplace.modes(_gradients(pinn, w))


def _objective(trainer: Trainer) -> Objective:
    """Return the loss in float64 and without dropout, on the last points and on all the rows."""
    problem, points = trainer.pinn.problem, trainer.points
    whole = problem.draw(replace(points.sampling, batch=0, sampler="sobol"), 0)
    samples = zip(points.current(), problem.validation.fresh, whole, problem.drawn, strict=True)
    objective = trainer.pinn.in_double(problem.groups)
    objective.load([_topped_up(a, b) if is_drawn else rows for a, b, rows, is_drawn in samples])
    return objective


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
    positive = np.array([unknown.positive for unknown in unknowns.values()])  # a logarithm is held
    sizes = np.where(positive, 1, np.maximum(abs(w[first:]), 1))
    sizes[[name not in own for name in unknowns]] = np.inf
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
