"""Atomic file writes, and the user's cache.

A file is written under a temporary name and then renamed, which is atomic on NFS too. The cache
holds only what can be computed again: machine code and reference solutions.
"""

import os
from contextlib import suppress
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    private = path.with_name(f".{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        private.write_bytes(content)
        rename(private, path)
    except BaseException:
        with suppress(OSError):
            private.unlink()
        raise


def rename(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except FileNotFoundError:
        # NFS repeats a request whose answer was lost, and the repeat fails though the first worked.
        if source.exists() or not target.exists():
            raise


def cache_dir(name: str) -> Path:
    """Return a folder under `$PINNSWEEP_CACHE`, else in the user's cache. It need not exist yet."""
    if root := os.environ.get("PINNSWEEP_CACHE"):
        return Path(root) / name
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pinnsweep" / name


def publish(path: Path, content: bytes) -> None:
    """Write a cache file so that readers see all of it or none. An unwritable cache is skipped."""
    with suppress(OSError):
        replace_file(path, content)
