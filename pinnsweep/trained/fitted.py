"""Cells that fit a stored run's boundary and interfaces, for a mesh file."""

import numpy as np

from pinnsweep.geometry.tetrahedra import tetrahedra
from pinnsweep.geometry.triangles import Simplices, triangles
from pinnsweep.problem.outline import unscored
from pinnsweep.problem.reading.content import read_model
from pinnsweep.quantities.fields import subdomains_of
from pinnsweep.scoring.canvas import interfaces, ticks
from pinnsweep.store.records import Record
from pinnsweep.support.errors import InputError, about
from pinnsweep.trained.find import trained_files
from pinnsweep.trained.solution import rebuild

CELLS = {1: 1000, 2: 128, 3: 40}  # along each coordinate


def fitted_cells(record: Record) -> Simplices:
    with about(record.settings.problem_file):
        model, _ = read_model(unscored(record.settings.problem), trained_files(record))
    domain, solution = model.domain, rebuild(record)
    if (axes := len(domain.names)) not in CELLS:
        raise InputError(
            f"Run {record.run} has {axes} coordinates, and cells have at most 3. Give --grid N or "
            "a table of points."
        )
    if axes == 3:
        return tetrahedra(domain, [0, 1, 2], CELLS[3])[0]
    subdomains = subdomains_of(solution.network, solution.readout)
    if axes == 2:
        return triangles(domain, CELLS[2], interfaces(model), subdomains)
    nodes = ticks(domain, CELLS[1] + 1, subdomains)[:, None]
    lines = np.column_stack([np.arange(len(nodes) - 1), np.arange(1, len(nodes))])
    return Simplices(nodes, lines[domain.in_shapes(nodes[lines].mean(axis=1))]).compacted()
