"""What a command does before its first run can train."""

import subprocess
import sys

import pytest

from pinnsweep.runner.pool import Pool


def imported_by(module):
    script = f"import sys, {module}; print(*sys.modules)"
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    return set(found.stdout.decode().split())


def test_the_fork_server_is_started_before_any_large_import():
    assert not imported_by("pinnsweep.cli") & {"numpy", "hydra", "sympy", "torch"}


def test_workers_start_without_scipy():
    assert "scipy" not in imported_by("pinnsweep.runner.worker")


@pytest.mark.parametrize(
    ("words", "dtypes"),
    [
        (["dtype=float32"], [["float32", "float64"]]),
        (["dtype=float64"], [["float64"]]),
        (["engine=torch", "device=cpu"], []),
    ],
)
def test_the_engines_for_training_and_scoring_are_prepared_together(
    sweep, monkeypatch, words, dtypes
):
    prepared, real = [], Pool.map

    def recording(pool, calls, workers):
        if calls and calls[0].function == "prepare":
            prepared.append([call.argument for call in calls])
        return real(pool, calls, workers)

    monkeypatch.setattr(Pool, "map", recording)
    assert not sweep(*words).failed
    assert prepared == dtypes
