"""Scores a fit to features, a block of rows at a time."""

import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import Points, count, select
from pinnsweep.problem.features.encoding import FeatureMatrix
from pinnsweep.problem.likelihoods import Categorical, measured
from pinnsweep.problem.model import Rows
from pinnsweep.problem.scoring.scorer import Evaluator, Scorer, subsample
from pinnsweep.problem.terms import Sample

ROW = "rowshare"  # the model's one coordinate: how far down the table a row is
WATCHED = 2048  # held-out rows that early stopping looks at
PICTURED = 2000  # rows in the picture of a regression
EXAMPLES = 8  # rows that are stored with their predictions, to notice an edited network


def row_numbers(points: Points, rows: int) -> np.ndarray:
    return np.minimum((points[ROW] * rows).astype(int), rows - 1)


class FeatureScorer(Scorer):
    def __init__(self, matrix: FeatureMatrix, classes: dict[str, list[str]], *rest: Any) -> None:
        super().__init__(*rest)
        self._matrix, self._classes = matrix, classes
        self._latest: tuple[Any, Any, list[np.ndarray]] = (None, None, [])

    @cached_property
    def fresh(self) -> list[Sample]:
        return [
            bundle.sample(subsample(rows.held or rows.training, WATCHED))
            for bundle in self._bundles
            if isinstance(rows := bundle.source, Rows)
        ]

    def picture(self, network: Evaluator, tail: np.ndarray) -> dict[str, np.ndarray]:
        """Return each field's confusion matrix, or its predictions beside the measurements."""
        arrays = {}
        for rule in self._model.rules:
            assert isinstance(rule.source, Rows)
            likelihood, points = rule.likelihood, rule.source.held or rule.source.training
            name = likelihood.quantity
            points = points if likelihood.classifies else subsample(points, PICTURED)
            true, found = points[measured(name).name], self._quantities(network, tail, points)[name]
            arrays[f"rows.{name}"] = np.array("held-out" if rule.source.held else "training")
            if not likelihood.classifies:
                arrays[f"parity.{name}"] = np.array([true, found])
                continue
            labels = likelihood.classes if isinstance(likelihood, Categorical) else (0, 1)
            counts = arrays[f"confusion.{name}"] = np.zeros((len(labels), len(labels)), int)
            cells = np.searchsorted(labels, [true, np.nan_to_num(found, nan=labels[0]).round()])
            np.add.at(counts, tuple(cells), 1)
            arrays[f"classes.{name}"] = np.array(self._classes.get(name, labels), str)
        examples = subsample(points, EXAMPLES)
        return arrays | {
            "examples": self._matrix[row_numbers(examples, len(self._matrix))].astype(float),
            "examples.values": self._quantities(network, tail, examples)[self._readout.names[0]],
        }

    def _derivatives(self, network: Evaluator, points: Points) -> Sequence[np.ndarray]:
        """Costs and classes need the same outputs, so the latest are kept."""
        known, at, outputs = self._latest
        if at is points and known() is network:
            return outputs
        size, parts = self._matrix.block, []
        for start in range(0, count(points), size):
            parts.append(super()._derivatives(network, select(points, slice(start, start + size))))
        outputs = [np.concatenate(blocks) for blocks in zip(*parts, strict=True)]
        self._latest = weakref.ref(network), points, outputs
        return outputs
