"""Two ways to run a sweep: through the real command, and in this process on shared workers."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from pinnsweep.runner.command import Command
from pinnsweep.runner.session import Session
from pinnsweep.store.sweeps import open_sweep


class Shell:
    """The `pinnsweep` command in one folder."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, *words, **options):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "pinnsweep", *words],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )

    def run(self, *words, code=0, **options):
        process = self.start(*words, **options)
        out, err = process.communicate(timeout=120)
        assert process.returncode == code, err
        return out, err

    def numbers(self, name, outputs="outputs"):
        """Everything that a sweep has computed but its timings, as exact values."""
        sweep = open_sweep(name, self.folder / outputs)
        found = {}
        for job in sweep.jobs:
            record = sweep.store.get(job.run)
            stored = record.artifacts()
            arrays = {**stored.state, **stored.history, **stored.solution}
            found[job.run] = (
                repr({**vars(record.result), "seconds": None, "cpu_seconds": None}),
                {key: array.tobytes() for key, array in arrays.items() if key != "seconds"},
            )
        return found

    @staticmethod
    def wait_for(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.005)
        return value

    @staticmethod
    def living(session):
        """The processes of a command that `start` began, each with its parent."""
        found = {}
        for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
            try:
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            except OSError:
                continue
            if int(fields[3]) == session and fields[0] != "Z":
                found[int(pid)] = int(fields[1])
        return found


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Work in an empty folder, and write the user's files into it."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    return write


@pytest.fixture
def compose(write):
    """The settings of each job of a command line."""

    def compose(*words):
        command = Command(words)
        jobs = command.grid()
        return [replace(request.settings, seed=seed) for request, seed in jobs]

    return compose


@pytest.fixture
def sweep(workplace, tmp_path, monkeypatch):
    """Run a sweep from the shared working folder, into this test's own store."""
    folder, pool = workplace
    monkeypatch.chdir(folder)

    def sweep(*words):
        session = Session(Command([f"outputs={tmp_path / 'outputs'}", "steps=20", *words]), pool)
        try:
            session.run()
        except BaseException:
            pool.stop()
            raise
        return session

    return sweep
