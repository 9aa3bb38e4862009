"""Rewrites each integral as auxiliary fields with rules of their own, so no engine sums anything.

A running integral F of f obeys F_x = f, and is zero where it starts. A definite integral I over a
range or region of size V obeys f = I/V + div(q), where the flux q does not cross the boundary: by
the divergence theorem, such a flux exists only for the true I.
"""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from typing import Literal, NamedTuple

from sympy import Add, Expr, Mul, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import normal, partial, replace, split_jumps, symbols_in
from pinnsweep.formulas.kernels import exponent_of, separate
from pinnsweep.formulas.parser import Where
from pinnsweep.formulas.scope import Integration, Scope
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.frame import ROUNDING
from pinnsweep.geometry.known import MOST_AXES, integrate_known, is_connected
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.problem.model import Auxiliary, Rule, Unknown
from pinnsweep.problem.reading.relations import with_normals
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError, about

Ranges = dict[int, tuple[float, float]]  # by axis
_INSIDE = Where()


class _Requirement(NamedTuple):
    """A rule whose place is yet to be found."""

    name: str
    kind: Literal["equation", "condition"]
    text: str
    residual: Expr
    where: Where | None  # None for the whole box, outside the region too


class Integrals:
    """Gives the parser each integral's value. `domain` reads the domain, once one is needed."""

    def __init__(self, scope: Scope, domain: Callable[[], Domain]) -> None:
        self.scope, self.jets, self._domain = scope, scope.jets, domain
        self.auxiliary: dict[str, Auxiliary] = {}
        self._values: dict[object, Expr] = {}
        self._requirements: list[_Requirement] = []
        self._text, self._reading = "", False

    @property
    def domain(self) -> Domain:
        if self._reading:
            raise InputError("the domain cannot depend on an integral over it. Give a number.")
        self._reading = True
        try:
            return self._domain()
        finally:
            self._reading = False

    def __call__(
        self, call: Integration, integrand: Expr, variable: Expr | None, ends: Sequence[Expr]
    ) -> Expr:
        self._text = call.text
        if any(normal(x) in symbols_in(integrand) for x in self.scope.coordinates):
            raise InputError(
                "integrals over a boundary are not supported. For a face of the box, integrate "
                "along it and name the face, as in 'integral(u_x, y) = 1 at x = 0'."
            )
        if call.variable is not None:
            return self._with_kernel(call, integrand, ends)
        if variable is not None:
            return self._along(integrand, self.scope.axis(str(variable)), ends)
        if not self.scope.space:
            raise InputError("there is no coordinate of space. Name one, as in integral(u, t).")
        return self._definite(integrand, {axis: self._whole(axis) for axis in self.scope.space})

    def rules(self, finder: PlaceFinder) -> Iterator[Rule]:
        cut = self._requirements and finder.domain.region
        box = PlaceFinder(dataclasses.replace(finder.domain, region={})) if cut else finder
        for name, kind, text, marked, typed in self._requirements:
            with about(text):
                where, own = (_INSIDE, box) if typed is None else (typed, finder)
                (residual, jumps), place = split_jumps(marked), own.place(where)
                residual, entry = with_normals(residual, place), name.partition(".")[0]
            yield Rule(name, kind, entry, text, residual, place, where, jumps, auxiliary=True)

    def unknowns(self, rules: Sequence[Rule]) -> dict[str, Unknown]:
        """Return the integrals that are numbers. Each starts at the value that a rule gives it."""
        found = {name: Unknown(0.0) for name in self.auxiliary if name not in self.jets.reads}
        for rule, name in product(rules, found):
            symbol = Symbol(name)
            if symbols_in(rule.residual) == (symbol,) and not rule.margins:
                start = _root(rule.residual, symbol)
                found[name] = Unknown(start, abs(start) or None)
        return found

    def _with_kernel(self, call: Integration, integrand: Expr, ends: Sequence[Expr]) -> Expr:
        """Return an integral over a variable of its own, which stands for one coordinate."""
        variable, coordinates = call.variable, self.jets.coordinates
        inner = [variable, *call.samples]
        axes = call.axes | {coordinates.index(end) for end in ends if end in coordinates}
        known = not (call.samples or self.jets.fields(integrand))
        if known and ends and all(end.is_Number for end in ends):
            products = separate(integrand, {*symbols_in(integrand)} - {variable}, inner)
            low, high = sorted(map(float, ends))
            sign, span = 1 if ends[0] < ends[1] else -1, {str(variable): (low, high)}
            return Add(
                *(a * f.number(sign * integrate_known(b, span)) for a, b in products.items())
            )
        for field in sorted(self.jets.fields(integrand)):
            if not axes or axes & set(self.jets.reads[field]):
                raise InputError(
                    f"it integrates over {variable}, which is no coordinate, but holds {field} "
                    f"with no argument. Write {field}({variable}), move {field} outside the "
                    f"integral, or integrate over one of {', '.join(self.scope.coordinates)}."
                )
        if len(axes) != 1:
            raise InputError(
                f"it is not clear which of {', '.join(self.scope.coordinates)} its {variable} "
                f"stands for. Give the field all its arguments, with {variable} in place of one."
            )
        (axis,) = axes
        x = coordinates[axis]
        products = separate(split_jumps(integrand)[0], [x], inner)
        marks = Add(*split_jumps(integrand)[1])
        return marks + Add(
            *(
                self._along(replace(inside, {variable: x, **call.samples}), axis, ends, outside)
                for outside, inside in products.items()
            )
        )

    def _along(
        self, integrand: Expr, axis: int, ends: Sequence[Expr], factor: Expr = f.ONE
    ) -> Expr:
        """Return `factor` times the integral over one coordinate."""
        x = self.jets.coordinates[axis]
        if not ends:
            return factor * self._definite(integrand, {axis: self._whole(axis)})
        if not all(end.is_Number or end == x for end in ends):
            raise InputError(
                f"an integral's ends must be constants or {x} itself. For an end that is unknown "
                "or moves, change the variable so that it is fixed."
            )
        if ends[0] == ends[1]:
            return f.ZERO
        fixed = [self._inside(axis, float(end)) for end in ends if end.is_Number]
        if len(fixed) == 1:
            return (1 if ends[1] == x else -1) * self._running(integrand, axis, fixed[0], factor)
        value = self._definite(integrand, {axis: (min(fixed), max(fixed))})
        return (1 if fixed[0] < fixed[1] else -1) * factor * value

    def _running(self, integrand: Expr, axis: int, start: float, factor: Expr) -> Expr:
        """Return `factor` times the integral from `start` to the point, as a new field.

        An exponential factor goes into the field, which then stays bounded for a decaying kernel.
        """
        self._refuse_cuts([axis], "a running integral")
        exponent, factor = exponent_of(factor)
        if exponent != 0:
            inside, rest = exponent_of(integrand)
            integrand = f.exp(exponent + inside) * rest
        if (key := (integrand, axis, start, exponent)) not in self._values:
            name, x = self._next_name(), self.scope.coordinates[axis]
            reads = {axis, *self.jets.axes(integrand), *self.jets.axes(exponent)}
            opened = {axis, *self._explicit(integrand), *self._explicit(exponent)}
            size = Auxiliary(self._text, split_jumps(integrand)[0], self.domain.half[axis])
            value = self._values[key] = self._field(name, reads, opened, size)
            growth = self.jets.differentiate(exponent, axis) * value
            slope = self.jets.differentiate(value, axis)
            self._require(name, "equation", f"its slope in {x}", slope - growth - integrand)
            self._pin(f"{name}.start", "it", value, axis, start)
        return factor * self._values[key]

    def _definite(self, integrand: Expr, ranges: Ranges) -> Expr:
        """Return a definite integral: a number if the integrand is known, or else a new symbol."""
        domain, clean = self.domain, split_jumps(integrand)[0]
        shaped = self._shaped_axes(ranges)
        spans = {domain.names[axis]: span for axis, span in ranges.items()}
        if all(symbol.name in spans for symbol in symbols_in(clean)):
            return f.number(integrate_known(clean, spans, domain if shaped else None))
        volume = prod(high - low for axis, (low, high) in ranges.items() if axis not in shaped)
        if names := [domain.names[axis] for axis in shaped]:
            volume *= integrate_known(f.ONE, {x: spans[x] for x in names}, domain)
        if (key := (integrand, *ranges.items())) in self._values:
            return self._values[key]
        if shaped and not is_connected(domain, shaped):
            raise InputError(
                "an integral over a region in separate pieces is not supported. Solve each piece "
                "on its own, or drop the region and write integral(where(..., f, 0))."
            )
        name, opened = self._next_name(), self._explicit(integrand)
        reads = {*ranges, *self.jets.axes(integrand)}
        size = Auxiliary(self._text, clean, volume)
        value = self._values[key] = self._field(name, reads - ranges.keys(), opened, size)
        fluxes, within = {}, f.ONE
        for axis, (low, high) in ranges.items():
            x = self.jets.coordinates[axis]
            size = Auxiliary(self._text, clean, (high - low) / 4)
            fluxes[axis] = self._field(f"{name}.{x}", reads, opened, size)
            if (low, high) != self._whole(axis):
                within = f.all_of(f.le(f.number(low), x), f.le(x, f.number(high)))
        divergence = Add(*(self.jets.differentiate(flux, axis) for axis, flux in fluxes.items()))
        residual = value / f.number(volume) + divergence - integrand
        what = "the integrand is its mean plus a flux's divergence"
        self._require(name, "equation", what, residual, Where(test=within))
        self._confine(name, fluxes, ranges, bool(shaped), opened)
        return value

    def _confine(
        self, name: str, fluxes: dict[int, Expr], ranges: Ranges, cut: bool, opened: set[int]
    ) -> None:
        """Require that no flux crosses the boundary. A periodic axis has no boundary to cross."""
        domain = self.domain
        whole = all(span == self._whole(axis) for axis, span in ranges.items())
        walled = set(ranges) - set(domain.periodic)
        if on_boundary := cut or (whole and walled and tuple(ranges) == self.scope.space):
            outflow = Add(*(normal(domain.names[axis]) * flux for axis, flux in fluxes.items()))
            what = "no flux crosses the boundary"
            self._require(f"{name}.ends", "condition", what, outflow, Where("boundary"))
        for axis, span in ranges.items():
            if (not on_boundary) if axis in walled else (axis in opened or not whole):
                for side, end in zip(("low", "high"), span, strict=True):
                    label = f"{name}.{domain.names[axis]}_{side}"
                    self._pin(label, "the flux", fluxes[axis], axis, end)

    def _field(self, name: str, reads: set[int], opened: set[int], size: Auxiliary) -> Expr:
        """Return a new function of these axes, or a new unknown if there are none.

        Networks are periodic along a periodic axis. Where the function need not be, on an `opened`
        axis, it is a + x*b, which gives any smooth function from two periodic ones.
        """
        domain = self.domain
        ramps = [
            (
                f.ONE,
                (self.jets.coordinates[i] - f.number(domain.centre[i])) / f.number(domain.half[i]),
            )
            for i in domain.periodic
            if i in reads & opened
        ]
        parts = []
        for number, factors in enumerate(product(*ramps)):
            label = f"[{name}]" + "'" * number
            self.scope.kinds[label] = "integral"
            value = self.jets.add(label, sorted(reads)) if reads else Symbol(label)
            self.auxiliary[label] = size._replace(inputs=self._inputs(label)) if reads else size
            parts.append(Mul(value, *factors))
        return Add(*parts)

    def _inputs(self, label: str) -> tuple[int, ...]:
        """Return the inputs of the existing network that can also give this auxiliary field.

        The field is constrained to be constant along any input that it does not depend on. A
        network of its own would double the weights, which second-order methods cannot afford.
        """
        reads = self.jets.reads[label]
        taken = (self.jets.reads[field] for field in self.scope.named("field"))
        inputs = min((axes for axes in taken if set(reads) <= set(axes)), key=len, default=reads)
        for axis in sorted(set(inputs) - set(reads)):
            x, name = self.scope.coordinates[axis], re.sub(r"[][]", "", label)
            what, slope = f"it does not change with {x}", self.jets.gradient(label, axis)
            self._require(f"{name}.level_{x}", "equation", what, slope, None)
        return inputs

    def _shaped_axes(self, ranges: Ranges) -> list[int]:
        """Return the axes along which the region cuts the ranges."""
        shapes = [read for read in self.domain.region_axes().values() if read & ranges.keys()]
        axes = sorted({axis for read in shapes for axis in read})
        if any(span != self._whole(axis) for axis, span in ranges.items()):
            self._refuse_cuts(list(ranges), "an integral between two ends")
        if others := [axis for axis in axes if axis not in ranges or axis not in self.scope.space]:
            raise InputError(
                "an integral over a section of the region that changes with "
                f"{self.domain.names[others[0]]} is not supported. Map the region to a box, or "
                "integrate over all of a fixed region."
            )
        if len(axes) > MOST_AXES:
            raise InputError(
                f"an integral over a region in more than {MOST_AXES} coordinates is not "
                "supported. Use coordinates in which the region is a box."
            )
        return axes

    def _refuse_cuts(self, axes: Sequence[int], what: str) -> None:
        for name, read in self.domain.region_axes().items():
            if crossed := [axis for axis in axes if axis in read]:
                raise InputError(
                    f"{what} is not supported along {self.domain.names[crossed[0]]}, which "
                    f"region.{name} cuts. Write integral(where(..., f, 0)) over the whole region, "
                    "or map the region to a box."
                )

    def _explicit(self, formula: Expr) -> set[int]:
        return {i for i, x in enumerate(self.jets.coordinates) if x in symbols_in(formula)}

    def _whole(self, axis: int) -> tuple[float, float]:
        return self.domain.bounds[self.domain.names[axis]]

    def _inside(self, axis: int, end: float) -> float:
        low, high = self._whole(axis)
        for edge in (low, high):
            if abs(end - edge) <= ROUNDING * self.domain.half[axis]:
                return edge
        if not low < end < high:
            raise InputError(
                f"the end {end:.10g} is outside the domain, where {self.domain.names[axis]} runs "
                f"from {low:.10g} to {high:.10g}. Move it, or widen the domain."
            )
        return end

    def _next_name(self) -> str:
        if len(self._values) == limits.INTEGRALS:
            raise InputError(
                f"the problem passes the limit of {limits.INTEGRALS} integrals, where each product "
                "of a kernel counts as one. Join some."
            )
        return f"integral{len(self._values) + 1}"

    def _pin(self, name: str, what: str, formula: Expr, axis: int, position: float) -> None:
        what = f"{what} is 0 at {self.scope.coordinates[axis]} = {position:g}"
        self._require(name, "condition", what, formula, Where(at=((axis, position),)))

    def _require(
        self,
        name: str,
        kind: Literal["equation", "condition"],
        what: str,
        residual: Expr,
        where: Where | None = _INSIDE,
    ) -> None:
        text = f"{self._text}: {what}"
        self._requirements.append(_Requirement(name, kind, text, residual, where))


def _root(residual: Expr, symbol: Symbol) -> float:
    """Return the root of a linear formula. Any other, such as a norm's square root, starts at 1."""
    slope = partial(residual, symbol)
    return -float(replace(residual, {symbol: f.ZERO}) / slope) if slope.is_Number and slope else 1.0
