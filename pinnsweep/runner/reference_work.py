"""A worker's part in `reference=auto`: all that needs SymPy or torch."""

from pinnsweep.problem import load_problem
from pinnsweep.runner.calls import FoundReference, Pair
from pinnsweep.scoring.references import find_solver
from pinnsweep.scoring.references.accuracy import Unsolvable
from pinnsweep.settings.schema import Settings
from pinnsweep.store.files import writing
from pinnsweep.store.records import Store
from pinnsweep.support import npz
from pinnsweep.support.files import replace_file
from pinnsweep.trained import agreement


def find_reference(settings: Settings) -> FoundReference | None:
    """Return a solver's reference, or why there can be none. None leaves it to two networks."""
    problem = load_problem(settings.problem, settings.problem_file)
    try:
        solved = find_solver(problem.model)
    except Unsolvable as error:
        return _none(str(error))
    if solved:
        solver, accuracy = solved
        return FoundReference(
            {"solver": solver}, f"is by the solver {solver}, and accurate to {accuracy:.0e}"
        )
    return _none(cause) if (cause := agreement.obstacle(problem)) else None


def judge(pair: Pair) -> FoundReference:
    """Write the better of two runs as a table, if they agree."""
    store = Store(pair.outputs)
    records = [record for run in pair.runs if (record := store.get(run))]
    found, points = agreement.judge(records, pair.quantities)
    if found.cause:
        return _none(found.cause)._replace(runs=pair.runs)
    with writing(store.root):
        replace_file(pair.table, npz.pack(points | found.values))
    runs = pair.runs[::-1] if found.better else pair.runs
    text = (
        f"is run {runs[0]}, accurate to about {found.accuracy:.0e}. Its "
        f"residual is {found.residual:.0e}, and another network differs from it by "
        f"{found.distance:.0e} of its variation"
    )
    return FoundReference({"file": str(pair.table), "accuracy": found.accuracy}, text, runs)


def _none(cause: str) -> FoundReference:
    return FoundReference(None, f"cannot be had: {cause}")
