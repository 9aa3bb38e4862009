"""The store's JSON files and folders, and its errors. Nothing here takes a lock or appends."""

import errno
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pinnsweep.support.errors import InputError
from pinnsweep.support.files import rename

FORMAT = 2

ADVICE = {
    errno.ENOSPC: "Free some space",
    errno.EDQUOT: "Free some space",
    errno.EFBIG: "Raise the limit on file size",
}


class DiskError(Exception):
    """The store cannot be read or written to. What it already holds is intact."""


class Damaged(Exception):
    """A stored file is missing, cut short or unreadable."""


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Turn a failed write into one line with the cause and the fix."""
    try:
        yield
    except OSError as error:
        advice = ADVICE.get(error.errno or 0, "Make it a writable folder")
        raise DiskError(
            f"Cannot write to {folder}: {error.strerror or error}. {advice}, or choose another "
            "with outputs=FOLDER. Finished runs are kept."
        ) from None


def encode(content: Mapping[str, Any], indent: int | None = None) -> bytes:
    """Return JSON that starts with the format's version. NumPy's values are accepted."""
    stamped = {"format": FORMAT, **content}
    return json.dumps(stamped, indent=indent, default=lambda value: value.tolist()).encode() + b"\n"


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        newer = content["format"] > FORMAT
    except PermissionError as error:
        raise Damaged(f"{path} cannot be read ({error.strerror})") from None
    except (OSError, ValueError, KeyError, TypeError):
        raise Damaged(f"{path} is missing or cut short") from None
    if newer:
        raise InputError(
            f"{path} is in format {content['format']}, and this pinnsweep reads up to format "
            f"{FORMAT}. Upgrade pinnsweep, or choose another folder with outputs=FOLDER."
        )
    return content


def add_folder(scratch: Path, files: Mapping[str, bytes], names: Iterable[Path]) -> Path:
    """Create a folder of `files` atomically, under the first of `names` that is free."""
    private = scratch / os.urandom(8).hex()
    try:
        private.mkdir(parents=True)
        for name, content in files.items():
            (private / name).write_bytes(content)
        for folder in names:
            try:
                rename(private, folder)  # never replaces a folder that holds anything
                return folder
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
        raise FileExistsError(errno.EEXIST, "every name is taken")
    except BaseException:
        shutil.rmtree(private, ignore_errors=True)
        raise
