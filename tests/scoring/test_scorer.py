"""Errors against a table of true values."""

import numpy as np
import pytest

from pinnsweep.problem import load_problem
from pinnsweep.scoring import scorer_of


@pytest.mark.parametrize(("row", "is_counted"), [(0, False), (20, True), (1275, True)])
def test_only_a_corner_that_would_make_up_the_error_is_left_out(tmp_path, row, is_counted):
    x, y = (each.ravel() for each in np.meshgrid(*[np.linspace(0, 1, 50)] * 2))
    true = np.full(len(x), 1.001)
    true[row] = 100
    np.savetxt(tmp_path / "u.csv", np.c_[x, y, true], delimiter=",", header="x,y,u", comments="")
    content = {
        "domain": {"x": [0, 1], "y": [0, 1]},
        "equations": {"heat": "u_xx + u_yy = 0"},
        "conditions": {"rim": "u = 1 on boundary"},
        "scaling": "none",
        "reference": "u.csv",
    }
    scorer = scorer_of(load_problem(content, str(tmp_path / "mine.yaml")))
    error = scorer.scores(lambda sample: [np.ones(len(sample.inputs))], np.empty(0))["rel_l2"]
    assert error > 0.5 if is_counted else error == pytest.approx(1e-3, rel=0.01)


def test_several_networks_at_once_have_the_errors_of_each_alone():
    content = {
        "domain": {"x": [0, 1], "y": [0, 1]},
        "equations": {"heat": "u_xx + k*u_yy = 0"},
        "conditions": {"rim": "u = 1 on boundary", "slope": "u_x = k at x = 0"},
        "unknowns": {"k": 1},
        "define": {"q": "k*u"},
        "scaling": "none",
        "exact": {"u": "1 + x", "q": "2 + 2*x"},
    }
    scorer = scorer_of(load_problem(content, "mine.yaml"))
    levels, tails = np.array([[1.0], [1.5], [4.0]]), np.array([[[2.0], [9.0], [0.5]]])
    together = scorer.errors(lambda sample: [levels * np.ones(len(sample.inputs))], tails)
    for level, tail, error in zip(levels, tails[0], together, strict=True):
        assert error == scorer.error(lambda s, u=level: [u * np.ones(len(s.inputs))], tail)
    assert len(set(together)) == 3
