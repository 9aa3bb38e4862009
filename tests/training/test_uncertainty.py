"""Error bars, against SciPy's fits of closed forms and against linear regression."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
import yaml
from scipy.optimize import curve_fit

from pinnsweep.settings.schema import LOCAL, NetSettings, Settings, Stage
from pinnsweep.store.records import Store
from pinnsweep.support.errors import InputError
from pinnsweep.trained.predict import predict
from pinnsweep.training.checkpoint import Checkpoint, Interrupted
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import rescore, train
from pinnsweep.training.uncertainty.identifiability import undetermined

DECAY = """
    domain: {t: [0, 2]}
    unknowns: {k: {start: 1, positive: true}, u0: 3}
    equations: {decay: u_t = -k*u}
    conditions: {start: u = u0 at t = 0}
    data: {p: {file: p.csv, error: sigma}}
"""
TIMES = np.linspace(0.1, 2, 20)
SIGMA = np.where(np.arange(20) % 2, 0.1, 0.01)
NOISE = np.random.default_rng(0).normal(size=20)
AUTO = {"points": "auto", "windows": "auto", "tolerance": 1e-8, "uncertainty": "auto"}


def decay(t, k, u0):
    return u0 * np.exp(-k * t)


@pytest.fixture
def resolved(tmp_path):
    def make(readings, changes=None, stage="auto", steps=500, width=6, **keys):
        table = np.column_stack([TIMES, readings, SIGMA])
        np.savetxt(tmp_path / "p.csv", table, delimiter=",", header="t,u,sigma")
        content = yaml.safe_load(DECAY) | (changes or {})
        settings = Settings(
            "decay",
            {key: value for key, value in content.items() if value},
            str(tmp_path / "decay.yaml"),
            NetSettings(width=width, depth=2),
            stages=(Stage(stage, steps, None),),
            **{"dtype": "float64", "device": "cpu"} | (AUTO if stage == "auto" else {}) | keys,
        )
        if stage == "local":
            net = NetSettings("local", LOCAL, width=0, activation="sin")
            settings = replace(settings, net=net, stages=Settings.stages, uncertainty="auto")
        return resolve(settings).settings

    return make


def predicted(settings, run, tmp_path, capsys):
    record = Store(tmp_path / "outputs").put("run", settings, *run)
    predict([str(record.folder)], str(tmp_path / "p.csv"))
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    return np.array([float(row["u.std"]) for row in rows])


@pytest.mark.parametrize("fit", ["auto", "local"])
@pytest.mark.parametrize("stated", [True, False])
def test_constants_and_bands_are_those_of_a_fit_of_the_closed_form(
    resolved, tmp_path, capsys, stated, fit
):
    sigma = SIGMA if stated else np.full(20, 0.03)
    readings = decay(TIMES, 1.5, 2) + sigma * NOISE
    settings = resolved(readings, {} if stated else {"data": {"p": "p.csv"}}, fit)
    result, artifacts = run = train(settings)
    best, covariance = curve_fit(decay, TIMES, readings, sigma=sigma, absolute_sigma=stated)
    deviations = np.sqrt(np.diag(covariance))
    assert (abs(list(result.unknowns.values()) - best) < 0.1 * deviations).all()
    assert list(result.deviations.values()) == pytest.approx(deviations, rel=0.05)
    correlation = covariance[0, 1] / deviations.prod()
    assert result.correlations == {"k u0": pytest.approx(correlation, abs=0.03)}
    reduced = np.sum(((decay(TIMES, *best) - readings) / sigma) ** 2) / 18
    if stated:
        assert (result.chi_square, result.noise) == (pytest.approx(reduced, rel=0.02), {})
    else:
        assert result.noise == {"p": pytest.approx(0.03 * reduced**0.5, rel=0.02)}

    def band(t):
        slopes = np.stack([-t * decay(t, *best), decay(t, best[0], 1)])
        return np.sqrt(np.einsum("it,ij,jt->t", slopes, covariance, slopes))

    assert predicted(settings, run, tmp_path, capsys) == pytest.approx(band(TIMES), rel=0.1)
    drawn = artifacts.solution["std.u"]
    assert drawn == pytest.approx(band(artifacts.solution["axis.t"]), rel=0.1)

    again, kept = rescore(
        replace(settings, problem=settings.problem | {"exact": {"k": 1.5}}), result, artifacts
    )
    assert again.deviations == result.deviations
    assert kept.solution["std.u"] == pytest.approx(drawn)


@pytest.mark.parametrize("fit", ["auto", "local"])
def test_a_product_of_constants_determines_neither(resolved, fit):
    changes = {"unknowns": {"a": 1, "b": 2, "u0": 3}, "equations": {"decay": "u_t = -a*b*u"}}
    result, _ = train(resolved(decay(TIMES, 1.5, 2) + SIGMA * NOISE, changes, fit))
    assert result.deviations["a"] == result.deviations["b"] == np.inf
    assert abs(result.unknowns["u0"] - 2) < 3 * result.deviations["u0"] < 0.1


def test_a_valley_is_found_although_the_curvature_hides_it(resolved, monkeypatch):
    def misled(objective, w, unit, covariance, *others):
        return undetermined(objective, w, unit, 1e-4 * np.eye(3), *others)

    monkeypatch.setattr("pinnsweep.training.uncertainty.posterior.undetermined", misled)
    changes = {"unknowns": {"a": 1, "b": 2, "u0": 3}, "equations": {"decay": "u_t = -(a + b)*u"}}
    result, _ = train(resolved(decay(TIMES, 1.5, 2) + SIGMA * NOISE, changes))
    assert [name for name, std in result.deviations.items() if std == np.inf] == ["a", "b"]


def test_an_unfinished_run_says_so_and_its_bars_reach_the_fit(resolved):
    readings = decay(TIMES, 1.5, 2) + SIGMA * NOISE
    result, _ = train(resolved(readings, stage="lbfgs", steps=3, uncertainty="laplace"))
    assert "k" in result.unsettled
    assert abs(result.unknowns["k"] - 1.5) < 2 * result.deviations["k"]


def test_a_plain_fit_has_the_band_of_linear_regression(resolved, tmp_path, capsys):
    line = dict.fromkeys(("equations", "conditions")) | {
        "fields": ["u"],
        "unknowns": {"a": 1, "b": 1},
        "ansatz": {"u": "a + b*t + 1e-9*net"},
        "scaling": "none",
    }
    settings = resolved(1 + 2 * TIMES + SIGMA * NOISE, line, "lm", 10, uncertainty="laplace")
    design = np.column_stack([np.ones(20), TIMES])
    covariance = np.linalg.inv((design.T / SIGMA**2) @ design)
    band = np.sqrt(np.einsum("ti,ij,tj->t", design, covariance, design))
    assert predicted(settings, train(settings), tmp_path, capsys) == pytest.approx(band, rel=0.02)


def test_a_band_widens_away_from_the_readings(resolved):
    fit = dict.fromkeys(("equations", "conditions", "unknowns"))
    fit |= {"fields": ["u"], "domain": {"t": [0, 4]}}
    truth = np.sin(2 * TIMES)
    _, artifacts = train(resolved(truth + SIGMA * NOISE, fit, "lm", 8, uncertainty="laplace"))
    t, u, std = (artifacts.solution[key] for key in ("axis.t", "field.u", "std.u"))
    among = (t > 0.1) & (t < 1.9)
    assert (abs(u - np.sin(2 * t)) < 3 * std)[among].all()
    assert std[among].max() < 0.03 < 0.2 < std[-1]


def test_an_interrupted_run_ends_with_the_same_bits(resolved, tmp_path):
    settings = resolved(decay(TIMES, 1.5, 2) + SIGMA * NOISE)
    whole = train(settings)

    class Stopping(Checkpoint):
        pauses = 0

        @property
        def due(self):
            self.pauses += 1
            if self.pauses > 0.8 * whole[0].steps:
                self.request_stop()
            return super().due

    with pytest.raises(Interrupted):
        train(settings, Stopping(tmp_path / "run.npz"))
    resumed = train(settings, Checkpoint(tmp_path / "run.npz"))
    assert resumed[0].deviations == whole[0].deviations
    np.testing.assert_equal(resumed[1].state, whole[1].state)


def test_the_default_follows_the_optimiser_and_the_problem(resolved):
    known = {"unknowns": None, "constants": {"k": 1, "u0": 2}}
    assert resolved(TIMES).uncertainty == "laplace"
    assert resolved(TIMES, known).uncertainty == "auto"  # until the readings prove noisy
    assert resolved(TIMES, stage="lm").uncertainty == "none"
    assert resolved(TIMES, known | {"data": None}, uncertainty="laplace").uncertainty == "none"


def test_what_cannot_have_error_bars_is_refused_before_training(resolved):
    learned = {"data": {"p": {"file": "p.csv", "noise": "s"}}}
    with pytest.raises(InputError, match="needs a sum of squares"):
        resolved(TIMES, learned, "lbfgs", uncertainty="laplace")
    with pytest.raises(InputError, match="takes up to 10,000 weights"):
        resolved(TIMES, stage="lbfgs", width=128, uncertainty="laplace")
