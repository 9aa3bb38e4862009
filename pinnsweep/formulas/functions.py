"""The functions that formulas may call, as SymPy nodes that stay as they were typed.

SymPy's own functions rewrite their arguments: `exp(1000.0*x - 1000.0)` becomes a product that
overflows, and a `Piecewise` inside another can take minutes. Ours only work out what is constant,
in double precision. They bear torch's names, by which the engines look them up.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from math import log as ln
from typing import Any, ClassVar

import numpy as np
import sympy
from sympy import Expr

from pinnsweep.formulas.bodies import Body
from pinnsweep.formulas.interpolation import Interpolant
from pinnsweep.formulas.tape import operation
from pinnsweep.support.errors import InputError

ZERO, ONE = sympy.S.Zero, sympy.S.One


def number(value: float) -> Expr:
    """Return a SymPy number. Only small integers are exact, as SymPy expands their powers."""
    value = float(value)
    return sympy.Integer(value) if abs(value) <= 64 and value.is_integer() else sympy.Float(value)


def fold(name: str, args: Sequence[Expr]) -> Expr:
    """Return the result of an operation on numbers. It overflows to infinity, as in training."""
    with np.errstate(all="ignore"):
        return number(operation(name)(*(np.float64(arg) for arg in args)))


class Plain(sympy.Function):
    @classmethod
    def eval(cls, *args: Expr) -> Expr | None:
        return fold(cls.__name__, args) if all(arg.is_Number for arg in args) else None


class _Choice(Plain):
    @classmethod
    def eval(cls, *args: Expr) -> Expr | None:
        test, chosen, otherwise = args
        if test.is_Number:
            return chosen if test else otherwise
        return chosen if chosen == otherwise else None


class _Logic(Plain):
    @classmethod
    def eval(cls, *args: Expr) -> Expr | None:
        known, other = args if args[0].is_Number else args[::-1]
        if not known.is_Number:
            return None
        return known if bool(known) == (cls is any_of) else other


class Tabulated(sympy.Function):
    """A table's function of its coordinates, or a derivative of it. Each has a class of its own."""

    label: ClassVar[str]
    interpolant: ClassVar[Interpolant]
    fixed: ClassVar[Mapping[str, float]]  # the coordinates of which the table has just one value
    orders: ClassVar[tuple[int, ...]]

    @classmethod
    def of(cls, label: str, interpolant: Interpolant, fixed: Mapping[str, float]) -> Any:
        """Return the class. Its name holds a digest, so equal formulas have equal tables."""
        digest = hashlib.sha256(interpolant.content).hexdigest()[:12]
        name = f"{label}[{interpolant.method} {digest}]"
        orders = (0,) * interpolant.points.shape[1]
        traits = {"label": label, "interpolant": interpolant, "fixed": fixed, "orders": orders}
        return type(name, (cls,), traits)

    def slope(self, position: int) -> Expr:
        """Return the derivative by one argument."""
        orders = tuple(n + (i == position) for i, n in enumerate(self.orders))
        if not self.interpolant.allows(orders):
            method = self.interpolant.method
            fix = "Use 'interpolation: cubic'" if method != "cubic" else "Give that a table too"
            raise InputError(
                f"this takes a derivative of order {sum(orders)} of the table '{self.label}', "
                f"which {method} interpolation of its points does not have. {fix}."
            )
        undifferentiated = type(self).__mro__[1 if any(self.orders) else 0]
        return _derivative(undifferentiated, orders)(*self.args)


@cache
def _derivative(table: type, orders: tuple[int, ...]) -> Any:
    return type(f"{table.__name__}{list(orders)}", (table,), {"orders": orders})


_NODES: dict[str, Any] = {}


def _node(name: str, base: type = Plain) -> Any:
    return _NODES.setdefault(name, type(name, (base,), {}))


def call(name: str, *args: Expr) -> Expr:
    return _NODES[name](*args)


exp, log, erf, absolute, sign, atan2 = map(_node, ("exp", "log", "erf", "abs", "sign", "atan2"))
sin, cos, tan, sinh, cosh, tanh = map(_node, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
asin, acos, atan = map(_node, ("asin", "acos", "atan"))
asinh, acosh, atanh = map(_node, ("asinh", "acosh", "atanh"))
erfc, besselj, besseli = map(_node, ("erfc", "besselj", "besseli"))
where = _node("where", _Choice)
# Tests are 1 or 0 once they are known.
lt, le, negation = map(_node, ("lt", "le", "logical_not"))
all_of, any_of = _node("logical_and", _Logic), _node("logical_or", _Logic)
TESTS = (lt, le, negation, all_of, any_of)


def power(base: Expr, exponent: Expr) -> Expr:
    if base.is_Number and exponent.is_Number:
        return fold("Pow", (base, exponent))
    return base**exponent


def is_hyperbolic_reciprocal(node: Expr) -> bool:
    """Return whether this is a power of sech or csch, which is small where its base overflows."""
    return bool(node.is_Pow and node.base.func in (cosh, sinh) and node.exp.is_negative)


def largest(*args: Expr) -> Expr:
    """Return the maximum as a balanced tree, since each comparison repeats its arguments."""
    if len(args) == 1:
        return args[0]
    a, b = largest(*args[: len(args) // 2]), largest(*args[len(args) // 2 :])
    return where(lt(a, b), b, a)


def smallest(*args: Expr) -> Expr:
    return -largest(*(-arg for arg in args))


def indicator(body: Body, coordinates: Sequence[str]) -> Expr:
    """Return the function of these coordinates that is 1 in the body and 0 outside it."""
    return Tabulated.of("body", body, {})(*map(sympy.Symbol, coordinates))


def is_indicator(node: Expr) -> bool:
    return isinstance(node, Tabulated) and isinstance(node.interpolant, Body)


def inside(body: Body, coordinates: Sequence[str]) -> Expr:
    """Return the test that holds in the body."""
    return lt(HALF, indicator(body, coordinates))


HALF = number(0.5)
_INVERSES = (asin, acos, atan, asinh, acosh, atanh)

# What users may type, with one argument.
UNARY: dict[str, Callable[[Expr], Expr]] = {
    **{node.__name__: node for node in (exp, log, erf, erfc, absolute, sign)},
    **{node.__name__: node for node in (sin, cos, tan, sinh, cosh, tanh, *_INVERSES)},
    **{f"arc{node.__name__[1:]}": node for node in _INVERSES},
    "sqrt": lambda x: power(x, HALF),
    "ln": log,
    "log2": lambda x: log(x) / ln(2),
    "log10": lambda x: log(x) / ln(10),
    "cot": lambda x: 1 / tan(x),
    "sec": lambda x: 1 / cos(x),
    "csc": lambda x: 1 / sin(x),
    "coth": lambda x: 1 / tanh(x),
    "sech": lambda x: 1 / cosh(x),
    "csch": lambda x: 1 / sinh(x),
}
