"""`pinnsweep check`: every kind of rule can pass, and can fail."""

import math

import pytest

from pinnsweep.report.commands import check
from pinnsweep.report.expect import parse
from pinnsweep.support.errors import InputError

PASSING = [
    {"seeds": 3},
    {"weights": {"shape=modified:3x26": 2289, "net=mlp depth=3": 2209}},
    {"rel_l2": {"shape=3x32": {"near": 9e-3, "factor": 2}, "all": {"max": "0.3"}}},
    {"rel_l2": {"lr=1e-3": {"min": 1e-3}}},
    {"failures": {"depth=12": {"min": 1}, "depth=3": 0}},
    {"error.D": {"net=modified": {"max": 1e-3}}},
    {"order": [{"better": "net=modified"}]},
    {"order": {"better": ["net=modified", "shape=3x32"], "worse": "depth=12", "factor": 30}},
]
FAILING = [
    ({"seeds": 60}, "seeds at least 60 3"),
    ({"weights": {"net=modified": 2290}}, "2290 2289"),
    ({"rel_l2": {"shape=3x32": {"near": 1.1e-2, "factor": 2}}}, "0.0055 to 0.022 0.005"),
    ({"rel_l2": {"depth=12": {"max": 0.16}}}, "at most 0.16 0.2"),  # the diverged run counts
    ({"rel_l2": {"widht=32": {"max": 1}}}, "no such row"),
    ({"accuracy": {"net=modified": {"min": 0}}}, "nothing"),
    ({"failures": {"all": 0}}, "0 1"),
    ({"order": [{"better": "shape=3x32"}]}, "lower 0.005 and 0.002"),
    ({"order": [{"better": "net=modified", "factor": 3}]}, "3 times lower"),
    ({"order": [{"better": "net=modified", "worse": ["depth=12", "depth=13"]}]}, "no such row"),
    ({"order": [{"better": "all"}]}, "no such row"),
    ({}, "nothing to expect"),
]


def benchmark(maker, expect):
    sweep = maker(expect=expect).add([4e-3, 5e-3, 6e-3], {"lr": 0.001})
    sweep.add([0.1, 0.2, math.inf], {"depth": 12, "width": 14})
    modified = {"net": "modified", "width": 26}
    return sweep.add([1e-3, 2e-3, 3e-3], modified, weights=2289, unknown_errors={"D": 1e-4})


@pytest.mark.parametrize("expect", PASSING)
def test_a_rule_that_holds_passes(maker, capsys, expect):
    benchmark(maker, expect).save("shape")
    assert check()
    assert "demo passed all" in capsys.readouterr().out


@pytest.mark.parametrize(("expect", "words"), FAILING)
def test_a_rule_that_does_not_hold_fails_and_is_printed(maker, capsys, expect, words):
    benchmark(maker, expect).save("shape")
    assert not check()
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert any(line.startswith("FAILED") and words in line for line in lines)


@pytest.mark.parametrize("missing", [None, "crash"])
def test_an_unfinished_sweep_fails(maker, capsys, missing):
    benchmark(maker, {"seeds": 3}).add([missing], {"lr": 0.001}, first=3).save("shape")
    assert not check()
    assert "FAILED finished 10 runs 9" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"wieghts": {"all": 1}}, "Did you mean 'weights'"),
        ({"rel_l2": 1e-3}, "expected `key: value` lines"),
        ({"rel_l2": {}}, "expected `key: value` lines"),
        ({"rel_l2": {"3x32": 1}}, "'3x32' selects no rows"),
        ({"rel_l2": {"all": {"maz": 1}}}, "Did you mean 'max'"),
        ({"rel_l2": {"all": {"near": 1}}}, "is not a band"),
        ({"rel_l2": {"all": {"min": 2, "max": 1}}}, "is not a band"),
        ({"rel_l2": {"all": {"max": "small"}}}, "expected a number"),
        ({"order": [{"worse": "all"}]}, "needs `better`"),
        ({"order": [{"better": "all", "factor": 0}]}, "at least 1"),
    ],
)
def test_a_malformed_block_is_refused(block, message):
    with pytest.raises(InputError, match=message):
        parse(block)


def test_a_factor_cannot_turn_a_worse_negative_nll_into_a_better_one(maker, capsys):
    sweep = maker(expect={"order": {"better": "width=8", "factor": 2}})
    sweep.add([0.1], {"width": 8}, fit=True, nll=-0.2).add([0.1], fit=True, nll=-0.3).save()
    assert not check()
    assert "no ratio" in capsys.readouterr().out


def test_a_switch_is_selected_as_python_spells_it_too(maker):
    expect = {"weights": {"factorize=True": 2209}}
    maker(expect=expect).add([0.1], {"factorize": True}).save()
    assert check()
