"""Polygons in two of the coordinates, and what they leave of the box. Needs no SymPy."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

ROUNDING = 1e-9  # of a width, or of an inequality's usual margin: this near counts as on it
TYPED = 1e-6  # the same for numbers that were typed to a few digits


class Polygon(NamedTuple):
    """One entry of `region`. It keeps what is inside any of its outlines, or what is in none."""

    outlines: Sequence[Sequence[Sequence[float]]]  # each is [corners, 2]
    axes: tuple[int, int]
    keeps_inside: bool


class Edges(NamedTuple):
    """Straight pieces of boundary, with the region on their left. Arrays are [edges, 2]."""

    start: np.ndarray
    end: np.ndarray
    owners: np.ndarray  # [edges, polygons]: whether the edge lies on that polygon's outline
    faces: np.ndarray  # whether it lies on a face of the box across each of the two axes

    @property
    def normals(self) -> np.ndarray:
        along = self.end - self.start
        return along[:, ::-1] * [1, -1] / np.hypot(*along.T)[:, None] + 0.0


class CrossSection:
    """The part of the box that polygons keep, in the plane of their two coordinates.

    They are combined as areas, so an edge that two holes share, or that a notch shares with the
    box, is no boundary.
    """

    def __init__(self, polygons: Sequence[Polygon], low: np.ndarray, high: np.ndarray) -> None:
        import shapely

        self.axes = list(polygons[0].axes)
        self.low, self.high = low[self.axes], high[self.axes]
        self.widths = self.high - self.low
        self.keep = [polygon.keeps_inside for polygon in polygons]
        self.shapes = [
            shapely.union_all([shapely.Polygon(corners) for corners in polygon.outlines])
            for polygon in polygons
        ]
        kept = shapely.box(*self.low, *self.high)
        for polygon, shape in zip(polygons, self.shapes, strict=True):
            pieces = shapely.get_parts(kept & shape if polygon.keeps_inside else kept - shape)
            kept = shapely.MultiPolygon([piece for piece in pieces if piece.area])
        self.kept = shapely.orient_polygons(kept)
        self._grown: dict[float, Any] = {}

    def keeps(self, columns: Iterable[np.ndarray], slack: float = ROUNDING) -> np.ndarray:
        """Return whether points are in the kept part, or within `slack` widths of it."""
        import shapely

        if slack not in self._grown:
            self._grown[slack] = self._in_unit_square(self.kept).buffer(slack, quad_segs=2)
        (x, y), (x0, y0), (width, height) = columns, self.low, self.widths
        return shapely.intersects_xy(self._grown[slack], (x - x0) / width, (y - y0) / height)

    def holds(self, position: int, x: np.ndarray) -> np.ndarray:
        import shapely

        shapely.prepare(shape := self.shapes[position])
        found = shapely.intersects_xy(shape, x[..., self.axes[0]], x[..., self.axes[1]])
        return found == self.keep[position]

    def segments(self) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        import shapely

        for shape in self.shapes:
            rings = shapely.get_rings(shapely.get_parts(shape))
            corners, ring = shapely.get_coordinates(rings, return_index=True)
            yield corners[:-1][ring[1:] == ring[:-1]], corners[1:][ring[1:] == ring[:-1]]

    @cached_property
    def edges(self) -> Edges:
        import shapely

        rings = shapely.get_rings(shapely.get_parts(self.kept))
        corners, ring = shapely.get_coordinates(rings, return_index=True)
        corners = snapped(corners, self.low, self.high, 1e-14)
        joined = (ring[1:] == ring[:-1]) & (corners[1:] != corners[:-1]).any(axis=1)
        start, end = corners[:-1][joined], corners[1:][joined]
        middles = shapely.points(((start + end) / 2 - self.low) / self.widths)
        outlines = [self._in_unit_square(shape.boundary) for shape in self.shapes]
        shapely.prepare(outlines)
        owners = np.transpose([shapely.dwithin(line, middles, ROUNDING) for line in outlines])
        faces = (start == end) & ((start == self.low) | (start == self.high))
        return Edges(start, end, owners, faces)

    def misses(self, position: int) -> bool:
        """Return whether a polygon neither cuts the box nor traces the box's own outline."""
        own = self.edges.owners[:, position]
        return bool(self.edges.faces[own].any(axis=1).all() and not own.all())

    def _in_unit_square(self, shape: Any) -> Any:
        import shapely

        return shapely.transform(shape, lambda corners: (corners - self.low) / self.widths)


def snapped(corners: np.ndarray, low: np.ndarray, high: np.ndarray, slack: float) -> np.ndarray:
    """Move the corners that are within `slack` widths of a face of the box onto it."""
    for face in (low, high):
        corners = np.where(abs(corners - face) <= slack * (high - low), face, corners)
    return corners
