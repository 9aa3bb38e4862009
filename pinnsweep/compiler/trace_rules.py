"""What each recorded torch operation becomes in a `Graph`, by the name of its function or method.

A rule takes the `Builder` and then the operation's own arguments.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

import torch
from torch import Tensor

from pinnsweep.compiler.functions import PRIMITIVES
from pinnsweep.compiler.graph import Op, Untraceable
from pinnsweep.compiler.trace_builder import Builder, Traced, Value

# These only move elements about, so they are simply run on the labels.
REARRANGEMENTS = frozenset(
    """getitem cat concat concatenate stack hstack column_stack split chunk unbind tensor_split
    narrow select view reshape flatten unflatten squeeze unsqueeze expand expand_as view_as repeat
    repeat_interleave flip roll t transpose permute getattr index_select tile broadcast_to
    reshape_as swapaxes movedim""".split()  # noqa: SIM905
)
# These read nothing of their argument but its shape and type.
FILLS = frozenset(
    ["zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "new_tensor"]
)

_LARGEST_POWER = 16
_MOST_PARTS = 64  # in a sum or product that is written out part by part


def _unary(name: str) -> Callable[..., Value]:
    return lambda b, x: b.elementwise("apply", x, detail=name)


def _binary(op: Op) -> Callable[..., Value]:
    return lambda b, x, other: b.elementwise(op, x, other)


def _sum(op: Op) -> Callable[..., Value]:
    def rule(b: Builder, x: Traced, other: Traced, alpha: Traced = 1) -> Value:
        plain = isinstance(alpha, int | float) and alpha == 1
        scaled = other if plain else b.elementwise("mul", other, alpha)
        return b.elementwise(op, x, scaled)

    return rule


def _with_parameter(name: str, keyword: str, default: float) -> Callable[..., Value]:
    def rule(b: Builder, x: Value, parameter: Traced = default, **named: float) -> Value:
        return b.elementwise("apply", x, named.get(keyword, parameter), detail=name)

    return rule


def _same(b: Builder, x: Value, *_: Any, **__: Any) -> Value:
    """Return `x`, even for a cast. The numerical check catches a cast that loses digits."""
    return x


def _linear(b: Builder, x: Value, weight: Value | Tensor, bias: Traced | None = None) -> Value:
    product = b.linear(x, weight)
    return product if bias is None else b.elementwise("add", product, bias)


def _matmul(b: Builder, x: Value, matrix: Value | Tensor) -> Value:
    stored = matrix.labels if isinstance(matrix, Value) else matrix
    turned = stored[None] if stored.dim() == 1 else stored.mT
    product = b.linear(x, Value(turned) if isinstance(matrix, Value) else turned)
    return Value(product.labels[..., 0]) if stored.dim() == 1 else product


def _power(b: Builder, x: Traced, exponent: Traced) -> Value:
    """Return a power as products and a square root, which allow a negative or zero base."""
    if isinstance(exponent, Tensor) and exponent.dim() == 0:
        exponent = exponent.item()
    if isinstance(exponent, Value | Tensor) or 2 * exponent % 1 or abs(exponent) > _LARGEST_POWER:
        raise Untraceable("it uses a power that is not a small whole or half number")
    factors = [x] * int(abs(exponent)) + ([RULES["sqrt"](b, x)] if exponent % 1 else [])
    if not factors:
        raise Untraceable("it uses the power zero")
    product: Any = reduce(lambda p, q: b.elementwise("mul", p, q), factors)
    return product if exponent > 0 else b.elementwise("div", 1, product)


def _softplus(b: Builder, x: Value, beta: float = 1.0, threshold: float = 20.0) -> Value:
    if threshold != 20:
        raise Untraceable("it changes the threshold of softplus")
    if beta == 1:
        return b.elementwise("apply", x, detail="softplus")
    return b.elementwise("div", _softplus(b, b.elementwise("mul", x, beta)), beta)


def _gelu(b: Builder, x: Value, approximate: str = "none") -> Value:
    return b.elementwise("apply", x, detail="gelu_tanh" if approximate == "tanh" else "gelu")


def _dropout(b: Builder, x: Value, p: float = 0.5, training: bool = True) -> Value:
    if training and p:
        raise Untraceable("it uses dropout")
    return x


def _reduction(op: Op, mean: bool = False) -> Callable[..., Value]:
    def rule(
        b: Builder, x: Value, dim: int | Sequence[int] | None = None, keepdim: bool = False
    ) -> Value:
        given = range(x.labels.dim()) if dim is None else [dim] if isinstance(dim, int) else dim
        axes = [axis % x.labels.dim() for axis in given]
        scale = 1 / prod(x.labels.shape[axis] for axis in axes) if mean else 1.0
        if op == "add" and b.is_within_points(x, axes):
            total = b.sum(x, axes, scale)
        else:
            total = _part_by_part(b, op, b.parts(x, axes))
            total = b.elementwise("mul", total, scale) if mean else total
        shape = [1 if axis in axes else n for axis, n in enumerate(x.labels.shape)]
        labels = total.labels.reshape(shape)
        return Value(labels if keepdim else labels.squeeze(axes))

    return rule


def _part_by_part(b: Builder, op: Op, parts: list[Value]) -> Value:
    """Reduce the parts one at a time, as for products and sums over branches or weights."""
    if len(parts) > _MOST_PARTS:
        raise Untraceable(f"it has a sum or product of over {_MOST_PARTS} separate parts")
    return reduce(lambda p, q: b.elementwise(op, p, q), parts)


def _larger(b: Builder, x: Traced, other: Traced) -> Value:
    if not isinstance(other, Value | torch.Tensor):
        raise Untraceable("it takes a maximum along an axis")
    return b.elementwise("apply", x, other, detail="maximum")


_SAME = ("clone", "contiguous", "to", "type", "type_as", "float", "double", "pos", "requires_grad")

RULES: dict[str, Callable[..., Value]] = {
    **{name: _unary(name) for name in (*PRIMITIVES, "silu", "selu", "relu")},
    **dict.fromkeys(_SAME, _same),
    **dict.fromkeys(["matmul", "mm"], _matmul),
    **dict.fromkeys(["maximum", "max"], _larger),
    **dict.fromkeys(["sub", "subtract"], _sum("sub")),
    **dict.fromkeys(["mul", "multiply"], _binary("mul")),
    **dict.fromkeys(["div", "divide", "truediv", "true_divide"], _binary("div")),
    "add": _sum("add"),
    "addcmul": lambda b, x, y, z, value=1: _sum("add")(b, x, b.elementwise("mul", y, z), value),
    "lerp": lambda b, x, end, weight: _sum("add")(b, x, b.elementwise("sub", end, x), weight),
    **dict.fromkeys(["neg", "negative"], lambda b, x: b.elementwise("mul", x, -1)),
    "reciprocal": lambda b, x: _power(b, x, -1),
    "rsqrt": lambda b, x: _power(b, x, -0.5),
    "square": lambda b, x: _power(b, x, 2),
    "pow": _power,
    "linear": _linear,
    "addmm": lambda b, bias, x, matrix: b.elementwise("add", _matmul(b, x, matrix), bias),
    "sum": _reduction("add"),
    "mean": _reduction("add", mean=True),
    "prod": _reduction("mul"),
    "special_expit": _unary("sigmoid"),
    "softplus": _softplus,
    "gelu": _gelu,
    "elu": _with_parameter("elu", "alpha", 1.0),
    "leaky_relu": _with_parameter("leaky_relu", "negative_slope", 0.01),
    "prelu": lambda b, x, weight: b.elementwise("apply", x, weight, detail="leaky_relu"),
    "dropout": _dropout,
}
