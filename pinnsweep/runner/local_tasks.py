"""The tasks that submitit's local executor has started, which are child processes of ours."""

import os
from pathlib import Path


class LocalTasks:
    """The counterpart of `SlurmArray` for via=local. A task's id is its process id."""

    cancelled = False

    def __init__(self, logs: Path, count: int) -> None:
        self._logs, self._count = logs, count
        self._ended: set[str] = set()

    def ids(self) -> set[str]:
        """Return the tasks' ids, or none until all have been started."""
        found = {path.name for path in self._logs.glob("*") if path.name.isdecimal()}
        return found if len(found) == self._count else set()

    def have_ended(self) -> bool:
        self._ended |= {pid for pid in self.ids() - self._ended if _has_exited(int(pid))}
        return len(self._ended) == self._count

    def cancel(self) -> None:
        """Do nothing, since a task stops by itself when its batch is removed."""


def _has_exited(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] == pid
    except ChildProcessError:  # submitit has collected it
        return True
