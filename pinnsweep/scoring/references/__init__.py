"""Reference solutions that we compute ourselves, for problems without a closed form.

A solver reads the problem's own equations, so it follows a swept constant, and it refuses a
problem that is not of its kind. It refines its solution until that stops changing.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from pinnsweep.formulas.tape import Points
from pinnsweep.problem.model import Model
from pinnsweep.scoring.references.accuracy import CONVERGED, ROUNDING, USABLE, Unsolvable, distance
from pinnsweep.scoring.references.cole_hopf import cole_hopf
from pinnsweep.scoring.references.etdrk4 import etdrk4
from pinnsweep.scoring.references.evolution import Evolution, Method
from pinnsweep.scoring.references.initial_value import InitialValueProblem
from pinnsweep.support import npz
from pinnsweep.support.errors import InputError, suggest
from pinnsweep.support.files import cache_dir, publish

SPACE_POINTS, TIME_POINTS = 256, 100  # the grid that Raissi et al. (2019) score Burgers on
ODE_POINTS = 2001
LEVELS = 5

# Returns the values, with the field as their first axis, and their accuracy.
Computation = Callable[[], tuple[np.ndarray, float]]


def _ode(model: Model) -> tuple[Points, Computation]:
    problem = InitialValueProblem(model)
    times = np.linspace(*problem.span, ODE_POINTS)

    def compute() -> tuple[np.ndarray, float]:
        from pinnsweep.scoring.references.ode import integrate  # SciPy's import takes a while

        return integrate(problem, times)

    return {problem.time: times}, compute


def _spectral(prepare: Callable[[Evolution], Method], model: Model) -> tuple[Points, Computation]:
    evolution = Evolution.of(model)
    method = prepare(evolution)
    axes = {
        name: np.linspace(*bounds, TIME_POINTS if name == "t" else SPACE_POINTS)
        for name, bounds in model.domain.bounds.items()
    }

    def compute() -> tuple[np.ndarray, float]:
        x = np.linspace(*evolution.interval, SPACE_POINTS)
        values, accuracy = _converge(method, x, axes["t"])
        return values.transpose(0, 2, 1) if next(iter(axes)) == "t" else values, accuracy

    return axes, compute


# Each refuses a problem of another kind at once. `reference=auto` tries them in this order.
SOLVERS: dict[str, Callable[[Model], tuple[Points, Computation]]] = {
    "ode": _ode,
    "cole_hopf": partial(_spectral, cole_hopf),
    "etdrk4": partial(_spectral, etdrk4),
}


def solve(solver: str, model: Model) -> tuple[Points, Points, float]:
    """Return the axes of an even grid, ends included, the fields on it, and their accuracy.

    The accuracy is the worst field's relative L2 difference from a coarser solution.
    """
    if not isinstance(solver, str) or solver not in SOLVERS:
        raise InputError(f"there is no solver '{solver}'. {suggest(str(solver), SOLVERS)}")
    try:
        return _cached(solver, model)
    except InputError as error:
        raise InputError(
            f"the solver '{solver}' does not suit this problem: {error}. Give the reference as a "
            "table, or remove it to rank by residual."
        ) from None


def find_solver(model: Model) -> tuple[str, float] | None:
    """Return the first solver that solves the problem, and its accuracy. May raise `Unsolvable`."""
    for solver in SOLVERS:
        try:
            return solver, _cached(solver, model)[2]
        except Unsolvable:
            raise
        except InputError:
            continue
    return None


def _cached(solver: str, model: Model) -> tuple[Points, Points, float]:
    axes, compute = SOLVERS[solver](model)
    file = _cache_file(solver, model)
    if (found := npz.load(file)) is None:
        print(f"Computing the reference solution with {solver}, once.", file=sys.stderr)
        values, accuracy = compute()
        found = {"values": values, "accuracy": np.array(max(accuracy, ROUNDING))}
        publish(file, npz.pack(found))
    fields = dict(zip(model.fields, found["values"], strict=True))
    return axes, {name: fields[name] for name in model.own_fields}, float(found["accuracy"])


def _converge(method: Method, x: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, float]:
    with np.errstate(all="ignore"):  # a coarse level may blow up where a finer one does not
        values = method(x, t, 0)
        for level in range(1, LEVELS):
            coarse, values = values, method(x, t, level)
            if (accuracy := distance(values, coarse)) <= CONVERGED:
                break
    if not np.isfinite(accuracy):
        raise InputError("its solution does not stay finite")
    if accuracy > USABLE:
        raise InputError(f"at its finest resolution the solution still changes by {accuracy:.0e}")
    return values, accuracy


def _cache_file(solver: str, model: Model) -> Path:
    rules = [(rule.residual, rule.where) for rule in model.rules if rule.kind != "data"]
    stated = solver, model.domain.bounds, model.domain.periodic, model.fields, rules
    digest = hashlib.sha256(repr(stated).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return cache_dir("references") / f"{digest.hexdigest()[:32]}.npz"
