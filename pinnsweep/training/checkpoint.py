"""Checkpoints, from which a long run resumes with bit-identical results."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from pinnsweep.store.files import writing
from pinnsweep.support import npz
from pinnsweep.support.files import replace_file


class Interrupted(Exception):
    """Training stopped on request. Its state is saved, and `train` will continue from it."""


class Checkpoint:
    """One file of plain arrays, replaced whole about every `every` seconds.

    The path must belong to one run: name it by the run's hash. Call `discard` once the run's
    record is stored.
    """

    def __init__(self, path: Path, every: float = 60.0) -> None:
        self.path = path
        self.every = every
        self.stopping = False
        self._saved = time.monotonic()

    def request_stop(self) -> None:
        """Make `train` save at its next pause and raise `Interrupted`. Safe in a signal handler."""
        self.stopping = True

    @property
    def due(self) -> bool:
        return self.stopping or time.monotonic() - self._saved >= self.every

    def save(self, arrays: Mapping[str, np.ndarray]) -> None:
        with writing(self.path.parent):
            replace_file(self.path, npz.pack(arrays))
        self._saved = time.monotonic()

    def load(self) -> dict[str, np.ndarray] | None:
        """Return the saved arrays, or None if the file is missing or damaged."""
        return npz.load(self.path)

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink()
