"""Reads tables as people save them: text, workbooks, arrays and meshes. Ambiguity is refused."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pinnsweep.support.errors import InputError, about
from pinnsweep.support.text import decode, unreadable
from pinnsweep.tables.array_files import ARRAY_FILES
from pinnsweep.tables.arrays import read_arrays
from pinnsweep.tables.cases import Cases, Selection, array_cases, check_file, text_cases
from pinnsweep.tables.dates import Origin
from pinnsweep.tables.delimited import read_delimited, read_text_table
from pinnsweep.tables.meshes import MESH_FILES, read_mesh
from pinnsweep.tables.names import Wanted
from pinnsweep.tables.rows import TextOptions
from pinnsweep.tables.workbook import sheet_as_text

TABLE_OPTIONS = ("columns", "axes", "decimal", "header", "sheet")  # that a problem file may give
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_FORMATS = (".xls", ".ods", ".npy", ".h5", ".hdf5", ".parquet", ".gz", ".zip")


def read_table(
    path: Path | str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    axes: Sequence[str] | None = None,
    *,
    decimal: str | None = None,
    header: Sequence[str] | None = None,
    sheet: str | None = None,
    origin: Origin | None = None,
    unit: float = 1.0,
    positions: Sequence[str] = (),
    quiet: bool = False,
) -> dict[str, np.ndarray]:
    """Return the named columns of a text table, a workbook, a file of arrays or a mesh, in float64.

    `required` columns (the coordinates) have a number in every row. Of the `optional` ones (the
    measurements) at least one must be there; those that are not are left out, and NaN marks a
    cell that was not measured. `axes` names the axes of gridded arrays, `decimal` is the decimal
    mark where the file does not show it, `header` names the columns of a file without one, and
    `sheet` chooses among a workbook's tables. Dates become days since the `origin`. `unit`
    multiplies a mesh's coordinates, and `positions` names them. Notices go to standard error,
    unless `quiet`.
    """
    path, coordinates = Path(path), set(required)
    wanted = Wanted(tuple(required), tuple(name for name in optional if name not in coordinates))
    suffix = path.suffix.lower()
    with _reading(path, decimal, header, origin, quiet) as options:
        content = b"" if suffix in MESH_FILES else path.read_bytes()
        _check_options(suffix, axes, decimal, header, sheet)
        if suffix in MESH_FILES:
            columns = _mesh_columns(path, wanted, unit, positions)
        elif suffix in ARRAY_FILES:
            columns = read_arrays(ARRAY_FILES[suffix](content), wanted, axes)
        elif suffix in _WORKBOOKS:
            text = sheet_as_text(content, wanted, sheet, decimal or ".")
            columns = read_delimited(text, wanted, options)
        else:
            columns = read_text_table(content, wanted, options)
        measured = [name for name in wanted.optional if name in columns]
        if measured and all(np.isnan(columns[name]).all() for name in measured):
            raise InputError(f"every cell of {', '.join(measured)} is empty. Fill in the values.")
    return columns


def read_cases(
    path: Path,
    selection: Selection,
    *,
    decimal: str | None = None,
    header: Sequence[str] | None = None,
    sheet: str | None = None,
    origin: Origin | None = None,
) -> Cases:
    """Return the features, measurements and words of a table. The options are `read_table`'s."""
    suffix = path.suffix.lower()
    with _reading(path, decimal, header, origin) as options:
        _check_options(suffix, None, decimal, header, sheet)
        check_file(path)
        if suffix in ARRAY_FILES:
            return array_cases(ARRAY_FILES[suffix](path.read_bytes()), selection)
        if suffix in _WORKBOOKS:
            text = sheet_as_text(path.read_bytes(), selection.wanted, sheet, decimal or ".")
        else:
            text = decode(path.read_bytes())
        return text_cases(text, selection, options)


def _mesh_columns(
    path: Path, wanted: Wanted, unit: float, positions: Sequence[str]
) -> dict[str, np.ndarray]:
    mesh, names = read_mesh(path).trimmed(), {*wanted.required, *wanted.optional}
    if mesh.is_flat and "z" in names - {*mesh.data, *positions[:2]} and "y" not in names:
        raise InputError(
            "this mesh lies in the plane of x and y, so its z is constant. Name its coordinates "
            "under `columns`, as in {r: x, z: y}."
        )
    return read_arrays(mesh.arrays(unit, positions), wanted, None)


@contextmanager
def _reading(
    path: Path, decimal: str | None, header: object, origin: Origin | None, quiet: bool = False
) -> Iterator[TextOptions]:
    """Name the file in any error, and print its notices once it has been read."""
    titles = list(map(str, header)) if isinstance(header, list | tuple) else None
    options = TextOptions(decimal, titles, [], origin)
    try:
        with about(str(path)):
            yield options
    except OSError as error:
        raise unreadable(path, error) from None
    for notice in () if quiet else options.notices:
        print(f"{path}: {notice}", file=sys.stderr)


def _check_options(
    suffix: str, axes: object, decimal: object, header: object, sheet: object
) -> None:
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{suffix} files are not read. Save the table as CSV, .xlsx, .npz or .mat."
        )
    for key, names in (("axes", axes), ("header", header)):
        if names is not None and not isinstance(names, list | tuple):
            raise InputError(f"`{key}` must be a list of names, such as [x, t].")
    if suffix in ARRAY_FILES and (decimal is not None or header is not None):
        raise InputError("`decimal` and `header` do not apply to arrays. Remove them.")
    if suffix not in ARRAY_FILES and axes is not None:
        raise InputError("`axes` applies only to .npz and .mat files. Remove it.")
    if suffix not in _WORKBOOKS and sheet is not None:
        raise InputError("`sheet` applies only to .xlsx files. Remove it.")
    if decimal not in (None, ".", ","):
        raise InputError(f'`decimal` is {decimal!r}, but must be "." or ",", with the quotes.')
