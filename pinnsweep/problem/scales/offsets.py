"""Where each field is centred, so that 300 to 310 kelvin trains as 0 to 1 does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sympy import Symbol

from pinnsweep.problem.model import Model
from pinnsweep.problem.scales.gauge import Gauge


def find_offsets(model: Model, gauges: Sequence[Gauge]) -> dict[str, float]:
    """Return the midpoint of each field's known values.

    A field that has none takes those at which it rests beside the others: by a condition, as
    where two walls touch, or else by an equation, as where one heats the other.
    """
    known = {field: _known_values(field, gauges) for field in model.fields}
    offsets = {
        field: _middle(values)
        for field, values in known.items()
        if values.size and (np.ptp(values) or not _swings_about_zero(field, model, gauges))
    }
    missing = [field for field in model.own_fields if not known[field].size]
    while found := _joined(missing, gauges, offsets):
        offsets |= found
        missing = [field for field in missing if field not in found]
    return offsets


def _known_values(field: str, gauges: Sequence[Gauge]) -> np.ndarray:
    """Return the values that rules state, or else those that Robin conditions pull towards."""
    alone = [gauge for gauge in gauges if gauge.fields == {field}]
    values = _resting(field, [gauge for gauge in alone if len(gauge.slopes) == 1])
    conditions = [gauge for gauge in alone if gauge.rule.kind == "condition"]
    return values if values.size else _resting(field, conditions)


def _joined(
    missing: Sequence[str], gauges: Sequence[Gauge], offsets: dict[str, float]
) -> dict[str, float]:
    """Return offsets from the rules in which only one of the missing fields has its value."""
    for kind in ("condition", "equation"):
        found = {}
        for field in missing:
            rules = [
                replace(gauge, offsets={**gauge.offsets, **offsets})
                for gauge in gauges
                if gauge.rule.kind == kind
                and [name for name in missing if Symbol(name) in gauge.slopes] == [field]
                and gauge.is_linear_in(field)
            ]
            values = _resting(field, rules)
            if values.size and np.ptp(values) <= abs(np.median(values)):  # a level, not a source
                found[field] = float(np.median(values))
        if found:
            return found
    return {}


def _resting(field: str, gauges: Sequence[Gauge]) -> np.ndarray:
    return np.concatenate([np.empty(0), *(gauge.resting_values(field) for gauge in gauges)])


def _middle(values: np.ndarray) -> float:
    return float(values.min() + values.max()) / 2


def _swings_about_zero(field: str, model: Model, gauges: Sequence[Gauge]) -> bool:
    """Return whether the field oscillates about zero, which is then its best offset."""
    equations = [g for g in gauges if g.rule.kind == "equation" and Symbol(field) in g.slopes]
    at_rest = bool(equations) and all(map(Gauge.rests_at_zero, equations))
    return model.domain.names == ("t",) and at_rest
