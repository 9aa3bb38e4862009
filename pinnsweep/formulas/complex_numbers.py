"""Complex formulas hold the imaginary unit as a symbol, until they are split into two real ones."""

from collections.abc import Callable
from functools import cache, reduce

from sympy import Add, Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import JumpMark, symbols_in
from pinnsweep.formulas.functions import HALF, ONE, ZERO
from pinnsweep.support.errors import InputError

IMAGINARY = Symbol("1j")
PARTS = ("re", "im")
# Whole powers up to this one are expanded, so that they are differentiable at zero.
MULTIPLIED_OUT = 8

Pair = tuple[Expr, Expr]  # the real part, and the imaginary one


def is_complex(formula: Expr) -> bool:
    return IMAGINARY in symbols_in(formula)


def from_parts(real: Expr, imaginary: Expr) -> Expr:
    return real + IMAGINARY * imaginary


def rectangular(formula: Expr) -> Pair:
    """Return the real and the imaginary part. Roots and logarithms take their principal values."""

    @cache
    def split(node: Expr) -> Pair:
        if not is_complex(node):
            return node, ZERO
        if node == IMAGINARY:
            return ZERO, ONE
        if node.func is JumpMark:
            marked = split(node.args[0])
            real, imaginary = (ZERO if a.is_Number else JumpMark(a, node.args[1]) for a in marked)
            return real, imaginary
        pairs = [split(arg) for arg in node.args]
        if node.is_Add:
            return Add(*(a for a, _ in pairs)), Add(*(b for _, b in pairs))
        if node.is_Mul:
            return reduce(_times, pairs)
        if node.is_Pow:
            return _power(*pairs)
        if node.func is f.where:
            real, imaginary = (
                f.where(node.args[0], *both) for both in zip(*pairs[1:], strict=True)
            )
            return real, imaginary
        if node.func not in _FUNCTIONS:
            raise InputError(
                f"{node.func.__name__} takes only real arguments. Take re(), im() or abs() first."
            )
        return _FUNCTIONS[node.func](*pairs[0])

    return split(formula)


def conjugate(formula: Expr) -> Expr:
    real, imaginary = rectangular(formula)
    return from_parts(real, -imaginary)


def squared_modulus(formula: Expr) -> Expr:
    return Add(*(f.power(part, f.number(2)) for part in rectangular(formula)))


def modulus(formula: Expr) -> Expr:
    return f.power(squared_modulus(formula), HALF) if is_complex(formula) else f.absolute(formula)


def _times(first: Pair, second: Pair) -> Pair:
    (a, b), (c, d) = first, second
    return a * c - b * d, a * d + b * c


def _inverse(a: Expr, b: Expr) -> Pair:
    factor = f.power(a**2 + b**2, -ONE)
    return a * factor, -b * factor


def _power(base: Pair, exponent: Pair) -> Pair:
    times, imaginary = exponent
    if imaginary == 0 and times.is_Integer and abs(times) <= MULTIPLIED_OUT:
        return reduce(_times, [base if times > 0 else _inverse(*base)] * abs(int(times)))
    if imaginary == 0:
        size, angle = f.power(base[0] ** 2 + base[1] ** 2, times / 2), f.atan2(*base[::-1])
        return size * f.cos(times * angle), size * f.sin(times * angle)
    return _exp(*_times(_log(*base), exponent))


def _exp(a: Expr, b: Expr) -> Pair:
    return f.exp(a) * f.cos(b), f.exp(a) * f.sin(b)


def _log(a: Expr, b: Expr) -> Pair:
    return f.log(a**2 + b**2) / 2, f.atan2(b, a)


def _tanh(a: Expr, b: Expr) -> Pair:
    """Return tanh(a + ib), in a form that does not overflow for a large real part."""
    return _times((f.tanh(a), f.tan(b)), _inverse(ONE, f.tanh(a) * f.tan(b)))


_FUNCTIONS: dict[object, Callable[[Expr, Expr], Pair]] = {
    f.exp: _exp,
    f.log: _log,
    f.sin: lambda a, b: (f.sin(a) * f.cosh(b), f.cos(a) * f.sinh(b)),
    f.cos: lambda a, b: (f.cos(a) * f.cosh(b), -f.sin(a) * f.sinh(b)),
    f.tan: lambda a, b: _times((ZERO, -ONE), _tanh(-b, a)),
    f.sinh: lambda a, b: (f.sinh(a) * f.cos(b), f.cosh(a) * f.sin(b)),
    f.cosh: lambda a, b: (f.cosh(a) * f.cos(b), f.sinh(a) * f.sin(b)),
    f.tanh: _tanh,
}
