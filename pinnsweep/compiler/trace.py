"""Turns a module into a `Graph`, and checks numerically that the two agree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from pinnsweep.compiler.graph import Graph, Untraceable
from pinnsweep.compiler.interpreter import JetProgram
from pinnsweep.compiler.jets import Jet
from pinnsweep.compiler.trace_builder import Builder, Value
from pinnsweep.compiler.trace_record import call, record
from pinnsweep.compiler.trace_rules import FILLS, REARRANGEMENTS, RULES
from pinnsweep.nets.build import example_points, seeded
from pinnsweep.nets.network import clone
from pinnsweep.nets.source import explain

_TRACED_POINTS, _CHECKED_POINTS = 7, 5  # unequal, to expose a module that reads their number
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Trace:
    graph: Graph
    constants: dict[str, np.ndarray]

    def tensors(self, module: nn.Module) -> dict[str, np.ndarray]:
        """Return the module's untrained tensors and the constants that the graph reads."""
        stored = [*module.named_parameters(), *module.named_buffers()]
        fixed = {name: t.cpu().numpy() for name, t in stored if not t.requires_grad}
        named = {n.detail[0] if n.op == "linear" else n.detail for n in self.graph}
        return {name: array for name, array in (fixed | self.constants).items() if name in named}

    def matches(self, module: nn.Module) -> bool:
        """Return whether the graph gives the module's values and gradients on new points."""
        module, inputs = disturbed(module), self.graph[0].width
        x = example_points(_CHECKED_POINTS, inputs).requires_grad_()
        trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        with seeded(0), torch.enable_grad():
            tensors = {
                name: torch.from_numpy(t).double() for name, t in self.tensors(module).items()
            }
            stack = {name: tensor[None] for name, tensor in (tensors | trained).items()}
            program = JetProgram(self.graph, Jet.covering([], inputs))
            traced = program(stack, x[None])[0][0]
            mixture = torch.randn_like(traced)
            leaves = [x, *trained.values()]
            found, expected = (
                [y, *torch.autograd.grad((y * mixture).sum(), leaves, materialize_grads=True)]
                for y in (traced, module(x.clone()))
            )
        return all(_close(a.detach(), b.detach()) for a, b in zip(found, expected, strict=True))


def trace(module: nn.Module, inputs: int) -> Trace:
    """Return the module's graph in training mode, changing neither it nor any random state."""
    try:
        with seeded(0):
            result = _lower(
                record(clone(module).double().train(), example_points(_TRACED_POINTS, inputs))
            )
        agrees = result.matches(module)
    except Untraceable:
        raise
    except Exception as error:  # the module's own code ran on stand-ins for tensors
        raise Untraceable(f"tracing it failed with {explain(error)}") from error
    if not agrees:
        raise Untraceable(
            "its trace gives other numbers, as when a module updates a view in place, "
            "draws random numbers or defines its own gradient"
        )
    return result


def disturbed(module: nn.Module) -> nn.Module:
    """Return a float64 copy in training mode with perturbed weights, so no zero hides a branch."""
    copy, generator = clone(module).double().train(), torch.Generator().manual_seed(0)
    for parameter in copy.parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        parameter.data += parameter.requires_grad * 0.1 * noise / parameter.numel() ** 0.25
    return copy


def _close(found: Tensor, expected: Tensor) -> bool:
    size = float(expected.nan_to_num(0, 0, 0).abs().max()) if expected.numel() else 0.0
    return torch.allclose(found, expected, 0, _TOLERANCE * max(size, 1e-3), equal_nan=True)


def _lower(recorded: fx.Graph) -> Trace:
    builder = Builder(_TRACED_POINTS)
    values: dict[fx.Node, Any] = {}
    *steps, output = recorded.nodes
    for node in steps:
        example = node.meta["example"]
        builder.scope = node.meta["scope"]
        if node.op == "placeholder":
            values[node] = builder.input(example.shape[1])
        elif node.op != "get_attr":
            values[node] = _operation(builder, node, values)
        elif node.meta["stored"] and example.is_floating_point():
            values[node] = builder.stored(str(node.target), example.shape)
        else:
            values[node] = example
    graph = builder.finish(values[output.args[0]])
    return Trace(graph, builder.constants)


def _operation(builder: Builder, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
    called = node.target if isinstance(node.target, str) else node.target.__name__
    name = called.strip("_")
    if name in FILLS:
        return builder.constant(node.meta["example"])
    if name in REARRANGEMENTS and name == called:
        return _rearrange(builder, node, values)
    if name not in RULES:
        raise Untraceable(f"it uses '{called}', which has no kernel")
    args: Any = fx.node.map_arg(node.args, values.__getitem__)
    kwargs = fx.node.map_arg(node.kwargs, values.__getitem__)
    options = {key: value for key, value in kwargs.items() if key not in ("input", "inplace")}
    if "input" in kwargs:  # torch's name for a function's first argument
        args = (kwargs["input"], *args)
    try:
        labels = RULES[name](builder, *args, **options).labels
    except TypeError as error:
        raise Untraceable(f"it calls '{called}' with arguments that have no kernel") from error
    if name != called or kwargs.get("inplace"):
        args[0].labels = labels  # every name for the tensor sees the update
        return args[0]
    return Value(labels)


def _rearrange(builder: Builder, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
    def labels(value: Any) -> Any:
        if isinstance(value, Tensor) and value.is_floating_point():
            value = builder.constant(value)
        if isinstance(value, tuple):
            return tuple(map(labels, value))
        return value.labels if isinstance(value, Value) else value

    result = call(node, lambda argument: labels(values[argument]))
    return Value(result) if isinstance(result, Tensor) else tuple(map(Value, result))
