"""Polygons in two of the coordinates, and what they leave of the box. Needs no SymPy."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.formulas.tape import Points
from pinnsweep.geometry.exact.levels import Edge, Outline
from pinnsweep.geometry.frame import ROUNDING, Frame
from pinnsweep.geometry.patches import Patches
from pinnsweep.geometry.shapes.base import Shape


class Polygon(NamedTuple):
    """One entry of `region`. It keeps what is inside any of its outlines, or what is in none."""

    outlines: Sequence[Sequence[Sequence[float]]]  # each is [corners, 2]
    axes: tuple[int, int]
    keeps_inside: bool

    def area(self) -> Any:
        import shapely

        return shapely.union_all([shapely.Polygon(corners) for corners in self.outlines])


def segments_of(area: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and ends of the sides of one of Shapely's areas."""
    import shapely

    rings = shapely.get_rings(shapely.get_parts(area))
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    return corners[:-1][ring[1:] == ring[:-1]], corners[1:][ring[1:] == ring[:-1]]


class Sides(NamedTuple):
    """Straight pieces of boundary, with the region on their left. Arrays are [edges, 2]."""

    start: np.ndarray
    end: np.ndarray
    owners: np.ndarray  # [edges, polygons]: whether the edge lies on that polygon's outline
    faces: np.ndarray  # whether it lies on a face of the box across each of the two axes

    @property
    def normals(self) -> np.ndarray:
        along = self.end - self.start
        return along[:, ::-1] * [1, -1] / np.hypot(*along.T)[:, None] + 0.0


class Polygons(Shape):
    """The part of the box that all polygons keep, in the plane of their two coordinates.

    They are combined as areas, so an edge that two holes share, or that a notch shares with the
    box, is no boundary.
    """

    def __init__(self, frame: Frame, named: Mapping[str, Polygon]) -> None:
        import shapely

        polygons, low, high = list(named.values()), frame.low, frame.high
        self.frame, self.names, self.polygons = frame, tuple(named), polygons
        self.axes = self.covered = list(polygons[0].axes)
        self.low, self.high = low[self.axes], high[self.axes]
        self.widths = self.high - self.low
        self.shapes = [polygon.area() for polygon in polygons]
        kept = shapely.box(*self.low, *self.high)
        for polygon, shape in zip(polygons, self.shapes, strict=True):
            pieces = shapely.get_parts(kept & shape if polygon.keeps_inside else kept - shape)
            kept = shapely.MultiPolygon([piece for piece in pieces if piece.area])
        self.kept = shapely.orient_polygons(kept)
        self._grown: dict[float, Any] = {}

    def keeps(self, points: Points, slack: float = ROUNDING) -> np.ndarray:
        """Return whether points are in the kept part, or within `slack` widths of it."""
        import shapely

        if slack not in self._grown:
            self._grown[slack] = self._in_unit_square(self.kept).buffer(slack, quad_segs=2)
        x, y = (points[self.frame.names[axis]] for axis in self.axes)
        (x0, y0), (width, height) = self.low, self.widths
        return shapely.intersects_xy(self._grown[slack], (x - x0) / width, (y - y0) / height)

    def contains(self, x: np.ndarray) -> np.ndarray:
        return np.logical_and.reduce([self._holds(name, x) for name in self.names])

    def parts(self, name: str, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        return ~self._holds(name, outer)

    def _holds(self, name: str, x: np.ndarray) -> np.ndarray:
        import shapely

        position = self.names.index(name)
        shapely.prepare(shape := self.shapes[position])
        found = shapely.intersects_xy(shape, x[..., self.axes[0]], x[..., self.axes[1]])
        return found == self.polygons[position].keeps_inside

    @cached_property
    def edges(self) -> list[Edge]:
        return [Outline.straight(self.frame, self.axes, *segments_of(s)) for s in self.shapes]

    def patches(self, name: str) -> Iterator[Patches]:
        """Yield one polygon's edges, or all with the box's, extruded along the other axes."""
        frame, sides, axes = self.frame, self.sides, self.axes
        chosen = ~(sides.faces & np.isin(axes, frame.periodic)).any(axis=1)
        owners = sides.owners
        if name != "boundary":
            owners = owners[:, [self.names.index(name)]]
            chosen &= owners[:, 0]
        along = sides.end - sides.start
        lengths, shares = np.hypot(*along.T), np.hypot(*(along / self.widths).T)
        for own in chosen & owners.T & (np.cumsum(owners, axis=1) == 1).T:  # even in true length
            if own.any():
                shares[own] = lengths[own] * (shares[own].sum() / lengths[own].sum())
        if chosen.any():
            free = ~np.isin(np.arange(len(frame.names)), axes)
            rows = (frame.low, frame.high, np.zeros(len(free)), np.cumsum(free) * free)
            low, high, normals, sources = (np.tile(row, (chosen.sum(), 1)) for row in rows)
            for full, planar in ((low, sides.start), (high, sides.end), (normals, sides.normals)):
                full[:, axes] = planar[chosen]
            yield Patches(low, high, normals, sources, shares[chosen])

    @cached_property
    def sides(self) -> Sides:
        import shapely

        start, end = (snapped(x, self.low, self.high, 1e-14) for x in segments_of(self.kept))
        start, end = np.stack([start, end])[:, (start != end).any(axis=1)]
        middles = shapely.points(((start + end) / 2 - self.low) / self.widths)
        outlines = [self._in_unit_square(shape.boundary) for shape in self.shapes]
        shapely.prepare(outlines)
        owners = np.transpose([shapely.dwithin(line, middles, ROUNDING) for line in outlines])
        faces = (start == end) & ((start == self.low) | (start == self.high))
        return Sides(start, end, owners, faces)

    def is_idle(self, name: str) -> bool:
        """Return whether a polygon neither cuts the box nor traces the box's own outline."""
        own = self.sides.owners[:, self.names.index(name)]
        return bool(self.sides.faces[own].any(axis=1).all() and not own.all())

    def _in_unit_square(self, shape: Any) -> Any:
        import shapely

        return shapely.transform(shape, lambda corners: (corners - self.low) / self.widths)


def snapped(corners: np.ndarray, low: np.ndarray, high: np.ndarray, slack: float) -> np.ndarray:
    """Move the corners that are within `slack` widths of a face of the box onto it."""
    for face in (low, high):
        corners = np.where(abs(corners - face) <= slack * (high - low), face, corners)
    return corners
