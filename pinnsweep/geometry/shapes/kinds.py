"""The kinds of shape that `region` names by a key. An entry with none is an inequality."""

from __future__ import annotations

from collections.abc import Mapping

from pinnsweep.geometry.shapes.base import Shape
from pinnsweep.geometry.shapes.mesh import MeshShape
from pinnsweep.geometry.shapes.polygon import Polygons

# Boundary points are drawn from the shapes in this order, so a new kind goes last.
KINDS: list[type[Shape]] = [Polygons, MeshShape]


def kind_of(entry: object) -> type[Shape] | None:
    keys = entry if isinstance(entry, Mapping) else ()
    return next((kind for kind in KINDS if kind.key in keys), None)
