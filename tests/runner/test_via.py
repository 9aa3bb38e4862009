"""Other launchers: their options, their batches, and stand-ins for Slurm's commands."""

import os
import re

import pytest

from pinnsweep.runner import via
from pinnsweep.runner.command import Command
from pinnsweep.runner.slurm_array import SlurmArray
from pinnsweep.store.files import read_json
from pinnsweep.support.errors import InputError

pytest.importorskip("hydra_plugins.hydra_submitit_launcher")


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Put a shell script first on the path."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def program(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return program


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("via=typo", "typo.yaml: via has no 'partiton'. Did you mean 'partition'?"),
        ("via=slurm via.mem_gb=4G", "via.mem_gb=4G is not valid"),
        ("via=slurm via.nodes=2", "would train the same runs 2 times"),
        ("via=slurm via.timeout_min=2", "leaves no time to train"),
    ],
)
def test_bad_options_are_refused_before_planning(write, line, message):
    write("conf/via/typo.yaml", "defaults: [slurm, _self_]\npartiton: short")
    with pytest.raises(InputError, match=re.escape(message)):
        Command(line.split())


def test_one_line_of_setup_and_no_launcher_at_all(write):
    assert Command(["via=slurm", "via.setup=module load x"]).via["setup"] == ["module load x"]
    write("conf/experiment/far.yaml", "via: slurm")
    assert Command(["experiment=far"]).via
    assert Command(["experiment=far", "via=null"]).via is None


def test_a_refusal_by_sbatch_is_bad_input(sweep, program):
    program("srun", "exit 1")
    program("sbatch", "echo 'sbatch: error: invalid partition' >&2; exit 1")
    with pytest.raises(InputError, match="did not take the tasks: sbatch: error: invalid"):
        sweep("via=slurm", "seed=0,1", "via.tasks=2")
    with pytest.raises(InputError, match="would expand the '%'"):
        sweep("via=slurm", "name=5%noise")


def test_an_array_is_not_given_up_while_sbatch_is_slow_or_squeue_filtered(
    tmp_path, program, monkeypatch
):
    def has_left():
        array = SlurmArray(tmp_path)
        array._next_look = 0
        return array.has_left_the_queue()

    program("squeue", '[ -n "$SQUEUE_STATES" ] || echo 41')
    monkeypatch.setenv("SQUEUE_STATES", "R")
    (tmp_path / ".submitit").mkdir()
    (tmp_path / ".submitit/3fa2.pkl").touch()
    assert not has_left()
    (tmp_path / ".submitit/41_0").mkdir()
    assert not has_left()
    program("squeue", "echo 40")
    assert has_left()


def test_a_requeued_task_keeps_what_it_has_trained_again(sweep, monkeypatch, tmp_path):
    class Requeued:
        """Trains the first run of the batch, and reads the batch again."""

        def __init__(self, command, options, task):
            self.folder = task.args[0]

        def launch(self, jobs, initial_job_idx):
            for _ in range(2):
                work = via._decode(read_json(self.folder / "0.json"))
                left.append(len(work))
                record = store.get(work[0].runs[0].run)
                store.put(record.run, record.settings, record.result)
            return []

    left, store = [], sweep("width=4", "seed=0,1").sweep.store
    monkeypatch.setattr(via, "_launcher", Requeued)
    assert not sweep("width=4", "seed=0,1", "cache=false", "via=local", "via.tasks=1").failed
    assert left == [2, 1]
