"""Runs a job's shards on a pool of threads. Each thread has one scratch memory for all its jobs."""

import threading
from functools import partial

from pinnsweep.backends.cpu.runtime import runtime
from pinnsweep.backends.cpu.target import Target
from pinnsweep.compiler import abi
from pinnsweep.support.tasks import TaskPool


class _Scratch(threading.local):
    """Objectives that take turns share it, so each finds it in the processor's cache."""

    size = address = 0


_scratch = _Scratch()


class ShardRunner:
    def __init__(self, target: Target, pool: TaskPool) -> None:
        self._pool = pool
        self._target, self._run_shards = target, runtime(target).run_shards
        self._size = abi.BASES_BYTES

    def reserve(self, size: int) -> None:
        """Make sure that each thread will have `size` bytes for buffers."""
        self._size = max(self._size, abi.BASES_BYTES + size)

    def scratch(self) -> int:
        """Return the address of the calling thread's memory."""
        if _scratch.size < self._size:
            _scratch.memory = memory = self._target.zeros(self._size // self._target.itemsize)
            _scratch.size, _scratch.address = memory.nbytes, memory.ctypes.data
        return _scratch.address

    def run(self, job: int, shards: int) -> None:
        workers = min(self._pool.threads, shards)
        if workers == 1:
            self._run_shards(job, self.scratch(), 0, shards)
            return
        parts = ((i * shards // workers, (i + 1) * shards // workers) for i in range(workers))
        self._pool.run([partial(self._run, job, *part) for part in parts])

    def _run(self, job: int, first: int, last: int) -> None:
        self._run_shards(job, self.scratch(), first, last)
