"""Formulas as flat lists of steps: quick to compute on arrays, and safe to store and load.

Nothing here imports SymPy, so a stored run can be evaluated without it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from pinnsweep.formulas.bodies import Body
from pinnsweep.formulas.interpolation import Interpolant

if TYPE_CHECKING:
    from sympy import Expr

Values = Mapping[str, Any]  # arrays or numbers, by the name of their symbol
Points = dict[str, np.ndarray]  # the same, with one entry a point
Make = Callable[..., Any]

_OPERATORS: dict[str, Any] = {"Pow": operator.pow, "lt": operator.lt, "le": operator.le}
_FOLDS = {"Add": operator.add, "Mul": operator.mul}
_SCIPY_NAMES = {"erf": "erf", "erfc": "erfc", "besselj": "jv", "besseli": "iv"}
_SHARED_NAMES = {
    *("exp", "log", "abs", "sign", "atan2", "where", "logical_and", "logical_or", "logical_not"),
    *(f"{a}{name}{h}" for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")),
}


def operation(name: str, lib: Any = np) -> Callable[..., Any]:
    """Return the named function for the arrays of `lib`, which is NumPy or torch."""
    if name == "Table":
        if lib is np:
            return operator.call
        from pinnsweep.formulas.torch_table import Interpolation

        return Interpolation.apply
    if name in _OPERATORS:
        return _OPERATORS[name]
    if name in _SHARED_NAMES or (name in _SCIPY_NAMES and hasattr(lib, name)):
        return getattr(lib, name)
    from scipy import special

    function = getattr(special, _SCIPY_NAMES[name])
    return function if lib is np else lambda *args: lib.asarray(function(*map(np.asarray, args)))


def _folded(function: Callable[[Any, Any], Any], *args: Any) -> Any:
    return reduce(function, args)


@dataclass(frozen=True)
class Tape:
    """A step is a `Symbol` and its name, a `Number` and its value, or an operation and the
    positions of the earlier steps that it reads. A `Table` has, before those, its position in
    `tables` and the orders of its derivative."""

    steps: Sequence[tuple[str, Any]]
    results: Sequence[int]
    tables: Sequence[Interpolant] = ()

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Tape:
        tables = tuple(
            (Body if table["method"] == "body" else Interpolant).from_json(table)
            for table in content.get("tables", ())
        )
        return cls(content["steps"], content["results"], tables)

    @classmethod
    def of(cls, formulas: Sequence[Expr]) -> Tape:
        steps: list[tuple[str, Any]] = []
        positions: dict[Expr, int] = {}
        tables: dict[Interpolant, int] = {}

        def record(node: Expr) -> int:
            if node not in positions:
                if node.is_Symbol:
                    steps.append(("Symbol", node.name))
                elif not node.args:
                    steps.append(("Number", float(node) if node.is_Number else np.nan))
                elif table := getattr(node, "interpolant", None):
                    which = [tables.setdefault(table, len(tables)), list(node.orders)]
                    steps.append(("Table", [*which, *map(record, node.args)]))
                else:
                    steps.append((type(node).__name__, [record(arg) for arg in node.args]))
                positions[node] = len(steps) - 1
            return positions[node]

        results = [record(formula) for formula in formulas]
        return cls(steps, results, tuple(tables))

    def __call__(self, values: Values, lib: Any = np) -> list[Any]:
        """Return each formula's value in float64. Undefined values are silently NaN or infinite."""
        with np.errstate(all="ignore"):
            if lib is not np:
                new = partial(lib.asarray, dtype=lib.float64)
                return self.run(values, new, lambda name, *args: operation(name, lib)(*args), new)
            numbers, symbols, calls = self._program
            done = numbers.copy()
            for position, name in symbols:
                done[position] = values[name]
            for position, function, read in calls:
                done[position] = function(*read(done))
        return [done[k] if numbers[k] is None else done[k].copy() for k in self.results]

    @cached_property
    def _program(self) -> tuple[list[Any], list[tuple[int, str]], list[tuple[int, Make, Make]]]:
        """Return each step's number or None, the symbols, and NumPy's calls with their readers.

        On a few points, looking these up would take longer than the arithmetic.
        """
        numbers: list[Any] = [None] * len(self.steps)
        symbols: list[tuple[int, str]] = []
        calls: list[tuple[int, Make, Make]] = []
        for position, (name, detail) in enumerate(self.steps):
            if name == "Symbol":
                symbols.append((position, detail))
            elif name == "Number":
                numbers[position] = np.asarray(detail, np.float64)
            else:
                function: Make = _FOLDS.get(name) or operation(name)
                if name == "Table":
                    which, orders, *detail = detail
                    function = partial(self.tables[which], orders)
                elif name in _FOLDS and len(detail) != 2:
                    function = partial(_folded, function)
                read = detail if len(detail) > 1 else [slice(detail[0], detail[0] + 1)]
                calls.append((position, function, operator.itemgetter(*read)))
        return numbers, symbols, calls

    def run(self, values: Values, number: Make, call: Make, exponent: Make = float) -> list[Any]:
        """Return each formula's value, computed with any type that has `+` and `*`.

        `number` and `exponent` make its constants, and `call` applies a function or `Pow` by name.
        """
        done: dict[int, Any] = {}

        def visit(position: int) -> Any:
            if position not in done:
                done[position] = compute(*self.steps[position])
            return done[position]

        def compute(name: str, detail: Any) -> Any:
            if name == "Symbol":
                return values[detail]
            if name == "Number":
                return number(detail)
            if name == "Table":
                which, orders, *args = detail
                return call(name, self.tables[which], orders, *map(visit, args))
            if name in _FOLDS:
                return reduce(_FOLDS[name], map(visit, detail))
            if name == "Pow" and (power := self.steps[detail[1]])[0] == "Number":
                return call(name, visit(detail[0]), exponent(power[1]))
            return call(name, *map(visit, detail))

        results = [visit(position) for position in self.results]
        done.clear()  # the two closures form a cycle, which would keep every array alive
        return results


def evaluate(formula: Expr, values: Values) -> np.ndarray:
    """Return the formula at each point, even if constant. The first of `values` is an array."""
    (result,) = tape_of(formula)(values)
    shape = np.shape(next(iter(values.values())))
    return result if np.shape(result) == shape else np.broadcast_to(result, shape)


@lru_cache(maxsize=1024)
def tape_of(formula: Expr) -> Tape:
    return Tape.of([formula])


def select(points: Points, rows: Any) -> Points:
    return {name: column[rows] for name, column in points.items()}


def join(parts: Sequence[Points]) -> Points:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def count(points: Points) -> int:
    return len(next(iter(points.values())))
