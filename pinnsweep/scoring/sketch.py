"""The arrays from which `describe --figure` draws a problem's shape and its places."""

import numpy as np

from pinnsweep.formulas.calculus import normal
from pinnsweep.geometry.places import Place
from pinnsweep.geometry.samplers import sobol
from pinnsweep.geometry.tetrahedra import tetrahedra
from pinnsweep.geometry.triangles import triangles
from pinnsweep.problem.model import Model, Rows
from pinnsweep.scoring.canvas import BITS, CELLS, SIDES, interfaces

POINTS = {1: 400, 2: 4000, 3: 40_000}  # of each place, by the coordinates that are drawn


def sketch_of(model: Model) -> dict[str, np.ndarray]:
    """Return the shape as in a solution's picture, and points of each place with their normals.

    `places` names the conditions and the data that hold at each. Other coordinates are ignored.
    """
    domain = model.domain
    axes = (
        domain.space
        if len(domain.space) == 3
        else [0, 1][: len(domain.names) - len(domain.parameters)]
    )
    if len(axes) == 1:
        points = model.interior.grid(SIDES[1])
        found = {"nodes": domain.array(points)[:, :1]}
    else:
        mesh = (
            tetrahedra(domain, axes, 3 * CELLS[3] // 2, BITS)[1]
            if len(axes) == 3
            else triangles(domain, CELLS[2], interfaces(model))
        )
        found = {"nodes": mesh.nodes[:, axes], "triangles": mesh.cells}
    sources: dict[str, dict[Place | Rows, None]] = {}  # an entry has one for each material
    for rule in model.rules:
        if rule.kind != "equation" and not rule.auxiliary:
            sources.setdefault(rule.entry, {})[rule.source] = None
    entries: dict[tuple[Place | Rows, ...], list[str]] = {}
    for entry, own in sources.items():
        entries.setdefault(tuple(own), []).append(entry)
    names = [domain.names[axis] for axis in axes]
    for k, shared in enumerate(entries):
        rows = np.vstack([_points(source, names) for source in shared])
        found[f"points.{k}"], found[f"normals.{k}"] = np.hsplit(rows, 2)
    labels = [", ".join(each) for each in entries.values()]
    return found | {"axes": np.array(names), "places": np.array(labels, str)}


def _points(source: Place | Rows, names: list[str]) -> np.ndarray:
    """Return rows of these coordinates, and then of the normal along them."""
    if isinstance(source, Rows):
        points = source.survey
    else:
        points = source.draw(sobol, (0, 0), range(1), POINTS[len(names)])
    normals = (points.get(normal(x).name, 0 * points[x]) for x in names)
    return np.column_stack([*(points[x] for x in names), *normals])
