"""Needs the cluster that real_slurm.sh starts, so pytest does not collect it on its own."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

SWEEP = ["width=32,33", "seed=range(6)", "steps=10000", "name=sweep", "checkpoint_seconds=0.05"]
SLURM = ["via=slurm", "via.tasks=3"]


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def stored(shell):
    return len(list(shell.folder.glob("outputs/runs/*")))


def task_of(shell):
    """The process id and environment of a task of this test's sweep, if one is running."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            program, *words = (process / "cmdline").read_bytes().split(b"\0")
            is_task = b"python" in program and b"submitit.core._submit" in words
            if is_task and any(word.startswith(bytes(shell.folder)) for word in words):
                return int(process.name), (process / "environ").read_bytes().split(b"\0")
    return None


def test_a_cancelled_sweep_resumes_and_outlives_a_dead_task(shell):
    shell.run(*SWEEP, "outputs=here")

    command = shell.start(*SWEEP, *SLURM)
    shell.wait_for(lambda: stored(shell))
    assert len(slurm("squeue", "--noheader", "--array", "--format=%i")) == 3
    slurm("scancel", "--signal=KILL", "--name=pinnsweep")
    _, notices = command.communicate(timeout=120)
    assert command.returncode == 1
    assert "did not finish" in notices
    assert 0 < stored(shell) < 12

    # Ctrl-C takes the array out of the queue.
    command = shell.start(*SWEEP, *SLURM)
    shell.wait_for(lambda: list(shell.folder.glob("outputs/sweeps/sweep/batches/*/*.json")))
    shell.wait_for(lambda: "R" in slurm("squeue", "--noheader", "--format=%t"))
    command.send_signal(signal.SIGINT)
    command.communicate(timeout=60)
    assert command.returncode == 130
    shell.wait_for(lambda: not slurm("squeue", "--noheader"), seconds=30)

    # The first task is killed, as for its memory, while the second waits for its CPUs.
    command = shell.start(*SWEEP, "via=slurm", "via.tasks=2", "via.cpus_per_task=2")
    pid, environment = shell.wait_for(lambda: task_of(shell))
    assert b"SRUN_CPUS_PER_TASK=2" in environment
    os.kill(pid, signal.SIGKILL)
    _, notices = command.communicate(timeout=120)
    assert command.returncode == 0, notices
    assert "in the store" in notices
    assert "did not finish: a task died" in notices
    first, again = map(int, re.findall(r"Handing (\d+) run", notices))
    assert again <= (first + 1) // 2
    assert shell.numbers("sweep") == shell.numbers("sweep", "here")


def wait_for_requeue(shell, task, restarts):
    shell.wait_for(lambda: slurm("squeue", "--noheader", "--format=%t") == ["PD"])
    assert f"Restarts={restarts}" in slurm("scontrol", "show", "job", task)


def test_a_task_is_requeued_when_preempted_or_out_of_time(shell):
    long = ["steps=200000", "name=sweep"]
    undisturbed = shell.start(*long, "outputs=here")
    command = shell.start(*long, "via=slurm", "checkpoint_seconds=0.2")
    shell.wait_for(lambda: list(shell.folder.glob("outputs/checkpoints/*.npz")))
    (task,) = slurm("squeue", "--noheader", "--format=%A")
    slurm("srun", "--partition=urgent", "--cpus-per-task=2", "true")
    wait_for_requeue(shell, task, 1)

    (checkpoint,) = shell.folder.glob("outputs/checkpoints/*.npz")
    saved = checkpoint.stat().st_mtime
    shell.wait_for(lambda: checkpoint.stat().st_mtime > saved)
    slurm("scancel", "--signal=USR2", task)  # Slurm's warning before a time limit
    wait_for_requeue(shell, task, 2)

    _, notices = command.communicate(timeout=300)
    assert command.returncode == 0, notices
    _, notices = undisturbed.communicate(timeout=120)
    assert undisturbed.returncode == 0, notices
    assert shell.numbers("sweep") == shell.numbers("sweep", "here")
