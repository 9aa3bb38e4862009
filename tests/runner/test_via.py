"""Other launchers: their options, their batches, and stand-ins for Slurm's commands."""

import os
import re

import pytest

from pinnsweep.runner import via
from pinnsweep.runner.command import Command
from pinnsweep.runner.slurm_array import SlurmArray
from pinnsweep.runner.via_batches import read_batch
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


def looked_at(logs, **options):
    array = SlurmArray(logs, options)
    array._next_look = 0
    return array.have_ended(), array.cancelled


def test_an_array_is_not_given_up_while_sbatch_is_slow_or_squeue_filtered(
    tmp_path, program, monkeypatch
):
    program("squeue", '[ -n "$SQUEUE_STATES" ] || echo 41 PD N/A')
    monkeypatch.setenv("SQUEUE_STATES", "R")
    (tmp_path / "3fa2.pkl").touch()
    assert looked_at(tmp_path) == (False, False)
    (tmp_path / "41_0").mkdir()
    assert looked_at(tmp_path) == (False, False)
    program("squeue", "exit 1")
    assert looked_at(tmp_path) == (False, False)
    program("squeue", "echo 40 R N/A")
    assert looked_at(tmp_path) == (True, False)


@pytest.mark.parametrize(
    ("first", "last", "seen"),
    [
        ("F", "R", (False, False)),
        ("NF", "CD", (True, False)),
        ("CA", "CD", (True, False)),
        ("CD", "CA", (True, True)),
    ],
)
def test_an_array_is_cancelled_if_its_last_task_is(tmp_path, program, first, last, seen):
    (tmp_path / "41_0").mkdir()
    program("squeue", f"echo 41 {last} 2026-01-01T10:05:00; echo 41 {first} 2026-01-01T10:00:00")
    assert looked_at(tmp_path) == seen


def test_the_array_is_looked_for_on_its_own_cluster(tmp_path, program):
    (tmp_path / "41_0").mkdir()
    program("squeue", '[ "$1" != --clusters=far ] || printf "CLUSTER: far\\n41 R N/A\\n"')
    program("scancel", f'echo "$@" > {tmp_path}/cancelled')
    assert looked_at(tmp_path, additional_parameters={"clusters": "far"}) == (False, False)
    SlurmArray(tmp_path, {"additional_parameters": {"clusters": "far"}}).cancel()
    assert (tmp_path / "cancelled").read_text() == "--clusters=far --quiet 41\n"


def test_srun_is_told_the_cpus_of_a_task(sweep, program):
    program("srun", 'echo "$SRUN_CPUS_PER_TASK CPUs after $MODULE" >&2')
    program("sbatch", 'SLURM_CPUS_PER_TASK=3 bash "$1"; exit 1')
    with pytest.raises(InputError, match="3 CPUs after x"):
        sweep("via=slurm", "via.cpus_per_task=3", "via.setup='export MODULE=x'")


def test_tasks_inherit_nothing_of_the_job_that_the_command_runs_in(sweep, program, monkeypatch):
    program("srun", "exit 1")
    program("sbatch", 'echo "[$SLURM_MEM_PER_CPU$SRUN_CPUS] $SLURM_CONF $SBATCH_QOS" >&2; exit 1')
    for name in ("SLURM_MEM_PER_CPU", "SRUN_CPUS", "SLURM_CONF", "SBATCH_QOS"):
        monkeypatch.setenv(name, name.lower())
    with pytest.raises(InputError, match=r"\[\] slurm_conf sbatch_qos"):
        sweep("via=slurm")
    assert os.environ["SLURM_MEM_PER_CPU"] == "slurm_mem_per_cpu"


def test_a_run_must_fit_the_tasks_memory_and_not_this_machines(sweep, program):
    program("srun", "exit 1")
    program("sbatch", "echo submitted >&2; exit 1")
    large = "optimizer=ssbroyden", "width=512", "depth=4", "engine=torch"  # terabytes
    with pytest.raises(InputError, match=r"a task has 8\.0 GB\. Ask for via\.mem_gb=\d{4}"):
        sweep(*large, "via=slurm", "via.mem_per_cpu=4G", "via.cpus_per_task=2")
    with pytest.raises(InputError, match="submitted"):
        sweep(*large, "via=slurm", "via.mem_gb=20000")


def test_a_requeued_task_keeps_what_it_has_trained_again(sweep, monkeypatch, tmp_path):
    class Requeued:
        """Trains the first run of the batch, and reads the batch again."""

        def __init__(self, submission):
            self.folder = submission.logs

        def launch(self, jobs, initial_job_idx):
            for _ in range(2):
                work = read_batch(self.folder / "0.json")
                left.append(len(work))
                record = store.get(work[0].runs[0].run)
                store.put(record.run, record.settings, record.result)
            return []

    left, store = [], sweep("width=4", "seed=0,1").sweep.store
    monkeypatch.setattr(via.Submission, "_launcher", lambda submission, *_: Requeued(submission))
    assert not sweep("width=4", "seed=0,1", "cache=false", "via=local", "via.tasks=1").failed
    assert left == [2, 1]
