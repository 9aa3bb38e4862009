"""Each mistake is named before training, with where it is and how to mend it."""

from contextlib import suppress
from functools import reduce
from operator import getitem

import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError

WAVE = """
constants: {c: 2, nu: 0.1}
domain: {x: [0, 1], t: [0, 1]}
equations:
  wave: u_tt = c^2*u_xx
conditions:
  ends: u = 0 on boundary
  shape: u = sin(pi*x) at t = 0
  rest: u_t = 0 at t = 0
"""
X = np.linspace(0, 1, 5)


def wave(change=""):
    """The wave problem, with entries added or replaced."""
    content = yaml.safe_load(WAVE)
    for key, value in (yaml.safe_load(change) or {}).items():
        both = isinstance(value, dict) and key in content
        content[key] = content[key] | value if both else value
    return content


@pytest.mark.parametrize(
    ("formula", "column", "words"),
    [
        ("u_tt = nuu*u_xx", 8, "unknown name 'nuu'"),
        ("u_tt = k*u_xx", 8, "unknown name 'k'. Declare it under `constants`"),
        ("u_tt = C*u_xx", 8, "Did you mean 'c'?"),
        ("u_tt = ν*u_xx", 8, "Did you mean 'nu'?"),
        ("u_tt = uxx", 8, "Did you mean 'u_xx'?"),
        ("u_tt = sin(πx)", 12, "Did you mean 'pi*x'?"),
        ("u_tt = u_yy", 8, "'yy' is not made of the coordinates x, t"),
        ("u_tt = v_xx", 8, "'v' is not a field. The fields are: u"),
        ("u_tt = e^x", 8, "Write exp(x)"),
        ("u_tt = 2x", 9, "an operator is missing. Write 2*x."),
        ("u_tt = 2 u_xx", 10, "Write 2*u_xx."),
        ("u_tt = 2 sin(x)", 10, "Write 2*sin."),
        ("u_tt = 9.81 m/s^2", 13, "numbers take no unit. Drop 'm'"),
        ("du/dt = u_xx", 1, "Write derivatives as u_x"),
        ("u_tt = d2u/dx2", 8, "or as diff(u, x, 2)"),
        ("u_tt = np.sin(x)", 10, "with no module"),
        ("u_tt = 0 if x < inf", 17, "Numbers must be finite"),
        ("u = 0 at x = 0 or x = 1", 16, "Write a condition for each"),
        ("u_tt = c(u + 1)", 8, "Write c*(...)"),
        ("u_tt = (c + 1)(u + 1)", 15, "an operator is missing"),
        ("u_tt - u_xx", 12, "there is no '='"),
        ("u_tt == u_xx", 6, "a single '='"),
        ("u_tt = u_xx = 0", 13, "just one"),
        ("u_tt = u_xx +", 14, "a value is missing at the end"),
        ("u_tt = sin(x", 11, "never closed"),
        ("u_tt = 0,5*u", 9, "decimals with a point"),
        ("u_tt = sine(x)", 8, "unknown function 'sine'. Did you mean 'sin'?"),
        ("u_tt = sin(x, t)", 8, "Write it as in sin(x)"),
        ("u_tt = where(x, 1, 2)", 8, "as in where(x < 0.5, a, b)"),
        ("u_tt = (x < 1)*u", 8, "an inequality is not a number"),
        ("u_tt = besselj(0, u)", 8, "of the coordinates alone"),
        ("u'' = 0", 2, "Write derivatives as u_x"),
        ("u_tt = ∇²u", 8, "laplacian(u)"),
        ("u(x, 0) = 0", 1, "'u = 0 at x = 0'"),
        ("u_tt = 0 for x < 1", 10, "starts with 'on', 'at' or 'if'"),
        ("u = 0 on x = 0", 12, "Write 'at x = ...'"),
        ("u = 0 at x = 0, x = 1", 17, "x is fixed twice"),
        ("u = 0 at x = t", 14, "a place must be constant"),
        ("u = 0 at y = 0", 10, "'y' is not a coordinate"),
        ("u_tt = int(u, x)", 8, "write an integral as integral(u)"),
        ("u_tt = diff(u, x, 0.5)", 8, "fractional derivatives are not supported"),
        ("I*u_t = u_xx", 1, "imaginary unit as 1j"),
    ],
)
def test_in_a_formula(refusal, formula, column, words):
    message = refusal(wave() | {"equations": {"wave": formula}})
    assert message.startswith(f'equations.wave: column {column} of "{formula}": ')
    assert words in message


@pytest.mark.parametrize(
    ("change", "start", "words"),
    [
        ("equation: {}", "unknown key 'equation'", "Did you mean 'equations'?"),
        ("equations: [u = 0]", "`equations` holds named entries", "no dash"),
        ("conditions: {ends: }", "conditions.ends is empty", "Give it a value"),
        ("domain: {x: 1}", "domain.x: ", "two ends"),
        ("domain: {x: [1, 0]}", "domain.x: it runs from 1 to 0", "the lower first"),
        ("domain: {x: [0, 1e300]}", "domain.x: it is 1e+300 wide", "another unit"),
        ("domain: {x: [0, t]}", "domain.x: it depends on t", "only constants"),
        ("domain: {x: [0, .inf]}", "domain.x: ", "unknown name 'inf'"),
        ("constants: {c: x}", "constants.c: it depends on x", "`define`"),
        ("constants: {c: 2*nu, nu: c}", "constants.c: it needs 'nu'", "circle"),
        ("constants: {x: 1}", "constants: 'x' is declared twice", "Rename one"),
        ("constants: {pi: 3}", "constants: 'pi' is a word of the language", "another name"),
        ("constants: {u_x: 1}", "the constant 'u_x' also reads as a derivative of 'u'", "'ux'"),
        ("fields: [u, u_t]", "the field 'u_t' also reads as a derivative of 'u'", "Rename"),
        ("fields: [u, v]", "fields: 'v' is in no equation", "remove it"),
        ("unknowns: {D: 1}", "unknowns: 'D' is in no equation", "remove it"),
        ("unknowns: {D: {start: 0, positive: true}}", "unknowns.D: ", "above zero"),
        ("unknowns: {D: {strat: 0}}", "unknowns.D: unknown key 'strat'", "'start'"),
        ("depends: {a: [x]}", "depends.a: 'a' is not listed in `fields`", "Choose from: u"),
        ("exact: {u: max(x, 0)}", "exact.u: inside braces, YAML split", "a line of its own"),
        ("exact: {u: max(x, t, 0)}", "exact.u: inside braces, YAML split", "quote it"),
        ("conditions: {p: u = 0 at x = 0, t = 1}", "conditions.p: inside braces", "quote it"),
        ("domain: {x: [0, max(1, 2)]}", "domain.x: inside brackets, YAML split", "Quote"),
        ("conditions: {ends: u = 0}", "conditions.ends: it has no place", "'on boundary'"),
        ("conditions: {ends: u = 0 at x = 2}", "conditions.ends: x = 2 is outside", "0 to 1"),
        ("conditions: {ends: u = 0 on bondary}", "conditions.ends: ", "mean 'boundary'?"),
        ("conditions: {ends: u = 0 on box if x > 2}", "conditions.ends: ", "selects no points"),
        ("conditions: {ends: u = 0 if x = 0.5}", "conditions.ends: ", "with 'at'"),
        ("conditions: {ends: u = 0 on box if u > 0}", "conditions.ends: it depends on u", "only"),
        ("conditions: {ends: u_n = 0 at x = 0.5}", "conditions.ends: ", "no outward normal"),
        ("conditions: {ends: x = 0 on boundary}", "conditions.ends: it holds no field", "are: u"),
        ("conditions: {ring: periodic in x}", "conditions.ends: ", "time or periodic"),
        ("conditions: {ring: periodic in y}", "conditions.ring: 'y' is not a coordinate", "x, t"),
        ("conditions: {ring: u periodic in x}", "conditions.ring: ", "stands alone"),
        ("conditions: {wave: u = 0 at x = 0}", "two terms are named 'wave'", "Rename one"),
        ("region: {hole: x^2 < -1}", "region: nothing is left of the box by 'hole'", "to keep"),
        ("region: {hole: x^2}", "region.hole: column 1", "not an inequality"),
        (
            "equations: {wave: u_tt = 2*log(x - 0.5)*u}",
            "equations.wave: log(x - 0.5) is not finite at x = 0.",
            "where()",
        ),
        (
            "conditions: {ends: u_x/x = 0 on boundary}",
            "conditions.ends: 1/x is not finite at x = 0, t = ",
            "Multiply it out",
        ),
        ("exact: {u: sqrt(x - t)}", "exact.u: (-t + x)^0.5 is not finite at", "where()"),
        ("exact: {v: x}", "exact: 'v' is not a field", "Choose from: u"),
        ("exact: {u: u_x}", "exact.u: it depends on u_x", "coordinates"),
        ("score: [w]", "score: 'w' is not in `exact` or `reference`", "u"),
        ("ansatz: {u: x*t}", "ansatz.u: it leaves nothing to train", "*net"),
        ("ansatz: {u: u*net}", "ansatz.u: it depends on u", "only net"),
        ("scaling: manual", "scaling: it is 'manual'", "auto, none"),
        ("scaling: {u: 0}", "scaling.u: it is 0", "above zero"),
        ("scaling: {wav: 2}", "scaling.wav: ", "Did you mean 'wave'?"),
        ("loss_weights: {end: 10}", "loss_weights.end: ", "Did you mean 'ends'?"),
        ("loss_weights: {ends: -1}", "loss_weights.ends: ", "cannot be negative"),
        ("points: 1e9", "points=1e9 is not valid", "1 to 10,000,000"),
        ("sampler: sobel", "sampler=sobel is not valid", "Did you mean 'sobol'?"),
        ("data: {probes: none.csv}", "data.probes: there is no file 'none.csv'", "beside"),
        ("reference: {solver: magic}", "reference: there is no solver 'magic'", "cole_hopf"),
    ],
)
def test_in_the_file(refusal, change, start, words):
    message = refusal(wave(change))
    assert message.startswith(start)
    assert words in message


@pytest.mark.parametrize(
    ("options", "columns", "words"),
    [
        ("", {"x": X, "u": X}, "no column is named 't'"),
        ("", {"x": X, "t": X, "speed": X}, "no column is named 'u'"),
        ("columns: {u: vel}", {"x": X, "t": X, "u": X}, "no column is named 'vel'"),
        ("columns: {vel: u}", {"x": X, "t": X, "u": X}, "'vel' is not a coordinate or a field"),
        ("", {"x": 1000 * X, "t": X, "u": X}, "4 of the 5 rows"),
        ("holdout: 20", {"x": X, "t": X, "u": X}, "such as 0.2"),
        ("holdout: 0.99", {"x": X, "t": X, "u": X}, "every row of 'u' is held out"),
        ("likelihood: poisson", {"x": X, "t": X, "u": X}, "no likelihood 'poisson'"),
        ("likelihood: bernoulli", {"x": X, "t": X, "u": X}, "needs 0 or 1 in 'u', which has 0.25"),
        ("likelihood: categorical", {"x": X, "t": X, "u": X}, "whole numbers"),
        (
            "likelihood: bernoulli, noise: s",
            {"x": X, "t": X, "u": X > 0},
            "belongs to the gaussian",
        ),
        ("noise: 0.1", {"x": X, "t": X, "u": X}, "0.1 cannot name a field"),
    ],
)
def test_in_data(refusal, options, columns, words):
    message = refusal(wave(f"data: {{probes: {{file: p.csv, {options}}}}}"), p=columns)
    assert message.startswith("data.probes: ")
    assert words in message


BAR = """
domain: {x: [0, 1]}
define:
  k: %s
  flux: k*u_x
equations:
  heat: %s
conditions:
  ends: flux_x + u = x on boundary
"""


@pytest.mark.parametrize(
    ("k", "equation", "where"),
    [
        ("where(x < u, 1, 10)", "flux_x = 0", "in the value of u"),
        ("where(u < 0.7, 1, 10)", "flux_x = 0", "in the value of u"),
    ],
)
def test_differentiating_across_a_jump(refusal, k, equation, where):
    message = refusal(BAR % (k, equation))
    assert message.startswith(f"equations.heat: it differentiates by x across a jump {where},")
    assert "a field for each side" in message


@pytest.mark.parametrize(
    ("k", "equation"),
    [
        ("where(x < 0.5, 1, 2*x)", "flux_x = 0"),
        ("max(u, 0.7)", "flux_x = 0"),
        ("abs(u_x)", "flux_x = 1"),
        ("where(x < 0.5, 1, 10)", "flux_x = 0 if x < 0.5"),
        ("where(x < 0.5, 1, 10)", "flux = 1"),
    ],
)
def test_kinks_and_jumps_that_are_not_crossed_are_allowed(load, k, equation):
    assert load(BAR % (k, equation)).warnings == ()


def test_a_kink_in_an_ansatz_is_a_jump_in_its_slope(load, refusal):
    text = BAR + "ansatz:\n  u: min(x, 1 - x)*net"
    assert "across a jump at x = 0.5" in refusal(text % (1, "u_xx = 1"))
    assert load(text % (1, "u_x = 1")).warnings == ()


def test_the_deepest_formula_within_the_limits_loads(load):
    define = {"d0": "u"} | {f"d{n + 1}": f"sin(d{n})" for n in range(limits.DEPTH - 8)}
    nested = limits.NESTING - 2
    text = "u_t = " + "(" * nested + f"diff({list(define)[-1]}, x)" + ")" * nested
    assert load(wave() | {"define": define, "equations": {"a": text}}).warnings == ()


WHOLE = (
    WAVE
    + """
fields: [u, a]
depends: {a: [x]}
region: {keep: x < 0.9}
unknowns: {D: {start: 1, scale: 2, positive: true}}
define: {v: D*a*u_x}
ansatz: {a: 1 + x*net}
data: {p: {file: p.csv, columns: {v: w}, holdout: 0.2, likelihood: gaussian, noise: s}}
reference: {file: p.csv, columns: {u: w}, axes: null, header: null, decimal: null}
exact: {u: x, D: 1}
score: [u]
scaling: {u: {size: 1, offset: 2}, D: 1, wave: 2}
loss_weights: {p: 2}
points: 10
sampler: grid
"""
)
JUNK = [
    None,
    True,
    0,
    -1,
    1e300,
    float("nan"),
    "",
    "u",
    "x",
    "t = 1",
    [],
    ["x"],
    [[1], {}],
    {"x": 1},
]


def paths(value):
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    for key, inner in entries:
        yield (key,)
        if isinstance(inner, dict | list):
            yield from ((key, *rest) for rest in paths(inner))


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(paths(yaml.safe_load(WHOLE)))), st.sampled_from(JUNK))
def test_any_value_anywhere_is_taken_or_refused(load, path, junk):
    content = yaml.safe_load(WHOLE)
    reduce(getitem, path[:-1], content)[path[-1]] = junk
    with suppress(InputError):
        problem = load(content, p={"x": X, "t": X, "w": X})
        problem.describe(problem.sampling())


def test_the_whole_language_at_once(load):
    assert len(load(WHOLE, p={"x": X, "t": X, "w": X}).groups) == 4


def test_definitions_cannot_multiply_past_the_limit(refusal):
    define = {"d0": "u"} | {f"d{n + 1}": f"sin(d{n})*cos(d{n})" for n in range(60)}
    assert "operations" in refusal(wave() | {"define": define})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("exact: {u: sin(pi*x)*cos(pi*t)}", "does not satisfy equations.wave"),
        ("exact: {u: 1.001*sin(pi*x)*cos(c*pi*t)}", "does not satisfy conditions.shape"),
        ("conditions: {rest: u = 0 at x = 0.5}", "order 2 but 1 initial condition, so"),
        ("conditions: {rest: u = 0 at x = 0 and t = 0}", "order 2 but 1 initial condition, so"),
        (
            "conditions: {shape: u = x at t = 0 if x < 0.5, rest: u = 1 - x at t = 0 if x > 0.5}",
            "order 2 but 1 initial condition, so",
        ),
        ("region: {wide: x < 5}", "region.wide cuts nothing"),
        ("equations: {wave: u_tt = log(u - 0.5)}", "equations.wave is not finite for values"),
    ],
)
def test_warnings(load, change, words):
    (warning,) = load(wave(change)).warnings
    assert "mine.yaml: " in warning
    assert words in warning


def test_a_right_problem_has_no_warning(load):
    problem = load(wave("exact: {u: sin(pi*x)*cos(c*pi*t)}"))
    assert problem.warnings == ()
    assert list(problem.mismatch) == ["wave", "ends", "shape", "rest"]


def test_a_first_order_problem_needs_a_start_somewhere(load):
    motion = {
        "domain": {"t": [0, 1]},
        "fields": ["x", "v"],
        "equations": {"speed": "x_t = v", "force": "v_t = -x"},
    }
    assert "order 1 but 0 initial conditions" in load(motion).warnings[0]
    starts = {"here": "x = 1 at t = 0", "still": "x_t = 0 at t = 0"}
    assert load(motion | {"conditions": starts}).warnings == ()


@pytest.mark.parametrize(
    ("equation", "k", "advice"),
    [
        ("u_t = -k*u", 10, "starts at 10, but the equations suggest a size near"),
        ("u_t = -k*u", 100, "Start it at 0"),
        ("u_t = -k*u", 1e-9, None),
        ("u_t = -k*u", {"start": 10, "positive": True}, "Start it nearer"),
        ("u_t = -k*u", 0.01, None),
        ("u_t = -k*u", 0, None),
        ("u_t = -k*u", {"start": 10, "scale": 10}, None),
        ("u_t = -u/k", 1e5, None),
    ],
)
def test_a_start_far_from_an_unknowns_size(load, equation, k, advice):
    content = {"domain": {"t": [0, 3600]}, "unknowns": {"k": k}, "equations": {"decay": equation}}
    readings = {"t": 3600 * X, "u": 70 * np.exp(-3.6 * X)}
    warnings = load(content | {"data": {"d": "d.csv"}}, d=readings).warnings
    assert [advice in warning for warning in warnings] == [True] * bool(advice)


def test_a_decimal_comma_inside_braces(refusal):
    assert "YAML split '1,5' in two" in refusal(wave("constants: {k: 1,5}"))


@pytest.mark.parametrize("formula", ["- u_xx = 1", "|u_x| = 1", "[u_x - 1]*2 = u"])
def test_a_formula_whose_first_sign_is_yamls(tmp_path, formula):
    (file := tmp_path / "mine.yaml").write_text(f"equations:\n  main: {formula}\n")
    with pytest.raises(InputError, match=r"line 2: .* Put quotes round a formula"):
        read_yaml(file)


def test_exact_and_ansatz_must_be_periodic(load, sample):
    content, _ = sample("ring_advection")
    (warning,) = load(content | {"domain": {"x": [0, 1.25], "t": [0, 1]}}).warnings
    assert "`exact` does not satisfy 'periodic in x'" in warning
    (warning,) = load(content | {"ansatz": {"u": "sin(2*pi*x) + t*x*net"}}).warnings
    assert "`ansatz` does not satisfy 'periodic in x'" in warning
