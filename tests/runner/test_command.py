"""The real command in a process of its own, alone and through other launchers."""

import csv
import os
import resource
import socket
import subprocess
import sys

import pytest

from pinnsweep.runner import server

SMALL = ["net=mlp,modified", "width=4", "seed=0,1", "steps=20"]


def table(folder):
    rows = list(csv.DictReader((folder / "results.csv").read_text().splitlines()))
    return [{**row, "seconds": None, "cpu_seconds": None, "cached": None} for row in rows]


@pytest.fixture
def decoy(write, tmp_path):
    """An environment whose torch leaves a mark, in any process that imports it."""
    write("decoy/torch.py", f"open({str(tmp_path / 'imported')!r}, 'w').close()")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "decoy"), *sys.path])}


@pytest.mark.parametrize("wanted", [False, True])
def test_the_fork_server_imports_torch_only_for_a_worker(decoy, tmp_path, wanted):
    ours, theirs = socket.socketpair()
    words = [sys.executable, "-P", "-m", server.__name__, str(theirs.fileno()), "fork"]
    with ours, theirs:
        if wanted:
            socket.send_fds(ours, [server.FORK], [ours.fileno()])
        process = subprocess.Popen(
            words, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()], env=decoy
        )
    with process:
        process.wait(timeout=120)
    assert (tmp_path / "imported").exists() == wanted


def test_the_fork_server_is_silent_if_its_command_dies_before_the_answer(decoy):
    ours, theirs = socket.socketpair()
    words = [sys.executable, "-P", "-m", server.__name__, str(theirs.fileno()), "fork"]
    with ours, theirs:
        theirs.sendall(b"1")  # an answer that is never read resets the connection
        process = subprocess.Popen(
            words,
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            env=decoy,
        )
    with process:
        assert (process.stderr.read(), process.wait(timeout=120)) == (b"", 0)


@pytest.mark.long
def test_two_commands_share_a_store_and_a_third_needs_no_torch(shell, decoy):
    commands = [shell.start("-m", *SMALL) for _ in range(2)]
    outputs = [command.communicate(timeout=120) for command in commands]
    assert [command.returncode for command in commands] == [0, 0], outputs
    assert not any(shell.living(command.pid) for command in commands)
    first, second = (shell.folder / "outputs/sweeps").iterdir()
    assert table(first) == table(second)
    assert [row["status"] for row in table(first)] == ["ok"] * 4
    assert "modified" in outputs[0][0]
    assert "modified" in (first / "table.md").read_text()
    assert "Training" not in outputs[0][0]

    _, notices = shell.run(*SMALL[1:], "net=modified", env=decoy)
    assert "Found 2 runs in the store" in notices
    shell.run("--help", env=decoy)
    assert not (shell.folder / "imported").exists()


def test_a_full_disk_stops_the_sweep_and_corrupts_nothing(shell, sweep):
    sweep("width=4")  # so that nothing is left to compile

    def limit():  # enough for a manifest, and not for a run's arrays
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    _, notices = shell.run("width=4", "steps=20", "seed=0,1", code=1, preexec_fn=limit)
    assert "Cannot write to outputs: File too large" in notices
    assert "Traceback" not in notices
    assert not list((shell.folder / "outputs/scratch").iterdir())
    assert [job.cached for job in sweep("width=4", "seed=0,1").sweep.jobs] == [True, False]


@pytest.mark.long
@pytest.mark.parametrize(
    ("plugin", "words"),
    [
        ("hydra_joblib_launcher", ["hydra/launcher=joblib", "workers=2"]),
        ("hydra_submitit_launcher", ["via=local", "via.tasks=1"]),
    ],
)
def test_other_launchers_give_the_same_numbers(shell, sweep, plugin, words):
    pytest.importorskip(f"hydra_plugins.{plugin}")
    sweep(*SMALL, "name=here")
    out, notices = shell.run(*SMALL, *words, "name=it's there", "outputs=other")
    assert "Handing 4 runs to" in notices
    assert "modified" in out
    assert shell.numbers("it's there", "other") == shell.numbers("here")
