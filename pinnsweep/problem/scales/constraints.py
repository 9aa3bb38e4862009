"""Scales for inequalities and integrals, which follow from the sizes of the fields."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sympy import Symbol

from pinnsweep.formulas.calculus import partial
from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem.model import Model, Rule
from pinnsweep.problem.scales.scaler import RuleScaler, Sizes


def auxiliary_sizes(model: Model, rest: Sizes, sizes: Sizes, given: Sizes) -> dict[str, float]:
    """Return the sizes, with each integral's taken from its integrand's. Inner ones come first."""
    found = dict(sizes)
    for name, (_, integrand, extent, _) in model.auxiliary.items():
        scaler = RuleScaler(
            Rule(name, "equation", name, "", integrand, model.interior), model, rest
        )
        size = extent * np.nanmean(abs(evaluate(integrand, scaler.state(found))))
        if name not in given and 0 < size < np.inf:
            found[name] = float(size)
    return found


def inequality_scales(model: Model, rest: Sizes, sizes: Sizes) -> dict[str, float]:
    """Return how much each inequality changes with its fields, however far off its bound is."""
    scales: dict[str, float] = {}
    for scaler in _margins(model, rest):
        responses = (scaler.response(field, sizes) for field, _ in scaler.slopes.values())
        size = max((size for size in responses if 0 < size < np.inf), default=1.0)
        scales[scaler.rule.name] = max(size, scales.get(scaler.rule.name, 0))
    return scales


def feasible_offsets(model: Model, rest: Sizes, sizes: Sizes) -> dict[str, float]:
    """Return an offset inside its bounds for each field that would start on or past one.

    A field that starts on the wrong side of `u >= 0` may settle on the mirror image of a solution.
    """
    bounds: dict[str, list[float]] = {}
    for scaler in _margins(model, rest):
        if scaler.rule.volume and len(scaler.slopes) == len(scaler.fields) == 1:
            (field,) = scaler.fields
            slope = partial(scaler.rule.residual, Symbol(field))
            if slope.is_Number and (values := scaler.resting_values(field)).size:
                ends, side = bounds.setdefault(field, [-np.inf, np.inf]), int(float(slope) < 0)
                ends[side] = (max, min)[side](ends[side], float(values.mean()))
    offsets = {}
    for field, (low, high) in bounds.items():
        if low < high and not low < rest.get(field, 0) < high:
            step = min(sizes[field], (high - low) / 2)
            offsets[field] = low + step if rest.get(field, 0) <= low else high - step
    return offsets


def _margins(model: Model, rest: Sizes) -> Iterator[RuleScaler]:
    for rule in model.rules:
        yield from (
            RuleScaler(replace(rule, residual=margin), model, rest) for margin in rule.margins
        )
