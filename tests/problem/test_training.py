"""The problems restated from bug reports, trained unchanged on the native engine."""

from pathlib import Path

import numpy as np
import pytest
import torch

from pinnsweep.settings.schema import NetSettings, Settings, Stage
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import train

NAMES = sorted(path.stem for path in Path(__file__).with_name("problems").glob("*.yaml"))


def settings(content, file, stage, **more):
    """A network and a sample small enough for a test."""
    small = {"net": NetSettings(width=12, depth=2), "points": 200, "boundary_points": 64}
    chosen = {"stages": (stage,), "dtype": "float64", "engine": "native", **small, **more}
    return resolve(Settings("mine", content, file, **chosen))


@pytest.mark.parametrize("name", NAMES)
def test_it_trains_unchanged(sample, name):
    resolved = settings(*sample(name), Stage("lm", 100, None))
    assert not resolved.notices
    result, _ = train(resolved.settings)
    assert (result.status, result.engine) == ("ok", "native")
    assert result.rel_l2 < 1e-3
    assert max(result.unknown_errors.values(), default=0) < 1e-3


def test_long_span_in_millimetres_and_in_kilometres(sample):
    def first_step(content, file):
        model = Pinn(settings(content, file, Stage()).settings, 1)
        model.objective.load(model.problem.draw(model.problem.sampling(), seed=0))
        return model.objective.loss_and_gradient(model.start())

    content, file = sample("long_span")
    torch.manual_seed(0)
    loss, gradient = first_step(content, file)
    torch.manual_seed(0)
    other_loss, other_gradient = first_step(content | {"constants": {"L": 6e-3}}, file)
    assert other_loss == pytest.approx(loss, rel=1e-13)
    np.testing.assert_allclose(other_gradient, gradient, rtol=0, atol=1e-13 * abs(gradient).max())


def test_changing_exact_changes_no_trained_weight(sample):
    content, file = sample("find_dispersion")
    watched = {"sampler": "adaptive", "resample": 20, "keep": "best", "patience": 30}
    runs = [
        train(settings(content | {"exact": exact}, file, Stage(steps=100), **watched).settings)
        for exact in (content["exact"], {"u": "1e6*x", "A": 50}, None)
    ]
    assert len({result.rel_l2 for result, _ in runs}) == 3
    for _, artifacts in runs[1:]:
        for name, weights in runs[0][1].state.items():
            np.testing.assert_array_equal(artifacts.state[name], weights)


def test_the_engines_agree_on_tables_parameters_integrals_and_inequalities(tmp_path):
    (tmp_path / "d.csv").write_text("x,D\n0,1\n0.3,2\n0.6,1.5\n1,3\n")
    content = {
        "domain": {"x": [0, 1]},
        "parameters": {"k": [1, 2]},
        "define": {"D": {"file": "d.csv"}},
        "equations": {"growth": "diff(D*u, x) = k*integral(u, x)"},
        "conditions": {"left": "u = 1 at x = 0", "rising": "u_x >= 0"},
    }
    file, stage = str(tmp_path / "mine.yaml"), Stage("lm", 3, None)
    native, eager = (
        train(settings(content, file, stage, engine=engine).settings)[0]
        for engine in ("native", "torch")
    )
    assert (native.engine, eager.engine) == ("native", "torch")
    assert native.loss == pytest.approx(eager.loss, rel=1e-6)
    assert list(native.fingerprint) == ["u"]
