"""A parameter is an input of the network that is neither space nor time."""

import numpy as np
import pytest

from pinnsweep.report.figures import solution
from pinnsweep.scoring import scorer_of

LINE = {"domain": {"x": [0, 1]}, "parameters": {"k": [1, 3]}, "equations": {"fit": "u_x = k"}}


@pytest.mark.parametrize("seed", range(2))
def test_it_has_no_boundary_and_no_normal(load, seed):
    low, high = map(float, np.sort(np.random.default_rng(seed).uniform(0.2, 0.9, 2)))
    model = load(f"""
        domain: {{x: [-1, 1], y: [-1, 1]}}
        parameters: {{r: [{low}, {high}]}}
        region: {{disc: x^2 + y^2 <= r^2}}
        equations: {{heat: u_xx + u_yy = 1}}
        conditions: {{rim: u + u_n = 0 on boundary}}
    """).model
    rim = model.rules[1].source.survey
    np.testing.assert_allclose(np.hypot(rim["x"], rim["y"]), rim["r"], rtol=1e-9)
    np.testing.assert_allclose(rim["normal(x)"], rim["x"] / rim["r"], atol=1e-8)
    assert np.ptp(rim["r"]) > 0.9 * (high - low)
    assert "u_r" not in map(str, model.jets.used(model.rules[1].residual))


def test_the_picture_has_both_ends_and_the_middle(load):
    problem = load(LINE | {"exact": {"u": "k*x"}})
    assert "parameter   k" in problem.describe(problem.sampling())
    picture = scorer_of(problem).picture(lambda sample: [sample.inputs[:, 1]], np.empty(0))
    shown = [axes for axes in solution.draw([picture]).axes if axes.get_title().startswith("u\n")]
    assert [axes.get_title() for axes in shown] == ["u\nk = 1", "u\nk = 2", "u\nk = 3"]
    for k, axes in zip((1, 2, 3), shown, strict=True):
        network, reference = (line.get_xydata().T for line in axes.lines)
        np.testing.assert_allclose(reference[1], k * reference[0])
        np.testing.assert_allclose(network[1], problem.scales.sizes["u"] * (k - 2))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"parameters": {"k": 2}}, "parameters.k: "),
        ({"parameters": {"t": [0, 1]}}, "t is time"),
        ({"constants": {"k": 2}}, "declared twice"),
        ({"constants": {"c": "2*k"}}, "name the quantity under `define`"),
        ({"conditions": {"end": "u_n = 0 at k = 3"}}, "no outward normal"),
        ({"conditions": {"end": "u = normal(k) on boundary"}}, "no component in a parameter"),
    ],
)
def test_it_is_refused(refusal, change, cause):
    assert cause in refusal(LINE | change)
