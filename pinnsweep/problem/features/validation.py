"""Evaluates a fit to features, a block of rows at a time."""

import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import Points, count, select
from pinnsweep.problem.features.encoding import FeatureMatrix
from pinnsweep.problem.model import Rows
from pinnsweep.problem.terms import Sample
from pinnsweep.problem.validation import Evaluator, Validation, subsample

ROW = "rowshare"  # the model's one coordinate: how far down the table a row is
WATCHED = 2048  # held-out rows that early stopping looks at


def row_numbers(points: Points, rows: int) -> np.ndarray:
    return np.minimum((points[ROW] * rows).astype(int), rows - 1)


class FeatureValidation(Validation):
    def __init__(self, matrix: FeatureMatrix, classes: dict[str, list[str]], *rest: Any) -> None:
        super().__init__(*rest)
        self.matrix, self.classes = matrix, classes
        self._latest: tuple[Any, Any, list[np.ndarray]] = (None, None, [])

    @cached_property
    def fresh(self) -> list[Sample]:
        return [
            bundle.sample(subsample(rows.held or rows.training, WATCHED))
            for bundle in self.bundles
            if isinstance(rows := bundle.source, Rows)
        ]

    def derivatives(self, network: Evaluator, points: Points) -> Sequence[np.ndarray]:
        """Return the network's outputs. The latest are cached for both costs and classes."""
        known, at, outputs = self._latest
        if at is points and known() is network:
            return outputs
        size, parts = self.matrix.block, []
        for start in range(0, count(points), size):
            parts.append(super().derivatives(network, select(points, slice(start, start + size))))
        outputs = [np.concatenate(blocks) for blocks in zip(*parts, strict=True)]
        self._latest = weakref.ref(network), points, outputs
        return outputs
