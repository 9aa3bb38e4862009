"""The keys `scaling` and `loss_weights`, by which a user overrules the automatic balance."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tokens import spelling
from pinnsweep.problem.model import Model
from pinnsweep.problem.outline import check_keys
from pinnsweep.problem.reading.entries import read_number, read_positive
from pinnsweep.problem.scales.measure import Scales, measure, unscaled
from pinnsweep.support.errors import InputError, about, suggest


def choose_scales(scaling: object, model: Model, scope: Scope, automatic: Scales) -> Scales:
    if scaling in (None, "auto"):
        return automatic
    if scaling == "none":
        return unscaled(model, automatic)
    if not isinstance(scaling, Mapping):
        raise InputError(
            f"scaling: it is {scaling!r}. Use auto, none, or sizes by name, as in {{u: 300}}."
        )
    inputs, sizes, offsets, terms = (dict[str, float]() for _ in range(4))
    hidden = {*model.linked, *model.auxiliary}
    sized = [name for name in (*model.own_fields, *model.unknowns) if name not in hidden]
    for typed, value in _by_column(scaling, model).items():
        with about(f"scaling.{typed}"):
            name = spelling(typed)
            if name in model.domain.names:
                inputs[name] = read_positive(value, scope)
            elif name in sized:
                entry = value if isinstance(value, Mapping) else {"size": value}
                check_keys(entry, ("size", "offset") if name in model.own_fields else ("size",))
                if "size" in entry:
                    sizes[name] = read_positive(entry["size"], scope)
                if name in model.own_fields:
                    offsets[name] = read_number(entry.get("offset", 0), scope)
            else:
                named = _terms_named(typed, model, [*model.domain.names, *sized])
                terms |= dict.fromkeys(named, read_positive(value, scope))
    scales = measure(model, sizes, offsets) if sizes or offsets else automatic
    return replace(scales, inputs=scales.inputs | inputs, terms=scales.terms | terms)


def _by_column(scaling: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """Return the entries, with that of a vector or a complex field given to each component."""
    return {
        column: value
        for typed, value in scaling.items()
        for column in model.layouts.get(spelling(typed), {"": typed}).values()
    }


def choose_weights(entries: Mapping[str, Any], model: Model, scope: Scope) -> dict[str, float]:
    weights = {rule.name: 1.0 for rule in model.rules}
    for name in sorted(entries, key=len):  # a table's weight, then that of one of its columns
        with about(f"loss_weights.{name}"):
            if (weight := read_number(entries[name], scope)) < 0:
                raise InputError(f"it is {weight:g}, but cannot be negative. Use 0 or more.")
            weights |= dict.fromkeys(_terms_named(name, model, []), weight)
    if not any(weights.values()):
        raise InputError("loss_weights: all are 0, so nothing would be trained. Raise one.")
    return weights


def _terms_named(name: str, model: Model, other_choices: list[str]) -> list[str]:
    if named := [
        rule.name
        for rule in model.rules
        if f"{rule.name}.".startswith(f"{name}.") or name == rule.entry
    ]:
        return named
    choices = [*other_choices, *(rule.name for rule in model.rules)]
    raise InputError(f"no term of the loss has this name. {suggest(name, choices)}")
