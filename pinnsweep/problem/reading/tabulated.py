"""Entries of `define` that name a table, and whether each table covers the places that use it."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import parts
from pinnsweep.formulas.functions import Tabulated, is_indicator
from pinnsweep.formulas.interpolation import DEGREES, RADIAL, Interpolant
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tape import Points
from pinnsweep.formulas.tokens import spelling
from pinnsweep.problem.model import Model
from pinnsweep.problem.outline import check_keys
from pinnsweep.problem.reading.files import TABLE_KEYS, TableFiles
from pinnsweep.problem.reading.measurements import SLACK
from pinnsweep.support.errors import InputError, about, suggest

_FILE = re.compile(r"[\w./ -]+\.(csv|tsv|txt|dat|npz|mat|xlsx)", re.IGNORECASE)
SCATTERED = 3  # coordinates, at most, of points that fill no grid
FARTHEST = 0.25  # of a table's width: the farthest that scattered points are extrapolated
SWING = 0.01  # of the largest value: a spline of positive values may dip this far below zero


def read_tabulated(
    entries: Mapping[str, Any], files: TableFiles, scope: Scope
) -> dict[str, Tabulated]:
    """Return each table as a function of the coordinates that it has."""
    tables = {spelling(k): entry for k, entry in entries.items() if isinstance(entry, Mapping)}
    for name, text in entries.items():
        if isinstance(text, str) and _FILE.fullmatch(text):
            raise InputError(
                f"define.{name}: it is not a formula. Write a table as {{file: {text}}}."
            )
    functions = {}
    for name, entry in tables.items():
        with about(f"define.{name}"):
            check_keys(entry, (*TABLE_KEYS, "interpolation"))
            # The other names claim their own columns, so that `T` is never taken for `t`.
            columns = files.keep(entry, [], [*scope.coordinates, *tables])
            axes = [x for x in scope.coordinates if x in columns]
            points, values = _rows(name, axes, columns, entry["file"])
            fixed = {x: float(v[0]) for x, v in zip(axes, points.T, strict=True) if not np.ptp(v)}
            varying = [x for x in axes if x not in fixed]
            points = points[:, [axes.index(x) for x in varying]]
            interpolant = _interpolant(points, values, entry.get("interpolation"))
            functions[name] = Tabulated.of(name, interpolant, fixed)(*map(Symbol, varying))
    return functions


def _rows(name: str, axes: list[str], columns: Points, file: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct points that have a value, sorted, and their values."""
    if name not in columns:
        raise InputError(
            f"{file} has no column '{name}'. Give the file's name for it, as in "
            f"'columns: {{{name}: title}}'."
        )
    if not axes:
        raise InputError(
            f"{file} has no column named after a coordinate. Name one under `columns`. A table "
            "over a field is not supported: fit a formula to it."
        )
    rows = np.column_stack([columns[x] for x in (*axes, name)])
    rows = np.unique(rows[~np.isnan(columns[name])], axis=0)
    if not np.isfinite(rows).all():
        raise InputError(f"a row of {file} lacks a coordinate, or is infinite. Correct or drop it.")
    points, values = rows[:, :-1], rows[:, -1]
    if (twice := (points[1:] == points[:-1]).all(axis=1)).any():
        place = ", ".join(f"{x} = {v:g}" for x, v in zip(axes, points[twice.argmax()], strict=True))
        raise InputError(
            f"{file} gives it two values at {place}. Keep one, or if it depends on another "
            "coordinate, name that one's column under `columns`."
        )
    if len(rows) < 2:
        raise InputError(f"{file} has fewer than two values of it. Add rows, or use a constant.")
    return points, values


def _interpolant(points: np.ndarray, values: np.ndarray, typed: object) -> Interpolant:
    method = str(typed or "cubic").lower()
    if method not in DEGREES:
        raise InputError(f"there is no interpolation '{typed}'. {suggest(method, DEGREES)}")
    table, dimensions = Interpolant(points, values, method), points.shape[1]
    if not table.grid:
        if dimensions > SCATTERED:
            raise InputError(
                f"its points fill no grid, and scattered ones may have {SCATTERED} coordinates at "
                "most. Give it on a full grid."
            )
        if np.linalg.matrix_rank(table.unit(points) - table.unit(points[0]), 1e-6) < dimensions:
            raise InputError(
                "its points lie along one line or plane, so they do not cover the domain. Keep "
                "only the column of the coordinate that it depends on."
            )
        if method == "cubic" and dimensions > 2 and len(values) > RADIAL:
            raise InputError(
                f"cubic interpolation takes {RADIAL:,} scattered points in three coordinates, and "
                f"there are {len(values):,}. Use fewer, a grid or 'interpolation: linear'."
            )
    between = ((points[1:] + points[:-1]) / 2)[:: 1 + len(values) // 2**16]
    try:
        found = table([0] * dimensions, *between.T)
    except np.linalg.LinAlgError:
        raise InputError(
            "its points lie on too few lines or curves for a cubic fit. Add points, or use "
            "'interpolation: linear'."
        ) from None
    if not typed and table.grid and values.min() > 0 and found.min() < -SWING * values.max():
        raise InputError(
            f"its values are all positive, but the cubic spline through them swings to "
            f"{found.min():.3g}. Use 'interpolation: linear', or 'interpolation: cubic' to keep it."
        )
    return table


def require_coverage(model: Model) -> None:
    """Refuse a table that does not cover the places where it is used, or else the domain."""
    uses = [(rule.residual, rule.source.survey, rule.subject) for rule in model.rules]
    placed = {node.label for formula, *_ in uses for node in _tables_in(formula)}
    others = [*model.defined.values(), *model.ansatz.values(), *model.exact.values()]
    others += [node for name, node in model.tables.items() if name not in placed]
    uses += [(formula, model.interior.survey, "the domain") for formula in others]
    for formula, points, subject in uses:
        for name in sorted({node.label for node in _tables_in(formula)}):
            if gap := _gap(model.tables[name], points, model):
                raise InputError(
                    f"define.{name}: its table does not cover {subject}: {gap}. Check the units, "
                    "extend the table, or narrow the domain."
                )


def _tables_in(formula: Expr) -> list[Tabulated]:
    return [p for p in parts(formula) if isinstance(p, Tabulated) and not is_indicator(p)]


def _gap(node: Tabulated, points: Points, model: Model) -> str | None:
    """Return where the points lie outside the table's range, as a phrase, or None."""
    table, domain, names = node.interpolant, model.domain, [x.name for x in node.args]
    spans = {x: (value, value) for x, value in node.fixed.items()}
    if table.grid:
        spans |= {x: (axis[0], axis[-1]) for x, axis in zip(names, table.grid, strict=True)}
    for x, (low, high) in spans.items():
        slack = SLACK * domain.half[domain.names.index(x)]
        if points[x].min() < low - slack or points[x].max() > high + slack:
            start, end = domain.bounds[x]
            return f"it has {x} from {low:g} to {high:g}, and the domain from {start:g} to {end:g}"
    if table.grid:
        return None
    from scipy.spatial import Delaunay, KDTree

    # Scattered points rarely reach the boundary, so they may be used a few spacings past their
    # convex hull.
    known, wanted = (
        table.unit(table.points),
        table.unit(np.column_stack([points[x] for x in names])),
    )
    tree = KDTree(known)
    spacing = np.quantile(tree.query(known, [min(5, len(known))])[0], 0.9)
    distance = tree.query(wanted)[0] * (Delaunay(known).find_simplex(wanted) < 0)
    if distance.max() > min(2 * spacing, FARTHEST):
        return f"it has no point near {domain.spell(points, int(distance.argmax()))}"
    return None
