"""The standard deviation of a stored run's values, if it has `uncertainty=laplace`."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from pinnsweep.scoring.band import deviations_of
from pinnsweep.store.records import Record
from pinnsweep.store.result import MODES
from pinnsweep.trained.solution import Solution, rebuild


def posterior_deviations(
    record: Record, evaluate: Callable[[Solution], Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Return the standard deviation of each array from `evaluate`, or {} without a posterior."""
    if (modes := record.artifacts("state").state.get(MODES)) is None:
        return {}
    solution = rebuild(record)
    trained = [*(p for p in solution.network.parameters() if p.requires_grad), solution.tail]
    solution.requires_grad_(False)

    def values(w: np.ndarray) -> Mapping[str, np.ndarray]:
        vector_to_parameters(torch.from_numpy(w), trained)
        return evaluate(solution)

    w = parameters_to_vector(trained).numpy().copy()
    return deviations_of(values, w, modes, record.settings.net.is_local)
