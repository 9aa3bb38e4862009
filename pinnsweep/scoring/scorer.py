"""Scores a trained network. Whatever does not depend on the run is computed once."""

from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import Points, evaluate, select
from pinnsweep.problem.likelihoods import measured
from pinnsweep.problem.lowering import Bundle
from pinnsweep.problem.model import Rows
from pinnsweep.problem.validation import Evaluator, Validation, rms
from pinnsweep.scoring.canvas import Canvas
from pinnsweep.scoring.functions import law_errors
from pinnsweep.scoring.truth import Truth

SUBSAMPLE = 512  # points for the error in a run's history
FINGERPRINT = 48
CORNER_SHARE = 0.002  # at most this share of the points is left out of an error
FLAT = 1e-9  # a reference that varies by less than this share of its size is a constant


class Scorer:
    """Scores runs of one problem. `tail` is the end of the weight vector, with the unknowns."""

    def __init__(self, validation: Validation, truth: Truth) -> None:
        self._validation, self._model, self.truth = validation, validation.lowering.model, truth
        self._canvas, self._centering = lru_cache(2)(self._new_canvas), cache(self._new_centering)

    def error(self, network: Evaluator, tail: np.ndarray) -> float | None:
        """Return `rel_l2` on a subsample of its points."""
        return _worst(self._errors(network, tail, *self._subsample))

    def errors(self, networks: Evaluator, tails: np.ndarray) -> np.ndarray:
        """Return `error` for several networks at once, or NaN if there is no reference.

        Their values are [networks, points], and `tails` is [unknowns, networks, 1].
        """
        errors = self._errors(networks, tails, *self._subsample).values()
        return np.max(np.broadcast_arrays(*errors or [np.nan]), axis=0)

    def scores(self, network: Evaluator, tail: np.ndarray) -> dict[str, Any]:
        """Return the scores of a run, by name."""
        truth, exact = self.truth, self._model.exact
        found = self._errors(network, tail, truth.points, truth.values)
        errors = {name: float(error) for name, error in found.items()}
        laws = law_errors(self._model, partial(self._validation.quantities, network, tail))
        unknowns = self._validation.readout.constants(tail)
        truths = {name: float(exact[name]) for name in unknowns if name in exact}
        marks = self._validation.landmarks(network, tail, FINGERPRINT)
        return {
            "rel_l2": _worst(laws | errors),
            "centered_l2": _worst({k: error * self._centering(k) for k, error in errors.items()}),
            "field_errors": laws | errors,
            "absolute": list(self._absolute),
            "reference_accuracy": truth.accuracy,
            "unknowns": unknowns,
            "unknown_errors": {k: abs(unknowns[k] - v) / (abs(v) or 1) for k, v in truths.items()},
            "fingerprint": {name: values.tolist() for name, values in marks.items()},
            **self._fit(network, tail),
        }

    def picture(
        self, network: Evaluator, tail: np.ndarray, subdomains: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        canvas = self.canvas(subdomains)
        return canvas.paint(self._validation.quantities(network, tail, canvas.points))

    def canvas(self, subdomains: np.ndarray | None) -> Canvas:
        return self._canvas(None if subdomains is None else subdomains.tobytes())

    def _new_canvas(self, subdomains: bytes | None) -> Canvas:
        shape = -1, 2, len(self._model.domain.names)
        ends = None if subdomains is None else np.frombuffer(subdomains).reshape(shape)
        return Canvas(self._model, self.truth, self._validation.readout.names, ends)

    @cached_property
    def _absolute(self) -> list[str]:
        truths = self._joined(self.truth.values)
        return [name for name, true in truths.items() if not np.nansum(abs(true))]

    @cached_property
    def _subsample(self) -> tuple[Points, Points]:
        truth = self.truth
        known = (np.flatnonzero(~np.isnan(values)) for values in truth.values.values())
        chosen = [np.random.default_rng(0).permutation(rows)[:SUBSAMPLE] for rows in known]
        rows = np.unique(np.concatenate([np.empty(0, int), *chosen]))
        return select(truth.points, rows), select(truth.values, rows)

    def _errors(
        self, network: Evaluator, tail: np.ndarray, points: Points, truths: Points
    ) -> dict[str, np.ndarray]:
        """Return relative errors, or absolute ones where the reference is zero."""
        found = self._validation.quantities(network, tail, points) if truths else {}
        errors, found = {}, found | self._joined(found)
        for name, true in self._joined(truths).items():
            with np.errstate(all="ignore"):
                known = ~np.isnan(true)
                squares = np.where(known, np.square(abs(found[name] - true)), 0)
                if (left_out := self._on_singular_corners(points, squares)).any():
                    known, squares = known & ~left_out, np.where(left_out, 0, squares)
                count, sizes = known.sum(axis=-1), np.where(known, np.square(abs(true)), 0)
                miss, size = (np.sqrt(each.sum(axis=-1) / count) for each in (squares, sizes))
                errors[name] = miss / np.where(size, size, 1)
        return errors

    def _on_singular_corners(self, points: Points, squares: np.ndarray) -> np.ndarray:
        """Return which points lie on corners, if those few hold most of the squared error.

        A solution may be infinite there, like the pressure under a sliding lid, or have no value.
        """
        domain, few = self._model.domain, int(CORNER_SHARE * squares.shape[-1])
        on_corner = np.zeros(squares.shape[-1], bool)
        if len(domain.space) != 2 or not few:
            return on_corner
        half = squares.sum(axis=-1) / 2
        if not (np.sort(squares)[..., -few:].sum(axis=-1) > half).any():
            return on_corner
        x = domain.array(points)[:, domain.space]
        for corner in domain.corners.x:
            on_corner |= (abs(x - corner) <= 1e-6 * domain.half[domain.space]).all(axis=1)
        is_singular = (on_corner.sum() <= few) & (squares[..., on_corner].sum(axis=-1) > half)
        return on_corner & is_singular[..., None]

    def _joined(self, values: Points) -> Points:
        """Return the columns with both parts of a complex value as one."""
        joined = dict(values)
        for name, (real, imaginary) in self._model.complex_parts.items():
            if real in joined and imaginary in joined:
                joined[name] = joined.pop(real) + 1j * joined.pop(imaginary)
        return joined

    def _new_centering(self, name: str) -> float:
        """Return the factor that turns a field's error into one over the reference's variation.

        A constant reference has no variation, so its error stays relative to its size. If the
        reference is zero, the error is taken over the field's automatic size.
        """
        true = self._joined(self.truth.values)[name]
        true = true[~np.isnan(true)]
        size, variation = rms(abs(true)), rms(abs(true - true.mean()))
        if not size:
            return 1 / self._validation.automatic.sizes.get(name, 1.0)
        return size / variation if variation > max(FLAT, self.truth.accuracy or 0) * size else 1.0

    def _fit(self, network: Evaluator, tail: np.ndarray) -> dict[str, float]:
        """Return `nll` and `accuracy` on held-out rows, or on a plain fit's training rows."""
        tables = [(b, b.source) for b in self._validation.bundles if isinstance(b.source, Rows)]
        judged = [(bundle, rows, rows.held) for bundle, rows in tables if rows.held]
        if not judged and len(tables) == len(self._validation.bundles):
            judged = [(bundle, rows, rows.training) for bundle, rows in tables]
        figures: dict[str, list[np.ndarray]] = {}
        for bundle, rows, points in judged:
            tested = self._costs(network, tail, bundle, points)
            needs_variance = any(rule.likelihood.squared for rule in bundle.rules)
            trained = (
                self._costs(network, tail, bundle, rows.training) if needs_variance else tested
            )
            for rule, costs, own in zip(bundle.rules, tested, trained, strict=True):
                likelihood, scale = (
                    rule.likelihood,
                    self._validation.lowering.scales.terms[rule.name],
                )
                with np.errstate(all="ignore"):
                    figures.setdefault("nll", []).append(likelihood.nll(costs, own, scale))
                if likelihood.classifies:
                    guessed = self._validation.quantities(network, tail, points)[
                        likelihood.quantity
                    ].round()
                    labels = points[measured(likelihood.quantity).name]
                    figures.setdefault("accuracy", []).append(guessed == labels)
        return {name: float(np.concatenate(parts).mean()) for name, parts in figures.items()}

    def _costs(
        self, network: Evaluator, tail: np.ndarray, bundle: Bundle, points: Points
    ) -> list[np.ndarray]:
        group = bundle.group
        symbols = (*self._validation.probe.derivatives, *group.columns, *group.unknowns)
        arrays = (
            *self._validation.derivatives(network, points),
            *bundle.precomputed(points).T,
            *np.asarray(tail, float),
        )
        values = {symbol.name: array for symbol, array in zip(symbols, arrays, strict=True)}
        return [evaluate(term.formula, values) for term in group.terms]


def _worst(errors: dict[str, Any]) -> float | None:
    return float(np.max(list(errors.values()))) if errors else None
