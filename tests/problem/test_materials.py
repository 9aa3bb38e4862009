"""Derived interface conditions hold for closed forms, and fail for those with the wrong flux."""

import numpy as np
import pytest
import yaml

from pinnsweep.formulas.tape import count

LAYERS = {"a": {"where": "0 < x < 0.4", "k": 1}, "b": {"k": 10}}
WALL = {
    "domain": {"x": [0, 1]},
    "materials": LAYERS,
    "equations": {"heat": "div(k*grad(u)) = 0"},
    "conditions": {"hot": "u = 1 at x = 0", "cold": "u = 0 at x = 1"},
    "exact": {"u": "where(x < 0.4, 1 - x/0.46, (1 - x)/4.6)"},
}


def derived(problem):
    return [rule.name for rule in problem.model.rules if rule.derived]


def holds(problem):
    assert not problem.warnings
    assert set(derived(problem)) <= set(problem.mismatch)
    assert max(problem.mismatch.values()) < 1e-9
    return problem


@pytest.mark.parametrize(
    "equations",
    [
        ["div(k*grad(u)) = 0"],
        ["diff(k*diff(u, x), x)/(k + x) = 0"],
        ["diff(u_x, x) = 0 in a", "0 = diff(10*u_x, x) in b"],
        ["div(grad(u)) = 0 in a", "div(-10*grad(u))/3 = 0 in b"],
        ["div(k*grad(u)) = 0 if x < 0.2", "div(k*grad(u)) = 0 if x > 0.2"],
    ],
)
def test_value_and_flux_are_continuous(load, equations):
    content = WALL | {"equations": dict(zip("ef", equations, strict=False))}
    problem = holds(load(content))
    assert len(derived(problem)) == 2
    assert problem.model.fields == ("u[a]", "u[b]")
    assert problem.readout.names == problem.model.own_fields == ("u",)
    straight = load(content | {"exact": {"u": "1 - x"}}).mismatch
    assert [name for name in straight if straight[name] > 1e-9] == derived(problem)[1:]


@pytest.mark.parametrize(
    "k",
    [
        "where(x < 0.4, 1, 10)",
        "5.5 + 4.5*sign(x - 0.4)",
        {"file": "k.csv", "interpolation": "nearest"},
    ],
)
def test_a_jump_under_a_derivative_means_the_same(load, k):
    table = {"x": [0, 0.3, 0.5, 1], "k": [1, 1, 10, 10]}
    content = WALL | {"materials": None, "define": {"k": k}}
    assert len(derived(holds(load(content, k=table)))) == 2
    (warning,) = load(content | {"equations": {"heat": "k*u_xx = 0"}}, k=table).warnings
    assert "the coefficient of u_xx jumps at x = 0.4" in warning


def test_the_sides_of_a_film_are_separate_parts(load):
    film = {"film": {"where": "abs(x - 0.5) < 5e-5", "k": 1e-4}, "bulk": {"k": 1}}
    problem = load(WALL | {"materials": film, "exact": None})
    assert problem.model.fields == ("u[film]", "u[bulk#1]", "u[bulk#2]")
    x = np.array([0, 0.5 - 5e-5, 0.5, 0.5 + 5e-5, 1])
    pieces = [np.full(len(x), i) for i in range(3)]
    chosen = problem.readout.quantities(x[:, None], pieces, [])["u"]
    chosen = (chosen - problem.scales.offsets["u"]) / problem.scales.sizes["u"]
    assert chosen[[0, 2, 4]] == pytest.approx([1, 0, 2])
    assert round(chosen[1]) in (0, 1)
    assert round(chosen[3]) in (0, 2)


def test_a_periodic_material_stays_whole_across_the_ends(load, refusal):
    ring = {"conditions": {"ring": "periodic in x"}, "equations": {"e": "div(k*grad(u)) = u - k"}}
    content = WALL | ring | {"exact": None}
    middle = LAYERS | {"a": {"where": "0.2 < x < 0.4", "k": 1}}
    assert load(content | {"materials": middle}).model.fields == ("u[a]", "u[b]")
    assert "Shift the range of x" in refusal(content)


def test_a_point_of_the_boundary_is_in_the_material_beside_it(load):
    """The line y = 1 is an interface under the fin, and the boundary elsewhere."""
    problem = load(
        """
        domain: {x: [0, 2], y: [0, 2]}
        region: {fin: y <= 1 or x <= 1}
        materials: {base: {where: 0 < y < 1, k: 3}, top: {k: 1}}
        equations: {heat: div(k*grad(u)) = 1}
        conditions: {edge: u = 0 on boundary}
        """
    )
    x = np.array([[1.5, 1], [1.5, 0], [0.5, 2]])
    values = problem.readout.quantities(x, [np.zeros(3), np.ones(3)], [])["u"]
    assert list(values > 0) == [False, False, True]
    rules = {rule.name: rule.source.survey for rule in problem.model.rules}
    assert rules["edge.top"]["x"].max() < 1 + 1e-9
    assert ((rules["edge.base"]["y"] > 1 - 1e-9) & (rules["edge.base"]["x"] > 1.1)).any()
    assert rules["base-top.u"]["x"].max() < 1


def test_a_polygon_from_a_file_is_a_material(load):
    """It has the wall's first layer, and shares three sides with the box."""
    plane = {
        "domain": {"x": [0, 1], "y": [0, 1]},
        "materials": LAYERS | {"a": {"where": {"polygon": "a.csv"}, "k": 1}},
        "conditions": WALL["conditions"] | {"sides": "u_n = 0 on boundary if 0 < x < 1"},
    }
    problem = holds(load(WALL | plane, a={"x": [0, 0.4, 0.4, 0], "y": [0, 0, 1, 1]}))
    x = np.array([[0, 0], [0.2, 0], [0.2, 1], [0, 1], [0, 0.5], [0.6, 1]])
    values = problem.readout.quantities(x, [-np.ones(6), np.ones(6)], [])["u"]
    assert list(values > 0.5) == [False] * 5 + [True]
    assert [rule.name for rule in problem.model.rules if rule.entry == "hot"] == ["hot"]


CASES = {
    "contact resistance": (
        """
        conditions:
          hot: u = 1 at x = 0
          cold: u = 0 at x = 1
          gap: -k*u_n = 2*(u[a] - u[b]) between a and b
        exact: {u: "where(x < 0.4, 1 - x/0.96, (1 - x)/9.6)"}
        """,
        ["a-b.heat"],
    ),
    "a source on the interface": (
        """
        conditions:
          ends: u = 0 on boundary
          sheet: (k*u_n)[b] - (k*u_n)[a] = 23 between b and a
        exact: {u: "where(x < 0.4, 3*x, 2*(1 - x))"}
        """,
        ["a-b.u"],
    ),
    "a value on the interface": (
        """
        conditions: {ends: u = 0 on boundary, held: u = 1.2 between a and b}
        exact: {u: "where(x < 0.4, 3*x, 2*(1 - x))"}
        """,
        ["a-b.u"],
    ),
    "mixed form": (
        """
        fields: [u, q]
        equations: {law: q = -k*u_x, balance: q_x = 0}
        exact: {u: "where(x < 0.4, 1 - x/0.46, (1 - x)/4.6)", q: 1/0.46}
        """,
        ["a-b.u", "a-b.q"],
    ),
    "transport": (
        """
        equations: {flow: "diff(k*u, x) = 0"}
        conditions: {inlet: u = 1 at x = 0}
        exact: {u: 1/k}
        """,
        ["a-b.flow"],
    ),
    "a stepped beam": (
        """
        equations: {beam: "diff(k*u_xx, x, 2) = 0"}
        conditions:
          held: u = 0 at x = 0
          level: u_x = 0 at x = 0
          bent: k*u_xx = 2 at x = 1
          free: u_xxx = 0 at x = 1
        exact: {u: "where(x < 0.4, x^2, 0.16 + 0.8*(x - 0.4) + (x - 0.4)^2/10)"}
        """,
        ["a-b.u", "a-b.u_n", "a-b.beam.inner", "a-b.beam"],
    ),
    "two fluids, whose pressure jumps": (
        """
        domain: {x: [0, 1], y: [0, 1]}
        fields: [u, v, p]
        define: {U: [u, v]}
        equations: {force: grad(p) = div(2*k*sym(grad(U))), mass: div(U) = 0}
        conditions: {walls: "U = [x, -y] on boundary", level: "p = 2 at x = 0, y = 0"}
        exact: {U: [x, -y], p: 2*k}
        """,
        ["a-b.u", "a-b.v", "a-b.force.x", "a-b.force.y"],
    ),
    "a flow in one material": (
        """
        domain: {x: [0, 1], y: [0, 1]}
        materials: {a: {where: x < 0.4, k: 1, mu: 2}, b: {k: 10}}
        fields: [u, w]
        equations:
          flow: mu*laplacian(w) = 4 in a
          heat: div(k*grad(u)) = 0
        conditions:
          edge: u = where(x < 0.4, 1 - x/0.46, (1 - x)/4.6) on boundary
          wall: w = x*(x - 0.4) on boundary
          stuck: w = 0 between b and a
        exact: {u: "where(x < 0.4, 1 - x/0.46, (1 - x)/4.6)", w: x*(x - 0.4)}
        """,
        ["a-b.u", "a-b.heat"],
    ),
    "a wave": (
        """
        complex: [u]
        equations: {wave: div(grad(u)/k) + k*u = 0}
        conditions: {in: u = exp(-0.4j) at x = 0, out: u_n = 1j*k*u at x = 1}
        exact: {u: exp(1j*k*(x - 0.4))}
        """,
        ["a-b.u.re", "a-b.u.im", "a-b.wave.re", "a-b.wave.im"],
    ),
    "time, and an ansatz": (
        """
        domain: {x: [0, 1], t: [0, 1]}
        equations: {heat: u_t = div(k*grad(u))/k^2}
        conditions: {ends: u = exp(t)*cosh(sqrt(k)*(x - 0.4)) on boundary}
        ansatz: {u: cosh(sqrt(k)*(x - 0.4)) + t*net}
        exact: {u: exp(t)*cosh(sqrt(k)*(x - 0.4))}
        """,
        ["a-b.u", "a-b.heat"],
    ),
    "a sphere": (
        """
        frame: spherical
        domain: {r: [1, 3]}
        materials: {a: {where: r < 2, k: 1}, b: {k: 4}}
        conditions: {inner: u = 4 at r = 1, outer: u = 11/6 at r = 3}
        exact: {u: "where(r < 2, 4/r, 1.5 + 1/r)"}
        """,
        ["a-b.u", "a-b.heat"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_is_derived_suits_the_equations(load, name):
    text, expected = CASES[name]
    assert derived(holds(load(WALL | yaml.safe_load(text)))) == expected


def test_a_mismatch_between_materials_is_a_forcing_that_sets_the_size(load):
    problem = load(
        WALL
        | {
            "equations": {"balance": "diff(2e11*(u_x - 1e-5*k), x) = 0"},
            "conditions": {"ends": "u = 0 on boundary"},
            "exact": {"u": "-1e-5*min(5.4*x, 3.6*(1 - x))"},
        }
    )
    assert 1e-5 < holds(problem).scales.sizes["u"] < 1e-4


def test_a_field_needs_a_condition_where_its_material_ends(load):
    content = WALL | yaml.safe_load(CASES["a flow in one material"][0])
    del content["conditions"]["stuck"]
    (warning,) = load(content).warnings
    assert "Add one such as 'w = 0 between a and b'" in warning


def test_places_integrals_and_data_see_one_field(load):
    problem = load(
        WALL
        | {
            "define": {"size": "integral(k, b)", "flux": "-k*u_x"},
            "conditions": {"hot": "u = size/6 on boundary in a", "cold": "u = 0 in b at x = 1"},
            "data": {"probes": "probes.csv"},
            "scaling": {"u": 3},
        },
        probes={"x": [0.2, 0.7], "u": [0.56, 0.065]},
    )
    rules = {rule.name: rule for rule in holds(problem).model.rules}
    assert set(rules["hot"].source.survey["x"]) == {0}
    assert count(rules["probes"].source.training) == 2
    assert problem.readout.names == ("u", "flux")
    assert problem.scales.sizes["u[a]"] == problem.scales.sizes["u[b]"] == 3
    text = problem.describe(problem.sampling())
    assert "the flux of heat is continuous between a and b (derived)" in text


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        (
            {"materials": LAYERS | {"b": {"kk": 1}}},
            'column 5 of "div(k*grad(u)) = 0": the material b has no value of k. Add it under',
        ),
        (
            {
                "materials": LAYERS | {"b": {}},
                "define": {"q": "k*u_x"},
                "equations": {"e": "1 = q_x"},
            },
            'column 5 of "1 = q_x": the material b has no value of k.',
        ),
        ({"materials": LAYERS | {"c": {"k": 1}}}, "only one can be the rest"),
        ({"materials": LAYERS | {"c": {"where": "x < 0.2", "k": 1}}}, "c: no part of the region"),
        ({"materials": LAYERS | {"b": {"where": "x > 0.5", "k": 1}}}, "none holds at x = 0.45"),
        ({"materials": LAYERS | {"b": 3}}, "it needs its values"),
        ({"materials": LAYERS | {"b": {"k": [1]}}}, "a scalar and a vector"),
        ({"materials": {"u": {"k": 1}}}, "Rename the material"),
        ({"constants": {"k": 1}}, "also declared as a constant"),
        ({"constants": {"c": "2*k"}}, "Move it to `define`"),
        ({"equations": {"e": "k*laplacian(u) = 0"}}, "as in div(k*grad(u))"),
        ({"equations": {"e": "u_xx = 0 in a", "f": "10*u_xx = 0 in b"}}, "as in div(k*grad(u))"),
        ({"equations": {"e": "k_x*u_x + u_xx = 0"}}, "as in div(k*grad(u))"),
        ({"equations": {"e": "u = k_x"}}, "cannot be derived"),
        (
            {
                "domain": {"x": [0, 1], "t": [0, 1]},
                "equations": {"e": "u_t = diff(where(x < t, 1, 2)*u_x, x)"},
            },
            "Only a jump that is fixed in space",
        ),
        ({"equations": {"e": "u_xx = 0 in c"}}, "column 13 of"),
        ({"conditions": {"c": "u[a] = 0 at x = 1"}}, "'between a and ...'"),
        ({"conditions": {"c": "u = 0 between a and a"}}, "takes two materials"),
        ({"conditions": {"c": "u = 0 at x = 1 in a"}}, "selects no points"),
        (
            {"domain": {"x": [0, 1], "t": [0, 1]}, "materials": LAYERS | {"a": {"where": "x < t"}}},
            "an interface cannot move",
        ),
    ],
)
def test_mistakes_name_their_fix(refusal, change, advice):
    assert advice in refusal(WALL | change)
