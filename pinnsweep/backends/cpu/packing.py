"""One group's numbers for each point, laid out so that a vector of points is contiguous."""

import numpy as np

from pinnsweep.backends.cpu.target import Target
from pinnsweep.problem.terms import Sample


class PackedPoints:
    """A group's points, shares and values. Padding lanes repeat the last point with share zero."""

    def __init__(self, sample: Sample, draws: int, terms: int, target: Target) -> None:
        self.count = len(sample.inputs) // draws
        self.vectors, lanes = -(-self.count // target.lanes), target.lanes
        self._order = np.minimum(np.arange(self.vectors * lanes), self.count - 1).reshape(-1, lanes)

        def zeros(*shape: int) -> np.ndarray:
            return target.zeros(int(np.prod(shape))).reshape(shape)

        inputs, columns = (array.shape[1] for array in sample)
        self.points = zeros(draws, self.vectors, inputs + columns, lanes)
        with np.errstate(over="ignore"):  # too large for the precision: the loss will say so
            for part, array in zip(np.split(self.points, [inputs], axis=2), sample, strict=True):
                _interleave(part, array.reshape(draws, self.count, array.shape[1]))
        self.shares, self.values = (zeros(self.vectors, terms, lanes) for _ in range(2))

    def set_shares(self, term: int, shares: np.ndarray) -> None:
        self.shares[:, term] = shares[self._order]
        self.shares[-1, term, (self.count - 1) % self.shares.shape[2] + 1 :] = 0

    def term_values(self) -> list[np.ndarray]:
        return [values.flatten()[: self.count] for values in self.values.swapaxes(0, 1)]


def _interleave(packed: np.ndarray, table: np.ndarray) -> None:
    """Fill [draw, vector, column, lane] from [draw, point, column], with no copy in between."""
    lanes = packed.shape[3]
    for lane in range(lanes):
        rows = table[:, lane::lanes]
        packed[:, : rows.shape[1], :, lane] = rows
    if used := table.shape[1] % lanes:
        packed[:, -1, :, used:] = table[:, -1, :, None]
