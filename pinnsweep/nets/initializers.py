"""Starting weights for the linear layers of any module. They are drawn in float32, so that a seed
starts from the same weights in either precision."""

from collections.abc import Callable
from math import sqrt

import torch
from torch import Tensor, nn

_SIREN_FREQUENCY = 30.0

# Each fills a [units, fan-in] matrix. The biases start at zero.
_MATRICES: dict[str, Callable[[Tensor], Tensor]] = {
    "glorot": nn.init.xavier_normal_,
    "he": nn.init.kaiming_normal_,
    "lecun": lambda matrix: nn.init.kaiming_normal_(matrix, nonlinearity="linear"),
    "orthogonal": nn.init.orthogonal_,
}


def trained_linears(module: nn.Module) -> list[nn.Linear]:
    """Return the linear layers, except frozen ones and those under `weight_norm` or the like."""
    linears = (m for m in module.modules() if isinstance(m, nn.Linear))
    return [m for m in linears if isinstance(m.weight, nn.Parameter) and m.weight.requires_grad]


@torch.no_grad()
def initialize(module: nn.Module, init: str, example: Tensor) -> None:
    """Redraw the linear layers; `torch` leaves them as their constructor made them."""
    if init == "torch":
        return
    linears = trained_linears(module)
    if init == "siren":
        _siren(_calls(module, linears, example))
        return
    for linear in linears:
        linear.weight.copy_(_MATRICES[init](torch.empty(linear.weight.shape)))
        if linear.bias is not None:
            linear.bias.zero_()


def _siren(calls: dict[nn.Linear, Tensor]) -> None:
    """Initialise as Sitzmann et al. (2020), with their factor of 30 folded into the weights."""
    for position, (linear, reads) in enumerate(calls.items(), start=1):
        n = linear.in_features
        frequency = _SIREN_FREQUENCY if position < len(calls) else 1.0
        first = reads is next(iter(calls.values()))
        bound = 1 / n if first else sqrt(6 / n) / _SIREN_FREQUENCY
        for tensor, size in [(linear.weight, bound), (linear.bias, 1 / sqrt(n))]:
            if tensor is not None:
                tensor.copy_(torch.empty(tensor.shape).uniform_(-size, size) * frequency)


def _calls(module: nn.Module, linears: list[nn.Linear], example: Tensor) -> dict[nn.Linear, Tensor]:
    """Return each layer's input, in the order in which the module first calls the layers."""
    calls: dict[nn.Linear, Tensor] = {}

    def note(linear: nn.Linear, args: tuple[Tensor]) -> None:
        calls.setdefault(linear, args[0])

    hooks = [linear.register_forward_pre_hook(note) for linear in linears]
    module(example)
    for hook in hooks:
        hook.remove()
    return calls
