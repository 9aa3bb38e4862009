"""The allow-list: every name that may stand before a bracket, and what it takes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas import tensors
from pinnsweep.formulas.calculus import symbols_in
from pinnsweep.formulas.complex_numbers import conjugate, is_complex, modulus, rectangular
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tensors import Value, each, each_real, kind, rank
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
    build: Callable[..., Value]  # from the scope and the arguments
    takes: Literal["real", "complex", "tensor"] = "real"  # each includes those before it


def _diff(scope: Scope, formula: Value, *directions: Expr) -> Value:
    _require_real("diff", directions)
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
        formula = each(partial(scope.differentiate_flux, axis=axis), formula)
    return formula


def _normal(scope: Scope, coordinate: Expr | None = None) -> Value:
    if coordinate is None:
        return scope.system.normal()
    axis = scope.axis(str(coordinate))
    if axis not in scope.space:
        along = "a parameter" if axis in scope.parameters else "time"
        raise InputError(f"the normal has no component in {along}. Name a coordinate of space.")
    return scope.system.normal()[scope.space.index(axis)]


def _integral(scope: Scope, integrand: Value, *over: Value) -> Value:
    """Return an integral. One over space or a place includes the frame's measure, as 2 pi r."""
    *outer, integration = scope.integrations
    _require_real("integral", over)
    variable, *ends = over or [None]
    if len(ends) == 1:
        raise InputError("an integral has two ends or none. Write it as in integral(u, x, 0, 1).")
    if any(call.varies(part) for call in outer for part in (*tensors.entries(integrand), *ends)):
        raise InputError(
            "an integral that depends on the variable of one around it is not supported. Name the "
            "inner one under `define`, as F, and write F(s)."
        )
    if str(variable) in scope.materials and not (ends or integration.samples):
        integrand = _where(scope, scope.material(str(variable)).test, integrand, f.ZERO)
        variable = integration.variable = None
    is_along = ends or integration.samples or variable in scope.jets.coordinates
    measure = f.ONE if is_along else scope.system.measure
    return each_real(
        lambda part: scope.integrate(integration, measure * part, variable, tuple(ends)), integrand
    )


def _sample(name: str, args: list[Value | Test], scope: Scope) -> Value:
    """Return a symbol for a quantity at an integral's own variable, as in u(s) or u(s, t)."""
    value, integration = scope.lookup(name), scope.integrations[-1]
    coordinates, variable = scope.jets.coordinates, integration.variable
    others = [arg for arg in args if rank(arg) or arg != variable]
    if len(others) != len(args) - 1 or not all(not rank(x) and x in coordinates for x in others):
        raise InputError(
            f"'{name}' takes {variable} itself in place of one coordinate. For a convolution, "
            f"shift the kernel instead, as in exp({variable} - t)*{name}({variable})."
        )
    read = {axis for entry in tensors.entries(value) for axis in scope.jets.axes(entry)}
    axes = [axis for axis in sorted(read) if coordinates[axis] not in others]
    if len(axes := [axis for axis in axes if axis not in scope.parameters] or axes) == 1:
        integration.axes.add(axes[0])
    suffixes = {part: suffix for suffix, part in tensors.components(value, scope.system.names)}

    def sampled(formula: Expr) -> Expr:
        symbol = Symbol(f"{name}{suffixes[formula]}({variable})")
        integration.samples[symbol] = formula
        return symbol

    return each_real(sampled, value)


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
    """Return `max` for 1 and `min` for -1. With one formula, each is a peak over a place."""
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


def _plain(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda scope, *args: function(*args)


def _by_component(function: Callable[[Expr], Expr]) -> Callable[..., Value]:
    return lambda scope, value: each(function, value)


def _where(scope: Scope, test: Expr, chosen: Value, otherwise: Value) -> Value:
    tensors.alike(chosen, otherwise, "chooses between")
    return each(partial(f.where, test), chosen, otherwise)


def _grad(scope: Scope, value: Value) -> Value:
    return scope.system.gradient(value, scope.differentiate)


def _div(scope: Scope, value: Value) -> Value:
    return scope.system.divergence(value, scope.differentiate_flux)


def _curl(scope: Scope, value: Value) -> Value:
    return scope.system.curl(value, scope.differentiate)


def _laplacian(scope: Scope, value: Value) -> Value:
    return scope.system.divergence(_grad(scope, value), scope.differentiate)


def _require_real(name: str, args: Sequence[Value], or_complex: bool = False) -> None:
    for arg in args:
        if rank(arg):
            raise InputError(
                f"{name} takes a scalar here, and is given {kind(arg)}. Take a component with [], "
                "or its norm()."
            )
        if is_complex(arg) and not or_complex:
            raise InputError(f"{name} takes real numbers here. Take re(), im() or abs() first.")


_NO_FRACTIONS = "fractional derivatives are not supported. Use a whole order, as in diff(u, x, 2)."
_MANY = limits.FORMULA_LENGTH
_REAL_ONLY = {"erf", "erfc", "sign", *(name for name in f.UNARY if name[0] == "a")}
# A problem may declare these names, which then mean what it says.
_OPERATORS = {
    "grad": _Signature("grad(u)", 1, 1, _grad, "tensor"),
    "div": _Signature("div(k*grad(u))", 1, 1, _div, "tensor"),
    "curl": _Signature("curl(U)", 1, 1, _curl, "tensor"),
    "laplacian": _Signature("laplacian(u)", 1, 1, _laplacian, "tensor"),
    "dot": _Signature("dot(U, grad(T))", 2, 2, _plain(tensors.dot), "tensor"),
    "cross": _Signature("cross(U, B)", 2, 2, lambda s, a, b: s.system.cross(a, b), "tensor"),
    "outer": _Signature("outer(U, U)", 2, 2, _plain(tensors.outer), "tensor"),
    "norm": _Signature("norm(U)", 1, 1, _plain(tensors.norm), "tensor"),
    "transpose": _Signature("transpose(grad(U))", 1, 1, _plain(tensors.transpose), "tensor"),
    "sym": _Signature("sym(grad(U))", 1, 1, _plain(tensors.symmetric), "tensor"),
    "trace": _Signature("trace(S)", 1, 1, _plain(tensors.trace), "tensor"),
    "identity": _Signature("identity()", 0, 0, lambda scope: scope.system.identity()),
    "re": _Signature("re(p)", 1, 1, _by_component(lambda z: rectangular(z)[0]), "tensor"),
    "im": _Signature("im(p)", 1, 1, _by_component(lambda z: rectangular(z)[1]), "tensor"),
    "conj": _Signature("conj(p)", 1, 1, _by_component(conjugate), "tensor"),
}
_SIGNATURES = {
    **{
        name: _Signature(
            f"{name}(x)", 1, 1, _plain(node), "real" if name in _REAL_ONLY else "complex"
        )
        for name, node in f.UNARY.items()
    },
    **_OPERATORS,
    "abs": _Signature("abs(x)", 1, 1, _plain(modulus), "complex"),
    "atan2": _Signature("atan2(y, x)", 2, 2, _plain(f.atan2)),
    "min": _Signature("min(a, b)", 1, _MANY, _extreme(-1)),
    "max": _Signature("max(a, b)", 1, _MANY, _extreme(1)),
    "where": _Signature("where(x < 0.5, a, b)", 3, 3, _where, "tensor"),
    "besselj": _Signature("besselj(0, x)", 2, 2, _bessel(f.besselj)),
    "besseli": _Signature("besseli(0, x)", 2, 2, _bessel(f.besseli)),
    "diff": _Signature("diff(k*u_x, x)", 2, _MANY, _diff, "tensor"),
    "integral": _Signature("integral(u, x, 0, 1)", 1, 4, _integral, "tensor"),
    "normal": _Signature("normal() or normal(x)", 0, 1, _normal),
}
_REFUSED = {
    **dict.fromkeys(("int", "integrate", "quad", "convolve"), WRITE_INTEGRAL),
    **dict.fromkeys(("caputo", "frac_diff", "fracdiff", "fractional", "riesz"), _NO_FRACTIONS),
    **UNSUPPORTED_CALLS,
    **dict.fromkeys(("real", "imag", "conjugate"), "write re(p), im(p) or conj(p) instead."),
    "complex": "write a complex number as in 3 + 2j.",
    **dict.fromkeys(("lap", "del2"), "write laplacian(u) instead."),
    **dict.fromkeys(("rot", "nabla"), "write grad(u), div(U) or curl(U) instead."),
    "tr": "write trace(S) instead.",
    **dict.fromkeys(("inner", "ddot"), "write dot(U, V), or trace(dot(A, transpose(B))) instead."),
    **dict.fromkeys(
        ("heaviside", "step", "piecewise"), "write a step as where(x < 0.5, 0, 1) instead."
    ),
}


def call(name: str, arguments: Callable[[], list[Value | Test]], scope: Scope) -> Value:
    """Return a function's result. Its arguments are read only once its name is known."""
    if name not in _SIGNATURES or (name in _OPERATORS and name in scope.kinds):
        variable = scope.integrations[-1].variable if scope.integrations else None
        if variable is not None and scope.is_differentiable(name):
            return _sample(name, arguments(), scope)
        if name in _OPERATORS:
            raise InputError(
                f"'{name}' is declared in this problem. Write {name}*(...) for a product, or "
                f"rename it to use the function {name}."
            )
        refuse_arguments(name, arguments, scope.kinds, scope.jets)
        raise InputError(_not_a_function(name, scope))
    example, least, most, build, takes = _SIGNATURES[name]
    args = arguments()
    tests = [position for position, arg in enumerate(args) if isinstance(arg, Test)]
    if not least <= len(args) <= most or tests != ([0] if name == "where" else []):
        raise InputError(f"these arguments do not suit {name}. Write it as in {example}.")
    values = [arg.holds if isinstance(arg, Test) else tensors.real_if_possible(arg) for arg in args]
    if takes != "tensor":
        _require_real(name, values, takes == "complex")
    return build(scope, *values)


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
