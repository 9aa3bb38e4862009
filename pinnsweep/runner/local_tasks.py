"""The tasks that submitit's local executor has started, which are child processes of ours."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

VISIBLE = "CUDA_VISIBLE_DEVICES"


class GpuShare(NamedTuple):
    """How local tasks share the command's GPUs. Submitit would show each the machine's first."""

    visible: str | None  # the command's own CUDA_VISIBLE_DEVICES
    each: int | None
    tasks: int

    @classmethod
    def of(cls, options: Mapping[str, Any], tasks: int) -> "GpuShare":
        return cls(os.environ.get(VISIBLE), options.get("gpus_per_node"), tasks)

    def restore(self) -> None:
        os.environ.pop(VISIBLE, None)
        os.environ.update({} if self.visible is None else {VISIBLE: self.visible})

    def numbers(self, task: int, usable: Sequence[int]) -> set[int]:
        """Return a task's GPUs: `gpus_per_node` of them in turn, or else an equal share."""
        each = self.each or -(-len(usable) // self.tasks)
        return {usable[(task * each + i) % len(usable)] for i in range(each if usable else 0)}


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
