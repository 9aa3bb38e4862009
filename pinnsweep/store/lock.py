"""Locks on folders, which keep `prune` and `remove` from what a running command needs.

The store's is held while a command relies on runs that its manifest does not list yet, and a
sweep's while that sweep runs.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pinnsweep.store.files import writing


class SharedLock:
    """Any number of commands may hold it. The system releases it when its process dies."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._descriptor: int | None = None

    def hold(self) -> None:
        """Take the lock, if the folder exists and allows it. Otherwise nothing can delete it."""
        import fcntl

        if self._descriptor is None:
            with suppress(OSError):
                self._descriptor = _open(self._root)
                fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


@contextmanager
def exclusively(root: Path) -> Iterator[None]:
    """Wait until no command holds the lock, and keep all from taking it."""
    import fcntl

    with writing(root), os.fdopen(_open(root)) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for a command that is still choosing its runs.", file=sys.stderr)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_held(folder: Path) -> bool:
    import fcntl

    with suppress(OSError), (folder / ".lock").open("r+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _open(root: Path) -> int:
    return os.open(root / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
