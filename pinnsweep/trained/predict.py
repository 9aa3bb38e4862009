"""`pinnsweep predict`: trained solutions, and formulas of them, at points or on a grid."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np

from pinnsweep.problem.readout import Readout
from pinnsweep.store.records import Record
from pinnsweep.support.errors import InputError, about
from pinnsweep.tables import read_table
from pinnsweep.tables.meshes import MESH_FILES, read_mesh
from pinnsweep.trained import writers
from pinnsweep.trained.find import find_trained, trained_files
from pinnsweep.trained.grid import Grid, outside_warning


def predict(
    runs: Sequence[str],
    points: str | None = None,
    outputs: str = "outputs",
    grid: int | None = None,
    quantities: Sequence[str] = (),
    out: Path | None = None,
) -> None:
    """Give each field and quantity; for several runs, its mean and its `.std` between them.

    With neither points nor a grid, a .vtu file has cells that fit the region. Otherwise each
    quantity must then be one number, and is given alone.
    """
    records = _ensemble([name for run in runs for name in run.split(",") if name], outputs)
    model = records[0].artifacts("model").model
    readout = Readout.from_json(model["readout"])
    is_mesh = out is not None and out.suffix.lower() == ".vtu"
    if "features" in model:
        from pinnsweep.trained.features import predict_rows

        if points is None or quantities or is_mesh:
            raise InputError(
                f"Run {records[0].run} has features, not coordinates, so --grid, --quantity and "
                ".vtu do not apply. Give a table of rows: pinnsweep predict RUN ROWS.csv."
            )
        columns = predict_rows(records, readout, model, Path(points))
        _vote(columns, readout.names)
        _write(columns, out, (), None)
        return
    where = None
    cells: writers.Cells = None
    if points is not None:
        path, unit, positions = Path(points), 1.0, list[str]()
        if path.suffix.lower() in MESH_FILES:
            files = trained_files(records[0])
            unit, positions = files.unit({}), files.positions
            cells = [(block.kind, block.nodes) for block in read_mesh(path).trimmed().blocks]
        origin = partial(_origin, records[0])
        table = read_table(path, readout.coordinates, origin=origin, unit=unit, positions=positions)
        where = np.column_stack([table[name] for name in readout.coordinates])
        if warning := outside_warning(where, readout):
            print(f"Warning: {warning}", file=sys.stderr)
    elif grid is not None:
        mesh = Grid.over(readout, grid)
        where, cells = mesh.points, mesh.cells() if is_mesh else None
    elif is_mesh:
        from pinnsweep.trained.fitted import fitted_cells

        where, corners = fitted_cells(records[0])
        cells = [(writers.SIMPLICES[corners.shape[1]], corners.astype(int))]

    from pinnsweep.trained.evaluation import evaluate  # torch only now: bad input fails at once

    columns = evaluate(records, readout, where, quantities)
    if where is not None:
        columns = dict(zip(readout.coordinates, where.T, strict=True)) | columns
        _vote(columns, readout.names)
    columns |= writers.tensors(columns, readout) if is_mesh else {}
    _write(columns, out, readout.coordinates, cells)


def _write(
    columns: writers.Columns, out: Path | None, axes: Sequence[str], cells: writers.Cells
) -> None:
    if out is None:
        writers.write_csv(columns, sys.stdout)
    else:
        writers.write(out, columns, axes, cells)
        print(f"Wrote {out}: {', '.join(columns)}.", file=sys.stderr)


def _ensemble(runs: Sequence[str], outputs: str) -> list[Record]:
    """Return the runs' records, which must share a problem. A run named twice counts once."""
    records = list({r.run: r for r in (find_trained(run, outputs) for run in runs)}.values())
    if not records:
        raise InputError("Name a run before the points: pinnsweep predict RUN POINTS.csv.")
    for record in records:
        tables = {record.problem, records[0].problem} - {""}  # format 1 has no such digest
        if record.settings.problem != records[0].settings.problem or len(tables) > 1:
            raise InputError(
                f"Runs {records[0].run} and {record.run} solve different problems, or read "
                "different tables, so their mean means nothing. Give runs of one problem."
            )
    return records


def _origin(record: Record, name: str, earliest: datetime) -> datetime:
    with about(f"to count dates as run {record.run} did"):
        return trained_files(record).origin(name, earliest)


def _vote(columns: dict[str, np.ndarray], names: Sequence[str]) -> None:
    """Set each class column to the likeliest class by the ensemble's mean probabilities."""
    for name in names:
        classes = [other for other in names if other.startswith(f"{name}.")]
        if classes and "." not in name:
            labels = np.array([other.removeprefix(f"{name}.") for other in classes])
            with suppress(ValueError):  # words stay words
                labels = labels.astype(float)
            columns[name] = labels[np.argmax([columns[other] for other in classes], axis=0)]
            if f"{name}.std" not in classes:
                columns.pop(f"{name}.std", None)
