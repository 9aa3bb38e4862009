"""The cores and memory that this process may use, inside a container or a batch job too."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import metadata
from math import ceil
from pathlib import Path

from pinnsweep.support.errors import InputError

WORKER_BYTES = 200 * 2**20  # what a worker adds to the imports that all of them share

_elsewhere = ContextVar("elsewhere", default=False)


def require_unix() -> None:
    if sys.platform == "win32":
        raise InputError("On Windows, pinnsweep runs only inside WSL. Run `wsl --install` first.")


@contextmanager
def elsewhere() -> Iterator[None]:
    """Report unlimited free memory, for checking a run that another machine will train."""
    token = _elsewhere.set(True)
    try:
        yield
    finally:
        _elsewhere.reset(token)


@contextmanager
def keeping_memory() -> Iterator[None]:
    """Make glibc keep freed memory for reuse until the block ends.

    It otherwise returns each large array to the system, and the page faults of the next one take as
    long as the arithmetic on it.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, trim_threshold, mmap_max = ctypes.CDLL(None), -1, -4  # as in malloc.h
    libc.mallopt(trim_threshold, -1), libc.mallopt(mmap_max, 0)
    try:
        yield
    finally:
        libc.mallopt(trim_threshold, 2**26), libc.mallopt(mmap_max, 65536), libc.malloc_trim(0)


def cores(root: Path = Path("/")) -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [usable or 1]
    for group in _cgroups(root, "cpu"):
        words = _words(group / "cpu.max")
        words = words or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdecimal():
            limits.append(ceil(int(words[0]) / int(words[1])))
    return max(1, min(limits))


def free_memory(root: Path = Path("/")) -> int:
    """Return the bytes of free memory, counting file caches as free."""
    if _elsewhere.get():
        return sys.maxsize
    system = _entry(root / "proc/meminfo", "MemAvailable:") * 1024
    limits = [system or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _cgroups(root, "memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdecimal():
            stat = group / "memory.stat"
            limits.append(int(limit[0]) - (_entry(stat, "anon") or _entry(stat, "total_rss")))
    return min(limits)


def workers(run_bytes: int = 0, root: Path = Path("/")) -> int:
    """Return the number of workers for `workers=auto`, if each run needs `run_bytes`."""
    return max(1, min(cores(root), free_memory(root) // (WORKER_BYTES + run_bytes)))


@cache
def versions() -> dict[str, str]:
    """Return the versions of the packages that can change a result."""
    return {name: metadata.version(name) for name in ("torch", "numba", "numpy", "scipy", "sympy")}


@cache
def environment(gpu: str | None = None) -> dict[str, str]:
    """Return the package versions and the hardware, for a run's record."""
    ours = {"pinnsweep": "not installed", "python": platform.python_version()}
    with suppress(metadata.PackageNotFoundError):  # a checkout can run without being installed
        ours["pinnsweep"] = metadata.version("pinnsweep")
    return {**ours, **versions(), "hardware": gpu or _processor()}


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's control group and its ancestors, for cgroups v1 or v2."""
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (mount / folder for folder in (group, *group.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _entry(path: Path, name: str) -> int:
    words = _words(path)
    return int(words[words.index(name) + 1]) if name in words else 0
