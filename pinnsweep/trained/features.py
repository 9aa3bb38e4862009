"""New rows for a run that was fitted to `features`, encoded as its training rows were."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pinnsweep.problem.features.encoding import Encoding, FeatureMatrix
from pinnsweep.problem.readout import Readout


def read_rows(path: Path, stored: Mapping[str, Any], readout: Readout) -> FeatureMatrix:
    """Return the table's features, with a warning of rows that are unlike any in training."""
    encoding = Encoding(**stored)
    matrix = encoding.read(path)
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
    return matrix
