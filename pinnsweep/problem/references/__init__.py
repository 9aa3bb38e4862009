"""Reference solutions that we compute ourselves, for problems without a closed form.

A solver reads the problem's own equations, so it follows a swept constant, and it refuses a
problem that is not of its kind. Its resolution doubles until the solution stops changing.
"""

import hashlib
import io
import sys
import zipfile
from pathlib import Path

import numpy as np

from pinnsweep.problem.references.cole_hopf import cole_hopf
from pinnsweep.problem.references.etdrk4 import etdrk4
from pinnsweep.problem.references.evolution import Evolution, Method
from pinnsweep.problem.references.statement import GridSolution, Statement
from pinnsweep.support.cache import cache_dir, publish
from pinnsweep.support.errors import InputError, suggest

SOLVERS = {"cole_hopf": cole_hopf, "etdrk4": etdrk4}
SPACE_POINTS, TIME_POINTS = 256, 100  # the grid that Raissi et al. (2019) score Burgers on
LEVELS = 5
CONVERGED = 1e-8
USABLE = 1e-3


def solve(solver: str, statement: Statement) -> GridSolution:
    """Return the problem's solution by the named solver, from the cache if it is there."""
    if not isinstance(solver, str) or solver not in SOLVERS:
        raise InputError(f"there is no solver '{solver}'. {suggest(str(solver), SOLVERS)}")
    axes = {
        name: np.linspace(*bounds, TIME_POINTS if name == "t" else SPACE_POINTS)
        for name, bounds in statement.bounds.items()
    }
    try:
        evolution = Evolution.of(statement)
        method = SOLVERS[solver](evolution)
        x = np.linspace(*evolution.interval, SPACE_POINTS)
        file = cache_dir("references") / f"{_key(solver, evolution, statement.bounds['t'])}.npz"
        if (found := _load(file)) is None:
            print(f"Computing the reference solution with {solver}, once.", file=sys.stderr)
            found = _converge(method, x, axes["t"])
            _save(file, *found)
    except InputError as error:
        raise InputError(
            f"the solver '{solver}' does not suit this problem: {error}. Give the reference as a "
            "table, or remove it to rank by residual."
        ) from None
    values, accuracy = found
    if next(iter(axes)) == "t":
        values = values.transpose(0, 2, 1)
    return GridSolution(axes, dict(zip(statement.fields, values, strict=True)), accuracy)


def _converge(method: Method, x: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, float]:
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
    return values, accuracy


def _key(solver: str, evolution: Evolution, times: tuple[float, float]) -> str:
    digest = hashlib.sha256(repr((solver, evolution, times)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


def _load(file: Path) -> tuple[np.ndarray, float] | None:
    try:
        with file.open("rb") as opened, np.load(opened) as stored:
            return stored["values"], float(stored["accuracy"])
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def _save(file: Path, values: np.ndarray, accuracy: float) -> None:
    content = io.BytesIO()
    np.savez(content, values=values, accuracy=accuracy)
    publish(file, content.getvalue())
