"""The rows that join two subdomains: moments of the jumps in fields and in their derivatives."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.linalg import block_diag

from pinnsweep.local.cubatures import Cubatures
from pinnsweep.local.equations import Formulation
from pinnsweep.local.features import Features, Orders, exponents, gauss
from pinnsweep.local.subdomains import Subdomain, joined

# Plain least squares lets force and heat leak a little from every subdomain. A residual disturbs
# the solution far away only through its low moments, so those get rows of their own with a large
# weight: the balance rows. Degrees 0 and 1 have the weight `BALANCE`, and the weight then falls
# with each degree.
BALANCE = 3000.0
WAVENUMBER = 3.0  # of a typical error, in the coordinates of its box


class Facet(NamedTuple):
    """A face's rows. The jumps are the sum over both sides of `scales * (table @ weights)`."""

    sides: tuple[Subdomain, Subdomain]
    tables: tuple[np.ndarray, np.ndarray]
    scales: tuple[np.ndarray, np.ndarray]
    outputs: np.ndarray  # the output of each row
    weights: np.ndarray  # the `balance` of each row
    axis: int


class _Rows(NamedTuple):
    """What each row of a face measures."""

    wanted: tuple[Orders, ...]
    derivative: np.ndarray  # its position in `wanted`
    moment: np.ndarray
    output: np.ndarray
    weight: np.ndarray


class Joiner:
    """Makes faces. Those between uncut subdomains share their tables."""

    def __init__(self, equations: Formulation, features: Features, cubatures: Cubatures) -> None:
        self.equations, self.features, self.cubatures = equations, features, cubatures
        self._rows, self._uncut = cache(self._list_rows), lru_cache(1000)(self._uncut_table)
        x, weights = gauss(features.points, equations.inputs - 1)
        self._grid, self._moments = x, _moments(x, weights, features.degree)

    def face(self, axis: int, below: Subdomain, above: Subdomain) -> Facet | None:
        """Return the face between two subdomains whose boxes meet, unless they do not touch."""
        if not (rows := self._rows(below.support, axis)).wanted:
            return None
        a, b, others = below.box, above.box, np.arange(self.equations.inputs) != axis
        low, high = np.maximum(a.low, b.low), np.minimum(a.high, b.high)
        ends = ((below, a.high[axis]), (above, b.low[axis]))
        if below.is_uncut and above.is_uncut:
            area, tables = (high - low)[others].prod(), []
            for side, end in ends:
                low[axis] = high[axis] = end
                corners = np.rint(side.local(np.array([low, high])) * 2**46) / 2**46
                tables.append(self._uncut(side.support, axis, corners.tobytes()))
        else:
            is_periodic = a.high[axis] != b.low[axis]
            low[axis] = high[axis] = a.high[axis] - 1e-10 * a.sides[axis] * is_periodic
            place = self.equations.supports[below.support].place
            if not (pieces := self.cubatures.of(place, low, high)):
                return None
            x, _, weights = joined(pieces)
            area, tables = weights.sum(), []
            moments = _moments(x[:, others], weights / area, self.features.degree)
            for side, end in ends:
                x[:, axis] = end
                table = side.table(x, rows.wanted)
                tables.append(_tested(rows, moments, table, len(side.weights)))
        halves, orders = np.minimum(a.sides, b.sides) / 2, np.array(rows.wanted)
        weight = rows.weight * np.sqrt(area / (2 * halves[others]).prod())
        first, second = (
            weight * ((halves / WAVENUMBER / side.half) ** orders).prod(axis=1)[rows.derivative]
            for side, _ in ends
        )
        return Facet(
            (below, above), (tables[0], tables[1]), (first, -second), rows.output, rows.weight, axis
        )

    def _list_rows(self, support: int, axis: int) -> _Rows:
        """Return the rows of a face normal to the axis.

        A tangential derivative is continuous if the normal ones are, so it gets only its moments of
        degrees 0 and 1.
        """
        jumps = [self.equations.jumps[o][axis] for o in self.equations.supports[support].outputs]
        wanted = tuple(sorted({orders for each in jumps for orders in each}))
        degrees = exponents(self.equations.inputs - 1, self.features.degree).sum(axis=1)
        rows = [
            (wanted.index(orders), moment, output, balance(degree, self.features.degree))
            for output, each in enumerate(jumps)
            for orders in each
            for moment, degree in enumerate(degrees)
            if degree <= (self.features.degree - sum(orders) if sum(orders) == orders[axis] else 1)
        ]
        derivative, moment, output, weight = np.array(rows).reshape(-1, 4).T
        return _Rows(
            wanted, derivative.astype(int), moment.astype(int), output.astype(int), 1.0 * weight
        )

    def _uncut_table(self, support: int, axis: int, corners: bytes) -> np.ndarray:
        (low, high), rows = np.frombuffer(corners).reshape(2, -1), self._rows(support, axis)
        x = low + (high - low) * (np.insert(self._grid, axis, 0, axis=1) + 1) / 2
        table = self.features.uncut.table(x, rows.wanted, often=False)
        return _tested(rows, self._moments, table, len(self.equations.supports[support].outputs))


def balance(degree: int, of_features: int) -> float:
    """Return the weight of a residual's moments of this degree, given the features' degree.

    The weight is 1 for the highest degrees, which leaves them free to meet the other rows. Features
    of a low degree need more such degrees.
    """
    highest = max(of_features - (5 if of_features <= 12 else 3), 1)
    return BALANCE ** min(max(1 - (degree - 1) / highest, 0), 1)


def _tested(rows: _Rows, moments: np.ndarray, table: np.ndarray, outputs: int) -> np.ndarray:
    """Return the face's rows for one side, with a block of columns for each output."""
    tested = (moments @ table.reshape(len(table), -1)).reshape(len(moments), *table.shape[1:])
    chosen = tested[rows.moment, rows.derivative]
    return block_diag(*(chosen[rows.output == output] for output in range(outputs)))


def _moments(x: np.ndarray, weights: np.ndarray, degree: int) -> np.ndarray:
    """Return the rows that integrate against orthonormal polynomials, lowest degree first."""
    every, root = exponents(x.shape[1], degree), np.sqrt(weights)[:, None]
    values = np.repeat(root, len(every), axis=1)
    for column, powers in zip(x.T, every.T, strict=True):
        unit = 2 * (column - column.min()) / (np.ptp(column) or 1) - 1
        values *= legvander(unit, degree)[:, powers]
    found = (np.linalg.qr(values)[0] * root).T
    return np.pad(found, ((0, len(every) - len(found)), (0, 0)))
