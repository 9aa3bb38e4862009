"""A thread pool that runs a job's shards. Each thread has its own scratch memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pinnsweep.backends.cpu.runtime import runtime
from pinnsweep.backends.cpu.target import Target
from pinnsweep.compiler import abi


class ThreadPool:
    def __init__(self, target: Target, threads: int) -> None:
        self.threads = threads
        self._target, self._run_shards = target, runtime(target).run_shards
        self._memory: list[np.ndarray] = []
        self.scratch: list[int] = []  # each thread's address
        self._executor = ThreadPoolExecutor(threads - 1) if threads > 1 else None

    def reserve(self, size: int) -> None:
        """Make sure that each thread has `size` bytes for buffers."""
        numbers = (abi.BASES_BYTES + size) // self._target.itemsize
        if not self._memory or len(self._memory[0]) < numbers:
            self._memory = [self._target.zeros(numbers) for _ in range(self.threads)]
            self.scratch = [memory.ctypes.data for memory in self._memory]

    def run(self, job: int, shards: int) -> None:
        workers = min(self.threads, shards)
        parts = [
            (job, self.scratch[i], i * shards // workers, (i + 1) * shards // workers)
            for i in range(workers)
        ]
        pool = self._executor
        others = [pool.submit(self._run_shards, *part) for part in parts[1:]] if pool else []
        try:
            self._run_shards(*parts[0])
        finally:
            for other in others:
                other.result()
