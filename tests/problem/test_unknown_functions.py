"""How unknown functions are declared, and which fields count as such."""

import numpy as np
import pytest

X = np.linspace(0, 1, 9)
ROD = {
    "domain": {"x": [0, 1], "t": [0, 1]},
    "unknowns": {"k": {"of": ["u"], "start": 2}},
    "equations": {"heat": "u_t = diff(k*u_x, x)"},
    "data": {"d": "d.csv"},
}
READINGS = {"x": X, "t": X, "u": 1 + X}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"unknowns": {"k": {"of": []}}}, "one or two different"),
        ({"unknowns": {"k": {"of": ["x", "x"]}}}, "one or two different"),
        ({"unknowns": {"k": {"of": ["x", "t", "u"]}}}, "under `fields`"),
        ({"unknowns": {"k": {"of": ["T"]}}}, "'T' is not a coordinate or a field"),
        ({"unknowns": {"k": {"of": ["k"]}}}, "'k' is not a coordinate or a field"),
        ({"unknowns": {"k": {"of": "x", "start": -1, "positive": True}}}, "above zero"),
        ({"fields": ["u", "k"]}, "declared twice"),
        ({"ansatz": {"k": "exp(net)"}}, "takes no ansatz"),
        ({"exact": {"k": "1 + x"}}, "may depend only on u"),
        ({"equations": {"heat": "u_t = u_xx"}}, "'k' is in no equation"),
        ({"equations": {"heat": "u_t = k(u)*u_xx"}}, "written as plain k"),
        ({"unknowns": None, "equations": {"heat": "u_t = diff(D(u)*u_x, x)"}}, "{of: [u]}"),
        ({"data": {"d": {"file": "d.csv", "noise": "s"}}}, "needs a sum of squares"),
    ],
)
def test_a_mistake_is_named(refusal, change, words):
    assert words in refusal(ROD | change, d=READINGS)


@pytest.mark.parametrize(
    ("change", "functions"),
    [
        ({}, {"a": ("x", "t")}),
        ({"depends": {"a": ["x"]}}, {"a": ("x",)}),
        ({"conditions": {"rim": "a = 1 on boundary"}}, {"a": ("x", "t")}),
        ({"data": None}, {}),
        ({"ansatz": {"a": "net"}}, {}),
        ({"equations": {"heat": "u_t = a*u_xx", "own": "a = u^2"}}, {}),
        ({"depends": {"a": ["t"]}, "conditions": {"front": "a_t = u_x at x = 1"}}, {}),
    ],
)
def test_a_field_that_only_data_determine_is_an_unknown_function(load, change, functions):
    content = ROD | {"fields": ["a", "u"], "unknowns": None, "equations": {"heat": "u_t = a*u_xx"}}
    problem = load(content | change, d=READINGS)
    assert {name: each.of for name, each in problem.model.functions.items()} == functions
    assert (problem.readout.names, problem.outputs) == (("a", "u"), 2 - len(functions))


def test_a_law_is_differentiated_through_its_argument(load):
    problem = load(ROD | {"define": {"slope": "k_x"}}, d=READINGS)
    tail = np.random.default_rng(0).normal(0, 0.1, len(problem.start))

    def quantities(x):
        z = 2 * x - 1
        net = [(np.sin(z), np.cos(z))[d.orders[0]] for d in problem.readout.derivatives]
        return problem.readout.quantities(np.column_stack([x, x]), net, tail)

    differences = (quantities(X + 1e-6)["k"] - quantities(X - 1e-6)["k"]) / 2e-6
    assert quantities(X)["slope"] == pytest.approx(differences, rel=1e-6)
    series = problem.model.series["k"]
    assert series.values(series.basis_at(quantities(X)) @ tail)[0] == pytest.approx(
        quantities(X)["k"]
    )


def test_a_function_of_a_periodic_coordinate_is_periodic(load):
    change = {"unknowns": {"k": {"of": ["x"]}}, "conditions": {"ring": "periodic in x"}}
    basis = load(ROD | change, d=READINGS).model.series["k"].basis_at({"x": np.array([0.3, 1.3])})
    assert basis[0] == pytest.approx(basis[1])


@pytest.mark.parametrize("positive", [False, True])
def test_a_constant_that_starts_too_small_to_move_is_sized_by_the_equations(load, positive):
    content = {"domain": {"t": [0, 1]}, "equations": {"decay": "u_t = -1e-9*k*u"}}
    content |= {"unknowns": {"k": {"start": 1, "positive": positive}}, "data": {"d": "d.csv"}}
    problem = load(content, d={"t": X, "u": np.exp(-X)})
    assert 1e8 < problem.scales.sizes["k"] < 1e10
    assert abs(problem.start[0]) < 1e-6


@pytest.mark.parametrize(
    ("equation", "is_open"),
    [("diff(k*u_x, x) = 0", True), ("k*u_x = c", True), ("diff(k*u_x, x) = 1", False)],
)
def test_a_function_whose_size_nothing_sets_gets_a_warning(load, equation, is_open):
    unknowns = ROD["unknowns"] | ({"c": 1} if "c" in equation else {})
    problem = load(ROD | {"unknowns": unknowns, "equations": {"heat": equation}}, d=READINGS)
    assert any("nothing sets its size" in warning for warning in problem.warnings) == is_open
