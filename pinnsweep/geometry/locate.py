"""Turns a place as it is typed into the patches that make it up."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.parser import Where
from pinnsweep.formulas.tape import count
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.places import Patches, Place
from pinnsweep.geometry.polygons import ROUNDING, CrossSection
from pinnsweep.geometry.quadrature import Locus
from pinnsweep.geometry.surfaces import Surface, trace
from pinnsweep.support.errors import InputError, suggest

RAREST = 2e-4  # the least share of candidates that a place may accept


class PlaceFinder:
    """Finds the places of one domain. Places typed alike are one object and share points."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.surface = cache(self._surface)
        self.place = cache(self._place)
        try:
            self.interior = self.place(Where())
        except InputError:
            raise InputError(
                f"region: nothing is left of the box by {', '.join(map(repr, domain.region))}, or "
                "too little to draw points from. Each inequality says what to keep: check its "
                f"direction, {'the `keep` and units of polygons, ' * bool(domain.polygons)}and "
                "that the domain fits around the region."
            ) from None

    def is_idle(self, name: str) -> bool:
        """Return whether an entry of the region cuts nothing off the box."""
        if self.domain.section and name in self.domain.polygons:
            return self.domain.section.misses(list(self.domain.polygons).index(name))
        return self.surface(name) is None

    def _surface(self, name: str) -> Surface | None:
        return trace(self.domain.cuts[name])

    def _place(self, where: Where) -> Place:
        dimensions = len(self.domain.names) - (len(where.at) if where.on is None else 1)
        found = self._slice(where) if where.on is None else self._boundary(where.on, where.test)
        if parts := list(found):
            at = tuple((axis, self._snapped(axis, value)) for axis, value in where.at)
            locus = Locus(self.domain, at, where.on, where.test)
            place = Place(locus, Patches.join(parts), dimensions, where.test)
            if place.acceptance >= RAREST:
                return place
        raise InputError(
            "its place selects no points, or too few to draw from. Check it against the domain"
            f"{' and the region' if self.domain.region else ''}; fix a coordinate with 'at'."
        )

    def _snapped(self, axis: int, value: float) -> float:
        domain = self.domain
        ends = (domain.low[axis], domain.high[axis])
        return next((e for e in ends if abs(e - value) <= ROUNDING * domain.half[axis]), value)

    def _slice(self, where: Where) -> Iterator[Patches]:
        domain = self.domain
        low, high, normals = domain.low.copy(), domain.high.copy(), np.zeros(len(domain.names))
        for axis, value in where.at:
            ends = np.array([low[axis], high[axis]])
            touches = abs(ends - value) <= ROUNDING * domain.half[axis]
            if not (touches.any() or ends[0] < value < ends[1]):
                raise InputError(
                    f"{domain.names[axis]} = {value:.10g} is outside the domain, which runs from "
                    f"{ends[0]:.10g} to {ends[1]:.10g}. Move the place, or widen the domain."
                )
            low[axis] = high[axis] = ends[touches][0] if touches.any() else value
            normals[axis] = int(touches[1]) - int(touches[0]) if axis in domain.space else 0
        if np.count_nonzero(normals) > 1:  # an edge or a corner has no one normal
            normals[:] = 0
        return self._narrowed(low, high, normals, where.test)

    def _boundary(self, name: str, test: Expr) -> Iterator[Patches]:
        domain = self.domain
        names = ["boundary", "box", *domain.region]
        if name not in names:
            raise InputError(f"there is no boundary '{name}'. {suggest(name, names)}")
        walls = [i for i in domain.space if i not in domain.periodic]
        cuts = [cut for cut in domain.cuts if name in ("boundary", cut)]
        if domain.section and name in ("boundary", *domain.polygons):
            yield from _edges(domain, domain.section, name)
            walls = [i for i in walls if name == "boundary" and i not in domain.section.axes]
        elif not (walls or cuts):
            raise InputError(
                "the domain has no boundary in space: its coordinates are time or periodic. "
                f"Name a place as in 'at {domain.names[0]} = {domain.low[0]:g}'."
            )
        on_face = f.all_of(test, domain.cuts[name].tight) if name in domain.cuts else test
        for axis in walls:
            for side, end in ((-1, domain.low), (1, domain.high)):
                low, high = domain.low.copy(), domain.high.copy()
                low[axis] = high[axis] = end[axis]
                yield from self._narrowed(low, high, side * np.eye(len(low))[axis], on_face)
        for cut in cuts:
            if (surface := self.surface(cut)) is not None:
                yield _swept(domain, surface, domain.cuts[cut].axes)

    def _narrowed(
        self, low: np.ndarray, high: np.ndarray, normals: np.ndarray, test: Expr
    ) -> Iterator[Patches]:
        """Shrink the box around its accepted points if they are few, or drop it if it has none."""
        free = high > low
        place = Place(Locus(self.domain), Patches.box(low, high, normals), int(free.sum()), test)
        if place.acceptance > 0.1 or (place.acceptance and not free.any()):
            yield place.patches
        elif place.acceptance and count(found := place.probe(candidates := 2**17)):
            x, gap = self.domain.array(found), 2 * (high - low) / candidates ** (1 / free.sum())
            start, end = np.maximum(x.min(0) - gap, low), np.minimum(x.max(0) + gap, high)
            share = ((end - start)[free] / (high - low)[free]).prod()
            yield Patches.box(start, end, normals, share)


def _edges(domain: Domain, section: CrossSection, name: str) -> Iterator[Patches]:
    """Yield one polygon's edges, or all with the box's, extruded along the other coordinates."""
    edges, axes = section.edges, section.axes
    chosen = ~(edges.faces & np.isin(axes, domain.periodic)).any(axis=1)
    owners = edges.owners
    if name != "boundary":
        owners = owners[:, [list(domain.polygons).index(name)]]
        chosen &= owners[:, 0]
    along = edges.end - edges.start
    lengths, shares = np.hypot(*along.T), np.hypot(*(along / section.widths).T)
    for own in chosen & owners.T & (np.cumsum(owners, axis=1) == 1).T:  # even in true length
        if own.any():
            shares[own] = lengths[own] * (shares[own].sum() / lengths[own].sum())
    if chosen.any():
        free = ~np.isin(np.arange(len(domain.names)), axes)
        rows = (domain.low, domain.high, np.zeros(len(free)), np.cumsum(free) * free)
        low, high, normals, sources = (np.tile(row, (chosen.sum(), 1)) for row in rows)
        for full, planar in ((low, edges.start), (high, edges.end), (normals, edges.normals)):
            full[:, axes] = planar[chosen]
        yield Patches(low, high, normals, sources, shares[chosen])


def _swept(domain: Domain, surface: Surface, axes: list[int]) -> Patches:
    """Extrude each point of the surface along the coordinates that it does not depend on."""
    free = ~np.isin(np.arange(len(domain.names)), axes)
    # Along a curve, picking the point uses up the first axis of the cube.
    sources = np.maximum(np.cumsum(free) - (len(axes) == 1), 0)
    low, high = (np.where(free, end, surface.x) for end in (domain.low, domain.high))
    return Patches(low, high, surface.normals, np.broadcast_to(sources, low.shape), surface.shares)
