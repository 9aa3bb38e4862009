"""A box cut by the region is a subdomain. It has a basis of its own, and weights in that basis."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from sympy import Symbol

from pinnsweep.formulas.tape import Points
from pinnsweep.geometry.quadrature import Quadrature
from pinnsweep.local.equations import Formulation
from pinnsweep.local.features import Features, Orders
from pinnsweep.local.partition import Box
from pinnsweep.nets.local import nearest
from pinnsweep.problem.terms import Derivative
from pinnsweep.quantities.fields import Fields

# A margin, as a share of the extent, that covers the gap from Gauss points to the edge.
PADDING = 0.03
ROUGH = 4  # the order of the derivative that shows along which axis to refine
AT_ONCE = 2048  # so many points are evaluated together, so that their features fit in the cache
SLIVER = 1e-10  # a part smaller than this share of its box is rounding in the region's edge

Guess = Callable[[int, np.ndarray], np.ndarray]  # from a support and points, to its outputs there


class Subdomain:
    """The part of a box in one support. Its coordinates span [-1, 1] on its bounding box."""

    def __init__(
        self, box: Box, support: int, outputs: int, rule: Quadrature, features: Features
    ) -> None:
        self.box, self.support, self.rule = box, support, rule
        self.volume = float(rule.weights.sum())
        self.is_uncut = self.volume > (1 - SLIVER) * box.sides.prod()
        low, high = box.low, box.high
        if not self.is_uncut:
            least, most = rule.x.min(axis=0), rule.x.max(axis=0)
            margin = PADDING * (most - least) + 1e-4 * box.sides
            low, high = np.maximum(low, least - margin), np.minimum(high, most + margin)
        self.centre, self.half = (low + high) / 2, (high - low) / 2
        self._features, self._rounding = features, 8 * np.spacing(abs(low) + abs(high)) / self.half
        self._own: np.ndarray | None = None
        self._own = self.local(rule.x)
        self.basis = features.uncut if self.is_uncut else features.basis(self._own, rule.weights)
        self.weights = np.zeros((outputs, features.size))

    def local(self, x: np.ndarray) -> np.ndarray:
        if x is self.rule.x and self._own is not None:
            return self._own
        return self._features.snapped((x - self.centre) / self.half, self._rounding)

    def holds(self, x: np.ndarray) -> bool:
        return bool(abs(self.local(x)).max() <= 1 + PADDING)

    def table(self, x: np.ndarray, wanted: tuple[Orders, ...], often: bool = True) -> np.ndarray:
        """Return the basis and its derivatives by the subdomain's own coordinates."""
        return self.basis.table(self.local(x), wanted, often)

    def at(self, x: np.ndarray) -> np.ndarray:
        """Return the outputs at the points."""
        raw = self.basis.combinations @ self.weights.T
        return self.basis.features.values((x - self.centre) / self.half) @ raw

    def project(self, values: np.ndarray) -> np.ndarray:
        """Fit the weights to these values at the rule's points, by least squares.

        Return each output's mean square error.
        """
        table = self.table(self.rule.x, ((0,) * len(self.half),))[:, 0]
        shares, missed = self.rule.weights / self.volume, values
        self.weights = np.zeros_like(self.weights)
        for _ in range(2):  # rounding leaves the last basis functions not quite orthogonal
            self.weights += (missed.T * shares) @ table
            missed = values - table @ self.weights.T
        return shares @ missed**2

    def roughness(self, sizes: np.ndarray) -> np.ndarray:
        """Return the size of a high derivative along each of its own coordinates."""
        wanted = tuple(map(tuple, (ROUGH * np.eye(len(self.half), dtype=int)).tolist()))
        slopes = self.table(self.rule.x, wanted) @ (self.weights.T / sizes)
        return np.sqrt(self.rule.weights @ (slopes**2).sum(axis=2) / self.volume)


def joined(pieces: Sequence[Quadrature]) -> Quadrature:
    return (
        pieces[0]
        if len(pieces) == 1
        else Quadrature(*map(np.concatenate, zip(*pieces, strict=True)))
    )


class Layers(NamedTuple):
    """The output layers of one support's subdomains. Boxes are in the network's inputs."""

    centres: np.ndarray
    halves: np.ndarray
    weight: np.ndarray  # [subdomains, features, outputs]


@dataclass(frozen=True)
class Expansion:
    """A solution as plain arrays, which no longer needs the subdomains that it was fitted on."""

    equations: Formulation
    features: Features
    layers: tuple[Layers, ...]  # for each support
    tail: np.ndarray  # the unknown constants

    @classmethod
    def of(
        cls,
        equations: Formulation,
        features: Features,
        subdomains: Sequence[Subdomain],
        tail: np.ndarray,
    ) -> "Expansion":
        layers = []
        for k, support in enumerate(equations.supports):
            own = [each for each in subdomains if each.support == k]
            centres, halves = (
                np.array([getattr(s, key) for s in own]) for key in ("centre", "half")
            )
            weight = np.array([each.basis.combinations @ each.weights.T for each in own])
            layers.append(
                Layers(
                    equations.inputs_at(centres.reshape(-1, equations.inputs)),
                    halves.reshape(-1, equations.inputs) / equations.lengths,
                    weight.reshape(-1, features.size, len(support.outputs)),
                )
            )
        return cls(equations, features, tuple(layers), tail.copy())

    @classmethod
    def join(cls, parts: Sequence["Expansion"]) -> "Expansion":
        each = zip(*(part.layers for part in parts), strict=True)
        layers = (Layers(*map(np.concatenate, zip(*same, strict=True))) for same in each)
        return cls(parts[0].equations, parts[0].features, tuple(layers), parts[0].tail)

    @property
    def subdomains(self) -> int:
        return sum(len(layers.weight) for layers in self.layers)

    @property
    def weights(self) -> int:
        return sum(layers.weight.size for layers in self.layers)

    def outputs(self, support: int, x: np.ndarray, orders: Orders | None = None) -> np.ndarray:
        """Return a support's outputs at the points, or a derivative of them by the inputs."""
        if len(x) > AT_ONCE:
            parts = np.array_split(x, len(x) // AT_ONCE + 1)
            return np.vstack([self.outputs(support, part, orders) for part in parts])
        centres, halves, weight = self.layers[support]
        inputs, orders = self.equations.inputs_at(x), orders or (0,) * x.shape[1]
        own = nearest(*map(torch.from_numpy, (inputs, centres, halves))).numpy()
        table = self.features.derivatives((inputs - centres[own]) / halves[own], [orders])
        return (table @ weight[own])[:, 0] / (halves[own] ** np.array(orders)).prod(axis=1)[:, None]

    def derivatives(self, x: np.ndarray, wanted: Sequence[Derivative]) -> list[np.ndarray]:
        homes = [(self.equations.homes[output], orders) for output, orders in wanted]
        keys = {(support, orders) for (support, _), orders in homes}
        found = {(support, orders): self.outputs(support, x, orders) for support, orders in keys}
        return [found[support, orders][:, position] for (support, position), orders in homes]

    def network(self, inputs: np.ndarray, wanted: Mapping[Symbol, Derivative]) -> Points:
        """Return the wanted derivatives at the network's inputs, by the names of their symbols."""
        x = self.equations.domain.centre + inputs * self.equations.lengths
        return dict(zip(map(str, wanted), self.derivatives(x, [*wanted.values()]), strict=True))

    def quantities(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return the fields and all that is defined from them, in the user's units."""
        readout = self.equations.problem.readout
        return readout.quantities(x, self.derivatives(x, readout.derivatives), self.tail)

    def fields(self, level: int) -> Fields:
        """Return the solution in the form from which quantities are computed."""
        problem, readout = self.equations.problem, self.equations.problem.readout
        ends = np.concatenate([readout.ends(each.centres, each.halves) for each in self.layers])
        return Fields.of(problem, self.network, self.tail, ends, level)

    def state(self) -> dict[str, np.ndarray]:
        """Return the `state_dict` of its module, and the `unknowns`."""
        made = [output for support in self.equations.supports for output in support.outputs]
        return {
            "directions": np.ascontiguousarray(self.features.directions),
            "phases": self.features.phases,
            "order": np.argsort(made),
            "unknowns": self.tail,
        } | {
            f"covers.{k}.{key}": array
            for k, layers in enumerate(self.layers)
            for key, array in layers._asdict().items()
        }

    @classmethod
    def from_state(
        cls, equations: Formulation, features: Features, state: dict[str, np.ndarray]
    ) -> "Expansion":
        layers = tuple(
            Layers(*(state[f"covers.{k}.{key}"] for key in Layers._fields))
            for k in range(len(equations.supports))
        )
        return cls(equations, features, layers, state["unknowns"])
