"""L-BFGS, SSBroyden and Levenberg-Marquardt, against known minima and dense textbook formulas."""

import numpy as np
import pytest
import torch

from pinnsweep.optimizers.base import Stalled
from pinnsweep.optimizers.damped import DampedSystem
from pinnsweep.optimizers.names import create
from pinnsweep.optimizers.quasi_newton import Trial, search
from pinnsweep.settings.schema import Stage


def begin(name, objective, w, **options):
    optimizer = create(Stage(name, lr=None, options=options))
    return optimizer, optimizer.init(objective.layout, w)


def curved_pairs(count, size=7):
    generator = np.random.default_rng(1)
    root = generator.normal(size=(size, size))
    return [(s, (root @ root.T + np.eye(size)) @ s) for s in generator.normal(size=(count, size))]


@pytest.mark.parametrize(("name", "steps"), [("lbfgs", 90), ("ssbroyden", 90), ("lm", 25)])
def test_finds_the_minimum_downhill_and_says_why_it_stops(rosenbrock, start, name, steps):
    optimizer, state = begin(name, rosenbrock, start)
    losses = []
    with pytest.raises(Stalled, match=r"gradient is zero|even after a restart|no damping lowers"):
        for done in range(steps):
            losses.append(optimizer.step(rosenbrock, start, state, done))
    assert np.all(np.diff(losses) < 0)
    np.testing.assert_allclose(start, 1, atol=1e-12)


@pytest.mark.parametrize("first", [1e-9, 1e-3, 1.0, 1e6])
def test_the_line_search_meets_the_strong_wolfe_conditions(rosenbrock, start, first):
    loss, gradient = rosenbrock.loss_and_gradient(start)
    slope = -gradient @ gradient
    found = search(rosenbrock, Trial(0, loss, slope, start, gradient), -gradient, first)
    after, there = rosenbrock.loss_and_gradient(start - found.length * gradient)
    assert after <= loss + 1e-4 * found.length * slope
    assert abs(there @ gradient) <= 0.9 * abs(slope)


def test_the_line_search_backs_out_of_where_the_loss_is_undefined(toy, start):
    objective = toy(lambda w: w.log() + 3, 2, 3)
    loss, gradient = objective.loss_and_gradient(start)
    origin = Trial(0, loss, -gradient @ gradient, start, gradient)
    assert search(objective, origin, -gradient, 10.0).loss < loss


@pytest.mark.parametrize("name", ["lbfgs", "ssbroyden"])
def test_a_failed_search_restarts_before_giving_up(rosenbrock, start, name):
    optimizer, state = begin(name, rosenbrock, start)
    for done in range(5):
        optimizer.step(rosenbrock, start, state, done)
    state["matrix" if name == "ssbroyden" else "sy"] *= np.nan
    assert optimizer.step(rosenbrock, start, state, 5) > rosenbrock.loss(start)
    assert state["updates"] == 1


@pytest.mark.parametrize("name", ["lbfgs", "ssbroyden", "lm"])
def test_a_term_without_a_derivative_is_given_as_the_reason(toy, name):
    objective, w = toy(lambda w: w.sqrt() - 1, 2, 3), np.zeros(7)
    optimizer, state = begin(name, objective, w)
    with pytest.raises(Stalled, match="is not finite"):
        optimizer.step(objective, w, state, 0)


def test_lbfgs_is_bfgs_over_the_latest_pairs(rosenbrock, start):
    optimizer, state = begin("lbfgs", rosenbrock, start, history=3)
    pairs = curved_pairs(8)
    for s, y in pairs:
        optimizer.update(state, s, y, bend=np.nan)
        state["updates"] += 1
    inverse = np.eye(7) * (s @ y) / (y @ y)
    for s, y in pairs[-3:]:
        away = np.eye(7) - np.outer(s, y) / (s @ y)
        inverse = away @ inverse @ away.T + np.outer(s, s) / (s @ y)
    np.testing.assert_allclose(optimizer.times(state, start), inverse @ start)


def test_ssbroyden_follows_the_published_update(rosenbrock, start):
    optimizer, state = begin("ssbroyden", rosenbrock, start)
    inverse, signs = np.eye(7), set()
    for (s, y), size in zip(curved_pairs(8), [1, 1e-2, 1, 1e2] * 2, strict=True):
        y = size * y
        bend, hy = s @ np.linalg.solve(inverse, s), inverse @ y
        b, h = bend / (y @ s), (y @ hy) / (y @ s)
        a = b * h - 1
        rho = min(1, h * (1 - np.sqrt(abs(a) / (1 + a))))
        theta = max((rho - 1) / a, min(1 / rho, (1 - b) / b))
        sigma = 1 + a * theta
        p, q = min(1, 1 / b), abs(sigma) ** (1 / (1 - 7))
        tau = min(p * q, sigma) if theta <= 0 else p * min(q, 1 / theta)
        v = s / (y @ s) - hy / (y @ hy)
        inverse += (1 - theta) / sigma * (y @ hy) * np.outer(v, v) - np.outer(hy, hy) / (y @ hy)
        inverse = inverse / tau + np.outer(s, s) / (y @ s)
        signs.add(theta > 0)
        optimizer.update(state, s, y, bend)
        np.testing.assert_allclose(optimizer.times(state, start), inverse @ start, rtol=1e-6)
    assert signs == {True, False}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("residuals", [4, 12])
def test_lm_takes_the_damped_step_plus_half_its_acceleration(toy, start, residuals, order):
    matrix = np.random.default_rng(2).normal(size=(residuals, 7))
    objective = toy(lambda w: torch.tensor(matrix) @ (w + w * w / 10) - 1, 2, 3)
    jacobian = objective.jacobian(start)
    objective.jacobian = lambda w: np.array(jacobian, order=order)
    solver = -np.linalg.solve(jacobian.T @ jacobian + 1e-2 * np.eye(7), jacobian.T)
    velocity = solver @ objective.residuals(start)
    expected = start + velocity + solver @ (matrix @ velocity**2 / 5) / 2
    optimizer, state = begin("lm", objective, start, corrections=0)
    optimizer.step(objective, start, state, 0)
    np.testing.assert_allclose(start, expected, rtol=1e-9)
    assert state["damping"] == 1e-2 / 3


def test_corrections_follow_a_curved_valley_in_fewer_steps(toy):
    valley = toy(lambda w: torch.cat([1e3 * (w[1:] - torch.sin(3 * w[0])), w[:1] - 3]), 1, 1)

    def steps(**options):
        w = np.zeros(2)
        optimizer, state = begin("lm", valley, w, **options)
        return next(done for done in range(999) if optimizer.step(valley, w, state, done) < 1e-12)

    assert steps() < steps(corrections=0) < steps(geodesic=False)


@pytest.mark.parametrize("damping", [1e-6, 1e-20])
@pytest.mark.parametrize("shape", [(40, 90), (90, 40), (1, 5), (5, 1)])
def test_the_damped_solution_is_the_svds_also_where_a_gram_matrix_fails(shape, damping):
    generator = np.random.default_rng(3)
    left, _, right = np.linalg.svd(generator.normal(size=shape), full_matrices=False)
    singular = np.logspace(0, -12, len(right))
    r = left @ (singular * generator.normal(size=len(right)))
    expected = -right.T @ (singular / (singular**2 + damping) * (left.T @ r))
    system = DampedSystem(np.asfortranarray(left * singular @ right))
    np.testing.assert_allclose(system.solver(damping)(r), expected, atol=1e-5)
