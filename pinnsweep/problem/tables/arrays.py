"""`.npz` files: one array a column, or fields on a grid whose axes the user names."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from pinnsweep.problem.tables.names import Wanted
from pinnsweep.support.errors import InputError

MAX_ARRAY_BYTES = 2**30


def read_arrays(path: Path, wanted: Wanted, axes: Sequence[str] | None) -> dict[str, np.ndarray]:
    arrays = _load(path, wanted)
    for name, array in arrays.items():
        if array.size == 0:
            raise InputError(f"the array '{name}' is empty. Save it with its values.")
        if np.isinf(array).any() or (name in wanted.required and np.isnan(array).any()):
            raise InputError(f"the array '{name}' has a value that is not finite. Remove it.")
    if axes is not None:
        return _from_grid(arrays, wanted, [str(axis) for axis in axes])
    # Arrays of one shape pair up entry by entry, so nothing has to be guessed.
    if len({(array.size,) if _is_vector(array) else array.shape for array in arrays.values()}) > 1:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(
            f"the arrays differ in shape: {shapes}. For values on a grid, name its axes in the "
            f"order that the arrays have them, such as `axes: [{', '.join(wanted.required)}]`."
        )
    return {name: array.ravel() for name, array in arrays.items()}


def _is_vector(array: np.ndarray) -> bool:
    return array.squeeze().ndim <= 1


def _load(path: Path, wanted: Wanted) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, NpzFile(file) as archive:
            found = wanted.positions(archive.files)
            return {name: _read_member(archive, position, name) for name, position in found.items()}
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}). Check the path.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError("this is not a whole .npz file. Write it with numpy.savez.") from None


def _read_member(archive: Any, position: int, name: str) -> np.ndarray:
    if archive.zip.infolist()[position].file_size > MAX_ARRAY_BYTES:
        raise InputError(f"the array '{name}' is larger than 1 GiB. Keep fewer points.")
    try:
        array = archive[archive.files[position]]
    except (ValueError, MemoryError):
        array = None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
        raise InputError(f"the array '{name}' does not hold real numbers. Save it as floats.")
    return array.astype(np.float64)


def _from_grid(
    arrays: dict[str, np.ndarray], wanted: Wanted, axes: list[str]
) -> dict[str, np.ndarray]:
    if len(set(axes)) < len(axes) or not axes or not set(axes) <= set(arrays):
        raise InputError(
            f"`axes` is [{', '.join(axes)}], but must name coordinates, each once. "
            f"Choose from: {', '.join(wanted.required)}."
        )
    for axis in axes:
        if not _is_vector(arrays[axis]):
            raise InputError(
                f"the axis '{axis}' has shape {arrays[axis].shape}, so it is not a list of "
                "positions. If all arrays have that shape, remove `axes`."
            )
    grid = np.meshgrid(*(arrays[axis].ravel() for axis in axes), indexing="ij", sparse=True)
    shape = tuple(arrays[axis].size for axis in axes)
    for name, array in arrays.items():
        if name in axes or (name in wanted.required and array.size == 1):
            continue
        if array.squeeze().shape != tuple(size for size in shape if size > 1):
            raise InputError(
                f"the array '{name}' has shape {array.shape}, but `axes: [{', '.join(axes)}]` "
                f"means {shape}. List the axes in the order that the array has them."
            )
        arrays[name] = array.reshape(shape)
    arrays |= dict(zip(axes, grid, strict=True))
    return {name: np.broadcast_to(array, shape).flatten() for name, array in arrays.items()}
