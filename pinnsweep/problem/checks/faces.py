"""Points on each face of the domain, and which conditions hold at them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pinnsweep.formulas.calculus import normal
from pinnsweep.formulas.tape import Points, evaluate
from pinnsweep.geometry.domain import Domain, bisect
from pinnsweep.geometry.samplers import sobol
from pinnsweep.problem.model import Rule

CANDIDATES, POINTS = 4096, 128  # in the box, and of them on one face
NEAR, NEARER = 1e-4, 1e-8  # in half-widths of the box


class Face(NamedTuple):
    """Points on one side of the box, or on the surface of one inequality of the region."""

    place: str  # as it is typed
    x: np.ndarray
    normals: np.ndarray
    cut: str | None = None

    @property
    def axes(self) -> list[int]:
        return np.flatnonzero(self.normals.any(axis=0)).tolist()

    def points(self, domain: Domain, inward: float = 0) -> Points:
        """Return the points with their normals, moved inside by so many half-widths."""
        normals = {normal(name).name: v for name, v in domain.points(self.normals).items()}
        return domain.points(self.x - inward * domain.half * self.normals) | normals


def faces_of(domain: Domain) -> Iterator[Face]:
    box = domain.low + 2 * domain.half * sobol((0,), range(1), CANDIDATES, len(domain.names))[0]
    for axis, name in enumerate(domain.names):
        if axis in (domain.time, *domain.periodic, *domain.parameters):
            continue
        for side, end in ((-1, domain.low[axis]), (1, domain.high[axis])):
            x = np.where(np.arange(len(domain.names)) == axis, end, box[: 4 * POINTS])
            if len(x := x[domain.inside(domain.points(x))][:POINTS]):
                normals = np.broadcast_to(side * np.eye(len(domain.names))[axis], x.shape)
                yield Face(f"at {name} = {end:g}", x, normals)
    inside = box[domain.inside(domain.points(box))] if domain.cuts else box
    for name in domain.cuts:
        if face := _surface(name, box, inside, domain):
            yield face
    for position, name in enumerate(domain.polygons):
        if face := _outline(name, position, box[:POINTS], domain):
            yield face


def _surface(name: str, box: np.ndarray, inside: np.ndarray, domain: Domain) -> Face | None:
    """Find the surface between points that the inequality removes and points of the region."""
    cut = domain.cuts[name]
    outside = box[~cut.keeps(domain.points(box))]
    if not (len(outside) and len(inside)):
        return None
    ends = (each[np.arange(POINTS) % len(each)] for each in (inside, outside))
    x, _ = bisect(lambda middle: evaluate(cut.margin, domain.points(middle)) >= 0, *ends)
    normals = cut.normals(x) * np.isin(np.arange(len(domain.names)), domain.space)
    lengths = np.linalg.norm(normals, axis=1)
    kept = domain.inside(domain.points(x)) & (lengths > 0) & np.isfinite(lengths)
    return (
        Face(f"on {name}", x[kept], normals[kept] / lengths[kept, None], name)
        if kept.any()
        else None
    )


def _outline(name: str, position: int, box: np.ndarray, domain: Domain) -> Face | None:
    """Return even points on the edges of a polygon, apart from those that lie on the box."""
    if (section := domain.section) is None:
        return None
    edges = section.edges
    if not (own := edges.owners[:, position] & ~edges.faces.any(axis=1)).any():
        return None
    start, along = edges.start[own], (edges.end - edges.start)[own]
    ends = np.cumsum([0, *np.hypot(*along.T)])
    walked = (np.arange(len(box)) + 0.5) / len(box) * ends[-1]
    edge, share = np.divmod(np.interp(walked, ends, np.arange(len(ends))), 1)
    x, normals, edge = box.copy(), np.zeros_like(box), edge.astype(int)
    x[:, section.axes] = start[edge] + share[:, None] * along[edge]
    normals[:, section.axes] = edges.normals[own][edge]
    kept = domain.inside(domain.points(x))
    return Face(f"on {name}", x[kept], normals[kept], name) if kept.any() else None


def holds_on(face: Face, rule: Rule, domain: Domain) -> np.ndarray:
    """Return the face's points at which a condition holds, allowing for rounding in its test."""
    on, at, test = rule.where
    points = face.points(domain)
    sides = (evaluate(test, face.points(domain, inward)) != 0 for inward in (0, NEARER, -NEARER))
    holds = np.any(list(sides), axis=0)
    for axis, value in at:
        holds &= abs(face.x[:, axis] - value) <= NEARER * domain.half[axis]
    if on == "box":
        return holds & (face.cut is None)
    if on in domain.cuts and on != face.cut:
        return holds & domain.cuts[on].touches(points)
    if domain.section and on in domain.polygons and on != face.cut:
        section = domain.section
        own = section.edges.owners[:, list(domain.polygons).index(on)]
        start, along = section.edges.start[own], (section.edges.end - section.edges.start)[own]
        offsets = face.x[:, None, section.axes] - start
        nearest = np.clip((offsets * along).sum(axis=2) / (along**2).sum(axis=1), 0, 1)
        gaps = abs(offsets - nearest[..., None] * along) / section.widths
        return holds & (gaps.max(axis=2) < NEAR).any(axis=1)
    return holds
