"""Gauss rules for the part of a place that lies in a box. They are cached, as cutting is slow."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from sympy import Expr

from pinnsweep.geometry.places import Place
from pinnsweep.geometry.quadrature import Quadrature
from pinnsweep.local.features import gauss
from pinnsweep.local.partition import Box
from pinnsweep.local.subdomains import joined
from pinnsweep.local.thinning import thinned

Breaks = tuple[Expr, ...]


class Cubatures:
    """Makes the rules. A place that is fixed along the `marched` axis is cut only once."""

    def __init__(self, whole: Box, order: int, marched: int | None) -> None:
        self.whole, self.order, self._axis = whole, order, marched
        self._sections = lru_cache(50_000)(self._section)
        self._nodes, self._weights = gauss(order, len(whole.low))
        self._normals = np.zeros_like(self._nodes)

    def uncut(self, box: Box) -> Quadrature:
        x = box.centre + box.sides / 2 * self._nodes
        return Quadrature(x, self._normals, self._weights * box.volume)

    def of(
        self, place: Place, low: np.ndarray, high: np.ndarray, breaks: Breaks = ()
    ) -> Sequence[Quadrature]:
        """Return a place's pieces in a box. A volume is one piece, unless `breaks` split it."""
        if (axis := self._axis) is None:
            return self._thinned(place, place.quadrature(low, high, self.order, breaks), breaks)
        always = Box(low, high).along(axis, self.whole.low[axis], self.whole.high[axis])
        if (
            sections := self._sections(place, always.low.tobytes(), always.high.tobytes(), breaks)
        ) is None:
            return self._thinned(place, place.quadrature(low, high, self.order, breaks), breaks)
        length = high[axis] - low[axis]
        nodes, weights = gauss(self.order if length else 1, 1)
        times, found = (low[axis] + high[axis]) / 2 + length / 2 * nodes[:, 0], []
        for section in sections:
            x, normals = (np.tile(each, (len(times), 1)) for each in section[:2])
            x[:, axis] = np.repeat(times, len(section.x))
            found.append(
                Quadrature(x, normals, np.outer(weights * (length or 1), section.weights).ravel())
            )
        return found

    def _section(
        self, place: Place, low: bytes, high: bytes, breaks: Breaks
    ) -> list[Quadrature] | None:
        """Return the place's pieces at one time, or None if they change with time."""
        assert self._axis is not None
        nodes, weights = gauss(self.order, 1)
        axis, span, found = self._axis, self.whole.sides[self._axis], []
        times = self.whole.low[axis] + span * (1 + nodes) / 2
        for piece in place.quadrature(np.frombuffer(low), np.frombuffer(high), self.order, breaks):
            layers = abs(piece.x[:, axis] - times) < 1e-12 * span + np.spacing(abs(times)) * 8
            first, *later = (np.delete(piece.x[rows], axis, axis=1) for rows in layers)
            if not layers.any(axis=0).all() or not all(np.array_equal(first, x) for x in later):
                return None
            x, normals, shares = (each[layers[0]] for each in piece)
            found.append(Quadrature(x, normals, shares / (weights[0] * span)))
        return self._thinned(place, found, breaks)

    def _thinned(self, place: Place, pieces: list[Quadrature], breaks: Breaks) -> list[Quadrature]:
        pieces = [joined(pieces)] if pieces and place.has_volume and not breaks else pieces
        return [thinned(piece, self.order + 1) for piece in pieces]
