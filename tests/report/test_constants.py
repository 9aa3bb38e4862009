"""Constants with error bars, as the table prints them."""

import math

import pytest

from pinnsweep.report.commands import report
from pinnsweep.report.constants import plus_minus

FOUND = {
    "unknowns": {"D": 0.0500559, "k": 0.699925},
    "deviations": {"D": 0.0006158, "k": 0.007517},
    "correlations": {"D k": -0.86},
    "chi_square": 0.9467,
    "freedom": 58.0,
}


@pytest.fixture
def printed(maker, capsys):
    def read(each=None, format="text", **figures):
        sweep = maker().add([1e-3, 2e-3], each=each, **FOUND | figures).save()
        report([str(sweep.folder)], format=format)
        return " ".join(capsys.readouterr().out.split())

    return read


@pytest.mark.parametrize(
    ("value", "deviation", "text"),
    [
        (0.0500559, 0.0006158, "0.05006 ± 0.00062"),
        (1.23456, 0.0996, "1.23 ± 0.10"),
        (-12345.6, 231, "-12350 ± 230"),
        (-0.0001, 0.5, "0.00 ± 0.50"),
        (2.34567e-9, 1.2e-11, "(2.346 ± 0.012)e-9"),
        (2.1e11, 3e9, "(2.100 ± 0.030)e+11"),
        (1.5, math.inf, "undetermined"),
        (1.5, None, "1.5000"),
    ],
)
def test_a_value_has_the_digits_that_are_known(value, deviation, text):
    assert plus_minus(value, deviation) == text


def test_the_table_has_error_bars_correlations_and_the_chi_square(printed):
    text = printed()
    assert "0.05006 ± 0.00062 0.6999 ± 0.0075" in text
    assert "reduced chi-square is 0.947, with 58 degrees" in text
    assert "D and k are strongly correlated (-0.86)" in text
    assert "Warning" not in text


def test_latex_has_its_own_sign(printed):
    assert r"0.6999 $\pm$ 0.0075" in printed(format="latex")


def test_a_constant_that_one_seed_finds_open_gets_no_value(printed):
    text = printed(lambda seed: {"deviations": {"D": math.inf if seed else 1e-3, "k": 0.0075}})
    assert "undetermined 0.6999 ± 0.0075" in text
    assert "The data do not determine D:" in text
    assert "0.050" not in text
    assert "correlated" not in text


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ({"chi_square": 1.8}, "too high for chance"),
        ({"chi_square": 0.4}, "too low for chance"),
        ({"chi_square": None, "noise": {"probes": 0.0312}}, "noise at 0.031 in probes"),
        ({"correlated": {"probes": ["t"]}}, "misfit of probes is correlated along t"),
        ({"unsettled": ["k"]}, "Further training would move k"),
        ({"chi_square": None, "freedom": 0.0}, "2 runs fitted every reading"),
        ({"each": lambda seed: {"unknowns": {"D": 0.05, "k": 0.7 + seed / 20}}}, "disagree on k"),
    ],
)
def test_what_weakens_the_error_bars_is_said(printed, figures, words):
    assert words in printed(**figures)


def test_a_run_that_is_far_from_the_data_does_not_say_what_they_determine(printed):
    def each(seed):
        return {"residual": 0.01 + seed, "deviations": {"D": math.inf if seed else 1e-3}}

    assert "do not determine" not in printed(each)
