"""Error bars for local networks. Their curvature is reliable, so they need no refitting."""

import numpy as np

from pinnsweep.local.posterior import posterior_modes
from pinnsweep.local.steady import Steady
from pinnsweep.local.system import LeastSquares
from pinnsweep.store.result import Result
from pinnsweep.training.uncertainty import summary
from pinnsweep.training.uncertainty.identifiability import wider_than


def with_error_bars(
    result: Result, solver: Steady, system: LeastSquares, x: np.ndarray
) -> tuple[Result, np.ndarray | None]:
    """Return the result of the fit `x` with its error bars, and the modes of its stored weights."""
    problem, readings = solver.equations.problem, solver.readings
    if not (factor := system.linearise(x, solver.sizes, solver.data_weights(), lambda: None)):
        return summary.unbounded(result, problem), None
    residual, unit = system.residual(x), readings.weights(solver.misfits, solver.physics)[1]
    found = {
        name: (batch.x, batch.first_row + term + batch.width * np.arange(len(batch.x)))
        for batch in system.batches
        for term, name in enumerate(batch.terms.names)
    }
    points, rows = zip(*(found[name] for name in readings.names), strict=True)
    tail, metric = x[system.tail], system.metric(solver.sizes)
    modes, influence = posterior_modes(factor, metric, len(tail), np.concatenate(rows), unit)
    influences = np.hsplit(influence, np.cumsum([len(each) for each in rows])[:-1])
    misfits = (residual[each] / np.sqrt(unit) for each in rows)
    columns = list(zip(points, misfits, influences, strict=True))

    result, widening = summary.with_noise(result, problem, solver.misfits, columns)
    if not result.freedom:
        return result, None
    result, drifts = summary.with_correlation(result, problem, columns)
    modes = np.vstack([widening * modes, drifts.T @ modes])
    covariance = modes[:, system.tail].T @ modes[:, system.tail]
    is_undetermined = wider_than(covariance, summary.sizes_of(problem, tail))
    moves = factor.least_squares(-residual)[system.tail]
    result = summary.with_constants(result, problem, tail, covariance, moves, is_undetermined)
    return result, np.array([_stored(mode, solver, system) for mode in modes])


def _stored(x: np.ndarray, solver: Steady, system: LeastSquares) -> np.ndarray:
    """Return x as the weights of a stored network. This overwrites the subdomains' own."""
    system.store(x)
    expansion = solver.mesher.expansion(system.cells, x[system.tail])
    return np.concatenate([*(layers.weight.ravel() for layers in expansion.layers), expansion.tail])
