"""Where each field is centred, so that 300 to 310 kelvin trains as 0 to 1 does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sympy import Symbol

from pinnsweep.problem.model import Model
from pinnsweep.problem.scales.scaler import RuleScaler


def find_offsets(model: Model, scalers: Sequence[RuleScaler]) -> dict[str, float]:
    """Return the midpoint of each field's known values.

    A field with none takes its equilibrium value, given the offsets of the others. That comes from
    a condition, as where two walls touch, or else from an equation, as where one field heats
    another.
    """
    known = {field: _known_values(field, scalers) for field in model.fields}
    offsets = {
        field: _middle(values)
        for field, values in known.items()
        if values.size and (np.ptp(values) or not _oscillates_about_zero(field, model, scalers))
    }
    missing = [field for field in model.own_fields if not known[field].size]
    while found := _joined(missing, scalers, offsets):
        offsets |= found
        missing = [field for field in missing if field not in found]
    return offsets


def _known_values(field: str, scalers: Sequence[RuleScaler]) -> np.ndarray:
    """Return the values that rules state, or else those that Robin conditions pull towards."""
    alone = [scaler for scaler in scalers if scaler.fields == {field}]
    values = _resting(field, [scaler for scaler in alone if len(scaler.slopes) == 1])
    conditions = [scaler for scaler in alone if scaler.rule.kind == "condition"]
    return values if values.size else _resting(field, conditions)


def _joined(
    missing: Sequence[str], scalers: Sequence[RuleScaler], offsets: dict[str, float]
) -> dict[str, float]:
    """Return offsets from the rules that have the undifferentiated value of one missing field."""
    for kind in ("condition", "equation"):
        found = {}
        for field in missing:
            rules = [
                replace(scaler, offsets={**scaler.offsets, **offsets})
                for scaler in scalers
                if scaler.rule.kind == kind
                and [name for name in missing if Symbol(name) in scaler.slopes] == [field]
                and scaler.is_linear_in(field)
            ]
            values = _resting(field, rules)
            if values.size and np.ptp(values) <= abs(np.median(values)):  # a level varies little
                found[field] = float(np.median(values))
        if found:
            return found
    return {}


def _resting(field: str, scalers: Sequence[RuleScaler]) -> np.ndarray:
    return np.concatenate([np.empty(0), *(scaler.resting_values(field) for scaler in scalers)])


def _middle(values: np.ndarray) -> float:
    return float(values.min() + values.max()) / 2


def _oscillates_about_zero(field: str, model: Model, scalers: Sequence[RuleScaler]) -> bool:
    """Return whether the field oscillates about zero, which is then its best offset."""
    equations = [g for g in scalers if g.rule.kind == "equation" and Symbol(field) in g.slopes]
    at_rest = bool(equations) and all(map(RuleScaler.rests_at_zero, equations))
    return model.domain.names == ("t",) and at_rest
