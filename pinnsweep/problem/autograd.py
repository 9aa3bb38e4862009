"""Derivatives of a network by its inputs, of any order, by nested reverse-mode autograd."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from pinnsweep.problem.terms import Derivative


def gradients(scalar: Tensor, leaves: Sequence[Tensor], **options: Any) -> Sequence[Tensor]:
    """Return `autograd.grad`, with zeros where the scalar does not depend on a leaf."""
    found: Sequence[Tensor | None] = [None] * len(leaves)
    if scalar.requires_grad:
        found = torch.autograd.grad(scalar, leaves, allow_unused=True, **options)
    pairs = zip(found, leaves, strict=True)
    return [torch.zeros_like(leaf) if gradient is None else gradient for gradient, leaf in pairs]


def input_derivatives(outputs: Tensor, inputs: Tensor) -> Callable[[Derivative], Tensor]:
    """Return a function that gives any derivative of the outputs by the inputs, at each point.

    Points are independent, so the gradient of a sum over them holds each point's derivative.
    """
    known: dict[Derivative, Tensor] = {}

    # A closure that called itself would be a reference cycle, and hold the graphs until collected.
    def derivative(wanted: Derivative) -> Tensor:
        value, orders = outputs[:, wanted.output], [0] * len(wanted.orders)
        for axis in (i for i, order in enumerate(wanted.orders) for _ in range(order)):
            if (lower := Derivative(wanted.output, tuple(orders))) not in known:
                (known[lower],) = gradients(value.sum(), [inputs], create_graph=True)
            value = known[lower][:, axis]
            orders[axis] += 1
        return value

    return derivative
