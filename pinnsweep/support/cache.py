"""A per-user cache of things that can be computed again: machine code and reference solutions."""

import os
from contextlib import suppress
from pathlib import Path

from pinnsweep.support.atomic import replace_file


def cache_dir(name: str) -> Path:
    """Return a folder under `$PINNSWEEP_CACHE`, else in the user's cache. It need not exist yet."""
    if root := os.environ.get("PINNSWEEP_CACHE"):
        return Path(root) / name
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pinnsweep" / name


def publish(path: Path, content: bytes) -> None:
    """Write a cache file so that readers see all of it or none. An unwritable cache is skipped."""
    with suppress(OSError):
        replace_file(path, content)
