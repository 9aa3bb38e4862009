"""Atomic file writes, and the user's cache.

A file is written under a temporary name and then renamed, which is atomic on NFS too. The cache
holds only what can be computed again: machine code and reference solutions.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

_CHECKSUM_BYTES = 16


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


def cached_code(folder: str, key: str, compile: Callable[[], bytes]) -> bytes:
    """Return machine code from the cache, or else compile it and cache it.

    A checksum precedes the code, since a damaged file would crash the library that loads it.
    """
    path = cache_dir(folder) / _checksum(key.encode()).hex()
    with suppress(OSError):
        content = path.read_bytes()
        if content[:_CHECKSUM_BYTES] == _checksum(code := content[_CHECKSUM_BYTES:]):
            return code
    code = compile()
    publish(path, _checksum(code) + code)
    return code


def _checksum(content: bytes) -> bytes:
    return blake2b(content, digest_size=_CHECKSUM_BYTES).digest()
