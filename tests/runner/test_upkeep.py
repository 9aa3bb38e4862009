"""The commands that start a problem, and that list, show and delete what is stored."""

import json
import threading

import pytest

import pinnsweep
from pinnsweep import cli
from pinnsweep.cli.arguments import COMMANDS
from pinnsweep.cli.completion import candidates
from pinnsweep.problem import load_problem
from pinnsweep.report.commands import finish
from pinnsweep.runner import schedule
from pinnsweep.runner.session import Session
from pinnsweep.settings.schema import Settings
from pinnsweep.store.records import Store
from pinnsweep.store.result import Result
from pinnsweep.store.sweeps import FINAL, Answer, Job, new_sweep
from pinnsweep.store.upkeep import unneeded_runs
from pinnsweep.support.errors import InputError
from pinnsweep.trained.find import find_trained


@pytest.fixture
def command(capsys):
    def command(*words, code=0):
        capsys.readouterr()
        assert cli.run(list(map(str, words))) == code
        out, err = capsys.readouterr()
        return out + err

    return command


@pytest.fixture
def store(write):
    return Store("outputs")


def stored(store, name, runs, problem="p"):
    """Store a sweep of runs that are given as `hash: (width, seed, error)`."""
    sweep = new_sweep(store, name)
    for run, (width, seed, error) in runs.items():
        result = Result("ok", rel_l2=error) if error else Result("diverged")
        store.put(run, Settings("mine", {"equations": {"a": "u = 0"}}), result, problem=problem)
        keys = {"pde": "mine", "net": "mlp", "depth": 2, "width": width, "seed": seed}
        sweep.jobs.append(Job(keys, problem, run))
    sweep.save()
    return sweep


# The luckiest run is of the worse configuration.
GRID = {"a0": (8, 0, 1e-5), "a1": (8, 1, 0.1), "a2": (8, 2, 0.2), "b0": (9, 0, None)}
GRID |= {"b1": (9, 1, 2e-3), "b2": (9, 2, 1e-3)}


@pytest.mark.parametrize("source", [(), ("--from", "heat_inverse")])
def test_a_new_problem_loads_as_it_stands_and_is_never_overwritten(source, command, compose):
    assert "pinnsweep solve pde=rod" in command("new", "rod", *source)
    (settings,) = compose("pde=rod")
    problem = load_problem(settings.problem, settings.problem_file)
    assert (problem.coordinates, problem.warnings) == (("x", "t"), ())
    assert "conf/pde/rod.yaml exists already" in command("new", "rod.yaml", code=2)
    assert "cannot name a problem" in command("new", "my rod", code=2)
    assert "Did you mean 'heat'?" in command("new", "other", "--from", "haet", code=2)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_its_own_help(name, command):
    assert command(name, "--help").startswith(f"usage: pinnsweep {name}")
    assert f"pinnsweep {name}" in command("--help")


def test_completion_offers_commands_keys_and_names(store, write):
    write("conf/pde/mine.yaml", "constants: {k: 1}")
    stored(store, "first", {})
    assert candidates("pinnsweep so") == ["solve "]
    assert candidates("pinnsweep solve time") == ["time_limit="]
    assert candidates("pinnsweep pde=mi") == ["mine"]
    assert candidates("pinnsweep activation=tanh,sig") == ["tanh,sigmoid"]
    assert candidates("pinnsweep cache=") == ["false", "true"]
    assert candidates("pinnsweep pde=mine pde.") == ["pde.constants.k="]
    assert candidates("pinnsweep show ") == ["best ", "first "]
    assert candidates("pinnsweep new x --from bur") == ["burgers "]


def test_a_sweep_stands_for_the_best_seed_of_its_best_row(store, command, capsys):
    finish(stored(store, "grid", GRID))
    assert "Best run: b2 (width=9 seed=2, error 1.0e-3)" in capsys.readouterr().err
    stored(store, "later", {"c0": (8, 0, 0.3)})
    names = ("grid", "outputs/sweeps/grid", "best", "a1")
    assert [find_trained(name, "outputs").run for name in names] == ["b2", "b2", "c0", "a1"]
    first, second = (line.split() for line in command("list").splitlines()[2:])
    assert (first[0], *first[3:], second[0]) == ("grid", "6", "b2", "error", "1.0e-3", "later")
    lines = [line.split() for line in command("show", "grid").splitlines()]
    assert all(line in lines for line in (["run", "b2"], ["rel_l2", "0.001"], ["sweeps", "grid"]))


def test_a_solve_stands_for_its_answer_whatever_the_true_errors(store):
    sweep = stored(store, "solved", {"a": (8, 0, 1e-2), "b": (9, 0, 1e-4)})
    for job in sweep.jobs:
        job.phase = FINAL
    sweep.kind, sweep.answers = "solve", [Answer("a", 2e-2, problem="p")]
    sweep.save()
    assert find_trained("solved", "outputs").run == "a"


def test_a_solve_that_cannot_vouch_is_marked_wherever_its_run_is_named(store, command, capsys):
    sweep = stored(store, "solved", {"a": (8, 0, 1e-2), "b": (9, 0, 1e-4)})
    for job in sweep.jobs:
        job.phase = FINAL
    for answer in (Answer("a", 2e-2), Answer("a", cause="they differ")):
        answer.problem, sweep.kind, sweep.answers = "p", "solve", [answer]
        sweep.save()
        assert ("not vouched for" in command("list")) == bool(answer.cause)
        find_trained("a", "outputs")
        warning = "Warning: solve solved cannot vouch for run a: they differ.\n"
        assert capsys.readouterr().err == warning * bool(answer.cause)


def test_list_reads_the_runs_of_unfinished_sweeps_alone(store, command, monkeypatch):
    finish(stored(store, "done", GRID))
    waiting = stored(store, "waiting", {"c0": (8, 0, 0.3)})
    waiting.jobs.append(Job(waiting.jobs[0].keys | {"seed": 1}, "p", "c1"))
    waiting.save()
    read, get = set(), Store.get
    monkeypatch.setattr(Store, "get", lambda *given: read.add(given[1]) or get(*given))
    assert all(part in command("list") for part in ("b2", "1 of 2"))
    assert read == {"c0", "c1"}
    stored(store, "other", {"c1": (8, 1, 0.2)})
    assert "1 of 2" not in command("list")


def test_a_reused_name_loses_the_tables_of_its_last_sweep(store):
    finish(first := stored(store, "grid", GRID))
    tables = [first.folder / "table.md", first.folder / "results.csv"]
    assert all(table.exists() for table in tables)
    new_sweep(store, "grid")
    assert not any(table.exists() for table in tables)


def test_prune_keeps_only_the_checkpoints_that_a_sweep_would_go_on_from(store, command, write):
    solved, stopped = stored(store, "solved", {"a": (8, 0, 0.1)}), stored(store, "stopped", {})
    solved.answers = [Answer("a", problem="p")]
    for sweep, run in ((solved, "lost"), (solved, "both"), (stopped, "both"), (stopped, "begun")):
        sweep.jobs.append(Job({}, "p", run))
        sweep.save()
    for run in ("lost", "both", "begun", "unlisted"):
        write(store.checkpoint(run), "weights")
    assert "and 2 checkpoints: 14 bytes" in command("prune")
    assert sorted(path.stem for path in store.root.glob("checkpoints/*")) == ["begun", "both"]


def test_a_sweep_without_one_best_run_is_refused(store):
    stored(store, "lost", {"a": (8, 0, None)})
    with pytest.raises(InputError, match="lost has no best run"):
        pinnsweep.load("best")
    both = stored(store, "both", {"b": (8, 0, 0.1)})
    both.jobs += stored(store, "other", {"c": (8, 0, 0.2)}, problem="q").jobs
    both.save()
    with pytest.raises(InputError, match=r"(?s)several problems.* b \(.* c \("):
        pinnsweep.load("both")


def test_prune_deletes_only_what_nothing_names(store, command, write):
    stored(store, "grid", GRID)
    stored(store, "part", {"b2": GRID["b2"]})
    write("outputs/references/r.json", json.dumps({"format": 2, "runs": ["a0"]}))
    assert "nothing to prune" in command("prune")
    assert "none is removed. Did you mean 'part'?" in command("remove", "grid", "prat", code=2)
    command("remove", "..", code=2)
    command("remove", "grid")
    assert "4 runs that no sweep names" in command("prune", "--dry-run")
    assert len(list(store.runs.iterdir())) == 6
    write("outputs/sweeps/torn/manifest.json", "{")
    assert "nothing is pruned" in command("prune", code=2)
    assert "cannot be read" in command("list")
    command("remove", "outputs/sweeps/torn")
    assert "Deleted 4 runs" in command("prune")
    assert sorted(path.name for path in store.runs.iterdir()) == ["a0", "b2"]


def test_prune_waits_for_a_sweep_to_list_its_runs_and_remove_refuses_while_it_trains(
    sweep, tmp_path, monkeypatch, command
):
    store = sweep("width=4", "name=old").sweep.store
    command("remove", "old", "--outputs", store.root)
    pruning = threading.Thread(target=cli.run, args=(["prune", "--outputs", str(store.root)],))
    listing, training = Session._list, schedule.train

    def list_late(*arguments):
        assert unneeded_runs(store)
        pruning.start()
        pruning.join(0.3)
        assert pruning.is_alive()
        listing(*arguments)

    def train_late(*arguments):
        pruning.join(60)
        assert not pruning.is_alive()
        assert "is running" in command("remove", "new", "--outputs", store.root, code=2)
        return training(*arguments)

    monkeypatch.setattr(Session, "_list", list_late)
    monkeypatch.setattr(schedule, "train", train_late)
    jobs = sweep("width=4", "seed=0,1", "name=new").sweep.jobs
    assert [(job.cached, store.ended(job.run)) for job in jobs] == [(True, True), (False, True)]
    command("remove", "new", "--outputs", store.root)
