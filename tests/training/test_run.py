"""Whole runs: the published set-up, stages, stopping, divergence and what a run hands back."""

from itertools import count
from math import pi

import numpy as np
import pytest
import torch
from torch import nn

from pinnsweep.optimizers.names import OPTIMIZERS
from pinnsweep.settings.schema import Stage
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.training import history, trainer
from pinnsweep.training.run import one_thread, run, train


def weights(artifacts):
    return np.concatenate([array.ravel() for array in artifacts.state.values()])


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_adam_on_poisson_follows_the_published_loop(settings, engine):
    torch.manual_seed(2)
    layers = [nn.Linear(1, 45), nn.Tanh(), nn.Linear(45, 45), nn.Tanh(), nn.Linear(45, 1)]
    network, x = nn.Sequential(*layers), torch.rand(128, 1).requires_grad_()
    first = nn.utils.parameters_to_vector(network.parameters()).detach().numpy()
    adam, losses = torch.optim.Adam(network.parameters(), 1e-3), []
    for _ in range(30):
        (u_x,) = torch.autograd.grad(network(2 * x - 1).sum(), x, create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
        loss = (u_xx / (4 * pi) ** 2 + torch.sin(4 * pi * x)).square().mean()
        loss = loss + network(torch.tensor([[-1.0], [1.0]])).square().mean()
        adam.zero_grad()
        loss.backward()
        adam.step()
        losses.append(loss.item())
    grid = torch.linspace(0, 1, 2001)[:, None]
    error = (network(2 * grid - 1) - torch.sin(4 * pi * grid)).norm() / 1000**0.5

    keys = {"depth": 2, "width": 45, "seed": 2, "dtype": "float32", "engine": engine}
    assert np.array_equal(weights(train(settings("poisson", steps=0, **keys))[1]), first)
    result, artifacts = train(settings("poisson", steps=30, **keys))
    last = nn.utils.parameters_to_vector(network.parameters()).detach()
    np.testing.assert_allclose(weights(artifacts), last, atol=1e-5)
    np.testing.assert_allclose(artifacts.history["loss"][:30], losses, rtol=1e-5)
    assert result.rel_l2 == pytest.approx(error.item(), rel=1e-4)
    assert (result.status, result.weights, result.steps) == ("ok", 2206, 30)
    assert result.stopped == StopReason.FINISHED


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimiser_descends_alike_on_both_engines(settings, name):
    native, autograd = (
        train(settings("heat", name, steps=5, engine=engine))[1] for engine in ("native", "torch")
    )
    assert native.history["loss"][-1] < native.history["loss"][0]
    np.testing.assert_allclose(weights(native), weights(autograd), atol=1e-7)


def test_lm_reaches_1e_8_on_poisson_and_then_stops(settings):
    runs = (settings("poisson", "lm", steps=1000, width=32, seed=seed) for seed in range(3))
    results = [train(run)[0] for run in runs]
    assert np.median([result.rel_l2 for result in results]) <= 1e-8
    assert all(result.stopped.startswith("lm: converged") for result in results)


def test_exact_changes_no_trained_weight(settings):
    keys = {"patience": 5, "keep": "best", "sampler": "adaptive", "resample": 4, "causal": 1.0}
    (right, ours), (wrong, theirs) = (
        train(settings("heat", "adam", "lm", changes={"scaling": "auto", **change}, **keys))
        for change in ({}, {"exact": {"u": "1000*x"}})
    )
    assert np.array_equal(weights(ours), weights(theirs))
    assert right.rel_l2 != wrong.rel_l2


@pytest.mark.parametrize("resample", [1, 7])
def test_compiled_adam_sees_the_same_draws_as_single_steps(settings, resample):
    chosen = settings(steps=1100, sampler="random", resample=resample, depth=1)
    steps = run(chosen)
    with one_thread(), pytest.raises(StopIteration) as end:
        while True:
            next(steps)  # declines each stretch
    np.testing.assert_allclose(weights(end.value.value[1]), weights(train(chosen)[1]), atol=1e-9)


def test_a_stage_starts_where_the_last_ended(settings):
    alone = train(settings("heat", "adam"))[0]
    result, artifacts = train(settings("heat", "adam", "ssbroyden"))
    history = artifacts.history
    assert history["loss"][history["step"] == 20] == [alone.loss]
    assert result.steps == 40
    assert result.loss < alone.loss / 3


def test_a_stage_that_stalls_says_why_and_the_next_goes_on(settings):
    stages = Stage("lbfgs", 100_000, None), Stage("adam", 3)
    result = train(settings("poisson", *stages, depth=1, width=1, dtype="float32"))[0]
    assert result.status == "ok"
    assert 3 < result.steps < 100_000
    assert result.stopped == (
        "lbfgs: the line search found no lower loss, even after a restart; "
        "dtype=float64 goes further"
    )


@pytest.mark.parametrize("name", ["lm", "ssbroyden"])
def test_an_optimiser_that_exhausts_its_points_goes_on_with_the_next(settings, name):
    keys = {"steps": 900, "points": 3, "boundary_points": 2, "depth": 1}
    fixed, redrawn = (train(settings("heat", name, **keys, resample=n))[0] for n in (0, 300))
    assert fixed.steps < 300
    assert redrawn.steps == pytest.approx(750, abs=149) and redrawn.stopped.startswith(f"{name}: ")


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_divergence_is_a_result_with_its_step(settings, name):
    def result(steps):
        return train(settings("poisson", Stage(name, steps, 1e19), dtype="float32"))[0]

    diverged = result(1000)
    assert (diverged.status, diverged.rel_l2) == ("diverged", None)
    assert diverged.stopped == "the loss stopped being finite"
    assert result(diverged.steps).status == "diverged"
    assert result(diverged.steps - 1).status == "ok"


def test_max_seconds_ends_all_stages(settings):
    chosen = settings("heat", "sgd", "lbfgs", steps=10**9, max_seconds=10)
    with one_thread(), pytest.raises(StopIteration) as end:
        next(run(chosen, clock=count().__next__))  # each step takes one tick
    result = end.value.value[0]
    assert (result.steps, result.seconds, result.stopped) == (10, 10, "max_seconds was reached")


def test_a_cosine_schedule_ends_with_max_seconds(settings):
    def trained(steps, seconds):
        chosen = settings("heat", Stage("sgd", steps, 0.01, "cosine"), max_seconds=seconds)
        with one_thread(), pytest.raises(StopIteration) as end:
            next(run(chosen, clock=count().__next__))
        return weights(end.value.value[1])

    by_steps = trained(16, 0)
    assert np.array_equal(trained(10**9, 16), by_steps)
    assert np.array_equal(trained(16, 100), by_steps)


def test_patience_stops_a_run_that_overfits_its_few_points(settings):
    keys = {"steps": 200, "points": 6, "boundary_points": 2}
    full, stopped, best = (
        train(settings("heat", "lm", **keys, **more))[0]
        for more in ({}, {"patience": 3}, {"patience": 3, "keep": "best"})
    )
    assert (
        stopped.stopped
        == "lm: the loss on fresh points or held-out data stopped falling; "
        + StopReason.OVERFITTING
    )
    assert stopped.steps == best.steps < full.steps
    shorter = train(settings("heat", "lm", **keys | {"steps": best.steps - 3}))[0]
    assert best.rel_l2 == shorter.rel_l2 != stopped.rel_l2


def test_keep_best_returns_the_weights_with_the_lowest_loss(settings):
    stages = Stage("lbfgs", 50, None), Stage("adam", 20, 1.0)
    last, best = (train(settings("heat", *stages, keep=keep))[0] for keep in ("last", "best"))
    before_the_damage = train(settings("heat", stages[0]))[0]
    assert (best.loss, best.rel_l2) == (before_the_damage.loss, before_the_damage.rel_l2)
    assert best.loss < last.loss


@pytest.mark.parametrize(
    "keys",
    [
        *({}, {"dtype": "float32"}, {"resample": 3}, {"dropout": 0.2}),
        *({"balance": "grad_norm"}, {"causal": 1.0}),
    ],
)
def test_curves_that_are_measured_later_are_those_measured_at_once(settings, monkeypatch, keys):
    monkeypatch.setattr(trainer, "BRIEF_SECONDS", 0)  # so that the first steps are probed too
    later = train(settings(**keys))[1].history
    monkeypatch.setattr(history, "BATCH_NUMBERS", 0)
    at_once = train(settings(**keys))[1].history
    np.testing.assert_equal(later | {"seconds": 0}, at_once | {"seconds": 0})


def test_the_history_holds_named_terms_and_layers(settings):
    result, artifacts = train(settings(steps=1000, depth=2))
    history = artifacts.history
    assert list(history["step"][[0, 1, -1]]) == [0, 1, 1000]
    assert 20 < len(history["step"]) < 40
    terms = history["term.heat"] + history["term.ends"] + 3 * history["term.start"]
    np.testing.assert_allclose(history["loss"], terms)
    assert history["rel_l2"][-1] == pytest.approx(result.rel_l2, rel=0.2)
    assert list(history["layers.step"]) == [0, 200, 1000]
    assert list(history["layers.name"]) == ["hidden.0", "hidden.1", "output"]
    assert history["layers.gradient"].shape == (3, 3)
    assert history["units.saturated"].shape == history["units.dead"].shape == (3, 2)
