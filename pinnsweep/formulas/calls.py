"""The allow-list: every name that may stand before a bracket, and what it takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import normal, symbols_in
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tokens import WRITE_INTEGRAL
from pinnsweep.formulas.unsupported import UNSUPPORTED_CALLS, refuse_arguments
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError, suggest


class Test(NamedTuple):
    """An inequality, or several joined by logic. Arithmetic cannot use it."""

    holds: Expr


class _Signature(NamedTuple):
    example: str
    least: int
    most: int
    build: Callable[..., Expr]  # from the scope and the arguments


def _diff(scope: Scope, formula: Expr, *directions: Expr) -> Expr:
    axes: list[int] = []
    for direction in directions:
        if axes and direction.is_Number:
            if not (direction >= 1 and float(direction).is_integer()):
                raise InputError(_NO_FRACTIONS)
            axes += axes[-1:] * min(int(direction) - 1, limits.ORDER)
        else:
            axes.append(scope.axis(str(direction)))
    if len(axes) > limits.ORDER:
        raise InputError(f"the order passes the limit of {limits.ORDER}. Add a field for a part.")
    for axis in axes:
        formula = scope.differentiate(formula, axis)
    return formula


def _normal(scope: Scope, coordinate: Expr) -> Expr:
    axis = scope.axis(str(coordinate))
    if axis not in scope.space:
        along = "a parameter" if axis in scope.parameters else "time"
        raise InputError(f"the normal has no component in {along}. Name a coordinate of space.")
    return normal(scope.coordinates[axis])


def _integral(scope: Scope, integrand: Expr, variable: Expr | None = None, *ends: Expr) -> Expr:
    *outer, integration = scope.integrations
    if len(ends) == 1:
        raise InputError("an integral has two ends or none. Write it as in integral(u, x, 0, 1).")
    if any(each.varies(part) for each in outer for part in (integrand, *ends)):
        raise InputError(
            "an integral that depends on the variable of one around it is not supported. Name the "
            "inner one under `define`, as F, and write F(s)."
        )
    return scope.integrate(integration, integrand, variable, ends)


def _sample(name: str, args: list[Expr | Test], scope: Scope) -> Expr:
    """Return a symbol for a quantity at an integral's own variable, as in u(s) or u(s, t)."""
    formula, integration = scope.lookup(name), scope.integrations[-1]
    coordinates, variable = scope.jets.coordinates, integration.variable
    others = [arg for arg in args if arg != variable]
    if len(others) != len(args) - 1 or not all(arg in coordinates for arg in others):
        raise InputError(
            f"'{name}' takes {variable} itself in place of one coordinate. For a convolution, "
            f"shift the kernel instead, as in exp({variable} - t)*{name}({variable})."
        )
    axes = [axis for axis in scope.jets.axes(formula) if coordinates[axis] not in others]
    if len(axes := [axis for axis in axes if axis not in scope.parameters] or axes) == 1:
        integration.axes.add(axes[0])
    symbol = Symbol(f"{name}({variable})")
    integration.samples[symbol] = formula
    return symbol


def _bessel(function: Any) -> Callable[..., Expr]:
    def build(scope: Scope, order: Expr, argument: Expr) -> Expr:
        if not order.is_Number or not set(symbols_in(argument)) <= set(scope.jets.coordinates):
            raise InputError(
                f"{function.__name__} takes a constant order, then a formula of the coordinates "
                f"alone. Write it as in {function.__name__}(0, 2*x)."
            )
        return function(order, argument)

    return build


def _extreme(sign: int) -> Callable[..., Expr]:
    """Return `max` for 1 and `min` for -1. Of one formula, each is over the region or a place."""
    name, function = ("max", f.largest) if sign > 0 else ("min", f.smallest)

    def build(scope: Scope, *args: Expr) -> Expr:
        if len(args) > 2 or (len(args) == 2 and args[1] not in scope.places):
            return function(*args)
        if scope.peak is None:
            raise InputError(
                f"{name} of one formula is a peak, which only `quantities` may have. Write it as "
                f"in {name}(a, b)."
            )
        return scope.peak(sign, *args)

    return build


def _plain(function: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda scope, *args: function(*args)


_NO_FRACTIONS = "fractional derivatives are not supported. Use a whole order, as in diff(u, x, 2)."
_MANY = limits.FORMULA_LENGTH
_SIGNATURES = {
    **{name: _Signature(f"{name}(x)", 1, 1, _plain(node)) for name, node in f.UNARY.items()},
    "atan2": _Signature("atan2(y, x)", 2, 2, _plain(f.atan2)),
    "min": _Signature("min(a, b)", 1, _MANY, _extreme(-1)),
    "max": _Signature("max(a, b)", 1, _MANY, _extreme(1)),
    "where": _Signature("where(x < 0.5, a, b)", 3, 3, _plain(f.where)),
    "besselj": _Signature("besselj(0, x)", 2, 2, _bessel(f.besselj)),
    "besseli": _Signature("besseli(0, x)", 2, 2, _bessel(f.besseli)),
    "diff": _Signature("diff(k*u_x, x)", 2, _MANY, _diff),
    "integral": _Signature("integral(u, x, 0, 1)", 1, 4, _integral),
    "normal": _Signature("normal(x)", 1, 1, _normal),
}
_REFUSED = {
    **dict.fromkeys(("int", "integrate", "quad", "convolve"), WRITE_INTEGRAL),
    **dict.fromkeys(("caputo", "frac_diff", "fracdiff", "fractional", "riesz"), _NO_FRACTIONS),
    **UNSUPPORTED_CALLS,
    **dict.fromkeys(
        ("laplacian", "laplace", "lap", "grad", "div", "curl"),
        "there are no vector operators. Write it out, as in u_xx + u_yy.",
    ),
    **dict.fromkeys(
        ("heaviside", "step", "piecewise"), "write a step as where(x < 0.5, 0, 1) instead."
    ),
}


def call(name: str, arguments: Callable[[], list[Expr | Test]], scope: Scope) -> Expr:
    """Return a function's result. Its arguments are read only once its name is known."""
    if name not in _SIGNATURES:
        variable = scope.integrations[-1].variable if scope.integrations else None
        if variable is not None and scope.is_differentiable(name):
            return _sample(name, arguments(), scope)
        refuse_arguments(name, arguments, scope.kinds, scope.jets)
        raise InputError(_not_a_function(name, scope))
    example, least, most, build = _SIGNATURES[name]
    args = arguments()
    tests = [position for position, arg in enumerate(args) if isinstance(arg, Test)]
    if not least <= len(args) <= most or tests != ([0] if name == "where" else []):
        raise InputError(f"these arguments do not suit {name}. Write it as in {example}.")
    return build(scope, *(arg.holds if isinstance(arg, Test) else arg for arg in args))


def _not_a_function(name: str, scope: Scope) -> str:
    if {scope.kinds.get(name), scope.kinds.get(name.rpartition("_")[0])} & {"field", "definition"}:
        return (
            f"'{name}' takes no arguments. Write a place as in '{name} = 0 at "
            f"{scope.coordinates[0]} = 0', or a product as {name}*(...)."
        )
    if name in scope.kinds or name in scope.values:
        return f"an operator is missing. Write {name}*(...)."
    if name.lower() in _REFUSED:
        return _REFUSED[name.lower()]
    return f"unknown function '{name}'. {suggest(name.lower(), _SIGNATURES)}"
