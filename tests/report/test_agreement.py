"""The judgement of two solutions, on arrays."""

import numpy as np
import pytest

from pinnsweep.problem import load_problem
from pinnsweep.trained.agreement import LARGE, agreement
from pinnsweep.trained.peaks import residuals_at_peaks

WAVE = np.sqrt(2) * np.sin(np.linspace(0, 2 * np.pi, 100, endpoint=False))  # its variation is 1


def judged(first, second, residuals=(1e-8, 1e-9)):
    return agreement([first, second], residuals, {"u": 1, "v": 1})


def test_the_distance_is_over_the_variation_of_the_worst_field():
    found = judged({"u": 300 + WAVE, "v": WAVE}, {"u": 300.001 + WAVE, "v": WAVE + 1e-6})
    assert found.better == 1
    assert found.centered == found.distance == pytest.approx(1e-3)
    assert "differ in u by 50%" in judged({"u": 300 + WAVE}, {"u": 300.5 + WAVE}).cause


def test_the_accuracy_is_in_the_units_of_rel_l2():
    found = judged({"u": 300 + WAVE}, {"u": 300.001 + WAVE})
    assert found.accuracy == pytest.approx(1e-3 / 300, rel=1e-3)


def test_a_shared_error_shows_as_a_residual():
    same = {"u": WAVE}
    assert judged(same, same, (1e-4, 2e-4)).centered >= 1e-4
    found = judged(same, same, (0.3, 0.4))
    assert found.accuracy is None
    assert "both keep a residual of 3.0e-01" in found.cause


def test_noise_is_neither_scored_nor_a_disagreement():
    found = judged(
        {"u": 1 + 1e-9 * WAVE, "v": 1e-9 * WAVE}, {"u": 1 - 1e-9 * WAVE, "v": -1e-9 * WAVE}
    )
    assert list(found.values) == ["u"]
    assert found.accuracy < 1e-8
    assert judged({"u": 1e-9 * WAVE}, {"u": 0 * WAVE}).cause == "both solutions are zero"


def test_a_solution_that_is_not_finite_agrees_with_none():
    assert judged({"u": np.where(WAVE > 1, np.nan, WAVE)}, {"u": WAVE}).accuracy is None


class Cubic:
    """u = x^3, which has never met a peak."""

    fields, unknowns = ("u",), {}

    def __call__(self, points):
        return points[:, :1] ** 3


@pytest.mark.parametrize(
    ("equation", "least", "most"),
    [
        ("u_xx + u_yy = 6*x - exp(-((x-0.37)^2 + (y-0.61)^2)/1e-6)/(pi*1e-6)", LARGE, 1),
        ("u_xx + u_yy + u_x/(x^2 + y^2) = 6*x + 3*x^2/(x^2 + y^2)", 0, 1e-12),
    ],
)
def test_a_narrow_source_shows_in_the_residual_and_a_pole_does_not(equation, least, most):
    content = {
        "domain": {"x": [0, 1], "y": [0, 1]},
        "equations": {"heat": equation},
        "conditions": {"edge": "u = x^3 on boundary"},
    }
    (found,) = residuals_at_peaks(load_problem(content, "own.yaml"), [Cubic()])
    assert least <= found <= most
