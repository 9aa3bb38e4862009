"""The rows that join two subdomains: moments of the jumps in fields and in their derivatives."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from pinnsweep.local.cubatures import Cubatures
from pinnsweep.local.equations import Formulation
from pinnsweep.local.features import Features, Orders, exponents, gauss, legendre
from pinnsweep.local.first_grid import usual_sides
from pinnsweep.local.subdomains import Subdomain, joined, rounded

# Plain least squares lets force and heat leak a little from every subdomain. A residual disturbs
# the solution far away only through its low moments, so those get rows of their own with a large
# weight: the balance rows. Degrees 0 and 1 have the weight `BALANCE`, and the weight then falls
# with each degree.
BALANCE = 3000.0
# An elliptic problem's solution is determined by the jumps' moments up to this share of the
# features' degree, except along the sides of a box that is so many times longer than wide.
LEADING, SLENDER = 0.7, 2.5
WAVENUMBER = 3.0  # of a typical error, in the coordinates of its box

Pair = tuple[Subdomain, Subdomain]  # below and above a face


class Faces(NamedTuple):
    """The faces of one support that are normal to one axis, which all have the same rows.

    A face's jumps are the sum over both of its sides of `scales * (table @ weights)`.
    """

    axis: int
    sides: list[Pair]
    tables: list[tuple[np.ndarray, np.ndarray]]
    scales: np.ndarray  # [faces, sides, rows]
    outputs: np.ndarray  # the output of each row
    weights: np.ndarray  # the `balance` of each row
    leading: np.ndarray  # how many of its first rows each face is likely to need


class _Rows(NamedTuple):
    """What each row of a face measures."""

    wanted: tuple[Orders, ...]
    derivative: np.ndarray  # its position in `wanted`
    moment: np.ndarray
    output: np.ndarray
    weight: np.ndarray
    leading: int  # how many of the first rows hold the low moments


_Cut = tuple[float, tuple[np.ndarray, np.ndarray]]  # a face's area, and its tables


class Joiner:
    """Makes faces. Those between uncut subdomains share their tables."""

    def __init__(self, equations: Formulation, features: Features, cubatures: Cubatures) -> None:
        self.equations, self.features, self.cubatures = equations, features, cubatures
        self._rows, self._uncut = cache(self._list_rows), lru_cache(1000)(self._uncut_table)
        self._grid, weights = gauss(features.points, equations.inputs - 1)
        self._moments = _moments(self._grid, weights, features.degree)
        self._usual = usual_sides(equations, tuple(equations.domain.space))  # free of the units
        self._last: dict[tuple[int, int], dict[Pair, _Cut]] = {}  # by support and axis

    def faces(self, support: int, axis: int, pairs: list[Pair]) -> Faces | None:
        """Return the faces between subdomains whose boxes meet, without those that do not touch."""
        if not (rows := self._rows(support, axis)).wanted:
            return None
        last = self._last.get((support, axis), {})
        cut = [pair for pair in pairs if not (pair[0].is_uncut and pair[1].is_uncut)]
        known = {pair: last.get(pair) or self._cut(axis, *pair) for pair in cut}
        self._last[support, axis] = known
        if not (pairs := [pair for pair in pairs if pair not in known or known[pair][0]]):
            return None
        boxes = np.array([[(s.box.low, s.box.high, s.half) for s in pair] for pair in pairs])
        lows, highs, halves = boxes.transpose(2, 0, 1, 3)  # each is [faces, sides, inputs]
        low, high = lows.max(axis=1, keepdims=True), highs.min(axis=1, keepdims=True)
        corners = np.stack([(low - lows) / halves - 1, 1 - (highs - high) / halves], axis=2)
        corners[:, 0, :, axis], corners[:, 1, :, axis] = 1, -1
        others = np.arange(self.features.inputs) != axis
        areas, tables = (high - low)[:, 0, others].prod(axis=1), []
        for k, (pair, own) in enumerate(zip(pairs, rounded(corners), strict=True)):
            if pair in known:
                areas[k], (below, above) = known[pair]
            else:
                below, above = (self._uncut(support, axis, side.tobytes()) for side in own)
            tables.append((below, above))
        least = (highs - lows).min(axis=1, keepdims=True)
        roots = np.sqrt(areas / least[:, 0, others].prod(axis=1))[:, None, None]
        units = (least / 2 / WAVENUMBER / halves)[:, :, None] ** np.array(rows.wanted)
        scales = units.prod(axis=3)[:, :, rows.derivative] * roots * np.outer([1, -1], rows.weight)
        outputs = np.array(self.equations.supports[support].outputs)[rows.output]
        leading = np.where(self._is_long(axis, high - low, 2 * halves), len(outputs), rows.leading)
        return Faces(axis, pairs, tables, scales, outputs, rows.weight, leading)

    def _is_long(self, axis: int, extents: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """Return whether each face is a long side of one of its subdomains, given their `sides`."""
        extents, sides = extents / self._usual, sides / self._usual
        space = [k for k in self.equations.domain.space if k != axis]
        lengths = np.minimum(extents, sides)[:, :, space].max(axis=2, initial=0)
        return np.asarray((lengths > SLENDER * sides[:, :, axis]).any(axis=1))

    def _cut(self, axis: int, below: Subdomain, above: Subdomain) -> _Cut:
        a, b, rows = below.box, above.box, self._rows(below.support, axis)
        low, high = np.maximum(a.low, b.low), np.minimum(a.high, b.high)
        is_periodic = a.high[axis] != b.low[axis]
        low[axis] = high[axis] = a.high[axis] - 1e-10 * a.sides[axis] * is_periodic
        place = self.equations.supports[below.support].place
        if not (pieces := self.cubatures.of(place, low, high)):
            return 0.0, (np.empty(0), np.empty(0))
        x, _, weights = joined(pieces)
        x, area, tables = x.copy(), weights.sum(), []
        moments = _moments(x[:, np.arange(len(low)) != axis], weights / area, self.features.degree)
        for side, end in ((below, a.high[axis]), (above, b.low[axis])):
            x[:, axis] = end
            tables.append(_tested(rows, moments, side.table(x, rows.wanted), len(side.weights)))
        return area, (tables[0], tables[1])

    def _list_rows(self, support: int, axis: int) -> _Rows:
        """Return the rows of a face normal to the axis.

        A tangential derivative is continuous if the normal ones are, so it gets only its moments of
        degrees 0 and 1.
        """
        jumps = [self.equations.jumps[o][axis] for o in self.equations.supports[support].outputs]
        wanted = tuple(sorted({orders for each in jumps for orders in each}))
        degrees = exponents(self.equations.inputs - 1, self.features.degree).sum(axis=1)
        highest = self.features.degree
        rows = sorted(
            (degree + sum(orders), wanted.index(orders), moment, output, balance(degree, highest))
            for output, each in enumerate(jumps)
            for orders in each
            for moment, degree in enumerate(degrees.tolist())
            if degree <= (highest - sum(orders) if sum(orders) == orders[axis] else 1)
        )
        total, derivative, moment, output, weight = np.array(rows).reshape(-1, 5).T
        leading = int((total <= max([round(LEADING * highest), *total[weight > 1]])).sum())
        indices = derivative.astype(int), moment.astype(int), output.astype(int)
        return _Rows(wanted, *indices, weight, leading)

    def _uncut_table(self, support: int, axis: int, corners: bytes) -> np.ndarray:
        (low, high), rows = np.frombuffer(corners).reshape(2, -1), self._rows(support, axis)
        x = low + (high - low) * (np.insert(self._grid, axis, 0, axis=1) + 1) / 2
        table = self.features.uncut.table(x, rows.wanted, often=False)
        return _tested(rows, self._moments, table, len(self.equations.supports[support].outputs))


def balance(degree: int, of_features: int) -> float:
    """Return the weight of a residual's moments of this degree, given the features' degree.

    The weight is 1 for the five highest degrees, which leaves them free to meet the other rows.
    """
    highest = max(of_features - 5, 1)
    return BALANCE ** min(max(1 - (degree - 1) / highest, 0), 1)


def _tested(rows: _Rows, moments: np.ndarray, table: np.ndarray, outputs: int) -> np.ndarray:
    """Return the face's rows for one side, with a block of columns for each output."""
    tested = (moments @ table.reshape(len(table), -1)).reshape(len(moments), *table.shape[1:])
    found = np.zeros((len(rows.output), outputs, table.shape[2]))
    found[np.arange(len(found)), rows.output] = tested[rows.moment, rows.derivative]
    return found.reshape(len(found), -1)


def _moments(x: np.ndarray, weights: np.ndarray, degree: int) -> np.ndarray:
    """Return the rows that integrate against orthonormal polynomials, lowest degree first."""
    low, root = x.min(axis=0), np.sqrt(weights)
    spans = x.max(axis=0) - low
    values = legendre(2 * (x - low) / np.where(spans > 0, spans, 1) - 1, degree) * root
    found, rank = np.zeros_like(values), min(values.shape)
    reflectors, factors = lapack.dgeqrf(values.T)[:2]
    found[:rank] = lapack.dorgqr(reflectors[:, :rank], factors)[0].T * root
    return found
