"""A shape from a mesh file, with its named curves or surfaces and its named bodies."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pinnsweep.formulas.bodies import (
    DEVIATION,
    HESSIAN,
    Body,
    quadric_jet,
)
from pinnsweep.formulas.tape import Points
from pinnsweep.geometry.exact.bodies import body_edges
from pinnsweep.geometry.exact.levels import Edge
from pinnsweep.geometry.frame import ROUNDING, TYPED, Frame, snapped
from pinnsweep.geometry.meshes.boundary import BoundaryMesh, boundary_of
from pinnsweep.geometry.meshes.curves import arcs_of
from pinnsweep.geometry.meshes.solids import sheets_of
from pinnsweep.geometry.patches import Patches, Surface
from pinnsweep.geometry.samplers import even_points
from pinnsweep.geometry.shapes.base import ReadNumber, Shape, TypedEntry
from pinnsweep.support.errors import InputError, about
from pinnsweep.tables.meshes import mesh_unit, read_mesh

if TYPE_CHECKING:
    from sympy import Expr

POINTS = {2: 2**13, 3: 2**14}  # on a piece of the boundary, by the axes, that draws choose among


@dataclass(frozen=True, eq=False)
class SmoothMesh:
    """The definition of a mesh shape: smoothed facets, and the named sets of them."""

    whole: Body
    sets: dict[str, np.ndarray]
    axes: tuple[int, ...] = ()
    keeps_inside: bool = True

    @classmethod
    def of(cls, boundary: BoundaryMesh, smooth: bool) -> SmoothMesh:
        if boundary.points.shape[1] == 2:
            rows, sources = arcs_of(boundary, smooth)
            ends = np.arange(2 * len(rows)).reshape(-1, 2)
            whole = Body(rows[:, :4].reshape(-1, 2), ends, "body", rows[:, 4])
        else:
            points, facets, sources, sheet, quadrics, joints = sheets_of(boundary, smooth)
            pad = 3 * quadrics[:, DEVIATION].max()
            seams = np.array(
                [[*q[:DEVIATION], *(x.min(0) - pad), *(x.max(0) + pad)] for q, x in joints]
            )
            whole = Body(points, facets, "body", sheet, quadrics, seams)
        return cls(whole, {name: members[sources] for name, members in boundary.sets.items()})

    def named(self, kind: str) -> list[str]:
        """Return the names of its places, or of its bodies."""
        return [key.partition(" ")[2] for key in self.sets if key.startswith(f"{kind} ")]

    @cached_property
    def bodies(self) -> dict[str, Body]:
        """Return what each closed set of facets encloses."""
        closed = {key: own for key, own in self.sets.items() if not key.startswith("place ")}
        return {
            key: replace(self.whole, values=self.whole.values[own], bends=self.whole.bends[own])
            for key, own in closed.items()
        }

    @cached_property
    def extent(self) -> np.ndarray:
        """Return the low and high corner of a box around it, with room for a solid to bulge."""
        body = self.bodies["boundary"]
        ends = np.array([body.corners.min(axis=(0, 1)), body.corners.max(axis=(0, 1))])
        for axis, side in np.ndindex(3, 2) if len(body.quadrics) else ():
            if not (body.corners[..., axis] == ends[side, axis]).all(axis=1).any():
                ends[side, axis] += (2 * side - 1) * body.quadrics[:, DEVIATION].max()
        return ends


def _projected(body: Body, facets: np.ndarray | slice, x: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return points of triangles moved onto their smooth surfaces, and the normals there."""
    quadrics = body.quadrics[body.bends[facets]]
    for _ in range(5):
        values, slopes = quadric_jet(quadrics, x)
        squares = (slopes**2).sum(axis=1, keepdims=True)
        x = x - slopes * values[:, None] / (squares + 1e-300)
    return x, np.where(squares > 0, slopes / np.sqrt(squares + 1e-300), body.normals[facets])


class MeshShape(Shape):
    key, options, example = "mesh", ("unit", "smooth"), "{mesh: part.msh}"
    is_mesh = is_slow = True

    def __init__(self, frame: Frame, name: str, mesh: SmoothMesh) -> None:
        self.frame, self.mesh, self.axes = frame, mesh, list(mesh.axes)
        self.names = (name, *mesh.named("place"))
        self.body, self.size = mesh.bodies["boundary"], float(frame.half[self.axes].max())
        self._coordinates = [frame.names[axis] for axis in self.axes]
        self._surfaces = cache(self._spread)

    @classmethod
    def read(cls, typed: TypedEntry, frame: Frame, number: ReadNumber) -> SmoothMesh:
        mesh, space = _read_smooth(typed), [frame.names[axis] for axis in frame.space]
        own = _coordinates(typed.coordinates, space, mesh.extent.shape[1])
        axes = frame.space_axes(own)
        low, high, widths = frame.low[axes], frame.high[axes], 2 * frame.half[axes]
        if (snapped(mesh.extent, low, high, TYPED) != mesh.extent).any():
            mesh = _read_smooth(typed, (*low.tolist(), *high.tolist()))
        if taken := {"boundary", "box"}.intersection(mesh.named("place")):
            sets = dict(mesh.sets)
            for name in taken:  # `on boundary` keeps its meaning
                sets[f"place {name}_group"] = sets.pop(f"place {name}")
            mesh = replace(mesh, sets=sets)
        sizes = np.diff(mesh.extent, axis=0)[0]
        if typed.keeps_inside and ((sizes > 100 * widths).all() or (sizes < widths / 100).all()):
            raise InputError(
                f"it is {' by '.join(f'{size:.4g}' for size in sizes)}, but the domain is "
                f"{' by '.join(f'{width:.4g}' for width in widths)}. Check its `unit`, or leave "
                f"{' and '.join(own)} out of `domain`."
            )
        return replace(mesh, axes=tuple(axes), keeps_inside=typed.keeps_inside)

    @classmethod
    def files(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        return {"": options[cls.key]}

    @classmethod
    def ranges(cls, typed: TypedEntry, space: list[str]) -> dict[str, list[float]]:
        ends = _read_smooth(typed).extent.T.tolist()
        own = _coordinates(typed.coordinates, space, len(ends))
        return dict(zip(own, ends, strict=True)) if typed.keeps_inside else {}

    def contains(self, x: np.ndarray) -> np.ndarray:
        return self.body.contains(x[..., self.axes]) == self.mesh.keeps_inside

    def keeps(self, points: Points) -> np.ndarray:
        x = np.stack(np.broadcast_arrays(*(points[name] for name in self.frame.names)), axis=-1)
        kept = np.array(self.contains(x))
        kept[~kept] = self.body.nearest(x[~kept][:, self.axes], ROUNDING * self.size) >= 0
        return kept

    @property
    def test(self) -> Expr:
        from pinnsweep.formulas import functions as f

        inside = f.inside(self.body, self._coordinates)
        return inside if self.mesh.keeps_inside else f.negation(inside)

    @property
    def margin(self) -> Expr:
        from pinnsweep.formulas import functions as f

        grown = replace(self.body, reach=TYPED * self.size * self.mesh.keeps_inside)
        sign = 1 if self.mesh.keeps_inside else -1
        return sign * (f.indicator(grown, self._coordinates) - f.HALF)

    @property
    def bodies(self) -> dict[str, Expr]:
        from pinnsweep.formulas import functions as f

        own = {name: self.mesh.bodies[f"body {name}"] for name in self.mesh.named("body")}
        return {name: f.inside(body, self._coordinates) for name, body in own.items()}

    @property
    def edges(self) -> list[Edge]:
        return body_edges(self.body, self.frame, self.mesh.axes)

    def _members(self, name: str) -> np.ndarray:
        """Return whether each facet of the boundary is in the piece of this name."""
        sets = self.mesh.sets
        return sets.get(f"place {name}", sets["boundary"])[sets["boundary"]]

    def separates(self, name: str, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        crossed, members = ~self.contains(outer), self._members(name)
        if not members.all() and crossed.any():
            middles = ((inner + outer) / 2)[crossed][:, self.axes]
            nearest = self.body.nearest(middles, ROUNDING * self.size)
            crossed[crossed] = members[nearest] & (nearest >= 0)
        return crossed

    def _measures(self) -> np.ndarray:
        sides = np.diff(self.body.corners, axis=1)
        if len(self.axes) == 3:
            return np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2
        chords = np.hypot(*sides[:, 0].T)
        return chords / np.sinc(np.arcsin(self.body.bends * chords / 2) / np.pi)

    def _spread(self, name: str) -> Surface:
        """Return evenly spread points on a named piece, with outward normals."""
        frame, body, axes = self.frame, self.body, self.axes
        measures, count = self._measures() * self._members(name), POINTS[len(axes)]
        # Points are uniform in length or area, but each facet of a plane outline gets some.
        density = np.maximum(
            measures, (measures > 0) * (len(axes) == 2) * 4 * measures.sum() / count
        )
        ends = np.r_[0, np.cumsum(density)]
        walked = (np.arange(count) + 0.5) / count * ends[-1]
        facet = np.searchsorted(ends, walked) - 1
        along, corners = ((walked - ends[facet]) / density[facet])[:, None], body.corners[facet]
        if len(axes) == 2:
            length, start = along[:, 0] * measures[facet], body.normals[facet] @ [1, 1j]
            turn = body.bends[facet] * length
            step = 1j * start * length * np.sinc(turn / (2 * np.pi)) * np.exp(0.5j * turn)
            x, normals = (np.c_[z.real, z.imag] for z in (step, start * np.exp(1j * turn)))
            x += corners[:, 0]
        else:
            across, sides = even_points(count, 1), np.diff(corners, axis=1)
            x = corners[:, 0] + np.sqrt(along) * (sides[:, 0] + across * sides[:, 1])
            x, normals = _projected(body, facet, x)
        step = 10 * ROUNDING * self.size * normals
        behind, ahead = body.contains(np.stack([x - step, x + step])) == self.mesh.keeps_inside
        points, outward = np.tile(frame.centre, (count, 1)), np.zeros((count, len(frame.names)))
        points[:, axes], outward[:, axes] = x, normals * (1.0 * behind - ahead)[:, None] + 0.0
        weights, widths = (
            (measures / (density + 1e-300))[facet] * ends[-1] / count,
            2 * frame.half[axes],
        )
        size = (weights * np.linalg.norm(normals * widths, axis=1)).sum() / widths.prod()
        kept = (behind != ahead) & (abs(points - frame.centre) <= frame.half + frame.slack).all(1)
        return Surface(points[kept], outward[kept], (weights * size / weights.sum())[kept])

    def patches(self, name: str) -> Iterator[Patches]:
        surface = self._surfaces(self.names[0] if name == "boundary" else name)
        if name == "boundary":  # the faces of the box have their own patches
            beyond = surface.x + ROUNDING * self.size * surface.normals
            inner = (abs(beyond - self.frame.centre) < self.frame.half).all(axis=1)
            surface = Surface(*(column[inner] for column in surface))
        if len(surface.x):
            yield surface.swept(self.frame, self.axes)

    def is_idle(self, name: str) -> bool:
        low, high = self.mesh.extent
        outside = (high < self.frame.low[self.axes]) | (low > self.frame.high[self.axes])
        return bool(outside.any())

    def turns(self, axis: int, points: Points) -> bool:
        if axis not in self.axes:
            return False
        facet = self.body.nearest(self.frame.array(points)[:, self.axes], TYPED * self.size)
        bends = self.body.bends[facet[facet >= 0]]
        if len(self.axes) == 2:
            return bool(bends.any())
        quadrics = self.body.quadrics[bends]
        along = quadrics[:, HESSIAN].reshape(-1, 3, 3)[:, self.axes.index(axis)]
        return bool(along.any() or not quadrics.any(axis=1).all())

    def describe(self) -> Iterator[tuple[str, str, str]]:
        names, measures = self._coordinates, self._measures()
        corners = self.body.corners
        spans = zip(names, corners.min(axis=(0, 1)), corners.max(axis=(0, 1)), strict=True)
        text = ", ".join(f"{name} from {low:.6g} to {high:.6g}" for name, low, high in spans)
        if len(self.axes) == 3 and not self.body.quadrics.any(axis=1).all():
            text += "; not all planes and quadrics, so integrals over it are less exact"
        yield "mesh", self.names[0], text
        measure = "length" if len(self.axes) == 2 else "area"
        for name in self.mesh.named("place"):
            yield "place", name, f"{measure} {measures[self._members(name)].sum():.4g}"
        for name in self.mesh.named("body"):
            sizes = np.ptp(self.mesh.bodies[f"body {name}"].corners, axis=(0, 1))
            yield "body", name, " by ".join(f"{size:.4g}" for size in sizes)


def _coordinates(own: list[str] | None, space: list[str], count: int) -> list[str]:
    """Return the names of the file's coordinates: as typed, the domain's first, or x, y and z."""
    if own is None:
        return space[:count] if len(space) >= count else list("xyz"[:count])
    if len(set(own)) != count or len(own) != count:
        example = ", ".join("xyz"[:count])
        raise InputError(f"coordinates: this mesh has {count}. Write them as in [{example}].")
    return own


def _read_smooth(typed: TypedEntry, box: tuple[float, ...] = ()) -> SmoothMesh:
    """Return the entry's mesh. Nodes near a face of the `box`, its two corners, move onto it."""
    if not isinstance(smooth := typed.options.get("smooth", True), bool):
        raise InputError(f"`smooth` is {smooth!r}. Write true, or false to keep all facets flat.")

    def read(path: Path) -> Points:
        with about(str(path)):
            return boundary_of(read_mesh(path)).arrays()

    unit = mesh_unit(typed.options)
    arrays = typed.files.keep_arrays("mesh", typed.options["mesh"], read)
    return _smoothed(_ByContent(arrays), unit, smooth, box)


class _ByContent(bytes):
    """Arrays that hash by their content, so that a process smooths each mesh only once."""

    def __new__(cls, arrays: dict[str, np.ndarray]) -> _ByContent:
        key = super().__new__(cls, b"".join(k.encode() + v.tobytes() for k, v in arrays.items()))
        key.arrays = arrays
        return key

    arrays: dict[str, np.ndarray]


@lru_cache(4)
def _smoothed(key: _ByContent, unit: float, smooth: bool, box: tuple[float, ...]) -> SmoothMesh:
    boundary = BoundaryMesh.from_arrays(key.arrays)
    # A mesher's last digits would tilt a face off its axis.
    points = unit * boundary.points.round(11 - int(np.ceil(np.log10(abs(boundary.points).max()))))
    if box:
        low, high = np.reshape(box, (2, -1))
        points = snapped(points, low, high, TYPED)
    return SmoothMesh.of(boundary._replace(points=points), smooth)
