"""A job array that submitit has submitted, as Slurm's queue shows it."""

import os
import re
import subprocess
import time
from pathlib import Path


class SlurmArray:
    """Submitit learns a job's fate from Slurm's accounting, which not every cluster has."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._start = time.monotonic()
        self._next_look = 5.0

    def ids(self) -> set[str]:
        """Empty until sbatch has answered. Meanwhile the folder holds files with random names."""
        names = (path.name for path in self._folder.glob(".submitit/*"))
        return {found[1] for name in names if (found := re.fullmatch(r"(\d+)(_\d+)?", name))}

    def has_left_the_queue(self) -> bool:
        elapsed = time.monotonic() - self._start
        if elapsed < self._next_look or not (ids := self.ids()):
            return False
        self._next_look = elapsed + min(60, 5 + elapsed / 10)
        queue = _slurm("squeue", "--all", "--noheader", "--format=%F", f"--user={os.getuid()}")
        return queue.returncode == 0 and ids.isdisjoint(queue.stdout.split())

    def cancel(self) -> None:
        if ids := self.ids():
            _slurm("scancel", "--quiet", *ids)


def _slurm(program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Without the user's standing filters, such as SQUEUE_STATES, which could hide our jobs."""
    filters = f"{program.upper()}_"
    plain = {name: value for name, value in os.environ.items() if not name.startswith(filters)}
    return subprocess.run(
        [program, *arguments], stdout=subprocess.PIPE, text=True, env=plain, check=False
    )
