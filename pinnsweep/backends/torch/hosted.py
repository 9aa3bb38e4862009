"""A small run on a GPU, whose hooks are answered by the native engine on the host.

A hook's pass is a hundred kernels for one run alone, and a core has finished before they have been
launched. Optimisers give tensors and stacks take the steps, so both stay on the GPU.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinnsweep.backends.arrays import Array
from pinnsweep.backends.objective import Objective
from pinnsweep.backends.torch.stack import StackedObjective
from pinnsweep.problem.terms import Sample

HOST_WORK = 2e7  # weights times points, for which a core takes about as long as those launches
HOST_WEIGHTS = 10_000  # the most that keep to that on the few thousand points of a score


class HostedObjective(StackedObjective):
    """`host` is a native objective of the same network and terms."""

    def __init__(self, host: Objective, *others: Any, **options: Any) -> None:
        super().__init__(*others, **options)
        self._host, self._is_small = host, False

    def compile(self, *parts: str) -> None:
        self._host.compile(*(part for part in parts if part != "jacobian"))

    def load(self, samples: Sequence[Sample], draws: int = 1) -> None:
        super().load(samples, draws)
        points = sum(len(sample.inputs) for sample in samples) // draws
        self._is_small = points * self.layout.size <= HOST_WORK
        if self._is_small:
            self._host.load(samples, draws)
            self._host.weigh(self.term_weights)

    def weigh(self, terms: np.ndarray, points: Mapping[int, np.ndarray] | None = None) -> None:
        super().weigh(terms, points)
        if self._is_small:
            self._host.weigh(terms, points)

    def values(self, w: np.ndarray) -> list[np.ndarray]:
        self._host.draw = self.draw
        return self._host.values(w) if self._is_small else super().values(w)

    def loss_and_gradient(self, w: Array) -> tuple[float, Array]:
        self._host.draw = self.draw
        on_host = self._is_small and isinstance(w, np.ndarray)
        return self._host.loss_and_gradient(w) if on_host else super().loss_and_gradient(w)
