"""`make gpu-check`, rehearsed without a GPU."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")


def test_the_rehearsal_goes_through_every_part():
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--rehearse"]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    lines = ended.stdout.partition("send these lines:")[2]
    assert re.search(r"tests: \d+ (skipped|passed)", lines)
    assert "in stacks of up to 3" in lines and "the host's part of a run" in lines
    assert lines.count(" agree within") == lines.count("an error of") == 2


def test_it_runs_every_test_that_needs_a_gpu():
    marked = [path for path in ROOT.glob("tests/**/*.py") if "mark." + "gpu" in path.read_text()]
    assert {path.parent.name for path in marked} == {"backends"}
