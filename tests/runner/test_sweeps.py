"""Sweeps with real workers: what is trained, what is found in the store, and what fails."""

import os
import textwrap
from pathlib import Path

import pytest
import torch

from pinnsweep.cli import describe
from pinnsweep.runner import schedule
from pinnsweep.runner.command import Command
from pinnsweep.runner.hashing import Hasher
from pinnsweep.runner.plan import Planner
from pinnsweep.store.records import Store
from pinnsweep.support import machine
from pinnsweep.support.errors import InputError

# A network that fails for one seed only, and notes each time that it does.
FRAGILE = """
    import os, signal, sys, torch
    from pathlib import Path

    class Net(torch.nn.Module):
        def __init__(self, inputs, outputs, fault, notes):
            super().__init__()
            print("built with", notes, file=sys.stderr)
            if torch.initial_seed() == 77 and Path(notes).exists():
                with open(notes, "a") as file:
                    file.write("x")
                if fault == "raise":
                    raise MemoryError("no room")
                if fault == "always" or Path(notes).read_text() == "x":
                    os.kill(os.getpid(), signal.SIGKILL)
            self.first, self.last = torch.nn.Linear(inputs, 4), torch.nn.Linear(4, outputs)

        def forward(self, x):
            return self.last(torch.tanh(self.first(x)))
"""


def results(session):
    return [session.sweep.store.get(job.run).result for job in session.sweep.jobs]


def cached(session):
    return [job.cached for job in session.sweep.jobs]


def test_a_wider_sweep_trains_only_what_is_missing(sweep):
    first = sweep("width=4", "seed=0,1")
    wider = sweep("width=4,5", "seed=0,1,2")
    assert cached(wider) == [True, True, False, False, False, False]
    assert results(wider)[:2] == results(first)
    assert len({result.rel_l2 for result in results(wider)}) == 6
    # Spelt another way, and with `auto` and `budget` resolved, it is still the same run.
    assert cached(sweep("shape=3x4", "engine=native", "device=cpu")) == [True]
    budget = sweep(f"budget={results(first)[0].weights}")
    assert (cached(budget), budget.sweep.jobs[0].keys["width"]) == ([True], 4)


def test_cache_false_adds_an_attempt(sweep):
    first = sweep("width=4", "name=same")
    again = sweep("width=4", "name=same", "cache=false")
    assert cached(again) == [False]
    assert len(again.sweep.store.attempts(first.sweep.jobs[0].run)) == 2


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_the_number_of_workers_changes_no_bit(sweep, shell, engine):
    for workers in (1, 3):
        words = [f"workers={workers}", f"name=w{workers}", f"outputs={shell.folder}/{workers}"]
        session = sweep("width=4,5", "seed=0,1", f"engine={engine}", "steps=5", *words)
    assert shell.numbers("w1", "1") == shell.numbers("w3", "3")
    assert {result.stack for result in results(session)} == {2 if engine == "torch" else 1}


def test_a_lone_large_run_gets_the_idle_cores_and_the_same_bits(
    sweep, shell, monkeypatch, workplace
):
    pool, threads = workplace[1], []
    hand = pool._hand

    def noting(slot, call):
        if call.function == "train":
            threads.append(call.argument.threads)
        hand(slot, call)

    monkeypatch.setattr(pool, "_hand", noting)
    monkeypatch.setattr(machine, "cores", lambda *_: 3)
    for workers in ("1", "auto"):
        words = [f"workers={workers}", "name=lone", f"outputs={shell.folder / workers}"]
        sweep("points=8000", "steps=5", *words)
    assert threads == [1, 3]
    assert shell.numbers("lone", "1") == shell.numbers("lone", "auto")


def test_a_key_that_does_not_apply_makes_no_second_run(sweep, capsys):
    session = sweep("width=4", "embedding=none,fourier", "fourier_scale=1,3", "decay_rate=0.5")
    assert [job.keys["fourier_scale"] for job in session.sweep.jobs] == [None, 1, 3]
    assert "decay_rate applies to none of these runs" in capsys.readouterr().err


def test_every_job_is_checked_before_any_is_trained(sweep, tmp_path):
    with pytest.raises(InputError, match="sobol"):
        sweep("sampler=grid,sobel")
    assert not (tmp_path / "outputs/runs").exists()
    assert not (tmp_path / "outputs/sweeps").exists()


def test_divergence_is_a_result_and_is_not_tried_again(sweep):
    words = ["width=4", "optimizer=sgd", "clip=0", "lr=1e-4,1e9"]
    session = sweep(*words)
    assert [result.status for result in results(session)] == ["ok", "diverged"]
    assert session.failed == 0
    assert cached(sweep(*words)) == [True, True]


def test_a_truncated_record_is_trained_again(sweep, capsys):
    first = sweep("width=4", "seed=0,1")
    before = results(first)
    os.truncate(first.sweep.store.runs / first.sweep.jobs[1].run / "record.json", 40)
    again = sweep("width=4", "seed=0,1")
    assert cached(again) == [True, False]
    assert results(again)[1].rel_l2 == before[1].rel_l2
    assert "Damaged record" in capsys.readouterr().err


@pytest.fixture
def fragile(sweep, tmp_path):
    Path("conf/net").mkdir(parents=True, exist_ok=True)
    Path("fragile.py").write_text(textwrap.dedent(FRAGILE))
    Path("conf/net/fragile.yaml").write_text("_target_: fragile.Net\nfault: once\nnotes: none")
    notes = tmp_path / "notes"
    notes.touch()
    return notes, lambda fault: sweep(
        "net=fragile", f"net.notes={notes}", f"net.fault={fault}", "seed=1,77,2"
    )


def test_a_killed_worker_costs_one_more_try(fragile, capsys):
    session = fragile[1]("once")
    assert [result.status for result in results(session)] == ["ok"] * 3
    assert session.failed == 0
    assert session.sweep.jobs[0].keys["width"] is None  # which this network does not take
    notices = capsys.readouterr().err
    assert "Trying 1 run again: the worker process was killed by SIGKILL" in notices
    assert notices.count("built with") == 1  # though every worker said it


@pytest.mark.parametrize(("fault", "cause"), [("always", "SIGKILL"), ("raise", "no room")])
def test_a_second_failure_is_recorded_and_tried_again_next_time(fragile, fault, cause):
    notes, run = fragile
    session = run(fault)
    assert [result.status for result in results(session)] == ["ok", "error", "ok"]
    assert (session.failed, notes.read_text()) == (1, "xx")
    record = session.sweep.store.get(session.sweep.jobs[1].run)
    assert cause in record.result.stopped
    assert cause in (record.folder / "traceback.txt").read_text()
    notes.unlink()
    again = run(fault)
    assert (cached(again), again.failed) == ([True, False, True], 0)


def test_a_file_edited_after_planning_is_not_trained_under_the_old_hash(
    sweep, monkeypatch, tmp_path
):
    monkeypatch.setattr(Hasher, "inputs", lambda *_: "as it was")  # only in this process
    with pytest.raises(InputError, match="has changed since the sweep began"):
        sweep("width=4")
    assert not (tmp_path / "outputs/runs").exists()


def test_a_login_node_needs_no_gpu_to_plan_for_one(sweep, workplace, tmp_path):
    command = Command(["device=cuda:7"])
    wanted = [command.job(["device=cuda:7"])]
    planners = [
        Planner(Store(tmp_path), workplace[1], command.options, far) for far in (True, False)
    ]
    (pending,) = planners[0].plan(wanted).pending.values()
    assert (pending.settings.engine, pending.settings.device) == ("fused", "cuda:7")
    if torch.cuda.device_count() < 8:
        with pytest.raises(InputError, match="cuda"):
            planners[1].plan(wanted)
        with pytest.raises(InputError, match="These runs need 8 GPUs"):
            schedule.train(schedule.assignments([pending], command.options), workplace[1], 1)


def test_an_unwritable_store_is_found_before_training(sweep, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write to .*outputs=FOLDER"):
        sweep(f"outputs={tmp_path}/file/outputs")


def test_describe_counts_weights_and_trains_nothing(sweep, workplace, capsys):
    before = {*Path().glob("outputs/**/*")}  # other tests work there too
    describe.run(["experiment=depth_width"], workplace[1])
    text = capsys.readouterr().out
    assert all(str(count) in text for count in (1921, 2206, 2209, 2161, 2353, 2289))
    assert "u_xx" in text
    assert "18 runs: 6 configurations, 3 seeds." in text
    assert {*Path().glob("outputs/**/*")} == before


def test_a_search_scores_each_trial_by_its_median_seed(sweep):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    from omegaconf import OmegaConf

    session = sweep("experiment=search", "hydra.sweeper.n_trials=3", "hydra.sweeper.n_jobs=2")
    errors = [result.rel_l2 for result in results(session)]
    assert [job.keys["seed"] for job in session.sweep.jobs] == [0, 1, 2] * 3
    best = OmegaConf.load(session.sweep.folder / "optimization_results.yaml")
    assert best.best_value == min(sorted(errors[at : at + 3])[1] for at in (0, 3, 6))
    assert set(best.best_params) == {"width", "depth", "lr"}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("hydra.sweeper.n_trials=0", "n_trials=0 is not valid"),
        ("hydra.sweeper.n_jobs=-1", "n_jobs=-1 is not valid"),
        ("hydra.sweeper.direction=maximize", "score is an error"),
        ("pde=heat,poisson", "would pick the easiest"),
        ("lr=interval(1,0.1)", "The search cannot start"),
        ("lr=tag(log,interval(0,1))", "The search cannot start"),
    ],
)
def test_a_senseless_search_is_bad_input(sweep, word, message):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    with pytest.raises(InputError, match=message):
        sweep("experiment=search", word)


def test_a_module_on_a_path_that_the_network_adds_is_hashed(sweep, workplace, tmp_path):
    Path("lib").mkdir()
    Path("conf/net").mkdir(parents=True, exist_ok=True)
    Path("conf/net/far.yaml").write_text("_target_: far_net.Net")
    Path("far_net.py").write_text("import sys\nsys.path.append('lib')\nfrom far_parts import Net")
    source = (
        "import torch\ndef Net(inputs, outputs):\n    return torch.nn.Linear(inputs, outputs)\n"
    )
    Path("lib/far_parts.py").write_text(source)
    assert [cached(sweep("net=far")) for _ in range(2)] == [[False], [True]]
    Path("lib/far_parts.py").write_text(source + "SCALE = 2\n")
    command = Command(["net=far", "steps=20"])
    planner = Planner(Store(tmp_path / "outputs"), workplace[1], command.options, remote=False)
    assert len(planner.plan(command.grid()).pending) == 1
