"""An objective for small GPU runs, which evaluates what hooks ask for on the host.

For one run alone, a pass launches about a hundred kernels, and the native engine finishes before
they have been launched. Optimiser steps and stacks stay on the GPU.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinnsweep.backends.arrays import Array
from pinnsweep.backends.objective import Objective
from pinnsweep.backends.torch.stack import StackedObjective
from pinnsweep.problem.terms import Sample

HOST_WORK = 2e7  # weights times points; up to this, a core is faster than the launches
HOST_WEIGHTS = 10_000  # the most weights for which that holds on the points of a score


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
