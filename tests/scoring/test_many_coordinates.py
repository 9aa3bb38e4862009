"""The verdict past three coordinates: the tangent space, and separable changes."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from pinnsweep.nets.piecewise import Piecewise, Rescaled
from pinnsweep.problem import load_problem
from pinnsweep.scoring.separable import separable_probes
from pinnsweep.scoring.specimen import Specimen
from pinnsweep.scoring.verdict import Method, is_settled, judge
from pinnsweep.store.result import Result
from pinnsweep.trained import evidence

WALLS, START = "u = 0 on boundary", "u = 0 at t = 0"
BALL = {"region": {"ball": "(a-0.5)^2 + (b-0.5)^2 + (c-0.5)^2 + (d-0.5)^2 <= 0.25"}}
RATES = {"parameters": {"k": [1, 2], "m": [2, 3], "n": [0, 1]}}


def stated(coordinates, equation, conditions, **more):
    return {
        "domain": {name: [0, 1] for name in coordinates},
        "equations": {"e": equation},
        "conditions": {f"c{i}": text for i, text in enumerate(conditions)},
    } | more


def specimen(content, network, points=2048, one_case=False):
    derivatives = partial(evidence._derivatives, SimpleNamespace(network=network))
    return Specimen(
        load_problem(content, "own.yaml"), derivatives, np.empty(0), (), points, one_case
    )


def mlp(inputs, width=12):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()
        return nn.Sequential(*layers, nn.Linear(width, 1)).double()


@pytest.mark.parametrize(
    ("parts", "more", "free"),
    [
        (("abcdefghjk", "laplacian(u) = 1", [WALLS]), {}, None),
        (("abcdefghjk", "laplacian(u) = 1", [f"{WALLS} if a < 1"]), {}, ("a", 1)),
        (("abcdeft", "u_t = laplacian(u) + 1", [WALLS, START]), {}, None),
        (("abcdeft", "u_t = laplacian(u) + 1", [WALLS]), {}, ("t", 0)),
        (("abcdeft", "u_t = laplacian(u) + 1", [f"{WALLS} if b > 0", START]), {}, ("b", 0)),
        (("abct", "u_tt = laplacian(u) + 1", [WALLS, START]), {}, ("t", 0)),
        (("abct", "u_t = laplacian(u)/5 + 15*u + 1", ["u_n = 0 on boundary", START]), {}, None),
        (("abcd", "laplacian(u) + 68*u = 1", [WALLS]), {}, None),
        (("abcdt", "u_t = laplacian(u) + 1", [WALLS, START]), BALL, None),
        (("at", "u_t = k*u_aa - m*u + n", [WALLS, START]), RATES, None),
        (("at", "u_t = k*u_aa - m*u + n", [WALLS]), RATES, ("t", 0)),
        (("at", "u_t = k*u_aa - m*u + n", ["u = 0 at a = 0", START]), RATES, ("a", 1)),
    ],
    ids=[
        *("ten", "ten with a bare face", "heat", "no start", "heat with a bare face"),
        *("no velocity", "growth", "near a resonance", "a ball"),
        *("parameters", "parameters and no start", "parameters and a bare end"),
    ],
)
def test_a_separable_change_shows_a_missing_condition_and_its_place(parts, more, free):
    one = specimen(stated(*parts, **more), lambda x: x.sum(1).sin(), 3072, one_case=True)
    found = [p.free for p in separable_probes(one) if not is_settled(p.amplifications)]
    assert len(found) == bool(free)
    assert not free or found[0].point[free[0]] == pytest.approx(free[1], abs=0.1)


@pytest.mark.parametrize(
    ("equation", "conditions", "fixed"),
    [
        ("u_t = -k*u + m + n", [START], [1, 2, 3]),
        ("u_t = -u_k + m + n", [START, "u = 0 at k = 1"], [2, 3]),
        ("u_t = -k*u + m + n", [f"{START} if m < 2.2", "u = 1 at t = 0 if m >= 2.2"], [1, 3]),
    ],
)
def test_a_parameter_is_fixed_unless_the_problem_ties_its_values(equation, conditions, fixed):
    one = specimen(stated("t", equation, conditions, **RATES), mlp(4), 64, one_case=True)
    assert one.fixed == fixed


class Solved(nn.Module):
    """The solution a*b + c*d + t, and a small network that is its whole error."""

    def __init__(self, content, error):
        super().__init__()
        self.problem, self.error = load_problem(content, "own.yaml"), error

    def forward(self, x):
        problem, lengths = self.problem, torch.tensor(self.problem.readout.lengths)
        a, b, c, d, t = (torch.tensor(problem.model.domain.centre) + x * lengths).T
        u = (a * b + c * d + t)[:, None] + 1e-5 * self.error(x)
        return (u - problem.scales.offsets.get("u", 0)) / problem.scales.sizes["u"]


class Branching(nn.Module):
    """A module that `torch.vmap` cannot take."""

    def __init__(self):
        super().__init__()
        self.inner = mlp(5)

    def forward(self, x):
        return self.inner(x) if x.isfinite().all() else x


def in_windows(network):
    same = (torch.eye(2, 1, dtype=torch.float64).repeat(1, n) for n in (5, 1))
    return Piecewise([Rescaled(network, *same)] * 2, torch.zeros(1, dtype=torch.float64), 4)


@pytest.mark.parametrize(
    ("error", "wrap", "method"),
    [
        (partial(mlp, 5), None, Method.TANGENT),
        (partial(mlp, 5, 60), None, Method.TANGENT),
        (partial(mlp, 5), in_windows, Method.TANGENT),
        (Branching, None, Method.GLOBAL),
    ],
    ids=["small", "too wide to vary every weight", "windows", "no vmap"],
)
@pytest.mark.parametrize("is_started", [True, False])
def test_any_module_is_judged_on_weaker_evidence(monkeypatch, error, wrap, method, is_started):
    monkeypatch.setattr(evidence, "FUNCTIONS", 260)
    conditions = ["u = a*b + c*d + t on boundary", "u = a*b + c*d at t = 0"][: 1 + is_started]
    content = stated("abcdt", "u_t = laplacian(u) + 1", conditions)
    solved = Solved(content, error())
    network = wrap(solved) if wrap else solved
    one = specimen(content, network, 1024)
    findings = evidence._evidence(one, SimpleNamespace(result=Result("ok")), network)
    verdict, p = judge(findings), one.points
    if is_started:
        true = np.sqrt(np.mean((one.values["u"] - p["a"] * p["b"] - p["c"] * p["d"] - p["t"]) ** 2))
        assert findings.method == method
        assert "weaker evidence" in verdict.evidence
        assert true / 1.5 < verdict.errors["u"] < 10 * true
    else:
        assert "u needs an initial value" in verdict.cause
