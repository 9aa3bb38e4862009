"""Output that cannot be written, or cannot be encoded."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from pinnsweep.report.commands import report

FULL = Path("/dev/full")


def command(*words, stdout=subprocess.PIPE, preexec_fn=None, **variables):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.run(
        [sys.executable, "-P", "-m", "pinnsweep", *words],
        stdout=stdout,
        stderr=subprocess.PIPE,
        preexec_fn=preexec_fn,
        env=env | variables,
        timeout=120,
    )


@pytest.fixture
def stored(maker):
    maker().add([0.1]).save()


@pytest.mark.skipif(not FULL.exists(), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["report", "check", "--version", "predict --help"])
def test_a_full_standard_output_is_an_error(stored, line):
    with FULL.open("w") as full:
        done = command(*line.split(), stdout=full)
    assert done.returncode == 1
    assert done.stderr == b"Error: Cannot write the output: No space left on device.\n"


def test_a_full_disk_keeps_the_old_report(stored):
    Path("t.md").write_text("old")
    before = sorted(Path().iterdir())
    done = command(
        *("report", "--out", "t.md"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),
        PYTHONDONTWRITEBYTECODE="1",
    )
    assert done.returncode != 0
    assert b"Cannot write t.md: File too large" in done.stderr
    assert Path("t.md").read_text() == "old"
    assert sorted(Path().iterdir()) == before


def test_out_follows_links_and_keeps_permissions(stored):
    Path("t.md").touch(0o600)
    Path("link.md").symlink_to("t.md")
    report(out="link.md")
    assert Path("link.md").is_symlink()
    assert "poisson" in Path("t.md").read_text()
    assert Path("t.md").stat().st_mode & 0o777 == 0o600


def test_out_may_be_a_stream(stored, capsys):
    report(out="/dev/stdout")
    assert "poisson" in capsys.readouterr().out
    reader, writer = os.pipe()
    report(out=f"/dev/fd/{writer}")
    os.close(writer)
    with os.fdopen(reader) as pipe:
        assert "poisson" in pipe.read()


def test_what_the_terminal_cannot_show_is_escaped(stored):
    done = command("report", "--out", "θ.md", PYTHONIOENCODING="latin-1")
    assert (done.returncode, done.stdout) == (0, b"\\u03b8.md\n")
