"""Reference solutions that we compute ourselves, for problems without a closed form.

A solver reads the problem's own equations, so it follows a swept constant, and it refuses a
problem that is not of its kind. Its resolution doubles until the solution stops changing.
"""

import hashlib
import sys
from pathlib import Path

import numpy as np

from pinnsweep.problem.model import Model
from pinnsweep.problem.references.cole_hopf import cole_hopf
from pinnsweep.problem.references.etdrk4 import etdrk4
from pinnsweep.problem.references.evolution import Evolution, Method
from pinnsweep.problem.tape import Points
from pinnsweep.support import npz
from pinnsweep.support.errors import InputError, suggest
from pinnsweep.support.files import cache_dir, publish

SOLVERS = {"cole_hopf": cole_hopf, "etdrk4": etdrk4}
SPACE_POINTS, TIME_POINTS = 256, 100  # the grid that Raissi et al. (2019) score Burgers on
LEVELS = 5
CONVERGED = 1e-8
USABLE = 1e-3


def solve(solver: str, model: Model) -> tuple[Points, Points, float]:
    """Return the axes of an even grid, ends included, the fields on it, and their accuracy.

    The accuracy is the worst field's relative L2 difference from a coarser solution.
    """
    if not isinstance(solver, str) or solver not in SOLVERS:
        raise InputError(f"there is no solver '{solver}'. {suggest(str(solver), SOLVERS)}")
    axes = {
        name: np.linspace(*bounds, TIME_POINTS if name == "t" else SPACE_POINTS)
        for name, bounds in model.domain.bounds.items()
    }
    try:
        evolution = Evolution.of(model)
        method = SOLVERS[solver](evolution)
        x = np.linspace(*evolution.interval, SPACE_POINTS)
        file = _cache_file(solver, evolution, model.domain.bounds["t"])
        if (found := npz.load(file)) is None:
            print(f"Computing the reference solution with {solver}, once.", file=sys.stderr)
            found = _converge(method, x, axes["t"])
            publish(file, npz.pack(found))
    except InputError as error:
        raise InputError(
            f"the solver '{solver}' does not suit this problem: {error}. Give the reference as a "
            "table, or remove it to rank by residual."
        ) from None
    values, accuracy = found["values"], float(found["accuracy"])
    if next(iter(axes)) == "t":
        values = values.transpose(0, 2, 1)
    return axes, dict(zip(model.fields, values, strict=True)), accuracy


def _converge(method: Method, x: np.ndarray, t: np.ndarray) -> dict[str, np.ndarray]:
    with np.errstate(all="ignore"):  # a coarse level may blow up where a finer one does not
        values = method(x, t, 0)
        for level in range(1, LEVELS):
            coarse, values = values, method(x, t, level)
            sizes = np.linalg.norm(values, axis=(1, 2))
            changes = np.linalg.norm(values - coarse, axis=(1, 2))
            accuracy = float(np.max(changes / np.where(sizes == 0, 1, sizes)))
            if accuracy <= CONVERGED:
                break
    if not np.isfinite(accuracy):
        raise InputError("its solution does not stay finite")
    if accuracy > USABLE:
        raise InputError(f"at its finest resolution the solution still changes by {accuracy:.0e}")
    return {"values": values, "accuracy": np.array(accuracy)}


def _cache_file(solver: str, evolution: Evolution, times: tuple[float, float]) -> Path:
    digest = hashlib.sha256(repr((solver, evolution, times)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return cache_dir("references") / f"{digest.hexdigest()[:32]}.npz"
