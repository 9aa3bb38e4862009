"""Runs a job's shards on a pool of threads. Each thread has its own scratch memory."""

from functools import partial

import numpy as np

from pinnsweep.backends.cpu.runtime import runtime
from pinnsweep.backends.cpu.target import Target
from pinnsweep.compiler import abi
from pinnsweep.support.tasks import TaskPool


class ShardRunner:
    def __init__(self, target: Target, pool: TaskPool) -> None:
        self._pool = pool
        self._target, self._run_shards = target, runtime(target).run_shards
        self._memory: list[np.ndarray] = []
        self.scratch: list[int] = []  # each thread's address

    def reserve(self, size: int) -> None:
        """Make sure that each thread has `size` bytes for buffers."""
        numbers = (abi.BASES_BYTES + size) // self._target.itemsize
        if not self._memory or len(self._memory[0]) < numbers:
            self._memory = [self._target.zeros(numbers) for _ in range(self._pool.threads)]
            self.scratch = [memory.ctypes.data for memory in self._memory]

    def run(self, job: int, shards: int) -> None:
        workers = min(self._pool.threads, shards)
        if workers == 1:
            self._run_shards(job, self.scratch[0], 0, shards)
            return
        parts = [
            (job, self.scratch[i], i * shards // workers, (i + 1) * shards // workers)
            for i in range(workers)
        ]
        self._pool.run([partial(self._run_shards, *part) for part in parts])
