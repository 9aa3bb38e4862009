"""Deletes sweeps, and finds the runs and checkpoints that nothing needs any more."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pinnsweep.store.files import Damaged, read_json, writing
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import Sweep, open_sweep
from pinnsweep.support.errors import InputError
from pinnsweep.support.files import rename


def unneeded_runs(store: Store) -> list[Path]:
    """Return the folders of the runs that no sweep, reference or needed run names."""
    needed, waiting = set[str](), {*_listed(store), *_references(store)}
    while waiting:
        needed.add(run := waiting.pop())
        record = store.get(run, quiet=True)
        if record and (parent := record.settings.start_from) and parent not in needed:
            waiting.add(parent)
    return sorted(
        path for path in store.runs.glob("*") if _is_run(path) and path.name not in needed
    )


def unneeded_checkpoints(store: Store) -> list[Path]:
    """Return the checkpoints that no sweep would resume. A solve with answers resumes none."""
    unfinished = {job.run for sweep in _sweeps(store) if not sweep.answers for job in sweep.jobs}
    found = store.root.glob("checkpoints/[!.]*.npz")
    return sorted(path for path in found if path.stem not in unfinished)


def size(path: Path) -> int:
    """Return the bytes of a file, or of all files in a folder."""
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def discard(store: Store, folder: Path) -> None:
    """Delete a folder or file atomically, by moving it away first. A link's target stays."""
    private = store.scratch / os.urandom(8).hex()
    with writing(store.root):
        private.mkdir(parents=True)
        rename(folder, private / folder.name)
        shutil.rmtree(private)


def _is_run(folder: Path) -> bool:
    return (folder / "record.json").is_file()


def _listed(store: Store) -> Iterator[str]:
    for job in (job for sweep in _sweeps(store) for job in sweep.jobs):
        yield from filter(None, (job.run, job.keys.get("start_from")))


def _sweeps(store: Store) -> Iterator[Sweep]:
    for manifest in store.root.glob("sweeps/*/manifest.json"):
        try:
            sweep = open_sweep(manifest.parent.absolute())
        except InputError as error:
            raise InputError(
                f"{error} Until then, or `pinnsweep remove {manifest.parent.name}`, nothing is "
                "pruned."
            ) from None
        yield sweep


def _references(store: Store) -> Iterator[str]:
    for file in store.root.glob("references/*.json"):
        with suppress(Damaged, LookupError):
            yield from read_json(file)["runs"]
