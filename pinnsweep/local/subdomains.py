"""A box cut by the region is a subdomain. It has a basis of its own, and weights in that basis."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from sympy import Symbol

from pinnsweep.formulas.tape import Points
from pinnsweep.geometry.quadrature import Quadrature
from pinnsweep.local.equations import Formulation
from pinnsweep.local.features import Features, Orders, gauss
from pinnsweep.local.partition import Box
from pinnsweep.nets.local import nearest
from pinnsweep.problem.terms import Derivative
from pinnsweep.quantities.fields import Fields

# A margin, as a share of the extent, that covers the gap from Gauss points to the edge.
PADDING = 0.03
AT_ONCE = 2**15  # so many values of features are computed together, so that they fit in the cache
SLIVER = 1e-10  # a part smaller than this share of its box is rounding in the region's edge

Guess = Callable[[int, np.ndarray], np.ndarray]  # from a support and points, to its outputs there


class Subdomain:
    """The part of a box in one support. Its coordinates span [-1, 1] on its bounding box."""

    def __init__(
        self, box: Box, support: int, outputs: int, rule: Quadrature, features: Features
    ) -> None:
        self.box, self.support, self.rule, self._features = box, support, rule, features
        self.volume = float(rule.weights.sum())
        self.is_uncut = self.volume > (1 - SLIVER) * box.volume
        self.weights, self._flat = np.zeros((outputs, features.size)), ((0,) * features.inputs,)
        if self.is_uncut:
            self.centre, self.half, self.basis = box.centre, box.sides / 2, features.uncut
            self._own = gauss(features.points, features.inputs)[0]
        else:
            least, most = rule.x.min(axis=0), rule.x.max(axis=0)
            margin = PADDING * (most - least) + 1e-4 * box.sides
            low, high = np.maximum(box.low, least - margin), np.minimum(box.high, most + margin)
            self.centre, self.half = (low + high) / 2, (high - low) / 2
            self._own = features.snapped((rule.x - self.centre) / self.half, self._rounding)
            self.basis = features.basis(self._own, rule.weights)

    @cached_property
    def _rounding(self) -> np.ndarray:
        return 8 * np.spacing(2 * np.maximum(abs(self.centre), self.half)) / self.half

    def local(self, x: np.ndarray) -> np.ndarray:
        if x is self.rule.x:
            return self._own
        return self._features.snapped((x - self.centre) / self.half, self._rounding)

    def holds(self, x: np.ndarray) -> bool:
        return bool(abs((x - self.centre) / self.half).max() <= 1 + PADDING)

    def table(self, x: np.ndarray, wanted: tuple[Orders, ...], often: bool = True) -> np.ndarray:
        """Return the basis and its derivatives by the subdomain's own coordinates."""
        return self.basis.table(self.local(x), wanted, often)

    def on(self, part: "Subdomain") -> np.ndarray:
        """Return the outputs at the points of a part. Parts in the same position share a table."""
        ends = np.array([part.centre - self.centre, part.half]) / self.half
        if not (self.is_uncut and part.is_uncut):
            values = self._features.values(ends[0] + ends[1] * part._own)
            return values @ (self.basis.combinations @ self.weights.T)
        centre, half = rounded(ends)
        return self.basis.table(centre + half * part._own, self._flat)[:, 0] @ self.weights.T

    def project(self, values: np.ndarray) -> np.ndarray:
        """Fit the weights to these values at the rule's points, by least squares.

        Return each output's mean square error.
        """
        table = self.table(self.rule.x, self._flat)[:, 0]
        shares, missed = self.rule.weights / self.volume, values
        self.weights = np.zeros_like(self.weights)
        # Rounding leaves the later basis functions not quite orthogonal to the earlier ones, so
        # they get only what those have left.
        for end in (table.shape[1] * third // 3 for third in (1, 2, 3)):
            self.weights[:, :end] += (missed.T * shares) @ table[:, :end]
            missed = values - table @ self.weights.T
        return shares @ missed**2

    def squares(self, order: int, sizes: np.ndarray) -> np.ndarray:
        """Return a derivative's square along each of its own coordinates, as [points, axes].

        Each is summed over the outputs and times its point's share of the volume.
        """
        axes = range(len(self.half))
        wanted = tuple(tuple(order * (k == axis) for k in axes) for axis in axes)
        if self.is_uncut:
            table, weights = self.table(self.rule.x, wanted), self.weights.T
        else:  # its table would serve only once
            table = self._features.derivatives(self._own, wanted)
            weights = self.basis.combinations @ self.weights.T
        slopes = table.reshape(-1, table.shape[2]) @ (weights / sizes)
        shares = self.rule.weights[:, None] / self.volume
        return (slopes**2).sum(axis=1).reshape(len(table), -1) * shares


def rounded(x: np.ndarray) -> np.ndarray:
    """Return local coordinates without their last bits, so that equal ones can share a table."""
    return np.rint(x * 2**46) / 2**46 + 0.0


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


@dataclass(frozen=True, eq=False)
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

    def outputs(self, support: int, x: np.ndarray) -> np.ndarray:
        return self._outputs(support, x, ((0,) * x.shape[1],))[:, 0]

    def _outputs(self, support: int, x: np.ndarray, wanted: tuple[Orders, ...]) -> np.ndarray:
        """Return derivatives by the inputs, as [points, wanted, the support's outputs]."""
        centres, halves, weight = self.layers[support]
        inputs, found = (
            self.equations.inputs_at(x),
            np.empty((len(x), len(wanted), weight.shape[2])),
        )
        own = nearest(*map(torch.from_numpy, (inputs, centres, halves))).numpy()
        local, step = (inputs - centres[own]) / halves[own], AT_ONCE // weight.shape[1]
        for rows in (slice(start, start + step) for start in range(0, len(x), step)):
            table = self.features.derivatives(local[rows], wanted)
            np.matmul(table, weight[own[rows]], out=found[rows])
        return found / (halves[:, None] ** np.array(wanted)).prod(axis=2)[own, :, None]

    def derivatives(self, x: np.ndarray, wanted: Sequence[Derivative]) -> list[np.ndarray]:
        homes = [(*self.equations.homes[output], orders) for output, orders in wanted]
        needed = {k: tuple(sorted({h[2] for h in homes if h[0] == k})) for k, _, _ in homes}
        found = {k: self._outputs(k, x, each) for k, each in needed.items()}
        return [found[k][:, needed[k].index(orders), position] for k, position, orders in homes]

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
