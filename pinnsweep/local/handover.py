"""What one time window passes to the next: its final state, and a perturbation of that state."""

from functools import partial
from math import exp, log

import numpy as np
from sympy import Symbol

from pinnsweep.formulas.tape import Points
from pinnsweep.local.equations import Formulation, Terms
from pinnsweep.local.factor import Factor
from pinnsweep.local.mesh import Mesher
from pinnsweep.local.subdomains import Expansion
from pinnsweep.local.system import LeastSquares
from pinnsweep.problem.readout import derivative_name
from pinnsweep.problem.terms import Derivative

FADED = 1e-6  # a perturbation that a window shrinks by this factor is mostly rounding


def conditions(
    equations: Formulation, last: Expansion | None, axis: int, time: float
) -> list[Terms]:
    """Return a window's initial conditions: the state of the `last` one, or zero if it is None."""

    def before(held: tuple[Derivative, ...], points: Points) -> Points:
        x = equations.domain.array(points)
        values = last.derivatives(x, held) if last else np.zeros((len(held), len(x)))
        return {f"last {derivative_name(d)}": v for d, v in zip(held, values, strict=True)}

    found = []
    for place, outputs in equations.supports:
        jumps = ((output, orders) for output in outputs for orders in equations.jumps[output][axis])
        if held := tuple(
            Derivative(o, orders) for o, orders in jumps if sum(orders) == orders[axis]
        ):
            names = tuple(map(derivative_name, held))
            formulas = tuple(Symbol(name) - Symbol(f"last {name}") for name in names)
            found.append(
                Terms(names, formulas, held, place, partial(before, held), slice_at=(axis, time))
            )
    return found


def state(solution: Expansion, axis: int, time: float, support: int, x: np.ndarray) -> np.ndarray:
    """Return a support's outputs at these points, with their time replaced by `time`."""
    places = np.delete(x, axis, axis=1) @ np.array([1, 1j])[: x.shape[1] - 1]  # a number for each
    _, first, again = np.unique(places, return_index=True, return_inverse=True)
    x = x[first]
    x[:, axis] = time
    return solution.outputs(support, x)[again]


def disturbed(
    mesher: Mesher, system: LeastSquares, factor: Factor, sizes: np.ndarray, last: Expansion | None
) -> tuple[Expansion, float]:
    """Carry a perturbation of norm 1 through a window's linearised equations.

    Return it normalised again, with the logarithm of its growth. It turns towards the fastest
    growing mode, as in the usual computation of a Lyapunov exponent. This overwrites the cells'
    weights.
    """
    target, metric = np.zeros(system.rows), system.metric(sizes)
    for batch in system.batches:
        if last and batch.terms.slice_at:
            values = np.column_stack(last.derivatives(batch.x, batch.terms.derivatives))
            target[batch.first_row :][: batch.size] = batch.weighted(values)
    x = factor.solve(factor.transposed_times(target))
    if not FADED < (growth := float(np.linalg.norm(metric * x))) < np.inf:
        levels = np.random.default_rng(0).normal(size=(len(system.subdomains), len(sizes)))
        x = system.constant(levels * sizes, mesher.equations.start)
    system.store(x / np.linalg.norm(metric * x))
    return mesher.expansion(system.cells, mesher.equations.start), log(max(FADED, growth))


def accumulated(errors: list[float], growths: list[float]) -> list[float]:
    """Return, for each window, its own error plus the earlier ones as they have grown."""
    found = [0.0]
    for error, growth in zip(errors, growths, strict=True):
        found.append(min(found[-1] * exp(min(growth, 50)) + error, 1e30))
    return found[1:]


def amplifications(growths: list[float]) -> np.ndarray:
    """Return, for each window, the largest later growth of an error made in or after it."""
    path = np.cumsum(growths)[::-1]
    return np.exp(np.maximum.accumulate(np.maximum.accumulate(path) - path)[::-1].clip(max=50))
