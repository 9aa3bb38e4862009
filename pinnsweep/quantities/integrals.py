"""An integral of a solution over a place, or along one coordinate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas import calculus
from pinnsweep.formulas import functions as f
from pinnsweep.geometry.cubature import rule_over
from pinnsweep.geometry.quadrature import Locus, Quadrature
from pinnsweep.quantities.fields import Fields
from pinnsweep.quantities.quantity import Quantity
from pinnsweep.support.errors import InputError


@dataclass(frozen=True, eq=False)
class Integral:
    """An integral `over` some axes. One with its own `variable` s reads `samples`, such as u(s)."""

    integrand: Quantity
    locus: Locus
    over: list[int]
    ends: Sequence[Quantity]
    variable: Symbol | None
    samples: Mapping[Symbol, Quantity]
    is_line: bool  # along one coordinate, where a line that misses the region gives zero

    @cached_property
    def free(self) -> set[int]:
        over, model = set(self.over), self.integrand.model
        shaping = (axes for axes in model.domain.region_axes().values() if axes & over)
        read = (sample.free for sample in self.samples.values())
        axes = set(model.jets.axes(self.locus.test)).union(*shaping, *read) - over
        axes |= self.integrand.free - (set() if self.variable else over)
        return axes.union(*(end.free for end in self.ends))

    def __call__(self, fields: Fields, x: np.ndarray, normals: np.ndarray) -> np.ndarray:
        return np.array([self._total(fields, *row) for row in zip(x, normals, strict=True)])

    def _total(self, fields: Fields, x: np.ndarray, face: np.ndarray) -> float:
        domain, sign = self.locus.domain, 1.0
        low, high = (x.clip(domain.low, domain.high) for _ in range(2))
        low[self.over], high[self.over] = domain.low[self.over], domain.high[self.over]
        if self.ends:
            start, end = (each(fields, x[None], face[None])[0] for each in self.ends)
            (axis,), slack = self.over, 1e-9 * (high - low).max()
            if not low[axis] - slack <= min(start, end) <= max(start, end) <= high[axis] + slack:
                raise InputError(
                    f"an integral from {start:g} to {end:g} leaves the domain, where "
                    f"{domain.names[axis]} runs from {low[axis]:g} to {high[axis]:g}. Move its "
                    "ends."
                )
            low[axis], high[axis], sign = min(start, end), max(start, end), np.sign(end - start)
        fixed = [axis for axis in range(len(x)) if axis not in self.over]
        locus = sliced(self.locus, tuple((axis, low[axis]) for axis in fixed))
        nodes = rule_over(locus, low, high, fields.level, self._breaks(x), fields.subdomains)
        if not len(nodes.x):
            return 0.0 if self.is_line else np.nan
        nodes = nodes if locus.beyond is None else inner_side(locus, nodes)
        nodes.x[:, fixed] = x[fixed]
        if not locus.is_surface:
            nodes.normals[:] = face
        at, given = nodes.x, {}
        if self.variable is not None:
            given = {s.name: each(fields, at, nodes.normals) for s, each in self.samples.items()}
            given[self.variable.name], at = at[:, self.over[0]], np.broadcast_to(x, at.shape)
        return float(sign * nodes.weights @ self.integrand(fields, at, nodes.normals, given))

    def _breaks(self, x: np.ndarray) -> list[Expr]:
        if self.variable is None:
            return self.integrand.breaks()
        own = self.integrand.model.jets.coordinates[self.over[0]]
        swap = {own: f.number(x[self.over[0]]), self.variable: own}
        kernel = self.integrand.breaks(calculus.replace(self.integrand.expression, swap))
        return kernel + [test for sample in self.samples.values() for test in sample.breaks()]


@lru_cache(maxsize=64)
def sliced(locus: Locus, at: tuple[tuple[int, float], ...]) -> Locus:
    """Return the place with these axes fixed. A surface needs only a box that is flat."""
    return locus if locus.is_surface else replace(locus, at=at)


def inner_side(locus: Locus, rule: Quadrature) -> Quadrature:
    """Move a surface's nodes just inside it, where a formula that jumps has its inner value."""
    inwards = 4 * locus.domain.slack * rule.normals
    return rule._replace(x=rule.x - inwards) if locus.is_surface else rule
