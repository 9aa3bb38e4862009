"""Engines get the typed mathematics, scaled. Autograd checks it in the user's units."""

import json

import numpy as np
import pytest
import torch

from pinnsweep.problem import input_files, load_problem
from pinnsweep.problem.readout import Readout
from pinnsweep.scoring import truth_of


def wave_network(outputs):
    """The `waves` fixture, for torch."""

    def network(inputs):
        axes = torch.arange(inputs.shape[1], dtype=torch.float64)
        phases = [inputs @ torch.cos(1.0 + k + 2 * axes) + k for k in range(outputs)]
        return 0.7 * torch.stack(phases, dim=1).sin()

    return network


SYSTEM = """
constants: {c: 3*L, L: 2}
domain: {x: [1, 1 + L], y: [-30, 10], t: [0, 0.1]}
region: {hole: (x - 2)^2 + y^2 >= 0.25}
fields: [u, v]
unknowns: {D: {start: 0.5, scale: 0.5, positive: true}, k: -40}
define:
  flux: (1 + u^2)*v_y
equations:
  first: u_t + v*u_x = D*u_xxyy + c*sin(x*t)
  second: flux_y + where(x > 2 and u > 0, log(x - 2)*v^2, max(u, 100.2)) = k*abs(v_t)/(2 + cos(u))
conditions:
  robin: u_n + k*v = y on hole
  start: u = 100 + x at t = 0
ansatz:
  v: 3 + t*x*net
"""


@pytest.mark.parametrize("scaling", ["auto", "none", "{u: 7, x: 0.3, first: 5, k: 2}"])
def test_terms_are_the_typed_residuals_over_their_scales(load, term_values, waves, scaling):
    problem = load(f"{SYSTEM}scaling: {scaling}")
    samples = problem.draw(problem.sampling(20, 20), seed=0)
    found = term_values(problem, samples, waves)
    readout = Readout.from_json(json.loads(json.dumps(problem.readout.to_json())))
    assert readout.constants(problem.start) == pytest.approx({"D": 0.5, "k": -40})

    def d(value, axes):
        for axis in axes:
            value = torch.autograd.grad(value.sum(), points, create_graph=True)[0]
            value = value[:, "xyt".index(axis)]
        return value

    for group, sample in zip(problem.groups, samples, strict=True):
        points = torch.tensor([2, -10, 0.05] + sample.inputs * readout.lengths, requires_grad=True)
        x, y, t = points.T
        u, v, flux = readout.evaluate(wave_network(2), points, problem.start).values()
        torch.testing.assert_close(flux, (1 + u**2) * d(v, "y"))
        switch = torch.where((x > 2) & (u > 0), torch.log(x - 2) * v**2, u.clamp(min=100.2))
        typed = {
            "first": d(u, "t") + v * d(u, "x") - 0.5 * d(u, "xxyy") - 6 * torch.sin(x * t),
            "second": d(flux, "y") + switch + 40 * d(v, "t").abs() / (2 + u.cos()),
            "robin": 2 * (2 - x) * d(u, "x") - 2 * y * d(u, "y") - 40 * v - y,
            "start": u - 100 - x,
        }
        for term in group.terms:
            scaled = typed[term.name].detach() / problem.scales.terms[term.name]
            np.testing.assert_allclose(found[term.name], scaled, rtol=1e-9, atol=1e-12)
    assert (v == 3).all()  # the last group is at t = 0, where the ansatz fixes v


def test_linear_terms_stay_plain_sums(load):
    (group,) = load("""
        domain: {x: [0, 2], y: [0, 2]}
        equations: {a: '3*(u_xx + x*(u_y - 1)) + where(y < 1, u, 0) = besselj(0, x)*exp(y)'}
        scaling: none
    """).groups
    formula = group.terms[0].formula
    assert formula.is_polynomial()
    assert len(formula.args) == 4
    assert len(group.columns) == 3


def test_a_normal_on_a_face_needs_one_derivative(load):
    (group,) = load("{domain: {x: [0, 1], y: [0, 1]}, conditions: {a: u_n = 1 at y = 0}}").groups
    assert [orders for _, orders in group.derivatives.values()] == [(0, 1)]


def test_a_field_of_fewer_coordinates(load):
    problem = load("""
        domain: {x: [0, 4], t: [0, 1]}
        fields: [u, a]
        depends: {a: [x]}
        equations: {heat: 'diff(a*u, t) = u_xx'}
        conditions: {ring: periodic in x}
    """)
    assert problem.reads == ((0, 1), (0,))
    assert problem.periods == ((0, 2.0),)
    assert list(problem.groups[0].derivatives.values()) == [(0, (0, 1)), (0, (2, 0)), (1, (0, 0))]


def test_greek_and_reserved_looking_names_are_the_users(load):
    problem = load("""
        constants: {E: 1, I: 2, S: 3, gamma: 4, lambda: 5, µ: 6}
        domain: {θ: [0, 2×π]}
        fields: [ψ]
        equations: {a: ψ_θθ = −E×I×S×gamma×lambda×μ}
        exact: {ψ: -360*θ²}
    """)
    assert problem.mismatch == {"a": 0}


# Each is typed for a unit of length m, of time s and of its first field k.
UNITS = {
    "long_span": """
        domain: {x: [0, 6000*m]}
        fields: [M]
        equations: {balance: M_xx = -k/m^2}
        conditions: {supports: M = 0 on boundary}
    """,
    "nonlinear": """
        domain: {x: [0, m], t: [0, 2*s]}
        unknowns: {D: 0.1*m^2/s, b: 0}
        equations: {a: u_t + m/s/k*u*u_x = D*u_xx + b*u + k/s*exp(u/k)*sin(9*x/m)}
        conditions: {ends: u_n = (u^3/k^2 - 5*k)/m on boundary, start: u = k*x/m at t = 0}
    """,
    "coupled": """
        domain: {x: [0, m], y: [0, m]}
        region: {hole: (x - m/2)^2 + (y - m/2)^2 > m^2/25}
        fields: [u, v, p]
        equations:
          along: u*u_x + v*u_y + p_x = k*m/40*(u_xx + u_yy)
          across: u*v_x + v*v_y + p_y = k*m/40*(v_xx + v_yy)
          mass: u_x + v_y = 0
        conditions: {wind: u = k on box, stick: u = 0 on hole, wall: v = 0 on boundary}
    """,
    "ansatz": """
        domain: {t: [0, s]}
        equations: {a: u_t = (k - u^2/k)/s}
        ansatz: {u: 3*k + t*net}
    """,
}


@pytest.mark.parametrize("name", UNITS)
@pytest.mark.parametrize("units", ["m: 1e-6, s: 1, k: 1e-12", "m: 2540, s: 3e-9, k: 6e23"])
def test_a_change_of_units_changes_no_term(load, term_values, waves, name, units):
    def values(units):
        problem = load(f"{UNITS[name]}    constants: {{{units}}}")
        samples = problem.draw(problem.sampling(30, 30), seed=0)
        return term_values(problem, samples, waves, np.add(problem.start, 0.3))

    plain, changed = values("m: 1, s: 1, k: 1"), values(units)
    for term, expected in plain.items():
        assert 0.01 < abs(expected).max() < 30
        np.testing.assert_allclose(changed[term], expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(
    ("equation", "offsets"),
    [("u_tt = -sin(u)", {}), ("u_t = 20 - u", {"u": 1.5}), ("u_t = -sqrt(u)", {"u": 1.5})],
)
def test_a_lone_initial_value_is_the_offset_unless_zero_is_at_rest(load, equation, offsets):
    rules = {"equations": {"a": equation}, "conditions": {"b": "u = 1.5 at t = 0"}}
    assert load({"domain": {"t": [0, 5]}, **rules}).scales.offsets == offsets


def test_radiation_starts_from_the_positive_root(load):
    problem = load("""
        domain: {x: [0, 0.1]}
        equations: {wall: u_xx = 0}
        conditions: {lit: u_n = 2500 at x = 0, dark: -u_n = 3e-9*(u^4 - 300^4) at x = 0.1}
    """)
    assert problem.scales.offsets == pytest.approx({"u": 300})


@pytest.mark.parametrize("base", ["u = {}", "u_n = 5*({} - u)"])
def test_celsius_and_kelvin_give_the_same_terms(load, term_values, waves, base):
    def values(zero):
        problem = load(f"""
            domain: {{x: [0, 1]}}
            equations: {{fin: u_xx = 9*(u - {zero + 20})}}
            conditions: {{base: {base.format(zero + 90)} at x = 0, tip: u_n = 0 at x = 1}}
        """)
        return term_values(problem, problem.draw(problem.sampling(), 0), waves)

    for term, expected in values(0).items():
        np.testing.assert_allclose(values(273.15)[term], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("domain: {x: [0, 1]}\nequations: {a: u_xx = 1e4*sin(100*x)}", {"u": 1}),
        ("domain: {x: [-1, 1]}\nequations: {a: u_xx = exp(-(x/0.01)^2)}", {"u": 0.009}),
        ("domain: {x: [0, 1]}\nequations: {a: u_xx - u^3 = 1e9}", {"u": 1000}),
        (
            "domain: {t: [0, 0.04]}\nfields: [q, v]\nequations: {a: q_t = v, b: v_t = -1e5*q}\n"
            "conditions: {c: q = 1e-3 at t = 0, d: v = 0 at t = 0}",
            {"q": 1e-3, "v": 0.316},
        ),
        (
            "domain: {x: [0, 6000]}\nfields: [w, M]\nequations: {a: M_xx = -5, b: 2e13*w_xx = M}",
            {"M": 2.25e7, "w": 4.2},
        ),
        (
            "domain: {x: [0, 1], t: [0, 1]}\nfields: [u, v]\nconditions: {c: u = x at t = 0}\n"
            "equations: {a: u_t = u_xx + 1e-9*v, b: v_t = v_xx + u}",
            {"u": 0.5, "v": 0.2},
        ),
    ],
)
def test_sizes_are_near_those_of_the_solution(load, text, sizes):
    found = load(text).scales.sizes
    for name, size in sizes.items():
        assert size / 4 < found[name] < size * 4


def test_overrides_and_description(load):
    problem = load("""
        domain: {x: [0, 10]}
        equations: {bend: u_xx = 1 if x < 9}
        conditions: {ends: u = 5 on boundary}
        scaling: {u: {size: 300, offset: 2}, ends: 4}
        loss_weights: {ends: 10}
    """)
    lines = [
        " ".join(line.split())
        for line in problem.describe(
            problem.sampling(64), truth_of(problem).describe()
        ).splitlines()
    ]
    assert "field u(x) scale 300 around 2" in lines
    assert "bend equation 64 12 1 u_xx = 1 if x < 9" in lines
    assert "ends condition 2 4 10 u = 5 on boundary" in lines
    assert [term.weight for group in problem.groups for term in group.terms] == [1, 10]


def test_a_problem_is_parsed_once_until_its_table_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content, file = {"domain": {"x": [0, 1]}, "data": {"rows": "r.csv"}}, "elsewhere/mine.yaml"
    (tmp_path / "r.csv").write_text("x,u\n0,1\n")
    assert input_files(content, file) == {"data.rows": tmp_path / "r.csv"}
    assert load_problem(content, file) is (first := load_problem(dict(content), file))
    (tmp_path / "r.csv").write_text("x,u\n0,1\n1,2\n")
    assert load_problem(content, file) is not first


def test_a_stored_readout_can_only_do_arithmetic(load):
    stored = load("{domain: {x: [0, 1]}, equations: {a: u_x = 1}}").readout.to_json()
    stored["formulas"] = {"steps": [["Symbol", "x"], ["load", [0]]], "results": [1]}
    with pytest.raises(KeyError):
        Readout.from_json(stored).evaluate(wave_network(1), torch.zeros(1, 1).double(), [])
