"""Hands batches of runs to another Hydra launcher, such as submitit's for Slurm.

A batch is a file in the sweep's folder. Its task trains it as a local sweep would, into the same
store, so a task that is requeued goes on where it was. Removing the file calls the batch off.
"""

import heapq
import os
import shutil
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig, open_dict

from pinnsweep.report.wording import counted
from pinnsweep.runner import schedule
from pinnsweep.runner.calls import Assignment, Pending
from pinnsweep.runner.command import Command
from pinnsweep.runner.hashing import Hasher, run_hash
from pinnsweep.runner.pool import Pool
from pinnsweep.runner.progress import ProgressBar, say
from pinnsweep.runner.slurm_array import SlurmArray
from pinnsweep.settings.hydra_api import explained
from pinnsweep.settings.schema import Resolution
from pinnsweep.store.files import Damaged, encode, read_json, writing
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import Sweep
from pinnsweep.support import machine
from pinnsweep.support.errors import InputError
from pinnsweep.support.files import replace_file

TASK_SECONDS = 300  # the work that makes a place in a cluster's queue worth its wait
MOST_TASKS = 1000  # Slurm's usual limit on an array


def train(
    work: Sequence[Assignment], command: Command, sweep: Sweep, watch: Callable[[], None]
) -> int:
    """Wait for the other launcher, and return the number of runs that it did not finish."""
    options = dict(command.via or {})
    on_slurm = "Slurm" in str(options.get("_target_"))
    if on_slurm and not shutil.which("sbatch"):
        raise InputError(
            "via=slurm needs sbatch, which is not here. Use a login node, or via=local."
        )
    tasks, cpus = options.pop("tasks"), options.get("cpus_per_task") or 1
    if on_slurm:
        tasks = tasks or min(ceil(sum(a.seconds for a in work) / TASK_SECONDS / cpus), MOST_TASKS)
    batches = pack(work, tasks or max(1, (command.options.workers or machine.workers()) // cpus))

    folder = sweep.folder.absolute() / "batches" / os.urandom(4).hex()
    if "submitit_folder" in options and "%" in str(folder):
        raise InputError(f"Slurm would expand the '%' in {folder}. Use a name and folder without.")
    launcher = _launcher(command, options, partial(train_batch, folder, cpus))
    runs = [pending for assignment in work for pending in assignment.runs]
    waiting = {pending.run: (pending, sweep.store.attempts(pending.run)) for pending in runs}
    say(f"Handing {counted(len(runs), 'run')} to {counted(len(batches), 'task')}.")
    errors: list[BaseException] = []

    def launch() -> None:
        place = f"hydra.sweep.dir={QuotedString(str(folder), Quote.single).with_quotes()}"
        try:
            jobs = [(f"+batch_number={number}", place) for number in range(len(batches))]
            for returned in launcher.launch(jobs, initial_job_idx=0):
                _ = returned.return_value
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=launch, daemon=True)
    array = SlurmArray(folder) if on_slurm else None
    try:
        with writing(sweep.store.root):
            for number, batch in enumerate(batches):
                replace_file(folder / f"{number}.json", _encode(batch, waiting))
        thread.start()
        with ProgressBar(len(runs), sum(assignment.seconds for assignment in work)) as progress:
            while thread.is_alive() and not (array and array.has_left_the_queue()):
                thread.join(1 + len(waiting) / 1000)
                _cross_off(waiting, sweep.store, progress)
                progress.show()
                watch()
            _cross_off(waiting, sweep.store, progress)
    finally:
        for file in folder.glob("*.json"):
            file.unlink(missing_ok=True)
        if array and thread.is_alive():
            array.cancel()
    if errors and array and not array.ids() and len(waiting) == len(runs):
        refusal = " ".join(str(errors[0]).split())
        raise InputError(f"Slurm did not take the tasks: {refusal}\nCheck the options under via.")
    if waiting:
        cause = str(errors[0]).strip().partition("\n")[0] if errors else "the tasks were cancelled"
        say(f"{counted(len(waiting), 'run')} did not finish: {cause}")
        say(f"Repeat the command to train them. The tasks' logs are in {folder}")
    return sum(p.run in waiting or not sweep.store.ended(p.run) for p in runs)


def pack(work: Sequence[Assignment], tasks: int) -> list[list[Assignment]]:
    """Batches of about equal cost. `work` comes longest first."""
    batches: list[list[Assignment]] = [[] for _ in range(max(1, min(tasks, len(work))))]
    loads = [(0.0, 0, number) for number in range(len(batches))]
    for assignment in work:
        seconds, size, number = loads[0]
        batches[number].append(assignment)
        heapq.heapreplace(loads, (seconds + assignment.seconds, size + 1, number))
    return batches


def _launcher(command: Command, options: dict[str, Any], task: partial[None]) -> Launcher:
    config = deepcopy(command.config)
    with open_dict(config.hydra):
        config.hydra.launcher = options
        config.hydra.overrides.hydra = []  # a batch holds its settings; nothing else is composed
        config.hydra.sweep.dir = str(task.args[0])
    with explained("Check the options under via."):
        return Plugins.instance().instantiate_launcher(command.context, task, config)


def _cross_off(
    waiting: dict[str, tuple[Pending, Any]], store: Store, progress: ProgressBar
) -> None:
    """Listing the folder also makes NFS forget that a run was missing a moment ago."""
    for run in waiting.keys() & {folder.name for folder in store.runs.glob("*")}:
        pending, before = waiting[run]
        if store.attempts(run) != before:
            progress.advance(pending.resolution.seconds)
            del waiting[run]


class _CalledOff(Exception):
    pass


def train_batch(folder: Path, workers: int, config: DictConfig) -> None:
    """The task function of the other launcher."""
    file = folder / f"{config.batch_number}.json"

    def watch() -> None:
        if not file.exists():
            raise _CalledOff

    with suppress(Damaged, _CalledOff), closing(Pool()) as pool:
        schedule.train(_decode(read_json(file)), pool, workers, watch)


def _encode(batch: Sequence[Assignment], waiting: dict[str, tuple[Pending, Any]]) -> bytes:
    resolutions = {id(p.resolution): p.resolution for one in batch for p in one.runs}
    entries = {key: one.to_json() for key, one in resolutions.items()}
    work = [([(p.run, p.seed, str(id(p.resolution))) for p in one.runs], *one[1:]) for one in batch]
    attempts = {p.run: len(waiting[p.run][1]) for one in batch for p in one.runs}
    return encode({"resolutions": entries, "assignments": work, "attempts": attempts})


def _decode(content: dict[str, Any]) -> list[Assignment]:
    """What is left of a batch: a requeued task must not begin anew, even with cache=false."""
    resolutions = {key: Resolution.from_json(one) for key, one in content["resolutions"].items()}
    hasher = Hasher()
    digests = {key: hasher.configuration(one) for key, one in resolutions.items()}
    work = []
    for runs, *rest in content["assignments"]:
        if any(run != run_hash(digests[key], seed) for run, seed, key in runs):
            raise InputError(
                "This node sees other data, source or package versions than the command."
            )
        whole = Assignment(tuple(Pending(r, seed, resolutions[k]) for r, seed, k in runs), *rest)
        store, before = Store(whole.outputs), content["attempts"]
        if left := tuple(p for p in whole.runs if len(store.attempts(p.run)) <= before[p.run]):
            work.append(whole._replace(runs=left))
    return work
