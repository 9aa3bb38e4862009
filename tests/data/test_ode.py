"""`reference: {solver: ode}` against closed forms. Each case holds it to its stated accuracy."""

import re

import numpy as np
import pytest
from scipy.special import erf

from pinnsweep.problem.reading.content import read_model
from pinnsweep.scoring.references import ode, solve
from pinnsweep.support.errors import InputError


@pytest.fixture(autouse=True)
def quick(tmp_path, monkeypatch):
    monkeypatch.setenv("PINNSWEEP_CACHE", str(tmp_path))
    monkeypatch.setattr(ode, "FEWEST_STEPS", 50)


def solved(equations, conditions, span=(0, 2), **more):
    content = {
        "domain": {"t": list(span)},
        "equations": {f"e{i}": text for i, text in enumerate(equations.split("; "))},
        "conditions": {f"c{i}": text for i, text in enumerate(conditions.split("; "))},
        **more,
    }
    return solve("ode", read_model(content, "mine.yaml")[0])


def check(found, exact, at_most=1e-8):
    axes, fields, accuracy = found
    (times,) = axes.values()
    for values, true in zip(fields.values(), np.atleast_2d(exact(times)), strict=True):
        assert np.linalg.norm(values - true) / np.linalg.norm(true) <= accuracy < at_most


ZERO, ONE = "u = 0 at t = 0", "u = 1 at t = 0"
SINGLE = {
    "second order": ("u_tt + 9*u = 0", f"{ZERO}; u_t = 3 at t = 0", lambda t: np.sin(3 * t)),
    "mixed conditions": ("u_tt = u", "u + u_t = 2 at t = 0; u = u_t at t = 0", np.exp),
    "final condition": ("u_t = -t*u", "u = 1 at t = 2", lambda t: np.exp(2 - t**2 / 2)),
    "in the middle": ("u_t = u", "u = 1 at t = 0.7", lambda t: np.exp(t - 0.7)),
    "flux form": ("diff((1 + t)*u_t, t) = 0", f"{ZERO}; u_t = 1 at t = 0", np.log1p),
    "implicit": ("u_t + u_t^3 = u + u^3", ONE, np.exp),
    "chosen branch": ("u_t^2 = u^2", f"{ONE}; u_t = -1 at t = 0", lambda t: np.exp(-t)),
    "stiff": ("u_t = -1e7*(u - cos(t)) - sin(t)", ONE, np.cos),
    "tiny seed": (
        "u_t = 25*u*(1 - u)",
        "u = 1e-15 at t = 0",
        lambda t: 1 / (1 + 1e15 * np.exp(-25 * t)),
    ),
    "all but vanishes": ("u_t = 100*(t - 1)*u", ONE, lambda t: np.exp(50 * t * (t - 2))),
    "jump": ("u_t = where(t < 0.7, 0, 1) - u", ZERO, lambda t: -np.expm1(np.minimum(0.7 - t, 0))),
    "square pulse": (
        "u_t = where(abs(t - 0.7003) < 1e-6, 5e5, 0)",
        ZERO,
        lambda t: 1.0 * (t > 0.7003),
    ),
    "pulse train": (
        "u_t = where(sin(2*pi*(t - 0.0003)) > cos(2e-6*pi), 5e5, 0)",
        ZERO,
        lambda t: np.floor(t + 0.7497),
    ),
    "switch by the state": (
        "u_t = where(u < 1, 2, 1/2)",
        ZERO,
        lambda t: np.minimum(2 * t, 0.75 + t / 2),
    ),
    "dry friction": (
        "u_tt + 4*u = -0.4*sign(u_t)",
        f"{ONE}; u_t = 0 at t = 0",
        lambda t: np.where(t < np.pi / 2, 0.1 + 0.9 * np.cos(2 * t), 0.7 * np.cos(2 * t) - 0.1),
    ),
    "slow in a narrow window": (
        "u_t = where(abs(u - 0.5) < 5e-5, 1e-3, 1)",
        ZERO,
        lambda t: np.interp(t, [0, 0.49995, 0.59995, 2], [0, 0.49995, 0.50005, 1.9001]),
    ),
}


@pytest.mark.parametrize("name", SINGLE)
def test_one_equation(name):
    equation, conditions, exact = SINGLE[name]
    check(solved(equation, conditions), exact, 1e-3 if name == "pulse train" else 1e-6)


@pytest.mark.parametrize("centre", [0.7003, 1.19203, 1.56843])
@pytest.mark.parametrize("height", [1e6, 1e7])
def test_the_accuracy_allows_for_rounded_times_in_a_smooth_pulse(height, centre):
    found = solved(f"u_t = {height}*exp(-{height**2}*(t - {centre})^2)", ONE)
    check(found, lambda t: 1 + np.sqrt(np.pi) / 2 * (1 + erf(height * (t - centre))), 1e-6)
    assert found[2] > 0.5 * height * np.spacing(centre)


def test_fields_of_very_different_sizes():
    found = solved(
        "a_t = 1e24*b; b_t = -1e-24*a", "a = 1e12 at t = 0; b = 0 at t = 0", fields=["a", "b"]
    )
    check(found, lambda t: [1e12 * np.cos(t), -1e-12 * np.sin(t)])


def test_coupled_rates_and_a_field_without_a_derivative():
    equations = "a_x + b_x = -a - 2*b; a_x - b_x = 2*b - a; a + b + c = 3"
    conditions = "a = 1 at x = 0; b = 1 at x = 0; c = 1 at x = 0"
    found = solved(equations, conditions, fields=["a", "b", "c"], domain={"x": [0, 1]})
    check(found, lambda x: [np.exp(-x), np.exp(-2 * x), 3 - np.exp(-x) - np.exp(-2 * x)])


@pytest.mark.parametrize("interpolation", ["linear", "nearest"])
def test_a_spike_in_a_table_is_not_missed(interpolation, tmp_path):
    (tmp_path / "q.csv").write_text("t,q\n0,0\n0.70029,0\n0.7003,5e4\n0.70031,0\n2,0\n")
    table = {"file": str(tmp_path / "q.csv"), "interpolation": interpolation}
    _, fields, _ = solved("u_t = 2*q", ZERO, define={"q": table})
    assert fields["u"][-1] == pytest.approx(1, rel=1e-8)


def test_an_integral_up_to_the_present():
    check(solved("u_t = -integral(u, t, 0, t)", ONE), np.cos)


@pytest.mark.parametrize(
    ("equation", "conditions", "message"),
    [
        ("u_tt = -u", f"{ZERO}; u = 1 at t = 2", "all hold at one value of t"),
        ("u_tt = -u", ZERO, "one value each to u, u_t"),
        ("u_t = -u", "u^2 = 1 at t = 0", "one value each to u"),
        ("u_t = -u", f"{ONE}; u_t = 1 at t = 0", "no single value of u_t that meets"),
        ("u_t >= u", ONE, "is an inequality"),
        ("u_t^2 = u", ONE, "several values of u_t"),
        ("t*u_t = u", ZERO, "at t = 0 the equations give no single value of u_t"),
        ("u_t = u^2", ONE, "blows up, or its equations break down, at t = "),
        ("u_t = sqrt(u)", ZERO, "unstable or not unique"),
        ("u_tt = 900*u", f"{ONE}; u_t = -30 at t = 0", "unstable or not unique"),
    ],
)
def test_what_cannot_be_trusted_is_refused(equation, conditions, message, monkeypatch):
    monkeypatch.setattr(ode, "TOLERANCES", ode.TOLERANCES[:1])
    monkeypatch.setattr(ode, "MOST_STEPS", 3000)
    with pytest.raises(InputError, match=re.escape(message)):
        solved(equation, conditions)
