"""Local networks as one module: each point goes to the shallow network of its subdomain."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from pinnsweep.nets.layers import activation_class

_PAIRS_AT_ONCE = 2**16  # of a point and a box


def nearest(x: Tensor, centres: Tensor, halves: Tensor) -> Tensor:
    """Return the box that holds each point, or else one that is near it.

    Many points are divided into groups, and each is compared only with the boxes that reach it.
    """
    is_traced = isinstance(x.shape[0], torch.SymInt)
    if is_traced or len(x) < 16 or len(x) * len(centres) <= _PAIRS_AT_ONCE:
        return ((x[:, None] - centres).abs() - halves).amax(dim=2).argmin(dim=1)
    found = x.new_empty(len(x), dtype=torch.long)
    for rows in x[:, int((x.std(dim=0) / halves.mean(dim=0)).argmax())].argsort().chunk(4):
        low, high = x[rows].nan_to_num().aminmax(dim=0)
        gaps = (((low + high) / 2 - centres).abs() - (high - low) / 2 - 1.1 * halves).amax(dim=1)
        near = torch.nonzero(gaps <= gaps.min().clamp(min=0))[:, 0]
        found[rows] = near[nearest(x[rows], centres[near], halves[near])]
    return found


class Cover(nn.Module):
    """The subdomains that cover one part of the region, with the outputs that live there.

    A subdomain maps its own box to [-1, 1]. Its output layer reads a 1, those inputs and the
    hidden layer, which all subdomains share.
    """

    centres: Tensor
    halves: Tensor

    def __init__(self, centres: Tensor, halves: Tensor, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("centres", centres)
        self.register_buffer("halves", halves)
        self.weight = nn.Parameter(weight)  # [subdomains, features, outputs]

    def forward(self, x: Tensor, hidden: Callable[[Tensor], Tensor]) -> Tensor:
        own = nearest(x.detach(), self.centres, self.halves)
        local = (x - self.centres[own]) / self.halves[own]
        features = torch.cat([torch.ones_like(local[:, :1]), local, hidden(local)], dim=1)
        return (features[:, :, None] * self.weight[own]).sum(dim=1)


class Local(nn.Module):
    """Local networks. They stay in float64 whatever is asked, since their large weights cancel."""

    directions: Tensor
    phases: Tensor
    order: Tensor  # for each output, its position among those of the covers

    def __init__(
        self,
        activation: str,
        directions: Tensor,
        phases: Tensor,
        order: Tensor,
        covers: Sequence[Cover],
    ) -> None:
        super().__init__()
        self.activation, self.covers = activation_class(activation)(), nn.ModuleList(covers)
        self.register_buffer("directions", directions)
        self.register_buffer("phases", phases)
        self.register_buffer("order", order)

    @classmethod
    def from_state(cls, activation: str, state: Mapping[str, np.ndarray]) -> Self:
        """Return the module that has this `state_dict`."""
        tensors = {name: torch.from_numpy(array) for name, array in state.items()}
        covers = [
            Cover(*(tensors[f"covers.{k}.{key}"] for key in ("centres", "halves", "weight")))
            for k in range(sum(name.endswith(".centres") for name in state))
        ]
        return cls(activation, tensors["directions"], tensors["phases"], tensors["order"], covers)

    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the centre and the half sides of each subdomain, in the inputs."""
        covers = [cover for cover in self.covers if isinstance(cover, Cover)]
        return np.vstack([c.centres for c in covers]), np.vstack([c.halves for c in covers])

    def layers(self) -> list[dict[str, Any]]:
        """Return one subdomain's layers for a diagram, with the weights of all."""
        (inputs, width), weights = self.directions.shape, sum(p.numel() for p in self.parameters())
        rows: tuple[tuple[Any, ...], ...] = (
            ("input", "input", inputs, 0, []),
            ("hidden", "fixed", width, 0, ["input"]),
            ("output", "linear", len(self.order), weights, ["hidden", "input"]),
        )
        return [
            dict(zip(("name", "kind", "width", "weights", "inputs"), row, strict=True))
            for row in rows
        ]

    def forward(self, x: Tensor) -> Tensor:
        values = [cover(x.double(), self._hidden) for cover in self.covers]
        return torch.cat(values, dim=1)[:, self.order].to(x.dtype)

    def _hidden(self, local: Tensor) -> Tensor:
        return self.activation(local @ self.directions + self.phases)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        return super()._apply(lambda tensor: tensor.to(fn(tensor).device), recurse)
