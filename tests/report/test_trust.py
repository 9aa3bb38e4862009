"""What a table may claim: winners, failures, advice and times."""

import json
import math

import pytest

from pinnsweep.report.contents import Report
from pinnsweep.report.formats import data
from pinnsweep.store.result import Result

UNSCORED = {"rel_l2": None, "residual": 1e-3}
OVERFIT = {"loss": 3.5e-20, "residual": 0.02}
CLASSES = {"data": {"d": {"file": "d.csv", "likelihood": "bernoulli"}}}


def table(made):
    return Report([made.save("optimizer")]).tables[0]


def by_residual(made, around, **more):
    for optimizer, median in (("adam", 1e-3), ("lm", 5e-2)):
        each = [{"residual": residual} for residual in around(median, 8)]
        made.add([0] * 8, {"optimizer": optimizer}, rel_l2=None, each=each.__getitem__, **more)
    return made


def test_a_residual_names_no_winner_in_any_format(maker, around):
    made = maker(command=["-m", "optimizer=adam,lm", "reference=off", "cache=false"])
    report = Report([by_residual(made, around).save("optimizer")])
    assert report.comparisons[0].settled and report.comparisons[0].winner is None
    (problem,) = json.loads(data.to_json(report))["problems"]
    assert (problem["winner"], problem["verified"]) == (None, False)
    assert problem["verdict"].startswith("optimizer=adam has the lowest residual")
    assert "unverified" in problem["verdict"]
    assert problem["commands"] == ["pinnsweep -m optimizer=adam,lm reference=auto"]
    assert not report.tables[0].has_winner


def test_a_reference_that_was_sought_in_vain_is_not_advised_again(maker, around):
    verdict = table(by_residual(maker(command=["reference=auto"]), around)).verdict
    assert "found no reference" in verdict.sentence
    assert verdict.commands == []


@pytest.mark.parametrize(
    ("scored", "words", "first"), [(1, "unverified", "adam"), (2, "leave out", "lm")]
)
def test_residuals_are_kept_apart_across_problems(maker, around, scored, words, first):
    made = by_residual(maker(), around)
    for problem in map(str, range(scored)):
        made.add([2e-3], problem=problem).add([1e-3], {"optimizer": "lm"}, problem=problem)
    across = Report([made.save("optimizer")]).tables[-1]
    assert words in across.verdict.sentence
    assert across.columns[0].cells[0] == first


@pytest.mark.parametrize(
    ("figures", "failed"),
    [
        ({"rel_l2": 0.15, "centered_l2": 2.4}, True),
        ({"rel_l2": 0.01, "centered_l2": 0.4, "residual": 7.0}, False),
        ({"rel_l2": 0.6}, True),
        ({"rel_l2": 0.6, "absolute": ["u"], "field_errors": {"u": 0.6}}, False),
        ({"rel_l2": math.nan, "centered_l2": math.nan}, True),
        (UNSCORED, False),
        (UNSCORED | {"residual": 39.0}, True),
        (UNSCORED | {"residual": 0.3, "equation_residual": 1e-3}, False),
        (UNSCORED | {"residual": 0.7, "nll": 1.0, "fit": True}, False),
    ],
)
def test_the_failed_column_is_what_the_table_counts(maker, figures, failed):
    report = Report([maker().add([0.1, math.inf, None, "crash"], **figures).save()])
    assert [row["failed"] for row in report.listing()] == [failed, True, False, False]
    assert report.comparisons[0].best.failures == 1 + failed


@pytest.mark.parametrize(
    ("figures", "overfits"),
    [
        (OVERFIT, True),
        (OVERFIT | {"fresh_loss": 1e-3}, True),
        (OVERFIT | {"fresh_loss": 5e-20}, False),  # the user's scales part them
        ({"loss": 1e-4, "residual": 0.02}, False),
        ({"loss": 1e-20, "residual": 1e-8}, False),
        ({"loss": -1.0, "residual": 0.02}, False),
        ({}, False),
    ],
)
def test_overfitting(maker, figures, overfits):
    assert Result("ok", **figures).overfits == overfits
    assert ("overfitting" in " ".join(table(maker().add([0.1], **figures)).warnings)) == overfits


@pytest.mark.parametrize(
    ("error", "keys", "figures", "statement", "remedy"),
    [
        (0.9, {}, {}, {}, "Try optimizer=auto"),
        (0.9, {}, UNSCORED | {"residual": 0.7}, {}, "Try optimizer=auto"),
        (0.9, {"optimizer": "auto"}, {}, {}, "a larger network"),
        (0.9, {"optimizer": "auto"}, {"stopped": "max_seconds was reached"}, {}, "max_seconds"),
        (0.9, {}, {}, CLASSES, "more steps"),
        (0.1, {"optimizer": "lm"}, OVERFIT, {}, "Try optimizer=auto"),
        (0.1, {"optimizer": "auto"}, OVERFIT, {}, "a smaller network"),
        (0.1, {"optimizer": "auto", "points": 64}, OVERFIT, {}, "points=auto"),
        (0.1, {}, OVERFIT | {"fit": True, "nll": 1.0}, {}, "patience"),
        (math.inf, {"lr": 1.0}, {}, {}, "a lower lr, clip=1, or optimizer=auto"),
        (math.inf, {"lr": 1.0}, {"fit": True}, CLASSES, "a lower lr"),
        (math.inf, {"optimizer": "lm", "lr": None}, {}, {}, "not finite"),
    ],
)
def test_advice_fits_the_symptom(maker, error, keys, figures, statement, remedy):
    made = maker()
    made.statement = statement
    found = table(made.add([error], keys, **figures))
    text = " ".join([*found.warnings, found.verdict.sentence])
    assert remedy in text
    assert ("optimizer=auto" in text) == ("optimizer=auto" in remedy)


@pytest.mark.parametrize(
    ("better", "worse", "on_front", "disturbed"),
    [
        ({"seconds": 1.10, "cpu_seconds": 0.74}, {"seconds": 0.71, "cpu_seconds": 0.7}, 0, 1),
        ({"seconds": 1.10, "cpu_seconds": 1.09}, {"seconds": 0.71, "cpu_seconds": 0.7}, 1, 0),
        ({"seconds": 0.73, "cpu_seconds": 0.73}, {"seconds": 0.71, "cpu_seconds": 0.7}, 0, 0),
        ({"seconds": 1.0, "cpu_seconds": 1.0}, {"seconds": 1.2, "cpu_seconds": 0.3}, 1, 1),
        ({"seconds": 1.10, "cpu_seconds": 1.4}, {"seconds": 0.71, "cpu_seconds": 1.4}, 0, 0),
        ({"seconds": 1.1, "cpu_seconds": 0.1, "device": "cuda"}, {"seconds": 0.7}, 1, 0),
        ({"seconds": 0.008, "cpu_seconds": 0.0}, {"seconds": 0.004, "cpu_seconds": 0.0}, 1, 0),
        ({"each": lambda seed: {"seconds": 0.5 + 0.5 * seed}}, {"seconds": 0.8}, 0, 0),
    ],
)
def test_the_pareto_front_leaves_out_noise(maker, better, worse, on_front, disturbed):
    made = maker().add([0.01] * 3, **better).add([0.1] * 3, {"width": 8}, **worse)
    report = Report([made.save("width")])
    assert [row.pareto for row in report.comparisons[0].rows] == [True, on_front]
    assert any("disturbed" in note for note in report.tables[0].notes) == disturbed
