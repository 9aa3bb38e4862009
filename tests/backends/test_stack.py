"""A stack's Adam steps against `torch.optim` on autograd, and what a CUDA graph needs of them."""

import gc
import weakref
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pinnsweep.backends.objective import AdamCall, AdamSteps
from pinnsweep.backends.torch import devices
from pinnsweep.backends.torch.devices import random_stream, record_graph
from pinnsweep.backends.torch.objective import TorchObjective
from pinnsweep.backends.torch.stack import StackedObjective, TorchStack
from pinnsweep.compiler.trace import trace
from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.names import Ports
from pinnsweep.settings.schema import NetSettings
from pinnsweep.support.errors import CaptureFailed

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def member(bench):
    def make(seed, rate, steps=6, device="cpu", activation="tanh", **recipe):
        net = NetSettings(width=5, depth=2, embedding="fourier", activation=activation)
        with seeded(seed):
            case = bench(build(net, Ports(2, 2, ((1, 2.0),))), draws=3, seed=seed)
        objective = case.objective(
            StackedObjective, trace(case.module, 2), case.module, device=device
        )
        objective.block = 8
        objective.weigh([1.0 + seed, 0.5, 2.0], {0: np.linspace(0, 1 + seed, 11)})
        schedule = AdamSteps(0, np.full(steps, rate), (np.arange(steps) // 2 + seed) % 3, **recipe)
        return AdamCall(objective, case.w, np.zeros_like(case.w), np.zeros_like(case.w), schedule)

    return make


def with_torch_optim(objective, w, steps):
    weights, unknown = (torch.tensor(part, requires_grad=True) for part in (w[:-1], w[-1:]))
    groups = [{"params": [weights], "weight_decay": steps.weight_decay}, {"params": [unknown]}]
    optimizer = torch.optim.Adam(groups, lr=steps.rates[0], decoupled_weight_decay=steps.decoupled)
    losses = []
    for objective.draw in steps.draws:
        w = torch.cat([weights, unknown]).detach().numpy()
        with patch.object(StackedObjective, "_evaluate", TorchObjective._evaluate):
            loss, gradient = objective.loss_and_gradient(w)
        gradient *= min(1, (steps.clip or np.inf) / np.linalg.norm(gradient))
        weights.grad, unknown.grad = torch.tensor(gradient[:-1]), torch.tensor(gradient[-1:])
        optimizer.step()
        losses.append(loss)
    return np.array(losses), torch.cat([weights, unknown]).detach().numpy()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "recipe", [{}, {"clip": 0.1, "weight_decay": 0.1}, {"weight_decay": 0.1, "decoupled": True}]
)
def test_each_run_follows_torch_optim_on_autograd(recipe, device, member, close):
    plans = [(0, 0.01, 6), (1, 0.03, 4), (2, 0.001, 6)]
    requests = [member(*plan, device=device, **recipe) for plan in plans]
    expected = [with_torch_optim(r.objective, r.w, r.steps) for r in requests]
    found = TorchStack(requests).adam(requests)
    for request, losses, reference in zip(requests, found, expected, strict=True):
        close(losses, reference[0])
        close(request.w, reference[1], 1e-9)


@pytest.mark.parametrize("device", DEVICES)
def test_a_diverged_run_stops_and_changes_no_bit_of_the_others(device, member):
    outcomes = []
    for rate in (0.01, 1e200):
        requests = [member(seed, r, device=device) for seed, r in enumerate([0.01, rate, 0.02])]
        outcomes.append((TorchStack(requests).adam(requests), [request.w for request in requests]))
    (calm_losses, calm), (losses, weights) = outcomes
    assert list(np.isfinite(losses[1])) == [True, False]
    assert np.isfinite(weights[1]).all()
    for run in (0, 2):
        assert np.array_equal(losses[run], calm_losses[run])
        assert np.array_equal(weights[run], calm[run])


class OnlyMeta(TorchFunctionMode):
    """Also catches what `meta` lets pass but a CUDA graph does not: host scalars and indices."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        tensors = [t for t in (*args, result) if isinstance(t, torch.Tensor)]
        assert all(t.is_meta for t in tensors), func
        if func is torch.Tensor.__getitem__ and isinstance(args[1], tuple):
            assert not any(isinstance(index, list | tuple) for index in args[1])
        return result


class OnlyMetaKernels(TorchDispatchMode):
    """Sees the backward pass too, and the copies that torch makes on its own."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        tensors = [t for t in tree_leaves((args, kwargs, result)) if isinstance(t, torch.Tensor)]
        assert all(t.is_meta for t in tensors), func
        return result


@pytest.mark.parametrize("activation", ["selu", "maxout"])
def test_no_step_touches_the_host(activation, member):
    recipe = {"device": "meta", "activation": activation, "clip": 1.0, "weight_decay": 0.1}
    requests = [member(seed, 0.01, 1, **recipe) for seed in range(2)]
    stack = TorchStack(requests)
    assert stack.advance(requests).is_meta  # reading a value back would have raised
    with OnlyMeta(), OnlyMetaKernels():
        stack._step()


def test_a_step_is_idle_until_runs_are_loaded_and_keeps_its_buffers(member):
    """Capture warms up on empty buffers, and a replay sees only those that it recorded."""
    requests = [member(0, 0.01)]
    stack = TorchStack(requests)

    def addresses():
        lists = [stack.state, stack.shares, stack.fixed.values(), *stack.points]
        lists.append([stack.controls, stack.loss, stack.healthy, stack.decay])
        return [tensor.data_ptr() for tensors in lists for tensor in tensors]

    before = addresses()
    stack._step()
    assert not any(tensor.any() for tensor in stack.state)
    stack.adam(requests)
    assert addresses() == before


def test_a_recorded_step_serves_fewer_runs_without_another_capture(member, close):
    stack = TorchStack([member(seed, 0.01) for seed in range(3)])
    fewer, expected = ([member(4, 0.02), member(5, 0.01, 3)] for _ in range(2))
    assert not stack.fits(fewer)
    stack._replay = stack._step
    assert [stack.fits(requests) for requests in (fewer[:1], fewer, fewer * 2)] == [0, 1, 0]
    for found, losses in zip(stack.adam(fewer), TorchStack(expected).adam(expected), strict=True):
        close(found, losses)
    for found, request in zip(fewer, expected, strict=True):
        close(found.w, request.w)


def test_noise_drawn_on_the_cpu_follows_the_key_on_a_gpu_too(monkeypatch):
    monkeypatch.setattr(torch.cuda, "default_generators", (torch.Generator(),))
    before, draws = torch.get_rng_state(), []
    for key in (1, 1, 2):
        with random_stream(torch.device("cuda:0"), (key,)):
            draws.append(float(torch.rand(())))
    assert draws[0] == draws[1] != draws[2]
    assert torch.equal(before, torch.get_rng_state())


def test_a_stack_is_sized_by_the_memory_of_its_device(member, monkeypatch):
    objective, capacities = member(0, 0.01, device="meta").objective, []
    for gigabytes in (1e-9, 8, 80):
        properties = Mock(return_value=Mock(total_memory=gigabytes * 1e9))
        monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
        capacities.append(objective.capacity())
    assert capacities[0] == 1
    assert capacities[2] == pytest.approx(10 * capacities[1], rel=1e-3)


@pytest.fixture
def capture(monkeypatch):
    """Stands in for torch's CUDA calls. `failure` is what capture raises."""
    state = Mock(failure=None)

    @contextmanager
    def graph(recorded, stream):
        yield
        if state.failure:
            raise state.failure

    for name in ("current_stream", "Stream"):
        monkeypatch.setattr(torch.cuda, name, Mock())
    for name in ("device", "stream"):
        monkeypatch.setattr(torch.cuda, name, nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: state.graph)
    monkeypatch.setattr(torch.cuda, "graph", graph)
    return state


def test_failed_capture_is_raised_and_a_process_told_so_does_not_try(capture, monkeypatch):
    assert record_graph(Mock(), torch.device("cuda")) == capture.graph.replay
    capture.failure = RuntimeError("operation not permitted when stream is capturing\nMore")
    with pytest.raises(CaptureFailed, match=r"when stream is capturing$"):
        record_graph(Mock(), torch.device("cuda"))
    monkeypatch.setattr(devices, "_capturing", True)  # to be restored afterwards
    devices.run_eagerly()
    assert record_graph(step := Mock(), torch.device("cuda")) is None
    assert not step.called


def test_no_dead_graph_is_left_to_be_freed_in_mid_capture(capture):
    run = Mock()
    run.cycle, seen = run, []
    gc.collect()  # which makes it old, so that no automatic collection comes first
    dead = weakref.ref(run)
    del run
    record_graph(lambda: seen.append(dead()), torch.device("cuda"))
    assert seen == [None] * 4


def test_memory_running_out_in_capture_is_left_to_the_caller(capture):
    capture.failure = torch.OutOfMemoryError("CUDA out of memory")
    with pytest.raises(torch.OutOfMemoryError):
        record_graph(Mock(), torch.device("cuda"))


@pytest.mark.gpu
def test_the_step_is_really_captured(member):
    assert TorchStack([member(0, 0.01, device="cuda")])._replay is not None
