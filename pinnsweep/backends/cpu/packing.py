"""One group's numbers for each point, laid out so that a vector of points is contiguous."""

from math import prod

import numpy as np

from pinnsweep.backends.cpu.target import Target
from pinnsweep.problem.terms import Sample


class PackedPoints:
    """A group's points, shares and values. Padding lanes repeat the last point with share zero."""

    def __init__(self, sample: Sample, draws: int, terms: int, target: Target) -> None:
        self.count = len(sample.inputs) // draws
        self.vectors, lanes = -(-self.count // target.lanes), target.lanes

        def zeros(*shape: int) -> np.ndarray:
            return target.zeros(prod(shape)).reshape(shape)

        inputs, columns = (array.shape[1] for array in sample)
        self.points = zeros(draws, self.vectors, inputs + columns, lanes)
        with np.errstate(over="ignore"):  # too large for the precision: the loss will say so
            parts = self.points[:, :, :inputs], self.points[:, :, inputs:]
            for part, array in zip(parts, sample, strict=True):
                _interleave(part, array.reshape(draws, self.count, array.shape[1]))
        self.shares, self.values = (zeros(self.vectors, terms, lanes) for _ in range(2))

    def set_shares(self, term: int, shares: np.ndarray) -> None:
        padded = np.zeros((self.vectors, self.shares.shape[2]))
        padded.ravel()[: self.count] = shares
        self.shares[:, term] = padded

    def by_term(self, values: np.ndarray) -> list[np.ndarray]:
        """Return a copy of [..., vector, term, lane] as [..., point] for each term."""
        *rows, _, terms, _ = values.shape
        copies = (values[..., term, :].copy() for term in range(terms))
        return [copy.reshape(*rows, -1)[..., : self.count] for copy in copies]


def _interleave(packed: np.ndarray, table: np.ndarray) -> None:
    """Fill [draw, vector, column, lane] from [draw, point, column], with no copy in between."""
    draws, _, columns, lanes = packed.shape
    whole, used = divmod(table.shape[1], lanes)
    by_point = packed.swapaxes(2, 3)
    by_point[:, :whole] = table[:, : whole * lanes].reshape(draws, whole, lanes, columns)
    if used:
        by_point[:, -1, :used], by_point[:, -1, used:] = table[:, -used:], table[:, -1:]
