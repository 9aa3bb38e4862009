"""The methods with a learning rate, against torch.optim and its schedulers."""

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

from pinnsweep.optimizers.descent import rates
from pinnsweep.optimizers.names import create
from pinnsweep.settings.schema import Stage


def descend(stage, objective, w):
    optimizer, w = create(stage), w.copy()
    state = optimizer.init(objective.layout, w)
    for done in range(stage.steps):
        optimizer.step(objective, w, state, done)
    return w


@pytest.mark.parametrize("clip", [0.0, 0.5])
@pytest.mark.parametrize("decay", [0.0, 0.1])
@pytest.mark.parametrize(
    ("name", "rival", "options"),
    [
        ("adam", torch.optim.Adam, {}),
        ("adamw", torch.optim.AdamW, {}),
        ("sgd", torch.optim.SGD, {"momentum": 0.9}),
    ],
)
def test_steps_are_torchs_and_unknowns_do_not_decay(
    rosenbrock, start, name, rival, options, decay, clip
):
    parts = [torch.tensor(part, requires_grad=True) for part in (start[:-1], start[-1:])]
    groups = [{"params": p, "weight_decay": d} for p, d in zip(parts, (decay, 0), strict=True)]
    theirs = rival(groups, lr=1e-3, **options)
    for _ in range(20):
        theirs.zero_grad()
        rosenbrock.function(torch.cat(parts)).square().sum().backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(parts, clip)
        theirs.step()
    ours = descend(Stage(name, 20, 1e-3, clip=clip, weight_decay=decay), rosenbrock, start)
    np.testing.assert_allclose(ours, torch.cat(parts).detach(), rtol=1e-7)


@pytest.mark.parametrize(
    ("schedule", "rival"),
    [
        ("cosine", lambda o: lr_scheduler.CosineAnnealingLR(o, 40)),
        ("exponential", lambda o: lr_scheduler.ExponentialLR(o, 0.5 ** (1 / 8))),
    ],
)
def test_decay_starts_where_a_linear_warm_up_ends(schedule, rival):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
    scheduler, expected = rival(optimizer), list(np.linspace(0.01, 0.1, 10))
    for _ in range(40):
        expected.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    stage = Stage("adam", 50, 0.1, schedule, warmup=10, decay_rate=0.5, decay_steps=8)
    np.testing.assert_allclose([*rates(stage, 0, 7), *rates(stage, 7, 43)], expected)


def test_soap_undoes_a_rotation_that_defeats_adam(toy):
    generator = np.random.default_rng(0)
    left, right = (
        torch.tensor(np.linalg.qr(generator.normal(size=(6, 6)))[0] * np.logspace(0, -1.5, 6))
        for _ in range(2)
    )
    bowl = toy(lambda w: (left.T @ w[:-1].reshape(6, 6) @ right).ravel(), 6, 6)
    start = generator.normal(size=37)
    soap, adam = (
        bowl.loss(descend(Stage(name, 300, 0.05, "cosine"), bowl, start))
        for name in ("soap", "adam")
    )
    assert soap < adam / 10


@pytest.mark.parametrize("name", ["adam", "adamw", "sgd", "soap", "lbfgs", "ssbroyden", "lm"])
def test_a_loss_that_is_not_finite_is_returned_and_moves_nothing(toy, start, name):
    objective, optimizer, w = toy(lambda w: (-w).sqrt(), 2, 3), create(Stage(name)), start.copy()
    assert np.isnan(optimizer.step(objective, w, optimizer.init(objective.layout, w), 0))
    assert np.array_equal(w, start)
