"""How far a field must move before its equations stop being nearly linear in it."""

import numpy as np

from pinnsweep.formulas.calculus import partial
from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem.model import Model
from pinnsweep.problem.scales.measure import Scales
from pinnsweep.problem.scales.scaler import RuleScaler

SHIFTS = 2 ** np.arange(-2, 24, 0.25)  # in a field's sizes


def nonlinear_sizes(model: Model, scales: Scales) -> dict[str, float]:
    """Return how far each field must move to change an equation's Jacobian by half its size.

    A field that enters linearly, or has an ansatz, is left out.
    """
    model = model.joined
    rest = scales.offsets | model.starts
    sizes: dict[str, float] = {}
    for rule in (rule for rule in model.rules if rule.governs):
        scaler = RuleScaler(rule, model, rest)
        state = {key: values[:64] for key, values in scaler.state({}).items()}
        slopes = [
            partial(rule.residual, symbol) * scales.sizes[name] / np.prod(model.domain.half**orders)
            for symbol, (name, orders) in scaler.slopes.items()
        ]
        for field in scaler.fields & state.keys() & set(model.own_fields) - model.ansatz.keys():
            with np.errstate(all="ignore"):
                usual = np.array([evaluate(slope, state) for slope in slopes])
                for shift in SHIFTS * scales.sizes[field]:
                    moved = state | {field: state[field] + shift}
                    change = np.array([evaluate(slope, moved) for slope in slopes]) - usual
                    if abs(change).mean(axis=1).max() > abs(usual).mean(axis=1).max() / 2:
                        sizes[field] = min(float(shift), sizes.get(field, np.inf))
                        break
    return dict(sorted(sizes.items()))
