"""Warns if `exact` or an ansatz is not periodic where the network is."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np
from sympy import Expr

from pinnsweep.formulas.calculus import split_jumps
from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem.model import Model
from pinnsweep.problem.scales.measure import Scales
from pinnsweep.support.errors import InputError

TOLERANCE = 1e-6  # of the field's size, or of the derivative's own if that is larger


def not_periodic(model: Model, scales: Scales) -> Iterator[str]:
    """Compare the two ends in every derivative that the equations need to be continuous."""
    for axis, key, field in product(model.domain.periodic, ("exact", "ansatz"), model.fields):
        if (formula := getattr(model, key).get(field)) is None:
            continue
        x = model.domain.names[axis]
        used = (model.jets.used(r.residual).values() for r in model.rules if r.kind == "equation")
        highest = max((n[axis] for each in used for name, n in each if name == field), default=0)
        # A first-order equation may transport a kink, but an ansatz would fix one at the ends, so
        # its slope must match too.
        orders = max(highest, 2 if key == "ansatz" and highest else 1)
        with suppress(InputError):  # a derivative too long to write out
            for order in range(orders):
                if order:
                    formula, _ = split_jumps(model.jets.differentiate(formula, axis))
                size = scales.sizes[field] / model.domain.half[axis] ** order
                if gap := _gap(formula, axis, size, model, scales):
                    name = f"{field}_{x * order}" if order else field
                    advice = "Make its derivatives match too." if order else "Check its period."
                    yield (
                        f"`{key}` does not satisfy 'periodic in {x}': {name} differs by {gap:.2g} "
                        f"between the ends. {advice}"
                    )
                    break


def _gap(formula: Expr, axis: int, size: float, model: Model, scales: Scales) -> float:
    """Return the largest difference between the two ends, or 0 if it is negligible."""
    domain, x = model.domain, model.domain.names[axis]
    usual = model.starts
    for symbol, (output, orders) in model.jets.used(formula).items():
        usual[symbol.name] = scales.sizes[output] / np.prod(domain.half**orders)
    state = model.interior.survey | {name: np.array(value) for name, value in usual.items()}
    ends = ({x: np.full_like(state[x], end[axis])} for end in (domain.low, domain.high))
    low, high = (evaluate(formula, state | end) for end in ends)
    with np.errstate(invalid="ignore"):
        gap = float(np.fmax.reduce(abs(high - low), initial=0))
    typical = np.fmax.reduce(abs(evaluate(formula, state) - low), initial=size)
    return gap if gap > TOLERANCE * min(typical, np.finfo(float).max) else 0.0
