"""How the formulas of a problem respond to a small change of its solution, in any basis."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sympy import Expr

from pinnsweep.formulas.calculus import partial, symbols_in
from pinnsweep.formulas.tape import Points, count, evaluate
from pinnsweep.problem.lowering import Bundle
from pinnsweep.problem.model import Rows, Rule
from pinnsweep.problem.terms import Derivative
from pinnsweep.problem.validation import subsample
from pinnsweep.scoring.specimen import Specimen


class Slopes(NamedTuple):
    """A formula's change at some points, as each derivative and each unknown varies by its size."""

    inputs: np.ndarray
    derivatives: dict[Derivative, np.ndarray]
    unknowns: dict[int, np.ndarray]


class RuleRows(NamedTuple):
    """One rule's rows, scaled so that their squares sum to its mean square."""

    rule: Rule
    points: Points
    slopes: Slopes
    residual: np.ndarray


class Sensitivity:
    """Each residual is divided by the size of its parts. Unknown functions stay fixed."""

    def __init__(self, specimen: Specimen) -> None:
        self._specimen, self._problem = specimen, specimen.problem
        self._lowering = specimen.problem.validation.lowering
        self._stretch = np.array(self._problem.readout.lengths) / self._problem.model.domain.half
        self.usual: dict[Rule, float] = {}  # the mean size of each rule's parts

    def blocks(self) -> Iterator[RuleRows]:
        specimen, inside = self._specimen, count(self._specimen.points)
        for bundle in self._problem.bundles:
            if isinstance(source := bundle.source, Rows):
                points = subsample(source.training, inside)
            else:
                number = inside // (1 if source.has_volume else 2 if source.dimensions > 1 else 8)
                points = specimen.draw(source, number)
            state = specimen.state_of(bundle, points)
            for rule, formula, weights in self.terms(bundle, state):
                weights /= count(points) ** 0.5
                slopes = self.slopes(formula, state, weights)
                yield RuleRows(rule, points, slopes, evaluate(formula, state) * weights)

    def terms(self, bundle: Bundle, state: Points) -> Iterator[tuple[Rule, Expr, np.ndarray]]:
        """Yield each rule with its formula, and one over the size of its parts at each point."""
        for rule, term in zip(bundle.rules, bundle.group.terms, strict=True):
            if term.weight:
                _, derivatives, unknowns = self.slopes(term.formula, state)
                parts = sum(map(abs, unknowns.values()), np.zeros(count(state)))
                for derivative, slope in derivatives.items():
                    parts += abs(slope) * np.prod(self._stretch**derivative.orders)
                usual = self.usual.setdefault(rule, parts.mean() or 1.0)
                yield rule, term.formula, 1 / np.maximum(parts, usual)

    def slopes(self, formula: Expr, state: Points, weights: np.ndarray | float = 1.0) -> Slopes:
        """Return the slopes of a lowered formula, times the weights of its rows."""
        specimen, lowering = self._specimen, self._lowering
        constants = lowering.tail[: len(self._problem.model.unknowns)]
        found = Slopes(lowering.inputs(state), {}, {})
        for symbol in symbols_in(formula):
            if symbol in constants or symbol in lowering.derivatives:
                slope = np.nan_to_num(evaluate(partial(formula, symbol), state), posinf=0, neginf=0)
                if derivative := lowering.derivatives.get(symbol):
                    size = specimen.spreads[derivative.output]
                    found.derivatives[derivative] = weights * slope * size
                else:
                    column = constants.index(symbol)
                    found.unknowns[column] = weights * slope * max(abs(specimen.tail[column]), 1)
        return found
