"""Fixed features of the inputs, which come before any network."""

import math

import torch
from torch import Tensor, nn

from pinnsweep.nets.names import Ports
from pinnsweep.settings.schema import NetSettings


class Periodic(nn.Module):
    """Replaces each periodic input x by (cos wx, sin wx), which makes all that follows periodic."""

    def __init__(self, ports: Ports) -> None:
        super().__init__()
        self.rates = {axis: 2 * math.pi / period for axis, period in ports.periods}
        self.features = ports.inputs + len(self.rates)

    def forward(self, x: Tensor) -> Tensor:
        features = []
        for axis, column in enumerate(x.split(1, dim=1)):
            if axis in self.rates:
                angle = self.rates[axis] * column
                features += [torch.cos(angle), torch.sin(angle)]
            else:
                features.append(column)
        return torch.cat(features, dim=1)


class Fourier(nn.Module):
    """(cos zB, sin zB), with B normal and not trained (Tancik et al. 2020).

    There are as many features as the network is wide, rounded up to an even number.
    """

    frequencies: Tensor

    def __init__(self, inputs: int, width: int, scale: float) -> None:
        super().__init__()
        pairs = (width + 1) // 2
        self.register_buffer("frequencies", scale * torch.randn(inputs, pairs))
        self.features = 2 * pairs

    def forward(self, z: Tensor) -> Tensor:
        angles = z @ self.frequencies
        return torch.cat([torch.cos(angles), torch.sin(angles)], dim=1)


def embed(net: NetSettings, ports: Ports) -> tuple[nn.Sequential, int]:
    """Return the embeddings that apply, in order, and the number of features that they give."""
    embedding, features = nn.Sequential(), ports.inputs
    if ports.periods:
        embedding.periodic = periodic = Periodic(ports)
        features = periodic.features
    if net.embedding == "fourier":
        width = net.widths[0] if net.widths else net.width
        embedding.fourier = fourier = Fourier(features, width, net.fourier_scale)
        features = fourier.features
    return embedding, features
