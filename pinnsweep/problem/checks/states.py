"""Values for the fields and unknowns at which a check tries a formula."""

import numpy as np
from sympy import Expr

from pinnsweep.formulas.tape import Points, count
from pinnsweep.problem.model import Model
from pinnsweep.problem.scales.measure import Scales


def generic_state(formula: Expr, points: Points, model: Model, scales: Scales) -> Points:
    """Return the points with random fields and unknowns of typical size, so nothing cancels."""
    rng, rows, state = np.random.default_rng(0), count(points), dict(points)
    for symbol, (field, orders) in model.jets.used(formula).items():
        size = scales.sizes[field] / np.prod(model.domain.half**orders)
        rest = 0 if any(orders) else scales.offsets.get(field, 0)
        state[symbol.name] = rest + size * rng.uniform(0.1, 1, rows)
    for name, unknown in model.unknowns.items():
        state[name] = unknown.start + scales.sizes[name] * rng.uniform(0.01, 0.1, rows)
    return state
