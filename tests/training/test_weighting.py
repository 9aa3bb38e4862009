"""Loss balancing and causal weights, against their definitions written out with autograd."""

import numpy as np
import pytest
import torch

from pinnsweep.problem.restatement import Restatement
from pinnsweep.training.balance import BALANCES
from pinnsweep.training.causal import Causal
from pinnsweep.training.collocation import Collocation
from pinnsweep.training.hook import Position
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.trainer import Trainer

GIVEN = np.array([1, 1, 3])


class Heat:
    def __init__(self, settings):
        torch.manual_seed(0)
        model = Pinn(settings)
        self.module, self.objective, self.w = model.module, model.objective, model.start()
        self.points = Collocation(settings, model.problem, model.objective)
        inside, ends, start = (torch.tensor(s.inputs) for s in self.points.current())
        self.times = inside[:, 1].numpy().copy()
        (slopes,) = self.derivative(self.module(inside.requires_grad_()), inside)
        self.residuals = [
            slopes[:, 1] - self.derivative(slopes[:, 0], inside)[0][:, 0] / 10,
            self.module(ends)[:, 0],
            self.module(start)[:, 0] - torch.sin(torch.pi * start[:, 0]),
        ]

    @staticmethod
    def derivative(y, x):
        return torch.autograd.grad(y.sum(), x, create_graph=True, materialize_grads=True)

    def gradient(self, y):
        parameters = dict(self.module.named_parameters())
        parts = self.derivative(y, list(parameters.values()))
        return {name: part.detach().numpy() for name, part in zip(parameters, parts, strict=True)}

    def squared_norm(self, y):
        return sum(np.sum(part**2) for part in self.gradient(y).values())

    def balanced(self, name, times):
        balance = BALANCES[name](self.objective, self.points)
        for _ in range(times):
            balance.act(Position(), self.w)
        return self.objective.term_weights


def test_annealing_reads_the_matrices_but_for_the_encoders(settings):
    heat = Heat(settings(name="modified", target="pinnsweep.nets.modified.ModifiedMLP", depth=1))
    matrices = ["body.first.linear.weight", "body.gates.0.linear.weight", "body.output.weight"]

    def sizes(loss):
        return [np.abs(heat.gradient(loss)[name]) for name in matrices]

    largest = max(size.max() for size in sizes(heat.residuals[0].square().mean()))
    factors = np.ones(3)
    for i in (1, 2, 1, 2):
        loss = factors[i] * GIVEN[i] * heat.residuals[i].square().mean()
        factors[i] = 0.9 * factors[i] + 0.1 * largest / np.mean([s.mean() for s in sizes(loss)])
    np.testing.assert_allclose(heat.balanced("annealing", 2), GIVEN * factors)


def test_grad_norm_moves_a_tenth_of_the_way_to_equal_norms(settings):
    heat = Heat(settings())
    norms = GIVEN * np.sqrt([heat.squared_norm(r.square().mean()) for r in heat.residuals])
    expected = 0.81 + 0.19 * norms.mean() / norms
    np.testing.assert_allclose(heat.balanced("grad_norm", 2), GIVEN * expected)


def test_ntk_moves_a_tenth_of_the_way_to_equal_traces(settings):
    heat = Heat(settings(resample=3))
    traces = GIVEN * [np.mean([heat.squared_norm(one) for one in r]) for r in heat.residuals]
    expected = 0.81 + 0.19 * traces.mean() / traces
    np.testing.assert_allclose(heat.balanced("ntk", 2), GIVEN * expected)


def test_a_term_that_is_switched_off_stays_off(settings):
    heat = Heat(settings())
    balance = BALANCES["grad_norm"](heat.objective, heat.points)
    balance.given[1] = 0
    with np.errstate(divide="ignore"):
        balance.act(Position(), heat.w)
    assert heat.objective.term_weights[1] == 0
    assert np.isfinite(heat.objective.term_weights).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("engine", ["native", "torch"])
@pytest.mark.parametrize("name", BALANCES)
def test_rounding_in_a_condition_that_the_ansatz_meets_is_not_scaled_up(
    settings, name, engine, dtype
):
    changes = {"ansatz": {"u": "sin(pi*x)*net"}}
    chosen = settings(changes=changes, engine=engine, dtype=dtype)
    model = Pinn(chosen)
    balance = BALANCES[name](model.objective, Collocation(chosen, model.problem, model.objective))
    with np.errstate(all="ignore"):
        balance.act(Position(), model.start())
    _, ends, start = balance.state["factors"]
    assert ends == 1 != start


def test_causal_weights_fall_with_the_earlier_residuals_and_are_held_in_the_gradient(settings):
    heat = Heat(settings())
    squares = heat.residuals[0].square()
    position = (heat.times - heat.times.min()) / np.ptp(heat.times)
    slices, weights, earlier = np.minimum(position * 32, 31).astype(int), np.empty(96), 0.0
    for k in np.unique(slices):
        weights[slices == k] = np.exp(-50 * earlier)
        earlier += squares[slices == k].mean().item()
    assert weights.min() < 0.5
    loss = (torch.tensor(weights) * squares).mean()
    loss = loss + heat.residuals[1].square().mean() + 3 * heat.residuals[2].square().mean()

    Causal(heat.objective, heat.points, time=1, eps=50).act(Position(), heat.w)
    ours, gradient = heat.objective.loss_and_gradient(heat.w)
    assert ours == pytest.approx(loss.item(), rel=1e-10)
    expected = np.concatenate([part.ravel() for part in heat.gradient(loss).values()])
    np.testing.assert_allclose(gradient, expected, atol=1e-12)


@pytest.mark.parametrize("mirrored", [False, True])
def test_causal_weights_fall_with_time_in_a_window_that_sees_it_mirrored(settings, mirrored):
    window = Restatement(Pinn(settings()).problem, (-1.0, 0.0), None, {}, False, mirrored)
    trainer = Trainer(settings(engine="torch"), window)
    causal = Causal(trainer.pinn.objective, trainer.points, time=1, eps=50)
    causal.act(Position(), trainer.w)
    times = trainer.points.current()[0].inputs[:, 1] * window.readout.lengths[1]
    weights = causal.state["0"][times.argsort()]
    assert weights[0] == 1 > weights[-1]
    assert (np.diff(weights) <= 0).all()


def test_causal_weights_fall_backwards_from_a_final_condition(settings):
    final = {"ends": "u = 0 on boundary", "start": "u = sin(pi*x) at t = 1"}
    chosen = settings(engine="torch", changes={"conditions": final})
    trainer = Trainer(chosen, Pinn(chosen).problem)
    causal = Causal(trainer.pinn.objective, trainer.points, time=1, eps=50)
    causal.act(Position(), trainer.w)
    weights = causal.state["0"][trainer.points.current()[0].inputs[:, 1].argsort()]
    assert weights[0] < 1 == weights[-1]
    assert (np.diff(weights) >= 0).all()


def test_adaptive_points_follow_the_residual(settings):
    steep = {"equations": {"heat": "u_t = where(x > 0.8, 1e6, 0)"}}
    chosen = settings(changes=steep, sampler="adaptive", resample=5, points=1000)
    trainer = Trainer(chosen, Pinn(chosen).problem)
    counts = trainer.pinn.objective.counts
    trainer.points.act(Position(step=5), trainer.w)
    assert trainer.pinn.objective.counts == counts
    inside = trainer.points.current()[0].inputs
    assert len(np.unique(inside, axis=0)) == 1000
    assert 0.5 < (inside[:, 0] > 0.8).mean() < 0.6  # odds of 11 to 1, on a tenth of the line
