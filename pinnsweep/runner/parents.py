"""`start_from`: finds the run that a job starts from, and gives the job what it inherits."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from pinnsweep.report.conclusion import key_of
from pinnsweep.report.labels import written
from pinnsweep.runner.progress import say
from pinnsweep.runner.request import Request
from pinnsweep.settings import overrides
from pinnsweep.settings.declare import declared
from pinnsweep.settings.schema import KEYS, NetSettings, Settings
from pinnsweep.store.records import Record, Store
from pinnsweep.store.sweeps import open_sweep, sweep_folders
from pinnsweep.support.digest import digest
from pinnsweep.support.errors import InputError, about
from pinnsweep.trained.find import BEST, find_trained

KEY = "start_from"
_NETWORK_KEYS = {"net", "shape", *declared(NetSettings)}


class Parents:
    """Looks each name up once, so that `best` keeps its meaning while the command runs."""

    def __init__(self, words: Sequence[str], outputs: str) -> None:
        self._words, self._store = words, Store(outputs)
        self._found: dict[str, Record] = {}
        self._said: set[str] = set()

    def default_problem(self, words: Sequence[str]) -> list[str]:
        """Return the override that selects the parent's problem, if the job selects none."""
        typed = {one.key: one for one in map(overrides.split, words)}
        name = overrides.value(typed[KEY]) if KEY in typed and "pde" not in typed else None
        name = name and KEYS[KEY].read(KEY, name)
        return [f"pde={self._find(name).settings.pde}"] if name else []

    def adopt(self, request: Request) -> Request:
        """Return the request with its parent's hash, and its parent's network unless it has one."""
        settings = request.settings
        if not settings.start_from:
            return request
        parent = self._find(settings.start_from)
        state = parent.artifacts("state").state
        typed = {key.partition(".")[0] for key in request.typed}
        chooses = settings.net != NetSettings() or typed & _NETWORK_KEYS
        self._announce(parent, settings)
        settings = replace(
            settings,
            net=settings.net if chooses else parent.settings.net,
            start_from=parent.run,
            parent_weights=digest(
                {k: hashlib.sha256(a.tobytes()).hexdigest() for k, a in state.items()}
            ),
            parent_folder=str(parent.folder.absolute()),
        )
        return replace(request, settings=settings)

    def pinned(self) -> list[str]:
        """Return the command's words with hashes for names, whose meaning can change later."""

        def pin(word: str) -> str:
            each = overrides.alternatives(overrides.split(word))
            names = (str(overrides.value(one) or "null") for one in each)
            runs = (self._found[name].run if name in self._found else name for name in names)
            return f"{KEY}={','.join(runs)}"

        return [pin(word) if key_of(word) == KEY and "=" in word else word for word in self._words]

    def _find(self, name: str) -> Record:
        if name not in self._found:
            with about(f"{KEY}={name}"):
                self._found[name] = find_trained(self._resumed(name) or name, self._store.root)
        return self._found[name]

    def _resumed(self, name: str) -> str | None:
        """Return the original parent if `name` now refers to this command's own unfinished sweep.

        Otherwise, repeating `start_from=best` after an interruption would start from another run.
        """
        folders = {folder.name: folder for folder in sweep_folders(self._store)}
        folder = folders.get(name) or (name == BEST and next(reversed(folders.values()), None))
        if not folder:
            return None
        sweep = open_sweep(folder.absolute())
        ours, theirs = (
            [word for word in words if "=" in word and key_of(word) != KEY]
            for words in (self._words, sweep.command)
        )
        parents = {job.keys.get(KEY) for job in sweep.jobs}
        finished = all(self._store.ended(str(job.run)) for job in sweep.jobs)
        return parents.pop() if ours == theirs and len(parents) == 1 and not finished else None

    def _announce(self, parent: Record, settings: Settings) -> None:
        """Say how the problem differs from the parent's, whose overrides are not inherited."""
        before, now = (one.problem.get("constants") for one in (parent.settings, settings))
        changes = [f"pde={parent.settings.pde}"] * (parent.settings.pde != settings.pde)
        if isinstance(before, dict) and isinstance(now, dict) and not changes:
            changes = [
                f"{key}={written(value)} (now {written(now[key])})"
                for key, value in before.items()
                if now.get(key, value) != value
            ]
        text = (
            f"Starting from run {parent.run}{', which had ' * bool(changes)}{', '.join(changes)}."
        )
        if text not in self._said:
            self._said.add(text)
            say(text)


def refuse_in_solve(settings: Settings) -> None:
    if settings.start_from:
        raise InputError(
            "solve compares independent networks, so none can start from another run. To continue "
            "one, leave out 'solve' and add optimizer=auto."
        )
