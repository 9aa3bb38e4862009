"""An inequality costs nothing where it holds, and what it is broken by elsewhere."""

import numpy as np
import pytest

PLAIN = {"domain": {"x": [-1, 1]}, "equations": {"bend": "u_xx = 1"}}


@pytest.mark.parametrize("seed", range(6))
def test_only_the_violation_counts(load, term_values, waves, seed):
    rng = np.random.default_rng(seed)
    low, high = rng.uniform(0.01, 0.15, 2) * [-1, 1]
    text, lower, upper = [
        (f"u >= {low}", low, np.inf),
        (f"{high} > u if x > -0.5", -np.inf, high),
        (f"{low} ≤ u <= {high}", low, high),
    ][seed % 3]
    problem = load(PLAIN | {"conditions": {"bound": text}, "scaling": "none"})
    samples = problem.draw(problem.sampling(), seed)
    u = waves(samples[1].inputs, 0, (0,))
    expected = abs(u - u.clip(lower, upper))
    assert expected.any() and not expected.all()
    np.testing.assert_allclose(
        abs(term_values(problem, samples, waves)["bound"]), expected, atol=1e-15
    )


def test_a_distant_bound_changes_no_scale(load):
    ends = {"ends": "u = 2 on boundary"}
    plain = load(PLAIN | {"conditions": ends}).scales
    bounded = load(PLAIN | {"conditions": ends | {"cap": "1000*u <= 1e9"}}).scales
    assert (bounded.sizes, bounded.offsets) == (plain.sizes, plain.offsets)
    assert bounded.terms["cap"] == pytest.approx(1000 * plain.sizes["u"])


@pytest.mark.parametrize(("text", "sign"), [("u >= 0", 1), ("u < 0", -1), ("-2*u <= 0", 1)])
def test_a_field_starts_inside_its_bound(load, text, sign):
    scales = load(PLAIN | {"conditions": {"ends": "u = 0 on boundary", "sign": text}}).scales
    assert scales.offsets["u"] == sign * scales.sizes["u"]


def test_exact_is_checked_on_one_side(load):
    content = PLAIN | {"exact": {"u": "x^2/2"}}
    assert load(content | {"conditions": {"sign": "u >= 0"}}).mismatch["sign"] == 0
    assert load(content | {"conditions": {"sign": "u >= 0.1"}}).mismatch["sign"] > 0.1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"equations": {"bend": "u_xx >= 1"}}, "'u' is only in inequalities"),
        ({"conditions": {"range": "u >= 0 and u <= 1"}}, "0 <= u <= 1"),
        ({"conditions": {"range": "x >= 0"}}, "holds no field"),
    ],
)
def test_it_is_refused(refusal, change, cause):
    assert cause in refusal(PLAIN | change)
