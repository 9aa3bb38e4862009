"""The rows of one set of terms, over all its patches at once."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise

import numpy as np

from pinnsweep.formulas.tape import join
from pinnsweep.local.equations import Formulation
from pinnsweep.local.faces import WAVENUMBER
from pinnsweep.local.patches import Patch
from pinnsweep.local.subdomains import Subdomain
from pinnsweep.support.tasks import TaskPool

AT_ONCE = 32  # one task takes so many patches, or faces

# The parts of a block that hold some rows, by subdomain. The key None is for the unknown constants.
Targets = Mapping[Subdomain | None, np.ndarray]


class Batch:
    """The rows are ordered by point and then by term. The patches' balance rows follow them.

    `base` is added to the derivatives, so that the weights can be a correction to another solution.
    """

    def __init__(
        self,
        equations: Formulation,
        patches: Sequence[Patch],
        columns: Mapping[Subdomain, slice],
        first_row: int,
        pool: TaskPool,
    ) -> None:
        self.equations, self.patches, self._pool = equations, patches, pool
        self.terms = terms = patches[0].terms
        self.counts = np.array([len(patch.x) for patch in patches])
        self.starts: list[int] = [0, *np.cumsum(self.counts).tolist()]
        self.x = np.concatenate([patch.x for patch in patches])
        if readings := [patch.readings for patch in patches if patch.readings]:
            self.given = terms.columns(join(readings))
        else:
            normals = np.concatenate([patch.normals for patch in patches])
            self.given = terms.columns(equations.points(self.x, normals))
        self.roots = np.concatenate([patch.roots for patch in patches])
        self.width, self.first_row = len(terms.formulas), first_row
        self._balances = np.cumsum([len(self.x), *(len(p.moments) for p in patches)]).tolist()
        self.size = self.width * self._balances[-1]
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
        self._products: dict[int, list[tuple[slice, np.ndarray, np.ndarray]]] = {}
        for k in {support for support, _, _ in self._sources}:
            halves = [p.owners[k].half if k in p.owners else np.inf * p.box.sides for p in patches]
            stretch = ((equations.lengths / np.array(halves))[:, None] ** orders).prod(axis=2)
            self._stretch[k] = np.repeat(stretch.T, self.counts, axis=1)
            self._products[k] = []
            for first, end in _runs(patch.tables.get(k) for patch in patches):
                if (table := patches[first].tables.get(k)) is not None:
                    starts = [columns[patch.owners[k]].start for patch in patches[first:end]]
                    weights = np.add.outer(starts, np.arange(patches[first].owners[k].weights.size))
                    points = slice(self.starts[first], self.starts[end])
                    self._products[k].append((points, table, weights.reshape(-1, table.shape[2])))
        self._alike = _runs(patch.moments for patch in patches)
        sides = np.array([patch.box.sides for patch in patches])
        self._units = ((2 * WAVENUMBER * equations.lengths / sides)[:, None] ** orders).prod(axis=2)
        self._slopes: list[np.ndarray] = []
        self._row_weights = np.empty(0)  # until `scale`

    def rows_of(self, patch: int) -> list[slice]:
        """Return a patch's rows: those of its points, and its balance rows."""
        first, width = self.first_row, self.width
        return [
            slice(first + width * ends[patch], first + width * ends[patch + 1])
            for ends in (self.starts, self._balances)
        ]

    def losses(self, residual: np.ndarray) -> np.ndarray:
        """Return each patch's sum of squares at its points, given the rows of all batches."""
        own = residual[self.first_row :][: self.width * len(self.x)]
        return np.add.reduceat(own**2, self.width * np.array(self.starts[:-1]))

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
        rows, starts, balances = (
            np.empty((self._balances[-1], self.width)),
            self.starts,
            self._balances,
        )
        np.multiply(values, self._row_weights, out=rows[: len(self.x)])
        for first, end in self._alike:
            moments = self.patches[first].moments
            points = rows[starts[first] : starts[end]].reshape(end - first, -1, self.width)
            balance = rows[balances[first] : balances[end]]
            np.matmul(moments, points, out=balance.reshape(end - first, len(moments), self.width))
        rows[len(self.x) :, ~self._is_balanced] = 0
        return rows.ravel()

    def scale(self, scales: np.ndarray) -> None:
        """Set the factors of all rows, as [patches, terms]."""
        self._row_weights = self.roots[:, None] * np.repeat(scales, self.counts, axis=0)

    def linearise(self, x: np.ndarray) -> np.ndarray:
        """Evaluate the slopes at x, and return each term's sensitivity to each output.

        The result is [patches, terms, outputs]. It is the change that an error of size 1 causes, if
        that error varies on the scale of the patch's box. The unknown constants count as one more
        output.
        """
        terms, starts, weights = self.terms, self.starts[:-1], self.roots**2
        state = self.given if terms.is_linear else self._state(x)
        self._slopes = [np.broadcast_to(slope, len(self.x)) for slope in terms.tapes[1](state)]
        squares = np.zeros((len(self.patches), self.width, self.equations.outputs + 1))
        whole = np.add.reduceat(weights, starts)
        for (term, variable), slope in zip(terms.slopes, self._slopes, strict=True):
            is_balanced = self._is_balanced[term]
            share = whole if is_balanced else np.add.reduceat(weights * (slope != 0), starts)
            mean = np.add.reduceat(weights * slope**2, starts) / np.where(share > 0, share, 1)
            if variable < len(self._sources):
                unit = self._units[:, self._sources[variable][1]]
                squares[:, term, self.terms.derivatives[variable].output] += mean * unit**2
            else:
                squares[:, term, -1] += mean
        return np.sqrt(squares)

    def fill(self, first: int, targets: Sequence[Targets]) -> None:
        """Write the Jacobian of some patches, from the `first` on, into their targets."""
        starts = self.starts[first : first + len(targets) + 1]
        points, count = slice(starts[0], starts[-1]), len(self.terms.orders)
        weights = self._row_weights[points]
        outputs = {k: len(self.equations.supports[k].outputs) for k in self._stretch}
        slopes = {k: np.zeros((*weights.shape, n, count)) for k, n in outputs.items()}
        by_unknowns = np.zeros((*weights.shape, self.terms.unknowns))
        for (term, variable), slope in zip(self.terms.slopes, self._slopes, strict=True):
            weighted = slope[points] * weights[:, term]
            if variable < len(self._sources):
                k, order, output = self._sources[variable]
                slopes[k][:, term, output, order] = weighted * self._stretch[k][order, points]
            else:
                by_unknowns[:, term, variable - len(self._sources)] = weighted
        for patch, start, own in zip(self.patches[first:], starts, targets, strict=False):
            inside = len(patch.x)
            part = slice(start - starts[0], start - starts[0] + inside)
            for owner, target in own.items():
                rows = target if target.flags.c_contiguous else np.empty(target.shape)
                flat = rows.reshape(inside + len(patch.moments), -1)
                if owner:
                    table = patch.tables[owner.support]
                    product = flat[:inside].reshape(inside, -1, table.shape[2])
                    np.matmul(
                        slopes[owner.support][part].reshape(inside, -1, count), table, product
                    )
                else:
                    flat[:inside] = by_unknowns[part].reshape(inside, -1)
                np.matmul(patch.moments, flat[:inside], out=flat[inside:])
                if any(self.terms.bounds):
                    rows.reshape(len(flat), self.width, -1)[inside:, ~self._is_balanced] = 0
                if rows is not target:
                    target[:] = rows

    def _state(self, x: np.ndarray) -> dict[str, np.ndarray]:
        raw, count = dict[int, np.ndarray](), len(self.terms.orders)

        def multiply(k: int, points: slice, table: np.ndarray, weights: np.ndarray) -> None:
            found = x[weights] @ table.reshape(-1, table.shape[2]).T
            found = found.reshape(-1, len(raw[k]), len(table), count).transpose(1, 3, 0, 2)
            stretch = self._stretch[k][:, points].reshape(found.shape[1:])
            np.multiply(found, stretch, out=raw[k][:, :, points].reshape(found.shape))

        for k, products in self._products.items():
            raw[k] = np.zeros((len(self.equations.supports[k].outputs), count, len(self.x)))
            pool = self._pool if self.terms.has_volume else TaskPool()  # others are too small
            pool.run([partial(multiply, k, *product) for product in products])
        pairs = zip(self._sources, self.base, strict=True)
        derivatives = [raw[k][output, order] + base for (k, order, output), base in pairs]
        tail = x[len(x) - self.terms.unknowns :]
        return self.given | dict(zip(self.terms.variables, [*derivatives, *tail], strict=True))


def _runs(arrays: Iterable[np.ndarray | None]) -> list[tuple[int, int]]:
    """Return short ranges over which an array stays the very same, so that one product serves."""
    ends = accumulate((len(list(run)) for _, run in groupby(arrays, id)), initial=0)
    return [(k, min(k + AT_ONCE, b)) for a, b in pairwise(ends) for k in range(a, b, AT_ONCE)]
