"""What a place draws its points from: flat boxes, each with its share of the points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinnsweep.geometry.frame import Frame


class Patches(NamedTuple):
    """Boxes that may be flat along any axis, down to points. Arrays are [patches, coordinates].

    Two coordinates with one source move together, along a slanted edge from `low` to `high`.
    """

    low: np.ndarray
    high: np.ndarray
    normals: np.ndarray
    sources: np.ndarray  # the axis of the unit cube that moves each coordinate
    shares: np.ndarray  # [patches]: their sizes

    @classmethod
    def box(
        cls, low: np.ndarray, high: np.ndarray, normals: np.ndarray, share: float = 1
    ) -> Patches:
        sources = np.maximum(np.cumsum(high > low) - 1, 0)
        return cls(low[None], high[None], normals[None], sources[None], np.array([share], float))

    @classmethod
    def join(cls, parts: Sequence[Patches]) -> Patches:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Surface(NamedTuple):
    """Weighted points on a surface, with their normals. On a curve they are in order."""

    x: np.ndarray  # coordinates that it does not depend on are left at mid-range
    normals: np.ndarray
    # These are proportional to area. They sum to the surface's size, where a face of the box has 1.
    shares: np.ndarray

    def swept(self, frame: Frame, axes: Sequence[int]) -> Patches:
        """Extrude each point along the coordinates other than these."""
        free = ~np.isin(np.arange(len(frame.names)), axes)
        # Along a curve, picking the point uses up the first axis of the cube.
        sources = np.maximum(np.cumsum(free) - (len(axes) == 1), 0)
        low, high = (np.where(free, end, self.x) for end in (frame.low, frame.high))
        return Patches(low, high, self.normals, np.broadcast_to(sources, low.shape), self.shares)
