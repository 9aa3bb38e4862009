"""A body from a mesh or a polygon, as a function that is 1 inside it and 0 outside.

So it is a test like any other, and a stored run evaluates it without SymPy or the file. A point is
inside if a ray from it crosses the boundary an odd number of times, which needs no orientation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pinnsweep.formulas.interpolation import Interpolant

CHUNK = 4096  # points that are tested at one time
VOXELS = 64  # along each axis of the grid that classifies points far from a solid's boundary
# The columns of a quadric: a point, the function's jet there, and its largest distance from the
# triangles that it stands for.
ANCHOR, VALUE, GRADIENT, HESSIAN, DEVIATION = slice(3), 3, slice(4, 7), slice(7, 16), 16
COLUMNS = 17
# The rays in a solid are tilted by this, so that none runs along an edge.
_SKEW = np.array([0.0537, 0.0311])


@dataclass(frozen=True, eq=False)
class Body(Interpolant):
    """The indicator function of a body. `values` has each facet's indices into `points`.

    In a plane, facets are monotone circular arcs, and `bends` has their curvatures. In a solid they
    are triangles, and `bends` has each one's row of `quadrics`, the smooth surface that it
    approximates. A row of zeros leaves its triangles as they are.
    """

    bends: np.ndarray
    quadrics: np.ndarray = field(default_factory=lambda: np.empty(0))
    # Quadrics that cross the joints of tangent surfaces, each followed by the box in which it does.
    seams: np.ndarray = field(default_factory=lambda: np.empty(0))
    reach: float = 0.0  # a point this near counts as inside

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Body:
        arrays = {
            k: np.array(content[k]) for k in ("points", "values", "bends", "quadrics", "seams")
        }
        return cls(**arrays, method=content["method"], reach=content["reach"])

    @property
    def content(self) -> bytes:
        return super().content + self.bends.tobytes() + str(self.reach).encode()

    def allows(self, orders: Sequence[int]) -> bool:
        return not any(orders)

    def __call__(self, orders: Sequence[int], *coordinates: Any) -> np.ndarray:
        return self.contains(np.stack(np.broadcast_arrays(*coordinates), -1), self.reach) * 1.0

    def contains(self, x: np.ndarray, reach: float = 0.0) -> np.ndarray:
        inside = self._in_plane if x.shape[-1] == 2 else self._in_solid
        rows = x.reshape(-1, x.shape[-1]).astype(float)
        found, unsure = self._by_voxels(rows, 0.0)
        for start in range(0, len(unsure), CHUNK):
            found[unsure[start : start + CHUNK]] = inside(rows[unsure[start : start + CHUNK]])
        if reach:
            found[~found] = self.nearest(rows[~found], reach) >= 0
        return found.reshape(x.shape[:-1])

    def nearest(self, x: np.ndarray, reach: float) -> np.ndarray:
        """Return the facet that each row is on, to within `reach`, or -1."""
        found = np.full(len(x), -1)
        near, (_, unsure) = (
            self._near_arcs if x.shape[1] == 2 else self._near_surfaces,
            self._by_voxels(x, reach),
        )
        for start in range(0, len(unsure), CHUNK):
            point, facet, gaps = near(x[unsure[start : start + CHUNK]], reach)
            order = np.argsort(-gaps)[np.count_nonzero(gaps > reach) :]
            found[unsure[start + point[order]]] = facet[order]
        return found

    def _by_voxels(self, x: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """Return which points are in a voxel inside the solid, and the rows that need a test."""
        if x.shape[1] == 2 or reach > self._voxels[1].min() / 100:
            return np.zeros(len(x), bool), np.arange(len(x))
        low, size, states = self._voxels
        states = states[tuple(np.nan_to_num((x - low) / size).clip(0, VOXELS - 1).astype(int).T)]
        return states > 0, np.flatnonzero(states < 0)

    @cached_property
    def _voxels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a grid's corner, its cells' size, and for each: 1 inside, 0 outside, or -1."""
        from scipy.ndimage import label

        low, high = self._bounds[0] - self._projection[2], self._bounds[1] + self._projection[2]
        size = (high.max(axis=0) - low.min(axis=0)) / (VOXELS - 3)
        start, marks = low.min(axis=0) - 1.5 * size, np.zeros([VOXELS + 1] * 3, int)
        ends = np.array([(low - start) / size - 0.01, (high - start) / size + 1.01]).astype(int)
        for corner in np.ndindex(2, 2, 2):
            np.add.at(marks, tuple(ends[corner, :, range(3)]), (-1) ** sum(corner))
        pieces = label(marks.cumsum(0).cumsum(1).cumsum(2)[:-1, :-1, :-1] == 0)[0]
        cells = np.unravel_index(np.unique(pieces, return_index=True)[1], pieces.shape)
        states = self._in_solid(start + (np.transpose(cells) + 0.5) * size).astype(np.int8)
        return start, size, np.where(pieces, states[pieces], -1)

    @cached_property
    def corners(self) -> np.ndarray:
        return self.points[self.values]

    @cached_property
    def normals(self) -> np.ndarray:
        """Return each triangle's normal, or the normal n at each arc's start.

        An arc is then the set bend u.u / 2 + n.u = 0, with u measured from its start.
        """
        if self.points.shape[1] == 3:
            return unit_normals(self.corners)
        chords = np.diff(self.corners, axis=1)[:, 0]
        lengths = np.hypot(*chords.T)[:, None]
        sines = self.bends[:, None] * lengths / 2
        return (np.sqrt(1 - sines**2) * chords[:, ::-1] * [1, -1] - sines * chords) / lengths

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.corners.min(axis=1), self.corners.max(axis=1)

    def _arcs_at_height(self, x: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs of a point and an arc whose range of heights includes the point's."""
        order = np.argsort(x[:, 1])
        low, high = self._bounds[0][:, 1] - reach, self._bounds[1][:, 1] + reach
        first, last = (np.searchsorted(x[order, 1], end) for end in (low, high))
        arc = np.repeat(np.arange(len(first)), last - first)
        return order[np.arange(len(arc)) - (np.cumsum(last - first) - last)[arc]], arc

    def _arc_values(self, x: np.ndarray, arc: np.ndarray) -> np.ndarray:
        u = x - self.corners[arc, 0]
        return ((self.bends[arc, None] / 2 * u + self.normals[arc]) * u).sum(axis=1)

    def _in_plane(self, x: np.ndarray) -> np.ndarray:
        point, arc = self._arcs_at_height(x, 0.0)
        at, (low, high) = x[point], self._bounds
        rises = self.corners[arc, 1, 1] > self.corners[arc, 0, 1]
        left = (self._arc_values(at, arc) < 0) == rises
        crossed = (at[:, 0] < low[arc, 0]) | (left & (at[:, 0] < high[arc, 0]))
        return np.bincount(point[crossed], minlength=len(x)) % 2 == 1

    def _near_arcs(self, x: np.ndarray, reach: float) -> tuple[np.ndarray, ...]:
        point, arc = self._arcs_at_height(x, reach)
        at, (low, high) = x[point], self._bounds
        beyond = np.maximum(low[arc] - at, at - high[arc]).max(axis=1)
        return point, arc, np.maximum(abs(self._arc_values(at, arc)), beyond)

    @cached_property
    def _projection(self) -> tuple[Any, np.ndarray, float]:
        """Project the triangles along the rays.

        Return their spatial index, their corners, and twice their largest distance from a smooth
        surface.
        """
        import shapely

        flat, band = _along_rays(self.corners), 2 * self.quadrics[:, DEVIATION].max()
        low, high = flat.min(axis=1) - 1.1 * band, flat.max(axis=1) + 1.1 * band
        return shapely.STRtree(shapely.box(*low.T, *high.T)), flat, band

    def _facets_under(self, x: np.ndarray, reach: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        import shapely

        flat = _along_rays(x)
        point, facet = self._projection[0].query(shapely.box(*(flat - reach).T, *(flat + reach).T))
        return point, facet

    def _sheets_near(self, x: np.ndarray, reach: float) -> tuple[np.ndarray, ...]:
        """Return the nearest triangle of each smooth surface near each point, nearest first.

        The arrays are the point, the triangle, their distance, and the smooth surface's signed
        distance and unit normal.
        """
        (point, facet), (low, high) = self._facets_under(x, 1.1 * reach), self._bounds
        reach += self._projection[2]
        close = (np.maximum(low[facet] - x[point], x[point] - high[facet]) <= reach).all(axis=1)
        point, facet = point[close], facet[close]
        gaps = _to_triangles(x[point], self.corners[facet], self.normals[facet])
        order = np.lexsort((gaps, point))
        order = order[gaps[order] <= reach]
        keys = (point * len(self.quadrics) + self.bends[facet])[order]
        kept = order[np.sort(np.unique(keys, return_index=True)[1])]
        point, facet, gaps = point[kept], facet[kept], gaps[kept]
        values, slopes = quadric_jet(self.quadrics[self.bends[facet]], x[point])
        bare = ~slopes.any(axis=1)
        slopes[bare] = self.normals[facet[bare]]
        values[bare] = (slopes * (x[point] - self.corners[facet, 0])).sum(axis=1)[bare]
        lengths = np.linalg.norm(slopes, axis=1) + 1e-300
        return point, facet, gaps, values / lengths, slopes / lengths[:, None]

    def _near_surfaces(self, x: np.ndarray, reach: float) -> tuple[np.ndarray, ...]:
        point, facet, gaps, distances, _ = self._sheets_near(x, reach)
        beyond = gaps - self.quadrics[self.bends[facet], DEVIATION]
        # The last term breaks a tie between coplanar surfaces in favour of the nearest triangle.
        return (
            point,
            facet,
            np.maximum(abs(distances), beyond) + reach * gaps / (self._projection[2] + reach) / 2,
        )

    def _in_solid(self, x: np.ndarray) -> np.ndarray:
        """Return whether points are inside a solid, by the parity of a ray's crossings.

        A point between a smooth surface and its triangles is first pushed away from the surface, so
        that the triangles classify it as the surface would.
        """
        point, facet, _, distances, normals = self._sheets_near(x, 0.0)
        pushes = np.sign(distances) * np.maximum(
            self.quadrics[self.bends[facet], DEVIATION] - abs(distances), 0
        )
        rank = np.arange(len(point)) - np.searchsorted(point, point)
        moves, spanned = np.zeros(x.shape), np.zeros((len(x), 3, 3))
        for own in (rank == k for k in range(rank.max(initial=-1) + 1)):
            rows, normal = point[own], normals[own]
            free = normal - np.einsum("pij,pj->pi", spanned[rows], normal)
            squares = (free**2).sum(axis=1, keepdims=True)
            step = np.where(
                squares > 0.2, free / np.maximum(squares, 0.2), 0
            )  # of two tangent surfaces, only the nearer pushes
            moves[rows] += step * (pushes[own] - (moves[rows] * normal).sum(axis=1))[:, None]
            spanned[rows] += step[:, :, None] * free[:, None]
        point, facet = self._facets_under(x := x + moves)
        a = self._projection[1][facet] - _along_rays(x)[point, None]
        b = np.roll(a, -1, axis=1)
        turns = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
        normal = self.normals[facet]
        ahead = ((self.corners[facet, 0] - x[point]) * normal).sum(axis=1) * (normal @ [*_SKEW, 1])
        crossed = ((turns > 0).all(axis=1) | (turns < 0).all(axis=1)) & (ahead > 0)
        return np.bincount(point[crossed], minlength=len(x)) % 2 == 1


def _along_rays(x: np.ndarray) -> np.ndarray:
    return x[..., :2] - x[..., 2:] * _SKEW


def unit_normals(corners: np.ndarray) -> np.ndarray:
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)


def quadric_jet(quadric: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the value and gradient of rows of `Body.quadrics` at points, which broadcast."""
    u, slope = x - quadric[..., ANCHOR], quadric[..., GRADIENT]
    hessian = quadric[..., HESSIAN].reshape(*quadric.shape[:-1], 3, 3)
    gradient = slope + np.einsum("...ij,...j->...i", hessian, u)
    return quadric[..., VALUE] + (u * (slope + gradient)).sum(axis=-1) / 2, gradient


def _to_triangles(x: np.ndarray, corners: np.ndarray, normals: np.ndarray) -> np.ndarray:
    u, sides = x[:, None] - corners, np.roll(corners, -1, axis=1) - corners
    along = ((u * sides).sum(axis=2) / (sides**2).sum(axis=2)).clip(0, 1)
    to_sides = np.linalg.norm(u - along[..., None] * sides, axis=2).min(axis=1)
    over = (np.einsum("pkd,pd->pk", np.cross(sides, u), normals) > 0).all(axis=1)
    return np.where(over, abs((u[:, 0] * normals).sum(axis=1)), to_sides)
