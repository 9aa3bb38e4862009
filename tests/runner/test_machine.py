"""`workers=auto` inside containers and batch jobs, on a made-up file system."""

import os

import pytest

from pinnsweep.support import machine

GB = 2**30


@pytest.fixture
def root(write, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    write("proc/meminfo", f"MemTotal: 1 kB\nMemAvailable: {64 * GB // 1024} kB\n")
    return tmp_path


def test_affinity_is_the_limit_without_cgroups(root):
    assert machine.workers(root=root) == 16
    assert machine.workers(15 * GB, root) == 4
    assert machine.workers(100 * GB, root) == 1


def test_the_tightest_group_above_us_counts(root, write):
    write("proc/self/cgroup", "0::/job/step\n")
    write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n")
    write("sys/fs/cgroup/job/cpu.max", "550000 100000\n")
    write("sys/fs/cgroup/job/step/memory.max", "max\n")
    write("sys/fs/cgroup/job/memory.max", f"{4 * GB}\n")
    write("sys/fs/cgroup/job/memory.stat", f"anon {GB}\nfile {3 * GB}\n")
    assert (machine.cores(root), machine.free_memory(root)) == (6, 3 * GB)
    assert machine.workers(GB, root) == 2


def test_the_first_version_of_cgroups(root, write):
    write("proc/self/cgroup", "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n")
    write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n")
    write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n")
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", f"{2 * GB}\n")
    assert (machine.cores(root), machine.free_memory(root)) == (3, 2 * GB)
    write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n")
    assert machine.cores(root) == 16
