"""Run records, in the format that docs/formats.md describes."""

import json
import os
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from pinnsweep.settings.schema import Options, Settings
from pinnsweep.store.files import Damaged, DiskError, add_folder, encode, read_json, writing
from pinnsweep.store.result import Artifacts, Result
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.support import npz
from pinnsweep.support.errors import InputError

ARRAY_PARTS = ("history", "solution", "state", "tables")


@dataclass
class Record:
    """One finished attempt at a run."""

    run: str
    settings: Settings
    result: Result
    environment: dict[str, str]  # package versions, and `hardware`
    folder: Path
    problem: str = ""  # the digest of the problem that it was scored on; format 1 has none

    @property
    def store(self) -> "Store":
        """Return the store that holds it. Attempts after the first lie one folder deeper."""
        return Store(self.folder.parents[1 if self.folder.name == self.run else 2])

    def artifacts(self, *parts: str) -> Artifacts:
        """Read the named fields of `Artifacts`, or all of them. A crashed run has none."""
        parts = parts or (*ARRAY_PARTS, "model")
        found = Artifacts()
        if self.result.status == "error":
            return found
        try:
            if "model" in parts:
                found.model = json.loads((self.folder / "model.json").read_bytes())
            with np.load(self.folder / "arrays.npz", allow_pickle=False) as arrays:
                for key in arrays.files:
                    part, _, name = key.partition("/")
                    if part in parts:
                        getattr(found, part)[name] = arrays[key]
        except npz.UNREADABLE as error:
            raise InputError(
                f"The arrays in {self.folder} are damaged ({error}). "
                "Train the run again with cache=false."
            ) from None
        return found


class Store:
    """The runs under one `outputs` folder. Any number of processes may share it."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.runs = self.root / "runs"
        self.scratch = self.root / "scratch"
        self.reported: set[Path] = set()

    @property
    def is_default(self) -> bool:
        """Return whether commands find it without `outputs=FOLDER`."""
        return self.root.resolve() == Path(Options.outputs).resolve()

    def get(self, run: str | None, problem: str = "", quiet: bool = False) -> Record | None:
        """Return the newest attempt that trained to its end, else the newest that crashed.

        With a `problem`, attempts that were scored on another problem are skipped. If only damaged
        attempts are left, that is reported once on standard error, unless `quiet`.
        """
        crashed, damage = None, None
        for folder in self.attempts(run) if run else ():
            try:
                record = read_record(folder)
            except Damaged as error:
                damage = damage or (folder, error)
                continue
            if problem and record.problem not in ("", problem):
                continue
            if record.result.status != "error":
                return record
            crashed = crashed or record
        if damage and not crashed and not quiet and damage[0] not in self.reported:
            self.reported.add(damage[0])
            print(f"Damaged record: {damage[1]}. The run counts as not trained.", file=sys.stderr)
        return crashed

    def ended(self, run: str, problem: str = "") -> bool:
        """Return whether the run has a result. Divergence is a result, and a crash is not."""
        record = self.get(run, problem)
        return record is not None and record.result.status != "error"

    def is_reusable(self, run: str, problem: str = "") -> bool:
        """Return whether the run has the result that training it again would give.

        One that ran out of free memory has not, since that depended on other programs.
        """
        if (record := self.get(run, problem)) is None or record.result.status == "error":
            return False
        return not record.result.ended_by(StopReason.OUT_OF_MEMORY)

    def checkpoint(self, run: str) -> Path:
        return self.root / "checkpoints" / f"{run}.npz"

    def tidy(self) -> None:
        """Remove the temporary files of killed processes: those that are over a day old."""
        for path in (*self.scratch.glob("*"), *self.root.glob("checkpoints/.*")):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > 24 * 3600:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def put(
        self,
        run: str,
        settings: Settings,
        result: Result,
        artifacts: Artifacts | None = None,
        environment: dict[str, str] | None = None,
        problem: str = "",
        traceback: str = "",
    ) -> Record:
        """Add an attempt. Earlier ones stay as they are."""
        if result.status == "error":
            files = {"traceback.txt": traceback.encode(errors="backslashreplace")}
        else:
            artifacts = artifacts or Artifacts()
            arrays = {
                f"{part}/{name}": array
                for part in ARRAY_PARTS
                for name, array in getattr(artifacts, part).items()
            }
            files = {
                "arrays.npz": npz.pack(arrays),
                "model.json": json.dumps(artifacts.model).encode(),
            }
        files["record.json"] = encode(
            {
                "run": run,
                "problem": problem,
                "result": vars(result),
                "settings": settings.to_json(),
                "environment": environment or {},
                "checksums": {name: zlib.crc32(content) for name, content in files.items()},
            }
        )
        with writing(self.root):
            self.runs.mkdir(parents=True, exist_ok=True)
            folder = add_folder(self.scratch, files, self._free_names(run))
        return Record(run, settings, result, environment or {}, folder, problem)

    def attempts(self, run: str) -> list[Path]:
        """Return the folders of a run's attempts, newest first.

        The first attempt is the run's folder itself, and later ones are subfolders of it.
        """
        folder = self.runs / run
        try:
            names = os.listdir(folder)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise DiskError(
                f"Cannot read {folder}: {error.strerror}. Make it readable, or choose another "
                "store with outputs=FOLDER."
            ) from None
        later = [name for name in names if name.startswith("attempt-") and name[8:].isdecimal()]
        later.sort(key=lambda name: -int(name[8:]))
        return [*(folder / name for name in later), folder]

    def _free_names(self, run: str) -> Iterator[Path]:
        yield self.runs / run
        for number in count(2):
            yield self.runs / run / f"attempt-{number}"


def _is_intact(file: Path, checksum: int, format: int) -> bool:
    """Return whether the file matches its checksum, which in format 1 is its length."""
    try:
        content = file.read_bytes()
    except OSError:
        return False
    return zlib.crc32(content) == checksum if format > 1 else len(content) == checksum


def read_record(folder: Path) -> Record:
    content = read_json(folder / "record.json")
    try:
        for name, checksum in content["checksums" if content["format"] > 1 else "sizes"].items():
            if not _is_intact(folder / name, checksum, content["format"]):
                raise Damaged(f"{folder / name} is missing or cut short, or has been overwritten")
        settings, result = Settings.from_json(content["settings"]), Result(**content["result"])
        environment, problem = content["environment"], content.get("problem", "")
        return Record(content["run"], settings, result, environment, folder, problem)
    except (KeyError, TypeError, AttributeError):
        raise Damaged(f"{folder / 'record.json'} is not a run's record") from None


def find_run(run: str | Path, outputs: str | Path = "outputs") -> Record:
    """Return a run's record, given its hash, the start of its hash, or its folder."""
    given, store = Path(run), Store(outputs)
    if (given / "record.json").is_file():
        if not given.name.startswith("attempt-"):
            store.runs = given.resolve().parent
            matches = [given.resolve().name]
        else:
            try:
                return read_record(given)
            except Damaged as error:
                raise InputError(f"{error}. Repeat its sweep to train it again.") from None
    elif given.name and (store.runs / given.name).is_dir():
        matches = [given.name]
    else:
        names = [path.name for path in store.runs.glob("*")]
        matches = sorted(name for name in names if name.startswith(str(run)))
    if not matches:
        raise InputError(
            f"There is no run '{run}' in {outputs}. Give a value of results.csv's `run` column, "
            "a run's folder, a sweep's name from `pinnsweep list`, or best."
        )
    if len(matches) > 1:
        raise InputError(
            f"'{run}' fits {len(matches)} runs, such as {matches[0]} and {matches[1]}. "
            "Give more of it."
        )
    record = store.get(matches[0], quiet=True)
    if record is None:
        raise InputError(f"The record of {matches[0]} is damaged. Repeat its sweep to train it.")
    return record
