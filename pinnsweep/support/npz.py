"""Named arrays as `.npz` files that hold no Python objects."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

UNREADABLE = (OSError, ValueError, EOFError, zipfile.BadZipFile)


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    return content.getvalue()


def load(path: Path) -> dict[str, np.ndarray] | None:
    """Return the arrays, or None if the file is missing or damaged."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except UNREADABLE:
        return None
