"""A per-user cache of things that can be computed again: machine code and reference solutions."""

import os
import uuid
from contextlib import suppress
from pathlib import Path


def cache_dir(name: str) -> Path:
    """A folder under `$PINNSWEEP_CACHE`, else the user's cache. It need not exist yet."""
    if root := os.environ.get("PINNSWEEP_CACHE"):
        return Path(root) / name
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pinnsweep" / name


def publish(path: Path, content: bytes) -> None:
    """Write a cache file so that readers see all of it or none. An unwritable cache is skipped."""
    private = path.with_name(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        private.write_bytes(content)
        private.replace(path)
    except OSError:
        with suppress(OSError):
            private.unlink()
