"""The parts that networks are built from."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pinnsweep.nets.names import ACTIVATIONS


class Sin(nn.Module):
    def forward(self, z: Tensor) -> Tensor:
        return torch.sin(z)


class Maxout(nn.Module):
    """The larger of each pair of units, so the layer before it is twice as wide."""

    def forward(self, z: Tensor) -> Tensor:
        return torch.maximum(z[:, 0::2], z[:, 1::2])


def activation_class(name: str) -> type[nn.Module]:
    module = ACTIVATIONS[name].module
    return {"Sin": Sin, "Maxout": Maxout}.get(module) or getattr(nn, module)


class Layer(nn.Sequential):
    """A hidden layer: linear, layer normalisation if asked, the activation, dropout if asked."""

    def __init__(
        self,
        inputs: int,
        width: int,
        activation: str = "tanh",
        layer_norm: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        units = 2 * width if activation == "maxout" else width
        self.linear = nn.Linear(inputs, units)
        if layer_norm:
            self.norm = LayerNorm(units)
        self.activation = activation_class(activation)()
        if dropout:
            self.dropout = nn.Dropout(dropout)


class LayerNorm(nn.LayerNorm):
    def forward(self, z: Tensor) -> Tensor:
        return normalize(z, self.normalized_shape, self.weight, self.bias, self.eps)


def normalize(
    z: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`functional.layer_norm` in plain operations.

    Torch's fused kernel gives a wrong third derivative, and the weight gradient of a second-order
    equation is one.
    """
    axes = tuple(range(-len(normalized_shape), 0))
    z = z - z.mean(axes, keepdim=True)
    z = z / torch.sqrt((z * z).mean(axes, keepdim=True) + eps)
    z = z if weight is None else z * weight
    return z if bias is None else z + bias


class Factorized(nn.Module):
    """Random weight factorisation (Wang, Wang, Seidman and Perdikaris 2022) of a linear layer.

    It starts as the same function, with a trained scale exp(N(0.5, 0.1^2)) for each output.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.in_features, self.out_features = linear.in_features, linear.out_features
        scale = torch.exp(0.5 + 0.1 * torch.randn(linear.out_features)).to(linear.weight.dtype)
        self.direction = nn.Parameter(linear.weight.detach() / scale[:, None])
        self.scale = nn.Parameter(scale)
        self.bias = linear.bias

    @property
    def weight(self) -> Tensor:
        return self.scale[:, None] * self.direction

    def forward(self, x: Tensor) -> Tensor:
        z = functional.linear(x, self.direction) * self.scale
        return z if self.bias is None else z + self.bias
