"""Sweep manifests: which runs a command asked for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from pathlib import Path
from typing import Any

from pinnsweep.settings.declare import declared
from pinnsweep.settings.schema import DEFAULTS, NetSettings, Settings
from pinnsweep.store.files import FORMAT, Damaged, encode, read_json, writing
from pinnsweep.store.records import Store
from pinnsweep.support.errors import InputError, suggest
from pinnsweep.support.files import replace_file

SCREEN, CONFIRM = "screen", "confirm"
TRIAL, FINAL = "trial", "final"
TIME_LIMIT = 60.0  # of a solve that is given none


@dataclass(slots=True)
class Job:
    """One row of a sweep. Its record is `store.get(run, problem)`, once there is one."""

    keys: dict[str, Any]  # every setting as users type it, resolved; None where it does not apply
    problem: str  # equal for runs whose errors can be compared
    run: str | None = None
    cached: bool = False
    phase: str = ""  # in a race, SCREEN or CONFIRM; in a solve, TRIAL or FINAL
    cpu_engine: str = ""  # its engine on the CPU, if `device=auto` has moved it to a GPU
    answer: "Answer | None" = None  # if a solve has chosen this run

    @property
    def is_local(self) -> bool:
        return bool(self.keys.get("subdomains"))


@dataclass
class Answer:
    """A solve's verdict on one problem: an `error_estimate`, or the `cause` of having none."""

    run: str  # the best run, or "" if none has a solution
    error_estimate: float | None = None  # of `centered_l2`; up to format 2, of `rel_l2`
    evidence: str = ""
    cause: str = ""
    is_posed: bool = True  # the problem is well posed; if not, no training can remove the cause
    errors: dict[str, float] = field(default_factory=dict)  # estimated, in each field's units
    shares: dict[str, float] = field(default_factory=dict)  # over each field's variation
    more_time: float | None = None  # how many times longer it would probably need to succeed
    others: dict[str, str] = field(default_factory=dict)  # further solutions, in words, by run
    problem: str = ""
    command: list[str] = field(default_factory=list)  # the arguments that train the run again

    @property
    def error(self) -> float:
        """Return the estimate, even if it is too large to vouch for."""
        return max(self.shares.values(), default=inf)


def best_of(answers: Iterable[Answer]) -> Answer:
    """Return the answer with the least error, unless one shows that the problem is ill-posed."""
    return min(answers, key=lambda one: (one.is_posed, bool(one.cause), one.error))


@dataclass
class Sweep:
    name: str
    folder: Path
    store: Store
    command: list[str] = field(default_factory=list)  # the arguments after `pinnsweep`
    experiment: str | None = None
    expect: dict[str, Any] = field(default_factory=dict)
    swept: list[str] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    kind: str = "sweep"  # or the command that chose its jobs, as "race"
    timed_out: bool = False  # `time_limit` ended it
    answers: list[Answer] = field(default_factory=list)  # of a solve, one for each problem

    def save(self) -> None:
        """Write the manifest. Jobs that differ only in their seed share an entry."""
        numbered: dict[str, tuple[int, dict[str, Any]]] = {}
        jobs = []
        for job in self.jobs:
            entry = {"problem": job.problem, "keys": {**job.keys, "seed": None}}
            entry |= {"cpu_engine": job.cpu_engine} if job.cpu_engine else {}
            number, _ = numbered.setdefault(repr(entry), (len(numbered), entry))
            jobs.append((number, job.keys.get("seed"), job.run, job.cached, job.phase))
        manifest = {
            "kind": self.kind,
            "timed_out": self.timed_out,
            "answers": [vars(answer) for answer in self.answers],
            "command": self.command,
            "experiment": self.experiment,
            "expect": self.expect,
            "swept": self.swept,
            "configurations": [entry for _, entry in numbered.values()],
            "jobs": jobs,
        }
        with writing(self.store.root):
            replace_file(self.folder / "manifest.json", encode(manifest))


def new_sweep(store: Store, name: str | None) -> Sweep:
    """Create a sweep and its folder. Without a name, it gets a unique one from the time."""
    with writing(store.root):
        (store.root / "sweeps").mkdir(parents=True, exist_ok=True)
        while True:
            chosen = name or datetime.now().strftime("%Y-%m-%d_%H%M%S_%f")[:-3]
            folder = store.root / "sweeps" / chosen
            try:
                folder.mkdir(exist_ok=bool(name))
            except FileExistsError:
                if name:
                    raise
            else:
                for table in ("results.csv", "table.md"):  # of the sweep that had this name
                    (folder / table).unlink(missing_ok=True)
                return Sweep(chosen, folder, store)


def open_sweep(name_or_folder: str | Path | None, outputs: str | Path = "outputs") -> Sweep:
    """Open a sweep by its name or folder. `None`, or an `outputs` folder, gives the newest."""
    folder = _find_sweep(name_or_folder, Path(outputs))
    try:
        manifest = read_json(folder / "manifest.json")
        entries = manifest["configurations"]
        for keys in (entry["keys"] for entry in entries if manifest["format"] < FORMAT):
            keys |= {
                key: DEFAULTS[key] for key in declared(NetSettings, Settings) if key not in keys
            }
        jobs = [
            Job({**entries[number]["keys"], "seed": seed}, entries[number]["problem"], *run)
            for number, seed, *run in manifest["jobs"]
        ]
        for job, (number, *_) in zip(jobs, manifest["jobs"], strict=True):
            job.cpu_engine = entries[number].get("cpu_engine", "")
        rest = {key: manifest[key] for key in ("command", "experiment", "expect", "swept")}
        rest |= {key: manifest[key] for key in ("kind", "timed_out") if key in manifest}
        rest["answers"] = [
            Answer(**{key: v for key, v in answer.items() if key in Answer.__annotations__})
            for answer in manifest.get("answers", ())
        ]
        answers = {(one.run, one.problem): one for one in rest["answers"]}
        for job in jobs if answers else ():
            job.answer = answers.get((job.run, job.problem))
    except (Damaged, LookupError, TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{folder / 'manifest.json'} is damaged. Repeat the sweep's command to write it again; "
            "its runs are kept."
        ) from None
    whole = folder.resolve()
    root = folder.parent.parent if folder.parent.name == "sweeps" else whole.parent.parent
    return Sweep(whole.name, folder, Store(root), jobs=jobs, **rest)


def all_sweeps(store: Store, naming: str = "") -> Iterator[Sweep]:
    """Yield the sweeps that can be read, newest first; with `naming`, those that have that run."""
    for folder in reversed(sweep_folders(store)):
        with suppress(InputError, OSError):
            if not naming or naming.encode() in (folder / "manifest.json").read_bytes():
                yield open_sweep(folder.absolute())


def sweep_folders(store: Store) -> list[Path]:
    """Return the folders of the store's sweeps, oldest first."""
    return [manifest.parent for manifest in _manifests(store.root)]


def _manifests(outputs: Path) -> list[Path]:
    paths = (outputs / "sweeps").glob("*/manifest.json")
    return sorted(paths, key=lambda path: (path.stat().st_mtime_ns, path))


def _find_sweep(given: str | Path | None, outputs: Path) -> Path:
    if given is not None:
        for folder in (outputs / "sweeps" / given, Path(given)):
            if (folder / "manifest.json").is_file():
                return folder
        if (Path(given) / "sweeps").is_dir():
            outputs, given = Path(given), None
    manifests = _manifests(outputs)
    if not manifests:
        wanted = "sweep" if given is None else f"sweep '{given}', nor any other,"
        raise InputError(f"There is no {wanted} in {outputs}. Run one, or give a sweep's folder.")
    if given is None:
        return manifests[-1].parent
    names = [path.parent.name for path in manifests]
    hint = suggest(str(given), names)
    hint = hint if len(hint) < 120 else f"The newest is '{names[-1]}'."
    raise InputError(f"There is no sweep '{given}' in {outputs}. {hint}")
