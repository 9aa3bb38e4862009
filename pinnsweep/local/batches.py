"""The rows of one set of terms, over all its patches at once."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pinnsweep.formulas.tape import join
from pinnsweep.local.equations import Formulation
from pinnsweep.local.faces import WAVENUMBER
from pinnsweep.local.patches import Patch
from pinnsweep.local.subdomains import Subdomain


class Batch:
    """The rows are ordered by point and then by term. The patches' balance rows follow them.

    `scales` is [patches, terms], and multiplies both kinds of row. `base` is added to the
    derivatives, so that the weights can be a correction to another solution.
    """

    def __init__(
        self,
        equations: Formulation,
        patches: Sequence[Patch],
        columns: Mapping[Subdomain, slice],
        first_row: int,
    ) -> None:
        self.equations, self.patches, self._columns = equations, patches, columns
        self.terms = terms = patches[0].terms
        self.counts = np.array([len(patch.x) for patch in patches])
        self.starts = np.concatenate([[0], np.cumsum(self.counts)])
        self.x = np.vstack([patch.x for patch in patches])
        self.given = terms.columns(join([patch.points for patch in patches]))
        self.roots = np.concatenate([patch.roots for patch in patches])
        self._moments = max(len(patch.moments) for patch in patches)
        self.width, self.first_row = len(terms.formulas), first_row
        self.size = self.width * (len(self.x) + len(patches) * self._moments)
        self.scales = np.ones((len(patches), self.width))
        self.base: Sequence[np.ndarray | float] = [0.0] * len(terms.derivatives)
        self._is_balanced = ~np.array(terms.bounds or [False] * self.width)
        # For each derivative: its support, its position in the tables, and its output there.
        self._sources = [
            (equations.homes[output][0], terms.orders.index(orders), equations.homes[output][1])
            for output, orders in terms.derivatives
        ]
        orders = np.array(terms.orders, int).reshape(-1, equations.inputs)
        # By support: the chain rule's factors, from a subdomain's coordinates to the inputs.
        self._stretch = {}
        for k in {support for support, _, _ in self._sources}:
            halves = [p.owners[k].half if k in p.owners else np.inf * p.box.sides for p in patches]
            stretch = ((equations.lengths / np.array(halves))[:, None] ** orders).prod(axis=2)
            self._stretch[k] = np.repeat(stretch, self.counts, axis=0)
        sides = np.array([patch.box.sides for patch in patches])
        self._units = ((2 * WAVENUMBER * equations.lengths / sides)[:, None] ** orders).prod(axis=2)
        self._slopes: list[np.ndarray] = []

    def rows_of(self, patch: int) -> np.ndarray:
        inside = np.arange(*(self.width * self.starts[patch : patch + 2]))
        first = self.width * (len(self.x) + self._moments * patch)
        balance = first + np.arange(self.width * len(self.patches[patch].moments))
        return self.first_row + np.concatenate([inside, balance])

    def losses(self, residual: np.ndarray) -> np.ndarray:
        """Return each patch's sum of squares at its points, given the rows of all batches."""
        own = residual[self.first_row :][: self.width * len(self.x)]
        return np.add.reduceat(own**2, self.width * self.starts[:-1])

    def values(self, x: np.ndarray) -> np.ndarray:
        """Return the formulas, as [points, terms]."""
        found = np.empty((len(self.x), self.width))
        for term, column in enumerate(self.terms.tapes[0](self._state(x))):
            found[:, term] = column
        return found

    def residual(self, x: np.ndarray) -> np.ndarray:
        return self.weighted(self.values(x))

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """Return the rows that these values of the formulas give."""
        weighted = values * self._row_weights()
        balanced = weighted * self._is_balanced
        moments = np.zeros((len(self.patches), self._moments, self.width))
        for patch, start, own in zip(self.patches, self.starts, moments, strict=False):
            own[: len(patch.moments)] = patch.moments @ balanced[start : start + len(patch.x)]
        return np.concatenate([weighted.ravel(), moments.ravel()])

    def linearise(self, x: np.ndarray) -> np.ndarray:
        """Evaluate the slopes at x, and return each term's sensitivity to each output.

        The result is [patches, terms, outputs]. It is the change that an error of size 1 causes, if
        that error varies on the scale of the patch's box. The unknown constants count as one more
        output.
        """
        state = self._state(x)
        self._slopes = [np.broadcast_to(s, len(self.x)) for s in self.terms.tapes[1](state)]
        squares = np.zeros((len(self.patches), self.width, self.equations.outputs + 1))
        for (term, variable), slope in zip(self.terms.slopes, self._slopes, strict=True):
            weights = self.roots**2 * (1 if self._is_balanced[term] else slope != 0)
            total, share = np.add.reduceat([weights * slope**2, weights], self.starts[:-1], axis=1)
            mean = total / np.where(share > 0, share, 1)
            if variable < len(self._sources):
                unit = self._units[:, self._sources[variable][1]]
                squares[:, term, self.terms.derivatives[variable].output] += mean * unit**2
            else:
                squares[:, term, -1] += mean
        return np.sqrt(squares)

    def blocks(self) -> Iterator[dict[Subdomain | None, np.ndarray]]:
        """Yield each patch's Jacobian by subdomain. The key None is for the unknown constants."""
        weights, count = self._row_weights(), len(self.terms.orders)
        outputs = {k: len(self.equations.supports[k].outputs) for k in self._stretch}
        slopes = {k: np.zeros((len(self.x), self.width, n, count)) for k, n in outputs.items()}
        by_unknowns = np.zeros((len(self.x), self.width, self.terms.unknowns))
        for (term, variable), slope in zip(self.terms.slopes, self._slopes, strict=True):
            if variable < len(self._sources):
                k, order, output = self._sources[variable]
                stretch = self._stretch[k][:, order]
                slopes[k][:, term, output, order] = slope * weights[:, term] * stretch
            else:
                by_unknowns[:, term, variable - len(self._sources)] = slope * weights[:, term]
        for patch, a, b in zip(self.patches, self.starts, self.starts[1:], strict=False):
            found: dict[Subdomain | None, np.ndarray] = {}
            for k, subdomain in patch.owners.items():
                rows = np.empty(
                    (b - a + len(patch.moments), self.width * outputs[k], patch.tables[k].shape[2])
                )
                np.matmul(
                    slopes[k][a:b].reshape(b - a, -1, count), patch.tables[k], out=rows[: b - a]
                )
                found[subdomain] = self._balanced(patch, rows)
            if self.terms.unknowns:
                spare = ((0, len(patch.moments)), (0, 0), (0, 0))
                found[None] = self._balanced(patch, np.pad(by_unknowns[a:b], spare))
            yield found

    def _balanced(self, patch: Patch, rows: np.ndarray) -> np.ndarray:
        """Fill in the balance rows, which follow the points along the first axis."""
        flat, points = rows.reshape(len(rows), -1), len(patch.x)
        np.matmul(patch.moments, flat[:points], out=flat[points:])
        if not self._is_balanced.all():
            rows.reshape(len(rows), self.width, -1)[points:, ~self._is_balanced] = 0
        return rows.reshape(len(rows) * self.width, -1)

    def _row_weights(self) -> np.ndarray:
        return self.roots[:, None] * np.repeat(self.scales, self.counts, axis=0)

    def _state(self, x: np.ndarray) -> dict[str, np.ndarray]:
        raw: dict[int, np.ndarray] = {}
        for k in self._stretch:
            outputs, count = len(self.equations.supports[k].outputs), len(self.terms.orders)
            raw[k] = np.zeros((len(self.x) * count, outputs))
            for patch, a, b in zip(self.patches, self.starts, self.starts[1:], strict=False):
                if k in patch.owners:
                    weights = x[self._columns[patch.owners[k]]].reshape(outputs, -1)
                    table = patch.tables[k].reshape(-1, weights.shape[1])
                    np.matmul(table, weights.T, out=raw[k][a * count : b * count])
            raw[k] = raw[k].reshape(len(self.x), count, outputs)
        derivatives = [
            raw[k][:, order, output] * self._stretch[k][:, order] + base
            for (k, order, output), base in zip(self._sources, self.base, strict=True)
        ]
        tail = x[len(x) - self.terms.unknowns :]
        return self.given | dict(zip(self.terms.variables, [*derivatives, *tail], strict=True))
