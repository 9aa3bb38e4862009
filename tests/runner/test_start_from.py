"""A run that starts from another begins as the same function, whatever the scales."""

import numpy as np
import pytest
import torch

import pinnsweep
from pinnsweep import cli
from pinnsweep.runner.command import Command
from pinnsweep.support.errors import InputError

SMALL = ("shape=2x8", "points=64")
# The offset, the size and the input's scale all follow the constants.
ROD = """
constants: {L: 1, hot: 1}
domain: {x: [0, L]}
equations: {rod: u_xx = -hot}
conditions: {left: u = hot at x = 0, right: u = 3*hot at x = L}
"""
OTHER = ("pde.constants.L=3", "pde.constants.hot=50")


@pytest.fixture
def run(sweep, workplace):
    folder = workplace[0] / "conf/pde"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "warm_rod.yaml").write_text(ROD)

    def run(*words):
        done = sweep(*words).sweep
        return done.store.get(done.jobs[0].run)

    return run


def values(record):
    solution = pinnsweep.load(record.folder)
    x = torch.linspace(0, 1, 9, dtype=torch.float64)[:, None].repeat(1, len(solution.coordinates))
    return solution(x).detach().numpy()


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("optimizer=auto", "optimizer=lm"),
        ("optimizer=lm", "optimizer=auto"),
    ],
)
def test_it_starts_as_the_same_function_under_other_scales_and_trains_on(run, first, then):
    parent = run("pde=warm_rod", *SMALL, first, "seed=3", "name=parent")
    still = run("start_from=parent", then, "points=64", "steps=0", *OTHER)
    np.testing.assert_allclose(values(still), values(parent), rtol=1e-11)
    assert (still.settings.net, still.settings.start_from) == (parent.settings.net, parent.run)
    child = run("start_from=best", then, "points=64", "steps=40", "pde.constants.hot=4")
    x = np.linspace(0, 1, 9)[:, None]
    np.testing.assert_allclose(values(child), 4 * (1 + 2.5 * x - x**2 / 2), rtol=1e-4)


def test_training_begins_at_the_parents_loss_with_its_features_and_constants(run):
    words = ("pde=heat_inverse", "points=64", "dtype=float64", "engine=torch")
    parent = run(*words, "shape=2x8", "embedding=fourier", "name=parent")
    child = run(*words, "start_from=parent")
    assert child.artifacts().history["loss"][0] == pytest.approx(parent.result.loss, rel=1e-9)
    assert child.result.loss < parent.result.loss
    other = run(*words, "start_from=parent", "steps=0", "seed=1", "pde.domain.t=[0,2]")
    assert other.result.unknowns == pytest.approx(parent.result.unknowns, rel=1e-12)
    np.testing.assert_allclose(values(other), values(parent), rtol=1e-11)


def test_the_parent_is_in_the_hash_and_its_name_is_not(run, sweep, tmp_path):
    first, second = (run(*SMALL, f"seed={seed}", f"name=s{seed}") for seed in (0, 1))
    names = ("s0", first.run[:8], first.folder, "s1")
    runs = [run(f"start_from={name}", "points=64", "name=child").run for name in names]
    assert runs[0] == runs[1] == runs[2] != runs[3]
    grandchild = sweep("start_from=best", "points=64").sweep
    assert f"start_from={runs[3]}" in grandchild.command
    outputs = f"outputs={tmp_path / 'outputs'}"
    assert cli.run(["remove", "s0", "s1", "child", outputs]) == cli.run(["prune", outputs]) == 0
    kept = {path.name for path in grandchild.store.runs.iterdir()}
    assert kept == {second.run, runs[3], grandchild.jobs[0].run}


def test_an_interrupted_command_keeps_its_parent(run, sweep, tmp_path):
    parent, words = run(*SMALL), ("start_from=best", "points=64", "seed=0,1")
    stopped = sweep(*words).sweep
    (stopped.store.runs / stopped.jobs[1].run).rename(tmp_path / "lost")
    jobs = sweep(*words).sweep.jobs
    assert [(job.keys["start_from"], job.cached) for job in jobs] == [
        (parent.run, True),
        (parent.run, False),
    ]


def test_what_does_not_fit_is_refused_by_name(run, tmp_path):
    run(*SMALL, "name=parent")
    run("pde=heat", *SMALL, "windows=2", "name=marched")
    for words, message in {
        "start_from=parent width=9": "its network has net=mlp width=8 depth=2. Type that",
        "start_from=parent pde=heat": r"it maps \(x\) to \(u\), and pde=heat maps \(x, t\)",
        "start_from=marched": "it has 2 time windows",
        "start_from=0012e34": "start_from=0012e34: There is no run '0012e34'",
    }.items():
        with pytest.raises(InputError, match=message):
            run(*words.split())
    with pytest.raises(InputError, match="solve compares independent networks"):
        Command(["start_from=parent", f"outputs={tmp_path / 'outputs'}"], "solve").grid()
