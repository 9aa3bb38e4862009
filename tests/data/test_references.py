"""The solvers, through problem files, against closed forms, conserved quantities and SciPy."""

import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from pinnsweep.problem import load_problem
from pinnsweep.problem.problem import Problem
from pinnsweep.scoring import references, truth_of
from pinnsweep.support.errors import InputError

RING = "periodic in x"
ZERO = "u = 0 on boundary"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PINNSWEEP_CACHE", str(tmp_path))
    return tmp_path / "references"


def content(solver, equations, conditions, **more):
    return {
        "domain": {"x": [-1, 1], "t": [0, 1]},
        "equations": {f"e{i}": text for i, text in enumerate(equations)},
        "conditions": {f"c{i}": text for i, text in enumerate(conditions)},
        "reference": {"solver": solver},
        **more,
    }


def solved(*arguments, **more):
    return truth_of(Problem(content(*arguments, **more), "mine.yaml"))


def error(values, exact):
    return np.linalg.norm(values - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("nu", [0.02, 0.3])
@pytest.mark.parametrize(
    ("solver", "ends"),
    [
        ("cole_hopf", [ZERO]),
        ("cole_hopf", ["u = 0 at x = -1", "0 = u at x = 1"]),
        ("cole_hopf", [RING]),
        ("etdrk4", [RING]),
    ],
)
def test_burgers_follows_its_constant(solver, ends, nu):
    start = "u = nu*pi*sin(pi*x)/(1.5 + cos(pi*x)) at t = 0"
    truth = solved(solver, ["u_t + diff(u^2, x) = nu*u_xx"], [start, *ends], constants={"nu": nu})
    x, decay = np.pi * truth.points["x"], np.exp(-nu * np.pi**2 * truth.points["t"])
    exact = nu * np.pi * decay * np.sin(x) / (1.5 + decay * np.cos(x))
    assert error(truth.values["u"], exact) < truth.accuracy + 1e-13 < 2e-8


def test_the_two_solvers_agree_on_a_drifting_shock():
    problem = ["u_t + u*u_x = 0.02*u_xx"], ["u = 0.5 - sin(pi*x) at t = 0", RING]
    first, second = solved("cole_hopf", *problem), solved("etdrk4", *problem)
    assert error(first.values["u"], second.values["u"]) < first.accuracy + second.accuracy < 1e-7


def test_coupled_fields_keep_a_soliton():
    truth = solved(
        "etdrk4",
        ["v_t = u_zz/2 + (u^2 + v^2)*u", "-u_t = v_zz/2 + (u^2 + v^2)*v"],
        ["u = cos(z)/cosh(z) at t = 2", "v = sin(z)/cosh(z) at t = 2", "periodic in z"],
        domain={"t": [2, 3], "z": [-30, 30]},
        fields=["u", "v"],
    )
    z, t = truth.points["z"], truth.points["t"] - 2
    exact = np.exp(1j * z) / np.cosh(z - t)
    assert error(truth.values["u"] + 1j * truth.values["v"], exact) < truth.accuracy < 1e-8


def test_third_derivatives_carry_a_kdv_soliton():
    truth = solved(
        "etdrk4",
        ["u_t + 6*u*u_x + u_xxx = 0"],
        ["u = 0.5/cosh(x/2)^2 at t = 0", RING],
        domain={"x": [-40, 40], "t": [0, 1]},
    )
    exact = 0.5 / np.cosh((truth.points["x"] - truth.points["t"]) / 2) ** 2
    assert error(truth.values["u"], exact) < truth.accuracy < 1e-8


def test_coefficients_may_vary_in_space_and_time():
    truth = solved("etdrk4", ["u_t = cos(pi*x)*u - u^3 + sin(3*t)"], ["u = 1 at t = 0", RING])
    x, t = np.unique(truth.points["x"]), np.unique(truth.points["t"])

    def rate(time, u):
        return np.cos(np.pi * x) * u - u**3 + np.sin(3 * time)

    scipy = solve_ivp(rate, (0, 1), np.ones_like(x), t_eval=t, rtol=1e-12, atol=1e-12)
    assert error(truth.values["u"], scipy.y.ravel()) < 1e-9


BURGERS, START = "u_t + u*u_x = 0.1*u_xx", "u = -sin(pi*x) at t = 0"


@pytest.mark.parametrize(
    ("solver", "equation", "conditions", "message"),
    [
        ("colehopf", BURGERS, [START, ZERO], "no solver 'colehopf'. Did you mean 'cole_hopf'?"),
        ("cole_hopf", f"{BURGERS} + x", [START, ZERO], "solves only u_t + a*u*u_x = nu*u_xx"),
        ("cole_hopf", "u_t + u*u_x = 0", [START, ZERO], "with constant a and nu > 0"),
        ("cole_hopf", "u_t = (2 + x)*u_xx", [START, ZERO], "with constant a and nu > 0"),
        ("cole_hopf", BURGERS, [START, "u = t on boundary"], "cannot also meet 'c1'"),
        ("cole_hopf", BURGERS, [START, "u_x = 0 on boundary"], "cannot also meet 'c1'"),
        ("cole_hopf", BURGERS, [START, ZERO, "u = 0 at x = 0"], "cannot also meet 'c2'"),
        ("cole_hopf", BURGERS, [START, "u = 0 at x = 1"], "held at zero on both"),
        ("cole_hopf", BURGERS, [f"{START} if x < 0", ZERO], "one initial value for each field"),
        ("cole_hopf", f"{BURGERS} if x < 0", [START, ZERO], "one equation for each field's"),
        ("etdrk4", BURGERS, [START, ZERO], "needs a `periodic in` condition"),
        ("etdrk4", BURGERS, [START, RING, "u = 0 at t = 1"], "cannot meet 'c2'"),
        ("etdrk4", "u_tt = u_xx", [START, RING], "'e0' has u_tt"),
        ("etdrk4", "u_t^2 = u_xx", [START, RING], "one equation for each field's"),
        ("etdrk4", "u_t = -u_xx", [START, RING], "does not stay finite"),
        ("etdrk4", "u_t + u_x = 0", ["u = sign(x) at t = 0", RING], "still changes by"),
    ],
)
def test_another_problem_is_refused(solver, equation, conditions, message, monkeypatch):
    monkeypatch.setattr(references, "LEVELS", 2)
    with pytest.raises(InputError, match=rf"mine\.yaml.*reference.*{re.escape(message)}"):
        truth_of(load_problem(content(solver, [equation], conditions), "mine.yaml"))


def test_the_cache_is_by_problem_and_mends_itself(cache, capsys):
    def heat(**more):
        truth = solved("etdrk4", ["u_t = u_xx"], [START, RING], **more)
        return truth.values["u"].tolist(), "Computing the reference" in capsys.readouterr().err

    values, computed = heat()
    assert computed
    assert heat() == (values, False)
    (file,) = cache.iterdir()
    file.write_bytes(file.read_bytes()[:999])
    assert heat() == (values, True)
    assert heat(domain={"x": [-1, 1], "t": [0, 2]})[1]
