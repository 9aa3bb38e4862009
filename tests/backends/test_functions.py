"""Formulas on each engine: functions in their tails, and branches that are not taken."""

import mpmath
import numpy as np
import pytest
import sympy
import torch
from scipy import special

from pinnsweep.backends.cpu.objective import NativeObjective
from pinnsweep.backends.objective import Layout
from pinnsweep.backends.torch.objective import TorchObjective
from pinnsweep.compiler.trace import trace
from pinnsweep.formulas.functions import UNARY
from pinnsweep.formulas.parser import parse_formula
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem import load_problem
from pinnsweep.problem.guards import guard
from pinnsweep.problem.terms import Derivative, Group, Sample, Term

ENGINES = pytest.mark.parametrize("engine", ["native", "torch"])
DTYPES = pytest.mark.parametrize("dtype", ["float32", "float64"])
SMALL = [1e-9, -1e-5, 0.3]
TAILS = {
    **dict.fromkeys(("exp", "sinh", "cosh"), (*SMALL, -80, 30, 80)),
    **dict.fromkeys(("sech", "csch"), (*SMALL, -30, 80, 900)),
    **dict.fromkeys(("log", "log2", "log10", "sqrt"), (1e-30, 1e-9, 0.999, 1.001, 1e9, 1e30)),
    **dict.fromkeys(("sin", "cos", "tan", "cot", "sec", "csc"), (*SMALL, 1.57, 3.1415, -1e4)),
    **dict.fromkeys(("tanh", "coth", "atan", "asinh", "erf"), (*SMALL, 5, -30, 1e9)),
    **dict.fromkeys(("asin", "acos", "atanh"), (*SMALL, 0.9, 1 - 2**-10, 2**-10 - 1)),
    "acosh": (1 + 2**-10, 1.1, 2, 30, 1e5, 1e9),
    "erfc": (1e-9, -30, 3, 6, 8, 26),
}
RECIPROCALS = {"cot": "tan", "sec": "cos", "csc": "sin"}
RECIPROCALS |= {f"{name}h": f"{other}h" for name, other in RECIPROCALS.items()}


def from_scipy(name, x):
    with np.errstate(over="ignore"):
        if name in RECIPROCALS:
            return 1 / from_scipy(RECIPROCALS[name], x)
        return getattr(special if "erf" in name else np, name)(x)


def slope(name, x):
    function = (lambda z: mpmath.log(z, 2)) if name == "log2" else getattr(mpmath, name)
    with mpmath.workdps(60):
        return np.array([float(mpmath.diff(function, z, h=1e-20 * min(abs(z), 1))) for z in x])


def identity(engine, dtype, groups, samples):
    """An objective whose network returns its inputs, and its weights. The biases come last."""
    width = samples[0].inputs.shape[1]
    module = torch.nn.Linear(width, width)
    torch.nn.init.eye_(module.weight), torch.nn.init.zeros_(module.bias)
    layout = Layout.of(module, 0)
    if engine == "native":
        traced = trace(module, width)
        objective = NativeObjective(traced.graph, traced.tensors(module), layout, groups, dtype)
    else:
        objective = TorchObjective(module, layout, groups, dtype)
    objective.load(samples)
    return objective, layout.pack(module, [], dtype)


def test_every_function_has_tails_to_try():
    assert {name for name in UNARY if name[:3] != "arc"} == {*TAILS, "ln", "abs", "sign"}


@pytest.mark.parametrize("name", TAILS)
def test_tails_of_a_function_of_the_coordinates(name):
    x, scope = np.array(TAILS[name], float), Scope(["x"])
    value, first = (
        evaluate(parse_formula(text, scope), {"x": x})
        for text in (f"{name}(x)", f"diff({name}(x), x)")
    )
    np.testing.assert_allclose(value, from_scipy(name, x), rtol=1e-13)
    np.testing.assert_allclose(
        first, slope(name, x), rtol=1e-12, atol=1e-15 * ("th" in name or name == "tanh")
    )


def test_erfc_beside_a_growing_factor():
    x = np.linspace(0, 25, 26)
    found = evaluate(parse_formula("exp(x^2)*erfc(x)", Scope(["x"])), {"x": x})
    np.testing.assert_allclose(found, special.erfcx(x), rtol=1e-12)


@ENGINES
@DTYPES
def test_tails_of_a_function_of_a_field(engine, dtype):
    u = sympy.Symbol("u")
    terms = [Term(name, "equation", guard(UNARY[name](u), [u]), 6) for name in TAILS]
    # A group each, since a Jacobian's kernels grow as the square of the number of a group's terms.
    groups = [Group(term.name, (term,), {u: Derivative(0, (0,))}) for term in terms]
    inputs = np.array(list(TAILS.values()), dtype).astype(float)
    samples = [Sample(x, x[:, :0]) for x in inputs[..., None]]
    objective, w = identity(engine, dtype, groups, samples)
    values, slopes = objective.values(w), objective.jacobian(w)[:, -1].reshape(inputs.shape)
    info = np.finfo(dtype)
    for i, (name, x) in enumerate(zip(TAILS, inputs, strict=True)):
        np.testing.assert_allclose(
            values[i], from_scipy(name, x), 8 * info.eps, info.tiny, err_msg=name
        )
        np.testing.assert_allclose(
            slopes[i], slope(name, x), 300 * info.eps, 4 * info.eps, err_msg=name
        )


# Each has its value and its slope by u, at u = -200, 0 and 4, where x = 1, 0 and -1.
BRANCHES = {
    "where(u > 0, sqrt(u), 0)": ([0, 0, 2], [0, 0, 0.25]),
    "where(u <= 0, u, u*log(u/4))": ([-200, 0, 0], [1, 1, 1]),
    "where(u < 1, where(u < -1, 200/u, 0), (u - 3)^1.3)": ([-1, 0, 1], [-0.005, 0, 1.3]),
    "where(u < 0, 1, exp(-4*u)) + sqrt(max(u - 3, 0))": ([1, 1, 1], [0, -4, 0.5]),
    "where(x < -0.5, acosh(u/2)^2, u^2)": ([4e4, 0, np.arccosh(2) ** 2], [-400, 0, 0.760346]),
    "where(x < 0.5, exp(200*x)*(u + 1)^2, 0)": ([0, 1, 0], [0, 2, 0]),
}


@ENGINES
@DTYPES
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_a_branch_that_is_not_taken_has_no_effect(engine, dtype):
    equations = {f"term{i}": f"{text} = 0" for i, text in enumerate(BRANCHES)}
    content = {"domain": {"x": [-1, 1]}, "equations": equations, "scaling": "none"}
    (bundle,) = load_problem(content, "mine.yaml").bundles
    sample = bundle.sample({"x": np.array([1.0, 0, -1])})
    sample = sample._replace(inputs=np.array([[-200.0], [0], [4]]))
    objective, w = identity(engine, dtype, [bundle.group], [sample])
    values, slopes = np.array(list(BRANCHES.values())).swapaxes(0, 1)
    close = {"rtol": 1e-5, "atol": 1e-5}
    np.testing.assert_allclose(objective.values(w), values, **close)
    np.testing.assert_allclose(objective.jacobian(w)[:, -1] * 3**0.5, slopes.ravel(), **close)
    _, gradient = objective.loss_and_gradient(w)
    np.testing.assert_allclose(gradient[-1], 2 * (values * slopes).sum() / 3, **close)


def test_a_stored_run_is_differentiable_beside_a_branch_not_taken():
    content = {
        "domain": {"x": [-1, 1]},
        "define": {"root": "where(u > 0, sqrt(u), 0) + where(x < 0, u*sqrt(-x), 0)"},
        "equations": {"a": "u_x = 1"},
        "scaling": "none",
    }
    x = torch.tensor([[-0.25], [0.25]], dtype=torch.float64, requires_grad=True)
    root = load_problem(content, "mine.yaml").readout.evaluate(lambda z: z, x, [])["root"]
    np.testing.assert_allclose(torch.autograd.grad(root.sum(), x)[0], [[0.75], [1]])
