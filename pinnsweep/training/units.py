"""Probes the units of one of our own networks for many weights in one pass through its graph."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pinnsweep.backends.objective import Layout
from pinnsweep.compiler.graph import Graph, Node
from pinnsweep.compiler.interpreter import Columns, JetProgram
from pinnsweep.compiler.jets import Jet
from pinnsweep.compiler.trace import Trace
from pinnsweep.nets import probe


def traced_units(
    trace: Trace, layout: Layout, weights: np.ndarray, inputs: np.ndarray
) -> dict[str, np.ndarray]:
    """Return what `probe.units` does, for each row of weights."""
    rows = len(weights)
    arrays = {name: np.array([one] * rows, weights.dtype) for name, one in trace.constants.items()}
    arrays |= {name: weights[:, part] for name, part in layout.slices.items()}
    x = np.array([probe.few(inputs)] * rows, weights.dtype)
    program = _Watched(trace.graph, layout)
    program({name: torch.from_numpy(array) for name, array in arrays.items()}, torch.from_numpy(x))
    return program.shares


class _Watched(JetProgram):
    def __init__(self, graph: Graph, layout: Layout) -> None:
        super().__init__(graph, Jet.covering([], graph[0].width))
        self.shares: dict[str, np.ndarray] = {}
        self._trained = layout.slices
        self._layer = ""  # embeddings come before the first

    def linear(self, node: Node, columns: Columns, stored: Tensor, points: int) -> Columns:
        if node.detail[0] in self._trained:  # a mean is a product with a constant
            self._layer = probe.layer_name(node.detail[0])
        return super().linear(node, columns, stored, points)

    def _elementwise(self, node: Node, args: Sequence[Columns], like: Tensor) -> Columns:
        result = super()._elementwise(node, args, like)
        if self._layer and node.op == "apply" and (name := probe.activation_of(node.detail)):
            if name == "leaky_relu" and isinstance(args[-1][0], Tensor):
                name = "prelu"
            found = probe.shares(name, args[0][0].numpy(), result[0].numpy())
            self.shares[probe.unused(self._layer, self.shares)] = found
        return result
