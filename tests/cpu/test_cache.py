"""Machine code is compiled once, and a damaged or unwritable cache does no harm."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRIPT = """
import sys
from benchmarks.peak import peak_flops
from pinnsweep.backends.cpu import linker
assert peak_flops("float32") > 0
print(linker.compilations())
"""


def start(cache):
    environment = {**os.environ, "PINNSWEEP_CACHE": str(cache)}
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(
        command, env=environment, cwd=ROOT, capture_output=True, text=True, check=True
    )


def test_code_is_compiled_once_and_again_when_its_file_is_damaged(tmp_path):
    first, second = start(tmp_path), start(tmp_path)
    assert (first.stdout, second.stdout) == ("1\n", "0\n")
    assert "Compiling" in first.stderr
    assert second.stderr == ""
    (file,) = (tmp_path / "native").iterdir()
    file.write_bytes(file.read_bytes()[:200])
    assert start(tmp_path).stdout == "1\n"


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").write_text("")
    assert start(tmp_path / "file").stdout == "1\n"


def test_a_warm_start_imports_neither_numba_nor_torch():
    script = (
        "import sys; import pinnsweep.backends.cpu.objective as o; o.runtime(o.host('float64'));"
        "print(sorted({'numba', 'torch'} & set(sys.modules)))"
    )
    for _ in range(2):
        result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert result.stdout.strip() == b"[]"
