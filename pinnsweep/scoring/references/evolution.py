"""The spectral solvers' input: fields of x and t, each with a rate and an initial value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from pinnsweep.formulas.parser import Where
from pinnsweep.formulas.tape import Tape
from pinnsweep.problem.model import Model
from pinnsweep.support.errors import InputError

X, T = sympy.symbols("x t")

# Values [field, x, t] at the given x and evenly spaced t; finer at each level from 0 upwards.
Method = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


def slope(field: int, order: int) -> sympy.Symbol:
    """Return the symbol of the field with this index, differentiated `order` times in space."""
    return sympy.Symbol(f"u{field}_{order}")


@dataclass(frozen=True)
class Evolution:
    """Formulas of `X`, `T` and slopes, so that the user's names and arrangement do not matter."""

    interval: tuple[float, float]
    periodic: bool
    rates: tuple[sympy.Expr, ...]  # each field's time derivative
    initial: tuple[sympy.Expr, ...]
    slopes: dict[sympy.Symbol, tuple[int, int]]  # field and order
    # All but the initial ones: a name, a residual, and the ends of the interval that it holds at.
    conditions: tuple[tuple[str, sympy.Expr, tuple[float, ...]], ...]

    @classmethod
    def of(cls, model: Model) -> "Evolution":
        """Read the user's own formulas, in the user's own units and without any ansatz."""
        domain, time = model.domain, model.domain.time
        if len(domain.names) != 2 or time is None or domain.region:
            raise InputError("it needs a box of t and one other coordinate")
        if time in domain.periodic:
            raise InputError("it marches in time, so t cannot be periodic")
        space = 1 - time
        interval, start = domain.bounds[domain.names[space]], domain.bounds["t"][0]
        indices = range(len(model.fields))
        rates = [sympy.Symbol(f"u{field}_t") for field in indices]
        slopes = {slope(field, 0): (field, 0) for field in indices}
        renamed = {model.jets.coordinates[space]: X, model.jets.coordinates[time]: T}
        walls = (Where("boundary"), Where("box"))
        equations, firsts, conditions = [], [], []
        for rule in (rule for rule in model.rules if rule.kind != "data"):
            for symbol, (name, orders) in model.jets.used(rule.residual).items():
                field, order = model.fields.index(name), orders[space]
                if not orders[time]:
                    renamed[symbol] = slope(field, order)
                    slopes[slope(field, order)] = (field, order)
                elif orders[time] == 1 and not order:
                    renamed[symbol] = rates[field]
            if strange := sorted(s.name for s in rule.residual.free_symbols - renamed.keys()):
                raise InputError(
                    f"'{rule.name}' has {strange[0]}, and it takes neither unknowns nor higher or "
                    "mixed time derivatives"
                )
            residual = rule.residual.xreplace(renamed)
            if rule.where == Where():
                equations.append(residual)
            elif rule.where == Where(at=((time, start),)):
                firsts.append(residual.subs(T, start))
            else:
                ends = (x for x in interval if rule.where in (*walls, Where(at=((space, x),))))
                conditions.append((rule.name, residual, tuple(ends)))

        values = [slope(field, 0) for field in indices]
        initial = _solved(firsts, values, f"one initial value for each field, at t = {start:g}")
        if any(value.free_symbols - {X} for value in initial):
            raise InputError("it needs initial values that are formulas of position alone")
        return cls(
            interval,
            space in domain.periodic,
            _solved(equations, rates, "one equation for each field's first time derivative"),
            initial,
            dict(sorted(slopes.items(), key=lambda item: item[1])),
            tuple(conditions),
        )


def numeric(
    formulas: Sequence[sympy.Expr], arguments: Sequence[sympy.Symbol]
) -> Callable[..., np.ndarray]:
    """Return the formulas as one function of arrays, broadcast to its first argument's shape."""
    tape, names = Tape.of(formulas), [argument.name for argument in arguments]

    def evaluate(first: np.ndarray, *others: np.ndarray | float) -> np.ndarray:
        results = tape(dict(zip(names, (first, *others), strict=True)))
        return np.stack(np.broadcast_arrays(first, *results)[1:])

    return evaluate


def _solved(
    residuals: list[sympy.Expr], symbols: list[sympy.Symbol], need: str
) -> tuple[sympy.Expr, ...]:
    if len(residuals) == len(symbols):
        system = sympy.Matrix(residuals)
        matrix = system.jacobian(symbols)
        if not matrix.has(*symbols) and matrix.det() != 0:
            return tuple(matrix.LUsolve(-system.subs(dict.fromkeys(symbols, 0))))
    raise InputError(f"it needs {need}")
