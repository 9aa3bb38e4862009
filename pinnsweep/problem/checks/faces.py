"""Points on each face of the domain, and which conditions hold at them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pinnsweep.formulas.parser import Where
from pinnsweep.formulas.tape import Points, evaluate
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.geometry.samplers import sobol
from pinnsweep.problem.model import Rule
from pinnsweep.support.errors import InputError

POINTS = 128  # on one face
NEAR, NEARER = 1e-4, 1e-8  # in half-widths of the box


class Face(NamedTuple):
    """Points on one side of the box, or on one named piece of the region's boundary."""

    place: str  # as it is typed
    x: np.ndarray
    normals: np.ndarray
    cut: str | None = None

    @property
    def axes(self) -> list[int]:
        return np.flatnonzero(self.normals.any(axis=0)).tolist()

    def points(self, domain: Domain, inward: float = 0) -> Points:
        """Return the points with their normals, moved inside by so many half-widths."""
        normals = domain.named_normals(self.normals)
        return domain.points(self.x - inward * domain.half * self.normals) | normals


def faces_of(domain: Domain) -> Iterator[Face]:
    """Yield the sides of the box, and each named piece of the region apart from those."""
    finder = PlaceFinder(domain)
    sides = [(axis, end[axis]) for axis in domain.walls for end in (domain.low, domain.high)]
    places = {f"at {domain.names[side[0]]} = {side[1]:g}": Where(at=(side,)) for side in sides}
    for text, where in (places | {f"on {name}": Where(name) for name in domain.boundaries}).items():
        try:
            points = finder.place(where).draw(sobol, (0,), range(1), POINTS)
        except InputError:  # the region has no such face
            continue
        x = domain.array(points)
        normals = domain.normals(points)
        own = domain.box.contains(x + NEARER * domain.half * normals) == bool(where.on)
        if (own := own & domain.inside(domain.points(x - NEARER * domain.half * normals))).any():
            yield Face(text, x[own], normals[own], where.on)


def holds_on(face: Face, rule: Rule, domain: Domain) -> np.ndarray:
    """Return the face's points at which a condition holds.

    Points on a side of the box lie exactly on it. Those of the region are allowed their rounding.
    """
    on, at, test, *_ = rule.where
    steps = (0, NEARER, -NEARER) if face.cut else (0,)
    sides = (evaluate(test, face.points(domain, inward)) != 0 for inward in steps)
    holds = np.any(list(sides), axis=0)
    for axis, value in at:
        holds &= abs(face.x[:, axis] - value) <= NEARER * domain.half[axis]
    if on is None or on in ("boundary", face.cut):
        return holds
    step = NEARER * domain.half * face.normals
    return holds & domain.shape_of(on).separates(on, face.x - step, face.x + step)
