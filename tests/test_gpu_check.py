"""`make gpu-check`, rehearsed without a GPU."""

import io
import re
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from benchmarks import gpu_check, gpu_stack, measure
from pinnsweep import cli

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")


FIRST_PARTS = ["tests", "large_run"]


@pytest.mark.long
def test_the_rehearsal_runs_tests_and_commands_in_processes_of_their_own():
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--rehearse", "--parts", *FIRST_PARTS]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    lines = ended.stdout.partition("send these lines:")[2]
    assert re.search(r"tests: \d+ (skipped|passed)", lines)
    assert lines.count(" agree within") == 1


def test_the_rehearsal_goes_through_every_other_part(sharing_workers, monkeypatch, capsys):
    def here(*arguments, codes=(0,), **_):
        """Stand in for `measure.python`, since each new process would import torch."""
        with redirect_stdout(io.StringIO()) as output:
            match list(map(str, arguments)):
                case ["-P", "-m", "pinnsweep", *words]:
                    assert cli.run(words) in codes
                case ["-m", gpu_stack.__name__, *words]:
                    gpu_stack.main(words)
                case other:
                    pytest.fail(f"{other} is not expected")
        return measure.Measured(0, 0, output.getvalue())

    for module in (measure, gpu_check):
        monkeypatch.setattr(module, "python", here)
    parts = [part for part in gpu_check.PARTS if part not in FIRST_PARTS]
    with sharing_workers(), pytest.raises(SystemExit) as ended:
        gpu_check.main(["--rehearse", "--parts", *parts])
    printed = capsys.readouterr().out
    assert not ended.value.code, printed
    lines = printed.partition("send these lines:")[2]
    assert "in stacks of up to 3" in lines and "the host's part of a run" in lines
    assert (lines.count(" agree within"), lines.count("an error of")) == (1, 2)


def test_it_runs_every_test_that_needs_a_gpu():
    marked = [path for path in ROOT.glob("tests/**/*.py") if "mark." + "gpu" in path.read_text()]
    assert {path.parent.name for path in marked} == {"backends"}
