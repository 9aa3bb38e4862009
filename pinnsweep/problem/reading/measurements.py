"""Entries of `data` and `reference`: which columns they hold, and the rules that data make."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sympy import Expr

from pinnsweep.formulas.calculus import Jets
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tape import Points, count, select
from pinnsweep.formulas.tokens import spelling
from pinnsweep.geometry.domain import Domain
from pinnsweep.problem.likelihoods import (
    LIKELIHOODS,
    Gaussian,
    KnownNoise,
    LearnedNoise,
    measured,
    stated_error,
)
from pinnsweep.problem.model import Rows, Rule
from pinnsweep.problem.outline import check_keys
from pinnsweep.problem.reading.components import columns_of
from pinnsweep.problem.reading.entries import read_number
from pinnsweep.problem.reading.error_bars import noise_columns, read_errors
from pinnsweep.problem.reading.files import TABLE_KEYS, TableFiles, column_titles
from pinnsweep.support.errors import InputError, about, suggest

SLACK = 1e-3  # of a half-width: how far outside the box a rounded coordinate may lie

Reader = Callable[..., tuple[Points, Points]]  # takes the arguments of `read_columns`


def read_columns(
    entry: Mapping[str, Any],
    files: TableFiles,
    domain: Domain,
    jets: Jets,
    quantities: Mapping[str, Expr],
    further: Sequence[str] = (),
) -> tuple[Points, Points]:
    """Return a table's coordinates, and its quantities and `further` columns with NaN for gaps."""
    titles = column_titles(entry.get("columns") or {}, [*domain.names, *quantities, *further])
    reads = {k: [domain.names[i] for i in jets.axes(v)] for k, v in quantities.items()}
    required = [x for x in domain.names if all(x in read for read in reads.values())]
    path = files.path(entry)
    columns = files.read(entry, required, list(titles))
    values = {name: v for name, v in columns.items() if name in reads and not np.isnan(v).all()}
    needed = [
        *map(spelling, entry.get("columns") or ()),
        *(x for name in values for x in reads[name]),
    ]
    for name in needed if values else quantities:
        if name not in columns or (name in domain.names and np.isnan(columns[name]).any()):
            raise InputError(
                f"{path} has no full column '{titles.get(name, name)}'. Add it, or give its name "
                "under `columns`."
            )
    if not values:
        raise InputError(f"{path} has no measurements. Fill in {' or '.join(quantities)}.")
    points = {}
    for name, centre in zip(domain.names, domain.centre, strict=True):
        points[name] = np.nan_to_num(columns.get(name, np.full(count(values), np.nan)), nan=centre)
    outside = (abs(domain.array(points) - domain.centre) > (1 + SLACK) * domain.half).any(axis=1)
    if outside.any():
        raise InputError(
            f"{outside.sum()} of the {len(outside)} rows of {path} lie outside the domain, the "
            f"first at {domain.spell(points, int(outside.argmax()))}. Check the units, or widen "
            "the domain."
        )
    return points, values | {name: columns[name] for name in further if name in columns}


def data_rules(
    name: str,
    entry: Mapping[str, Any],
    files: TableFiles,
    domain: Domain,
    scope: Scope,
    noises: Sequence[str],
    read: Reader,
) -> Iterator[Rule]:
    """Return one rule for each measured column. Columns filled in the same rows share points."""
    check_keys(entry, (*TABLE_KEYS, "likelihood", "noise", "error", "holdout"))
    quantities = {k: v for k, v in columns_of(scope)[0].items() if k not in noises}
    further = [k for k in noise_columns(entry) if k not in (*domain.names, *quantities)]
    points, values = read(entry, files, domain, scope.jets, quantities, further)
    others = {title: values.pop(title) for title in further if title in values}
    errors = read_errors(entry, values, others, scope)
    held = _holdout(entry.get("holdout") or 0, count(points), scope)
    together: dict[bytes, list[str]] = {}
    for quantity, column in values.items():
        together.setdefault(np.isnan(column).tobytes(), []).append(quantity)
    for members in together.values():
        filled = ~np.isnan(values[members[0]])
        if not (filled & ~held).any():
            raise InputError(f"every row of '{members[0]}' is held out. Lower `holdout`.")
        table = points | {measured(quantity).name: values[quantity] for quantity in members}
        table |= {stated_error(k).name: errors[k] for k in members if k in errors}
        kept = select(table, filled & held) if (filled & held).any() else None
        rows = Rows(select(table, filled & ~held), kept)
        for quantity in members:
            likelihood = _likelihood(entry, quantity, values[quantity][filled])
            if quantity in errors:
                judged = (kept or rows.training)[stated_error(quantity).name]
                likelihood = KnownNoise(quantity, typical=float(np.exp(np.log(judged).mean())))
            elif isinstance(likelihood, LearnedNoise):
                likelihood = replace(likelihood, hides_column=likelihood.linked in others)
            if likelihood.classifies and scope.kinds.get(quantity) != "field":
                raise InputError(f"'{quantity}' holds classes, so it must be listed in `fields`.")
            yield Rule(
                name if len(values) == 1 else f"{name}.{quantity}",
                "data",
                name,
                f"{quantity} from {entry['file']}",
                quantities[quantity] - measured(quantity),
                rows,
                likelihood=likelihood,
            )


def _holdout(share: object, rows: int, scope: Scope) -> np.ndarray:
    """Choose the held-out rows. They are the same for every seed, so runs share one test set."""
    with about("holdout"):
        if not 0 <= (fraction := read_number(share, scope)) < 1:
            raise InputError(
                f"it is {fraction:g}, but is a share of the rows. Use one such as 0.2."
            )
    held = max(round(fraction * rows), fraction > 0)
    return np.random.default_rng(0).permutation(rows) < held


def _likelihood(entry: Mapping[str, Any], quantity: str, values: np.ndarray) -> Gaussian:
    name = str(entry.get("likelihood") or "gaussian").lower()
    if name not in LIKELIHOODS:
        raise InputError(
            f"there is no likelihood '{name}'. {suggest(name, LIKELIHOODS)} To learn the noise of "
            "a gaussian one, add 'noise: sigma'."
        )
    if entry.get("noise") is None:
        return LIKELIHOODS[name](quantity, values)
    if name != "gaussian":
        raise InputError(f"`noise` belongs to the gaussian likelihood, not to {name}. Remove it.")
    return LearnedNoise(quantity, spelling(entry["noise"]))
