"""The key `unknowns`: constants and functions, and the fields that count as unknown functions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tokens import spelling
from pinnsweep.problem.model import Model, Rule, Unknown
from pinnsweep.problem.outline import check_keys, names
from pinnsweep.problem.reading.entries import member, read_number, read_positive
from pinnsweep.problem.series import WAVES, UnknownFunction
from pinnsweep.support.errors import InputError, about

Content = Mapping[str, Any]


def is_function(entry: object) -> bool:
    return isinstance(entry, Mapping) and "of" in entry


def declare_functions(entries: Content, scope: Scope) -> None:
    """Declare each unknown function as a field, which reads the axes that its arguments do."""
    reads = {x: (axis,) for axis, x in enumerate(scope.coordinates)} | scope.jets.reads
    for typed, entry in entries.items():
        if is_function(entry):
            with about(f"unknowns.{typed}"):
                of = [member(x, reads, "a coordinate or a field") for x in _arguments(entry)]
                name = scope.declare(typed, "field")
                scope.values[name] = scope.jets.add(name, sorted({i for x in of for i in reads[x]}))


def _arguments(entry: Content) -> tuple[str, ...]:
    of = tuple(spelling(str(x)) for x in names(entry["of"])) if entry["of"] else ()
    if len(set(of)) != len(of) or len(of) not in WAVES:
        raise InputError(
            "`of` takes one or two different coordinates or fields, as in {of: [x, y]}. Leave it "
            "out for a constant, and list a function of more coordinates under `fields`."
        )
    return of


def read_constants(entries: Content, scope: Scope) -> dict[str, Unknown]:
    unknowns = {}
    for name, value in entries.items():
        if not is_function(value):
            with about(f"unknowns.{name}"):
                entry = value if isinstance(value, Mapping) else {"start": value}
                start, scale, positive = _options(entry, scope)
                if start is None:
                    raise InputError("write it as in {start: 0.5, scale: 10, positive: true}.")
                unknowns[spelling(name)] = Unknown(start, scale, positive)
    return unknowns


def read_functions(entries: Content, scope: Scope) -> dict[str, UnknownFunction]:
    functions = {}
    for name, entry in entries.items():
        if is_function(entry):
            with about(f"unknowns.{name}"):
                functions[spelling(name)] = UnknownFunction(
                    _arguments(entry), *_options(entry, scope)
                )
    return functions


def _options(entry: Content, scope: Scope) -> tuple[float | None, float | None, bool]:
    """Return an unknown's `start`, its `scale` and whether it is `positive`."""
    check_keys(entry, (*Unknown._fields, "of"))
    if not isinstance(positive := entry.get("positive", False), bool):
        raise InputError("write it as in {start: 0.5, scale: 10, positive: true}.")
    start = None if entry.get("start") is None else read_number(entry["start"], scope)
    if positive and start is not None and start <= 0:
        raise InputError(f"it is positive, but starts at {start:g}. Start it above zero.")
    with about("scale"):
        scale = None if entry.get("scale") is None else read_positive(entry["scale"], scope)
    return start, scale, positive


def with_functions(model: Model) -> Model:
    """Check the unknown functions, and count any field without an equation as one of them."""
    is_least_squares = all(rule.likelihood.squared for rule in model.rules)
    for name in model.functions:
        with about(f"unknowns.{name}"):
            if not is_least_squares:
                raise InputError(
                    "its prior needs a sum of squares, which classes and `noise` are not. Use "
                    "`error` for noise, or list it under `fields`."
                )
            if name in model.ansatz:
                raise InputError("an unknown function takes no ansatz. Use `positive` or `define`.")
    if not is_least_squares or all(rule.kind != "data" for rule in model.rules):
        return model
    implied = {
        field: UnknownFunction(tuple(model.domain.names[i] for i in model.jets.reads[field]))
        for field in _without_equation(model)
    }
    return replace(model, functions=model.functions | implied)


def _without_equation(model: Model) -> list[str]:
    """Return the fields that are left over when each equation is matched to one field.

    The matching prefers the field with the highest derivative, and then one that is measured.
    """
    fields = [field for field in model.own_fields if field not in model.functions]
    stated = [rule for rule in model.rules if rule.governs and rule.kind != "data"]
    equations = [rule for rule in stated if rule.volume]
    if not 0 < len(equations) < len(fields):
        return []
    from scipy.optimize import linear_sum_assignment

    data = (rule for rule in model.rules if rule.kind == "data")
    measured = {field for rule in data for field in model.jets.fields(rule.residual)}
    claims = np.zeros((len(equations), len(fields)))
    for row, rule in zip(claims, equations, strict=True):
        for field, orders in model.jets.used(rule.residual).values():
            if field in fields:
                claim = 1 + sum(orders) + (field in measured) / 2
                row[fields.index(field)] = max(row[fields.index(field)], claim)
    owners = linear_sum_assignment(claims, maximize=True)[1]
    arguments = {name for function in model.functions.values() for name in function.of}
    return [
        field
        for i, field in enumerate(fields)
        if i not in owners and claims[:, i].any() and len(model.jets.reads[field]) in WAVES
        if field not in measured | model.ansatz.keys() | arguments
        if not any(_covers(rule, field, model) for rule in stated if rule not in equations)
    ]


def _covers(condition: Rule, field: str, model: Model) -> bool:
    """Return whether a condition may be the field's own equation, as at a moving front."""
    fixed = dict(condition.where.at).keys() or model.domain.space
    is_everywhere = set(fixed).isdisjoint(model.jets.reads[field])
    return is_everywhere and field in model.jets.fields(condition.residual)
