"""Replays an objective's passes as CUDA graphs, since launching their kernels takes most time."""

from collections import Counter
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pinnsweep.backends.torch.devices import record_graph

EAGER_CALLS = 8  # a capture costs about this many eager calls, so they come first

Pass = Callable[[Sequence[Tensor]], Tensor]


class Replays:
    """Static copies of some inputs, and the CUDA graphs that were captured over them."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self._inputs, self._held = [tensor.clone() for tensor in inputs], list(inputs)
        self._calls = Counter[str]()
        self._graphs: dict[str, tuple[Callable[[], None] | None, list[Tensor]]] = {}

    def __call__(self, name: str, compute: Pass, inputs: Sequence[Tensor]) -> Tensor:
        """Return `compute(inputs)`. Any other tensor that it reads must keep its address."""
        self._calls[name] += 1
        if self._calls[name] <= EAGER_CALLS:
            return compute(inputs)
        for position, tensor in enumerate(inputs):
            if not tensor.is_set_to(self._held[position]):
                self._inputs[position].copy_(tensor)
                self._held[position] = tensor
        if name not in self._graphs:
            output = [torch.empty(0)]

            def step() -> None:
                output[0] = compute(self._inputs)

            self._graphs[name] = record_graph(step, self._inputs[0].device), output
        replay, output = self._graphs[name]
        if replay is None:
            return compute(inputs)
        replay()
        return output[0].clone()
