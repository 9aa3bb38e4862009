"""Files of named arrays: NumPy's `.npz` and MATLAB's `.mat`."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from pinnsweep.support.errors import InputError

MAX_ARRAY_BYTES = 2**30

Arrays = dict[str, Callable[[], np.ndarray]]  # each is unpacked only if it is asked for


def _npz(content: bytes) -> Arrays:
    damaged = InputError("this is not a whole .npz file. Write it with numpy.savez.")

    def unpack(member: zipfile.ZipInfo) -> np.ndarray:
        if member.file_size > MAX_ARRAY_BYTES:
            raise InputError(f"{member.filename} in it is larger than 1 GiB. Keep fewer points.")
        try:
            with archive.open(member) as file:
                return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, MemoryError):  # pickled objects, or no array at all
            return np.array(None)
        except (zipfile.BadZipFile, zlib.error, EOFError):
            raise damaged from None

    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except (zipfile.BadZipFile, ValueError):
        raise damaged from None
    return {m.filename.removesuffix(".npy"): partial(unpack, m) for m in archive.infolist()}


def _mat(content: bytes) -> Arrays:
    from scipy.io import loadmat

    try:
        variables = loadmat(io.BytesIO(content))
    except Exception as error:  # SciPy raises a dozen kinds for a damaged file
        is_hdf5 = isinstance(error, NotImplementedError)
        raise InputError(
            f"{'MATLAB 7.3 files are not read' if is_hdf5 else 'this is not a whole .mat file'}. "
            "Write it in MATLAB or Octave with: save('data.mat', '-v7')"
        ) from None
    return {
        title: partial(np.asarray, array)
        for name, value in variables.items()
        if not name.startswith("__")
        for title, array in _members(name, value)
    }


def _members(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a variable, or each field of a struct under a name such as `data.x`."""
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _members(f"{name}.{field}", value.flat[0][field])
    else:
        yield name, value


ARRAY_FILES = {".npz": _npz, ".mat": _mat}
