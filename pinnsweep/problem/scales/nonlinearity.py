"""How far a field must move before its equations stop being nearly linear in it."""

import numpy as np

from pinnsweep.formulas.calculus import partial
from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem.model import Model
from pinnsweep.problem.scales.gauge import Gauge
from pinnsweep.problem.scales.measure import Scales

SHIFTS = 2 ** np.arange(-2, 24, 0.25)  # in a field's sizes


def nonlinear_sizes(model: Model, scales: Scales) -> dict[str, float]:
    """Return the least shift of each field that changes an equation's slopes by half the largest.

    A field that enters linearly, or has an ansatz, is left out.
    """
    model = model.joined
    rest = scales.offsets | {name: unknown.start for name, unknown in model.unknowns.items()}
    sizes: dict[str, float] = {}
    for rule in (rule for rule in model.rules if rule.governs):
        gauge = Gauge(rule, model, rest)
        state = {key: values[:64] for key, values in gauge.state({}).items()}
        slopes = [
            partial(rule.residual, symbol) * scales.sizes[name] / np.prod(model.domain.half**orders)
            for symbol, (name, orders) in gauge.slopes.items()
        ]
        for field in gauge.fields & state.keys() & set(model.own_fields) - model.ansatz.keys():
            with np.errstate(all="ignore"):
                usual = np.array([evaluate(slope, state) for slope in slopes])
                for shift in SHIFTS * scales.sizes[field]:
                    moved = state | {field: state[field] + shift}
                    change = np.array([evaluate(slope, moved) for slope in slopes]) - usual
                    if abs(change).mean(axis=1).max() > abs(usual).mean(axis=1).max() / 2:
                        sizes[field] = min(float(shift), sizes.get(field, np.inf))
                        break
    return dict(sorted(sizes.items()))
