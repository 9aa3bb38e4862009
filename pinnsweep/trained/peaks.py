"""The residual at narrow peaks of a source or coefficient, which a few thousand points can miss.

Two runs that never met such a peak agree with each other, and have small residuals everywhere else.
"""

from collections.abc import Sequence

import numpy as np

from pinnsweep.formulas.calculus import symbols_in
from pinnsweep.formulas.tape import Points, count, evaluate, select
from pinnsweep.geometry.places import Place
from pinnsweep.problem.lowering import Bundle
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.terms import Derivative
from pinnsweep.problem.validation import subsample
from pinnsweep.trained.solution import Solution, derivatives_at

DENSE = 2**20  # points of a place, on which its known functions are searched
MOST_COLUMNS = 16  # an unknown function adds hundreds, and then fewer points bound the memory
CHECKED = 1024  # of those at peaks, on which a solution's residual is taken


def residuals_at_peaks(problem: Problem, solutions: Sequence[Solution]) -> np.ndarray:
    """Return, for each solution, what the peaks add to a rule's mean absolute scaled residual."""
    model, worst = problem.model, np.zeros(len(solutions))
    for bundle in problem.bundles:
        peaks, share = _peaks(bundle)
        for rule in bundle.rules if share else ():
            if model.auxiliary.keys() & {
                *model.jets.fields(rule.residual),
                *map(str, symbols_in(rule.residual)),
            }:
                continue  # an integral's fields are not stored
            for i, solution in enumerate(solutions):
                wanted = {
                    symbol.name: Derivative(solution.fields.index(name), orders)
                    for symbol, (name, orders) in model.jets.used(rule.residual).items()
                }
                values = peaks | derivatives_at(solution, model.domain.array(peaks), wanted)
                residual = abs(evaluate(rule.residual, values | solution.unknowns)).mean()
                worst[i] = np.fmax(worst[i], share * residual / problem.automatic.terms[rule.name])
    return worst


def _peaks(bundle: Bundle) -> tuple[Points, float]:
    """Return points where a known function is far outside its usual range, and their share."""
    place = bundle.source
    if not (isinstance(place, Place) and place.dimensions and bundle.group.columns):
        return {}, 0.0
    fewer = max(1 if place.dimensions > 1 else 8, len(bundle.group.columns) // MOST_COLUMNS)
    dense = place.probe(DENSE // fewer)
    found = np.zeros(count(dense), bool)
    for usual, column in zip(bundle.columns(place.survey), bundle.columns(dense), strict=True):
        low, high = np.nanmin(usual), np.nanmax(usual)
        found |= (column < 2 * low - high) | (column > 2 * high - low)
    return subsample(select(dense, found), CHECKED), float(found.mean())
