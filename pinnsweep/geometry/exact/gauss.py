"""Gauss rules along one axis, with as many nodes as a curved piece needs."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from math import acos, e
from typing import NamedTuple, TypeVar

import numpy as np

HALVINGS = 10  # of an interval, at most
ROUGH = 1e-3  # the tolerance where a surface has small kinks
Key = TypeVar("Key")


class Piece(NamedTuple):
    """A rule over one smooth piece. Pieces with different labels are never joined."""

    x: np.ndarray
    normals: np.ndarray
    weights: np.ndarray
    label: Hashable


@cache
def _legendre(order: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def gauss(
    start: float, end: float, order: int, singular: Iterable[float] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights for an integrand that may have square roots at `singular` points.

    The nearest on each side are removed by the substitution x = centre - radius cos(angle).
    """
    nodes, weights = _legendre(order)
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


def extrude(piece: Piece, axis: int, start: float, end: float, order: int) -> Piece:
    nodes, weights = gauss(start, end, order)
    x = piece.x.repeat(order, axis=0)
    x.reshape(-1, order, x.shape[1])[:, :, axis] = nodes
    normals = piece.normals.repeat(order, axis=0)
    return Piece(x, normals, (piece.weights[:, None] * weights).ravel(), piece.label)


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
        self, low: np.ndarray, high: np.ndarray, order: int, tolerance: float, noise: float
    ) -> None:
        self.order, self.tolerance, self.noise, self.low = order, tolerance, noise, low
        fastest = 4 * order / e * tolerance ** (0.5 / order)
        self.wave = np.divide(fastest, high - low, out=np.zeros(len(low)), where=high > low)

    def fit(
        self,
        rule: Callable[[np.ndarray, np.ndarray], list[Piece]],
        start: float,
        end: float,
        singular: Sequence[float],
        halvings: int = 0,
        allowed: float = 0.0,
    ) -> list[Piece]:
        """Return the pieces that `rule` builds on a Gauss rule from `start` to `end`.

        Nodes are added, and then the interval is halved, until the moments converge.
        """
        nodes = self.order
        pieces = rule(*gauss(start, end, nodes, singular))
        moments = self._moments(pieces)
        while nodes <= self.order + 20:
            nodes += 2 + nodes // 5
            finer = rule(*gauss(start, end, nodes, singular))
            better = self._moments(finer)
            allowed = max(allowed, self.tolerance * abs(better[0]) + self.noise)
            if abs(moments - better).max() <= allowed:
                return pieces
            pieces, moments = finer, better
        if halvings == (HALVINGS if self.tolerance < ROUGH else 1):
            return pieces
        middle = (start + end) / 2
        halves = ((start, middle), (middle, end))
        return joined(
            p for h in halves for p in self.fit(rule, *h, singular, halvings + 1, allowed)
        )

    def _moments(self, pieces: list[Piece]) -> np.ndarray:
        total = np.zeros(2 + len(self.low), complex)
        for x, normals, weights, _ in pieces:
            waves = weights * np.exp(1j * ((x - self.low) @ self.wave))
            total[0] += weights.sum()
            total[1] += waves.sum()
            total[2:] += waves @ normals
        return total
