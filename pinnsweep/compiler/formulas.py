"""Computes a term's SymPy formula with torch tensors or with expression graphs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import sympy

# SymPy may rewrite a formula with these. Every other function is named as in torch.
_RULES: dict[str, Callable[..., Any]] = {
    "Abs": lambda lib, x: lib.abs(x),
    "cot": lambda lib, x: 1 / lib.tan(x),
}


def evaluate(
    formula: sympy.Expr,
    values: Mapping[sympy.Symbol, Any],
    lib: Any,
    number: Callable[[float], Any] = float,
) -> Any:
    """The formula's value, given that of each symbol; it has their type even if it is constant.

    `lib` is `torch`, or anything with its elementwise functions and `full_like`. Numbers other
    than exponents pass through `number`.
    """
    done: dict[Any, Any] = dict(values)

    def typed(node: Any) -> Any:
        value = visit(node)
        if isinstance(value, float):
            return lib.full_like(next(iter(values.values())), value)
        return value

    def compute(node: Any) -> Any:
        if node.is_number:
            return number(float(node))
        if node.is_Add or node.is_Mul:
            return reduce(operator.add if node.is_Add else operator.mul, map(visit, node.args))
        if node.is_Pow:
            return typed(node.base) ** (float(node.exp) if node.exp.is_number else visit(node.exp))
        name, args = type(node).__name__, [typed(arg) for arg in node.args]
        return _RULES[name](lib, *args) if name in _RULES else getattr(lib, name)(*args)

    def visit(node: Any) -> Any:
        if node not in done:
            done[node] = compute(node)
        return done[node]

    return typed(formula)
