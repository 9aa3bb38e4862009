"""A job array that submitit has submitted, as Slurm's queue shows it."""

import os
import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# From Slurm 22.05 on, srun may not inherit the job's --cpus-per-task, and binds a task to one CPU.
INHERIT_CPUS = '[ -z "$SLURM_CPUS_PER_TASK" ] || export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"'

_FINAL_STATES = {"BF", "CA", "CD", "DL", "F", "NF", "OOM", "PR", "RV", "TO"}
# The prefixes of variables that describe a job, and the variables that locate the cluster.
_OF_A_JOB = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_")
_OF_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


@contextmanager
def outside_job() -> Iterator[None]:
    """Hide the job that this command may be running in, whose resources tasks would inherit.

    Submitit's `clean_env` would also hide `SLURM_CONF`, and the user's `SBATCH_` defaults.
    """
    names = [n for n in os.environ if n.startswith(_OF_A_JOB) and n not in _OF_THE_CLUSTER]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


class SlurmArray:
    """Follows a job array with `squeue`. Submitit needs accounting, which some clusters lack."""

    def __init__(self, logs: Path, options: Mapping[str, Any]) -> None:
        self.cancelled = False  # the whole array, and not only some of its tasks
        self._logs = logs
        self._start = time.monotonic()
        self._next_look = 5.0
        more = options.get("additional_parameters") or {}
        clusters = more.get("clusters") or more.get("cluster") or os.environ.get("SBATCH_CLUSTERS")
        self._where = [f"--clusters={clusters}"] if clusters else []

    def ids(self) -> set[str]:
        """Return the job's ids, or none until sbatch has answered and the logs have their names."""
        names = (path.name for path in self._logs.glob("*"))
        return {found[1] for name in names if (found := re.fullmatch(r"(\d+)(_\d+)?", name))}

    def have_ended(self) -> bool:
        """Return whether no task is left to run. Slurm is asked ever less often."""
        elapsed = time.monotonic() - self._start
        if elapsed < self._next_look or not (ids := self.ids()):
            return False
        self._next_look = elapsed + min(60, 2 + elapsed / 10)
        everything = ("--all", "--states=all", "--noheader", f"--user={os.getuid()}")
        queue = _slurm("squeue", *self._where, *everything, "--format=%F %t %e")
        rows = [row for row in map(str.split, queue.stdout.splitlines()) if row and row[0] in ids]
        if queue.returncode or any(state not in _FINAL_STATES for _, state, _ in rows):
            return False
        ends = [(end, state == "CA") for _, state, end in rows]
        self.cancelled = bool(ends) and max(ends)[1]
        return True

    def cancel(self) -> None:
        if ids := self.ids():
            _slurm("scancel", *self._where, "--quiet", *ids)


def task_bytes(options: Mapping[str, Any]) -> float | None:
    """Return the memory that the options ask for each task, or None if the cluster decides."""
    more = options.get("additional_parameters") or {}
    given = {key.replace("-", "_"): value for key, value in {**options, **more}.items()}
    for key, unit, times in (
        ("mem", "M", 1),
        ("mem_gb", "G", 1),
        ("mem_per_cpu", "M", given.get("cpus_per_task") or 1),
    ):
        if size := re.fullmatch(r"(\d+)([KMGT]?)B?", str(given.get(key)).upper()):
            return int(size[1]) * 1024 ** " KMGT".index(size[2] or unit) * int(times) or None
    return None


def _slurm(program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Run a Slurm command without filters such as SQUEUE_NAMES, which could hide our jobs."""
    hidden = (f"{program.upper()}_", "SLURM_TIME_FORMAT")
    plain = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    return subprocess.run(
        [program, *arguments], stdout=subprocess.PIPE, text=True, env=plain, check=False
    )
