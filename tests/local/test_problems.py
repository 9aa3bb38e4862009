"""Each kind of problem that local networks take, against its closed form."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from pinnsweep.local import steady
from pinnsweep.local.equations import Formulation
from pinnsweep.local.features import Features
from pinnsweep.local.mesh import Mesher
from pinnsweep.local.partition import Box
from pinnsweep.problem import load_problem
from pinnsweep.support.errors import InputError
from pinnsweep.support.tasks import TaskPool
from pinnsweep.training.run import train

PROBLEMS = {
    "a beam of fourth order": """
        domain: {x: [0, 2]}
        equations: {bend: u_xxxx = 16*sin(2*x)}
        conditions: {held: u = sin(2*x) on boundary, level: u_x = 2*cos(2*x) on boundary}
        exact: {u: sin(2*x)}""",
    "a plate of fourth order": """
        domain: {x: [0, 1], y: [0, 1]}
        define: {g: x*exp(x)*sin(y)}
        equations: {bend: u_xxxx + 2*u_xxyy + u_yyyy = 0}
        conditions: {held: u = g on boundary, level: u_n = g_n on boundary}
        exact: {u: g}""",
    "a re-entrant corner in millimetres": """
        domain: {x: [-50, 50], y: [-50, 50]}
        region: {notch: x <= 0 or y <= 0}
        define: {g: "300 + (x^2 + y^2)^(1/3)*cos(2/3*atan2(x - y, -x - y))"}
        equations: {heat: u_xx + u_yy = 0}
        conditions: {edge: u = g on boundary}
        exact: {u: g}""",
    "a flux through a hole": """
        domain: {x: [-1, 1], y: [-1, 1]}
        region: {hole: x^2 + y^2 >= 0.09}
        define: {g: log(x^2 + y^2) + x}
        equations: {heat: u_xx + u_yy = 0}
        conditions: {outer: u = g on box, rim: u_n = g_n on hole}
        exact: {u: g}""",
    "a nonlinear system": """
        constants: {k: 20 - sqrt(400 + 4*pi^2)}
        domain: {x: [-0.5, 1], y: [-0.5, 0.5]}
        fields: [u, v, p]
        define: {a: 1 - exp(k*x)*cos(2*pi*y), b: k/(2*pi)*exp(k*x)*sin(2*pi*y)}
        equations:
          along: u*u_x + v*u_y + p_x = (u_xx + u_yy)/40
          across: u*v_x + v*v_y + p_y = (v_xx + v_yy)/40
          mass: u_x + v_y = 0
        conditions:
          walls_u: u = a on boundary
          walls_v: v = b on boundary
          gauge: p = 0 at x = 0, y = 0
        exact: {u: a, v: b, p: (1 - exp(2*k*x))/2}""",
    "three coordinates": """
        domain: {x: [0, 1], y: [0, 1], z: [0, 1]}
        equations: {heat: u_xx + u_yy + u_zz = 2}
        conditions: {walls: u = exp(x)*sin(y) + z^2 on boundary}
        exact: {u: exp(x)*sin(y) + z^2}""",
    "a periodic wave": """
        domain: {x: [0, 1], t: [0, 1]}
        equations: {wave: u_tt = u_xx}
        conditions:
          shape: u = sin(2*pi*x) at t = 0
          speed: u_t = -2*pi*cos(2*pi*x) at t = 0
          ring: periodic in x
        exact: {u: sin(2*pi*(x - t))}""",
    "a travelling front": """
        domain: {x: [-10, 10], t: [0, 4]}
        define: {g: 1/(1 + exp(x - 5*t/sqrt(6)))^2}
        equations: {fisher: u_t = u_xx + g_t - g_xx + u*(1 - u) - g*(1 - g)}
        conditions: {ends: u = g on boundary, start: u = g at t = 0}
        exact: {u: g}""",
    "a final condition": """
        domain: {t: [0, 3]}
        equations: {growth: u_t = u*(1 - u)}
        conditions: {end: u = 1/(1 + exp(-3)) at t = 3}
        exact: {u: 1/(1 + exp(-t))}""",
    "a short pulse": """
        domain: {t: [0, 1000]}
        equations: {kick: "u_t = where(400 < t < 400.001, 1000, 0)"}
        conditions: {start: u = 0 at t = 0}
        exact: {u: "where(t > 400, 1, 0)"}""",
    "a field on each side of a slice": """
        domain: {x: [0, 1], y: [0, 1]}
        fields: [a, b]
        equations: {left: a_xx + a_yy = 0 if x < 0.3, right: b_xx + b_yy = 0 if x > 0.3}
        define: {g: exp(x - 0.3)*sin(y), h: (cosh(x - 0.3) + sinh(x - 0.3)/5)*sin(y)}
        conditions:
          outer_a: a = g on boundary if x < 0.3
          outer_b: b = h on boundary if x > 0.3
          contact: a = b at x = 0.3
          flux: a_x = 5*b_x at x = 0.3
        exact: {a: g, b: h}""",
    "an ansatz": """
        domain: {x: [0, 1]}
        equations: {rod: u_xx = -pi^2*sin(pi*x)}
        ansatz: {u: x*(1 - x)*net}
        exact: {u: sin(pi*x)}""",
    "a parameter": """
        domain: {x: [0, 1]}
        parameters: {k: [1, 4]}
        equations: {fin: u_xx = k^2*u}
        conditions: {root: u = 1 at x = 0, tip: u_x = 0 at x = 1}
        exact: {u: cosh(k*(1 - x))/cosh(k)}""",
    "an integral": """
        domain: {x: [0, pi], t: [0, 1]}
        equations: {heat: "u_t = 2*u_xx + integral(u, x, 0, pi) - 2*exp(-2*t)"}
        conditions: {ends: u = 0 on boundary, start: u = sin(x) at t = 0}
        exact: {u: exp(-2*t)*sin(x)}""",
    "a field of fewer coordinates": """
        domain: {x: [0, 1], t: [0, 1]}
        fields: [u, s]
        depends: {s: [t]}
        equations: {heat: u_t = u_xx}
        conditions:
          left: u = s at x = 0
          store: s_t = u_x at x = 0
          right: u = exp(1 + t) at x = 1
          start_u: u = exp(x) at t = 0
          start_s: s = 1 at t = 0
        exact: {u: exp(x + t), s: exp(t)}""",
    "an eigenvalue, with a norm and an inequality": """
        domain: {x: [0, 2]}
        unknowns: {E: 1}
        equations: {well: -u_xx = E*u}
        conditions: {walls: u = 0 on boundary, norm: "integral(u^2, x) = 1", sign: u >= 0}
        exact: {u: sin(pi*x/2), E: pi^2/4}""",
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_it_reaches_the_tolerance_and_knows_its_error(solved, name):
    result = solved(PROBLEMS[name], tolerance=1e-4)
    estimate = max(result.refinement_errors.values())
    assert result.stopped == "the estimated error reached the tolerance"
    assert result.centered_l2 <= max(3 * estimate, 1e-7) and estimate <= 1e-4


def test_a_march_that_rounding_limits_knows_its_error(solved):
    problem = """
        domain: {x: [0, 2*pi], t: [0, 1]}
        define: {bump: exp(-8*(x/pi - 1)^2)}
        equations: {growth: u_t = 5*u*(1 - u)}
        conditions: {start: u = bump at t = 0}
        exact: {u: bump/(bump + (1 - bump)*exp(-5*t))}"""
    result = solved(problem, tolerance=1e-10)
    assert result.centered_l2 < 3 * result.refinement_errors["u"] < 1e-6


@pytest.mark.parametrize("source", ["exp(-r2/a^2)", "where(r2 < a^2, 1, 0)"])
def test_a_source_far_narrower_than_the_first_boxes_is_found(solved, source):
    problem = f"""
        constants: {{a: 1e-3}}
        domain: {{x: [0, 1], y: [0, 1]}}
        define: {{r2: (x - 0.377)^2 + (y - 0.613)^2}}
        equations: {{heat: "u_xx + u_yy = -4/a^2*{source}"}}
        conditions: {{edge: u = -log(r2) on boundary}}
        exact: {{u: -log(r2)}}"""
    assert solved(problem, budget=4000).centered_l2 < 0.05


def test_continuation_finds_what_gauss_newton_does_not_reach_from_rest(solved, monkeypatch):
    loads, fit = [], steady.gauss_newton
    monkeypatch.setattr(
        steady, "gauss_newton", lambda *a, **k: loads.append(k["load"]) or fit(*a, **k)
    )
    problem = """
        domain: {x: [0, 1]}
        define: {g: 18*x^2}
        equations: {diode: u_xx - 36 = sinh(u) - sinh(g)}
        conditions: {ends: u = g on boundary}
        scaling: {u: {offset: 0, size: 18}}
        exact: {u: g}"""
    assert solved(problem).centered_l2 < 1e-5
    assert min(loads) < 1


def test_continuation_starts_anew_where_a_coarse_solution_leads_nowhere(solved, monkeypatch):
    loads, fit = [], steady.gauss_newton

    def failing_once(*args, **keys):
        loads.append(keys["load"])
        return fit(*args, **keys)._replace(converged=len(loads) != 2)

    monkeypatch.setattr(steady, "gauss_newton", failing_once)
    monkeypatch.setattr(steady, "UNRESOLVED", 0)
    problem = LINE | {"equations": {"rod": "u_xx = u^3 - x^3"}, "exact": {"u": "x"}}
    assert solved(problem).centered_l2 < 1e-6
    assert loads[:3] == [1, 1, 0.25]


def test_the_first_boxes_are_no_longer_than_a_wave(solved):
    problem = """
        domain: {x: [0, 1]}
        equations: {sound: u_xx + 200^2*u = 0}
        conditions: {ends: u = sin(200*x) on boundary}
        exact: {u: sin(200*x)}"""
    result = solved(problem, tolerance=1e-3)
    assert result.centered_l2 < 1e-3
    assert result.steps <= 3


def test_a_chaotic_problem_is_solved_as_well_as_it_says(settings):
    problem = """
        domain: {t: [0, 14]}
        fields: [a, b, c]
        equations: {one: a_t = 10*(b - a), two: b_t = a*(28 - c) - b, three: c_t = a*b - 8*c/3}
        conditions: {a0: a = -8 at t = 0, b0: b = 7 at t = 0, c0: c = 27 at t = 0}"""
    result, artifacts = train(settings(problem, 1e-3))
    t, found = artifacts.solution["axis.t"], artifacts.solution["field.a"]

    def slopes(_, y):
        return 10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 * y[2] / 3

    true = solve_ivp(slopes, (0, 14), [-8, 7, 27], "DOP853", t, rtol=1e-13, atol=1e-13).y[0]
    assert (found - true).std() / true.std() <= 3 * result.refinement_errors["a"] <= 3e-3


def test_it_recovers_a_constant_from_readings(solved, tmp_path):
    rows = "".join(f"{x},{2.718281828459045 ** (-1.7 * x)}\n" for x in (0.2, 0.5, 0.9))
    (tmp_path / "readings.csv").write_text(f"x,u\n{rows}")
    problem = {
        "domain": {"x": [0, 1]},
        "unknowns": {"k": 0.5},
        "equations": {"decay": "u_x = -k*u"},
        "conditions": {"start": "u = 1 at x = 0"},
        "data": {"probes": str(tmp_path / "readings.csv")},
    }
    assert solved(problem).unknowns["k"] == pytest.approx(1.7, rel=1e-6)


@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "silu", "softplus", "gelu"])
def test_other_activations(solved, activation):
    assert solved(PROBLEMS["a parameter"], 1e-3, activation=activation).centered_l2 < 1e-3


def test_a_fixed_grid_is_not_refined(solved):
    result = solved(PROBLEMS["a periodic wave"], subdomains="3x2", width=88)
    assert (result.subdomains, result.weights) == (6, 6 * 91)
    assert result.centered_l2 < 1e-5


def test_a_fixed_grid_is_fitted_as_well_as_it_can_be(solved):
    assert solved(PROBLEMS["a final condition"], subdomains="4").centered_l2 < 1e-9


def test_one_subdomain_may_be_its_own_periodic_neighbour(solved):
    assert solved(PROBLEMS["a periodic wave"], subdomains="1x2", width=150).centered_l2 < 1e-4


def test_refinement_ends_at_the_budget(solved):
    result = solved(PROBLEMS["a re-entrant corner in millimetres"], 1e-12, budget=2500)
    assert result.stopped == "the budget of weights was reached"
    assert 1500 < result.weights <= 2500


def test_it_keeps_the_last_solution_that_fitted_in_memory(solved, monkeypatch):
    monkeypatch.setattr("pinnsweep.support.machine.free_memory", lambda: 3e7)
    result = solved(PROBLEMS["a re-entrant corner in millimetres"], 1e-12)
    assert result.stopped == "more weights would not fit in memory"
    assert result.centered_l2 < 1e-2


LINE = {"domain": {"x": [0, 1]}, "conditions": {"ends": "u = x on boundary"}}
ROD = LINE | {"equations": {"rod": "u_xx = 0"}}


@pytest.mark.parametrize(
    ("problem", "keys", "message"),
    [
        (ROD | {"parameters": dict.fromkeys("abc", (0, 1))}, {}, "4 coordinates and parameters"),
        (LINE | {"equations": {"rod": "diff(u, x, 6) = 0"}}, {}, "derivative of order 6"),
        (LINE | {"equations": {"floor": "min(u, 2 - u_xx) = 0"}}, {}, "has a contact, floor"),
        (ROD, {"activation": "relu"}, "needs a smooth activation"),
        (ROD, {"width": 500}, "takes a width from 3 to 39"),
        (ROD, {"subdomains": "2x2"}, "a number for each of x, as in subdomains=4,"),
    ],
)
def test_what_it_cannot_take_is_refused(settings, problem, keys, message):
    with pytest.raises(InputError, match=message):
        settings(problem, **keys)


@pytest.mark.parametrize("side", [0.1, 1e-8])
def test_an_interface_joins_the_boxes_on_its_sides_however_small(settings, side):
    problem = load_problem(settings(PROBLEMS["a field on each side of a slice"]).problem, "")
    layered = {
        "domain": {"x": [0, 1], "y": [0, 1]},
        "materials": {"steel": {"where": "x < 0.3", "k": 1}, "brass": {"k": 5}},
        "equations": {"heat": "div(k*grad(u)) = 0"},
        "conditions": {"edge": "u = x on boundary"},
    }
    for each in (problem, load_problem(layered, "")):
        mesher = Mesher(Formulation(each), Features(2, 12, "sin", 0))
        around = Box(np.array([0.3 - side, 0.5]), np.array([0.3 + side, 0.5 + side]))
        patches, _ = mesher.rows(mesher.cells(around.cut(0, 0.3)), (), lambda: None, TaskPool())
        assert sum(len(patch.owners) == 2 for _, patch in patches) == 1
