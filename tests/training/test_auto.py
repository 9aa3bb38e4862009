"""Runs that steer their own points, scales and time windows, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml

import pinnsweep
from pinnsweep.runner.command import Command
from pinnsweep.store.records import Store
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.support.errors import InputError
from pinnsweep.trained.evidence import verdict_on
from pinnsweep.trained.solution import fields_at, rebuild
from pinnsweep.training.checkpoint import Checkpoint, Interrupted
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import rescore, train
from pinnsweep.training.steering.controllers import OdeController, PdeController

GROWTH = """
    domain: {t: [0, 30]}
    equations: {logistic: u_t = u*(1 - u)}
    conditions: {start: u = 1e-6 at t = 0}
    exact: {u: 1/(1 + 999999*exp(-t))}
"""
SWING = """
    domain: {t: [0, 12]}
    define: {speed: u_t}
    equations: {spring: u_tt = -4*u}
    conditions: {place: u = cos(24) at t = 12, pace: u_t = -2*sin(24) at t = 12}
    exact: {u: cos(2*t), speed: -2*sin(2*t)}
"""
PULSE = """
    domain: {t: [0, 4]}
    equations: {dose: "u_t = -u + where(1.3 < t < 2.1, 2, 0)"}
    conditions: {start: u = 0 at t = 0}
    exact: {u: "2*(exp(min(2.1 - t, 0)) - exp(min(1.3 - t, 0)))"}
"""
STRING = """
    domain: {x: [0, 1], t: [0, 1]}
    equations: {wave: u_tt = u_xx}
    conditions:
      left: u = 0 at x = 0
      early: u = 0 at x = 1 if t < 0.3
      late: u = 0 at x = 1 if t >= 0.3
      shape: u = sin(pi*x) at t = 0
      rest: u_t = 0 at t = 0
    exact: {u: sin(pi*x)*cos(pi*t)}
"""
LAYER = """
    domain: {x: [-1, 1]}
    equations: {front: u_xx/400 = 2*u^3 - 2*u}
    conditions: {ends: u = tanh(20*x) on boundary, middle: u = 0 at x = 0}
    exact: {u: tanh(20*x)}
"""
POLE = """
    domain: {r: [0, 1]}
    equations: {bessel: u_rr + u_r/r - 4*u/r^2 = 5*r}
    conditions: {rim: u = 1 at r = 1}
    exact: {u: r^3}
"""
PLATE = """
domain: {x: [0, 1], y: [0, 1]}
equations: {heat: u_xx + u_yy = 0}
conditions:
  hot: u = 1 at y = 0
  cold: u = 2/pi*atan(sin(pi*x)/sinh(pi)) on boundary if y > 0
"""
RESONANCE = """
    domain: {x: [0, 1]}
    equations: {driven: u_xx + (pi^2 - 0.01)*u = sin(pi*x)}
    conditions: {ends: u = 0 on boundary}
    exact: {u: -100*sin(pi*x)}
"""


def resolved(problem, *words):
    ((request, seed),) = Command(["optimizer=auto", "shape=2x12", "init=glorot", *words]).grid()
    settings = replace(request.settings, seed=seed)
    if problem:
        settings = replace(settings, pde="mine", problem=yaml.safe_load(problem))
    return resolve(settings)


def trained(problem, *words):
    return train(resolved(problem, *words).settings)


@pytest.mark.parametrize("problem", [GROWTH, SWING, PULSE], ids=["unstable", "backwards", "jumps"])
def test_windows_solve_what_one_network_does_not(problem):
    result, artifacts = trained(problem)
    assert result.rel_l2 < 1e-6
    assert result.windows > 1
    assert result.weights == 193 * result.windows
    assert (np.diff(artifacts.history["step"]) >= 0).all()
    assert artifacts.history["step"][-1] == result.steps


@pytest.mark.parametrize("problem", [LAYER, POLE, RESONANCE], ids=["layer", "pole", "resonance"])
def test_thin_layers_singular_coefficients_and_bad_first_scales(problem):
    assert trained(problem)[0].rel_l2 < 1e-6


def test_one_window_is_kept_where_it_serves():
    result, _ = trained(GROWTH.replace("30]", "1]"))
    assert (result.windows, result.stopped) == (1, StopReason.TOLERANCE)
    assert result.rel_l2 < 1e-8


def test_a_second_order_pde_hands_over_its_velocity():
    result, _ = trained(STRING, "optimizer=lm", "windows=3", "steps=30", "points=200")
    assert (result.windows, result.steps) == (3, 90)
    assert result.rel_l2 < 1e-3


def test_a_marched_run_is_stored_loaded_and_scored_again_like_any_other(tmp_path):
    settings = resolved(SWING, "windows=4", "tolerance=1e-6").settings
    result, artifacts = train(settings)
    Store(tmp_path).put("marched", settings, result, artifacts)
    t = torch.rand(200, 1, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) * 12
    expected = torch.cat([torch.cos(2 * t), -2 * torch.sin(2 * t)], dim=1)
    torch.testing.assert_close(pinnsweep.load("marched", tmp_path)(t), expected, atol=1e-3, rtol=0)
    doubled = replace(settings, problem=settings.problem | {"exact": {"u": "2*cos(2*t)"}})
    assert rescore(doubled, result, artifacts)[0].rel_l2 == pytest.approx(0.5, abs=1e-3)


def test_a_march_resumes_to_the_same_bits_and_never_reads_exact(tmp_path):
    class Impatient(Checkpoint):
        pauses = 0

        @property
        def due(self):
            self.pauses += 1
            self.stopping = self.pauses > 45
            return self.stopping

    problem, interruptions = GROWTH.replace("30]", "16]"), 0
    blind = resolved(problem.partition("exact")[0], "tolerance=1e-6").settings
    while True:
        try:
            resumed = train(blind, Impatient(tmp_path / "run.npz"))
            break
        except Interrupted:
            interruptions += 1
    result, artifacts = trained(problem, "tolerance=1e-6")
    assert interruptions > 1 < result.windows
    np.testing.assert_equal(resumed[1].state, artifacts.state)
    assert (resumed[0].steps, resumed[0].residual) == (result.steps, result.residual)


def test_a_march_covers_all_the_time_however_little_it_is_given():
    result, artifacts = trained(GROWTH, "windows=3", "max_seconds=1e-9")
    assert (result.status, result.windows) == ("ok", 3)
    assert np.isfinite(artifacts.solution["field.u"]).all()


@pytest.mark.parametrize("kind", [OdeController, PdeController])
def test_windows_leave_no_gap(kind):
    controller, rng, reached = kind(1e-8), np.random.default_rng(0), 0.0
    assert controller.reject(1.0)
    while controller.start < 1:
        if not controller.reject(error := rng.choice([1e-9, 1e-9, 1e-2])):
            assert controller.start == reached
            reached = controller.end
            controller.accept(error, error)
    assert reached == 1


@pytest.mark.parametrize("kind", [OdeController, PdeController])
def test_a_march_that_nothing_helps_still_ends(kind):
    controller = kind(1e-7)
    while controller.start < 1:
        assert controller.attempts < 400
        if not controller.reject(0.1):
            controller.accept(0.1, 0.1)


def test_a_march_that_starts_at_a_jump_does_not_keep_its_short_windows():
    controller, windows = PdeController(1e-8, length=2**-14), 0
    while controller.start < 1:
        assert not controller.reject(1e-6)  # it passes, but not easily
        controller.accept(1e-6, 1e-6)
        windows += 1
    assert windows < 80


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("conditions: {a: u = 0 at t = 0, b: u = 1 at t = 12}", "has conditions at two times"),
        ("unknowns: {k: 1}\nequations: {e: u_tt = -k*u}", "has unknown constants"),
        ("conditions: {a: u = 0 at t = 3, b: u_t = 1 at t = 3}", "has no condition at the first"),
        ("ansatz: {u: t*net}", "has an ansatz that depends on t"),
    ],
)
def test_what_cannot_be_marched_trains_whole_or_refuses_a_number(change, cause):
    problem = yaml.safe_dump(yaml.safe_load(SWING) | yaml.safe_load(change))
    assert resolved(problem).settings.windows == 1
    with pytest.raises(InputError, match=f"windows=3 .* {cause}"):
        resolved(problem, "windows=3")


def test_points_grow_where_fixed_ones_are_overfitted():
    words = ["optimizer=lm", "steps=100", "shape=3x12"]
    steep = "domain: {x: [-1, 1]}\nequations: {e: u = tanh(300*x)}"
    fixed, grown = (trained(steep, *words, f"points={points}")[0] for points in (128, "auto"))
    assert fixed.stopped.endswith(StopReason.OVERFITTING)
    assert "converged" not in fixed.stopped
    assert grown.points_used > fixed.points_used == 128
    assert grown.residual < fixed.residual / 100


@pytest.mark.parametrize("name", ["adam", "lbfgs", "lm"])
def test_any_optimiser_takes_auto_points_and_stops_at_a_tolerance(name):
    words = [f"optimizer={name}", "points=auto", "resample=50", "tolerance=1e-2", "steps=20000"]
    result, _ = trained(GROWTH.replace("30]", "1]"), *words)
    assert result.stopped == StopReason.TOLERANCE
    assert 1e-8 < result.residual <= 1e-2


def test_conditions_that_are_met_do_not_hide_the_equation_from_the_tolerance():
    met = ", ".join(f"c{n}: u = 0 at t = 0" for n in range(15))
    problem = f"""
        domain: {{t: [0, 1]}}
        equations: {{growth: u_t = cos(3*t)}}
        conditions: {{{met}}}
        ansatz: {{u: t*net}}
    """
    result, _ = trained(problem, "optimizer=adam", "lr=1e-4", "tolerance=0.1", "steps=20000")
    assert result.stopped == StopReason.TOLERANCE
    assert 0.05 < 4 * result.residual <= 0.1  # 15 of the 16 terms are zero


@pytest.mark.parametrize(
    ("words", "name", "cause"),
    [
        (["pde=xor"], "lbfgs", "the loss is no sum of squares"),
        (["pde=heat", "shape=4x128"], "soap", "is too large"),
        (["pde=heat", "dropout=0.1"], "soap", "dropout"),
    ],
)
def test_another_optimiser_is_taken_and_named(words, name, cause):
    found = resolved(None, *words)
    assert [stage.optimizer for stage in found.settings.stages] == [name]
    assert any(f"takes {name}" in notice and cause in notice for notice in found.notices)


def test_a_classifier_ends_by_itself():
    result, _ = trained(None, "pde=two_class", "shape=1x8")
    assert result.steps < 1000
    assert result.accuracy > 0.85


def test_an_mlp_on_a_plate_with_one_hot_edge_claims_no_more_than_it_can(tmp_path):
    settings, store = resolved(PLATE, "shape=3x10", "steps=60").settings, Store(tmp_path)
    store.put("0" * 16, settings, *train(settings), {}, "problem")
    record = store.get("0" * 16)
    x, y = np.random.default_rng(0).random((2, 200_000))
    exact = 2 / np.pi * np.arctan2(np.sin(np.pi * x), np.sinh(np.pi * y))
    solved = fields_at(rebuild(record), np.column_stack([x, y]))["u"]
    error = np.sqrt(np.mean((solved - exact) ** 2))
    assert error / 2 < verdict_on(record).errors["u"] < 3 * error
