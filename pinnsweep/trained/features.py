"""New rows for a run that was fitted to `features`, encoded as its training rows were."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import join
from pinnsweep.problem.features.encoding import Encoding, FeatureMatrix
from pinnsweep.problem.readout import Readout
from pinnsweep.store.records import Record

BLOCKS = 4  # of rows, for each time that the networks are rebuilt


def predict_rows(
    records: Sequence[Record], readout: Readout, model: Mapping[str, Any], path: Path
) -> dict[str, np.ndarray]:
    """Return the ensemble's columns for each row of a table, under the `model`'s encoding."""
    encoding = Encoding(**model["features"])
    matrix = encoding.read(path, model.get("dates", {}))
    _warn_unfamiliar(matrix, encoding, readout)

    from pinnsweep.trained.evaluation import evaluate  # torch only now: bad input fails at once

    size = BLOCKS * matrix.block
    blocks = (matrix[start : start + size].astype(float) for start in range(0, len(matrix), size))
    return join([evaluate(records, readout, block, ()) for block in blocks])


def _warn_unfamiliar(matrix: FeatureMatrix, encoding: Encoding, readout: Readout) -> None:
    low, high = np.array(readout.bounds)[: len(encoding.names)].T
    far = (matrix.numbers < low) | (matrix.numbers > high)
    if far.any():
        worst = encoding.names[far.sum(axis=0).argmax()]
        print(
            f"Warning: {far.any(axis=1).sum():,} of {len(far):,} rows have a value far outside "
            f"those of the training rows, most often in '{worst}'. Check the units.",
            file=sys.stderr,
        )
    for name, text in zip(encoding.vocabularies, matrix.texts, strict=True):
        if empty := np.count_nonzero(np.diff(text.indptr) == 0):
            print(
                f"Warning: in {empty:,} of {len(matrix):,} rows, '{name}' has no word that the run "
                "knows.",
                file=sys.stderr,
            )
