"""Batches of runs, and the task that trains one on another machine.

A batch is a file in the sweep's folder. Its task trains it as a local sweep would, into the same
store, so a task that is requeued goes on where it was. Removing the file cancels the batch.
"""

import heapq
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from pinnsweep.runner import schedule
from pinnsweep.runner.calls import Assignment, Pending
from pinnsweep.runner.hashing import Hasher, run_hash
from pinnsweep.runner.local_tasks import GpuShare
from pinnsweep.runner.pool import Pool
from pinnsweep.settings.schema import Resolution
from pinnsweep.store.files import Damaged, encode, read_json
from pinnsweep.store.records import Store
from pinnsweep.support.errors import InputError
from pinnsweep.support.files import replace_file


def pack(work: Sequence[Assignment], tasks: int) -> list[list[Assignment]]:
    """Return batches of about equal cost. `work` comes longest first."""
    batches: list[list[Assignment]] = [[] for _ in range(max(1, min(tasks, len(work))))]
    loads = [(0.0, 0, number) for number in range(len(batches))]
    for assignment in work:
        seconds, size, number = loads[0]
        batches[number].append(assignment)
        heapq.heapreplace(loads, (seconds + assignment.seconds, size + 1, number))
    return batches


def write_batch(file: Path, batch: Sequence[Assignment], attempts: Mapping[str, int]) -> None:
    """Save a batch, with the number of attempts that the store holds of each run so far."""
    resolutions = {id(p.resolution): p.resolution for one in batch for p in one.runs}
    entries = {key: one.to_json() for key, one in resolutions.items()}
    work = [([(p.run, p.seed, str(id(p.resolution))) for p in one.runs], *one[1:]) for one in batch]
    before = {p.run: attempts[p.run] for one in batch for p in one.runs}
    replace_file(file, encode({"resolutions": entries, "assignments": work, "attempts": before}))


def read_batch(file: Path) -> list[Assignment]:
    """Return a batch's unfinished work. A requeued task skips the rest, even with cache=false."""
    content: dict[str, Any] = read_json(file)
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


class _Cancelled(Exception):
    pass


def train_batch(folder: Path, workers: int, gpus: GpuShare | None, config: DictConfig) -> None:
    """Train one batch, as the launcher's task function. An error is left in a file beside it."""
    file = folder / f"{config.batch_number}.json"

    def watch() -> None:
        if not file.exists():
            raise _Cancelled

    if gpus:
        gpus.restore()
    share = partial(gpus.numbers, config.batch_number) if gpus else set
    try:
        with suppress(Damaged, _Cancelled), closing(Pool()) as pool:
            schedule.train(read_batch(file), pool, workers, watch, share)
    except Exception as error:
        replace_file(file.with_suffix(".error"), (str(error) or repr(error)).encode())
        raise
