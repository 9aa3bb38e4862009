"""Turns a trained network into fields in the user's units. It is stored as JSON beside the weights.

Loading one needs neither the problem's file nor SymPy, and can run nothing but arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from pinnsweep.formulas.tape import Tape
from pinnsweep.geometry.membership import StoredRegion
from pinnsweep.problem.terms import Derivative

if TYPE_CHECKING:
    from torch import Tensor


def derivative_name(derivative: Derivative) -> str:
    """Return a derivative's symbol name. Its brackets keep it apart from the user's names."""
    return f"net{derivative.output}[{','.join(map(str, derivative.orders))}]"


def unknown_name(position: int) -> str:
    return f"unknown[{position}]"


@dataclass(frozen=True)
class Readout:
    coordinates: tuple[str, ...]
    bounds: tuple[tuple[float, float], ...]
    lengths: tuple[float, ...]  # the network sees (coordinate - centre) / length
    periods: tuple[tuple[int, float], ...]  # an input's position, and its period in network units
    reads: tuple[tuple[int, ...], ...]  # for each output, the inputs that it may depend on
    derivatives: tuple[Derivative, ...]  # what the formulas need from the network
    names: tuple[str, ...]  # fields, then defined quantities
    formulas: Tape
    unknowns: tuple[str, ...]
    unknown_formulas: Tape
    region: StoredRegion = field(default_factory=StoredRegion)
    # Each vector, matrix or complex name, with pairs such as ("x", "u") or ("xy.re", "S.xy.re"):
    # a component, and the column that holds it. A component that is zero has none.
    layouts: tuple[tuple[str, tuple[tuple[str, str], ...]], ...] = ()

    @property
    def outputs(self) -> int:
        return len(self.reads)

    def to_json(self) -> dict[str, Any]:
        content = asdict(self, dict_factory=lambda items: {k: _listed(v) for k, v in items})
        return content.pop("region") | content  # the region's keys are stored beside the others

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Readout:
        own = {key: _frozen(value) for key, value in content.items()}
        own["derivatives"] = tuple(Derivative(*each) for each in own["derivatives"])
        region = {
            each.name: own.pop(each.name) for each in fields(StoredRegion) if each.name in own
        }
        return cls(**own, region=StoredRegion(**region))

    def inside(self, points: np.ndarray) -> np.ndarray:
        """Return whether each row is in the domain."""
        return self.region.contains(points, self.coordinates, self.bounds)

    def ends(self, centres: np.ndarray, halves: np.ndarray) -> np.ndarray:
        """Return the two ends of boxes that are given in the network's inputs."""
        inputs = np.stack([centres - halves, centres + halves], axis=1)
        return np.mean(self.bounds, axis=1) + inputs * self.lengths

    def constants(self, tail: Sequence[float] | np.ndarray) -> dict[str, float]:
        """Return the values of the unknowns, given the end of the weight vector."""
        values = {unknown_name(i): np.float64(weight) for i, weight in enumerate(tail)}
        return dict(zip(self.unknowns, map(float, self.unknown_formulas(values)), strict=True))

    def quantities(
        self, x: Any, derivatives: Sequence[Any], tail: Any, lib: Any = np
    ) -> dict[str, Any]:
        """Return every quantity at the points `x`, given the network's `derivatives` there."""
        values = {name: x[:, axis] for axis, name in enumerate(self.coordinates)}
        values |= dict(zip(map(derivative_name, self.derivatives), derivatives, strict=True))
        values |= {unknown_name(i): weight for i, weight in enumerate(tail)}
        zeros = lib.zeros_like(x[:, 0])
        results = self.formulas(values, lib)
        return {name: zeros + result for name, result in zip(self.names, results, strict=True)}

    def evaluate(
        self, network: Callable[[Tensor], Tensor], points: Tensor, tail: Any
    ) -> dict[str, Tensor]:
        """Return every quantity at points in the user's units, as differentiable tensors."""
        import torch

        from pinnsweep.problem.autograd import input_derivatives

        centre = points.new_tensor(self.bounds).mean(dim=1)
        inputs = (points - centre) / points.new_tensor(self.lengths)
        needed = any(any(orders) for _, orders in self.derivatives)
        with torch.set_grad_enabled(needed or torch.is_grad_enabled()):
            outputs = network(inputs.requires_grad_() if needed else inputs)
            derivative = input_derivatives(outputs.reshape(inputs.shape[0], self.outputs), inputs)
            derivatives = [derivative(each) for each in self.derivatives]
        return self.quantities(points, derivatives, torch.as_tensor(tail).to(points), torch)


def _listed(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else value


def _frozen(value: Any) -> Any:
    """Convert JSON's lists back to tuples, and its objects to tapes."""
    if isinstance(value, dict):
        return Tape.from_json(value)
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
