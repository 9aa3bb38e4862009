"""Rewrites formulas so that reverse-mode differentiation never multiplies zero by infinity."""

from collections.abc import Callable, Collection
from functools import cache

from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import parts

# These and their slopes are finite wherever their arguments are.
_BOUNDED = (
    *(f.sin, f.cos, f.tanh, f.atan, f.asinh, f.erf, f.erfc, f.absolute, f.sign),
    *(f.where, *f.TESTS),
)


def guard(
    formula: Expr, changing: Collection[Symbol], is_huge: Callable[[Symbol], bool] = lambda _: False
) -> Expr:
    """Return an equal formula whose gradient by `changing` ignores the branches not taken.

    Backpropagation gives such a branch a zero, and zero times an infinite slope is NaN. So a branch
    that may not be finite reads each symbol through a second `where`, which discards that NaN.
    """

    def may_fail(branch: Expr) -> bool:
        return any(is_huge(p) if p.is_Symbol else not _is_bounded(p) for p in parts(branch))

    @cache
    def visit(node: Expr, taken: Expr) -> Expr:
        if node in changing:
            return f.where(taken, node, f.ZERO)
        if node.func is f.where:
            test, *branches = node.args
            sides = zip(branches, (test, f.negation(test)), strict=True)
            return f.where(
                test, *(visit(b, f.all_of(taken, t) if may_fail(b) else taken) for b, t in sides)
            )
        if f.is_hyperbolic_reciprocal(node):
            return _decaying(node.base.func, visit(node.base.args[0], taken), -node.exp)
        args = tuple(visit(arg, taken) for arg in node.args)
        return node if args == node.args else node.func(*args)

    return visit(formula, f.ONE)


def _is_bounded(node: Expr) -> bool:
    if node.is_Pow:
        return bool(node.exp.is_Integer and node.exp > 0)
    return not node.args or node.is_Add or node.is_Mul or node.func in _BOUNDED


def _decaying(function: type, x: Expr, power: Expr) -> Expr:
    """Return 1/cosh(x) or 1/sinh(x) to a positive power, in a form that cannot overflow."""
    size = f.absolute(x)
    sech = f.exp(-power * size) * (2 / (1 + f.exp(-2 * size))) ** power
    return sech if function is f.cosh else sech * f.tanh(x) ** -power
