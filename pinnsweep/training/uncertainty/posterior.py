"""`uncertainty=laplace`: the error bars of a run's constants, and the band of its fields."""

import re
from dataclasses import replace

import numpy as np
from numpy.linalg import LinAlgError

from pinnsweep.backends.objective import Objective
from pinnsweep.problem.readings import Readings
from pinnsweep.problem.terms import Sample
from pinnsweep.problem.validation import rms
from pinnsweep.scoring.band import deviations_of
from pinnsweep.store.result import Result
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.steering.continuation import PenaltyContinuation
from pinnsweep.training.trainer import Trainer
from pinnsweep.training.uncertainty import summary
from pinnsweep.training.uncertainty.evidence import Evidence
from pinnsweep.training.uncertainty.identifiability import refitted, undetermined
from pinnsweep.training.uncertainty.laplace import FIT_PRIOR, NO_PRIOR, WEAK_PRIOR, Laplace
from pinnsweep.training.uncertainty.prior import Prior

FEWEST_POINTS = 256  # for each place of equations or conditions
PROBED = 768  # the stored modes capture the variance of this many network values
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
    try:
        laplace = Laplace(objective, w, unit, precision)
    except LinAlgError:
        return summary.unbounded(result, problem), None
    if isinstance(objective, Prior):
        evidence = Evidence(objective, laplace, w, readings)
        laplace.spread = evidence.spread(hyper := evidence.best())

    owners = np.repeat(np.arange(len(losses)), objective.counts)
    rows = {term: np.flatnonzero(owners == term) for term in np.flatnonzero(readings.is_data)}
    residuals = objective.residuals(w) / np.sqrt(unit)
    inputs = [s.inputs for s, g in zip(samples, objective.groups, strict=True) for _ in g.terms]
    columns = [(inputs[term], residuals[own], laplace.influence(own)) for term, own in rows.items()]
    result, widening = summary.with_noise(result, problem, losses, columns)
    if not result.freedom:
        return result, None
    result, drifts = summary.with_correlation(result, problem, columns)
    drifts = laplace.moves(drifts)

    if isinstance(objective, Prior):
        laplace.spread = evidence.averaged_spread(hyper)
    if problem.readout.unknowns:
        first, start = objective.layout.weights, np.array(problem.start)
        covariance = widening**2 * laplace.covariance + drifts[:, first:].T @ drifts[:, first:]
        # Chi-square counts for less by as much as correlation has raised a constant's variance.
        unit *= (np.diag(covariance) / laplace.deviations**2)[: len(problem.model.unknowns)].max()
        converged, sizes = refitted(objective, w, unit), summary.sizes_of(problem, w[first:])
        is_undetermined = undetermined(
            objective, converged, unit, covariance, start, sizes, physics
        )
        moves = (converged - w)[first:]
        result = summary.with_constants(
            result, problem, w[first:], covariance, moves, is_undetermined
        )
    return result, np.vstack([widening * laplace.modes(_gradients(pinn, w)), drifts])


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
    """Add fresh points to a small sample, so that the gaps in it do not inflate the variance."""
    missing = max(FEWEST_POINTS - len(trained.inputs), 0)
    return Sample(*(np.vstack([a, b[:missing]]) for a, b in zip(trained, fresh, strict=True)))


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

    return deviations_of(fields, w.astype(float), modes, pinn.settings.net.is_local)


def typical_deviations(layers: dict[str, np.ndarray]) -> dict[str, float]:
    """Return the root mean square of each quantity's layer in a `band`."""
    own = {k.removeprefix("std."): v for k, v in layers.items() if k.startswith("std.")}
    return {name: rms(v[~np.isnan(v)]) for name, v in own.items() if not np.isnan(v).all()}
