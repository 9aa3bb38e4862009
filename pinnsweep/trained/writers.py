"""Writes predicted columns in the format that a file's suffix names."""

import csv
import io
import re
import tempfile
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TextIO

import numpy as np

from pinnsweep.problem.readout import Readout
from pinnsweep.report.formats.data import cell
from pinnsweep.support import npz
from pinnsweep.support.errors import InputError
from pinnsweep.support.extras import require_extra
from pinnsweep.support.files import replace_file

Columns = Mapping[str, np.ndarray]
Cells = np.ndarray | list[tuple[str, np.ndarray]] | None  # of a grid, or by kind as meshio has them
SUFFIXES = (".csv", ".npz", ".mat", ".vtu")
_ROWS_AT_ONCE = 2**16
SIMPLICES = {2: "line", 3: "triangle", 4: "tetra"}
_CELL_TYPES = {1: "vertex", 2: "line", 4: "quad", 8: "hexahedron"}  # by their corners


def check_target(out: Path, suffixes: Sequence[str] = SUFFIXES, flag: str = "--out") -> None:
    """Refuse a file that cannot be written, before any work is done for it."""
    if out.suffix.lower() not in suffixes:
        raise InputError(f"{flag} {out} names no known format. End it in {' or '.join(suffixes)}.")
    if not out.parent.is_dir():
        raise InputError(f"{flag} {out}: there is no folder {out.parent}. Make it first.")
    if out.suffix.lower() == ".vtu":
        require_extra("export", "A .vtu file", "meshio")


def save(out: Path, content: bytes) -> None:
    try:
        replace_file(out, content)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another place.") from None


def write_csv(columns: Columns, stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(cell, columns))
    for start in range(0, max(map(len, columns.values())), _ROWS_AT_ONCE):
        parts = (column[start : start + _ROWS_AT_ONCE] for column in columns.values())
        lists = (c.tolist() if c.dtype.kind == "f" else map(cell, c.tolist()) for c in parts)
        writer.writerows(zip(*lists, strict=True))


def write(out: Path, columns: Columns, axes: Sequence[str], cells: Cells) -> None:
    """Write the columns in the format that the suffix of `out` names.

    A mesh takes its positions from the columns `axes`. Without `cells`, each point is a vertex
    cell.
    """
    suffix = out.suffix.lower()
    if suffix == ".csv":
        write_csv(columns, text := io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""))
        save(out, text.detach().getvalue())
    elif suffix == ".vtu":
        save(out, _mesh(columns, axes, cells))
    else:
        save(out, npz.pack(columns) if suffix == ".npz" else _matlab(columns))


def tensors(columns: Columns, readout: Readout) -> dict[str, np.ndarray]:
    """Return each real vector as three columns and each matrix as nine, as VTK expects.

    Components are in the order of the coordinates. A component without a coordinate, such as the
    hoop direction, comes after them.
    """
    layouts = {name: dict(layout) for name, layout in readout.layouts}
    for column in columns.keys() - set(readout.names):  # those of typed quantities
        name, _, suffix = column.partition(".")
        if suffix and name not in columns:
            layouts.setdefault(name, {})[suffix] = column
    zeros, found = np.zeros(len(columns[readout.coordinates[0]])), {}
    for name, own in sorted(layouts.items()):
        spare = [key for key in ("z", "theta", "phi") if key in own or f"{key}_{key}" in own]
        axes = [*dict.fromkeys([*readout.coordinates, *spare]), "?", "?"][:3]
        pairs = ([gap.join(pair) for pair in product(axes, repeat=2)] for gap in ("", "_"))
        keys = max([axes, *pairs], key=lambda keys: len(own.keys() & keys))
        if own.keys() & keys:
            found[name] = np.column_stack([columns.get(own.get(key, ""), zeros) for key in keys])
    return found


def _matlab(columns: Columns) -> bytes:
    from scipy.io import savemat

    variables: dict[str, np.ndarray] = {}
    for name, column in columns.items():
        variable = _identifier(name)
        while variable in variables or (variable != name and variable in columns):
            variable += "_"
        variables[variable] = column if column.dtype.kind == "f" else column.astype(object)
    savemat(content := io.BytesIO(), variables, oned_as="column")
    return content.getvalue()


def _identifier(name: str) -> str:
    """Return a name that MATLAB accepts: Greek letters spelled out, and _ for other signs."""

    def spelled(match: re.Match[str]) -> str:
        words = unicodedata.name(match[0], "").lower().replace("lamda", "lambda").split()
        if words[:1] != ["greek"]:
            return "_"
        return words[-1].capitalize() if "capital" in words else words[-1]

    plain = re.sub(r"[^A-Za-z0-9_]", spelled, name)
    return (plain if plain[0].isalpha() else f"x{plain}")[:60]


def _mesh(columns: Columns, axes: Sequence[str], cells: Cells) -> bytes:
    import meshio

    positions = np.zeros((len(columns[axes[0]]), 3))
    positions[:, : len(axes[:3])] = np.column_stack([columns[name] for name in axes[:3]])
    if cells is None or not len(cells):
        cells = np.arange(len(positions))[:, None]
    if isinstance(cells, np.ndarray):
        cells = [(_CELL_TYPES[cells.shape[1]], cells)]
    # meshio writes names as they are, in the locale's encoding.
    numbers = {
        re.sub(r'[^ -~]|[<>&"]', lambda match: f"&#{ord(match[0])};", name): column
        for name, column in columns.items()
        if column.dtype.kind == "f"
    }
    mesh = meshio.Mesh(positions, cells, point_data=numbers)
    with tempfile.TemporaryDirectory() as folder:
        mesh.write(path := Path(folder, "mesh.vtu"))
        return path.read_bytes()
