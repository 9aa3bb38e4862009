"""The rows of a set of faces, all at once."""

from collections.abc import Mapping, Sequence

import numpy as np

from pinnsweep.local.faces import Faces
from pinnsweep.local.subdomains import Subdomain


class Jumps:
    """The rows are ordered by face. `owners` has the numbers of each face's two subdomains.

    Unless it `is_whole`, only the leading rows of each face are fitted. The others are measured.
    """

    def __init__(
        self,
        faces: Faces,
        numbers: Mapping[Subdomain, int],
        starts: np.ndarray,
        first_row: int,
        is_whole: bool,
    ) -> None:
        self.faces, self.first_row, self.width = faces, first_row, len(faces.outputs)
        self.size = len(faces.sides) * self.width
        self.owners = np.array([(numbers[below], numbers[above]) for below, above in faces.sides])
        self.fitted = np.maximum(faces.leading, self.width * is_whole)
        self._scales = faces.scales
        tables = [table for pair in faces.tables for table in pair]
        alike: dict[int, list[int]] = {}
        for side, table in enumerate(tables):
            alike.setdefault(id(table), []).append(side)
        self._order = np.concatenate(list(alike.values()))
        self._products = [(tables[sides[0]].T, len(sides)) for sides in alike.values()]
        first = starts[self.owners.ravel()[self._order]]
        self._columns = first[:, None] + np.arange(tables[0].shape[1])

    def rows_of(self, face: int) -> slice:
        """Return the fitted rows of a face."""
        start = self.first_row + face * self.width
        return slice(start, start + int(self.fitted[face]))

    def scale(self, stiffness: np.ndarray) -> None:
        """Weight each jump by its output's lesser stiffness, given as [subdomains, outputs]."""
        least = stiffness[self.owners].min(axis=1)
        self._scales = self.faces.scales * least[:, None, self.faces.outputs]

    def residual(self, x: np.ndarray) -> np.ndarray:
        weights, start = x[self._columns], 0
        found, traces = np.empty((2, len(weights), self.width))
        for table, count in self._products:
            np.dot(weights[start : start + count], table, out=found[start : start + count])
            start += count
        traces[self._order] = found
        return (traces.reshape(self._scales.shape) * self._scales).sum(axis=1).ravel()

    def losses(self, residual: np.ndarray) -> np.ndarray:
        """Return each face's sum of squares without the balance's weights, given all rows.

        The first row has those of the fitted rows, and the second those of the others.
        """
        own = residual[self.first_row :][: self.size].reshape(-1, self.width)
        is_fitted = np.arange(self.width) < self.fitted[:, None]
        return ((own / self.faces.weights) ** 2 * [is_fitted, ~is_fitted]).sum(axis=2)

    def fill(self, first: int, targets: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        """Write the Jacobian of some faces, from the `first` on, into their sides' targets."""
        for k, (below, above) in enumerate(targets, first):
            left, right = (table[: len(below)] for table in self.faces.tables[k])
            scales = self._scales[k, :, : len(below), None]
            np.multiply(left, scales[0], out=below)
            if self.faces.sides[k][0] is self.faces.sides[k][1]:  # it is periodic, and one box long
                above += right * scales[1]
            else:
                np.multiply(right, scales[1], out=above)
