"""Splits an integrand with a kernel, such as exp(s - t)*u(s), into a sum of products.

In each product one factor can stand outside the integral, and the other does not change with the
point at which the integral is taken. A kernel that has such a form is called separable.
"""

from collections.abc import Collection
from functools import cache, reduce
from typing import Any

from sympy import Add, Expr, Mul, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import symbols_in
from pinnsweep.formulas.functions import ONE, ZERO
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError

Products = dict[Expr, Expr]  # for each factor outside the integral, the factor inside it

# Each function of a sum a + b, as products of a function of a and a function of b.
_ADDITION: dict[Any, list[tuple[float, Any, Any]]] = {
    f.exp: [(1, f.exp, f.exp)],
    f.sin: [(1, f.sin, f.cos), (1, f.cos, f.sin)],
    f.cos: [(1, f.cos, f.cos), (-1, f.sin, f.sin)],
    f.sinh: [(0.5, f.exp, f.exp), (-0.5, lambda a: f.exp(-a), lambda b: f.exp(-b))],
    f.cosh: [(0.5, f.exp, f.exp), (0.5, lambda a: f.exp(-a), lambda b: f.exp(-b))],
}
_NOT_SEPARABLE = (
    "this kernel is not supported, as it is not separable into a short sum of products. Build it "
    "from sums, products, whole powers, and exp, sin, cos, sinh or cosh of a sum. Split the range "
    "at a kink, as that of abs(x - s), and fit any other kernel with a few exponentials."
)


def separate(integrand: Expr, outer: Collection[Symbol], inner: Collection[Symbol]) -> Products:
    """Return the products that sum to the integrand. Other symbols may be in either factor."""

    def holds(node: Expr, symbols: Collection[Symbol]) -> bool:
        return any(symbol in symbols for symbol in symbols_in(node))

    @cache
    def split(node: Expr) -> Products:
        if not holds(node, outer):
            return {ONE: node}
        if not holds(node, inner):
            return {node: ONE}
        if node.is_Add:
            return _gathered([pair for term in node.args for pair in split(term).items()])
        if node.is_Mul:
            return reduce(_times, map(split, node.args))
        if node.is_Pow and node.exp.is_Integer and node.exp > 0:
            return reduce(_times, [split(node.base)] * int(node.exp))
        if node.func in _ADDITION:
            terms = dict(split(node.args[0]))
            b = terms.pop(ONE, ZERO)
            a = Add(*(left * right for left, right in terms.items()))
            if not holds(a, inner):
                return _gathered([(g(a), sign * h(b)) for sign, g, h in _ADDITION[node.func]])
        raise InputError(_NOT_SEPARABLE)

    return split(integrand)


def exponent_of(product: Expr) -> tuple[Expr, Expr]:
    """Return a and b such that the product is exp(a)*b."""
    powers = [factor.as_base_exp() for factor in Mul.make_args(product)]
    exponent = Add(*(base.args[0] * power for base, power in powers if base.func is f.exp))
    return exponent, Mul(*(base**power for base, power in powers if base.func is not f.exp))


def _times(first: Products, second: Products) -> Products:
    return _gathered([(a * c, b * d) for a, b in first.items() for c, d in second.items()])


def _gathered(pairs: list[tuple[Expr, Expr]]) -> Products:
    products: Products = {}
    for outside, inside in pairs:
        factor, outside = outside.as_coeff_Mul()
        products[outside] = products.get(outside, ZERO) + factor * inside
    if len(products) > limits.INTEGRALS:
        raise InputError(_NOT_SEPARABLE)
    return products
