"""Tables of numbers as people save them. What could be read in two ways is refused."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pinnsweep.problem.tables.arrays import read_arrays
from pinnsweep.problem.tables.delimited import read_delimited
from pinnsweep.problem.tables.names import Wanted
from pinnsweep.support.errors import InputError, about
from pinnsweep.support.text import read_text

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".mat", ".npy", ".h5", ".parquet", ".gz", ".zip")


def read_table(
    path: Path | str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    axes: Sequence[str] | None = None,
    *,
    decimal: str | None = None,
    header: Sequence[str] | None = None,
) -> dict[str, np.ndarray]:
    """Return the named columns of a text table or an `.npz` file, in float64.

    `required` columns (the coordinates) have a number in every row. Of the `optional` ones (the
    measurements) at least one must be there; those that are not are left out, and NaN marks a
    cell that was not measured. `axes` names the axes of gridded arrays, `decimal` is the decimal
    mark where the file does not show it, and `header` names the columns of a file without one.
    """
    path = Path(path)
    wanted = Wanted(tuple(required), tuple(name for name in optional if name not in required))
    suffix = path.suffix.lower()
    text = None if suffix in {".npz", *_OTHER_FORMATS} else read_text(path)
    with about(str(path)):
        if suffix in _OTHER_FORMATS:
            raise InputError(f"{suffix} files are not read. Save the table as CSV or .npz.")
        for key, names in (("axes", axes), ("header", header)):
            if names is not None and not isinstance(names, list | tuple):
                raise InputError(f"`{key}` must be a list of names, such as [x, t].")
        if text is None:
            if decimal is not None or header is not None:
                raise InputError("`decimal` and `header` apply only to text tables. Remove them.")
            columns = read_arrays(path, wanted, axes)
        else:
            if axes is not None:
                raise InputError("`axes` applies only to .npz files. Remove it.")
            columns = read_delimited(text, wanted, decimal, header)
        measured = [name for name in wanted.optional if name in columns]
        if measured and all(np.isnan(columns[name]).all() for name in measured):
            raise InputError(f"every cell of {', '.join(measured)} is empty. Fill in the values.")
    return columns
