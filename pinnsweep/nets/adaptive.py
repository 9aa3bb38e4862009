"""Layer-wise adaptive activations (Jagtap, Kawaguchi and Karniadakis 2020), for any module."""

import torch
from torch import Tensor, nn

from pinnsweep.nets.layers import activation_class
from pinnsweep.nets.names import ACTIVATIONS
from pinnsweep.support.errors import InputError

GAIN = 10  # the paper's n, which lets a slope move faster than the weights


class Adaptive(nn.Module):
    """The activation of (1 + GAIN a) z, with one trained number a.

    The paper has n a for the slope, from a = 1 / n. Here a starts at zero, so that the starting
    function is exactly the plain one, and weight decay leads back to it. The paper's slope
    recovery term is left out of the loss.
    """

    def __init__(self, activation: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.zeros(1, dtype=dtype))
        self.function = activation

    def forward(self, z: Tensor) -> Tensor:
        return self.function((1 + GAIN * self.scale) * z)


def add_slopes(network: nn.Module, name: str, dtype: torch.dtype) -> None:
    """Give each place that holds an activation module its own trained slope."""
    kinds = tuple(map(activation_class, ACTIVATIONS))
    modules = network.named_modules(remove_duplicate=False)
    places = {
        (network.get_submodule(path.rpartition(".")[0]), path.rpartition(".")[2]): module
        for path, module in modules
        if isinstance(module, kinds)
    }
    if not places:
        raise InputError(
            f"net={name} has no activation module, such as nn.Tanh(), which is what adaptive=true "
            "acts on. Give each layer one, or leave adaptive out."
        )
    for (owner, attribute), module in places.items():
        setattr(owner, attribute, Adaptive(module, dtype).eval())
