"""Whole runs in a stack, against the same runs alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pinnsweep.backends import choose
from pinnsweep.backends.cuda import driver
from pinnsweep.backends.objective import Objective
from pinnsweep.backends.torch import hosted
from pinnsweep.backends.torch.objective import TorchObjective
from pinnsweep.backends.torch.stack import StackedObjective, TorchStack
from pinnsweep.backends.torch.traced import TracedObjective
from pinnsweep.backends.traits import Card
from pinnsweep.runner.schedule import stack_key
from pinnsweep.settings.schema import NetSettings, Settings, Stage
from pinnsweep.training import pinn
from pinnsweep.training.checkpoint import Checkpoint, Interrupted
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import train
from pinnsweep.training.stack import train_stack

HEAT = {
    "domain": {"x": [-1, 1], "t": [0, 1]},
    "equations": {"heat": "u_t = u_xx/10"},
    "conditions": {"ends": "u = 0 on boundary", "start": "u = sin(pi*x) at t = 0"},
    "exact": {"u": "sin(pi*x)*exp(-pi^2*t/10)"},
}
NET = NetSettings(width=5, depth=1)


def settings(seed=0, lr=0.01, **choices):
    defaults = {"net": NET, "dtype": "float64", "engine": "torch", "device": "cpu"}
    stages = (Stage(steps=12, lr=lr, schedule="cosine"),)
    run = Settings("heat", HEAT, seed=seed, stages=stages, points=33, boundary_points=5)
    return resolve(replace(run, **defaults | choices), [Card()]).settings


def stacked(runs, checkpoints=None):
    return [outcome for _, *outcome in sorted(train_stack(runs, checkpoints), key=lambda o: o[0])]


def assert_same(found, expected):
    assert (found[0].status, found[0].steps) == (expected[0].status, expected[0].steps)
    np.testing.assert_allclose(found[1].history["loss"], expected[1].history["loss"], rtol=1e-9)
    for name, values in expected[1].state.items():
        np.testing.assert_allclose(found[1].state[name], values, rtol=1e-9)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_each_run_follows_its_trajectory_under_plain_autograd(device, monkeypatch):
    choices = {"resample": 5, "sampler": "random", "balance": "annealing", "causal": 1.0}
    runs = [settings(*run, device=device, **choices) for run in [(0, 0.01), (1, 0.01), (1, 0.03)]]
    together = stacked(runs)
    assert [result.stack for result, _ in together] == [3, 3, 3]
    monkeypatch.setattr(StackedObjective, "adam", Objective.adam)
    monkeypatch.setattr(StackedObjective, "_evaluate", TorchObjective._evaluate)
    monkeypatch.setattr(StackedObjective, "nested_autograd", True)
    for run, found in zip(runs, together, strict=True):
        assert_same(found, train(replace(run, device="cpu")))


@pytest.mark.parametrize(("embedding", "count"), [("none", 1), ("fourier", 3)])
def test_runs_share_their_scoring_only_if_they_differ_in_nothing_but_weights(embedding, count):
    runs = [settings(seed, net=replace(NET, embedding=embedding)) for seed in range(3)]
    models = [pinn.Pinn(run) for run in runs]
    assert len({model._evaluation for model in models}) == count
    del models
    for (result, artifacts), run in zip(stacked(runs), runs, strict=True):
        alone, own = train(run)
        assert (result.rel_l2, result.residual) == pytest.approx((alone.rel_l2, alone.residual))
        np.testing.assert_allclose(artifacts.history["rel_l2"], own.history["rel_l2"], rtol=1e-9)


def test_a_run_that_diverges_leaves_and_the_others_go_on():
    runs = [settings(0), settings(1, lr=1e200), settings(2)]
    first, (diverged, _), last = stacked(runs)
    assert (diverged.status, diverged.steps) == ("diverged", 1)
    assert_same(first, train(runs[0]))
    assert_same(last, train(runs[2]))


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA"), RuntimeError("DefaultCPUAllocator: can't allocate memory")],
)
def test_running_out_of_memory_halves_the_stack(error, monkeypatch, capsys):
    advance, room = TorchStack.advance, 2

    def cramped(stack, requests):
        losses = advance(stack, requests)  # fail late, when the steps have been taken
        if len(requests) > room:
            raise error
        return losses

    monkeypatch.setattr(TorchStack, "advance", cramped)
    runs = [settings(seed) for seed in range(5)]
    together = stacked(runs)
    assert sorted(result.stack for result, _ in together) == [1, 2, 2, 2, 2]
    assert capsys.readouterr().err.splitlines() == [
        "A stack of 5 runs ran out of memory; going on with 3.",
        "A stack of 3 runs ran out of memory; going on with 2.",
    ]
    assert_same(together[0], train(runs[0]))
    room = 0
    with pytest.raises(type(error)):
        stacked(runs[:2])


@pytest.mark.parametrize("dropout", [0.0, 0.3])
def test_an_interrupted_stack_saves_every_run_and_resumes_with_the_same_bits(dropout, tmp_path):
    class StopsLater(Checkpoint):
        def save(self, arrays):
            super().save(arrays)
            self.stopping = bool(arrays["0:square"].any())

    runs = [settings(seed, net=replace(NET, dropout=dropout)) for seed in range(2)]
    paths = [tmp_path / str(run.seed) for run in runs]
    with pytest.raises(Interrupted):
        stacked(runs, [StopsLater(path, every=0) for path in paths])
    assert all(path.exists() for path in paths)
    resumed = stacked(runs, [Checkpoint(path) for path in paths])
    for (_, found), (_, expected) in zip(resumed, stacked(runs), strict=True):
        np.testing.assert_equal(found.state, expected.state)


def test_only_runs_that_differ_in_seed_or_rate_share_a_key():
    key = stack_key(settings())
    assert key and stack_key(settings(seed=4, lr=0.5)) == key
    assert stack_key(settings(net=replace(NET, width=6))) not in (key, None)
    assert stack_key(settings(dtype="float32")) not in (key, None)
    for alone in [{"engine": "native"}, {"max_seconds": 5.0}, {"stages": (Stage("lbfgs"),)}]:
        assert stack_key(settings(**alone)) is None


@pytest.mark.parametrize("windows", [3, "auto"])
def test_runs_with_time_windows_train_alone_since_each_window_has_its_own_formulas(windows):
    assert stack_key(settings(windows=windows)) is None


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_fused_runs_are_the_native_ones_and_resume_with_the_same_bits(device, request, tmp_path):
    class StopsLater(Checkpoint):
        def save(self, arrays):
            super().save(arrays)
            self.stopping = bool(arrays["0:square"].any())

    if device == "cpu":
        request.getfixturevalue("emulator")
    choices = {"resample": 5, "sampler": "random", "balance": "annealing", "causal": 1.0}
    native = [settings(*run, engine="native", **choices) for run in [(0, 0.01), (1, 0.03)]]
    runs = [replace(run, engine="fused", device=device) for run in native]
    together = stacked(runs)
    for found, run in zip(together, native, strict=True):
        assert (found[0].engine, found[0].stack) == ("fused", 2)
        assert_same(found, train(run))
    with pytest.raises(Interrupted):
        train(runs[1], StopsLater(tmp_path / "saved", every=0))
    resumed = train(runs[1], Checkpoint(tmp_path / "saved"))
    np.testing.assert_equal(resumed[1].state, together[1][1].state)


def test_a_small_run_asks_its_gpu_for_nothing_but_the_steps(monkeypatch):
    choices = {"resample": 5, "sampler": "random", "balance": "annealing", "causal": 1.0}
    runs = [settings(seed, **choices) for seed in range(2)]
    expected = stacked(runs)
    monkeypatch.setattr(choose, "compiles", lambda _: True)  # as on a GPU
    monkeypatch.setattr(pinn, "_evaluations", {})  # none that was made for the CPU
    with monkeypatch.context() as patch:
        patch.delattr(TracedObjective, "_run")
        patch.delattr(TorchObjective, "_run")
        for pair in zip(stacked(runs), expected, strict=True):
            assert_same(*pair)
    monkeypatch.setattr(hosted, "HOST_WORK", 0)
    assert_same(train(runs[0]), expected[0])


def test_a_fused_run_takes_the_torch_engine_on_a_card_that_is_too_small(monkeypatch):
    monkeypatch.setattr(driver, "shared_bytes", lambda device: 2100)
    assert_same(train(replace(settings(), engine="fused")), train(settings()))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("second", ["lm", "ssbroyden", "soap"])
def test_a_run_on_tensors_is_the_native_one_and_resumes_with_the_same_bits(
    second, device, tmp_path
):
    class StopsInSecondStage(Checkpoint):
        def save(self, arrays):
            super().save(arrays)
            self.stopping = any('"step": 5,' in str(array) for array in arrays.values())

    stages = (Stage("adam", 2, 0.01), Stage(second, 5, 0.01), Stage("adam", 2, 0.01))
    run = settings(stages=stages, resample=3, sampler="random", device=device)
    result, whole = train(run)
    native = train(replace(run, engine="native", device="cpu"))
    assert result.steps == 9
    np.testing.assert_allclose(whole.history["loss"], native[1].history["loss"], rtol=1e-6)
    with pytest.raises(Interrupted):
        train(run, StopsInSecondStage(tmp_path / "saved", every=0))
    np.testing.assert_equal(train(run, Checkpoint(tmp_path / "saved"))[1].state, whole.state)


def test_weights_stay_on_the_device_until_a_hook_reads_them(monkeypatch):
    placed, place = [], StackedObjective.place
    monkeypatch.setattr(StackedObjective, "place", lambda *a: placed.append(1) or place(*a))
    result, artifacts = train(settings(stages=(Stage("soap", 100, 0.01),)))
    assert result.steps == 100
    assert 0 < len(placed) <= len(artifacts.history["step"]) < 30
