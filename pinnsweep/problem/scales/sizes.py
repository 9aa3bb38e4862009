"""Estimates each field's size, first from rules with that field alone, then from coupled ones.

Sizes propagate through the coupled rules only once. A second pass would multiply them by the gain
of every feedback loop.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from pinnsweep.problem.model import Model
from pinnsweep.problem.scales.gauge import Gauge, Sizes

DOUBT = 10  # an indirect estimate overrules a direct one only by what it exceeds this factor


def find_sizes(model: Model, gauges: Sequence[Gauge], given: Sizes) -> dict[str, float]:
    """Return the size of every field and unknown."""
    free = [name for name in (*model.fields, *model.unknowns) if name not in given]
    direct = _nonzero({name: _forced(name, gauges, given) for name in free})
    sizes = {**given, **direct}
    joint = [gauge for gauge in gauges if len(gauge.fields) > 1]
    reactions: set[str] = set()  # such as a pressure, which follows the others and drives none
    while missing := [name for name in free if name not in sizes]:
        if not (found := _nonzero({name: _driven(name, joint, sizes) for name in missing})):
            found = _nonzero({name: _needed(name, gauges, sizes) for name in missing})
            reactions |= found.keys()
        sizes |= found or {missing[0]: abs(gauges[0].offsets.get(missing[0], 0)) or 1.0}
    for name in free:
        if name not in direct:
            sizes[name] = min(sizes[name], _allowed(name, joint, sizes))
    for name in direct:
        unshared = [g for g in joint if not (g.owners > {name} or g.fields & reactions)]
        sizes[name] = max(sizes[name], _driven(name, unshared, sizes) / DOUBT)
    return sizes


def _forced(name: str, gauges: Sequence[Gauge], given: Sizes) -> float:
    """Return the size implied by forcing, preferring data to equations with guessed constants."""
    measured = any(gauge.rule.kind == "data" and name in gauge.fields for gauge in gauges)
    estimates = (
        gauge.size_to_balance(name, given) / DOUBT ** (measured and gauge.rule.kind == "equation")
        for gauge in gauges
        if gauge.fields == {name}
    )
    return max(estimates, default=0.0)


def _driven(name: str, joint: Sequence[Gauge], sizes: Sizes) -> float:
    """Return the size to which other fields drive this one, in the rules solved for it.

    If it would act back on them long before that, they oscillate or level off together, and the
    geometric mean of the two sizes is nearer: exactly so for a harmonic oscillator.
    """
    estimates = [0.0]
    for gauge in (gauge for gauge in joint if name in gauge.owners):
        size, drivers = gauge.size_to_balance(name, sizes), gauge.fields - {name}
        assumed = {**{other: abs(gauge.offsets.get(other, 0)) for other in drivers}, **sizes}
        felt = (
            back.solve(name, assumed, back.response(other, assumed))
            for back in joint
            if back.rule.kind == "equation" and name in back.fields - back.owners
            for other in back.owners & drivers
        )
        estimates.append((size * min([size, *filter(None, felt)])) ** 0.5)
    return max(estimates)


def _needed(name: str, gauges: Sequence[Gauge], sizes: Sizes) -> float:
    """Return the size of what has no equation of its own, such as a pressure or coefficient."""
    holding = (g for g in gauges if any(slope.field == name for slope in g.slopes.values()))
    return max((gauge.size_to_balance(name, sizes) for gauge in holding), default=0.0)


def _allowed(name: str, joint: Sequence[Gauge], sizes: Sizes) -> float:
    """Return the size that constraints allow, as u_x + v_y = 0 bounds v by the size of u."""
    shared = (gauge for gauge in joint if gauge.rule.kind == "equation" and gauge.owners > {name})
    return min(filter(None, (g.size_to_balance(name, sizes) for g in shared)), default=np.inf)


def _nonzero(sizes: Mapping[str, float]) -> dict[str, float]:
    return {name: size for name, size in sizes.items() if size}
