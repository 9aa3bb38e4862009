"""How good a solution is: its error against a truth, and the verdict where there is none.

Nothing else reads `exact` and `reference`, apart from the warnings about them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from pinnsweep.support.errors import about

if TYPE_CHECKING:
    from pinnsweep.problem.problem import Problem
    from pinnsweep.scoring.scorer import Scorer
    from pinnsweep.scoring.truth import Truth

_scorers: WeakKeyDictionary[Problem, Scorer] = WeakKeyDictionary()


def scorer_of(problem: Problem) -> Scorer:
    """Return the problem's scorer. The first call reads the truth, and raises if it is invalid."""
    from pinnsweep.problem.restatement import Restatement
    from pinnsweep.scoring.quantities import true_quantities
    from pinnsweep.scoring.scorer import Scorer
    from pinnsweep.scoring.truth import read_truth

    if problem not in _scorers:
        if isinstance(problem, Restatement):
            truth = truth_of(problem.whole)
            truth = truth.within(problem.span) if problem.span else truth
        else:
            with about(problem.file):
                truth = read_truth(problem.content, problem.files, problem.model)
            true_quantities(problem)
        kind = Scorer
        if problem.encoding:
            from pinnsweep.scoring.features import FeatureScorer  # imports SciPy

            kind = FeatureScorer
        _scorers[problem] = kind(problem.validation, truth)
    return _scorers[problem]


def truth_of(problem: Problem) -> Truth:
    return scorer_of(problem).truth
