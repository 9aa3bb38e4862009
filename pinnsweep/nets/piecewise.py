"""Networks that were trained on their own time windows and scales, as one module."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.local import Local
from pinnsweep.nets.names import Ports
from pinnsweep.settings.schema import Settings


class Rescaled(nn.Module):
    """A network between an affine map of its inputs and one of its outputs."""

    before: Tensor
    after: Tensor

    def __init__(self, network: nn.Module, before: Tensor, after: Tensor) -> None:
        """Each map is two rows: the factors, then what is added."""
        super().__init__()
        self.network = network
        self.register_buffer("before", before)
        self.register_buffer("after", after)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x * self.before[0] + self.before[1]) * self.after[0] + self.after[1]


class Piecewise(nn.Module):
    """Hands each point to the part whose window holds it. `edges` lie between parts, ascending."""

    edges: Tensor

    def __init__(self, parts: Sequence[nn.Module], edges: Tensor, axis: int) -> None:
        super().__init__()
        self.parts, self.axis = nn.ModuleList(parts), axis
        self.register_buffer("edges", edges)

    def forward(self, x: Tensor) -> Tensor:
        if len(self.parts) == 1:
            return self.parts[0](x)
        window = torch.bucketize(x[:, self.axis].detach().contiguous(), self.edges)
        values = [part(x[window == number]) for number, part in enumerate(self.parts)]
        return torch.cat(values)[window.argsort(stable=True).argsort()]


def restored(
    settings: Settings,
    ports: Ports,
    state: Mapping[str, np.ndarray],
    pieces: Mapping[str, int] | None,
) -> nn.Module:
    """Return a stored run's network in float64. `pieces` has any parts' `count` and `axis`."""

    if settings.net.is_local:
        return Local.from_state(settings.net.activation, state).eval()

    def network() -> nn.Module:
        with seeded(settings.seed):  # a module may draw constants that torch does not save
            return build(settings.net, ports, settings.dtype)

    def part() -> Rescaled:
        return Rescaled(network(), torch.zeros(2, ports.inputs), torch.zeros(2, ports.outputs))

    if pieces:
        parts = [part() for _ in range(pieces["count"])]
        module: nn.Module = Piecewise(parts, torch.zeros(len(parts) - 1), pieces["axis"])
    else:
        module = network()
    others = ("unknowns", "posterior modes")
    tensors = {name: torch.from_numpy(a) for name, a in state.items() if name not in others}
    module.double().load_state_dict(tensors)
    return module.eval()
