"""Unknown functions and correlated noise, against known truths."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
import yaml
from scipy.linalg import toeplitz

from pinnsweep.report.figures import solution as figures
from pinnsweep.settings.schema import NetSettings, Settings, Stage
from pinnsweep.store.records import Store
from pinnsweep.trained.predict import predict
from pinnsweep.training.checkpoint import Checkpoint, Interrupted
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import rescore, train
from pinnsweep.training.uncertainty.correlation import Misfit
from pinnsweep.training.uncertainty.prior import Prior

SOURCE = """
    domain: {x: [0, 1]}
    unknowns: {q: {of: [x]}}
    equations: {heat: -u_xx = q}
    conditions: {ends: u = 0 on boundary}
    exact: {q: 8 + 25*sin(2*pi*x)}
"""
LAW = """
    domain: {x: [0, 1]}
    unknowns: {k: {of: [u], start: 1, positive: true}}
    equations: {flux: k*u_x = 1}
    conditions: {cold: u = 0 at x = 0}
    exact: {k: 1/sqrt(1 + 9*u^2)}
"""
DECAY = """
    domain: {x: [0, 1]}
    unknowns: {k: 1}
    equations: {decay: u_x = -k*u}
    conditions: {start: u = 1 at x = 0}
"""
X = np.linspace(0, 1, 41)[1:]
NOISE = np.random.default_rng(0).normal(size=len(X))
HEATED = 4 * X * (1 - X) + 25 * np.sin(2 * np.pi * X) / (2 * np.pi) ** 2 + 0.01 * NOISE
AUTO = {"points": "auto", "tolerance": 1e-8, "uncertainty": "auto"}


@pytest.fixture
def resolved(tmp_path):
    def make(problem, u, x=X, stage="auto", steps=500, **changes):
        np.savetxt(tmp_path / "p.csv", np.column_stack([x, u]), delimiter=",", header="x,u")
        content = yaml.safe_load(problem) | {"data": {"p": "p.csv"}} | changes
        keys = {"dtype": "float64", "device": "cpu"} | (AUTO if stage == "auto" else {})
        net, stages = NetSettings(width=10, depth=2), (Stage(stage, steps, None),)
        return resolve(
            Settings("p", content, str(tmp_path / "p.yaml"), net, stages=stages, **keys)
        ).settings

    return make


def test_a_source_is_recovered_inside_its_band_with_the_noise(resolved, tmp_path, capsys):
    settings = resolved(SOURCE, HEATED)
    result, artifacts = train(settings)
    assert result.field_errors["q"] < 0.15
    assert result.noise["p"] == pytest.approx(0.01 * NOISE.std(), rel=0.15)
    assert result.residual_beyond_noise < 1e-3 and not result.correlated
    q, std, true = (artifacts.solution[f"function.q/{k}.q"] for k in ("field", "std", "reference"))
    assert (abs(q - true) < 2 * std).mean() > 0.9 and np.median(std) < 3

    record = Store(tmp_path / "outputs").put("run", settings, result, artifacts)
    predict([str(record.folder)], str(tmp_path / "p.csv"))
    predicted = [float(r["q.std"]) for r in csv.DictReader(io.StringIO(capsys.readouterr().out))]
    assert predicted == pytest.approx(np.interp(X, np.linspace(0, 1, len(std)), std), rel=0.02)
    kept = rescore(settings, result, artifacts)[1].solution
    assert kept["function.q/std.q"] == pytest.approx(std)


def test_a_law_is_recovered_and_drawn_against_its_own_argument(resolved):
    result, artifacts = train(resolved(LAW, np.sinh(3 * X) / 3 + 0.003 * NOISE))
    assert result.field_errors["k"] < 0.03
    own = {key.removeprefix("function.k/"): array for key, array in artifacts.solution.items()}
    (low, high), u = own["covered"][0], own["axis.u"]
    assert (low, high) == pytest.approx(np.sinh(3 * X[[0, -1]]) / 3, abs=0.01)
    assert (abs(own["field.k"] - own["reference.k"]) < 3 * own["std.k"])[
        (u > low) & (u < high)
    ].all()
    main = figures.draw_function("k", [artifacts.solution]).axes[0]
    assert (main.get_xlabel(), main.get_ylabel()) == ("u", "k")
    assert [line.get_xdata()[0] for line in main.lines[-2:]] == [low, high]


def test_the_prior_keeps_plain_levenberg_marquardt_off_the_noise(resolved):
    assert train(resolved(SOURCE, HEATED, stage="lm", steps=70))[0].field_errors["q"] < 0.15


def test_the_priors_rows_are_those_of_its_loss(resolved):
    pinn = Pinn(resolved(SOURCE, HEATED))
    pinn.objective.load(pinn.problem.validation.fresh)
    prior, w = Prior(pinn.objective, pinn.problem.model), pinn.start() + 0.01
    prior.unit, (loss, gradient) = 0.1, pinn.objective.loss_and_gradient(w)
    residuals = prior.residuals(w)
    assert loss < prior.loss(w) == pytest.approx(residuals @ residuals)
    assert prior.loss_and_gradient(w)[1] == pytest.approx(2 * residuals @ prior.jacobian(w))
    assert prior.loss_and_gradient(w)[1] != pytest.approx(gradient)


@pytest.mark.parametrize("stage", ["auto", "lm"])
def test_a_run_with_a_prior_resumes_to_the_same_bits(resolved, tmp_path, stage):
    settings = replace(resolved(SOURCE, HEATED, stage=stage, steps=30), uncertainty="none")

    class Stopping(Checkpoint):
        pauses = 0

        @property
        def due(self):
            self.pauses += 1
            if self.pauses > 22:
                self.request_stop()
            return super().due

    with pytest.raises(Interrupted):
        train(settings, Stopping(tmp_path / "run.npz"))
    resumed = train(settings, Checkpoint(tmp_path / "run.npz"))[1].state
    np.testing.assert_equal(resumed, train(settings)[1].state)


def test_drifting_noise_widens_a_bar_as_its_true_covariance_would(resolved):
    x, covariance = np.linspace(0, 1, 120), 1e-4 * toeplitz(np.exp(-np.arange(120) / 6))
    noise = np.linalg.cholesky(covariance) @ np.random.default_rng(0).normal(size=120)
    result, _ = train(resolved(DECAY, np.exp(-2 * x) + noise, x))
    slope = x * np.exp(-2 * x)
    true = np.sqrt(slope @ covariance @ slope) / (slope @ slope)
    assert result.correlated == {"p": ["x"]}
    assert 0.7 * true < result.deviations["k"] < 2.5 * true


def test_an_offset_in_the_readings_stays_within_the_bar(resolved):
    result, _ = train(resolved(DECAY, 1.05 * np.exp(-2 * X) + 0.002 * NOISE))
    assert abs(result.unknowns["k"] - 2) < 3 * result.deviations["k"] < 1


@pytest.mark.parametrize(("pattern", "axes"), [("white", None), ("sensor", [1]), ("common", [0])])
def test_correlation_is_named_by_its_coordinate(pattern, axes):
    rng = np.random.default_rng(0)
    sensor, time = np.indices((12, 200)).reshape(2, -1)
    offsets = {"white": 0, "sensor": (-1.0) ** sensor}
    noise = rng.normal(size=2400) + offsets.get(pattern, rng.normal(size=200)[time])
    mean = np.full((1, 2400), 2400**-0.5)
    found = Misfit(np.column_stack([sensor, time]) * 1.0, noise - noise.mean(), mean).drift()
    assert (found and found[0]) == axes


def test_noisy_readings_without_unknowns_do_not_bend_the_equation(resolved):
    known = {"unknowns": None, "constants": {"k": 2}, "conditions": None}
    noisy, _ = train(resolved(DECAY, np.exp(-2 * X) + 0.1 * NOISE, **known))
    assert noisy.residual > 0.03 > 10 * noisy.residual_beyond_noise
    assert noisy.noise["p"] == pytest.approx(0.1 * NOISE.std(), rel=0.1)
    assert noisy.field_deviations["u"] == pytest.approx(0.1 / 40**0.5, rel=0.3)


def test_a_run_that_took_no_step_claims_nothing_of_the_data(resolved):
    assert not train(resolved(DECAY, np.exp(-2 * X), steps=0))[0].deviations
