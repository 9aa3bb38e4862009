"""What runs are scored against: `exact`, a table or a solver. Training never sees it."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sympy import Expr

from pinnsweep.formulas.calculus import symbols_in
from pinnsweep.formulas.tape import Points, count, evaluate, select
from pinnsweep.geometry.samplers import sobol
from pinnsweep.problem.checks.mistakes import require_finite
from pinnsweep.problem.checks.warnings import with_exact
from pinnsweep.problem.model import Model
from pinnsweep.problem.outline import check_keys, names, table_entry
from pinnsweep.problem.reading.entries import member
from pinnsweep.problem.reading.files import TABLE_KEYS, TableFiles
from pinnsweep.problem.reading.measurements import read_columns
from pinnsweep.problem.validation import holds
from pinnsweep.settings.declare import POSITIVE, Setting, read
from pinnsweep.support.errors import InputError, about

GRID = {1: 2001, 2: 100}  # points along each axis of a box, as in the published set-ups
SCATTERED = 8192  # with more coordinates, or a region


@dataclass(frozen=True)
class Truth:
    points: Points
    values: Points  # of the scored names; NaN where one is not known or not meant to hold
    formulas: dict[str, Expr]  # of all names that have a closed form, unless a table replaces it
    table: Points  # all the names that a table or a solver gives, at `points`
    accuracy: float | None = None
    laws: tuple[str, ...] = ()  # unknown functions of fields, which have true formulas of those

    def describe(self) -> str:
        if not (scored := [*self.values, *self.laws]):
            return "no `exact` or `reference`, so there is no rel_l2"
        source = "`reference`" if self.table else "`exact`"
        accuracy = "" if self.accuracy is None else f", which is accurate to {self.accuracy:.0e}"
        return f"{', '.join(scored)} on {count(self.points)} points, against {source}{accuracy}"

    def within(self, span: tuple[float, float]) -> "Truth":
        """Return the part that scores a time window."""
        rows = (min(span) <= self.points["t"]) & (self.points["t"] <= max(span))
        values = select(self.values, rows) if rows.any() else {}
        return replace(self, points=select(self.points, rows), values=values)


def read_truth(content: Mapping[str, Any], files: TableFiles, model: Model) -> Truth:
    with about("reference"):
        points, table, accuracy = _reference(content.get("reference"), files, model)
    is_table = bool(table)
    scored = list(table) or [name for name in model.quantities if name in model.exact]
    laws = tuple(name for name, each in model.functions.items() if each.exact is not None)
    formulas: dict[str, Expr] = {}
    for name, formula in model.quantities.items():
        if all(symbol.name in points | table for symbol in symbols_in(formula)):
            table.setdefault(name, evaluate(formula, points | table))
        elif name not in table:
            closed = model.exact[name] if name in model.exact else with_exact(formula, model)
            formulas |= {} if closed is None else {name: closed}
    if (chosen := content.get("score")) is not None:
        with about("score"):
            # Without any truth, `score` only tells `solve` what to estimate.
            known = [*table, *formulas, *laws] or list(model.quantities)
            columns = (model.layouts.get(str(k), {"": k}).values() for k in names(chosen))
            scored = [member(k, known, "in `exact` or `reference`") for own in columns for k in own]
            scored = [name for name in scored if name in table or name in formulas]
    elif is_table and (unscored := [name for name in model.own_fields if name not in scored]):
        print(
            f"The reference has no values of {', '.join(unscored)}, so the error covers only "
            f"{', '.join(scored)}. If it has them under other names, add "
            f"`columns: {{{unscored[0]}: TITLE}}`.",
            file=sys.stderr,
        )
    values = {}
    for name in scored:
        found = table[name] if name in table else _closed_form(name, formulas[name], points, model)
        values[name] = np.where(np.isfinite(found) & holds(name, points, model), found, np.nan)
        if np.isnan(values[name]).all():
            raise InputError(
                f"'{name}' has no true value at any scoring point where it is solved for. Give "
                "some in a `reference` table, or leave it out of `score`."
            )
    return Truth(points, values, formulas, table, accuracy, laws)


def _reference(
    typed: object, files: TableFiles, model: Model
) -> tuple[Points, Points, float | None]:
    """Return the points to score on, a table's or solver's values there, and their accuracy."""
    if typed is None:
        return _even_points(model), {}, None
    if "solver" not in (entry := table_entry(typed)):
        check_keys(entry, (*TABLE_KEYS, "accuracy"))
        stated = read(entry, {"accuracy": Setting(POSITIVE)}).get("accuracy")
        return *read_columns(entry, files, model.domain, model.jets, model.quantities), stated
    from pinnsweep.scoring.references import solve

    check_keys(entry, ["solver"])
    axes, fields, accuracy = solve(entry["solver"], model)
    return mesh(axes), {name: values.ravel() for name, values in fields.items()}, accuracy


def _closed_form(name: str, formula: Expr, points: Points, model: Model) -> np.ndarray:
    """Evaluate `exact`, which may be singular on the boundary, as x*log(x) is, but not inside."""
    inside = model.interior.survey
    with about(f"exact.{name}"):
        require_finite(formula, select(inside, holds(name, inside, model)), model.domain)
    return evaluate(formula, points)


def _even_points(model: Model) -> Points:
    domain = model.domain
    if domain.region or len(domain.names) not in GRID:
        return model.interior.draw(sobol, (1, 0), range(1), SCATTERED)
    axes = np.linspace(domain.low, domain.high, GRID[len(domain.names)]).T
    return mesh(dict(zip(domain.names, axes, strict=True)))


def mesh(axes: Mapping[str, np.ndarray]) -> Points:
    grids = np.meshgrid(*axes.values(), indexing="ij")
    return {name: grid.ravel() for name, grid in zip(axes, grids, strict=True)}
