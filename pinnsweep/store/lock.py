"""Locks that stop `prune` and `remove` from deleting what a running command needs.

A command holds the store's lock while it relies on runs that its manifest does not list yet. It
holds a sweep's lock while that sweep runs.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pinnsweep.store.files import writing


class SharedLock:
    """A lock that many commands may hold at once. It is released if its process dies."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._descriptor: int | None = None

    def hold(self) -> None:
        """Take the lock. A folder that is missing or read-only needs none, and is skipped."""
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
    """Hold the lock exclusively, after waiting for all commands to release it."""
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
