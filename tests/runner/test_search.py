"""Optuna's sweeper: a range means what it means in a grid, and a study can be stored."""

from importlib.metadata import version

import pytest

from pinnsweep.runner.command import Command
from pinnsweep.runner.search import search
from pinnsweep.support.errors import InputError

pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")


@pytest.fixture
def trials(write):
    """The trials of a search in which nothing is trained."""
    write("conf/experiment/bare.yaml", "defaults: [override /hydra/sweeper: optuna]")

    def trials(*words):
        found = []
        command = Command(["experiment=bare", *words])
        command.config.hydra.sweep.dir = "."
        search(command, lambda batch: found.extend(batch) or [1.0] * len(batch))
        return found

    return trials


@pytest.mark.parametrize("sampler", ["random", "grid"])
@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("range(1,4)", {1, 2, 3}),
        ("range(1,4,2)", {1, 3}),
        ("range(8,2,-3)", {5, 8}),
        ("range(2,3)", {2}),
        ("range(0.25,1,0.25)", {0.25, 0.5, 0.75}),
    ],
)
def test_a_range_leaves_out_its_stop(trials, sampler, text, values):
    seeded = ["hydra.sweeper.sampler.seed=0"] * (sampler == "random")
    found = trials(f"hydra/sweeper/sampler={sampler}", *seeded, f"lr={text}")
    assert {float(word.removeprefix("lr=")) for (word,) in found} == values


STORED = ["hydra.sweeper.storage=sqlite:///study.db", "hydra.sweeper.study_name=a", "depth=1,2"]


@pytest.mark.skipif(not version("sqlalchemy").startswith("1."), reason="needs SQLAlchemy 1.4")
def test_a_stored_study_goes_on(trials):
    import optuna

    trials(*STORED, "hydra.sweeper.n_trials=3")
    trials(*STORED, "hydra.sweeper.n_trials=2")
    assert len(optuna.load_study("a", "sqlite:///study.db").trials) == 5


def test_storage_says_which_sqlalchemy_it_needs(trials, monkeypatch):
    monkeypatch.setattr("pinnsweep.runner.search.version", lambda _: "2.0.1")
    with pytest.raises(InputError, match=r"needs SQLAlchemy 1\.4.*pip install '\.\[optuna\]'"):
        trials(*STORED)
