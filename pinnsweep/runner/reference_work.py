"""A worker's part in `reference=auto`: all that needs SymPy or torch."""

import numpy as np

from pinnsweep.problem.validation import holds, rms
from pinnsweep.runner import solve_work
from pinnsweep.runner.calls import FoundReference, Survey, Tabulation
from pinnsweep.scoring import truth_of
from pinnsweep.scoring.references import find_solver
from pinnsweep.scoring.references.accuracy import Unsolvable
from pinnsweep.settings.schema import Settings
from pinnsweep.store.files import writing
from pinnsweep.store.records import Store
from pinnsweep.support import npz
from pinnsweep.support.files import replace_file
from pinnsweep.trained.evidence import obstacle, stated
from pinnsweep.trained.solution import fields_at, rebuild


def find_reference(settings: Settings) -> FoundReference | Survey:
    """Return a solver's reference or the reason for having none, or else a survey for networks."""
    problem = stated(settings)
    if cause := obstacle(problem):
        return FoundReference.none(cause)
    try:
        solved = find_solver(problem.model)
    except Unsolvable as error:
        return FoundReference.none(str(error))
    if not solved:
        return solve_work.survey(settings)
    solver, accuracy = solved
    text = f"is by the solver {solver}, and accurate to {accuracy:.0e}"
    return FoundReference({"solver": solver}, text)


def tabulate(work: Tabulation) -> FoundReference:
    """Write a run as a table, on the points that would score `exact`."""
    answer, store = work.answer, Store(work.outputs)
    record = store.get(answer.run)
    assert record is not None
    problem = stated(record.settings)
    model, points = problem.model, truth_of(problem).points
    found, table, accuracy = fields_at(rebuild(record), model.domain.array(points)), {}, 0.0
    for name in (name for name in found if name in answer.errors):
        known = holds(name, points, model)
        # A field that is zero within its error would give meaningless relative errors.
        if (size := rms(found[name][known])) > 3 * answer.errors[name]:
            table[name] = np.where(known, found[name], np.nan)
            accuracy = max(accuracy, answer.errors[name] / size)
    if not table:
        return FoundReference.none("the solution is zero")
    with writing(store.root):
        replace_file(work.table, npz.pack(points | table))
    text = f"is run {answer.run}, accurate to about {answer.error:.0e} of its variation"
    return FoundReference({"file": str(work.table), "accuracy": accuracy}, text, [answer.run])
