"""`reference=auto` through the runner, on problems of one coordinate with known solutions."""

from pathlib import Path

import numpy as np
import pytest

from pinnsweep import InputError
from pinnsweep.cli import describe
from pinnsweep.runner import references
from pinnsweep.runner.command import Command
from pinnsweep.runner.session import Session

DECAY = """\
constants: {k: 1}
domain: {t: [0, 1]}
equations: {decay: u_t = -k*u}
conditions: {start: u = 1 at t = 0}
"""
ROD = """\
domain: {x: [0, 1]}
define: {flux: -u_x}
equations: {heat: u_xx = u - 300}
conditions: {left: u = 301 at x = 0, right: u_x = 0 at x = 1}
"""
ROD_EXACT = "exact: {u: 300 + cosh(1 - x)/cosh(1)}"


@pytest.fixture
def run(sweep, monkeypatch, capsys):
    """Return the results of a sweep over this problem, and what it said."""
    small = {"depth": 1, "width": 6, "budget": None, "steps": 40}
    others = {k: v | small for k, v in references.NETWORKS.items() if k != "local"}
    monkeypatch.setattr(references, "NETWORKS", references.NETWORKS | others)

    def run(text, *words):
        Path("conf/pde").mkdir(parents=True, exist_ok=True)
        Path("conf/pde/mine.yaml").write_text(text)
        done = sweep("pde=mine", "shape=1x2", "optimizer=lm", "steps=5", "workers=1", *words).sweep
        results = [done.store.get(job.run, job.problem).result for job in done.jobs]
        return results, capsys.readouterr().err

    return run


def test_a_solver_follows_a_swept_constant_and_nothing_is_trained_again(run):
    swept = "pde.constants.k=1,3"
    true, said = run(DECAY + "exact: {u: exp(-k*t)}", swept, "reference=auto")
    assert "has its own `exact`" in said
    found, said = run(DECAY + "reference: auto", swept)
    assert "Training" not in said
    assert "pde=mine pde.constants.k=3 is by the solver ode" in said
    assert [one.rel_l2 for one in found] == pytest.approx([one.rel_l2 for one in true], abs=1e-10)
    assert run(DECAY + "reference: auto", "reference=off")[0][0].rel_l2 is None


def test_local_networks_give_a_reference_once(run, tmp_path):
    (true,), _ = run(ROD + ROD_EXACT)
    (found,), said = run(ROD, "reference=auto")
    assert said.count("Training 1 run") == 1
    assert "Scoring 1 trained run again" in said
    (table,) = tmp_path.glob("outputs/references/*.npz")
    with np.load(table) as arrays:
        exact = 300 + np.cosh(1 - arrays["x"]) / np.cosh(1)
        error = np.linalg.norm(arrays["u"] - exact) / np.linalg.norm(exact)
    assert error < 3 * found.reference_accuracy + 1e-15 < 1e-8
    assert found.rel_l2 == pytest.approx(true.rel_l2, abs=2 * error + 1e-15)

    assert "Scoring" not in run(ROD, "reference=auto")[1]
    table.unlink()
    (again,), said = run(ROD, "reference=auto", "+pde.points=64")
    assert "Training 1 run" in said
    assert again.reference_accuracy == found.reference_accuracy
    assert list(run(ROD + "score: [flux]", "reference=auto")[0][0].field_errors) == ["flux"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROD.replace("x = 1}", "x = 1, also: u = 299 at x = 1}"), "conditions conflict"),
        (DECAY.replace("-k*u", "2*u^2"), "blows up"),
        ("domain: {x: [0, 1]}\ndata: {d: line.csv}", "a plain fit"),
        (DECAY.replace("u_t", "u_tt"), "may be wrongly posed"),
    ],
    ids=["conflict", "blow-up", "fit", "ill-posed"],
)
def test_without_a_reference_the_sweep_goes_on(run, text, cause, monkeypatch):
    # Where there is no solution, local networks refine until their budget is spent.
    monkeypatch.setitem(
        references.NETWORKS, "local", references.NETWORKS["local"] | {"budget": 2500}
    )
    Path("line.csv").write_text("x,u\n0,1\n1,2\n")
    (result,), said = run(text, "reference=auto")
    assert cause in said.partition("cannot be had")[2]
    assert (result.status, result.rel_l2) == ("ok", None)


def test_bad_input_is_refused_before_a_reference_is_trained(run, tmp_path):
    with pytest.raises(InputError, match="A table goes in pde"):
        run(ROD, "reference=rod.csv")
    with pytest.raises(InputError, match="dropout"):
        run(ROD, "reference=auto", "dropout=0.1")
    assert not list(tmp_path.glob("outputs/runs/*"))


def test_describe_trains_nothing_and_a_command_may_make_it_the_default(
    run, workplace, tmp_path, capsys
):
    run(ROD)
    words = ["pde=mine", "shape=1x2", "optimizer=lm", f"outputs={tmp_path / 'other'}"]
    describe.run([*words, "reference=auto"], workplace[1])
    assert "will come from a network" in capsys.readouterr().err
    assert not (tmp_path / "other/runs").exists()

    run(DECAY)
    for more, reference in (([], {"solver": "ode"}), (["reference=off"], None)):
        command = Command([*words, *more])
        session = Session(command, workplace[1])
        session.references.by_default = True
        ((request, _),) = session.references.provide(command.grid())
        assert request.settings.problem.get("reference") == reference
