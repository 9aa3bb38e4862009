"""A stored run as a torch module in the problem's own units."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from pinnsweep.nets.build import seeded
from pinnsweep.nets.names import Ports, is_shipped
from pinnsweep.nets.piecewise import restored
from pinnsweep.nets.source import is_installed, load_target
from pinnsweep.problem.autograd import input_derivatives
from pinnsweep.problem.readout import Readout
from pinnsweep.problem.terms import Derivative
from pinnsweep.store.records import Record
from pinnsweep.support.digest import PACKAGE
from pinnsweep.support.errors import InputError
from pinnsweep.trained.find import find_trained
from pinnsweep.trained.grid import outside_warning

POINTS_AT_ONCE = 8192
_COMPARED_POINTS = 200
_TOLERANCE = 1e-6


class Solution(nn.Module):
    """Maps points `[n, coordinates]` to values `[n, fields]`, with scales and ansatz applied.

    It computes in the type of its weights, float64 unless converted, and answers in the type of
    the points.
    """

    tail: torch.Tensor

    def __init__(self, network: nn.Module, readout: Readout, tail: torch.Tensor) -> None:
        super().__init__()
        self.network, self.readout = network, readout
        self.coordinates = readout.coordinates
        self.fields = readout.names  # the columns of `forward`: fields, then defined quantities
        self.register_buffer("tail", tail)

    @property
    def unknowns(self) -> dict[str, float]:
        """Return the recovered constants of an inverse problem."""
        return self.readout.constants(self.tail.cpu().numpy())

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        if not isinstance(points, torch.Tensor):
            points = self.tail.new_tensor(points)
        if points.ndim != 2 or points.shape[1] != len(self.coordinates):
            raise InputError(
                f"Points have the shape {list(points.shape)}. Give one row for each point, with "
                f"the columns {', '.join(self.coordinates)}."
            )
        values = self.readout.evaluate(self.network, points.to(self.tail), self.tail)
        stacked = torch.stack([values[name] for name in self.fields], dim=1)
        return stacked.to(points.dtype) if points.is_floating_point() else stacked

    def extra_repr(self) -> str:
        return f"({', '.join(self.coordinates)}) -> ({', '.join(self.fields)})"


def fields_at(solution: Solution, x: np.ndarray) -> dict[str, np.ndarray]:
    """Return each of the solution's columns at the points."""
    values = np.empty((len(solution.fields), len(x)))
    with torch.no_grad():
        for rows in _chunks(x):
            values[:, rows] = solution(torch.from_numpy(x[rows])).detach().numpy().T
    return dict(zip(solution.fields, values, strict=True))


def derivatives_at(
    solution: Solution, x: np.ndarray, wanted: Mapping[str, Derivative]
) -> dict[str, np.ndarray]:
    """Return derivatives of the solution's columns by the coordinates, under the given names."""
    values = {name: np.empty(len(x)) for name in wanted}
    for rows in _chunks(x) if wanted else ():
        chunk = torch.tensor(x[rows], requires_grad=any(any(d.orders) for d in wanted.values()))
        derivative = input_derivatives(solution(chunk), chunk)
        for name, each in wanted.items():
            values[name][rows] = derivative(each).detach().numpy()
    return values


def _chunks(x: np.ndarray) -> Iterator[slice]:
    """Yield slices of rows. Results go into one array, as many small ones fragment the heap."""
    return (slice(start, start + POINTS_AT_ONCE) for start in range(0, len(x), POINTS_AT_ONCE))


def load(run: str | Path, outputs: str | Path = "outputs") -> Solution:
    """Return the trained network of a run, given its hash, its folder, its sweep or `best`.

    It warns when it is called on points outside the domain.
    """
    solution = rebuild(find_trained(run, outputs))
    solution.register_forward_hook(_warn_outside, with_kwargs=True)
    return solution


def _warn_outside(solution: Solution, args: Any, kwargs: dict[str, Any], _: object) -> None:
    if torch.jit.is_tracing() or torch.compiler.is_compiling():
        return
    points = args[0] if args else kwargs["points"]
    try:
        x = torch.as_tensor(points).detach().cpu().double().numpy()
    except RuntimeError:  # under torch.func's transforms, tensors have no values to look at
        return
    if warning := outside_warning(x, solution.readout):
        warnings.warn(warning, stacklevel=5)  # the caller, past torch's frames


def rebuild(record: Record) -> Solution:
    _require_network(record)
    artifacts = record.artifacts("state", "model", "solution")
    tail = torch.from_numpy(artifacts.state["unknowns"]).double()
    readout = Readout.from_json(artifacts.model["readout"])
    ports = Ports(len(readout.coordinates), readout.outputs, readout.periods, readout.reads)
    try:
        network = restored(record.settings, ports, artifacts.state, artifacts.model.get("pieces"))
    except RuntimeError:
        raise InputError(
            f"The weights of run {record.run} no longer fit {record.settings.net.target}. "
            "Restore that class as it was, or train the run again."
        ) from None
    solution = Solution(network, readout, tail).eval()
    if not is_shipped(record.settings.net.target) and not _reproduces(solution, artifacts.solution):
        raise InputError(
            f"{record.settings.net.target} no longer gives the values that run {record.run} "
            "stored. Restore that class as it was, or train the run again."
        )
    return solution


def _reproduces(solution: Solution, picture: dict[str, np.ndarray]) -> bool:
    """Return whether the module reproduces the stored values. Edited code may no longer."""
    points, stored = _stored_values(solution, picture)
    with torch.no_grad(), seeded(0):
        found, again = (solution(torch.from_numpy(points))[:, 0].numpy() for _ in range(2))
    is_noisy = not np.array_equal(found, again)  # a module may draw random numbers as it runs
    return is_noisy or np.allclose(found, stored, 0, _TOLERANCE * abs(stored).max(initial=0))


def _stored_values(
    solution: Solution, picture: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return some stored points and the first field's values there.

    A picture covers the first two coordinates, with any others at mid-range.
    """
    if "examples" in picture:
        return picture["examples"], picture["examples.values"]
    if "nodes" in picture:
        plane = picture["nodes"]
    else:
        axes = [picture[f"axis.{name}"] for name in picture["axes"]]
        plane = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    points = np.tile(np.mean(solution.readout.bounds, axis=1), (len(plane), 1))
    points[:, : plane.shape[1]] = plane
    stored = picture[f"field.{solution.fields[0]}"].ravel()
    shown = np.isfinite(stored)
    every = 1 + shown.sum() // _COMPARED_POINTS
    return points[shown][::every], stored[shown][::every]


def _require_network(record: Record) -> None:
    """Refuse a target that is not a network, such as `subprocess.run` in an untrusted record."""
    target = load_target(record.settings.net.target)
    if isinstance(target, type) and issubclass(target, nn.Module):
        return
    file = getattr(sys.modules.get(getattr(target, "__module__", "")), "__file__", None)
    if not file or is_installed(Path(file)) or Path(file).is_relative_to(PACKAGE):
        raise InputError(
            f"Run {record.run} names {record.settings.net.target} as its network, which is not a "
            "torch.nn.Module, nor a function in a file of your own. It is not loaded."
        )
