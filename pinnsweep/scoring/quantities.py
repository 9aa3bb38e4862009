"""Scores a run's quantities against the true values that `exact` gives."""

from collections.abc import Mapping
from math import inf, isfinite
from typing import Any

from pinnsweep.formulas.complex_numbers import PARTS
from pinnsweep.formulas.tensors import components
from pinnsweep.formulas.tokens import spelling
from pinnsweep.problem.outline import section
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.reading.entries import read_value
from pinnsweep.quantities.fields import Fields
from pinnsweep.quantities.peaks import PRECISION
from pinnsweep.quantities.reading import measure, quantities_of
from pinnsweep.support.errors import InputError, about


def true_quantities(problem: Problem) -> dict[str, float]:
    """Return the true value of each quantity, or of each of its components, that has one."""
    found, scope, truths = quantities_of(problem), problem.scope, dict[str, float]()
    for typed, text in section(problem.content, "exact").items():
        if typed in section(problem.content, "quantities"):
            with about(problem.file), about(f"exact.{typed}"):
                name, value = spelling(typed), read_value(text, scope)
                own = [key for key in found if key.partition(".")[0] == name]
                is_split = any(key.endswith(PARTS) for key in own if key != name)
                parts = {name + k: v for k, v in components(value, scope.system.names, is_split)}
                if parts == {name: 0}:
                    parts = dict.fromkeys(own, 0)
                if not parts.keys() >= set(own):
                    raise InputError(f"it must give a value for each of {', '.join(own)}.")
                truths |= {key: float(parts[key]) for key in own}
    return truths


def quantity_scores(
    problem: Problem, fields: Fields, coarse: Mapping[str, float], estimates: Mapping[str, float]
) -> dict[str, Any]:
    """Return a run's quantities with their errors, by the names of the result's attributes.

    The `estimates` are errors of the `coarse` values, which come from coarser quadrature rules. The
    change to the finer rules is added to them, and so is the precision of the search for a peak.
    """
    values, peaks = measure(quantities_of(problem), fields)
    truths = true_quantities(problem)
    missed = {
        name: abs(values[name] - coarse[name]) + PRECISION * abs(values[name]) * (name in peaks)
        for name in estimates
    }
    return {
        "quantities": values,
        "peaks": peaks,
        "estimates": {
            name: estimate + missed[name] if isfinite(estimate) else inf
            for name, estimate in estimates.items()
        },
        "unknown_errors": {k: abs(values[k] - v) / (abs(v) or 1) for k, v in truths.items()},
    }
