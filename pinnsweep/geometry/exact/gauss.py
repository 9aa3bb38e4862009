"""Gauss rules along one axis, with as many nodes as a curved piece needs."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, islice, pairwise
from math import acos, e
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pinnsweep.geometry.exact.arcs import Vector

HALVINGS = 10  # of an interval, at most
ROUGH = 1e-3  # the tolerance where a surface has small kinks
Key = TypeVar("Key")
Span = tuple[int, float, float]  # an axis, and the ends of an interval along it
# Gives arrays with a row for each node. The first has the integrands that test a rule.
Sample = Callable[[np.ndarray], Sequence[np.ndarray]]


class Piece(NamedTuple):
    """A rule over one smooth piece. Pieces with different labels are never joined."""

    x: np.ndarray
    normals: np.ndarray
    weights: np.ndarray
    label: Hashable


@cache
def legendre(*orders: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights of these rules on the unit interval, one after another."""
    if len(orders) > 1:
        nodes, weights = map(np.concatenate, zip(*map(legendre, orders), strict=True))
        return nodes, weights
    nodes, weights = np.polynomial.legendre.leggauss(*orders)
    return (nodes + 1) / 2, weights / 2


def gauss(
    start: float, end: float, *orders: int, singular: Iterable[float] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights for an integrand that may have square roots at `singular` points.

    The nearest on each side are removed by the substitution x = centre - radius cos(angle).
    """
    nodes, weights = legendre(*orders)
    length = end - start
    far, middle = 3 * length, (start + end) / 2
    left, right = start - far, end + far
    rounding = 1e-13 * max(abs(start), abs(end), length)  # a singular point this near is at the end
    for point in singular:
        if start - far < point < start + length / 1000:
            left = max(left, point if point < start - rounding else start)
        elif middle < end - length / 1000 < point < end + far:
            right = min(right, point if point > end + rounding else end)
    if left == start - far and right == end + far:
        return start + length * nodes, length * weights
    radius = (right - left) / 2
    first, last = (acos(max(1 - (x - left) / radius, -1)) for x in (start, end))
    angles = first + (last - first) * nodes
    along = left + 2 * radius * np.sin(angles / 2) ** 2
    return along, weights * np.sin(angles) * (radius * (last - first))


@cache
def _unit_block(order: int, axes: tuple[int, ...], columns: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = legendre(order)
    rows = np.indices([order] * len(axes)).reshape(len(axes), order ** len(axes))
    x = np.zeros((rows.shape[1], columns))
    x[:, axes] = nodes[rows].T
    return x, weights[rows].prod(axis=0)


def block(point: Vector, spans: Sequence[Span], order: int, label: Hashable) -> Piece:
    """Return the product rule of these intervals through a point. The last varies fastest."""
    low, widths, size = list(point), [0.0] * len(point), 1.0
    for axis, start, end in spans:
        low[axis], widths[axis], size = start, end - start, size * (end - start)
    x, weights = _unit_block(order, tuple([span[0] for span in spans]), len(low))
    return Piece(x * widths + low, np.zeros(x.shape), weights * size, label)


def extrude(piece: Piece, spans: Sequence[Span], order: int) -> Piece:
    for axis, start, end in spans:
        nodes, weights = gauss(start, end, order)
        x = piece.x.repeat(order, axis=0)
        x.reshape(-1, order, x.shape[1])[:, :, axis] = nodes
        normals = piece.normals.repeat(order, axis=0)
        piece = Piece(x, normals, (piece.weights[:, None] * weights).ravel(), piece.label)
    return piece


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """Return one piece for each label."""
    groups: dict[Hashable, list[Piece]] = {}
    for piece in pieces:
        groups.setdefault(piece.label, []).append(piece)
    return [
        group[0]
        if len(group) == 1
        else Piece._make([*(np.concatenate([p[i] for p in group]) for i in range(3)), label])
        for label, group in groups.items()
    ]


def runs(
    ends: Sequence[float], contents: Iterable[Iterable[Key]]
) -> Iterator[tuple[Key, float, float]]:
    """Yield each key with the range of every run of consecutive intervals that contain it."""
    opened: dict[Key, float] = {}
    for end, keys in zip(ends, [*contents, ()], strict=True):
        following = {key: opened.pop(key, end) for key in keys}
        yield from ((key, start, end) for key, start in opened.items())
        opened = following


class Accuracy:
    """Chooses the nodes for the curved pieces of one box.

    A rule is accepted when one with more nodes gives the same area, and the same integral of a
    plane wave. The wave is half as fast as the fastest that the uncut box's rule would integrate.
    """

    def __init__(
        self, low: Vector, high: Vector, order: int, tolerance: float, noise: float
    ) -> None:
        self.order, self.tolerance, self.noise, self.low = order, tolerance, noise, low
        fastest = 4 * order / e * tolerance ** (0.5 / order)
        self.wave = [fastest / (b - a) if b > a else 0.0 for a, b in zip(low, high, strict=True)]

    def integrands(self, x: np.ndarray, normals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return a row for each point: its weight times 1, the wave, and the wave's fluxes."""
        found = np.empty((len(x), 2 + x.shape[1]), complex)
        waves = weights * np.exp(1j * ((x - self.low) @ self.wave))
        found[:, 0], found[:, 1], found[:, 2:] = weights, waves, waves[:, None] * normals
        return found

    def fit(
        self,
        sample: Sample,
        span: tuple[float, float],
        singular: Sequence[float],
        together: int,
        halvings: int = 0,
        allowed: float = 0.0,
    ) -> list[np.ndarray]:
        """Return the weights of a rule over the span, and the other arrays of `sample` on it.

        Nodes are added, and then the interval is halved, until the integrals converge. So many
        rules are sampled `together`.
        """
        trials = self._trials(sample, span, singular, together)
        moments, rule, rows = next(trials)
        for better, *finer in trials:
            allowed = max(allowed, self.tolerance * abs(better[0]) + self.noise)
            if all(abs(a - b) <= allowed for a, b in zip(moments, better, strict=True)):
                break
            moments, (rule, rows) = better, finer
        else:
            if halvings < (HALVINGS if self.tolerance < ROUGH else 1):
                middle = sum(span) / 2
                halves = (
                    self.fit(sample, half, singular, together, halvings + 1, allowed)
                    for half in ((span[0], middle), (middle, span[1]))
                )
                return [np.concatenate(both) for both in zip(*halves, strict=True)]
        return [column[rows] for column in rule]

    def _trials(
        self, sample: Sample, span: tuple[float, float], singular: Sequence[float], together: int
    ) -> Iterator[tuple[list[complex], Any, Any]]:
        """Yield the integrals of ever finer rules, each with arrays and its own slice of them."""
        sequence = iter(_orders(self.order))
        while orders := tuple(islice(sequence, together)):
            along, weights = gauss(*span, *orders, singular=singular)
            (integrands, *columns), starts = sample(along), [0, *accumulate(orders)]
            totals = np.add.reduceat(integrands * weights[:, None], starts[:-1]).tolist()
            for moments, ends in zip(totals, pairwise(starts), strict=True):
                yield moments, [weights, *columns], slice(*ends)


@cache
def _orders(least: int) -> list[int]:
    """Return the numbers of nodes that are tried before an interval is halved."""
    orders = [least]
    while orders[-1] <= least + 20:
        orders.append(orders[-1] + 2 + orders[-1] // 5)
    return orders
