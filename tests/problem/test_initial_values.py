"""An ODE is asked for initial values only if nothing else determines its solution."""

import pytest


@pytest.fixture
def warnings(load):
    def warnings(equations, conditions):
        content = {
            "domain": {"t": [0, 1]},
            "fields": ["u", "v"][: 1 + equations.count(";")],
            "equations": {f"e{i}": text for i, text in enumerate(equations.split("; "))},
            "conditions": {f"c{i}": text for i, text in enumerate(conditions.split("; ")) if text},
        }
        return load(content).warnings

    return warnings


@pytest.mark.parametrize(
    ("equations", "conditions"),
    [
        ("t*u_t + u = t", ""),
        ("u_tt + 2*u_t/t + u^5 = 0", "u = 1 at t = 0"),
        ("u_tt = 1", "u = 0 at t = 0; integral(u, t) = 1"),
        (
            "u_tt = v; v_tt = 1",
            "u = 0 at t = 0; u_t = 0 at t = 0; u = 1 at t = 1; u_t = 0 at t = 1",
        ),
        ("u_tt = v; u = t^3", ""),
    ],
)
def test_a_determined_problem_gets_no_warning(warnings, equations, conditions):
    assert warnings(equations, conditions) == ()


@pytest.mark.parametrize(
    ("equations", "conditions", "fix"),
    [
        ("u_t = 1 - 1e6*t*u", "", "'u = 0 at t = 0'"),
        ("u_tt + u_t/(1 + t) = 1", "u = 1 at t = 0", "'u_t = 0 at t = 0'"),
        ("u_tt = integral(u, t, 0, t)", "u = 1 at t = 0", "'u_t = 0 at t = 0'"),
        ("u_tt = v; v_tt = 1", "u = 0 at t = 0; u_t = 0 at t = 0; u = 1 at t = 1", "'v = 0 at t"),
    ],
)
def test_a_missing_initial_value_is_named(warnings, equations, conditions, fix):
    (warning,) = warnings(equations, conditions)
    assert fix in warning
