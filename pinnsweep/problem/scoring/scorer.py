"""Scores a trained network. Whatever does not depend on the run is computed once."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import Points, count, evaluate, select
from pinnsweep.geometry.samplers import sobol
from pinnsweep.problem.likelihoods import measured
from pinnsweep.problem.lowering import Bundle, Lowering
from pinnsweep.problem.model import Rows
from pinnsweep.problem.readout import Readout
from pinnsweep.problem.sampling import is_inside
from pinnsweep.problem.scales.measure import Scales
from pinnsweep.problem.scoring.canvas import Canvas
from pinnsweep.problem.scoring.truth import Truth, holds
from pinnsweep.problem.terms import Group, Sample, Term

# The values of the probe's terms at a sample's points, in float64.
Evaluator = Callable[[Sample], Sequence[np.ndarray]]

FRESH = (2048, 512)  # points inside, and for each condition
SUBSAMPLE = 512  # points for the error in a run's history
CURVE_ROWS = 1024  # for the training and the held-out loss in that history, each
FINGERPRINT = 48
FLAT = 1e-9  # a reference that varies by less than this share of its size is a constant


class Scorer:
    """Scores runs of one problem. `tail` is the end of the weight vector, with the unknowns."""

    def __init__(
        self,
        lowering: Lowering,
        bundles: Sequence[Bundle],
        readout: Readout,
        truth: Truth,
        automatic: Scales,
    ) -> None:
        self._lowering, self._model = lowering, lowering.model
        self._bundles, self._readout = bundles, readout
        self._truth, self._automatic = truth, automatic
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
            for bundle in self._bundles
        ]

    @cached_property
    def splits(self) -> dict[str, dict[Group, Sample]]:
        """Return `training` and `held_out` rows of each group that holds some out."""
        found: dict[str, dict[Group, Sample]] = {}
        for bundle in self._bundles:
            if isinstance(rows := bundle.source, Rows) and rows.held:
                for name, points in (("training", rows.training), ("held_out", rows.held)):
                    sample = bundle.sample(subsample(points, CURVE_ROWS))
                    found.setdefault(name, {})[bundle.group] = sample
        return found

    def residual(self, values: Sequence[np.ndarray], with_data: bool = True) -> float | None:
        """Return the root mean square of the terms' residuals."""
        sizes = self.term_residuals(values, with_data)
        return _rms(np.array(sizes)) if sizes else None

    def term_residuals(self, values: Sequence[np.ndarray], with_data: bool = True) -> list[float]:
        """Return the root mean square of each squared term on `fresh`, automatically scaled."""
        rules = [rule for bundle in self._bundles for rule in bundle.rules]
        used, automatic = self._lowering.scales.terms, self._automatic.terms
        return [
            _rms(value) * used[rule.name] / automatic[rule.name]
            for rule, value in zip(rules, values, strict=True)
            if rule.likelihood.squared and (with_data or rule.kind != "data")
        ]

    def error(self, network: Evaluator, tail: np.ndarray) -> float | None:
        """Return `rel_l2` on a subsample of its points."""
        return _worst(self._errors(network, tail, *self._subsample))

    def scores(self, network: Evaluator, tail: np.ndarray) -> dict[str, Any]:
        """Return the scores of a run, by name."""
        truth, exact = self._truth, self._model.exact
        errors = self._errors(network, tail, truth.points, truth.values)
        unknowns = self._readout.constants(tail)
        truths = {name: float(exact[name]) for name in unknowns if name in exact}
        marks = self.landmarks(network, tail, FINGERPRINT)
        return {
            "rel_l2": _worst(errors),
            "centered_l2": _worst({k: error * self._centering(k) for k, error in errors.items()}),
            "field_errors": errors,
            "absolute": [name for name, true in truth.values.items() if not np.nansum(abs(true))],
            "reference_accuracy": truth.accuracy,
            "unknowns": unknowns,
            "unknown_errors": {k: abs(unknowns[k] - v) / (abs(v) or 1) for k, v in truths.items()},
            "fingerprint": {name: values.tolist() for name, values in marks.items()},
            **self._fit(network, tail),
        }

    def landmarks(self, network: Evaluator, tail: np.ndarray, number: int) -> Points:
        """Return each field at those of so many even points where it is solved for."""
        points, masks = self._landmarks
        values = self._quantities(network, tail, select(points, slice(number)))
        return {k: values[k][mask[:number]] for k, mask in masks.items() if mask[:number].any()}

    def picture(self, network: Evaluator, tail: np.ndarray) -> dict[str, np.ndarray]:
        return self._canvas.paint(self._quantities(network, tail, self._canvas.points))

    @cached_property
    def _canvas(self) -> Canvas:
        return Canvas(self._model, self._truth, self._readout.names)

    @cached_property
    def _subsample(self) -> tuple[Points, Points]:
        truth = self._truth
        known = (np.flatnonzero(~np.isnan(values)) for values in truth.values.values())
        chosen = [np.random.default_rng(0).permutation(rows)[:SUBSAMPLE] for rows in known]
        rows = np.unique(np.concatenate([np.empty(0, int), *chosen]))
        return select(truth.points, rows), select(truth.values, rows)

    @cached_property
    def _landmarks(self) -> tuple[Points, Points]:
        model = self._model
        points = model.interior.survey
        return points, {name: holds(name, points, model) for name in model.own_fields}

    def _derivatives(self, network: Evaluator, points: Points) -> Sequence[np.ndarray]:
        return network(Sample(self._lowering.inputs(points), np.empty((count(points), 0))))

    def _quantities(self, network: Evaluator, tail: np.ndarray, points: Points) -> Points:
        x = self._model.domain.array(points)
        derivatives = self._derivatives(network, points)
        return self._readout.quantities(x, derivatives, np.asarray(tail, float))

    def _errors(
        self, network: Evaluator, tail: np.ndarray, points: Points, truths: Points
    ) -> dict[str, float]:
        """Return relative errors, or absolute ones where the reference is zero."""
        found = self._quantities(network, tail, points) if truths else {}
        errors = {}
        for name, true in truths.items():
            known = ~np.isnan(true)
            errors[name] = _rms(found[name][known] - true[known]) / (_rms(true[known]) or 1)
        return errors

    def _centering(self, name: str) -> float:
        """Return the factor that turns a field's error into one over the reference's variation.

        A constant has no variation, and keeps its relative error. A zero has no size either, so
        its error is taken over the field's automatic size.
        """
        true = self._truth.values[name]
        true = true[~np.isnan(true)]
        size, variation = _rms(true), _rms(true - true.mean())
        if not size:
            return 1 / self._automatic.sizes.get(name, 1.0)
        return size / variation if variation > max(FLAT, self._truth.accuracy or 0) * size else 1.0

    def _fit(self, network: Evaluator, tail: np.ndarray) -> dict[str, float]:
        """Return `nll` and `accuracy` on held-out rows. A plain fit without any uses its own."""
        tables = [(b, b.source) for b in self._bundles if isinstance(b.source, Rows)]
        judged = [(bundle, rows, rows.held) for bundle, rows in tables if rows.held]
        if not judged and len(tables) == len(self._bundles):
            judged = [(bundle, rows, rows.training) for bundle, rows in tables]
        figures: dict[str, list[np.ndarray]] = {}
        for bundle, rows, points in judged:
            tested = self._costs(network, tail, bundle, points)
            needs_variance = any(rule.likelihood.squared for rule in bundle.rules)
            trained = (
                self._costs(network, tail, bundle, rows.training) if needs_variance else tested
            )
            for rule, costs, own in zip(bundle.rules, tested, trained, strict=True):
                likelihood, scale = rule.likelihood, self._lowering.scales.terms[rule.name]
                with np.errstate(all="ignore"):
                    figures.setdefault("nll", []).append(likelihood.nll(costs, own, scale))
                if likelihood.classifies:
                    guessed = self._quantities(network, tail, points)[likelihood.quantity].round()
                    labels = points[measured(likelihood.quantity).name]
                    figures.setdefault("accuracy", []).append(guessed == labels)
        return {name: float(np.concatenate(parts).mean()) for name, parts in figures.items()}

    def _costs(
        self, network: Evaluator, tail: np.ndarray, bundle: Bundle, points: Points
    ) -> list[np.ndarray]:
        group = bundle.group
        symbols = (*self.probe.derivatives, *group.columns, *group.unknowns)
        arrays = (
            *self._derivatives(network, points),
            *bundle.precomputed(points).T,
            *np.asarray(tail, float),
        )
        values = {symbol.name: array for symbol, array in zip(symbols, arrays, strict=True)}
        return [evaluate(term.formula, values) for term in group.terms]


def subsample(points: Points, most: int) -> Points:
    """Return no more than so many of the points, and always the same ones."""
    if count(points) <= most:
        return points
    return select(points, np.random.default_rng(0).choice(count(points), most, replace=False))


def _rms(values: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def _worst(errors: dict[str, float]) -> float | None:
    return float(np.max(list(errors.values()))) if errors else None
