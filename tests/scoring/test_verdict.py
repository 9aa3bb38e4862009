"""The verdict: on runs of local networks, on formulas that stand in for others, and on arrays."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

from pinnsweep.local.correction import correction
from pinnsweep.problem import load_problem
from pinnsweep.scoring.linearised import Linearisation
from pinnsweep.scoring.polynomials import Polynomials
from pinnsweep.scoring.specimen import Specimen
from pinnsweep.scoring.verdict import Findings, Method, Verdict, distances, judge
from pinnsweep.settings.schema import LOCAL, NetSettings, Settings
from pinnsweep.store.records import Store
from pinnsweep.trained import evidence
from pinnsweep.trained.solution import fields_at, rebuild
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import train

WAVE = np.sqrt(2) * np.sin(np.linspace(0, 2 * np.pi, 100, endpoint=False))  # its variation is 1
LINE, SQUARE, STRIP = "{x: [0, 1]}", "{x: [0, 1], y: [0, 1]}", "{x: [0, 1], t: [0, 1]}"
CUBE, SLAB = "{x: [0, 1], y: [0, 1], z: [0, 1]}", "{x: [0, 1], y: [0, 1], t: [0, 1]}"
TENTH = "0.3 < y < 0.62 and 0.4 < z < 0.72"


def content(domain, equations, conditions, **more):
    return {
        "domain": yaml.safe_load(domain),
        "equations": {f"e{i}": text for i, text in enumerate(equations)},
        "conditions": {f"c{i}": text for i, text in enumerate(conditions)},
    } | more


def linearised(specimen, functions):
    return Linearisation(specimen, Polynomials(specimen, functions))


@pytest.fixture
def solved(tmp_path, monkeypatch):
    """Return the record of a short run of local networks."""
    monkeypatch.setattr(evidence, "FUNCTIONS", 400)
    monkeypatch.setattr(evidence, "POINTS", 1024)

    def solved(*parts, budget=2500, grid="auto", tolerance=1e-4, **more):
        net = NetSettings("local", LOCAL, width=0, activation="sin", budget=budget, subdomains=grid)
        wanted = Settings(
            "own", content(*parts, **more), net=net, dtype="float64", tolerance=tolerance
        )
        settings, store = resolve(wanted).settings, Store(tmp_path)
        store.put("0" * 16, settings, *train(settings), {}, "problem")
        return store.get("0" * 16)

    return solved


@pytest.mark.parametrize(
    ("parts", "more", "cause"),
    [
        (
            ("{t: [0, 5]}", ["A_t = -A", "B_t = A - 10*B"], ["A = 1 at t = 0"]),
            {"fields": ["A", "B"]},
            "B needs an initial value",
        ),
        (
            (STRIP, ["u_t + u*u_x = 0"], ["u = 1 + x at t = 0"]),
            {},
            "does not determine u, which can change near x = 0,",
        ),
        (
            (SQUARE, ["u_xx + u_yy = 0"], ["u = x*y on boundary if x < 1 or not 0.4 < y < 0.53"]),
            {},
            "near x = 1, y = 0.4",
        ),
        (
            (CUBE, ["laplacian(u) = 0"], [f"u = x*y on boundary if x < 1 or not ({TENTH})"]),
            {},
            "near x = 1, y = 0.4",
        ),
        (
            (SQUARE, ["u_xx + u_yy = 0"], ["u = x*y on box"]),
            {"region": {"hole": "(x - 0.4)^2 + (y - 0.5)^2 >= 0.04"}},
            "does not determine u",
        ),
        (
            (SLAB, ["u_t = 3*laplacian(u)"], ["u = x*y on boundary"]),
            {},
            "u needs an initial value",
        ),
        (
            (STRIP, ["u_t = 0.3*u_xx"], ["u = 0 on boundary", "u = sin(pi*x) at t = 1"]),
            {},
            "ill posed, as decay cannot be traced back",
        ),
        (
            (LINE, ["-u_xx = 1.02"], ["u_x = 0 at x = 0", "u_x = -1 at x = 1", "u = 0 at x = 0"]),
            {},
            "there is no solution",
        ),
        (
            (SQUARE, ["u_xx + u_yy = 4.04"], ["u_n = 1 on boundary", "u = 0 at x = 0, y = 0"]),
            {},
            "there is no solution",
        ),
        (
            (LINE, ["u_xx = u"], ["u = 1 at x = 0", "u_x = 0 at x = 1", "u = -1 at x = 1"]),
            {},
            "there is no solution",
        ),
    ],
    ids=[
        *("no start", "no inflow", "gap", "a tenth of a face", "a bare hole", "a fast decay"),
        *("backward", "no balance", "in a plane", "surplus"),
    ],
)
def test_a_problem_without_one_solution_is_refused_with_the_cause(solved, parts, more, cause):
    verdict = evidence.verdict_on(solved(*parts, **more))
    assert cause in verdict.cause
    assert not verdict.is_posed or "too thin" in verdict.cause


@pytest.mark.parametrize(
    "parts",
    [
        (
            STRIP,
            ["u_t = 0.01*u_xx + 14*(u - 1 - x)"],
            ["u = 1 + x on boundary", "u = 1 + x + 1e-6*sin(pi*x) at t = 0"],
        ),
        (STRIP, ["u_t = 0.1*u_xx + 28*u"], ["u_x = 0 on boundary", "u = 2 + cos(pi*x) at t = 0"]),
        (SQUARE, ["u_xx + u_yy + 1.001*32*pi^2*u = x*y"], ["u = 0 on boundary"]),
        (
            LINE,
            ["-u_xx = exp(-((x - 0.37)/0.02)^2)/(0.02*sqrt(pi))"],
            ["u_x = 0 at x = 0", "u_x = -1 at x = 1", "u = 0 at x = 0"],
        ),
        (LINE, ["u_x = 1e-6*u_xx"], ["u = x on boundary"]),
        (LINE, ["u_xxxx = 1"], ["u = 0 on boundary", "u_x = 0 on boundary"]),
    ],
    ids=["small seed", "growth", "near a resonance", "a narrow source", "a thin layer", "a beam"],
)
def test_a_sensitive_problem_is_not_taken_for_a_wrong_one(solved, parts):
    assert evidence.verdict_on(solved(*parts)).is_posed


def test_an_amplification_that_rounding_bounds_is_not_taken_for_a_settled_one(solved):
    record = solved(STRIP, ["u_t + u*u_x = 0"], ["u = 1/(1 + t) at x = 0"])
    assert "does not determine u" in evidence.verdict_on(record).cause


def test_a_conflict_is_seen_however_many_boxes_it_is_spread_over(solved):
    parts = LINE, ["-u_xx = 1.02"], ["u_x = 0 at x = 0", "u_x = -1 at x = 1", "u = 0 at x = 0"]

    def conflict(boxes):
        record = solved(*parts, grid=str(boxes))
        problem, solution = evidence.stated(record.settings), rebuild(record)
        network = partial(evidence._derivatives, solution)
        basis = linearised(Specimen(problem, network, np.empty(0), (), 256), 20)
        return basis.imbalance(*solution.network.boxes(), evidence.BOXES)[0]

    assert conflict(600) == pytest.approx(conflict(10), rel=0.1)


def test_a_field_that_must_jump_on_a_slice_is_located(solved):
    equations = ["E_t = -H_x", "H_t = -E_x"]
    conditions = ["E = t at x = 0.25", "E = 0 on boundary", "E = 0 at t = 0", "H = 0 at t = 0"]
    record = solved(STRIP, equations, conditions, budget=10**6, fields=["E", "H"])
    verdict = evidence.verdict_on(record)
    assert "conflict near x = 0.25," in verdict.cause
    assert not verdict.is_posed


def specimen(stated, formula, points=1024):
    """A formula of the coordinates stands in for a network."""
    problem = load_problem(stated, "own.yaml")
    domain, scales = problem.model.domain, problem.scales

    def network(inputs):
        x = torch.tensor(domain.centre) + inputs * torch.tensor(problem.readout.lengths)
        return (formula(*x.T)[:, None] - scales.offsets.get("u", 0)) / scales.sizes["u"]

    derivatives = partial(evidence._derivatives, SimpleNamespace(network=network))
    return Specimen(problem, derivatives, np.empty(0), (), points)


@pytest.mark.parametrize("error", [1e-2, 1e-8])
def test_a_step_in_either_basis_is_the_error_of_any_network(error):
    def off(x, y):
        return error * np.cos(1) * (x * x - y) + error * x * y**3

    stated = content(SQUARE, ["u_xx + u_yy = u^2 - (x*y)^2"], ["u = x*y on boundary"])
    one = specimen(stated, lambda x, y: x * y + off(x, y))
    for step in (correction(one)[0], linearised(one, 100).evidence().step):
        assert step["u"] == pytest.approx(-off(one.points["x"], one.points["y"]), abs=0.01 * error)


@pytest.mark.parametrize(
    ("source", "region", "is_seen"),
    [
        ("-exp(-((x-0.37)^2 + (y-0.61)^2)/1e-6)/(pi*1e-6)", {}, True),
        ("where(0.3 < x < 0.3 + 1e-8, 1e8, 0)", {}, True),
        ("0", {"wire": "(x - 0.5)^2 + (y - 0.4)^2 >= 1e-10"}, True),
        ("(3*x^2 - u_x)/(x^2 + y^2)", {}, False),
    ],
    ids=["peak", "film", "wire", "pole"],
)
def test_a_narrow_feature_that_the_network_has_never_met_shows(source, region, is_seen):
    edge = "u = where((x - 0.5)^2 + (y - 0.4)^2 < 0.01, 5, x^3) on boundary"
    stated = content(SQUARE, [f"u_xx + u_yy = 6*x + {source}"], [edge], region=region)
    verdict = judge(linearised(specimen(stated, lambda x, y: x**3 + 0 * y), 60).evidence())
    assert ("keeps a residual" in verdict.cause) == is_seen
    assert is_seen or verdict.error < 1e-10


def judged(values, step):
    sizes, unresolved = dict.fromkeys(values, 1.0), dict.fromkeys(values, 0.0)
    return judge(Findings(Method.LOCAL, values, sizes, step, unresolved))


def test_an_error_is_over_the_variation_and_in_its_own_units():
    verdict = judged({"T": 300 + 5 * WAVE, "v": WAVE}, {"T": 0.005 * WAVE, "v": 1e-6 * WAVE})
    assert (verdict.error, verdict.errors["T"]) == pytest.approx((1e-3, 0.005))
    assert "off by about 0.5, which is 50% of" in judged({"T": 300 + WAVE}, {"T": WAVE / 2}).cause
    assert "more than its variation" in judged({"T": WAVE}, {"T": 4e4 * WAVE}).cause


def test_no_error_is_claimed_below_the_rounding_of_the_values():
    assert 1e-13 < judged({"T": 1000 + WAVE}, {"T": 0 * WAVE}).error < 1e-11


def test_a_constant_field_is_judged_against_its_size():
    assert judged({"v": 1e-3 * WAVE}, {"v": -1e-3 * WAVE}).error == pytest.approx(1e-3)
    assert judged({"v": 1e-3 * WAVE}, {"v": WAVE}).cause
    assert distances({"u": 300 + WAVE}, {"u": 300.5 + WAVE}) == pytest.approx({"u": 0.5})


def test_a_step_that_is_not_finite_vouches_for_nothing():
    assert judged({"u": WAVE}, {"u": np.where(WAVE > 1, np.nan, WAVE)}).cause


@pytest.mark.parametrize(
    ("parts", "is_refuted"),
    [
        ((STRIP, ["u_t + u*u_x = 0"], ["u = 1 + x at t = 0"]), True),
        ((STRIP, ["u_t + u*u_x = 0"], ["u = 1 + x at t = 0", "u = 1/(1 + t) at x = 0"]), False),
        ((SQUARE, ["u_xx + u_yy = 0"], ["u = x*y on boundary if x < 1"]), True),
        ((LINE, ["-u_xx = 1.02"], ["u_x = -x on boundary", "u = 0 at x = 0"]), True),
        ((STRIP, ["u_t = 14*u"], ["u = 1 + x at t = 0"]), False),
    ],
    ids=["no inflow", "inflow", "a bare edge", "no balance", "growth"],
)
def test_a_run_without_a_truth_has_failed_if_its_problem_is_wrongly_posed(
    solved, parts, is_refuted
):
    record = solved(*parts, budget=8000)
    assert evidence.is_refuted(record) == is_refuted
    assert replace(record.result, refuted=is_refuted).fails() == is_refuted


@pytest.mark.parametrize(("rate", "verdicts"), [(-1, 0), (15, 1)])
def test_a_sweep_takes_the_verdict_only_in_doubt_and_only_once(solved, monkeypatch, rate, verdicts):
    record, taken = solved(STRIP, [f"u_t = {rate}*u"], ["u = 1 + x at t = 0"]), []
    monkeypatch.setattr(evidence, "verdict_on", lambda record: taken.append(record) or Verdict())
    assert not any(evidence.is_refuted(record) for _ in range(2))
    assert len(taken) == verdicts


def test_an_estimate_is_not_bounded_by_the_accuracy_that_an_integrator_states(solved):
    record = solved("{t: [0, 20]}", ["u_tt = -u"], ["u = 1 at t = 0", "u_t = 0 at t = 0"])
    t = np.linspace(0, 20, 1001)
    error = np.std(fields_at(rebuild(record), t[:, None])["u"] - np.cos(t))
    assert error / 3 < evidence.verdict_on(record, integrable=True).errors["u"] < 10 * error


@pytest.mark.parametrize(("missed", "is_vouched"), [(0.05, True), (0.1, False)])
def test_an_error_below_that_of_the_noise_is_no_failure(missed, is_vouched):
    values, step = {"u": np.array([-1.0, 1.0])}, {"u": np.zeros(2)}
    verdict = judge(Findings(Method.GLOBAL, values, {"u": 1}, step, {"u": missed}, {"u": 0.07}))
    assert (not verdict.cause, verdict.error) == (is_vouched, pytest.approx(missed + 0.07))


def test_an_error_that_all_marches_share_is_found_by_a_higher_degree(solved):
    bump = "exp(-8*(x/pi - 1)^2)"
    exact = {"u": f"1/(1 + (1/{bump} - 1)*exp(-5*t))"}
    rules = ["u_t = 5*u*(1 - u)"], [f"u = {bump} at t = 0"]
    record = solved("{x: [0, 2*pi], t: [0, 1]}", *rules, budget=0, tolerance=1e-9, exact=exact)
    assert record.result.centered_l2 < 3 * evidence.verdict_on(record).error < 1e-6
