"""Hands batches of runs to another Hydra launcher, such as submitit's for Slurm, and waits.

A task that dies disturbs no other. Once all have ended, its runs are submitted again.
"""

import os
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from omegaconf import open_dict

from pinnsweep.report.wording import counted
from pinnsweep.runner.calls import Assignment
from pinnsweep.runner.command import Command
from pinnsweep.runner.local_tasks import GpuShare, LocalTasks
from pinnsweep.runner.progress import ProgressBar, say
from pinnsweep.runner.slurm_array import INHERIT_CPUS, SlurmArray, outside_job, task_bytes
from pinnsweep.runner.via_batches import pack, train_batch, write_batch
from pinnsweep.settings.hydra_api import explained
from pinnsweep.store.files import writing
from pinnsweep.store.sweeps import Sweep
from pinnsweep.support import machine
from pinnsweep.support.errors import InputError

TASK_SECONDS = 300  # the work that makes a place in a cluster's queue worth its wait
MOST_TASKS = 1000  # Slurm's usual limit on an array
SUBMISSIONS = 3  # of one run, before the command gives up on it
MODEST_BYTES = 2**30  # what a task can expect from a cluster without asking


def train(
    work: Sequence[Assignment], command: Command, sweep: Sweep, watch: Callable[[], None]
) -> int:
    """Wait for the other launcher, and return the number of runs that it did not finish."""
    options = dict(command.via or {})
    tasks, cpus = options.pop("tasks"), options.get("cpus_per_task") or 1
    if _is_slurm(options):
        if not shutil.which("sbatch"):
            raise InputError(
                "via=slurm needs sbatch, which is not here. Use a login node, or via=local."
            )
        options["setup"] = [*(options.get("setup") or ()), INHERIT_CPUS]
        tasks = tasks or min(ceil(sum(a.seconds for a in work) / TASK_SECONDS / cpus), MOST_TASKS)
    tasks = tasks or max(1, (command.options.workers or machine.workers()) // cpus)
    workers = _workers_that_fit(work, options, cpus)

    runs = [pending.run for assignment in work for pending in assignment.runs]
    waiting = {run: len(sweep.store.attempts(run)) for run in runs}
    for number in range(SUBMISSIONS):
        submission = Submission(pack(work, tasks), waiting, sweep)
        with outside_job():
            submission.run(command, options, workers, watch)
        if submission.refusal and not number:
            raise InputError(
                f"Slurm did not take the tasks: {submission.refusal}\nCheck the options under via."
            )
        work, cause = submission.lost(), submission.cause()
        if left := submission.unfinished():
            say(f"{counted(left, 'run')} did not finish: {cause}")
            say(f"The tasks' logs are in {submission.logs}")
        if not work:
            break
    if waiting:
        say(f"Repeat the command to train the {counted(len(waiting), 'missing run')}.")
    return sum(run in waiting or not sweep.store.ended(run) for run in runs)


def _is_slurm(options: dict[str, Any]) -> bool:
    return "Slurm" in str(options.get("_target_"))


def _workers_that_fit(work: Sequence[Assignment], options: dict[str, Any], cpus: int) -> int:
    """Return the workers of a task, and refuse a run that is too large for a task's memory."""
    on_cpu = [one.runs for one in work if one.runs[0].resolution.settings.device == "cpu"]
    need = machine.WORKER_BYTES
    need += max((sum(p.resolution.memory for p in runs) for runs in on_cpu), default=0)
    fix = f"Ask for via.mem_gb={ceil(need / 2**30) + 1}"
    limit = task_bytes(options) if _is_slurm(options) else machine.free_memory()
    if limit is None:
        if need > MODEST_BYTES:
            say(f"A run needs {need / 2**30:,.1f} GB. {fix} if the cluster's default is less.")
        return cpus
    if need > limit:
        raise InputError(
            f"A run needs {need / 2**30:,.1f} GB, and a task has {limit / 2**30:,.1f} GB. "
            f"{fix if _is_slurm(options) else 'Use a cluster'}, or use a smaller network or fewer "
            "points."
        )
    return min(cpus, int(limit // need))


class Submission:
    """One call of the launcher.

    `waiting` maps each unfinished run to the number of attempts that the store held before. A run
    is removed from it once a new attempt appears.
    """

    def __init__(
        self, batches: list[list[Assignment]], waiting: dict[str, int], sweep: Sweep
    ) -> None:
        self.refusal = ""  # sbatch's error, if it refused the tasks
        self._batches, self._waiting, self._store = batches, waiting, sweep.store
        self._runs = {p.run: p for batch in batches for one in batch for p in one.runs}
        self._folder = self.logs = sweep.folder.absolute() / "batches" / os.urandom(4).hex()
        self._error = ""
        self._tasks: SlurmArray | LocalTasks | None = None

    def run(
        self, command: Command, options: dict[str, Any], workers: int, watch: Callable[[], None]
    ) -> None:
        """Submit the batches, and return once every task has ended."""
        launcher = self._launcher(command, options, workers)
        thread = threading.Thread(target=self._launch, args=(launcher,), daemon=True)
        say(f"Handing {counted(len(self._runs), 'run')} to {counted(len(self._batches), 'task')}.")
        seconds = sum(pending.resolution.seconds for pending in self._runs.values())
        ended = False
        try:
            with writing(self._store.root):
                for number, batch in enumerate(self._batches):
                    write_batch(self._folder / f"{number}.json", batch, self._waiting)
            thread.start()
            with ProgressBar(len(self._runs), seconds) as progress:
                while not ended:
                    pause = 1 + len(self._waiting) / 1000
                    if self._error:
                        time.sleep(pause)
                    thread.join(pause)
                    ended = self._has_ended(thread.is_alive())
                    self._mark_stored(progress)
                    progress.show()
                    watch()
        finally:
            for file in self._folder.glob("*.json"):
                file.unlink(missing_ok=True)
            if self._tasks and not ended:
                self._tasks.cancel()
        if isinstance(self._tasks, SlurmArray) and not self._tasks.ids():
            self.refusal = " ".join(self._error.split())

    def _has_ended(self, launching: bool) -> bool:
        """Return whether no task is left. Submitit raises at the first that has no result."""
        unsettled = launching or (self._error and self.unfinished())
        if self._tasks and self._tasks.ids() and unsettled:
            return self._tasks.have_ended()
        return not launching

    def unfinished(self) -> int:
        return len(self._runs.keys() & self._waiting.keys())

    def lost(self) -> list[Assignment]:
        """Return the work of tasks that died. Tasks that raised an error are not repeated."""
        if self.refusal or (self._tasks and self._tasks.cancelled):
            return []
        left = [
            one._replace(runs=runs)
            for number, batch in enumerate(self._batches)
            if not (self._folder / f"{number}.error").exists()
            for one in batch
            if (runs := tuple(p for p in one.runs if p.run in self._waiting))
        ]
        return sorted(left, key=lambda assignment: -assignment.seconds)

    def cause(self) -> str:
        """Return why some runs are unfinished, in one line."""
        if self._tasks and self._tasks.cancelled:
            return "the tasks were cancelled"
        raised = [file.read_text() for file in sorted(self._folder.glob("*.error"))]
        died = "a task died" if self._tasks and self._tasks.ids() else self._error
        return (raised[0] if raised else self.refusal or died).strip().partition("\n")[0]

    def _launcher(self, command: Command, options: dict[str, Any], workers: int) -> Launcher:
        config = deepcopy(command.config)
        with open_dict(config.hydra):
            config.hydra.launcher = options
            config.hydra.overrides.hydra = []  # a batch holds its settings; nothing is composed
            config.hydra.sweep.dir = str(self._folder)
        with explained("Check the options under via."):
            if "submitit_folder" in options:
                if "%" in str(self._folder):
                    raise InputError(
                        f"Slurm would expand the '%' in {self._folder}. "
                        "Use a name and folder without."
                    )
                # The tasks are known by their folders, so each submission needs its own.
                self.logs = Path(config.hydra.launcher.submitit_folder.partition("%")[0]).absolute()
                if not self.logs.is_relative_to(self._folder):
                    self.logs /= self._folder.name
                config.hydra.launcher.submitit_folder = f"{self.logs}/%j"
                self._tasks = (
                    SlurmArray(self.logs, options)
                    if _is_slurm(options)
                    else LocalTasks(self.logs, len(self._batches))
                )
            is_local = isinstance(self._tasks, LocalTasks)
            gpus = GpuShare.of(options, len(self._batches)) if is_local else None
            task = partial(train_batch, self._folder, workers, gpus)
            return Plugins.instance().instantiate_launcher(command.context, task, config)

    def _launch(self, launcher: Launcher) -> None:
        place = f"hydra.sweep.dir={QuotedString(str(self._folder), Quote.single).with_quotes()}"
        jobs = [(f"+batch_number={number}", place) for number in range(len(self._batches))]
        try:
            for returned in launcher.launch(jobs, initial_job_idx=0):
                _ = returned.return_value
        except Exception as error:
            self._error = str(error) or repr(error)

    def _mark_stored(self, progress: ProgressBar) -> None:
        """Mark newly stored runs as done. Listing their folder refreshes the cache of NFS."""
        stored = {folder.name for folder in self._store.runs.glob("*")}
        for run in stored & self._runs.keys() & self._waiting.keys():
            if len(self._store.attempts(run)) > self._waiting[run]:
                progress.advance(self._runs[run].resolution.seconds)
                del self._waiting[run]
