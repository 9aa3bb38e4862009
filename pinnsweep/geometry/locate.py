"""Turns a place as it is typed into the patches that make it up."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import symbols_in
from pinnsweep.formulas.parser import Where
from pinnsweep.formulas.tape import count
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.exact.cutting import TooManyAxes
from pinnsweep.geometry.frame import ROUNDING
from pinnsweep.geometry.patches import Patches
from pinnsweep.geometry.places import Place
from pinnsweep.geometry.quadrature import Locus
from pinnsweep.geometry.shapes.inequality import InequalityShape
from pinnsweep.support.errors import InputError

RAREST = 2e-4  # the lowest acceptance rate at which a place is sampled by rejection
COMMON = 0.02  # a smaller share of a surface is drawn from exact rules, and not by rejection
ORDERS = {1: 256, 2: 64, 3: 16}  # Gauss orders for a rarer place, by its dimensions


class NoPoints(InputError):
    def __init__(self, domain: Domain) -> None:
        super().__init__(
            "its place selects no points, or too few to draw from. Check it against the domain"
            f"{' and the region' if domain.region else ''}; fix a coordinate with 'at'."
        )


class PlaceFinder:
    """Finds the places of one domain. Places typed alike are one object and share points."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.place = cache(self._place)
        try:
            self.interior = self.place(Where())
        except InputError:
            drawn = not all(isinstance(shape, InequalityShape) for shape in domain.shapes)
            raise InputError(
                f"region: nothing is left of the box by {', '.join(map(repr, domain.region))}, or "
                "too little to draw points from. Each inequality says what to keep: check its "
                f"direction, {'the `keep` and units of polygons, ' * drawn}and "
                "that the domain fits around the region."
            ) from None

    def _place(self, where: Where) -> Place:
        if where.part != 1 or where.beyond is not None:
            return self._in_part(where)
        dimensions = len(self.domain.names) - (len(where.at) if where.on is None else 1)
        found = self._slice(where) if where.on is None else self._boundary(where.on, where.test)
        at = tuple((axis, self._snapped(axis, value)) for axis, value in where.at)
        locus = Locus(self.domain, at, where.on, where.test)
        for parts in map(list, (found, _narrow(locus, dimensions))):
            place = Place(locus, Patches.join(parts), dimensions, where.test) if parts else None
            if place and place.acceptance >= RAREST:
                return place
        raise NoPoints(self.domain)

    def _in_part(self, where: Where) -> Place:
        """Return the part of a place that lies in one material, or an interface."""
        if where.beyond is None:
            whole = self.place(where._replace(part=f.ONE))
            if not where.on and dict(where.at).keys().isdisjoint(self.domain.space):
                return self.place(Where(at=where.at, test=f.all_of(where.test, where.part)))
            place = whole.within(where.part)
            # A slice may lie on an interface. The exact rules then decide which side it belongs to.
            if place.has_sides and count(place.probe(4096)) > 4096 * COMMON * bool(
                place.dimensions
            ):
                return place
            locus, dimensions = place.locus, place.dimensions
        else:
            locus = replace(self.interior.edge(where.part, where.beyond), test=where.test)
            dimensions = len(self.domain.names) - 1
        if parts := list(_swept(locus, dimensions)):
            place = Place(locus, Patches.join(parts), dimensions, where.test)
            if place.acceptance >= RAREST:
                return place
        raise NoPoints(self.domain)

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
        shapes = domain.shapes if name == "boundary" else [domain.shape_of(name)]
        shapes = [shape for shape in shapes if shape is not domain.box]
        if not (domain.walls or shapes):
            raise InputError(
                "the domain has no boundary in space: its coordinates are time or periodic. "
                f"Name a place as in 'at {domain.names[0]} = {domain.low[0]:g}'."
            )
        covered = [axis for shape in shapes for axis in shape.covered]
        faces = [face for face in domain.box.patches(name) if not face.normals[0, covered].any()]
        if name not in ("boundary", "box"):
            test = f.ZERO if shapes[0].on_faces is None else f.all_of(test, shapes[0].on_faces)
        yield from (part for shape in shapes if shape.covered for part in shape.patches(name))
        for face in faces if test != 0 else ():
            yield from self._narrowed(face.low[0], face.high[0], face.normals[0], test)
        yield from (part for shape in shapes if not shape.covered for part in shape.patches(name))

    def _narrowed(
        self, low: np.ndarray, high: np.ndarray, normals: np.ndarray, test: Expr
    ) -> Iterator[Patches]:
        """Shrink the box around its accepted points if they are few, or drop it if it has none."""
        free = high > low
        fixed = tuple((int(axis), low[axis]) for axis in np.flatnonzero(~free))
        locus = Locus(self.domain, fixed, test=test)
        is_slow = any(shape.is_slow for shape in self.domain.shapes)
        if is_slow and fixed and not locus.quadrature(low, high, 1):
            return
        place = Place(locus, Patches.box(low, high, normals), int(free.sum()), test)
        if place.acceptance > 0.1 or (place.acceptance and not free.any()):
            yield place.patches
        elif place.acceptance and count(found := place.probe(candidates := 2**17)):
            x, gap = self.domain.array(found), 2 * (high - low) / candidates ** (1 / free.sum())
            start, end = np.maximum(x.min(0) - gap, low), np.minimum(x.max(0) + gap, high)
            share = ((end - start)[free] / (high - low)[free]).prod()
            few = place.acceptance < RAREST  # so few hits may not show all of it
            exact = list(_narrow(locus, free.sum())) if few else []
            whole = all(((start <= part.low) & (part.low <= end)).all() for part in exact)
            yield from [Patches.box(start, end, normals, share)] if whole else exact


def _narrow(locus: Locus, dimensions: int) -> Iterator[Patches]:
    """Yield quadrature nodes as the points of a place that is too narrow for rejection sampling."""
    domain = locus.domain
    unit = np.prod(2 * domain.half[[i not in dict(locus.at) for i in range(len(domain.names))]])
    if dimensions in ORDERS:
        with suppress(TooManyAxes):
            for x, normals, weights in locus.quadrature(
                domain.low, domain.high, ORDERS[dimensions]
            ):
                yield Patches(x, x, normals, np.zeros(x.shape, int), weights / unit)


def _swept(locus: Locus, dimensions: int) -> Iterator[Patches]:
    """Yield quadrature nodes on a surface, each extruded along the axes that it ignores."""
    domain = locus.domain
    tests = (locus.test, locus.part, f.ONE if locus.beyond is None else locus.beyond)
    read = {symbol.name for test in tests for symbol in symbols_in(test)}
    axes = {axis for axis, name in enumerate(domain.names) if name in read}
    axes = axes.union(dict(locus.at), *domain.region_axes().values())
    axes |= set(domain.space) if locus.on else set()
    own = np.isin(range(len(domain.names)), list(axes))
    low, high = (np.where(own, end, domain.centre) for end in (domain.low, domain.high))
    varying = dimensions - int(np.count_nonzero(~own))
    sources = np.maximum(np.cumsum(~own) - (varying == 0), 0)  # the first picks the point
    for x, normals, weights in locus.quadrature(low, high, ORDERS.get(varying, 4)):
        start, end = (np.where(own, x, each) for each in (domain.low, domain.high))
        yield Patches(start, end, normals, np.broadcast_to(sources, x.shape), weights)
