"""Evaluates the fields and quantities of one or more runs, with their standard deviations."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pinnsweep.problem.outline import section, unscored
from pinnsweep.problem.readout import Readout
from pinnsweep.problem.terms import Derivative
from pinnsweep.report.wording import position
from pinnsweep.store.records import Record
from pinnsweep.support.errors import InputError, about
from pinnsweep.trained.find import trained_files
from pinnsweep.trained.posterior import posterior_deviations
from pinnsweep.trained.solution import Solution, derivatives_at, fields_at, rebuild

if TYPE_CHECKING:
    from pinnsweep.quantities.fields import Fields, Wanted
    from pinnsweep.quantities.quantity import Quantity

_ROUGH = 1e-4  # warn if an integral changes by this share between two quadrature rules
_COMPARED_POINTS = 8


def evaluate(
    records: Sequence[Record], readout: Readout, points: np.ndarray | None, typed: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return each column, and any `.std` after it. Without points there are only quantities."""
    quantities = _read(typed, records[0], readout, points is not None) if typed else {}
    x = np.mean(readout.bounds, axis=1)[None] if points is None else points

    def values(solution: Solution) -> dict[str, np.ndarray]:
        found = {} if points is None else fields_at(solution, x)
        for name, quantity in quantities.items():
            with about(f"--quantity {name}"):
                found[name] = quantity(_fields(solution), x)
        return found

    solutions = [rebuild(record).requires_grad_(False) for record in records]
    members = [values(solution) for solution in solutions]
    some = slice(None, None, -(-len(x) // _COMPARED_POINTS))
    for name, quantity in quantities.items():
        if quantity.peak and points is None and len(records) == 1:
            where = quantity.find(_fields(solutions[0]), x[0])[1]
            print(f"{name} is taken at {position(where)}.", file=sys.stderr)
        elif quantity.parts:
            _warn_rough(name, members[0][name][some], quantity(_fields(solutions[0], 0), x[some]))
    deviations = posterior_deviations(records[0], values) if len(records) == 1 else {}
    columns = {}
    for name in members[0]:
        stacked = np.stack([member[name] for member in members], axis=1)
        columns[name] = stacked.mean(axis=1)
        if len(records) > 1:
            columns[f"{name}.std"] = stacked.std(axis=1, ddof=1)
        elif name in deviations:
            columns[f"{name}.std"] = deviations[name]
    return columns


def _fields(solution: Solution, level: int = 1) -> "Fields":
    from pinnsweep.quantities.fields import Fields, subdomains_of

    def derivatives(x: np.ndarray, wanted: "Wanted") -> dict[str, np.ndarray]:
        index = solution.fields.index
        columns = {name: Derivative(index(of), orders) for name, (of, orders) in wanted.items()}
        return derivatives_at(solution, x, columns)

    subdomains = subdomains_of(solution.network, solution.readout)
    return Fields(derivatives, solution.unknowns, subdomains, level)


def _read(
    typed: Sequence[str], record: Record, readout: Readout, has_points: bool
) -> dict[str, "Quantity"]:
    from pinnsweep.formulas.tokens import is_name  # SymPy only for those who need it
    from pinnsweep.problem.reading.content import read_model
    from pinnsweep.quantities.reading import QuantityReader

    quantities: dict[str, Quantity] = {}
    files, content = trained_files(record), record.settings.problem
    stored = len(files.kept)
    with about(record.settings.problem_file):
        reader = QuantityReader(*read_model(unscored(content), files), readout.names)
        own = reader.numbers(section(content, "quantities"))
    for text in typed:
        name, _, formula = (part.strip() for part in text.partition("="))
        listed = {key: each for key, each in own.items() if key.partition(".")[0] == name}
        if not (is_name(name) and (formula or listed)):
            raise InputError(f"--quantity '{text}' is not NAME=FORMULA, as in 'flux=-k*T_x'.")
        with about(f"--quantity {name}"):
            taken = (*readout.coordinates, *readout.names, *quantities)
            if any(column.partition(".")[0] == name for column in taken):
                raise InputError("a column has that name already. Choose another.")
            quantities |= (found := reader.read(name, formula) if formula else listed)
            for key in () if formula else found.keys() & record.result.unbounded:
                print(f"Warning: {key} is unbounded, so no value of it is right.", file=sys.stderr)
            axes = sorted({axis for each in found.values() for axis in each.free})
            if not has_points and (free := [readout.coordinates[axis] for axis in axes]):
                raise InputError(
                    f"it changes with {' and '.join(free)}. Give --grid N or a table of points, "
                    f"or end it with 'at {', '.join(f'{x} = ...' for x in free)}'."
                )
    if len(files.kept) > stored:
        print(
            f"Warning: run {record.run} holds no copy of its tables, so they are read as they are "
            "now. If they have changed, train it again.",
            file=sys.stderr,
        )
    return quantities


def _warn_rough(name: str, fine: np.ndarray, coarse: np.ndarray) -> None:
    if not np.isfinite(fine).all():
        print(
            f"Warning: {name} is not finite. Its integrand has a pole, or its place is empty or "
            "too small for quadrature to find.",
            file=sys.stderr,
        )
    elif (change := abs(fine - coarse).max()) > _ROUGH * abs(fine).max():
        print(
            f"Warning: quadrature gives {name} only to about {change:.0e}: it changes that much "
            "on half as many nodes along each coordinate.",
            file=sys.stderr,
        )
