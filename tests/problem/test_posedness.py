"""Wrongly posed problems get one warning, with its fix. Their well-posed neighbours get none."""

import pytest

DOMAINS = {
    "x": {"x": [0, 1]},
    "xt": {"x": [0, 1], "t": [0, 1]},
    "xy": {"x": [0, 1], "y": [0, 1]},
    "xyt": {"x": [0, 1], "y": [0, 1], "t": [0, 1]},
}
X = [0.2, 0.5, 0.8]
HOLE = {"region": {"hole": "(x - 0.5)^2 + (y - 0.5)^2 >= 0.04"}}
WEDGE = {"region": {"wall": {"polygon": [[0, 0], [1, 0], [0, 1]]}}}
FAMILY = {"parameters": {"k": [1, 2]}}
STEP = {"region": {"step": "x <= 0.5 or y <= 0.5"}}
LAYERS = {"define": {"k": "where(x < 0.5, 1, 10)"}}
UV, UVP = {"fields": ["u", "v"]}, {"fields": ["u", "v", "p"]}
LAPLACE = "u_xx + u_yy = 0"
HEAT = "u_t = u_xx + u_yy"
STOKES = "p_x = u_xx + u_yy; p_y = v_xx + v_yy; u_x + v_y = 0"
UNSTEADY = "u_t + p_x = u_xx + u_yy; v_t + p_y = v_xx + v_yy; u_x + v_y = 0"
WALLS = "u = y on boundary; v = 0 on boundary"
STARTS = "u = y at t = 0; v = 0 at t = 0"
STARTS_1D = "u = x at t = 0; v = 0 at t = 0"
SIDES = "u_xx = 0 if x < 0.5; v_xx = 0 if x > 0.5"
JOINED = "u = v at x = 0.5; u_x = 9*v_x at x = 0.5"
ENDS = "u = 0 at x = 0; u = 1 at x = 1"
STREAM = {"fields": ["psi"], "define": {"u": "psi_y", "v": "-psi_x"}}
CAVITY = "psi_xxxx + 2*psi_xxyy + psi_yyyy = 0"


@pytest.fixture
def warnings(load):
    def warnings(domain, equations, conditions, more):
        content = {
            "domain": DOMAINS[domain],
            "equations": {f"e{i}": text for i, text in enumerate(equations.split("; "))},
            "conditions": {f"c{i}": text for i, text in enumerate(conditions.split("; ")) if text},
        }
        return load(content | more, d={"x": X, "t": X, "u": X}).warnings

    return warnings


# fmt: off
WRONG = [
    ("x", "-u_xx = pi^2*u", "u = 0 on boundary", {}, "zero solves it", "'u = 1 at x = 0.5'"),
    ("x", "-u_xx = E*u", "u = sin(pi*x) on boundary", {"unknowns": {"E": 9}}, "zero solves it", ""),
    ("x", "-u_xx = 10*sin(u)", "", {"ansatz": {"u": "x*(1 - x)*net"}}, "zero solves it", ""),
    ("xt", "u_t = u_xx + u - u^3", "u = 0 at t = 0; periodic in x", {}, "zero solves it", ""),
    ("x", "u_xx = integral(u)", "u = 0 on boundary; u >= 0", {}, "zero solves it", "for u = 0"),
    ("x", "u_xx = k", "u = 0 at x = 0; u >= -9", FAMILY, "no condition at x = 1, where", ""),
    ("x", "u_xx = 0", "u_x = k on boundary", FAMILY, "up to a constant", "'u = 0 at x = 0'"),
    ("xt", "u_t = u_xx + integral(u)", "u = x at t = 0", {}, "at x = 0 or at x = 1", ""),
    ("x", "k*u_xx = 0", ENDS, LAYERS, "u_xx jumps at x = 0.5", "diff(k*u_x, x)"),
    ("x", "k*u_xxxx = 1", "u = 0 on boundary; u_x = 0 on boundary", LAYERS, "u_xxxx jumps", ""),
    ("x", "u_xx = -1 if x < 0.5; 9*u_xx = 0 if x > 0.5", ENDS, {}, "jumps at x = 0.5", ""),
    ("xt", "u_t = k*u_xx", ENDS + "; u = x at t = 0", LAYERS, "nothing carries the flux", ""),
    ("xy", "(2 + sign(x^2 + y^2 - 0.3))*(u_xx + u_yy) = 1", "u = 0 on boundary", {}, "jumps", ""),
    ("x", SIDES, "u = 0 at x = 0; v = 1 at x = 1; u = v at x = 0.5", UV, "joins u to v", "k2*v_x"),
    ("x", SIDES, "u = 1 at x = 0; " + JOINED, UV, "no condition at x = 1", "'v = 0 at x = 1'"),
    ("x", "u_xx = 1", "u = 0 at x = 0", {}, "no condition at x = 1", "'u_n = 0 at x = 1'"),
    ("x", "u_x = u + 1", "", {}, "of order 1 in x but have 0 conditions", "'u = 0 at x = 0'"),
    ("x", "u_xxx = 1", "u = 0 on boundary", {}, "order 3 in x but have 2", "'u_n = 0 at x = 0'"),
    ("x", "u_xxxx = 1", "u = 0 on boundary", {}, "1, where the equations need 2", "'u_n = 0"),
    ("xy", LAPLACE, ENDS, {}, "no condition at y = 0 or at y = 1", "'periodic in y'"),
    ("xy", LAPLACE, "u = x on boundary if y < 0.5", {}, "a part of the face", ""),
    ("xy", LAPLACE, "u = x on boundary if x < 1", {}, "no condition at x = 1", ""),
    ("xyt", HEAT, "u = x on boundary; u = x at t = 0 if x < 0.6", {}, "on 40% of the region", ""),
    ("xt", "u_tt = u_xx", ENDS + "; u = x at t = 0; u_t = 0 at t = 0 if x < 0.5", {}, "50%", ""),
    ("xy", LAPLACE, "u = x on box", WEDGE, "no condition on wall", "'u = 0 on wall'"),
    ("xy", LAPLACE, "u = x on box", HOLE, "no condition on hole", "'u = 0 on hole'"),
    ("xy", "u_xx + u_x/x + u_yy = 1", "u = 0 at y = 0; u = 0 at y = 1", {}, "at x = 1, where", ""),
    ("xt", "u_t = u_xx", "u = x at t = 0", {}, "at x = 0 or at x = 1", ""),
    ("xt", "u_t = u_xx", "", {"ansatz": {"u": "x + t*net"}}, "at x = 0 or at x = 1", ""),
    ("xt", "u_t + u_x = 0", "u = x at t = 0; u = 1 at x = 1", {}, "x = 0, where u flows in", ""),
    ("xt", "u_t = v_x; v_t = u_x", STARTS_1D + "; u = 0 at x = 0", UV, "at x = 1", ""),
    ("xy", STOKES, "u = y on boundary; p = 0 at x = 0, y = 0", UVP, "too few", "'v = 0 at x = 0'"),
    ("xy", STOKES, WALLS, UVP, "p is determined only up to a constant", "'p = 0 at x = 0, y = 0'"),
    ("xy", LAPLACE, "u_n = normal(x) on boundary", {}, "u is determined only up to a constant", ""),
    ("x", "u_xx = sin(2*pi*x)", "periodic in x", {}, "up to a constant", "'u = 0 at x = 0'"),
    ("x", SIDES, "u_x = 9 at x = 0; v_x = 1 at x = 1; " + JOINED, UV, "u and v are determined", ""),
    ("xyt", UNSTEADY, f"{WALLS}; {STARTS}; p = 0 at t = 0", UVP, "function of t", "x = 0, y = 0'"),
]
RIGHT = [
    ("xt", "u_t = u_xx if x < 0.5; u_xx = 0 if x > 0.5", ENDS + "; u = x at t = 0 if x < 0.5", {}),
    ("xt", "where(x < 0.5, 1, 0)*u_t = u_xx", ENDS + "; u = x at t = 0 if x < 0.5", {}),
    ("xt", "u_t = u_xx", ENDS + "; u = 0 at t = 0 if x < 0.5; u = 1 at t = 0 if x > 0.5", {}),
    ("x", "-u_xx = E*u", "u = 0 on boundary; integral(u^2) = 1; u >= 0", {"unknowns": {"E": 9}}),
    ("x", "u_xx = k", "u = 0 on boundary", FAMILY),
    ("x", "u_xx = 1", "u = 0 at x = 0; integral(u) = 0", {}),
    ("xy", LAPLACE, "u_n = normal(x) on boundary; integral(u) = 0", {}),
    ("x", "u = 1 + integral(u, x, 0, x)", "", {}),
    ("xt", "u_t = u_xx", "u = x at t = 0; u = 0 at x = 0; integral(u, x) = 0.5 + t", {}),
    ("x", "-u_xx = E*u", "u = 0 on boundary; u_x = 1 at x = 0", {"unknowns": {"E": 9}}),
    ("x", "u_xx = 0", "u = 0 at x = 0; u = 1e-30 at x = 1", {}),
    ("x", "u_xx = u", "u = 0 on boundary", {"exact": {"u": 0}}),
    ("x", "u_xx = u", "", {"ansatz": {"u": "x + x*(1 - x)*net"}}),
    ("x", "u_xx = -u", "u = 0 at x = 0; u_x = 1 at x = 0", {}),
    ("x", "u_xx = 1", "u = 0 at x = 0; u = 1 at x = 0.5", {}),
    ("x", "u_xx + 2*u_x/x + u^5 = 0", "u = 1 at x = 0", {}),
    ("x", "diff(x*(1 - x)*u_x, x) = u + x", "", {}),
    ("x", "u_xx = v; v_xx = 1", "u = 0 on boundary; u_x = 0 on boundary", UV),
    ("x", "u_xx = 1; v = u_xxxx", "u = 0 on boundary", UV),
    ("x", "u_xx = k*u", ENDS, LAYERS),
    ("x", "v = k*u_x; v_x = 0", ENDS, LAYERS | UV),
    ("x", "u_xx = 1 if x < 0.5; -u_xx = 0 if x > 0.5", ENDS, {}),
    ("x", "min(-u_xx, u - 0.2 + x^2) = 0", ENDS, {}),
    ("x", SIDES, "u = 0 at x = 0; v = 1 at x = 1; " + JOINED, UV),
    ("x", "u_xx = 1", "u_x = 0 at x = 0; u_x = where(u > 5, 0, 2) at x = 1", {}),
    ("xy", "k*u_yy + u_xx = 1", "u = 0 on boundary", LAYERS),
    ("xy", LAPLACE, "u = x on wall", WEDGE),
    ("xy", LAPLACE, "u = x on box; u_n = 0 on hole", HOLE),
    ("xy", LAPLACE, "u = x on box; u = 0 at x = 0.5 if y > 0.5; u = 0 at y = 0.5 if x > 0.5", STEP),
    ("xy", LAPLACE, "u = x on boundary if abs(y - 0.5) < 0.45 or abs(x - 0.5) < 0.45", {}),
    ("xy", LAPLACE, "u_n = 1 - u on boundary", {}),
    ("xy", "u_xx + u_x/x + u_yy/x^2 = 1", "u = 0 at x = 1; periodic in y", {}),
    ("xy", "u_y = u_xx", ENDS + "; u = x at y = 0", {}),
    ("xy", "u_yy = u_xx", ENDS + "; u = x at y = 0; u_y = 0 at y = 0", {}),
    ("xy", "u_x + u_y = 1", "u = 0 at x = 0; u = 0 at y = 0", {}),
    ("xy", STOKES, WALLS + "; p = 0 at x = 0.5, y = 0.5", UVP),
    ("xy", CAVITY, "u = y on boundary; v = 0 on boundary", STREAM),
    ("xt", "u_t + u_x = 0", "u = x at t = 0; u = -t at x = 0", {}),
    ("xt", "u_t + u_x = 0", "u = x at t = 1; u = t at x = 1", {}),
    ("xt", "u_t + sin(pi*x)*u_x = 0", "u = x at t = 0", {}),
    ("xt", "u_t + (x - 0.5)*u_x = 0", "u = x at t = 0", {}),
    ("xt", "u_t + u*u_x = 0", "u = x at t = 0", {}),
    ("xt", "u_t = x^2*u_xx + x*u_x - u", "u = x at t = 0; u = 1 at x = 1", {}),
    ("xt", "k*u_t = u_xx", ENDS + "; u = x at t = 0", LAYERS),
    ("xt", "u_t = where(t < 0.5, 1, 2)*u_xx", "u_x = 0 on boundary; u = x at t = 0", {}),
    ("xt", "u_t = u_xx - v; v_t = u", STARTS_1D + "; u_n = 0 on boundary", UV),
    ("xt", "u_t = a*u_xx", "", {"unknowns": {"a": 1}, "data": {"d": "d.csv"}}),
    ("xyt", UNSTEADY, f"{WALLS}; {STARTS}; p = 0 at x = 0, y = 0", UVP),
]
# fmt: on


@pytest.mark.parametrize(("domain", "equations", "conditions", "more", "finding", "fix"), WRONG)
def test_wrongly_posed(warnings, domain, equations, conditions, more, finding, fix):
    (warning,) = warnings(domain, equations, conditions, more)
    assert finding in warning
    assert fix in warning


@pytest.mark.parametrize(("domain", "equations", "conditions", "more"), RIGHT)
def test_well_posed(warnings, domain, equations, conditions, more):
    assert warnings(domain, equations, conditions, more) == ()
