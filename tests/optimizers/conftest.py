"""Least-squares objectives with known minima, differentiated by autograd."""

import numpy as np
import pytest
import torch

from pinnsweep.backends.objective import Layout, Objective


class Toy(Objective):
    """The sum of the squares of `function(w)`. The weights are a matrix, then one unknown."""

    def __init__(self, function, rows, columns, dtype="float64"):
        size = rows * columns
        super().__init__(Layout({"m": (rows, columns)}, {"m": slice(size)}, size, 1), [], dtype)
        self.function = function

    def values(self, w):
        return [self.function(torch.from_numpy(w)).numpy()]

    def residuals(self, w):
        return self.values(w)[0]

    def loss(self, w):
        return float(np.sum(self.residuals(w) ** 2))

    def loss_and_gradient(self, w):
        w = torch.tensor(w, requires_grad=True)
        loss = self.function(w).square().sum()
        return loss.item(), torch.autograd.grad(loss, w)[0].numpy()

    def jacobian(self, w):
        function, w = self.function, torch.from_numpy(w)
        return torch.autograd.functional.jacobian(function, w, vectorize=True).numpy()


@pytest.fixture
def toy():
    return Toy


@pytest.fixture
def rosenbrock():
    """Seven variables, with the minimum 0 where all are 1."""
    return Toy(lambda w: torch.cat([10 * (w[1:] - w[:-1] ** 2), 1 - w[:-1]]), 2, 3)


@pytest.fixture
def start():
    return np.linspace(0.1, 0.5, 7)
