"""A run of local networks is stored, resumed, loaded and exported like any other."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch

import pinnsweep
from pinnsweep.nets.local import nearest
from pinnsweep.report.wording import scientific
from pinnsweep.runner.hashing import versions
from pinnsweep.store.records import Store
from pinnsweep.trained.export import export
from pinnsweep.trained.solution import rebuild
from pinnsweep.training.checkpoint import Checkpoint, Interrupted
from pinnsweep.training.local_run import LocalRun
from pinnsweep.training.run import one_thread, rescore, train

STEADY = """
    domain: {x: [0, 2], y: [0, 1]}
    region: {notch: x <= 1.3 or y <= 0.4}
    define: {flux: u_x}
    equations: {heat: u_xx + u_yy = 0}
    conditions: {edge: u = exp(3*x)*sin(3*y) on boundary}
    exact: {u: exp(3*x)*sin(3*y)}"""
MARCHING = """
    domain: {x: [0, 1], t: [0, 1]}
    equations: {burgers: u_t + u*u_x = u_xx/20}
    conditions: {ends: u = 0 on boundary, start: u = sin(2*pi*x) at t = 0}"""


@pytest.mark.parametrize("problem", [STEADY, MARCHING])
@pytest.mark.parametrize("share", [0.3, 0.8])
def test_a_run_resumes_with_the_same_weights(settings, tmp_path, problem, share):
    chosen, looks = settings(problem, 1e-4 if problem is MARCHING else 1e-7), []

    def run(checkpoint, on_pause=None):
        with one_thread():  # on a clock that lets every pause look
            return LocalRun(chosen, checkpoint, None, on_pause, count().__next__).train()[1]

    whole, checkpoint = run(None, looks.append), Checkpoint(tmp_path / "run.npz", 1e9)
    left = count(int(share * len(looks)), -1)
    with pytest.raises(Interrupted):
        run(checkpoint, lambda _: next(left) or checkpoint.request_stop())
    assert np.array_equal(run(Checkpoint(tmp_path / "run.npz", 1e9)), whole)


def test_a_resumed_run_whose_time_is_over_still_has_error_bars(settings, tmp_path):
    x = np.linspace(0, 1, 30)
    readings = np.c_[x, np.exp(-x) + 0.01 * np.random.default_rng(0).normal(size=30)]
    np.savetxt(table := tmp_path / "u.csv", readings, delimiter=",", header="x,u", comments="")
    problem = f"""
        domain: {{x: [0, 1]}}
        unknowns: {{k: 2}}
        equations: {{decay: u_x = -k*u}}
        conditions: {{start: u = 1 at x = 0}}
        data: {{readings: {table}}}"""
    chosen = replace(settings(problem), uncertainty="laplace")
    checkpoint = Checkpoint(tmp_path / "run.npz", 1e9)

    def stop(_):
        if first.solver.best:
            checkpoint.request_stop()

    first = LocalRun(chosen, checkpoint, None, stop, count().__next__)
    with pytest.raises(Interrupted):
        first.train()
    late = replace(chosen, max_seconds=1e-9)
    result = LocalRun(late, Checkpoint(tmp_path / "run.npz", 1e9), None, None).train()[2]
    assert 0.003 < result.deviations["k"] < 0.02


@pytest.fixture
def record(settings, tmp_path):
    chosen = settings(STEADY)
    return Store(tmp_path).put("0" * 16, chosen, *train(chosen), versions())


def test_a_stored_run_gives_values_and_derivatives_up_to_the_edge(record):
    edge = torch.tensor([[1.3, 0.7], [1.6, 0.4], [1.3, 0.4], [2, 0.1], [0.5, 0.5]]).double()
    (x, y), solution = edge.clone().T, rebuild(record)
    u, flux = solution(edge.requires_grad_()).T
    (slopes,) = torch.autograd.grad(u.sum(), edge)
    true = (3 * x).exp() * (3 * y).sin()
    assert u.detach() == pytest.approx(true, rel=1e-5)
    assert flux.detach() == pytest.approx(3 * true, rel=1e-4)
    assert slopes[:, 1] == pytest.approx(3 * (3 * x).exp() * (3 * y).cos(), abs=1e-2)
    assert solution.float()(edge.float())[:, 0].detach() == pytest.approx(true, rel=1e-4)


def test_it_is_scored_again_from_its_weights(record):
    again, artifacts = rescore(record.settings, record.result, record.artifacts())
    assert again.rel_l2 == record.result.rel_l2 < 1e-6
    ends = artifacts.solution["subdomains"]
    assert (ends[:, 1] - ends[:, 0]).prod(axis=1).sum() == pytest.approx(2 - 0.7 * 0.6)


def test_it_is_exported_in_double_precision(record, tmp_path):
    assert "in float64" in export(record, tmp_path / "u.onnx")


def test_many_points_find_the_same_boxes_as_a_few():
    cuts = torch.linspace(0, 1, 41, dtype=torch.float64) ** 3
    centres = torch.cartesian_prod(*[(cuts[1:] + cuts[:-1]) / 2] * 2)
    halves = torch.cartesian_prod(*[cuts.diff() / 2] * 2)
    x = torch.rand(3000, 2, generator=torch.Generator().manual_seed(0)).double() ** 3
    own = nearest(x, centres, halves)
    assert ((x - centres[own]).abs() <= halves[own]).all()


def test_a_lone_run_without_a_reference_is_judged_by_its_estimate(sharing_workers, capsys):
    with sharing_workers(notched=STEADY.partition("exact")[0]):
        (estimate,) = pinnsweep.sweep("pde=notched net=local tolerance=1e-3")["error_estimate"]
    printed = " ".join(capsys.readouterr().out.split())
    assert f"has an estimated error of {scientific(estimate)}." in printed
