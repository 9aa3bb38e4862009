"""Estimates each field's size, first from rules with that field alone, then from coupled ones.

Sizes propagate through the coupled rules only once. A second pass would multiply them by the gain
of every feedback loop.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from pinnsweep.problem.model import Model
from pinnsweep.problem.scales.scaler import RuleScaler, Sizes

INDIRECT_FACTOR = 10  # an indirect estimate is divided by this before it competes with a direct one


def find_sizes(model: Model, scalers: Sequence[RuleScaler], given: Sizes) -> dict[str, float]:
    """Return the size of every field and unknown."""
    free = [name for name in (*model.fields, *model.unknowns) if name not in given]
    direct = _nonzero({name: _forced(name, scalers, given) for name in free})
    sizes = {**given, **direct}
    joint = [scaler for scaler in scalers if len(scaler.fields) > 1]
    reactions: set[str] = set()  # such as a pressure, which follows the others and drives none
    while missing := [name for name in free if name not in sizes]:
        if not (found := _nonzero({name: _driven(name, joint, sizes) for name in missing})):
            found = _nonzero({name: _needed(name, scalers, sizes) for name in missing})
            reactions |= found.keys()
        sizes |= found or {missing[0]: abs(scalers[0].offsets.get(missing[0], 0)) or 1.0}
    for name in free:
        if name not in direct:
            sizes[name] = min(sizes[name], _allowed(name, joint, sizes))
    for name in direct:
        unshared = [g for g in joint if not (g.leading > {name} or g.fields & reactions)]
        sizes[name] = max(sizes[name], _driven(name, unshared, sizes) / INDIRECT_FACTOR)
    return sizes


def _forced(name: str, scalers: Sequence[RuleScaler], given: Sizes) -> float:
    """Return the size implied by forcing, preferring data to equations with guessed constants."""
    measured = any(scaler.rule.kind == "data" and name in scaler.fields for scaler in scalers)
    estimates = (
        scaler.size_to_balance(name, given)
        / INDIRECT_FACTOR ** (measured and scaler.rule.kind == "equation")
        for scaler in scalers
        if scaler.fields == {name}
    )
    return max(estimates, default=0.0)


def _driven(name: str, joint: Sequence[RuleScaler], sizes: Sizes) -> float:
    """Return the size to which other fields drive this one, in the rules that it leads.

    If it would feed back on them at a smaller size, they oscillate or level off together. The
    geometric mean of the two sizes is then used, which is exact for a harmonic oscillator.
    """
    estimates = [0.0]
    for scaler in (scaler for scaler in joint if name in scaler.leading):
        size, drivers = scaler.size_to_balance(name, sizes), scaler.fields - {name}
        assumed = {**{other: abs(scaler.offsets.get(other, 0)) for other in drivers}, **sizes}
        felt = (
            back.solve(name, assumed, back.response(other, assumed))
            for back in joint
            if back.rule.kind == "equation" and name in back.fields - back.leading
            for other in back.leading & drivers
        )
        estimates.append((size * min([size, *filter(None, felt)])) ** 0.5)
    return max(estimates)


def _needed(name: str, scalers: Sequence[RuleScaler], sizes: Sizes) -> float:
    """Return the size of what has no equation of its own, such as a pressure or coefficient."""
    holding = (g for g in scalers if any(slope.field == name for slope in g.slopes.values()))
    return max((scaler.size_to_balance(name, sizes) for scaler in holding), default=0.0)


def _allowed(name: str, joint: Sequence[RuleScaler], sizes: Sizes) -> float:
    """Return the size that constraints allow, as u_x + v_y = 0 bounds v by the size of u."""
    shared = (
        scaler for scaler in joint if scaler.rule.kind == "equation" and scaler.leading > {name}
    )
    return min(filter(None, (g.size_to_balance(name, sizes) for g in shared)), default=np.inf)


def _nonzero(sizes: Mapping[str, float]) -> dict[str, float]:
    return {name: size for name, size in sizes.items() if size}
