"""Entries of `region`: inequalities, meshes, and polygons from files or typed lists."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from sympy import Expr

from pinnsweep.formulas.calculus import split_jumps
from pinnsweep.formulas.parser import parse_test
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tokens import spelling
from pinnsweep.formulas.unsupported import fixed_in_advance
from pinnsweep.geometry.domain import Domain, Entry
from pinnsweep.geometry.frame import ROUNDING, TYPED
from pinnsweep.geometry.shapes.mesh import Part, polygon_test
from pinnsweep.geometry.shapes.polygon import Polygon, snapped
from pinnsweep.problem.outline import check_keys, formula_text, names, outlines
from pinnsweep.problem.reading.entries import member, read_number, restricted
from pinnsweep.problem.reading.files import TABLE_KEYS, TableFiles
from pinnsweep.problem.reading.meshes import read_part
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError, about, suggest

_EXAMPLE = "{polygon: outline.csv} or {polygon: [[0, 0], [1, 0], [0, 1]]}"


def read_region(
    entries: Mapping[str, Any], scope: Scope, box: Domain, files: TableFiles
) -> dict[str, Entry]:
    region: dict[str, Entry] = {}
    for name, value in entries.items():
        with about(f"region.{name}"):
            if name in ("boundary", "box"):
                raise InputError(f"'on {name}' has a meaning of its own. Rename the inequality.")
            region[spelling(name)] = _entry(value, scope, box, files)
            if len({each.axes for each in region.values() if isinstance(each, Polygon)}) > 1:
                raise InputError(
                    "all polygons must have the same two `coordinates`, in the same order. Cut "
                    "along others with an inequality."
                )
    places = [k for v in region.values() if isinstance(v, Part) for k in v.named("place")]
    if twice := [k for k in places if places.count(k) + (k in region) > 1]:
        raise InputError(
            f"region: two pieces of the boundary are named '{twice[0]}'. Rename the entry, or the "
            "group in its mesh."
        )
    return region


def read_body(value: object, scope: Scope, domain: Domain, files: TableFiles) -> Expr:
    """Return a part of the region as a test. It is typed as one, a polygon, or a mesh's body."""
    if isinstance(value, str) and spelling(value.strip()) in domain.bodies:
        return domain.bodies[spelling(value.strip())]
    if isinstance(value, Mapping):
        return polygon_test(_polygon(value, scope, domain, files), domain.names)
    if domain.bodies and str(value).strip().isidentifier():
        raise InputError(f"the mesh has no body '{value}'. {suggest(str(value), domain.bodies)}")
    return _inequality(value, scope)


def _entry(value: object, scope: Scope, box: Domain, files: TableFiles) -> Entry:
    if not isinstance(value, Mapping):
        return _inequality(value, scope)
    return read_part(value, box, files) if "mesh" in value else _polygon(value, scope, box, files)


def _inequality(value: object, scope: Scope) -> Expr:
    if isinstance(value, list) or re.fullmatch(r"[^<>=≤≥]+\.[a-zA-Z]+", str(value)):
        raise InputError(
            f"this is not an inequality. Join several with 'and', or write {_EXAMPLE}, or "
            "{mesh: part.msh}."
        )
    with fixed_in_advance(str(value), scope.kinds, scope.jets):
        test, _ = split_jumps(parse_test(formula_text(value), scope))
        return restricted(test, scope, "coordinate")


def _polygon(entry: Mapping[str, Any], scope: Scope, box: Domain, files: TableFiles) -> Polygon:
    if not entry.get("polygon"):
        raise InputError(f"it has no corners. Write it as in {_EXAMPLE}.")
    check_keys(
        entry,
        ("polygon", "keep", "coordinates", *(k for k in TABLE_KEYS if k not in ("file", "unit"))),
    )
    if (keep := entry.get("keep", "inside")) not in ("inside", "outside"):
        raise InputError(f"`keep` is {keep!r}. Write inside, or outside for a hole.")
    plane = _plane(entry.get("coordinates"), box)
    axes = [box.names.index(name) for name in plane]
    found = []
    sources = outlines(entry["polygon"])
    for number, source in enumerate(sources, 1):
        with about(f"outline {number}" if len(sources) > 1 else "polygon"):
            if isinstance(source, str):
                table = files.keep({**entry, "file": source}, plane, plane)
                corners = np.column_stack([table[name] for name in plane])
            else:
                corners = _typed_corners(source, scope)
            found.append(_simple(corners, box.low[axes], box.high[axes], plane))
    return Polygon(tuple(found), (axes[0], axes[1]), keep == "inside")


def _plane(typed: object, box: Domain) -> list[str]:
    """Return the polygon's two coordinates, by default the first two of space."""
    space = [box.names[axis] for axis in box.space]
    if len(space) < 2:
        raise InputError("a polygon needs two coordinates of space. Use an inequality instead.")
    if typed is None:
        return space[:2]
    with about("coordinates"):
        plane = [member(name, space, "a coordinate of space") for name in names(typed)]
        if len(plane) != 2 or plane[0] == plane[1]:
            raise InputError(f"a polygon has two. Write them as in [{space[0]}, {space[1]}].")
    return plane


def _typed_corners(typed: object, scope: Scope) -> np.ndarray:
    rows: list[Any] = typed if isinstance(typed, list) else [typed]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != 2:
            raise InputError(
                f"corner {number} is {str(row)[:40]!r}, but needs two numbers in square brackets. "
                f"Write it as in {_EXAMPLE}."
            )
    return np.array([[read_number(value, scope) for value in row] for row in rows]).reshape(-1, 2)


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
