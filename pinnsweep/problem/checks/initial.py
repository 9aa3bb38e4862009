"""Counts each field's initial conditions against the order of its time derivatives."""

from collections.abc import Iterator

import numpy as np

from pinnsweep.formulas.calculus import partial
from pinnsweep.formulas.tape import Points, count, evaluate
from pinnsweep.geometry.places import SURVEY
from pinnsweep.problem.checks.faces import NEAR, NEARER
from pinnsweep.problem.checks.states import generic_state
from pinnsweep.problem.checks.systems import constrains_integral, governing_equations, systems
from pinnsweep.problem.model import Model, Rule
from pinnsweep.problem.scales.measure import Scales

NOTICED = 0.02  # of the region: a smaller part may be left out to keep clear of a jump


def few_initial_conditions(model: Model, scales: Scales) -> Iterator[str]:
    time, jets = model.domain.time, model.jets
    if time is None or time in model.domain.periodic:
        return
    exempt = {*model.ansatz, *_determined_otherwise(model, scales)}
    # A first-order field may get its initial value from a condition on another, as v = x_t does.
    is_started = bool(model.ansatz) or any(
        rule.kind == "data" or time in dict(rule.where.at) for rule in model.rules
    )
    for field in (field for field in model.own_fields if field not in exempt):
        rules = [rule for rule in model.rules if field in jets.fields(rule.residual)]
        slopes = (s for r in rules if r.kind == "equation" for s in jets.used(r.residual).values())
        order = max((orders[time] for name, orders in slopes if name == field), default=0)
        stated = {_statement(rule, model) for rule in rules if _is_initial(rule, field, model)}
        given = len(stated)
        if any(rule.kind == "data" for rule in rules):
            continue
        if order > max(given, is_started):
            yield (
                f"{field} has a time derivative of order {order} but {given} initial "
                f"condition{'s' * (given != 1)}, so many solutions fit. Add one such as "
                f"'{field}{'_' * bool(given)}{'t' * given} = 0 at t = {model.domain.low[time]:g}'."
            )
        elif 0 < order <= given:
            yield from _gaps(field, rules, model, scales)


def _gaps(field: str, rules: list[Rule], model: Model, scales: Scales) -> Iterator[str]:
    """Warn if the field's initial conditions leave out a part of the region where it evolves."""
    domain, points = model.domain, model.interior.survey
    initial = [rule for rule in rules if _is_initial(rule, field, model)]
    if any(rule.where.on for rule in initial) or len({rule.where.at for rule in initial}) > 1:
        return
    time = dict(initial[0].where.at)[domain.names.index("t")]
    points = points | {"t": np.full(count(points), time)}
    given = sum(evaluate(rule.where.test, points) != 0 for rule in initial)
    bare = domain.inside(points) & (given < _time_orders(field, points, model, scales))
    if bare.mean() > NOTICED:
        axes = (domain.names[axis] for axis in model.jets.reads[field] if axis != domain.time)
        where = ", ".join(f"{x} = {points[x][bare.argmax()]:.3g}" for x in axes)
        yield (
            f"{field} lacks an initial condition on {bare.mean():.0%} of the region, as at "
            f"{where}, so many solutions fit. Give one there too, even if it is zero."
        )


def _time_orders(field: str, points: Points, model: Model, scales: Scales) -> np.ndarray:
    """Return the order of the field's highest time derivative at each point.

    It may differ from place to place, as between a conductor and the air around it.
    """
    found, time = np.zeros(count(points), int), model.domain.names.index("t")
    for rule, place in governing_equations(model).items():
        state = generic_state(rule.residual, points, model, scales)
        for symbol, (name, orders) in model.jets.used(rule.residual).items():
            if name == field and orders[time]:
                acts = evaluate(partial(rule.residual, symbol), state) != 0
                acts &= evaluate(place.test, points) != 0
                found = np.maximum(found, orders[time] * acts)
    return found


def _determined_otherwise(model: Model, scales: Scales) -> Iterator[str]:
    """Yield the fields of ordinary differential equations that need no initial values of their own.

    Their system has as many conditions as its order, on any of its fields and at any times. Or it
    is singular at the start, as the Lane-Emden equation is, or an integral is prescribed.
    """
    domain, time = model.domain, model.domain.names.index("t")
    if domain.space:
        return
    near, nearer = (
        model.interior.survey | {"t": np.full(SURVEY, domain.low[time] + step * domain.half[time])}
        for step in (NEAR, NEARER)
    )
    conditions = [rule for rule in model.rules if rule.governs and time in dict(rule.where.at)]
    for system in systems(list(governing_equations(model)), model):
        own = (r for r in conditions if model.jets.fields(r.residual) & set(system.fields))
        if (
            len({_statement(rule, model) for rule in own}) >= system.order(time)
            or system.degenerates([time], near, nearer, scales).all()
            or constrains_integral(model)
        ):
            yield from system.fields


def _is_initial(rule: Rule, field: str, model: Model) -> bool:
    """Return whether the rule fixes the time and leaves the other coordinates free."""
    fixed = dict(rule.where.at).keys()
    return fixed & {model.domain.time, *model.jets.reads[field]} == {model.domain.time}


def _statement(rule: Rule, model: Model) -> object:
    """Return a key shared by the pieces of one condition, such as a plucked string's halves."""
    if rule.where.test == 1:
        return rule
    return rule.where.at, frozenset(model.jets.used(rule.residual))
