"""Hashes that identify a run. They cover all that can change its training, and nothing else."""

import hashlib
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pinnsweep.nets.source import source_files
from pinnsweep.problem import input_files
from pinnsweep.settings.schema import KEYS, SCORING_KEYS, Resolution, Settings
from pinnsweep.support import machine
from pinnsweep.support.digest import PACKAGE, code_digest, digest, source_digest
from pinnsweep.support.text import unreadable

NUMERICAL_CODE = ("training", "optimizers", "backends", "nets")  # and all that these import
# These check, describe, score or store a run, and must never change a weight.
REPORTING_CODE = (
    *("scoring", "store", "problem.checks", "problem.description", "formulas.unsupported"),
    *("support.errors", "support.machine", "support.text"),
)

# In these sections the order decides the network's inputs, the random stream or a sum's rounding.
_ORDERED = (
    *("domain", "parameters", "region", "materials", "define", "features"),
    *("equations", "conditions", "data", "unknowns"),
)
# These change how a problem is trained, but not what its solution is.
_TRAINING_AIDS = ("scaling", "loss_weights", "ansatz")


def versions() -> dict[str, str]:
    """Return the version of everything that can change a result, with a digest for our own code."""
    return {"code": code_digest(*NUMERICAL_CODE, without=REPORTING_CODE), **machine.versions()}


def scoring_version() -> dict[str, str]:
    """Return a digest of the code that scores. A run with another is scored again, not trained."""
    return {"scoring": code_digest("scoring", without=REPORTING_CODE[1:])}


def run_hash(configuration: str, seed: int) -> str:
    return digest([configuration, seed])


class Hasher:
    """Computes digests, and reads each data file and source file once."""

    def __init__(self) -> None:
        self._file = cache(_file_digest)
        self._sources = cache(source_files)

    def request(self, settings: Settings) -> str:
        """Return a digest of all that was asked for but the seed, scoring included.

        It covers all of our code, since a request's checks and notices are kept under it.
        """
        asked = _hashed(settings, settings.problem), self.inputs(settings)
        return digest([*asked, versions(), source_digest(PACKAGE)])

    def configuration(self, resolution: Resolution) -> str:
        """Return a digest that is equal for runs whose training differs only in the seed."""
        settings = resolution.settings
        # Local networks refine until the quantities have settled. Others only score them.
        scoring = SCORING_KEYS if settings.net.is_local else (*SCORING_KEYS, "quantities")
        trained = _without(settings.problem, scoring, resolution.unused)
        files = self._tables(trained, settings), self._modules(settings, resolution.sources)
        return digest([_hashed(settings, trained), files, versions()])

    def problem(self, settings: Settings) -> str:
        """Return a digest that is equal for runs whose errors can be compared."""
        content = _without(settings.problem, _TRAINING_AIDS)
        return digest([settings.pde, _canonical(content), self._tables(content, settings)])

    def inputs(self, settings: Settings, sources: Mapping[str, str] | None = None) -> str:
        """Return a digest of the user's files that a run reads: tables, and a network's source."""
        return digest([self._tables(settings.problem, settings), self._modules(settings, sources)])

    def _tables(self, problem: dict[str, Any], settings: Settings) -> dict[str, str]:
        files = input_files(problem, settings.problem_file)
        # The modification time is part of the key, since a worker reloads a table that has changed.
        return {role: self._file(file, file.stat().st_mtime_ns) for role, file in files.items()}

    def _modules(self, settings: Settings, loaded: Mapping[str, str] | None) -> dict[str, str]:
        files: dict[str, Any] = {**(loaded or {}), **self._sources(settings.net.target)}
        return {module: self._file(Path(file).resolve()) for module, file in files.items()}


def _hashed(settings: Settings, problem: dict[str, Any]) -> dict[str, Any]:
    content = {k: v for k, v in settings.to_json().items() if k not in KEYS or KEYS[k].hashed}
    del content["seed"], content["problem_file"], content["parent_folder"]
    return content | {"problem": _canonical(problem), "device": settings.device.partition(":")[0]}


def _without(
    problem: dict[str, Any], keys: Collection[str], names: Collection[str] = ()
) -> dict[str, Any]:
    """Return the problem without these keys, and without these constants and definitions."""
    kept = {key: value for key, value in problem.items() if key not in keys}
    for key in ("constants", "define"):
        if isinstance(kept.get(key), dict):
            kept[key] = {name: value for name, value in kept[key].items() if name not in names}
    return {key: value for key, value in kept.items() if value not in (None, {})}


def _canonical(problem: dict[str, Any]) -> Any:
    ordered = {
        key: list(problem[key].items()) for key in _ORDERED if type(problem.get(key)) is dict
    }
    return _plain_numbers(problem | ordered)


def _plain_numbers(entry: Any) -> Any:
    """Return the entry with whole floats as integers, so that 2 and 2.0 hash alike."""
    if isinstance(entry, dict):
        return {str(key): _plain_numbers(value) for key, value in entry.items()}
    if isinstance(entry, list | tuple):
        return [_plain_numbers(value) for value in entry]
    return int(entry) if isinstance(entry, float) and entry.is_integer() else entry


def _file_digest(path: Path, version: int = 0) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise unreadable(path, error) from None
