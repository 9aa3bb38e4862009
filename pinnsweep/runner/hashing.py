"""A run's identity: all that can change its result, and nothing else."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from pinnsweep.nets.source import source_files
from pinnsweep.problem import input_files
from pinnsweep.settings.schema import Settings
from pinnsweep.support.digest import code_digest, digest
from pinnsweep.support.machine import versions
from pinnsweep.support.text import unreadable

NUMERICAL_CODE = ("training", "optimizers", "backends", "nets")  # and all that these import

# In these sections the order decides the network's inputs, the random stream or a sum's rounding.
_ORDERED = ("domain", "region", "define", "equations", "conditions", "data", "unknowns")
# These change how a problem is trained, but not what its solution is.
_TRAINING_AIDS = ("scaling", "loss_weights", "ansatz")


class Hasher:
    """Reads each data file and source file once."""

    def __init__(self) -> None:
        self._file = cache(_file_digest)
        self._sources = cache(source_files)

    def configuration(self, settings: Settings) -> str:
        """Equal for runs that differ only in their seed."""
        content = settings.to_json()
        del content["seed"], content["problem_file"]
        content["problem"] = _canonical(settings.problem)
        content["device"] = settings.device.partition(":")[0]
        return digest([content, self.inputs(settings), code_digest(*NUMERICAL_CODE), versions()])

    def problem(self, settings: Settings) -> str:
        """Equal for runs whose errors can be compared."""
        content = {key: v for key, v in settings.problem.items() if key not in _TRAINING_AIDS}
        return digest([settings.pde, _canonical(content), self._tables(settings)])

    def inputs(self, settings: Settings) -> str:
        """Of the user's files that a run reads: its tables, and its network's source."""
        files = self._sources(settings.net.target)
        sources = {module: self._file(file) for module, file in files.items()}
        return digest([self._tables(settings), sources])

    def _tables(self, settings: Settings) -> list[str]:
        files = input_files(settings.problem, settings.problem_file)
        return sorted(self._file(file) + file.name for file in files)


def _canonical(problem: dict[str, Any]) -> Any:
    ordered = {
        key: list(problem[key].items()) for key in _ORDERED if type(problem.get(key)) is dict
    }
    return _plain_numbers(problem | ordered)


def run_hash(configuration: str, seed: int) -> str:
    return digest([configuration, seed])


def _plain_numbers(entry: Any) -> Any:
    """2 and 2.0 are one constant."""
    if isinstance(entry, dict):
        return {str(key): _plain_numbers(value) for key, value in entry.items()}
    if isinstance(entry, list | tuple):
        return [_plain_numbers(value) for value in entry]
    return int(entry) if isinstance(entry, float) and entry.is_integer() else entry


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise unreadable(path, error) from None
