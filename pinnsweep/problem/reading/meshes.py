"""Entries of `region` that are mesh files, and the coordinates that they bring."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.frame import TYPED
from pinnsweep.geometry.meshes.skin import Skin, skin_of
from pinnsweep.geometry.shapes.mesh import Part
from pinnsweep.geometry.shapes.polygon import snapped
from pinnsweep.problem.outline import check_keys, mesh_entries, mesh_unit, names, section
from pinnsweep.problem.reading.entries import member
from pinnsweep.problem.reading.files import TableFiles
from pinnsweep.support.errors import InputError, about
from pinnsweep.tables.meshes import read_mesh

Entry = Mapping[str, Any]


def with_mesh_ranges(content: Entry, files: TableFiles) -> Entry:
    """Return the problem with the coordinates of space that its `domain` leaves to a mesh."""
    domain = section(content, "domain")
    for name, entry in mesh_entries(content).items():
        with about(f"region.{name}"):
            ends = _part(entry, files).extent.T.tolist()
            own = _coordinates(entry, [x for x in domain if x != "t"], len(ends))
            if entry.get("keep") != "outside" and set(own) - domain.keys():
                domain = dict(zip(own, ends, strict=True)) | domain
    return {**content, "domain": domain}


def read_part(entry: Entry, box: Domain, files: TableFiles) -> Part:
    part, space = _part(entry, files), [box.names[axis] for axis in box.space]
    own = _coordinates(entry, space, part.extent.shape[1])
    axes = [box.names.index(member(name, space, "a coordinate of space")) for name in own]
    low, high, widths = box.low[axes], box.high[axes], 2 * box.half[axes]
    if (snapped(part.extent, low, high, TYPED) != part.extent).any():
        part = _part(entry, files, (*low.tolist(), *high.tolist()))
    if taken := {"boundary", "box"}.intersection(part.named("place")):
        sets = dict(part.sets)
        for name in taken:  # `on boundary` keeps its meaning
            sets[f"place {name}_group"] = sets.pop(f"place {name}")
        part = replace(part, sets=sets)
    keeps_inside = entry.get("keep", "inside") == "inside"
    sizes = np.diff(part.extent, axis=0)[0]
    if keeps_inside and ((sizes > 100 * widths).all() or (sizes < widths / 100).all()):
        raise InputError(
            f"it is {' by '.join(f'{size:.4g}' for size in sizes)}, but the domain is "
            f"{' by '.join(f'{width:.4g}' for width in widths)}. Check its `unit`, or leave "
            f"{' and '.join(own)} out of `domain`."
        )
    return replace(part, axes=tuple(axes), keeps_inside=keeps_inside)


def _coordinates(entry: Entry, space: list[str], count: int) -> list[str]:
    """Return the coordinates that the file's stand for: the domain's first, or x, y and z."""
    if entry.get("coordinates") is None:
        return space[:count] if len(space) >= count else list("xyz"[:count])
    with about("coordinates"):
        own = list(map(str, names(entry["coordinates"])))
        if len(set(own)) != count or len(own) != count:
            raise InputError(
                f"this mesh has {count}. Write them as in [{', '.join('xyz'[:count])}]."
            )
    return own


def _part(entry: Entry, files: TableFiles, box: tuple[float, ...] = ()) -> Part:
    check_keys(entry, ("mesh", "unit", "keep", "smooth", "coordinates"))
    if (keep := entry.get("keep", "inside")) not in ("inside", "outside"):
        raise InputError(f"`keep` is {keep!r}. Write inside, or outside for a hole.")
    if not isinstance(smooth := entry.get("smooth", True), bool):
        raise InputError(f"`smooth` is {smooth!r}. Write true, or false to keep all facets flat.")
    unit, source = mesh_unit(entry), {"file": entry["mesh"]}

    def read() -> dict[str, np.ndarray]:
        with about(str(path := files.path(source))):
            return skin_of(read_mesh(path)).arrays()

    return _smoothed(
        _ByContent(files.keep_arrays({"mesh": entry["mesh"]}, read)), unit, smooth, box
    )


class _ByContent(bytes):
    """Arrays as a key, so that a process smooths each mesh once."""

    def __new__(cls, arrays: dict[str, np.ndarray]) -> "_ByContent":
        key = super().__new__(cls, b"".join(k.encode() + v.tobytes() for k, v in arrays.items()))
        key.arrays = arrays
        return key

    arrays: dict[str, np.ndarray]


@lru_cache(4)
def _smoothed(key: _ByContent, unit: float, smooth: bool, box: tuple[float, ...]) -> Part:
    skin = Skin.from_arrays(key.arrays)
    # A mesher's last digits would tilt a face off its axis.
    points = unit * skin.points.round(11 - int(np.ceil(np.log10(abs(skin.points).max()))))
    if box:
        low, high = np.reshape(box, (2, -1))
        points = snapped(points, low, high, TYPED)
    return Part.of(skin._replace(points=points), smooth)
