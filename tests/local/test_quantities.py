"""Local networks estimate the error of each quantity, and refine until it has settled."""

from math import inf
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HOLE = """
    domain: {x: [0, 1], y: [0, 1]}
    region: {hole: x^2 + y^2 >= 0.01}
    equations: {flow: u_xx + u_yy = 0}
    conditions: {far: u = x*(1 + 0.01/(x^2 + y^2)) on box, wall: u_n = 0 on hole}
"""
QUANTITIES = """
    quantities:
      speed: max(norm(grad(u)))
      force: integral(u*normal(), hole)
      leak: integral(u_n, boundary)
      ratio: speed/(u at x = 0.1, y = 0)
    exact: {speed: 2, force: [-0.005*pi, -0.01], leak: 0, ratio: 10}
"""
CORNER = """
    domain: {x: [-1, 1], y: [-1, 1]}
    region: {notch: x <= 0 or y >= 0}
    equations: {torsion: u_xx + u_yy = -1}
    conditions: {edge: u = 0 on boundary}
    quantities: {stress: max(norm(grad(u))), stiffness: integral(u)}
    exact: {stiffness: 0.21407580269}
"""


def test_refinement_goes_on_until_the_quantities_have_settled(solved):
    plain, result = solved(HOLE, 1e-4), solved(HOLE + QUANTITIES, 1e-4)
    assert result.subdomains > plain.subdomains
    assert result.stopped == plain.stopped  # the leak, which is zero, does not keep it going
    for name, value in result.quantities.items():
        size = 1 if name == "leak" else abs(value)
        assert result.unknown_errors[name] * size <= 3 * result.estimates[name] <= 3.1e-4 * size
    assert result.peaks == {"speed": pytest.approx({"x": 0, "y": 0.1}, abs=1e-3)}


def test_the_stress_at_a_sharp_corner_is_unbounded(solved):
    result = solved(CORNER, 1e-3)
    assert (result.unbounded, result.estimates["stress"]) == (["stress"], inf)
    assert result.peaks["stress"] == {"x": 0, "y": 0}
    assert "tolerance" in result.stopped
    assert result.unknown_errors["stiffness"] * 0.214 <= 3 * result.estimates["stiffness"] < 1e-3


def test_the_peak_stress_of_the_bracket_is_within_its_estimate(solved, monkeypatch):
    """NGSolve gives 145.0254 MPa at orders 6 and 8. The largest residuals lie elsewhere."""
    monkeypatch.chdir(ROOT / "conf/pde")
    result = solved((ROOT / "conf/pde/bracket.yaml").read_text(encoding="utf-8"), 1e-5)
    assert abs(result.quantities["stress"] - 145.0254e6) < result.estimates["stress"] < 1.5e3
