"""Errors, likelihoods and pictures, of stand-in networks whose figures are known."""

import numpy as np
import pytest
from scipy import special, stats

from pinnsweep.scoring import scorer_of
from pinnsweep.support import limits

LINE = "domain: {x: [-1, 1]}\n"  # the network sees x itself
X = np.linspace(-1, 1, 40)
NO_UNKNOWNS = np.empty(0)


def answering(problem, *outputs):
    """A network whose outputs are these polynomials of the first input."""
    derivatives = problem.validation.probe.derivatives.values()
    polynomials = [np.poly1d(outputs[output]).deriv(orders[0]) for output, orders in derivatives]
    return lambda sample: [polynomial(sample.inputs[:, 0]) for polynomial in polynomials]


def test_errors_of_fields_defined_quantities_and_unknowns(load):
    problem = load(f"""{LINE}
fields: [u, v]
unknowns: {{a: 1}}
define: {{slope: u_x}}
equations: {{one: u_x = a, two: v = 0}}
exact: {{u: a*x, v: 0, a: 2}}
score: [slope, v]
scaling: none""")
    network = answering(problem, [2.2, 5], [0.03])
    scores = scorer_of(problem).scores(network, np.array([2.5]))
    assert scores["field_errors"] == pytest.approx({"slope": 0.1, "v": 0.03})
    assert (
        scores["rel_l2"] == pytest.approx(0.1) == scorer_of(problem).error(network, np.array([2.5]))
    )
    assert scores["absolute"] == ["v"]
    assert (scores["unknowns"], scores["unknown_errors"]) == ({"a": 2.5}, {"a": 0.25})


@pytest.mark.parametrize(
    ("exact", "output", "expected"),
    [
        ("20 + x", [1, 20.1], 0.1 * 3**0.5),
        ("293 + x", [1, 293.1], 0.1 * 3**0.5),
        ("293 + sin(x)^2 + cos(x)^2", [294 * 1.01], 0.01),
        ("0", [0.1], 0.1),
    ],
)
def test_the_centered_error_is_that_of_the_worst_field(load, exact, output, expected):
    problem = load(f"""{LINE}
fields: [u, v]
equations: {{one: u_xx = 0, two: v = x}}
exact: {{u: {exact}, v: x}}
scaling: none""")
    scores = scorer_of(problem).scores(answering(problem, output, [1.001, 0]), NO_UNKNOWNS)
    assert scores["centered_l2"] == pytest.approx(expected, rel=1e-3)


def test_the_residual_can_leave_out_the_data(load):
    problem = load(f"{LINE}equations: {{a: u_x = 1}}\ndata: {{d: d.csv}}", d={"x": X, "u": X})
    values = [np.full(4, 0.1), np.full(4, 0.7)]
    assert problem.validation.residual(values) == pytest.approx(0.5)
    assert problem.validation.residual(values, with_data=False) == pytest.approx(0.1)


def test_a_field_is_scored_and_drawn_where_its_equation_holds(load):
    problem = load(f"{LINE}equations: {{a: u_x = 1 if x > 0}}\nexact: {{u: abs(x)}}\nscaling: none")
    network = answering(problem, [1, 0])
    assert scorer_of(problem).scores(network, NO_UNKNOWNS)["rel_l2"] < 1e-15
    picture = scorer_of(problem).picture(network, NO_UNKNOWNS)
    expected = np.where(picture["axis.x"] > 0, picture["axis.x"], np.nan)
    np.testing.assert_allclose(picture["field.u"], expected)
    np.testing.assert_allclose(picture["reference.u"], expected)


def test_a_shuffled_reference_table_with_a_gap(load):
    x, y = (np.random.default_rng(0).permutation(1600)[:, None] // [40, 1] % 40).T
    table = {"X": X[x], "y": X[y], "speed": np.where(x + y == 0, np.nan, X[x] + X[y] / 10)}
    problem = load(
        """
        domain: {x: [-1, 1], y: [-1, 1]}
        equations: {a: u_x = 1}
        reference: {file: r.csv, columns: {u: speed}}
        scaling: none
        """,
        r=table,
    )
    network = answering(problem, [1, 0])
    assert scorer_of(problem).scores(network, NO_UNKNOWNS)["rel_l2"] == pytest.approx(
        101**-0.5, 1e-3
    )
    drawn = scorer_of(problem).picture(network, NO_UNKNOWNS)["reference.u"]
    np.testing.assert_allclose(drawn.ravel()[1:], np.add.outer(X, X / 10).ravel()[1:])


def test_residual_is_under_the_automatic_scales_whatever_trains(load, term_values):
    def residual(more):
        problem = load(f"{LINE}equations: {{a: 50*u = 200*x}}\n{more}")
        values = term_values(problem, problem.validation.fresh, lambda inputs, *_: 0 * inputs[:, 0])
        return problem.validation.residual(list(values.values()))

    assert residual("") == pytest.approx(3**-0.5, 0.01)
    for more in ("scaling: none", "scaling: {u: 9, a: 2}", "loss_weights: {a: 7}"):
        assert residual(more) == pytest.approx(residual(""), 1e-3)


def test_empty_cells_and_held_out_rows(load):
    table = {"x": X, "u": X**2, "v": np.where(X < 0, np.nan, X), "w": -X}
    text = f"{LINE}fields: [u, v, w]\ndata: {{d: {{file: d.csv, holdout: 0.25}}}}"
    problem = load(text + "\nloss_weights: {d: 2, d.v: 3}", d=table)
    weights = [{term.name: term.weight for term in group.terms} for group in problem.groups]
    assert weights == [{"d.u": 2, "d.w": 2}, {"d.v": 3}]
    trained = [sample.inputs[:, 0] for sample in problem.draw(problem.sampling(), 0)]
    held = [sample.inputs[:, 0] for sample in problem.validation.fresh]
    assert (len(trained[0]), len(held[0])) == (30, 10)
    np.testing.assert_array_equal(np.sort([*trained[1], *held[1]]), X[20:])
    assert not np.isin(held[1], trained[0]).any()
    picture = scorer_of(problem).picture(answering(problem, [0], [0], [0]), NO_UNKNOWNS)
    np.testing.assert_array_equal(picture["data.w"], np.outer(trained[0], [1, -1]))


@pytest.fixture
def fit(load):
    """The scores of a fit, and which rows were held out."""

    def fit(options, values, *outputs):
        text = f"{LINE}data: {{d: {{file: d.csv, holdout: 0.5, {options}}}}}"
        problem = load(text, d={"x": X, "u": values})
        held = np.isin(X, problem.validation.fresh[0].inputs)
        return problem, scorer_of(problem).scores(answering(problem, *outputs), NO_UNKNOWNS), held

    return fit


def test_gaussian_likelihoods(fit):
    values = 300 + 40 * np.sin(7 * X)
    problem, scores, held = fit("", values, [0.5, 0])
    size = problem.scales.sizes["u"]
    assert size == pytest.approx(np.ptp(values[~held]) / 2)  # held-out rows decide nothing
    misfit = values - (problem.scales.offsets["u"] + size * X / 2)
    deviation = np.sqrt(np.mean(misfit[~held] ** 2))
    assert scores["nll"] == pytest.approx(-stats.norm.logpdf(misfit[held], 0, deviation).mean())

    problem, scores, held = fit("noise: sigma", values, [0.5, 0], [1, -1])
    assert not problem.least_squares
    expected = -stats.norm.logpdf(misfit, 0, size * np.exp(X - 1))[held].mean()
    assert scores["nll"] == pytest.approx(expected)


@pytest.mark.parametrize("sharpness", [2, 2000])
def test_classes(fit, sharpness):
    labels = X > 0.3
    _, scores, held = fit("likelihood: bernoulli", labels, [sharpness, 0])
    chances = special.log_expit(np.where(labels, 1, -1) * sharpness * X)
    assert scores["nll"] == pytest.approx(-chances[held].mean())
    assert scores["accuracy"] == (labels == (X > 0))[held].mean()

    classes = np.digitize(X, [-0.1, 0.6])
    outputs = sharpness * np.array([[-1, 0], [0, 0.4], [1, 0]])
    _, scores, held = fit("likelihood: categorical", np.array([1, 4, 9])[classes], *outputs)
    logits = np.column_stack([X, X**0]) @ outputs.T
    chances = special.log_softmax(logits, axis=1)[np.arange(40), classes]
    assert scores["nll"] == pytest.approx(-chances[held].mean())
    assert scores["accuracy"] == (logits.argmax(axis=1) == classes)[held].mean()


def test_the_most_classes(load):
    labels = np.arange(40) % limits.CLASSES
    text = f"{LINE}data: {{d: {{file: d.csv, likelihood: categorical}}}}"
    assert load(text, d={"x": X, "u": labels}).outputs == limits.CLASSES


def test_a_fit_without_held_out_rows_says_so(load):
    (warning,) = load(f"{LINE}data: {{d: d.csv}}", d={"x": X, "u": X}).warnings
    assert "scored on the rows that it was trained on" in warning
