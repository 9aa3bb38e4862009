"""A Kolmogorov-Arnold network with Chebyshev polynomials on its edges (SS et al. 2024)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pinnsweep.nets.layers import Layer
from pinnsweep.settings.declare import Setting, whole

_DEGREE = Setting(whole(1, 32))


class KAN(nn.Module):
    """Each layer maps h to y, with y_j = b_j + sum over i and k of c_jik T_k(tanh h_i).

    T_k is the Chebyshev polynomial of degree k, from 1 to `degree`; the bias stands for T_0. So a
    layer is linear in the polynomials, and starts as torch starts any linear layer. There are
    `depth` hidden layers of `width` units, or one for each of `widths`.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int = 32,
        depth: int = 3,
        layer_norm: bool = False,
        widths: Sequence[int] | None = None,
        degree: int = 3,
    ) -> None:
        super().__init__()
        self.degree = degree = _DEGREE.read("net.degree", degree)
        sizes = [inputs, *(widths or [width] * depth)]
        self.hidden = nn.ModuleList(
            Layer(n * degree, m, "tanh", layer_norm) for n, m in pairwise(sizes)
        )
        self.output = nn.Linear(sizes[-1] * degree, outputs)

    def forward(self, x: Tensor) -> Tensor:
        z = torch.tanh(x)
        for layer in self.hidden:
            z = layer(chebyshev(z, self.degree))
        return self.output(chebyshev(z, self.degree))


def chebyshev(z: Tensor, degree: int) -> Tensor:
    """Return T_1(z) to T_degree(z) side by side.

    The recurrence has derivatives at z = 1 and -1, where cos(k acos z) has none in floating point.
    """
    polynomials: list[Tensor] = [z]
    for k in range(1, degree):
        polynomials.append(2 * z * polynomials[-1] - (polynomials[-2] if k > 1 else 1))
    return torch.cat(polynomials, dim=1)
