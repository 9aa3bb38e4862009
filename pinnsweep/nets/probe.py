"""Watches a module run, to tell what its units do and how its layers are joined.

Both watch torch's function calls, so they serve any module, traceable or not.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pinnsweep.nets.build import build, example_points, seeded
from pinnsweep.nets.names import ACTIVATIONS, Ports
from pinnsweep.settings.schema import NetSettings

_POINTS = 32
_DEAD_BELOW = 0.01  # a unit whose output ranges over less than this passes on next to nothing
_PRODUCTS = ("linear", "matmul", "mm", "addmm")


@cache
def layer_name(parameter: str) -> str:
    """Return a short name for the layer that owns a parameter, such as `hidden.0` or `output`."""
    *path, own = (part for part in parameter.split(".") if part != "body")
    if own not in ("weight", "bias", "direction", "scale") or not path:
        return ".".join([*path, own])
    inner = len(path) > 1 and path[-1] in ("linear", "norm", "activation")
    return ".".join(path[:-1] if inner else path)


def units(
    module: nn.Module, parameters: Sequence[dict[str, np.ndarray]], inputs: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each activated layer's `shares`, with a row for each set of parameters."""
    weights = {name: p for name, p in module.named_parameters() if name in parameters[0]}
    own, passes = [p.data for p in weights.values()], []
    try:
        for values in parameters:
            for name, p in weights.items():
                p.data = torch.from_numpy(values[name])
            with torch.enable_grad(), _Units(weights) as watcher:
                module(torch.tensor(few(inputs), dtype=own[0].dtype))
            passes.append(watcher.shares)
    finally:
        for p, data in zip(weights.values(), own, strict=True):
            p.data = data
    return {name: np.concatenate([found[name] for found in passes]) for name in passes[0]}


def few(inputs: np.ndarray) -> np.ndarray:
    return inputs[:: -(-len(inputs) // _POINTS)]


def shares(activation: str, z: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return each row's saturated share and dead share, given [rows, points, units] both sides.

    A unit is saturated at a point where the activation's slope is under 5% of its largest. A unit
    is dead if its output hardly changes from point to point.
    """
    low, high = ACTIVATIONS[activation].responsive
    found = (z < low) | (z > high), np.ptp(outputs, axis=1) < _DEAD_BELOW
    return np.array([[np.count_nonzero(one) / one.size for one in each] for each in found]).T


@lru_cache(maxsize=256)
def layers(net: NetSettings, ports: Ports) -> list[dict[str, Any]]:
    """Return each layer's `name`, `kind`, `width`, `weights`, and the names of its `inputs`."""
    with seeded(0):
        module, x = build(net, ports), example_points(3, ports.inputs).float()
        with torch.no_grad(), _Layers(module, x) as watcher:
            y = module(x)
    watcher.join(y)
    return list(watcher.layers.values())


def activation_of(called: str) -> str | None:
    return "maxout" if called == "maximum" else called if called in ACTIVATIONS else None


def _tensors(args: Any) -> Iterator[Tensor]:
    for arg in args:
        if isinstance(arg, Tensor):
            yield arg
        elif isinstance(arg, list | tuple):
            yield from _tensors(arg)


def unused(name: str, taken: dict[str, Any]) -> str:
    """Return the name, with a number added if it is taken."""
    free, number = name, 1
    while free in taken:
        free = f"{name} ({(number := number + 1)})"
    return free


class _Units(TorchFunctionMode):
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.matrices = {id(t): name for name, t in weights.items() if t.dim() == 2}
        self.latest = "input"
        self.shares: dict[str, np.ndarray] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        for arg in args:
            self.latest = self.matrices.get(id(arg), self.latest)
        activation = activation_of(func.__name__.rstrip("_"))
        if not (activation and args and args[0].requires_grad and args[0].dim() > 1):
            return func(*args, **(kwargs or {}))  # embeddings do not depend on the weights
        z = args[0].numpy(force=True).copy()  # an activation may work in place
        result = func(*args, **(kwargs or {}))
        name = unused(layer_name(self.latest), self.shares)
        self.shares[name] = shares(activation, z[None], result.numpy(force=True)[None])
        return result


class _Layers(TorchFunctionMode):
    """Follows which layers each tensor comes from. A product with trained weights is a new one."""

    def __init__(self, module: nn.Module, x: Tensor) -> None:
        super().__init__()
        self.uncounted = {p for p in module.parameters() if p.requires_grad}
        self.owners: dict[Tensor, str] = {p: name for name, p in module.named_parameters()}
        self.layers: dict[str, dict[str, Any]] = {}
        self.sources = {x: self._add("input", "input", x, [])}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        called = func.__name__.strip("_")
        operands = list(_tensors([args, list((kwargs or {}).values())]))
        flowing = [t for t in operands if t in self.sources]
        stored = [t for t in operands if t in self.owners]
        sources = list(dict.fromkeys(name for t in flowing for name in self.sources[t]))
        if called in _PRODUCTS and flowing and stored:
            name = layer_name(self.owners[max(stored, key=Tensor.dim)])
            sources = self._add(name, "linear", result, self.join(flowing[0]))
        elif activation_of(called) and [self.layers[name]["kind"] for name in sources] == [
            "linear"
        ]:
            self.layers[sources[0]] |= {"kind": activation_of(called), "width": result[0].numel()}
        for tensor in _tensors([result]):
            if flowing:
                self.sources[tensor] = sources
            elif stored:
                self.owners.setdefault(tensor, self.owners[stored[0]])
        if called != "get":  # reading a parameter's shape does not use it
            counted = self.uncounted.intersection(stored)
            self.uncounted -= counted
            next(reversed(self.layers.values()))["weights"] += sum(p.numel() for p in counted)
        return result

    def join(self, tensor: Tensor) -> list[str]:
        """Return the layer that a tensor comes from, adding a `join` layer if there are several."""
        if len(sources := self.sources.get(tensor, [])) > 1:
            self.sources[tensor] = sources = self._add("join", "join", tensor, sources)
        return sources

    def _add(self, name: str, kind: str, value: Tensor, inputs: list[str]) -> list[str]:
        name = unused(name, self.layers)
        width = value[0].numel()
        self.layers[name] = {
            "name": name,
            "kind": kind,
            "width": width,
            "weights": 0,
            "inputs": inputs,
        }
        return [name]
