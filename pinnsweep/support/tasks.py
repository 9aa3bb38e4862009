"""Runs a list of tasks on several threads. Tasks must release the GIL to gain from it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context


class TaskPool:
    """The calling thread and `threads - 1` others, which start at their first use."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._executor = ThreadPoolExecutor(threads - 1) if threads > 1 else None

    def run(
        self, tasks: Sequence[Callable[[], object]], pause: Callable[[], None] = lambda: None
    ) -> None:
        """Start the tasks in order, each on the next free thread, and wait for them all.

        So a task may wait for an earlier one, but never for a later one. The calling thread calls
        `pause` after each of its tasks.
        """
        waiting = iter(tasks)

        def work(after: Callable[[], None] = lambda: None) -> None:
            for task in waiting:
                task()
                after()

        # The context holds NumPy's settings for overflow.
        contexts = [copy_context() for _ in range(min(self.threads, len(tasks)) - 1)]
        others = [self._executor.submit(c.run, work) for c in contexts] if self._executor else []
        try:
            work(pause)
        finally:
            for other in others:
                other.result()
