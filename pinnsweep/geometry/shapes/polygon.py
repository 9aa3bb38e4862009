"""Polygons in two of the coordinates, and what they leave of the box. Needs no SymPy."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pinnsweep.formulas.bodies import Body
from pinnsweep.formulas.tape import Points
from pinnsweep.geometry.exact.levels import Edge, Outline
from pinnsweep.geometry.frame import ROUNDING, TYPED, Frame, snapped
from pinnsweep.geometry.patches import Patches
from pinnsweep.geometry.shapes.base import ReadNumber, Shape, TypedEntry
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError, about
from pinnsweep.tables import TABLE_OPTIONS

if TYPE_CHECKING:
    from sympy import Expr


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

    key, options = "polygon", TABLE_OPTIONS
    example = "{polygon: outline.csv} or {polygon: [[0, 0], [1, 0], [0, 1]]}"

    def __init__(self, frame: Frame, named: Mapping[str, Polygon]) -> None:
        import shapely

        polygons, low, high = list(named.values()), frame.low, frame.high
        self.frame, self.names, self.polygons = frame, tuple(named), polygons
        self.axes = self.covered = list(polygons[0].axes)
        self.low, self.high = low[self.axes], high[self.axes]
        self.widths = self.high - self.low
        self.areas = [polygon.area() for polygon in polygons]
        kept = shapely.box(*self.low, *self.high)
        for polygon, shape in zip(polygons, self.areas, strict=True):
            pieces = shapely.get_parts(kept & shape if polygon.keeps_inside else kept - shape)
            kept = shapely.MultiPolygon([piece for piece in pieces if piece.area])
        shapely.prepare(self.areas)
        self.kept = shapely.orient_polygons(kept)
        self._grown: dict[float, Any] = {}

    @classmethod
    def read(cls, typed: TypedEntry, frame: Frame, number: ReadNumber) -> Polygon:
        if not typed.options[cls.key]:
            raise InputError(f"it has no corners. Write it as in {cls.example}.")
        axes = _plane(typed.coordinates, frame)
        plane = [frame.names[axis] for axis in axes]
        found, sources = [], _outlines(typed.options[cls.key])
        for position, source in enumerate(sources, 1):
            with about(f"outline {position}" if len(sources) > 1 else "polygon"):
                if isinstance(source, str):
                    table = typed.files.keep({**typed.options, "file": source}, plane, plane)
                    corners = np.column_stack([table[name] for name in plane])
                else:
                    corners = _typed_corners(source, number)
                found.append(_simple(corners, frame.low[axes], frame.high[axes], plane))
        return Polygon(tuple(found), (axes[0], axes[1]), typed.keeps_inside)

    @classmethod
    def of(cls, frame: Frame, definitions: Mapping[str, Polygon]) -> list[Shape]:
        if len({polygon.axes for polygon in definitions.values()}) > 1:
            raise InputError(
                "all polygons must have the same two `coordinates`, in the same order. Cut "
                "along others with an inequality."
            )
        return [cls(frame, definitions)]

    @classmethod
    def files(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        return {
            f": outline {position}" * (position > 1): source
            for position, source in enumerate(_outlines(options[cls.key]), 1)
            if source and isinstance(source, str)
        }

    @property
    def test(self) -> Expr:
        from pinnsweep.formulas import functions as f

        plane, tests = [self.frame.names[axis] for axis in self.axes], []
        for polygon, area in zip(self.polygons, self.areas, strict=True):
            ends = np.stack(segments_of(area), axis=1)
            facets = np.arange(2 * len(ends)).reshape(-1, 2)
            test = f.inside(Body(ends.reshape(-1, 2), facets, "body", 0 * ends[:, 0, 0]), plane)
            tests.append(test if polygon.keeps_inside else f.negation(test))
        return reduce(f.all_of, tests)

    @property
    def margin(self) -> None:
        """A stored run keeps the outlines themselves."""

    def keeps(self, points: Points, slack: float = ROUNDING) -> np.ndarray:
        """Return whether points are in the kept part, or within `slack` widths of it."""
        import shapely

        if slack not in self._grown:
            self._grown[slack] = self._in_unit_square(self.kept).buffer(slack, quad_segs=2)
        x, y = (points[self.frame.names[axis]] for axis in self.axes)
        (x0, y0), (width, height) = self.low, self.widths
        return shapely.intersects_xy(self._grown[slack], (x - x0) / width, (y - y0) / height)

    def contains(self, x: np.ndarray) -> np.ndarray:
        return reduce(np.logical_and, [self._holds(name, x) for name in self.names])

    def separates(self, name: str, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        return ~self._holds(name, outer)

    def _holds(self, name: str, x: np.ndarray) -> np.ndarray:
        import shapely

        position = self.names.index(name)
        found = shapely.intersects_xy(
            self.areas[position], x[..., self.axes[0]], x[..., self.axes[1]]
        )
        return found == self.polygons[position].keeps_inside

    @cached_property
    def edges(self) -> list[Edge]:
        return [Outline.straight(self.frame, self.axes, *segments_of(s)) for s in self.areas]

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
        outlines = [self._in_unit_square(shape.boundary) for shape in self.areas]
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


def _outlines(polygon: object) -> list[Any]:
    """Return the one or more outlines under `polygon`, each a file's name or a list of corners."""

    def is_outline(item: object) -> bool:
        if isinstance(item, str):
            return Path(item).suffix[1:2].isalpha()
        return isinstance(item, list) and any(isinstance(corner, list) for corner in item)

    return polygon if isinstance(polygon, list) and any(map(is_outline, polygon)) else [polygon]


def _plane(coordinates: list[str] | None, frame: Frame) -> list[int]:
    """Return the polygon's two axes, by default the first two of space."""
    if len(frame.space) < 2:
        raise InputError("a polygon needs two coordinates of space. Use an inequality instead.")
    if coordinates is None:
        return frame.space[:2]
    with about("coordinates"):
        axes = frame.space_axes(coordinates)
        if len(axes) != 2 or axes[0] == axes[1]:
            x, y, *_ = (frame.names[axis] for axis in frame.space)
            raise InputError(f"a polygon has two. Write them as in [{x}, {y}].")
    return axes


def _typed_corners(typed: object, number: ReadNumber) -> np.ndarray:
    rows: list[Any] = typed if isinstance(typed, list) else [typed]
    for position, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != 2:
            raise InputError(
                f"corner {position} is {str(row)[:40]!r}, but needs two numbers in square "
                f"brackets. Write it as in {Polygons.example}."
            )
    return np.array([[number(value) for value in row] for row in rows]).reshape(-1, 2)


def _simple(
    corners: np.ndarray, low: np.ndarray, high: np.ndarray, plane: list[str]
) -> tuple[tuple[float, ...], ...]:
    """Return the corners without repeats, after checking that they outline an area."""
    import shapely

    if len(corners) > limits.CORNERS:
        raise InputError(
            f"it has {len(corners):,} corners, and the limit is {limits.CORNERS:,}. Thin them out."
        )
    corners = snapped(corners, low, high, TYPED)
    steps = abs(corners - np.roll(corners, -1, axis=0))
    corners = corners[(steps > ROUNDING * (high - low)).any(axis=1)]
    if len(corners) < 3 or not shapely.MultiPoint(corners).convex_hull.area:
        raise InputError("it encloses no area. Give at least three corners that are not in line.")
    if not (shape := shapely.Polygon(corners)).is_valid:
        x, y = map(float, shapely.is_valid_reason(shape).partition("[")[2].rstrip("]").split())
        raise InputError(
            f"it crosses or touches itself at {plane[0]} = {x:.6g}, {plane[1]} = {y:.6g}. List "
            "the corners in their order along the outline, and each outline on its own."
        )
    return tuple(map(tuple, corners.tolist()))
