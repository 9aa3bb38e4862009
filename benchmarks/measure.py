"""Whole processes under a stopwatch, with their peak memory. Linux only.

A child's peak starts at its parent's size, so drivers that use this import nothing heavy.
"""

import csv
import ctypes
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

ROOT = Path(__file__).parents[1]
PR_SET_CHILD_SUBREAPER = 36
AS_INSTALLED = {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process, workers included
    output: str


def python(
    *arguments: object,
    one_core: bool = False,
    variables: Mapping[str, str] | None = None,
    folder: Path = ROOT,
    limit: float | None = None,
    codes: Container[int] = (0,),
) -> Measured:
    """Run this interpreter with the arguments, in `folder`. Past `limit`, raise `TimeoutError`."""
    # Workers that outlive their parent become our children, so that their peaks are counted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    command, cores = [sys.executable, *map(str, arguments)], os.sched_getaffinity(0)
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **AS_INSTALLED, **(variables or {})},
            stdout=output,
            stderr=errors,
            preexec_fn=lambda: os.sched_setaffinity(0, {max(cores)} if one_core else cores),
        )
        alarm = threading.Timer(limit or 0, os.kill, (process.pid, signal.SIGTERM))
        if limit is not None:
            alarm.start()
        _, status, usage = os.wait4(process.pid, 0)
        alarm.cancel()
        seconds, peak = time.perf_counter() - began, usage.ru_maxrss
        process.returncode = os.waitstatus_to_exitcode(status)
        with suppress(ChildProcessError):
            while True:
                peak = max(peak, os.wait4(-1, 0)[2].ru_maxrss)
        output.seek(0)
        errors.seek(0)
        if process.returncode and limit is not None and seconds >= limit:
            raise TimeoutError(f"stopped after {seconds:.0f} s")
        if process.returncode not in codes:
            sys.exit(f"{' '.join(command)} failed:\n{output.read()}{errors.read()}")
        return Measured(seconds, peak * 1024 / 1e6, output.read())


def pinnsweep(
    *overrides: str,
    device: str = "cpu",
    one_core: bool = False,
    cache: Path | None = None,
    folder: Path = ROOT,
    store: Path | None = None,
    checkout: Path = ROOT,
    limit: float | None = None,
    codes: Container[int] = (0,),
) -> tuple[Measured, list[dict[str, str]]]:
    """The command, with an empty store unless one is given, and the rows of its results.csv."""
    paths = str(checkout), os.environ.get("PYTHONPATH")
    with tempfile.TemporaryDirectory() as empty:
        outputs = store or empty
        measured = python(
            *("-P", "-m", "pinnsweep", *overrides),
            *(f"device={device}", "name=timed", f"outputs={outputs}"),
            one_core=one_core,
            folder=folder,
            limit=limit,
            codes=codes,
            variables={"PYTHONPATH": os.pathsep.join(filter(None, paths))}
            | ({"PINNSWEEP_CACHE": str(cache)} if cache else {}),
        )
        with Path(outputs, "sweeps/timed/results.csv").open(encoding="utf-8-sig") as results:
            return measured, list(csv.DictReader(results))


def machine(*packages: str) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", *packages))
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"load {os.getloadavg()[0]:.1f}; Python {platform.python_version()}, {versions}"
    )


def heading(title: str, *packages: str) -> None:
    print(f"\n## {title}\n\n{machine(*packages)}", flush=True)


def table(rows: Sequence[Mapping[str, str]]) -> None:
    print(f"\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}\n", flush=True)


def verdict(
    measure: str, value: float, *, at_least: float | None = None, at_most: float | None = None
) -> None:
    met = value >= at_least if at_most is None else value <= at_most
    target = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
    print(f"- {measure}: {value:.3g} (target {target}: {'met' if met else 'MISSED'})", flush=True)
