"""`error:` gives each reading a standard deviation."""

import numpy as np
import pytest
from scipy.stats import norm

from pinnsweep.scoring import scorer_of

FIT = "constants: {{c: 0.25}}\ndomain: {{x: [0, 1]}}\nfields: [u]\ndata: {{p: {{file: p.csv, {}}}}}"
TABLE = {"x": [0.1, 0.4, 0.6, 0.9], "u": [1, -2, np.nan, 6], "Sigma": [0.1, 0.5, np.nan, 0.02]}
READINGS = np.array([1, -2, 6])


@pytest.mark.parametrize(
    ("error", "deviations"),
    [
        ("sigma", [0.1, 0.5, 0.02]),
        ("{u: sigma}", [0.1, 0.5, 0.02]),
        ("1e-1", [0.1] * 3),
        ("c", [0.25] * 3),
        ("5 %", [0.05, 0.1, 0.3]),
    ],
)
def test_a_reading_is_weighed_by_its_deviation(load, term_values, error, deviations):
    problem = load(FIT.format(f"error: {error}"), p=TABLE)
    samples = problem.draw(problem.sampling(), 0)
    costs = term_values(problem, samples, lambda inputs, *_: 0 * inputs[:, 0])["p"]
    field = problem.scales.offsets["u"]
    ratios = costs / ((field - READINGS) / deviations)
    assert ratios == pytest.approx(ratios[0])
    scores = scorer_of(problem).scores(lambda sample: [0 * sample.inputs[:, 0]], np.zeros(0))
    assert scores["nll"] == pytest.approx(-norm.logpdf(READINGS, field, deviations).mean())


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ("error: sd", {}, "the table has no column 'sd'"),
        ("error: u", {}, "'u' is a name in the problem"),
        ("error: 0", {}, "must be a number above zero"),
        ("error: -5%", {}, "must be a number above zero"),
        ("error: [1, 2]", {}, "Give a column of standard deviations"),
        ("error: {v: 1}", {}, "'v' is not a measured column"),
        ("error: c", {"c": [1] * 4}, "both a column and a constant"),
        ("error: sigma", {"Sigma": [1, np.nan, 1, 1]}, "is empty in row 2"),
        ("error: sigma", {"Sigma": [1, 1, 1, -1]}, "is -1 in row 4"),
        ("error: 5%", {"u": [0, 1, 1, 1]}, "5% of 'u' is 0 in row 1"),
        ("error: 1, noise: s", {}, "Keep one of the two"),
        ("error: 1, likelihood: bernoulli", {}, "belongs to the gaussian"),
    ],
)
def test_a_bad_error_is_refused(refusal, options, changes, message):
    assert message in refusal(FIT.format(options), p=TABLE | changes)


@pytest.mark.parametrize(("name", "warns"), [("sigma", True), ("s", False)])
def test_noise_beside_a_column_of_its_name_is_pointed_out(load, name, warns):
    warnings = load(FIT.format(f"noise: {name}"), p=TABLE).warnings
    assert any(f"write 'error: {name}'" in warning for warning in warnings) == warns
