"""The modified MLP (Wang, Teng and Perdikaris 2021)."""

from functools import partial

from torch import Tensor, nn

from pinnsweep.nets.layers import Layer
from pinnsweep.support.errors import InputError, suggest

FORMS = ("paper", "code")


class ModifiedMLP(nn.Module):
    """Two encoders U and V read the input, and each of `depth` gates Z mixes them.

    In the `paper` form a first layer comes before the gates, and H = (1 - Z) U + Z V. In the form
    of the authors' `code` the first gate reads the input, and H = Z U + (1 - Z) V. The order in
    which layers are made decides the starting weights, and is the published one.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int = 32,
        depth: int = 3,
        activation: str = "tanh",
        layer_norm: bool = False,
        dropout: float = 0.0,
        form: str = "paper",
    ) -> None:
        super().__init__()
        if form not in FORMS:
            raise InputError(f"Unknown net.form '{form}'. {suggest(str(form), FORMS)}")
        layer = partial(
            Layer, width=width, activation=activation, layer_norm=layer_norm, dropout=dropout
        )
        self.paper = form == "paper"
        self.encoder_u, self.encoder_v = layer(inputs), layer(inputs)
        self.first = layer(inputs) if self.paper else nn.Identity()
        reads = [width if self.paper else inputs] + [width] * (depth - 1)
        self.gates = nn.ModuleList(layer(n) for n in reads)
        self.output = nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        u, v = self.encoder_u(x), self.encoder_v(x)
        closed, span = (u, v - u) if self.paper else (v, u - v)
        h = self.first(x)
        for gate in self.gates:
            h = closed + gate(h) * span
        return self.output(h)
