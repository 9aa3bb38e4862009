"""Where each field is centred, so that 300 to 310 kelvin trains as 0 to 1 does."""

from collections.abc import Sequence

import numpy as np
from sympy import Symbol

from pinnsweep.problem.model import Model
from pinnsweep.problem.scales.gauge import Gauge


def find_offsets(model: Model, gauges: Sequence[Gauge]) -> dict[str, float]:
    """Return the midpoint of each field's known values."""
    offsets = {}
    for field in model.fields:
        values = _known_values(field, gauges)
        if values.size and (np.ptp(values) or not _swings_about_zero(field, model, gauges)):
            offsets[field] = float(values.min() + values.max()) / 2
    return offsets


def _known_values(field: str, gauges: Sequence[Gauge]) -> np.ndarray:
    """Return the values that rules state, or else those that Robin conditions pull towards."""
    alone = [gauge for gauge in gauges if gauge.fields == {field}]
    stated = [gauge for gauge in alone if len(gauge.slopes) == 1]
    for rules in (stated, [gauge for gauge in alone if gauge.rule.kind == "condition"]):
        values = np.concatenate([np.empty(0), *map(Gauge.resting_values, rules)])
        if values.size:
            break
    return values


def _swings_about_zero(field: str, model: Model, gauges: Sequence[Gauge]) -> bool:
    """Return whether the field oscillates about zero, which is then its best offset."""
    equations = [g for g in gauges if g.rule.kind == "equation" and Symbol(field) in g.slopes]
    at_rest = bool(equations) and all(map(Gauge.rests_at_zero, equations))
    return model.domain.names == ("t",) and at_rest
