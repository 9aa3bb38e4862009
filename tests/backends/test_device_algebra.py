"""Optimisers on torch tensors, against the same optimisers on the native engine's arrays."""

from contextlib import contextmanager

import numpy as np
import pytest
import sympy
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from pinnsweep.backends.arrays import to_host
from pinnsweep.backends.cpu.objective import NativeObjective
from pinnsweep.backends.objective import AdamCall, AdamSteps
from pinnsweep.backends.torch import replay, traced
from pinnsweep.backends.torch.objective import TorchObjective
from pinnsweep.backends.torch.stack import StackedObjective, TorchStack
from pinnsweep.compiler.trace import trace
from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.names import Ports
from pinnsweep.optimizers import damped
from pinnsweep.optimizers.algebra import device as device_algebra
from pinnsweep.optimizers.damped import DampedSystem
from pinnsweep.optimizers.names import OPTIMIZERS, check, create, optimizer_class
from pinnsweep.problem.terms import Derivative, Group, Term
from pinnsweep.settings.schema import NetSettings, Stage

on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


class Tangled(nn.Module):
    """Has a layer that is used twice, a transposed matrix, a frozen layer and a trained slope."""

    def __init__(self):
        super().__init__()
        self.first, self.twice = nn.Linear(2, 4), nn.Linear(4, 4)
        self.frozen = nn.Linear(4, 4).requires_grad_(False)
        self.slope, self.last = nn.Parameter(torch.ones(1)), nn.Parameter(torch.randn(6, 2))

    def forward(self, x):
        h = torch.tanh(self.twice(torch.sin(self.slope * self.first(x))))
        return torch.cat([torch.tanh(self.frozen(self.twice(h))), x], dim=1) @ self.last


def shipped(**choices):
    return build(NetSettings(width=4, depth=2, **choices), Ports(2, 2))


def with_jets(case, device):
    return case.objective(StackedObjective, trace(case.module, 2), case.module, device=device)


@contextmanager
def only_scalars_cross(monkeypatch):
    """Fail at any copy between NumPy and torch. A CPU tensor would allow them silently."""

    class Customs(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            assert func.__name__ not in ("numpy", "__array__", "cpu", "tolist", "tensor"), func
            assert not any(isinstance(a, np.ndarray) and a.ndim for a in args), func
            return func(*args, **(kwargs or {}))

    with monkeypatch.context() as patch, Customs():
        patch.delattr(torch, "from_numpy")
        yield


@on_each_device
@pytest.mark.parametrize("module", [Tangled, lambda: shipped(embedding="fourier")])
def test_forward_derivatives_give_autograds_jacobian(module, device, bench, close, monkeypatch):
    monkeypatch.setattr(traced, "_JACOBIAN_NUMBERS", dict.fromkeys([True, False], 9000))
    with seeded(0):
        case = bench(module())
    objective, plain = with_jets(case, device), case.objective(TorchObjective, case.module)
    w = objective.place(case.w)
    for weights in ([1.0, 1.0, 1.0], [3.0, 0.5, 2.0]):
        for one in (objective, plain):
            one.weigh(weights, {0: np.linspace(0, 2, 11)})
        close(to_host(objective.jacobian(w)), plain.jacobian(case.w))
        close(to_host(objective.residuals(w)), plain.residuals(case.w))
        close(to_host(objective.loss_and_gradient(w)[1]), plain.loss_and_gradient(case.w)[1])


@on_each_device
def test_a_laplacian_takes_one_column(device, bench, close):
    u, u_xx, u_yy, f, k = sympy.symbols("u u_xx u_yy f k")
    orders = {u: (0, 0), u_xx: (2, 0), u_yy: (0, 2)}
    term = Term("wave", "equation", k * (2 * u_xx - 3 * u_yy) + u - f, 1.0)
    with seeded(0):
        case = bench(shipped(), counts=(11,))
    derivatives = {symbol: Derivative(0, one) for symbol, one in orders.items()}
    case.groups = (Group("inside", (term,), derivatives, (f,), (k,)),)
    objective, plain = with_jets(case, device), case.objective(TorchObjective, case.module)
    assert len(objective.programs[0].jet.columns) == 4
    close(objective.jacobian(case.w), plain.jacobian(case.w))
    loss, gradient = plain.loss_and_gradient(case.w)
    mean, steps = np.zeros_like(case.w), AdamSteps(0, np.ones(1), np.zeros(1, int))
    calls = [AdamCall(objective, case.w, mean, mean.copy(), steps)]
    close(TorchStack(calls).adam(calls)[0], [loss])
    close(mean, 0.1 * gradient)


@on_each_device
@pytest.mark.parametrize("counts", [(11, 3), (30, 9)])
@pytest.mark.parametrize("name", [n for n in OPTIMIZERS if not optimizer_class(n).stacks])
def test_steps_on_tensors_follow_the_native_engine(name, counts, device, bench, close, monkeypatch):
    with seeded(0):
        case = bench(shipped(), counts=counts)
    graph = trace(case.module, 2)
    native = case.objective(NativeObjective, graph.graph, graph.tensors(case.module))
    objective = with_jets(case, device)
    options = {"lbfgs": {"history": 3}, "soap": {"refresh": 2}}.get(name, {})
    optimizer = create(check(Stage(name, lr=0.01, clip=5.0, weight_decay=0.1, options=options)))

    def losses(objective, w):
        state = optimizer.init(objective.layout, w)
        found = [optimizer.step(objective, w, state, done) for done in range(5)]
        assert all(type(a) is type(w) and a.device == w.device for a in state.values() if a.ndim)
        return found

    w = objective.place(case.w)
    objective.residuals(w)  # the points' shares cross once
    with only_scalars_cross(monkeypatch):
        found = losses(objective, w)
    np.testing.assert_allclose(found, losses(native, case.w), rtol=1e-6)
    close(to_host(w), case.w, 1e-6)


@on_each_device
def test_an_optimisers_passes_are_replayed_and_follow_new_points_and_weights(
    device, bench, close, monkeypatch
):
    captured, record = [], replay.record_graph

    def recording(step, device):
        """On a CPU, the replay calls the step again, which sees the same buffers as a graph."""
        step()
        captured.append(record(step, device) or step)
        assert (captured[-1] is step) == (device.type == "cpu")
        return captured[-1]

    monkeypatch.setattr(replay, "record_graph", recording)
    monkeypatch.setattr(replay, "EAGER_CALLS", 1)
    with seeded(0):
        case, other = (bench(shipped(), draws=2, seed=seed) for seed in range(2))
    objective, plain = with_jets(case, device), case.objective(TorchObjective, case.module)
    changes = [
        lambda one: None,
        lambda one: None,
        lambda one: setattr(one, "draw", 1),
        lambda one: one.weigh([3.0, 0.5, 2.0]),
        lambda one: one.load(other.samples, 2),
        lambda one: one.load(other.samples, 1),
    ]
    found, expected = [], []
    for number, change in enumerate(changes):
        for one, results in ((objective, found), (plain, expected)):
            change(one)
            w = one.place(case.w + 0.01 * number)
            results += [one.residuals(w), one.jacobian(w), one.loss_and_gradient(w)[1]]
    assert len(captured) == 3
    for ours, theirs in zip(found, expected, strict=True):
        close(to_host(ours), theirs)


def test_no_pass_that_is_captured_waits_for_the_device(bench):
    objective = with_jets(bench(shipped()), "meta")  # where reading any value raises
    for name in ("_values", "_unweighted_jacobian", "_gradient_and_loss"):
        assert getattr(objective, name)(objective._inputs()).is_meta


def test_the_check_for_crossings_sees_them(bench, monkeypatch):
    case = bench(shipped())
    objective = with_jets(case, "cpu")
    w = objective.place(case.w)
    for cross in (lambda: to_host(w), lambda: objective.tensor(case.w), lambda: np.sqrt(w)):
        with pytest.raises((AssertionError, AttributeError)), only_scalars_cross(monkeypatch):
            cross()


@on_each_device
@pytest.mark.parametrize("damping", [1e-3, 1e-9, 1e-20])  # in float32, float64 and by QR
@pytest.mark.parametrize("shape", [(40, 90), (90, 40), (1, 5), (5, 1)])
def test_the_damped_solution_is_the_svds(shape, damping, device, monkeypatch):
    monkeypatch.setattr(device_algebra, "GRAM_STRIP", 16)
    monkeypatch.setattr(damped, "SINGLE_SIDE", 10)
    generator = np.random.default_rng(3)
    left, _, right = np.linalg.svd(generator.normal(size=shape), full_matrices=False)
    singular = np.logspace(0, -12, len(right))
    r = left @ (singular * generator.normal(size=len(right)))
    expected = -right.T @ (singular / (singular**2 + damping) * (left.T @ r))
    system = DampedSystem(torch.tensor(left * singular @ right, device=device))
    found = system.solver(damping)(torch.tensor(r, device=device))
    np.testing.assert_allclose(to_host(found), expected, atol=1e-5)
