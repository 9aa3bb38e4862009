"""Writes the compiler's expressions as C++ statements, one for each operation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite, isnan

from pinnsweep.compiler.algebra import Expr, evaluate

# Any other function has its own name in CUDA's library. A NaN passes through, as on the CPU.
_FUNCTIONS = {
    "reciprocal": "1 / {0}",
    "abs": "fabs({0})",
    "sign": "{0} > 0 ? real(1) : {0} < 0 ? real(-1) : {0}",
    "sigmoid": "1 / (1 + exp(-{0}))",
    "softplus": "({0} < 0 ? real(0) : {0}) + log1p(exp(-fabs({0})))",
    "libm_erf": "erf({0})",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "logical_and": "{0} && {1}",
    "logical_or": "{0} || {1}",
    "logical_not": "!{0}",
    "where": "{0} ? {1} : {2}",
}


def statements(outputs: Sequence[Expr], loads: Mapping[Expr, str]) -> tuple[list[str], list[str]]:
    """Return the statements that compute the outputs, and the name of each output.

    `loads` has the C++ that reads each variable. All of them are read first.
    """
    lines: list[str] = []

    def define(text: str) -> _Value:
        lines.append(f"const auto v{len(lines)} = {text};")
        return _Value(f"v{len(lines) - 1}", define)

    def function(name: str, *args: _Value) -> _Value:
        template = _FUNCTIONS.get(name, f"{name}({', '.join(['{}'] * len(args))})")
        return define(template.format(*args))

    known = {node: define(text) for node, text in loads.items()}
    values = evaluate(outputs, known, lambda number: _Value(_literal(number), define), function)
    return lines, [_literal(value) for value in values]


def _literal(value: _Value | float) -> str:
    if isinstance(value, _Value):
        return value.text
    if isfinite(value):
        return f"real({float(value)!r})"
    return f"real({0.0 if isnan(value) else 1.0 if value > 0 else -1.0} / 0.0)"


def _binary(template: str) -> Callable[[_Value, _Value | float], _Value]:
    return lambda self, other: self.define(template.format(self, _literal(other)))


@dataclass(frozen=True)
class _Value:
    text: str
    define: Callable[[str], _Value]

    __add__ = __radd__ = _binary("{0} + {1}")
    __mul__ = __rmul__ = _binary("{0} * {1}")
    __sub__, __rsub__ = _binary("{0} - {1}"), _binary("{1} - {0}")

    def __str__(self) -> str:
        return self.text
