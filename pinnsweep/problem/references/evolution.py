"""The input of both solvers: fields of x and t, each with a time derivative and initial value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from pinnsweep.problem.references.statement import Relation, Statement
from pinnsweep.problem.tape import Tape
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
    conditions: tuple[Relation, ...]  # all but the initial ones; `at` names the space axis "x"

    @classmethod
    def of(cls, statement: Statement) -> "Evolution":
        if len(statement.bounds) != 2 or "t" not in statement.bounds or statement.cut:
            raise InputError("it needs a box of t and one other coordinate")
        if "t" in statement.periodic:
            raise InputError("it marches in time, so t cannot be periodic")
        (space,) = statement.bounds.keys() - {"t"}
        indices = range(len(statement.fields))
        rates = [sympy.Symbol(f"u{field}_t") for field in indices]
        slopes = {slope(field, 0): (field, 0) for field in indices}
        renamed = {}
        for symbol, (name, orders) in statement.derivatives.items():
            field, order = statement.fields.index(name), orders.get(space, 0)
            if not orders.get("t"):
                renamed[symbol] = slope(field, order)
                slopes[slope(field, order)] = (field, order)
            elif orders["t"] == 1 and not order:
                renamed[symbol] = rates[field]

        coordinates = {space: X, "t": T}
        start = statement.bounds["t"][0]
        equations, firsts, conditions = [], [], []
        for name, residual, place in statement.relations:
            others = residual.free_symbols - renamed.keys()
            if strange := sorted({symbol.name for symbol in others} - coordinates.keys()):
                raise InputError(
                    f"'{name}' has {strange[0]}, and it takes neither unknowns nor higher or "
                    "mixed time derivatives"
                )
            residual = residual.xreplace(renamed | {s: coordinates[s.name] for s in others})
            if place == "inside":
                equations.append(residual)
            elif place == {"t": start}:
                firsts.append(residual.subs(T, start))
            elif isinstance(place, dict):
                held = {coordinates[axis].name: value for axis, value in place.items()}
                conditions.append(Relation(name, residual, held))
            else:
                conditions.append(Relation(name, residual, place))

        values = [slope(field, 0) for field in indices]
        initial = _solved(firsts, values, f"one initial value for each field, at t = {start:g}")
        if any(value.free_symbols - {X} for value in initial):
            raise InputError("it needs initial values that are formulas of position alone")
        return cls(
            statement.bounds[space],
            space in statement.periodic,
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
