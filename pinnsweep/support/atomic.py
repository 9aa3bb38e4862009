"""Files that appear whole or not at all, by renaming, which is atomic on NFS too."""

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
