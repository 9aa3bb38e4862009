"""Formulas of a trained solution: its fields, their derivatives, and integrals of those."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import normal, replace, split_jumps, symbols_in
from pinnsweep.formulas.parser import Where, parse_placed
from pinnsweep.formulas.scope import Integration
from pinnsweep.formulas.tape import Points, evaluate
from pinnsweep.geometry.cubature import rule_over
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.geometry.quadrature import Locus
from pinnsweep.problem.outline import unscored
from pinnsweep.problem.reading.content import read_model
from pinnsweep.problem.reading.files import TableFiles
from pinnsweep.problem.terms import Derivative
from pinnsweep.settings.schema import Settings
from pinnsweep.support.errors import InputError, about
from pinnsweep.trained.solution import Solution, derivatives_at


@dataclass(frozen=True)
class _Integral:
    call: Integration
    integrand: Expr
    axis: int | None  # None for all of space, or for a boundary
    ends: Sequence[Expr]
    on: str | None


class Quantity:
    """A formula as typed, with a place or none. It `varies` along the axes that it leaves free."""

    def __init__(
        self, text: str, settings: Settings, stored: Sequence[str], files: TableFiles
    ) -> None:
        """`stored` names what the solution gives: the fields, and the quantities under `define`."""
        with about(settings.problem_file):
            model, scope = read_model(unscored(settings.problem), files)
        self._domain, self._jets, self._atlas = model.domain, scope.jets, PlaceFinder(model.domain)
        self._defined = model.defined | model.ansatz
        self._integrals: dict[str, _Integral] = {}
        for name in stored:
            if scope.kinds.get(name) == "definition":
                scope.values[name] = self._jets.add(name, self._jets.axes(model.defined[name]))
        scope.integrate = self._record
        formula, self._where = parse_placed(text, scope)
        self._formula = split_jumps(formula)[0]
        self._stored = list(stored)
        place = self._atlas.place(self._where._replace(test=Where().test))
        self._face = place.locus.normal
        if self._where._replace(at=()) != Where() and not self._integrals:
            raise InputError(
                "'on' and 'if' say where to integrate. Write it as in 'integral(u_n) on boundary'."
            )
        self._check(self._formula, bool(self._face.any()))
        self.varies = sorted(self._free(self._formula) - dict(self._where.at).keys())

    def __call__(self, solution: Solution, x: np.ndarray, level: int = 1) -> np.ndarray:
        """Return its value at each row. `level` sets the resolution of any integrals."""
        x = x.copy()
        for axis, value in self._where.at:
            x[:, axis] = value
        normals = np.broadcast_to(self._face, x.shape)
        return self._value(self._formula, solution, level, x, normals)

    @property
    def integrates(self) -> bool:
        return bool(self._integrals)

    def _record(
        self, call: Integration, integrand: Expr, variable: Expr | None, ends: Sequence[Expr]
    ) -> Expr:
        """Return a symbol for an integral, whose value is found by quadrature."""
        domain, axis, on = self._domain, None, None
        if call.variable is not None and not (ends or call.samples):
            on = str(call.variable)
            self._atlas.place(Where(on))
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
        label = f"[{len(self._integrals)}: {call.text}]"
        self._integrals[label] = _Integral(call, split_jumps(integrand)[0], axis, ends, on)
        return self._jets.add(label, range(len(domain.names)))

    def _over(self, integral: _Integral) -> list[int]:
        """Return the axes that an integral sums over."""
        if integral.axis is not None:
            return [integral.axis]
        return [i for i in self._domain.space if integral.on or i not in dict(self._where.at)]

    def _boundary(self, integral: _Integral) -> str | None:
        return integral.on or (self._where.on if integral.axis is None else None)

    def _check(self, formula: Expr, has_normal: bool) -> None:
        """Refuse what no run can answer, before any is loaded."""
        if not has_normal and set(symbols_in(formula)) & set(map(normal, self._domain.names)):
            raise InputError(
                "a normal exists only on a boundary. Write it as in 'integral(u_n, boundary)', or "
                "name a face of the box, as in 'u_n at x = 0'."
            )
        for name, orders in self._jets.used(formula).values():
            if name in self._integrals and any(orders):
                raise InputError("diff cannot take an integral. Put the derivative inside it.")
            if integral := self._integrals.get(name):
                for part in (integral.integrand, *integral.call.samples.values(), *integral.ends):
                    self._check(part, has_normal or bool(self._boundary(integral)))
            elif name not in self._stored:
                raise InputError(
                    "it uses a definition whose integral was not stored. Write that integral out."
                )

    def _free(self, formula: Expr) -> set[int]:
        axes = {i for i, x in enumerate(self._jets.coordinates) if x in symbols_in(formula)}
        for name in self._jets.fields(formula):
            if (integral := self._integrals.get(name)) is None:
                axes |= set(self._jets.reads[name])
                continue
            over, inner = set(self._over(integral)), self._free(integral.integrand)
            for shaping in self._domain.region_axes().values():
                axes |= shaping - over if shaping & over else set()
            axes |= inner if integral.call.variable and not integral.on else inner - over
            for part in (*integral.call.samples.values(), self._where.test):
                axes |= self._free(part) - over
            axes = axes.union(*map(self._free, integral.ends))
        return axes

    def _value(
        self,
        formula: Expr,
        solution: Solution,
        level: int,
        x: np.ndarray,
        normals: np.ndarray,
        given: Points | None = None,
    ) -> np.ndarray:
        values = self._domain.points(x) | (given or {})
        values |= {normal(name).name: n for name, n in self._domain.points(normals).items()}
        values |= {name: np.array(value) for name, value in solution.unknowns.items()}
        wanted = {}
        for symbol, (name, orders) in self._jets.used(formula).items():
            if name in self._integrals:
                axes = sorted(self._free(symbol))
                _, first, rows = np.unique(x[:, axes], True, True, axis=0)
                total = partial(self._integrate, self._integrals[name], solution, level)
                values[symbol.name] = np.array([total(x[i], normals[i]) for i in first])[rows]
            else:
                wanted[symbol.name] = Derivative(self._stored.index(name), orders)
        return evaluate(formula, values | derivatives_at(solution, x, wanted))

    def _integrate(
        self, integral: _Integral, solution: Solution, level: int, x: np.ndarray, face: np.ndarray
    ) -> float:
        domain, test, sign = self._domain, self._where.test, 1.0
        value = partial(self._value, solution=solution, level=level)
        name, over = self._boundary(integral), self._over(integral)
        low, high = (x.clip(domain.low, domain.high) for _ in range(2))
        low[over], high[over] = domain.low[over], domain.high[over]
        if integral.ends and not name:
            start, end = (value(e, x=x[None], normals=face[None])[0] for e in integral.ends)
            (axis,), slack = over, 1e-9 * (high - low).max()
            if not low[axis] - slack <= min(start, end) <= max(start, end) <= high[axis] + slack:
                raise InputError(
                    f"an integral from {start:g} to {end:g} leaves the domain, where "
                    f"{domain.names[axis]} runs from {low[axis]:g} to {high[axis]:g}. Move its "
                    "ends."
                )
            low[axis], high[axis], sign = min(start, end), max(start, end), np.sign(end - start)
        fixed = [axis for axis in range(len(x)) if axis not in over]
        locus = Locus(domain, tuple((axis, low[axis]) for axis in fixed if not name), name, test)
        nodes = rule_over(locus, low, high, level, self._breaks(integral, x))
        nodes.x[:, fixed] = x[fixed]
        if not name:
            nodes.normals[:] = face
        if not len(nodes.x):
            return np.nan if name or integral.axis is None else 0.0
        at, given = nodes.x, {}
        if integral.call.variable is not None and integral.axis is not None:
            for symbol, sampled in integral.call.samples.items():
                given[symbol.name] = value(sampled, x=nodes.x, normals=nodes.normals)
            given[integral.call.variable.name] = nodes.x[:, integral.axis]
            at = np.broadcast_to(x, at.shape)
        found = value(integral.integrand, x=at, normals=nodes.normals, given=given)
        return float(sign * nodes.weights @ found)

    def _breaks(self, integral: _Integral, x: np.ndarray) -> list[Expr]:
        """Return the tests at which the integrand, or a definition in it, is not smooth."""
        formula, call = integral.integrand, integral.call
        if call.variable is not None and integral.axis is not None:
            own = self._jets.coordinates[integral.axis]
            formula = replace(formula, {own: f.number(x[integral.axis]), call.variable: own})
        used = self._jets.fields(sum(call.samples.values(), formula)) & self._defined.keys()
        formulas = [formula, *(self._defined[name] for name in sorted(used))]
        return [test for each in formulas for test in self._domain.switches(each)]
