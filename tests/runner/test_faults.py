"""Kill the command and its workers at twenty seeded moments, and lose nothing."""

import os
import random
import signal
import time
from contextlib import suppress

import pytest

SWEEP = ["width=6", "steps=30000", "resample=1000", "workers=2", "name=sweep"]
SWEEP += ["checkpoint_seconds=0.02", "seed=range(300)"]  # more than any machine finishes meanwhile

# Whom to hit, with what, and the exit code that must follow; None if the command goes on.
FAULTS = [
    ("command", signal.SIGKILL, -signal.SIGKILL),
    ("everyone", signal.SIGKILL, -signal.SIGKILL),
    ("everyone", signal.SIGINT, 130),
    ("everyone", signal.SIGTERM, 143),
    ("command", signal.SIGTERM, 143),
    ("server", signal.SIGKILL, None),
    *[("worker", signal.SIGKILL, None)] * 9,
    *[("worker", signal.SIGTERM, None)] * 3,
]
DURING_START_UP = [FAULTS[0], FAULTS[2]]


def workers(shell, command):
    living = shell.living(command.pid)
    return sorted(pid for pid, parent in living.items() if command.pid not in (pid, parent))


def hit(shell, command, fault, chance):
    whom, number, code = fault
    servers = [pid for pid, parent in shell.living(command.pid).items() if parent == command.pid]
    targets = {"command": [command.pid], "everyone": [-command.pid], "server": servers}
    with suppress(ProcessLookupError):
        candidates = targets.get(whom) or shell.wait_for(lambda: workers(shell, command))
        os.kill(chance.choice(candidates), number)
    if code is not None:
        _, notices = command.communicate(timeout=60)
        assert command.returncode == code, notices
        assert "Traceback" not in notices
        shell.wait_for(lambda: not shell.living(command.pid), seconds=10)
        return notices
    return ""


@pytest.mark.long
def test_twenty_faults_change_no_bit(shell, sweep):
    chance = random.Random(0)
    for fault in DURING_START_UP:
        command = shell.start(*SWEEP)
        shell.wait_for(lambda: len(shell.living(command.pid)) > 1)  # noqa: B023
        time.sleep(chance.uniform(0, 0.5))
        hit(shell, command, fault, chance)

    checkpoints, notices = shell.folder / "outputs/checkpoints", ""
    for fault in chance.sample(FAULTS, len(FAULTS)):
        if command.poll() is not None:
            command = shell.start(*SWEEP)
        since = time.time()
        shell.wait_for(lambda: checkpoints.exists() and checkpoints.stat().st_mtime > since)  # noqa: B023
        time.sleep(chance.uniform(0, 0.03))
        notices += hit(shell, command, fault, chance)
    assert "Going on from" in notices
    command.terminate()
    command.communicate(timeout=60)

    # Finish the seeds that the faults can have touched: workers take them in order.
    begun = {
        path.stem for path in (*checkpoints.glob("*.npz"), *shell.folder.glob("outputs/runs/*"))
    }
    seeds = f"seed=range({len(begun) + 2})"
    assert sweep(*SWEEP, seeds).failed == 0
    sweep(*SWEEP, seeds, "checkpoint_seconds=60", f"outputs={shell.folder / 'calm'}")
    assert shell.numbers("sweep") == shell.numbers("sweep", "calm")
    assert not list(checkpoints.glob("*.npz"))


def test_sigterm_saves_a_checkpoint(shell):
    command = shell.start("steps=1e9", "width=6")
    assert "Training" in next(line for line in command.stderr if "Compiling" not in line)
    (worker,) = workers(shell, command)
    shell.wait_for(lambda: catches_sigterm(worker))
    command.terminate()
    command.communicate(timeout=60)
    assert command.returncode == 143
    assert len(list(shell.folder.glob("outputs/checkpoints/*.npz"))) == 1


def catches_sigterm(pid):
    with open(f"/proc/{pid}/status") as status:  # noqa: PTH123
        caught = next(line for line in status if line.startswith("SigCgt"))
    return int(caught.split()[1], 16) >> (signal.SIGTERM - 1) & 1
