"""A basis for changes of a network's outputs: their derivatives by its own weights.

Unlike polynomials, it does not lose its resolution as coordinates are added.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from pinnsweep.nets.piecewise import Piecewise, Rescaled
from pinnsweep.problem.autograd import gradients, input_derivatives
from pinnsweep.problem.terms import Derivative
from pinnsweep.scoring.polynomials import LEVELS
from pinnsweep.scoring.specimen import Specimen

MOST_WEIGHTS = 1500  # in a larger network, only the smallest tensors of weights vary
NEGLIGIBLE = 1e-10  # a combination that is smaller than this share of the largest is rounding noise


class Tangents:
    """At most `most` singular functions of the outputs' Jacobian, the largest and smoothest first.

    `levels` counts those of each nested basis. Of several time windows, the first one's network is
    stretched over the whole span, since a basis with jumps would seem to leave the solution free.
    A module that `torch.vmap` cannot take raises RuntimeError.
    """

    def __init__(self, specimen: Specimen, network: nn.Module, most: int) -> None:
        if isinstance(network, Piecewise):
            first, *later = network.parts
            network = first.network if later and isinstance(first, Rescaled) else first
        self._network, self._weights = network, dict[str, Tensor]()
        for name, weights in sorted(network.named_parameters(), key=lambda pair: pair[1].numel()):
            if weights.numel() + sum(map(Tensor.numel, self._weights.values())) <= MOST_WEIGHTS:
                self._weights[name] = weights.detach()
        if not self._weights:
            raise RuntimeError("the network has no weights that could vary")
        problem = specimen.problem
        inputs = problem.validation.lowering.inputs(specimen.points)
        flat, ones = (0,) * inputs.shape[1], np.ones(len(inputs))
        each = (self._jacobian(inputs, {Derivative(k, flat): ones}) for k in range(problem.outputs))
        # The outputs share their hidden weights, but each gets its own functions.
        self._combinations = [_orthonormal(one, most // problem.outputs or 1) for one in each]
        ranks = np.concatenate([np.arange(c.shape[1]) / c.shape[1] for c in self._combinations])
        self._order = np.argsort(ranks, kind="stable")
        self.levels = sorted({int((ranks < ((i + 1) / LEVELS) ** 2).sum()) for i in range(LEVELS)})

    def __call__(self, inputs: np.ndarray, slopes: Mapping[Derivative, np.ndarray]) -> np.ndarray:
        """Return the sum of each slope times that derivative, as [points, functions]."""
        parts = [
            self._jacobian(inputs, own) @ combinations
            if (own := {d: slope for d, slope in slopes.items() if d.output == output})
            else np.zeros((len(inputs), combinations.shape[1]))
            for output, combinations in enumerate(self._combinations)
        ]
        return np.hstack(parts)[:, self._order]

    def _jacobian(self, inputs: np.ndarray, slopes: Mapping[Derivative, np.ndarray]) -> np.ndarray:
        """Give each point its own copy of the weights: one reverse pass then yields every row."""
        x = torch.tensor(inputs, requires_grad=True)
        copies = {k: w.expand(len(x), *w.shape).requires_grad_() for k, w in self._weights.items()}

        def alone(weights: dict[str, Tensor], point: Tensor) -> Tensor:
            return torch.func.functional_call(self._network, weights, point[None].clone())[0]

        derivative = input_derivatives(torch.vmap(alone)(copies, x), x)
        total = torch.stack([derivative(d) @ torch.tensor(s) for d, s in slopes.items()]).sum()
        rows = gradients(total, list(copies.values()))
        return torch.cat([each.reshape(len(x), -1) for each in rows], dim=1).numpy()


def _orthonormal(values: np.ndarray, most: int) -> np.ndarray:
    """Return the leading combinations of the columns whose root mean squares are 1."""
    _, sizes, right = np.linalg.svd(np.linalg.qr(values, mode="r"), full_matrices=False)
    kept = min(int((sizes > NEGLIGIBLE * sizes[0]).sum()), most)
    return right[:kept].T / sizes[:kept] * len(values) ** 0.5
