"""Adds a posterior's figures to a result, for ordinary and for local networks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from pinnsweep.problem.problem import Problem
from pinnsweep.problem.readings import Readings
from pinnsweep.store.result import Result
from pinnsweep.training.uncertainty.correlation import Misfit

ROUNDING = 1e-6  # of a constant's size: a smaller move is not worth a warning
LEAST_FREEDOM = 0.5  # the fewest degrees of freedom from which the noise is estimated

# For one column of readings: its points, its standardised residuals, and their influence on the
# posterior's whitened variables, as [variables, readings].
Column = tuple[np.ndarray, np.ndarray, np.ndarray]


def with_noise(
    result: Result, problem: Problem, losses: np.ndarray, columns: Sequence[Column]
) -> tuple[Result, float]:
    """Return the result with its chi-square or its noise, and a factor for all deviations.

    If too few readings are left to estimate the noise, `freedom` is 0 and the constants' deviations
    are infinite.
    """
    readings = Readings(problem)
    rows, noise, stated = readings.rows, readings.noise(losses), readings.is_stated
    freedom = rows - np.array([np.square(influence).sum() for _, _, influence in columns])
    result = replace(result, freedom=float(freedom.sum()))
    if (spare := float(freedom[stated].sum())) >= LEAST_FREEDOM:
        squares = (rows * losses[readings.is_data] / noise**2)[stated].sum()
        result = replace(result, chi_square=float(squares / spare), freedom=spare)
    if stated.all():
        return replace(result, freedom=max(spare, LEAST_FREEDOM)), 1.0
    if freedom[~stated].sum() < LEAST_FREEDOM:
        return replace(unbounded(result, problem), freedom=0.0), 1.0
    # Correct the residual variance for the degrees of freedom that the fit has used.
    widening = float(np.sqrt(rows[~stated].sum() / freedom[~stated].sum()))
    levels = zip(readings.names, widening * noise * readings.scales, stated, strict=True)
    return replace(result, noise={k: float(s) for k, s, known in levels if not known}), widening


def unbounded(result: Result, problem: Problem) -> Result:
    return replace(result, deviations=dict.fromkeys(problem.readout.unknowns, np.inf))


def with_correlation(
    result: Result, problem: Problem, columns: Sequence[Column]
) -> tuple[Result, np.ndarray]:
    """Return the result with its correlated columns, and the extra spread that they cause.

    Each column of the spread is an independent change in the whitened variables, of one standard
    deviation.
    """
    readings, correlated = Readings(problem), {}
    drifts = np.empty((len(columns[0][2]), 0))
    for name, column in zip(readings.names, columns, strict=True):
        if readings.has_physics and (found := Misfit(*column).drift()):
            correlated[name] = [problem.coordinates[axis] for axis in found[0]]
            drifts = np.hstack([drifts, found[1]])
    return replace(result, correlated=correlated), drifts


def sizes_of(problem: Problem, tail: np.ndarray) -> np.ndarray:
    """Return the typical size of each unknown. It is infinite for all but the user's constants."""
    sizes = np.full(len(tail), np.inf)
    for i, (name, unknown) in enumerate(problem.model.unknowns.items()):
        if name in problem.readout.unknowns:
            sizes[i] = 1 if unknown.positive else max(abs(tail[i]), 1)  # a logarithm, or a value
    return sizes


def with_constants(
    result: Result,
    problem: Problem,
    tail: np.ndarray,
    covariance: np.ndarray,
    moves: np.ndarray,
    is_undetermined: np.ndarray,
) -> Result:
    """Return the result with its constants' deviations, infinite for undetermined ones.

    `moves` are the distances that further training would go, and add to the deviations.
    """
    unknowns, values = problem.model.unknowns, problem.readout.constants(tail)
    own = {name: i for i, name in enumerate(unknowns) if name in values}
    slopes = {k: values[k] if unknowns[k].positive else problem.scales.sizes[k] for k in own}
    spread = np.sqrt(np.diag(covariance))
    widths = np.where(is_undetermined, np.inf, np.hypot(spread, moves))
    known = {name: i for name, i in own.items() if not is_undetermined[i]}
    return replace(
        result,
        deviations={name: float(abs(slopes[name] or 1) * widths[i]) for name, i in own.items()},
        unsettled=[name for name, i in known.items() if abs(moves[i]) > max(spread[i], ROUNDING)],
        correlations={
            f"{a} {b}": float(covariance[i, j] / (spread[i] * spread[j]))
            for (a, i), (b, j) in combinations(known.items(), 2)
        },
    )
