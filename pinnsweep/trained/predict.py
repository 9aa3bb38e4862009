"""`pinnsweep predict`: trained solutions at the points of a table, as CSV."""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pinnsweep.problem.readout import Readout
from pinnsweep.problem.tables import read_table
from pinnsweep.report.formats.data import cell
from pinnsweep.store.records import Record
from pinnsweep.support.errors import InputError
from pinnsweep.trained.find import find_trained

POINTS_AT_ONCE = 8192


def predict(runs: Sequence[str], points: str, outputs: str = "outputs") -> None:
    """Print each field at the points; for several runs, its mean and its `.std` between them."""
    records = _ensemble([name for run in runs for name in run.split(",") if name], outputs)
    readout = Readout.from_json(records[0].artifacts("model").model["readout"])
    columns = read_table(Path(points), readout.coordinates)
    where = np.column_stack([columns[name] for name in readout.coordinates])
    _warn_outside(where, readout)
    values = np.stack([_evaluate(record, where) for record in records], axis=-1)
    deviations = _deviations(records[0], where) if len(records) == 1 else {}
    for name, members in zip(readout.names, values.swapaxes(0, 1), strict=True):
        columns[name] = members.mean(axis=1)
        if len(records) > 1:
            columns[f"{name}.std"] = members.std(axis=1, ddof=1)
        elif name in deviations:
            columns[f"{name}.std"] = deviations[name]
    _vote(columns, readout.names)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))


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


def _warn_outside(points: np.ndarray, readout: Readout) -> None:
    if outside := int((~readout.inside(points)).sum()):
        print(
            f"Warning: {outside} of {len(points)} points lie outside the domain, where the "
            "network was not trained.",
            file=sys.stderr,
        )


def _evaluate(record: Record, points: np.ndarray) -> np.ndarray:
    import torch  # only now, so that bad input is refused at once

    from pinnsweep.trained.solution import rebuild

    solution = rebuild(record).requires_grad_(False)
    chunks = torch.from_numpy(points).split(POINTS_AT_ONCE)
    return torch.cat([solution(chunk).detach() for chunk in chunks]).numpy()


def _deviations(record: Record, points: np.ndarray) -> dict[str, np.ndarray]:
    import torch

    from pinnsweep.trained.posterior import posterior_deviations

    chunks = torch.from_numpy(points).split(POINTS_AT_ONCE)
    return posterior_deviations(
        record,
        lambda solution: dict(
            zip(
                solution.fields,
                torch.cat([solution(c).detach() for c in chunks]).numpy().T,
                strict=True,
            )
        ),
    )


def _vote(columns: dict[str, np.ndarray], names: Sequence[str]) -> None:
    """Set each class column to the likeliest class by the ensemble's mean probabilities."""
    for name in names:
        classes = [other for other in names if other.startswith(f"{name}.")]
        if classes:
            labels = np.array([float(other.removeprefix(f"{name}.")) for other in classes])
            columns[name] = labels[np.argmax([columns[other] for other in classes], axis=0)]
            columns.pop(f"{name}.std", None)
