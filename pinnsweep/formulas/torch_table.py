"""A tabulated function of torch tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pinnsweep.formulas.interpolation import Interpolant


class Interpolation(torch.autograd.Function):
    """A table's function of tensors, which SciPy computes and autograd can differentiate."""

    @staticmethod
    def forward(ctx: Any, table: Interpolant, orders: Sequence[int], *x: Tensor) -> Tensor:
        ctx.table, ctx.orders = table, orders
        ctx.save_for_backward(*x)
        return x[0].new_tensor(table(orders, *(each.detach().cpu().numpy() for each in x)))

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> tuple[Tensor | None, ...]:
        x = ctx.saved_tensors
        higher = ([n + (i == axis) for i, n in enumerate(ctx.orders)] for axis in range(len(x)))
        return None, None, *(weight * Interpolation.apply(ctx.table, o, *x) for o in higher)
