"""Evaluates any weights of one network on points that it does not train on."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from pinnsweep.backends.objective import Objective
from pinnsweep.problem.terms import Group, Sample
from pinnsweep.problem.validation import Validation


class Evaluation:
    """It holds nothing of a run, so runs whose networks differ only in weights can share one.

    `objective` makes an objective for scoring these groups in this precision.
    """

    def __init__(
        self, objective: Callable[[Sequence[Group], str], Objective], validation: Validation
    ) -> None:
        self._objective, self._validation = objective, validation
        # Each objective keeps its points loaded, so there is one for each precision and number.
        self._probes: dict[tuple[str, int], tuple[Objective, np.ndarray]] = {}

    @cached_property
    def fresh(self) -> Objective:
        """Return the problem's objective on fresh points and held-out rows, in float64."""
        objective = self._objective([one.group for one in self._validation.bundles], "float64")
        objective.load(self._validation.fresh)
        return objective

    def probe(self, sample: Sample, dtype: str = "float64") -> Objective:
        """Return an objective whose values are the derivatives that the readout needs there."""
        key = dtype, len(sample.inputs)
        objective, loaded = self._probes.get(key, (None, ()))
        objective = objective or self._objective([self._validation.probe], dtype)
        if not np.array_equal(sample.inputs, loaded):
            objective.load([sample])
            self._probes[key] = objective, sample.inputs
        return objective
