"""The autograd objective against finite differences, and its dropout."""

import numpy as np
import pytest
import torch
from torch import nn

from pinnsweep.backends.torch.devices import matmul_precision
from pinnsweep.backends.torch.objective import TorchObjective
from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.names import Ports
from pinnsweep.settings.schema import NetSettings


class Awkward(nn.Module):
    """Its branch on a value is beyond `vmap`, its closure beyond `deepcopy`."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(2, 3), nn.Linear(3, 2)
        self.a, self.unused = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(2))
        self.wave = lambda z: torch.sin(self.a * z)

    def forward(self, x):
        x *= 2
        return self.last(self.wave(self.first(x))) if x.isfinite().all() else x


def mlp(**choices):
    with seeded(0):
        return build(NetSettings(width=3, depth=1, **choices), Ports(2, 2))


def differences(f, w, h=1e-6):
    return np.stack([(f(w + step) - f(w - step)) / (2 * h) for step in h * np.eye(len(w))], -1)


@pytest.mark.parametrize(
    ("make", "noise"),
    [
        (mlp, None),
        (Awkward, None),
        (lambda: mlp(layer_norm=True), None),
        (lambda: mlp(dropout=0.3), 5),
    ],
    ids=["mlp", "awkward", "layer_norm", "dropout"],
)
def test_gradient_and_jacobian_match_finite_differences(make, noise, bench, close):
    with seeded(0):
        case = bench(make())
    objective = case.objective(TorchObjective, case.module, noise=noise)
    objective.block = 4
    objective.weigh([2.0, 0.5, 3.0], {1: np.linspace(0, 2, 11)})
    expected, residuals = differences(objective.residuals, case.w), objective.residuals(case.w)
    loss, gradient = objective.loss_and_gradient(case.w)
    close(loss, residuals @ residuals)
    close(gradient, 2 * residuals @ expected, 1e-6)
    close(objective.jacobian(case.w), expected, 1e-6)


@pytest.mark.parametrize("dropout", [0.0, 0.4])
def test_derivatives_are_those_of_the_values_under_one_mask(dropout, bench, close):
    case = bench(mlp(dropout=dropout))
    objective = case.objective(TorchObjective, case.module, noise=1)
    inputs, columns = case.samples[0]
    h = 1e-4

    def outputs(dx, dy):
        with objective._at(case.w):
            return (
                objective.module(torch.from_numpy(inputs + h * np.array([dx, dy])))
                .detach()
                .numpy()
                .T
            )

    (left, _), (u, v), (right, _) = (outputs(dx, 0) for dx in (-1, 0, 1))
    v_xy = sum(a * b * outputs(a, b)[1] for a in (-1, 1) for b in (-1, 1)) / (4 * h * h)
    first = (left - 2 * u + right) / h**2 + 0.7 * u * (right - left) / (2 * h) - columns[:, 0]
    close(objective.values(case.w)[:2], np.array([first, v_xy + v]), 1e-6)


def test_a_mask_depends_on_the_seed_and_the_step_alone(bench):
    case = bench(mlp(dropout=0.5))

    def loss(noise, step):
        objective = case.objective(TorchObjective, case.module, noise=noise)
        objective.step = step
        return objective.loss(case.w)

    first = loss(0, 7)
    torch.rand(3)
    stream = torch.get_rng_state()
    assert loss(0, 7) == first
    assert len({first, loss(0, 8), loss(7, 0), loss(None, 7)}) == 4
    assert loss(None, 7) == loss(None, 8)
    assert torch.equal(stream, torch.get_rng_state())


@pytest.mark.parametrize(("tf32", "precision"), [(False, "ieee"), (True, "tf32")])
def test_tf32_is_on_only_while_asked_for(tf32, precision):
    before = torch.backends.cuda.matmul.fp32_precision
    with matmul_precision(tf32):
        assert torch.backends.cuda.matmul.fp32_precision == precision
        assert not torch.backends.cudnn.enabled
    assert torch.backends.cuda.matmul.fp32_precision == before
    assert torch.backends.cudnn.enabled
