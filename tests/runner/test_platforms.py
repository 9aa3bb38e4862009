"""What differs on macOS and Windows, and what an installation without the extras needs."""

import ast
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pinnsweep
from pinnsweep.runner import pool
from pinnsweep.runner.calls import Call


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_without_forking_a_worker_is_a_new_interpreter(monkeypatch):
    monkeypatch.setattr(pool, "FORKS", False)
    with closing(pool.Pool()) as workers:
        assert isinstance(workers.map([Call("probe", None)], 1)[0], tuple | list)
        (worker,) = workers._workers.values()
        assert b"\0worker\0" in Path(f"/proc/{worker.pid}/cmdline").read_bytes()
        assert "libtorch" not in Path(f"/proc/{worker.server.pid}/maps").read_text()
    assert not Path(f"/proc/{worker.pid}").exists()


def test_windows_is_told_about_wsl_in_one_line():
    ended = python(
        "import multiprocessing.connection, shutil, signal, subprocess, sys\n"
        "del signal.SIGUSR1, signal.SIGPIPE, signal.pthread_sigmask\n"
        "sys.platform, sys.modules['fcntl'], sys.argv = 'win32', None, ['pinnsweep', '--help']\n"
        "from pinnsweep.cli import main\n"
        "main()"
    )
    assert ended.returncode == 2
    (line,) = ended.stderr.splitlines()
    assert "WSL" in line


def test_no_module_imports_an_optional_library_before_it_is_needed():
    optional = {"submitit", "optuna", "joblib", "sqlalchemy", "openpyxl", "jax", "deepxde"}
    for file in Path(pinnsweep.__file__).parent.rglob("*.py"):
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or alias.name for alias in node.names]
                assert optional.isdisjoint(name.partition(".")[0] for name in names), file
