"""The formula of each elementwise operation in a traced graph. Derivatives follow from these."""

import math
import operator
from collections.abc import Callable
from functools import partial

from pinnsweep.compiler.algebra import Expr, call
from pinnsweep.compiler.graph import Node

PRIMITIVES = ("tanh", "sigmoid", "sin", "cos", "exp", "sqrt", "log", "erf", "abs")
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_SOFTPLUS_LINEAR_ABOVE = 20.0  # as in torch


def _if_positive(x: Expr, then: Expr | float, otherwise: Expr | float) -> Expr:
    return call("where", call("lt", 0, x), then, otherwise)


def _elu(x: Expr, alpha: Expr | float = 1.0) -> Expr:
    # The unused branch is kept finite: zero times infinity would poison the gradient.
    return _if_positive(x, x, alpha * call("expm1", _if_positive(x, 0, x)))


def _gelu_tanh(x: Expr) -> Expr:
    return 0.5 * x * (1 + call("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{name: partial(call, name) for name in PRIMITIVES},
    "softplus": lambda x: _if_positive(x - _SOFTPLUS_LINEAR_ABOVE, x, call("softplus", x)),
    "silu": lambda x: x * call("sigmoid", x),
    "gelu": lambda x: 0.5 * x * (1 + call("erf", x * math.sqrt(0.5))),
    "gelu_tanh": _gelu_tanh,
    "elu": _elu,
    "selu": lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
    # Written so that a NaN passes through, and divergence is seen.
    "relu": lambda x: call("where", call("le", x, 0), 0, x),
    "leaky_relu": lambda x, slope=0.01: _if_positive(x, x, slope * x),
    "maximum": lambda x, other: call("where", call("lt", x, other), other, x),
}
ARITHMETIC: dict[str, Callable[..., Expr]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}


def is_elementwise(node: Node) -> bool:
    return node.op == "apply" or node.op in ARITHMETIC


def formula(node: Node, *args: Expr) -> Expr:
    """Return the expression that an elementwise node computes from its arguments."""
    return (FUNCTIONS[node.detail] if node.op == "apply" else ARITHMETIC[node.op])(*args)
