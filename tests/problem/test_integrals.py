"""Integrals against quadrature. The rules that stand for one are solved in a spectral basis."""

from functools import reduce

import numpy as np
import pytest
from numpy.polynomial import chebyshev
from scipy.integrate import dblquad, quad
from sympy import Symbol

from pinnsweep.formulas.calculus import partial, symbols_in
from pinnsweep.formulas.tape import count, evaluate, select
from pinnsweep.problem.reading.content import read_model

SEEDS = range(2)


def model_of(domain, **keys):
    content = {"domain": domain, "equations": {"given": "u = 0"}, **keys}
    return read_model(content, "mine.yaml")[0]


def basis(model, name, orders, points):
    """Each product of Chebyshev polynomials, or of waves on a periodic axis, differentiated."""
    domain, axes = model.domain, model.auxiliary[name].inputs
    size, factors = 21 if len(axes) == 1 else 13, [np.ones((count(points), 1))]
    for axis in axes:
        x, order = (
            (points[domain.names[axis]] - domain.centre[axis]) / domain.half[axis],
            orders[axis],
        )
        if axis in domain.periodic:
            rates, shifts = np.pi * ((np.arange(size) + 1) // 2), np.arange(size) % 2 + order
            columns = rates**order * np.cos(x[:, None] * rates + shifts * np.pi / 2)
        else:
            columns = chebyshev.chebval(x, chebyshev.chebder(np.eye(size), order)).T
        factors.append(columns / domain.half[axis] ** order)
    return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), factors)


def solved(model, points):
    """The definition `I` at the points, for the exact `u`, by linear least squares on the rules."""

    def linear(formula, points):
        formula = model.jets.substitute(formula, model.exact)
        slopes = {Symbol(name): (name, ()) for name in model.auxiliary} | model.jets.used(formula)
        state = points | {symbol.name: np.zeros(count(points)) for symbol in slopes}
        flat = (0,) * len(model.domain.names)
        blocks = {name: 0 * basis(model, name, flat, points) for name in model.auxiliary}
        for symbol in slopes.keys() & set(symbols_in(formula)):
            name, orders = slopes[symbol]
            coefficient = evaluate(partial(formula, symbol), state)[:, None]
            blocks[name] += coefficient * basis(model, name, orders, points)
        return np.hstack(list(blocks.values())), evaluate(formula, state)

    rules = [rule for rule in model.rules if rule.auxiliary]
    surveys = (select(rule.source.survey, slice(400)) for rule in rules)
    matrices, rests = zip(*map(linear, (rule.residual for rule in rules), surveys), strict=True)
    weights = np.linalg.lstsq(np.vstack(matrices), -np.concatenate(rests), rcond=1e-13)[0]
    matrix, rest = linear(model.defined["I"], points)
    return matrix @ weights + rest


ALONG_A_LINE = {
    "integral(u^2)": lambda u, x: (lambda s: u(s) ** 2, -1, 2),
    "integral(x*u, x)": lambda u, x: (lambda s: s * u(s), -1, 2),
    "integral(u, x, 1.5, 0)": lambda u, x: (u, 1.5, 0),
    "integral(u^2, x, 0.5, x)": lambda u, x: (lambda s: u(s) ** 2, 0.5, x),
    "integral(u, x, x, 2)": lambda u, x: (u, x, 2),
    "integral(integral(u, x, 0, x), x, 0, x)": lambda u, x: (lambda s: (x - s) * u(s), 0, x),
    "integral(exp(2*(s - x))*u(s), s, -1, x)": lambda u, x: (
        lambda s: np.exp(2 * (s - x)) * u(s),
        -1,
        x,
    ),
    "integral((x - s)^2*u(s), s, 0, x)": lambda u, x: (lambda s: (x - s) ** 2 * u(s), 0, x),
    "integral(sinh(x - s)*u(s), s, x, 1)": lambda u, x: (lambda s: np.sinh(x - s) * u(s), x, 1),
    "integral(cosh(x + s)*u(s), s, 0, 1)": lambda u, x: (lambda s: np.cosh(x + s) * u(s), 0, 1),
    "integral((x*s + cos(x - s))*u(s)^2, s)": lambda u, x: (
        lambda s: (x * s + np.cos(x - s)) * u(s) ** 2,
        -1,
        2,
    ),
    "integral(sin(2*x - s + 1)*u(s), s, -1, 2)": lambda u, x: (
        lambda s: np.sin(2 * x - s + 1) * u(s),
        -1,
        2,
    ),
}


@pytest.mark.parametrize(("seed", "text"), list(enumerate(ALONG_A_LINE)))
@pytest.mark.parametrize("periodic", [False, True])
def test_along_a_line(seed, text, periodic):
    rng = np.random.default_rng(seed)
    (a, b, c), x, rate = rng.uniform(0.5, 1.5, 3), rng.uniform(-1, 2, 4), 2 * np.pi / 3
    model = model_of(
        {"x": [-1, 2]},
        define={"I": text},
        conditions={"ring": "periodic in x"} if periodic else {},
        exact={"u": f"{a} + {b}*sin({rate if periodic else 1}*x + {c})"},
    )

    def u(s):
        return a + b * np.sin((rate if periodic else 1) * s + c)

    expected = [quad(*ALONG_A_LINE[text](u, each))[0] for each in x]
    np.testing.assert_allclose(solved(model, {"x": x}), expected, atol=1e-4 if periodic else 1e-8)


@pytest.mark.parametrize(
    ("text", "axis", "end"),
    [
        ("integral(u)", 0, 1),
        ("integral(u, t)", 1, 2),
        ("integral(u, t, 0, t)", 1, None),
        ("integral(u(x, s), s, 0, 0.5)", 1, 0.5),
        ("integral(u(s), s, 0, t)", 1, None),
    ],
)
def test_over_one_coordinate_of_two(text, axis, end):
    model = model_of({"x": [0, 1], "t": [0, 2]}, define={"I": text}, exact={"u": "exp(x*t/2) + x"})
    points = np.random.default_rng(0).uniform(0, 1, (3, 2)) * [1, 2]

    def integrand(s, point):
        x, t = np.where(np.arange(2) == axis, s, point)
        return np.exp(x * t / 2) + x

    expected = [quad(integrand, 0, end or point[axis], (point,))[0] for point in points]
    np.testing.assert_allclose(solved(model, model.domain.points(points)), expected, rtol=1e-7)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shape", ["box", "ellipse", "triangle"])
def test_over_a_region(seed, shape):
    a, b = map(float, np.random.default_rng(seed).uniform(0.5, 1, 2))
    region, limits = {
        "box": ({}, (-1, 1, -1, 1)),
        "ellipse": (
            {"oval": f"(x/{a})^2 + (y/{b})^2 <= 1"},
            (
                -a,
                a,
                *(lambda x, side=side: side * b * np.sqrt(1 - (x / a) ** 2) for side in (-1, 1)),
            ),
        ),
        "triangle": (
            {"wedge": {"polygon": [[-1, -1], [a, -1], [a, b]]}},
            (-1, a, -1, lambda x: (b + 1) * (x + 1) / (a + 1) - 1),
        ),
    }[shape]
    square = {"x": [-1, 1], "y": [-1, 1]}
    keys = {"define": {"I": "integral(u^2)"}, "exact": {"u": "exp(x/2) + x*y"}}
    model = model_of(square, region=region, **keys)
    expected = dblquad(lambda y, x: (np.exp(x / 2) + x * y) ** 2, *limits)[0]
    assert solved(model, model.domain.points(np.zeros((1, 2)))) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("names", "region", "volume", "tolerance"),
    [
        ("x", "abs(x) >= 0.3", 1.4, 1e-9),
        ("xy", "x <= 0.123 or y <= 0.3", 4 - 0.877 * 0.7, 1e-8),
        ("xyz", "x^2 + y^2 >= 0.25", 8 - np.pi / 2, 1e-8),
        ("xyz", "x^2 + y^2 + z^2 <= 0.81", 4 / 3 * np.pi * 0.729, 1e-5),
    ],
)
def test_the_size_of_a_region(names, region, volume, tolerance):
    box = {name: [-1, 1] for name in names}
    model = model_of(box, region={"kept": region}, constants={"V": "integral(1)"})
    assert model.constants["V"] == pytest.approx(volume, rel=tolerance)


def test_known_formulas_are_numbers():
    constants = {"a": "integral(exp(-s^2), s, 9, -9)", "b": "integral(exp(x*y))", "L": 1}
    model = model_of({"x": [0, "L"], "y": [0, 2]}, constants=constants)
    assert not model.auxiliary
    assert model.constants["a"] == pytest.approx(-np.sqrt(np.pi), rel=1e-12)
    assert model.constants["b"] == pytest.approx(dblquad(lambda y, x: np.exp(x * y), 0, 1, 0, 2)[0])


def test_what_computes_an_integral_is_hidden_but_hashed(load):
    problem = load("""
        domain: {x: [0, 1], t: [0, 1]}
        define:
          mass: integral(u, x)
          idle: u_x
        equations: {heat: u_t = u_xx}
        conditions:
          start: u = x at t = 0
          total: integral(integral(u, x), t) = 3
    """)
    assert (problem.readout.names, problem.readout.unknowns) == (("u", "mass", "idle"), ())
    assert problem.unused == ("idle",)
    assert set(problem.reads) == {(0, 1)}
    assert problem.counts(problem.sampling())[[g.name for g in problem.groups].index("total")] == 1
    assert "mass" in (text := problem.describe(problem.sampling())) and "[integral" not in text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("u = integral(exp(x*s)*u(s, y, t), s, 0, 1)", "not separable"),
        ("u = integral(u(s)/sqrt(t - s), s, 0, t)", "not separable"),
        ("u = integral(s*u(t - s), s, 0, t)", "For a convolution"),
        ("u = integral(exp(s - t)*u, s, 0, t)", "Write u(s)"),
        ("u = integral(u(s), s, 0, 1)", "not clear which of x, y, t"),
        ("u = integral(diff(u(s), x), s, 0, t)", "u_x(s)"),
        ("u = integral(integral(s*u(r), r, 0, t), s, 0, t)", "variable of one around it"),
        ("u = integral(u, t, t - 1, t)", "ends must be constants or t"),
        ("u = integral(u, t, 0, 2)", "outside the domain"),
        ("u = integral(u, t, 0)", "two ends or none"),
        ("u = integral(u, y)", "section of the region that changes with x"),
        ("u = integral(u, x, 0, x)", "region.disc cuts"),
        ("integral(u_n) = 1 on boundary", "over a boundary"),
        ("integral(u) = 1 on disc", "over a boundary or a place"),
        ("integral(u) = 1 if x < 0.5", "over a boundary or a place"),
        ("u = integral(1/s, s, 0, 1)", "does not settle"),
    ],
)
def test_it_is_refused_by_name(refusal, text, cause):
    box = {"x": [0, 1], "y": [0, 1], "t": [0, 1]}
    region = {"disc": "x^2 + y^2 <= 1"}
    assert cause in refusal({"domain": box, "region": region, "equations": {"mine": text}})


def test_no_flux_joins_separate_pieces(refusal):
    content = {"domain": {"x": [-1, 1]}, "region": {"gap": "abs(x) >= 0.3"}}
    assert "separate pieces" in refusal(content | {"equations": {"mine": "u = integral(u^2)"}})


def test_only_known_integrals_may_fix_a_number(refusal):
    line = {"domain": {"x": [0, 1]}, "equations": {"mine": "u = 1"}}
    assert "has to be trained" in refusal(line | {"exact": {"u": "integral(x, x, 0, x)"}})
    assert "cannot depend on an integral" in refusal(line | {"region": {"a": "x < integral(x)"}})
