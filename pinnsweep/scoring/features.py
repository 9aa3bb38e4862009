"""The pictures of a fit to a table of features: confusion matrices and parity plots."""

import numpy as np

from pinnsweep.problem.features.validation import FeatureValidation, row_numbers
from pinnsweep.problem.likelihoods import Categorical, measured
from pinnsweep.problem.model import Rows
from pinnsweep.problem.validation import Evaluator, subsample
from pinnsweep.scoring.scorer import Scorer

PICTURED = 2000  # rows in the picture of a regression
EXAMPLES = 8  # rows that are stored with their predictions, to notice an edited network


class FeatureScorer(Scorer):
    _validation: FeatureValidation

    def picture(
        self, network: Evaluator, tail: np.ndarray, subdomains: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Return each field's confusion matrix, or its predictions beside the measurements."""
        arrays = {}
        for rule in self._model.rules:
            assert isinstance(rule.source, Rows)
            likelihood, points = rule.likelihood, rule.source.held or rule.source.training
            name = likelihood.quantity
            points = points if likelihood.classifies else subsample(points, PICTURED)
            true, found = (
                points[measured(name).name],
                self._validation.quantities(network, tail, points)[name],
            )
            arrays[f"rows.{name}"] = np.array("held-out" if rule.source.held else "training")
            if not likelihood.classifies:
                arrays[f"parity.{name}"] = np.array([true, found])
                continue
            labels = likelihood.classes if isinstance(likelihood, Categorical) else (0, 1)
            counts = arrays[f"confusion.{name}"] = np.zeros((len(labels), len(labels)), int)
            cells = np.searchsorted(labels, [true, np.nan_to_num(found, nan=labels[0]).round()])
            np.add.at(counts, tuple(cells), 1)
            arrays[f"classes.{name}"] = np.array(self._validation.classes.get(name, labels), str)
        examples = subsample(points, EXAMPLES)
        return arrays | {
            "examples": self._validation.matrix[
                row_numbers(examples, len(self._validation.matrix))
            ].astype(float),
            "examples.values": self._validation.quantities(network, tail, examples)[
                self._validation.readout.names[0]
            ],
        }
