"""Complex formulas against Python's own, and complex fields as pairs of real ones."""

import cmath

import numpy as np
import pytest

from pinnsweep.formulas.calculus import split_jumps
from pinnsweep.formulas.complex_numbers import rectangular
from pinnsweep.formulas.parser import parse_value
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tape import evaluate
from pinnsweep.scoring import scorer_of

PYTHON = vars(cmath) | {"re": np.real, "im": np.imag, "conj": np.conj}
FORMULAS = [
    *(f"{name}(z)" for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")),
    *("z**2", "z**-3", "z**11", "z**0.3", "2**z", "z**z", "(-2j*x)**0.5", "x/(z - 1j)"),
    *("abs(z)", "re(z)*conj(z) + im(z**2)", "sqrt(-4 + 0.5j)*x", "tanh(900 + z)", "1.5e-1j*x"),
]


@pytest.mark.parametrize("text", FORMULAS)
def test_values_and_slopes_match_python(text):
    scope, x = Scope(["x"]), np.array([0.3, 1.7])
    scope.values[scope.declare("z", "definition")] = parse_value("(1 - x) + 1j*(x^2 - 0.5)", scope)

    def python(x):
        return eval(text, PYTHON | {"x": x, "z": (1 - x) + 1j * (x**2 - 0.5)})

    def ours(text):
        parts = rectangular(split_jumps(parse_value(text, scope))[0])
        return evaluate(parts[0], {"x": x}) + 1j * evaluate(parts[1], {"x": x})

    np.testing.assert_allclose(ours(text), list(map(python, x)), 1e-12)
    slopes = [(python(v + 1e-6) - python(v - 1e-6)) / 2e-6 for v in x]
    np.testing.assert_allclose(ours(f"diff({text}, x)"), slopes, 1e-7, 1e-8)


DUCT = {
    "constants": {"k": "3 + 0.5j"},
    "domain": {"x": [0, 1]},
    "fields": ["p"],
    "complex": ["p"],
    "define": {"power": "p*conj(p)", "V": "grad(p)/1j"},
    "equations": {"wave": "laplacian(p) + k^2*p = 0"},
    "conditions": {"inlet": "p = 1 at x = 0", "outlet": "p_n = 1j*k*p at x = 1"},
    "exact": {"p": "exp(1j*k*x)"},
}


def test_a_complex_field_is_two_real_ones(load):
    problem = load(DUCT | {"scaling": {"p": 2}})
    assert problem.readout.names == ("p.re", "p.im", "power", "V.x.re", "V.x.im")
    assert problem.model.constants == {"k.re": 3, "k.im": 0.5}
    assert list(problem.mismatch)[:4] == ["wave.re", "wave.im", "inlet.re", "inlet.im"]
    assert max(problem.mismatch.values()) < 1e-14
    assert not problem.warnings
    assert problem.scales.sizes == {"p.re": 2, "p.im": 2}


def test_its_error_is_over_the_modulus(load):
    problem = load(DUCT | {"scaling": "none", "score": ["p"]})

    def network(sample):
        p = np.exp(1j * (3 + 0.5j) * (sample.inputs[:, 0] + 1) / 2) * (1 + 0.01j)
        return [(p.real, p.imag)[d.output] for d in problem.readout.derivatives]

    errors = scorer_of(problem).scores(network, np.empty(0))["field_errors"]
    assert errors == {"p": pytest.approx(0.01)}


def test_it_takes_an_ansatz_and_integrals(load):
    model = load(
        DUCT | {"ansatz": {"p": "1 + 2j + x*net"}, "define": {"F": "integral(p, x, 0, x)"}}
    ).model
    assert [formula.as_coeff_Add()[0] for formula in model.ansatz.values()] == [1, 2]
    assert list(model.defined) == ["F.re", "F.im"]
    assert [str(each.integrand) for each in model.auxiliary.values()] == ["p.re", "p.im"]


def test_real_fields_may_be_the_parts_of_a_definition(load):
    parts = {"fields": ["a", "b"], "complex": None, "define": {"p": "a + 1j*b"}}
    problem = load(DUCT | parts)
    assert problem.model.complex_parts == {"p": ("a", "b")}
    assert max(problem.mismatch.values()) < 1e-14


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"complex": None}, "Add the key 'complex: [p]'"),
        ({"complex": ["q"]}, "'q' is not listed in `fields`"),
        ({"fields": {"p": "complex"}}, "complex: [p]"),
        ({"equations": {"a": "i*p = p_xx"}}, "imaginary unit as 1j"),
        ({"equations": {"a": "2i*p = p_xx"}}, "imaginary number as 2j"),
        ({"equations": {"a": "sqrt(-1)*p = p_xx"}}, "imaginary unit as 1j"),
        ({"equations": {"a": "p > 0"}}, "Take re(), im() or abs()"),
        ({"equations": {"a": "max(p, 0) = p_xx"}}, "Take re(), im() or abs()"),
        ({"equations": {"a": "erf(p) = p_xx"}}, "erf takes real numbers"),
        ({"equations": {"a": "p/(1j^2 + 1) = p_xx"}}, "divides by zero"),
        ({"domain": {"x": [0, "k"]}}, "must be real"),
        ({"exact": {"power": "1j"}}, "must be real"),
    ],
)
def test_mistakes_name_their_fix(refusal, change, advice):
    assert advice in refusal(DUCT | change)
