"""Vectors, frames, materials and complex fields, each solved and compared with a closed form."""

from pathlib import Path

import pytest

PROBLEMS = {
    "round inclusion": """
        constants: {b: (1 - 5)/(1 + 5), a: 0.5}
        domain: {x: [0, 1], y: [0, 1]}
        define:
          k: where(x^2 + y^2 < a^2, 5, 1)
          true_u: x*(1 + b*a^2/max(x^2 + y^2, a^2))
        equations: {heat: div(k*grad(u)) = 0}
        conditions:
          far: u = true_u on boundary if y > 0
          mirror: u_n = 0 at y = 0
        exact: {u: true_u}
    """,
    "film": """
        domain: {x: [0, 1]}
        define: {k: "where(0.5 < x < 0.5001, 1e-4, 1)"}
        equations: {heat: "diff(k*u_x, x) = 0"}
        conditions: {hot: u = 1 at x = 0, cold: u = 0 at x = 1}
        exact: {u: "1 - (x + 9999*min(max(x - 0.5, 0), 1e-4))/1.9999"}
    """,
    "thick pipe": """
        frame: axisymmetric
        constants: {mu: 80e9, lambda: 120e9, P: 1e7, A: P/3, B: 0.04*P/3}
        domain: {r: [0.1, 0.2], z: [0, 0.1]}
        fields: [u, w]
        define:
          U: [u, w]
          S: 2*mu*sym(grad(U)) + lambda*div(U)*identity()
          hoop: S[theta, theta]
        equations: {balance: div(S) = 0}
        conditions:
          inner: dot(S, normal()) = -P*normal() at r = 0.1
          outer: dot(S, normal()) = 0 at r = 0.2
          ends: "[S[r, z], 1e12*w] = 0 on boundary if 0.1 < r < 0.2"
        exact: {u: A*r/(2*(lambda + mu)) + B/(2*mu*r), hoop: A + B/r^2}
    """,
    # With no Poisson effect, Timoshenko's curvature is exact if the ends carry its stresses.
    "bimetal strip": """
        constants: {h: 0.1, c: 24*1e-3/(2*h*(14 + 2 + 1/2)), e: 4e-3/3 + c*h/6}
        domain: {x: [0, 1], y: [-h, h]}
        materials:
          brass: {where: y > 0, E: 1, swell: 2e-3}
          steel: {E: 2, swell: 1e-3}
        fields: [u, v]
        define:
          U: [u, v]
          S: E*(sym(grad(U)) - swell*identity())
        equations: {balance: div(S) = 0}
        conditions:
          mirror: "[u, S[x, y]] = 0 at x = 0"
          pin: v = 0 at x = 0, y = 0
          free: dot(S, normal()) = 0 on boundary if 0 < x < 1
          end: dot(S, normal()) = [E*(e + c*y - swell), 0] at x = 1
        exact: {U: [(e + c*y)*x, swell*y - c*x^2/2]}
    """,
    "Kirsch's hole": """
        frame: polar
        domain: {r: [1, 3], theta: [0, pi/2]}
        fields: [u, v]
        define:
          U: [u, v]
          S: 2*sym(grad(U)) + div(U)*identity()
          hoop: S[theta, theta]
          pull: (1 - 1/r^2 + (1 - 4/r^2 + 3/r^4)*cos(2*theta))/2
          shear: -(1 + 2/r^2 - 3/r^4)*sin(2*theta)/2
        equations: {balance: div(S) = 0}
        conditions:
          hole: dot(S, normal()) = 0 at r = 1
          far: dot(S, normal()) = [pull, shear] at r = 3
          mirrors: "[S[r, theta], v] = 0 on boundary if 1 < r < 3"
        exact: {hoop: (1 + 1/r^2 - (1 + 3/r^4)*cos(2*theta))/2}
    """,
    "damped duct": """
        constants: {k: 9 + 0.5j, Z: 3 - 1j, R: (Z - 1)/(Z + 1)}
        domain: {x: [0, 1]}
        fields: [p]
        complex: [p]
        equations: {helmholtz: laplacian(p) + k^2*p = 0}
        conditions:
          inlet: p_x + 1j*k*p = 2j*k at x = 0
          end: p_n = 1j*k*p/Z at x = 1
        exact: {p: exp(1j*k*x) + R*exp(1j*k*(2 - x))}
    """,
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_it_is_solved(solved, name):
    assert solved(PROBLEMS[name], tolerance=1e-4).rel_l2 < 1e-4


@pytest.mark.parametrize("name", ["conduction", "elasticity", "flow", "acoustics"])
def test_a_starting_point_conserves_what_it_should(solved, name):
    text = (Path(__file__).parents[2] / f"conf/pde/{name}.yaml").read_text()
    (error,) = solved(text, tolerance=0.1).unknown_errors.values()
    assert error < 1e-4
