"""Reads quantities in the problem's own language, and refuses those that no run can answer."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sympy import Expr, Mul, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import normal, split_jumps, symbols_in
from pinnsweep.formulas.parser import Where, parse_placed
from pinnsweep.formulas.scope import Integration, Scope
from pinnsweep.formulas.tensors import each_real
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.geometry.quadrature import Locus
from pinnsweep.problem.model import Model
from pinnsweep.problem.outline import formula_text, section
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.reading.components import real_components, regular_on_axis
from pinnsweep.quantities.fields import Fields
from pinnsweep.quantities.integrals import Integral
from pinnsweep.quantities.peaks import Peak
from pinnsweep.quantities.quantity import Fixed, Functional, Quantity
from pinnsweep.support.errors import InputError, about

_INSIDE = Where()
_read: WeakKeyDictionary[Problem, dict[str, Quantity]] = WeakKeyDictionary()


class Measured(NamedTuple):
    values: dict[str, float]
    peaks: dict[str, dict[str, float]]  # the coordinates of each that is a peak


def quantities_of(problem: Problem) -> dict[str, Quantity]:
    """Return the entries of the problem's `quantities`. The first call may refuse them."""
    if problem not in _read:
        with about(problem.file):
            entries = section(problem.content, "quantities")
            if entries and problem.encoding:
                raise InputError("a fit to `features` has no `quantities`. Remove the key.")
            found = QuantityReader(problem.model, problem.scope).numbers(entries) if entries else {}
        _read[problem] = found
    return _read[problem]


def measure(quantities: dict[str, Quantity], fields: Fields) -> Measured:
    found = Measured({}, {})
    for name, formula in quantities.items():
        with about(f"quantities.{name}"):
            found.values[name], where = formula.find(fields, formula.model.domain.centre)
        found.peaks.update({name: where} if where else {})
    return found


class QuantityReader:
    """Parses quantities in the scope of a problem that has been read, and extends that scope.

    `stored` names the columns of a stored run, if the solution can give only those.
    """

    def __init__(self, model: Model, scope: Scope, stored: Collection[str] | None = None) -> None:
        self._model, self._scope, self._stored = model, scope, stored
        self._domain, self._jets, self._finder = model.domain, scope.jets, PlaceFinder(model.domain)
        # A part is built once the place that follows it has been read.
        self._builders: dict[str, partial[Functional]] = {}
        for name, formula in model.defined.items() if stored is not None else ():
            hidden = {*self._jets.fields(formula), *map(str, symbols_in(formula))}
            if name in (stored or ()) and hidden & model.auxiliary.keys():
                scope.values[name] = self._jets.add(name, self._jets.axes(formula))
        names = ["boundary", "box", *self._domain.boundaries, *scope.materials]
        names = [name for name in names if name not in scope.kinds]
        self._places = {Symbol(f"[{name}]"): name for name in names}
        scope.values |= {name: symbol for symbol, name in self._places.items()}
        scope.places, scope.integrate = self._places, self._note_integral
        scope.peak = lambda sign, of, on=None: self._note(self._peak, sign, of, on)
        scope.locate = lambda *args: self._note(self._bracket, *args)

    def read(self, name: str, text: str) -> dict[str, Quantity]:
        """Return the formula of each real component. Later ones may use the `name`."""
        scope = self._scope
        value, where = parse_placed(text, scope)
        parts = real_components(name, value, scope).items()
        found = {
            k: self._bracket(v, where, _INSIDE, False) for k, v in parts if k == name or v != 0
        }
        placed = each_real(lambda part: self._note(self._bracket, part, where), value)
        scope.values.setdefault(name, placed)
        return found

    def numbers(self, entries: dict[str, object]) -> dict[str, Quantity]:
        """Return named formulas, each of which must be one number."""
        found: dict[str, Quantity] = {}
        for typed, text in entries.items():
            with about(f"quantities.{typed}"):
                own = self.read(self._scope.declare(typed, "quantity"), formula_text(text))
                axes = sorted({axis for formula in own.values() for axis in formula.free})
                if free := [self._domain.names[axis] for axis in axes]:
                    raise InputError(
                        f"it changes with {' and '.join(free)}, but must be one number. End it "
                        f"with 'at {', '.join(f'{x} = ...' for x in free)}', or take its integral "
                        "or its max. A formula of the coordinates goes under `define`."
                    )
            found |= own
        return found

    def _note(self, build: Callable[..., Functional], *args: object) -> Expr:
        """Return a symbol for a part that is built later, as `build(*args, place, has_normal)`."""
        label = f"[{len(self._builders)}]"
        self._builders[label] = partial(build, *args)
        return self._jets.add(label, range(len(self._domain.names)))

    def _note_integral(
        self, call: Integration, integrand: Expr, variable: Expr | None, ends: Sequence[Expr]
    ) -> Expr:
        domain, axis, on = self._domain, None, None
        if variable in self._places:
            if ends:
                raise InputError("an integral over a place has no ends. Remove them.")
            on = self._places[variable]
        elif call.variable is not None and not (ends or call.samples):
            domain.shape_of(str(call.variable))  # raises the error that there is no such boundary
        elif call.variable is not None:
            axes = call.axes | {i for i, x in enumerate(self._jets.coordinates) if x in ends}
            if len(axes) != 1:
                raise InputError(
                    f"it is not clear which of {', '.join(domain.names)} its {call.variable} "
                    "stands for. Integrate over that coordinate by its own name."
                )
            (axis,) = axes
        elif variable is not None:
            if str(variable) not in domain.names:
                raise InputError(f"'{variable}' is not a coordinate, nor a boundary.")
            axis = domain.names.index(str(variable))
        elif not domain.space:
            raise InputError("there is no coordinate of space. Name one, as in integral(u, t).")
        return self._note(self._integral, call, integrand, axis, on, ends)

    def _bracket(self, expression: Expr, own: Where, outer: Where, has_normal: bool) -> Quantity:
        """Return a formula at its own place. Axes that the place around it fixes stay fixed."""
        face = self._locus(own).normal
        where = own._replace(at=tuple(sorted((dict(outer.at) | dict(own.at)).items())))
        formula = self._formula(expression, where, has_normal or bool(face.any()))
        if own._replace(at=()) != _INSIDE and not formula.parts:
            raise InputError(
                "this place says where to integrate, or to look for a peak. Write it as in "
                "'integral(u_n) on boundary' or 'max(u) on boundary'."
            )
        return replace(formula, fixed=Fixed(own.at, face))

    def _integral(
        self,
        call: Integration,
        integrand: Expr,
        axis: int | None,
        on: str | None,
        ends: Sequence[Expr],
        where: Where,
        has_normal: bool,
    ) -> Integral:
        if on in self._scope.materials:
            where, on = self._with_place(where, on), None
        own = where._replace(at=(), on=on or (where.on if axis is None else None))
        locus, space = self._locus(own), self._domain.space
        over = [k for k in space if on or k not in dict(where.at)] if axis is None else [axis]
        bound = partial(self._formula, where=where, has_normal=has_normal or locus.is_surface)
        samples = {symbol: bound(each) for symbol, each in call.samples.items()}
        if axis is None and locus.is_surface:
            integrand *= self._scope.system.stretch
        elif axis is None:  # the frame's measure is that of a volume, and this may be a slice
            fixed = (d for d in self._scope.system.directions if d.axis in dict(where.at))
            integrand /= Mul(*(direction.scale for direction in fixed))
        limits = [*map(bound, ends)]
        return Integral(
            bound(integrand), locus, over, limits, call.variable, samples, axis is not None
        )

    def _peak(
        self, sign: int, expression: Expr, on: Symbol | None, where: Where, has_normal: bool
    ) -> Peak:
        where = self._with_place(where, self._places[on]) if on else where
        locus, domain = self._locus(where._replace(at=())), self._domain
        argument = self._formula(expression, where, has_normal or locus.is_surface)
        over = {*range(len(domain.names))} - {*domain.parameters, *dict(where.at)}
        if not argument.free.issuperset(over.intersection(domain.space)) and any(
            isinstance(part, Integral) for part in argument.parts.values()
        ):  # the place belongs to the integral, as in the peak over time of a flux through it
            locus, over = Locus(replace(domain, region={})), over & argument.free
        return Peak(argument, sign, locus, sorted(over))

    def _with_place(self, where: Where, name: str | None) -> Where:
        if name in self._scope.materials:
            return where._replace(part=f.all_of(where.part, self._scope.material(str(name)).test))
        return where._replace(on=name)

    def _locus(self, where: Where) -> Locus:
        if not set(symbols_in(where.test)) <= {*self._jets.coordinates, *self._normals}:
            raise InputError(
                "a place may test only the coordinates. Put other tests inside the formula, as in "
                "integral(where(u > 0, u, 0))."
            )
        locus = self._finder.place(where._replace(test=f.ONE)).locus
        return replace(locus, test=f.all_of(locus.test, where.test))

    @property
    def _normals(self) -> set[Symbol]:
        return set(map(normal, self._domain.names))

    def _formula(self, marked: Expr, where: Where, has_normal: bool) -> Quantity:
        expression, parts = regular_on_axis(split_jumps(marked)[0], self._scope, self._domain), {}
        symbols = set(symbols_in(expression))
        if not has_normal and symbols & self._normals:
            raise InputError(
                "a normal exists only on a boundary. Write it as in 'integral(u_n, boundary)', or "
                "name a face of the box, as in 'u_n at x = 0'."
            )
        for place in symbols & self._places.keys():
            name = self._places[place]
            raise InputError(f"'{name}' is a place, not a value. Write it as in max(u, {name}).")
        for name, orders in self._jets.used(expression).values():
            if name in self._builders and any(orders):
                raise InputError(
                    "diff cannot take an integral, a peak or a value at a place. Put the "
                    "derivative inside it."
                )
            if name in self._builders:
                parts[name] = self._builders[name](where, has_normal)
            elif self._stored is not None and name not in self._stored:
                raise InputError(
                    "it uses a definition whose integral was not stored. Write that integral out."
                )
        return Quantity(self._model, expression, parts)
