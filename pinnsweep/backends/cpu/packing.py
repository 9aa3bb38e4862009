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

        table = np.hstack(sample).reshape(draws, self.count, -1)
        self.points = zeros(draws, self.vectors, table.shape[2], lanes)
        with np.errstate(over="ignore"):  # too large for the precision: the loss will say so
            self.points[:] = table[:, self._order].swapaxes(2, 3)
        self.shares, self.values = (zeros(self.vectors, terms, lanes) for _ in range(2))

    def set_shares(self, term: int, shares: np.ndarray) -> None:
        self.shares[:, term] = shares[self._order]
        self.shares[-1, term, (self.count - 1) % self.shares.shape[2] + 1 :] = 0

    def term_values(self) -> list[np.ndarray]:
        return [values.flatten()[: self.count] for values in self.values.swapaxes(0, 1)]
