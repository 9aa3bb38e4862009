"""What training may measure of a network: its residuals on fresh points, and its fields."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from pinnsweep.formulas.tape import Points, count, select
from pinnsweep.geometry.samplers import sobol
from pinnsweep.problem.lowering import Bundle, Lowering
from pinnsweep.problem.model import Model, Rows
from pinnsweep.problem.readout import Readout
from pinnsweep.problem.sampling import is_inside
from pinnsweep.problem.scales.measure import Scales
from pinnsweep.problem.terms import Group, Sample, Term

# The values of the probe's terms at a sample's points, in float64.
Evaluator = Callable[[Sample], Sequence[np.ndarray]]

FRESH = (2048, 512)  # points inside, and for each condition
CURVE_ROWS = 1024  # for the training and the held-out loss in a run's history, each


class Validation:
    """Evaluates a problem's networks on points that none trains on. All its runs share it.

    An argument `tail` is the end of the weight vector, which holds the unknowns.
    """

    def __init__(
        self, lowering: Lowering, bundles: Sequence[Bundle], readout: Readout, automatic: Scales
    ) -> None:
        self.lowering, self._model = lowering, lowering.model
        self.bundles, self.readout = bundles, readout
        self.automatic = automatic
        symbols = {derivative: symbol for symbol, derivative in lowering.derivatives.items()}
        derivatives = {symbols[derivative]: derivative for derivative in readout.derivatives}
        terms = tuple(Term(symbol.name, "probe", symbol) for symbol in derivatives)
        self.probe = Group("probe", terms, derivatives, (), lowering.tail)

    @cached_property
    def fresh(self) -> list[Sample]:
        """Return, for each group, points that no run trains on, or its held-out rows."""
        return [
            bundle.sample(source.held or source.training)
            if isinstance(source := bundle.source, Rows)
            else bundle.sample(source.draw(sobol, (2, 0), range(1), FRESH[not is_inside(bundle)]))
            for bundle in self.bundles
        ]

    @cached_property
    def splits(self) -> dict[str, dict[Group, Sample]]:
        """Return `training` and `held_out` rows of each group that holds some out."""
        found: dict[str, dict[Group, Sample]] = {}
        for bundle in self.bundles:
            if isinstance(rows := bundle.source, Rows) and rows.held:
                for name, points in (("training", rows.training), ("held_out", rows.held)):
                    sample = bundle.sample(subsample(points, CURVE_ROWS))
                    found.setdefault(name, {})[bundle.group] = sample
        return found

    def residual(self, values: Sequence[np.ndarray], with_data: bool = True) -> float | None:
        """Return the root mean square of the terms' residuals."""
        sizes = self.term_residuals(values, with_data)
        return rms(np.array(sizes)) if sizes else None

    def term_residuals(self, values: Sequence[np.ndarray], with_data: bool = True) -> list[float]:
        """Return the root mean square of each squared term on `fresh`, automatically scaled."""
        rules = [rule for bundle in self.bundles for rule in bundle.rules]
        used, automatic = self.lowering.scales.terms, self.automatic.terms
        return [
            rms(value) * used[rule.name] / automatic[rule.name]
            for rule, value in zip(rules, values, strict=True)
            if rule.likelihood.squared and (with_data or rule.kind != "data")
        ]

    def landmarks(self, network: Evaluator, tail: np.ndarray, number: int) -> Points:
        """Return each field at the first `number` fixed points, where an equation holds for it."""
        points, masks = self._landmarks
        values = self.quantities(network, tail, select(points, slice(number)))
        return {k: values[k][mask[:number]] for k, mask in masks.items() if mask[:number].any()}

    @cached_property
    def _landmarks(self) -> tuple[Points, Points]:
        model = self._model
        points = model.interior.survey
        return points, {name: holds(name, points, model) for name in model.own_fields}

    def derivatives(self, network: Evaluator, points: Points) -> Sequence[np.ndarray]:
        return network(Sample(self.lowering.inputs(points), np.empty((count(points), 0))))

    def quantities(self, network: Evaluator, tail: np.ndarray, points: Points) -> Points:
        x = self._model.domain.array(points)
        derivatives = self.derivatives(network, points)
        return self.readout.quantities(x, derivatives, np.asarray(tail, float))


def holds(name: str, points: Points, model: Model) -> np.ndarray:
    """Return where a name is defined: in the region and, for a field, under an equation."""
    places = [
        rule.volume
        for rule in model.rules
        if rule.volume
        if rule.governs and {name, *model.pieces.get(name, ())} & model.jets.fields(rule.residual)
    ]
    return np.any([place.accepts(points) for place in places or [model.interior]], axis=0)


def subsample(points: Points, most: int) -> Points:
    """Return no more than so many of the points, and always the same ones."""
    if count(points) <= most:
        return points
    return select(points, np.random.default_rng(0).choice(count(points), most, replace=False))


def rms(values: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.square(values, dtype=float).sum() / np.size(values)))
