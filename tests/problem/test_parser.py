"""The parser against Python's own arithmetic, and its derivatives against autograd."""

import math

import numpy as np
import pytest
import scipy.special
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pinnsweep.formulas.calculus import split_jumps
from pinnsweep.formulas.functions import UNARY
from pinnsweep.formulas.parser import parse_formula, parse_relation
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tape import evaluate
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError

POINTS = {"x": np.array([0.31, 0.83, 0.57]), "y": np.array([0.69, 0.23, 0.43])}
SUM, PRODUCT, SIGNED, POWER, ATOM = range(5)


def scope_of(*coordinates):
    scope = Scope(coordinates or ("x", "y"))
    scope.values[scope.declare("u", "field")] = scope.jets.add("u", range(len(scope.coordinates)))
    return scope


def value(text):
    return evaluate(split_jumps(parse_formula(text, scope_of()))[0], POINTS)


# A tree is its text, how tightly that binds, and a function of torch tensors that computes it.
def bracket(tree, needed):
    return tree[0] if tree[1] >= needed else f"({tree[0]})"


def binary(sign, a, b, gap):
    level, left, right, function = {
        "+": (SUM, SUM, PRODUCT, torch.add),
        "-": (SUM, SUM, PRODUCT, torch.sub),
        "*": (PRODUCT, PRODUCT, SIGNED, torch.mul),
        "/": (PRODUCT, PRODUCT, SIGNED, torch.div),
        "^": (POWER, ATOM, SIGNED, torch.pow),
    }[sign]
    text = bracket(a, left) + gap + sign + gap + bracket(b, right)
    return text, level, lambda p: moderate(function(a[2](p), b[2](p)))


def unary(name, a):
    if name == "-":
        return "-" + bracket(a, SIGNED), SIGNED, lambda p: -a[2](p)
    return f"{name}({a[0]})", ATOM, lambda p: moderate(getattr(torch, name)(a[2](p)))


def choice(a, b, c):
    text = f"where(x < 0.5 or not y <= {a[0]}, max({b[0]}, 0.123), min({c[0]}, 0.456, 9))"

    def compute(p):
        test = (p["x"] < 0.5) | ~(p["y"] <= moderate(a[2](p) - p["y"]) + p["y"])
        return torch.where(test, b[2](p).clamp(min=0.123), c[2](p).clamp(max=0.456))

    return text, ATOM, compute


def moderate(result):
    """Keep to examples in which rounding is not amplified."""
    assume(bool(((result.abs() > 1e-3) & (result.abs() < 1e3)).all()))
    return result


NUMBERS = ["2", "3", "0.5", ".25", "1.", "1.5e0", "15E-1", "7"]
leaves = st.one_of(
    st.sampled_from(["x", "y"]).map(lambda name: (name, ATOM, lambda p: p[name])),
    st.sampled_from(NUMBERS).map(lambda text: (text, ATOM, lambda p: 0 * p["x"] + float(text))),
    st.just(("pi", ATOM, lambda p: 0 * p["x"] + math.pi)),
)
trees = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.builds(binary, st.sampled_from("+-*/^"), inner, inner, st.sampled_from(["", " "])),
        st.builds(binary, st.sampled_from("+-*/"), inner, inner, st.just(" ")),
        st.builds(unary, st.sampled_from(["-", "sin", "exp", "tanh", "sqrt", "abs", "erf"]), inner),
        st.builds(choice, leaves, inner, inner),
    ),
    max_leaves=8,
)


def tensors():
    return {name: torch.tensor(column, requires_grad=True) for name, column in POINTS.items()}


@settings(max_examples=200)
@given(trees)
def test_a_formula_means_what_its_tree_does(tree):
    text, _, compute = tree
    expected = compute(tensors()).detach().numpy()
    np.testing.assert_allclose(value(text), expected, rtol=1e-8)
    pasted = text.replace("-", "−").replace("*", "×").replace("pi", "π").replace("^", "**")
    np.testing.assert_array_equal(value(pasted.replace(" ", "\u00a0")), value(text))


@settings(max_examples=100)
@given(trees, st.lists(st.sampled_from("xy"), min_size=1, max_size=2))
def test_derivatives_match_autograd(tree, directions):
    text, _, compute = tree
    points = tensors()
    expected = compute(points)
    for name in directions:
        total = (expected + 0 * points[name] ** 3).sum()
        (expected,) = torch.autograd.grad(total, points[name], create_graph=True)
    assume(bool(expected.isfinite().all()))
    found = value(f"diff({text}, {', '.join(directions)})")
    np.testing.assert_allclose(found, expected.detach().numpy(), rtol=1e-6, atol=1e-7)


WORDS = [*"xyu()+-*/^,=<>._'\"[]0 9²√π", "u_x", "u_n", "1e999", "diff(", "where(", "max(", "sin("]
WORDS += [" on ", " at ", " if ", " and ", " not ", "boundary", "normal(", "besselj(", "0^", "/0"]


@settings(max_examples=600)
@given(st.one_of(st.lists(st.sampled_from(WORDS), max_size=14).map("".join), st.text(max_size=20)))
def test_any_text_is_parsed_or_refused_with_its_column(text):
    for parse in (parse_formula, lambda text, scope: parse_relation("u = " + text, scope)):
        try:
            parse(text, scope_of())
        except InputError as error:
            assert str(error).startswith("column ")
            assert len(str(error).splitlines()) == 1


@pytest.mark.parametrize("name", UNARY)
def test_every_function_and_its_slope(name):
    x = POINTS["x"] + ("cosh" in name)
    reciprocals = {"cot": "tan", "sec": "cos", "csc": "sin"}
    reciprocals |= {f"{key}h": f"{inverse}h" for key, inverse in reciprocals.items()}
    others = {"ln": np.log, "erf": scipy.special.erf, "erfc": scipy.special.erfc}

    def function(z):
        if name in reciprocals:
            return 1 / getattr(np, reciprocals[name])(z)
        return (others.get(name) or getattr(np, name))(z)

    text = f"{name}(x + {int('cosh' in name)})"
    np.testing.assert_allclose(value(text), function(x), rtol=1e-13)
    slope = (function(x + 1e-6) - function(x - 1e-6)) / 2e-6
    np.testing.assert_allclose(value(f"diff({text}, x)"), slope, rtol=1e-7)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2^2", lambda x, y: -4),
        ("2^3^2", lambda x, y: 512),
        ("2^-x", lambda x, y: 2**-x),
        ("1/2*x", lambda x, y: x / 2),
        ("x² + 10⁻³·y", lambda x, y: x**2 + y / 1000),
        ("√(x) ÷ 1e−1", lambda x, y: 10 * x**0.5),
        ("where(0.4 < x ≤ 0.6, 1, 2)", lambda x, y: [2, 2, 1]),
        ("where(x == 0.83 and 1 < 2, 1, 2)", lambda x, y: [2, 1, 2]),
        ("exp((x - 0.83)/1e-3)", lambda x, y: np.exp(1000 * (x - 0.83))),
        ("diff(x^5, x, 3)", lambda x, y: 60 * x**2),
        ("diff(atan2(y, x), x)", lambda x, y: -y / (x**2 + y**2)),
        ("diff(besselj(1, 2*x), x, 2)", lambda x, y: 4 * scipy.special.jvp(1, 2 * x, 2)),
        ("diff(besseli(0, x), x)", lambda x, y: scipy.special.i1(x)),
    ],
)
def test_forms(text, expected):
    np.testing.assert_allclose(value(text), expected(**POINTS), rtol=1e-10)


def test_spellings_of_one_derivative():
    scope = scope_of("r", "theta")
    texts = ["u_rtheta", "u_thetar", "u_r_theta", "diff(u_r, theta)", "diff(u, theta, r)"]
    (symbol,) = {parse_formula(text, scope) for text in texts}
    assert scope.jets.slopes[symbol] == ("u", (1, 1))


@pytest.mark.parametrize(
    "text",
    [
        "__import__('pathlib').Path('{}').touch()",
        "open('{}', 'w')",
        "x.__class__",
        "eval(1)",
        "lambda: 1",
        "[x for x in (1,)]",
    ],
)
def test_python_is_not_run(text, tmp_path):
    with pytest.raises(InputError):
        value(text.format(tmp_path / "ran"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9^9^9^9", "not a finite real number"),
        ("((((x + x)^64)^64)^64)^64", "not a finite real number"),
        ("exp(1e9)", "not a finite real number"),
        ("9" * 400, "not a finite real number"),
        ("sqrt(-1)", "not a finite real number"),
        ("x/(1 - 1)", "divides by zero"),
        ("x + " * 600 + "x", f"the limit is {limits.FORMULA_LENGTH}"),
        ("(" * 900 + "x" + ")" * 900, f"more than {limits.NESTING} deep"),
        ("-" * 900 + "x", f"more than {limits.NESTING} deep"),
        ("where(" + "not " * 400 + "x < 1, 1, 2)", f"more than {limits.NESTING} deep"),
        ("where(" + "x < y < " * 200 + "1, 1, 2)", f"{limits.DEPTH} deep"),
        ("max(x + " * 25 + "y" + ", y)" * 25, f"{limits.OPERATIONS} operations"),
        ("diff(" + "sin(x*" * 25 + "y" + ")" * 25 + ", x, 6)", f"{limits.OPERATIONS} operations"),
        ("u_xxxxyyy", f"order 7, and the limit is {limits.ORDER}"),
        ("diff(x, x, 1e9)", f"the limit of {limits.ORDER}"),
    ],
    ids=lambda text: text[:20],
)
def test_limits(text, cause):
    with pytest.raises(InputError, match=cause):
        value(text)
