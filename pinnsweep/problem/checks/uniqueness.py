"""Warns of a trivial solution, and of a field that is determined only up to a constant."""

from collections.abc import Iterator

import numpy as np
from sympy import Symbol

from pinnsweep.formulas.calculus import partial, replace, switches, symbols_in
from pinnsweep.formulas.functions import ZERO
from pinnsweep.formulas.tape import Points, count, evaluate, select
from pinnsweep.geometry.places import Place
from pinnsweep.problem.checks.states import generic_state
from pinnsweep.problem.likelihoods import output_name
from pinnsweep.problem.model import Model, Rule
from pinnsweep.problem.scales.measure import Scales

ROUNDING = 1e-14  # of a coordinate; sin(pi*x) at x = 1 is zero to within such a move
TRIED = 32  # points of each rule at which its fields are shifted


def zero_solution(model: Model, scales: Scales) -> Iterator[str]:
    """Warn if every rule holds where all fields are zero, unless `exact` says they should be."""
    yield from _zero_functions(model)
    if model.linked or all(model.exact.get(field) == 0 for field in model.own_fields):
        return
    outputs = {Symbol(output_name(field)): ZERO for field in model.fields}
    if any(replace(formula, outputs) != 0 for formula in model.ansatz.values()):
        return
    rules = [rule for rule in model.rules if _varying(rule, model)]
    if any(rule.kind == "equation" for rule in rules) and all(
        _holds_at_zero(rule, model, scales) for rule in rules
    ):
        field, zeros = model.own_fields[0], " = ".join(model.own_fields)
        yield (
            f"zero solves it: every equation and condition holds for {zeros} = 0, and training "
            "will find that. If you expect another solution, set its amplitude "
            f"with a source, a value such as '{field} = 1 at {_point(field, model, inner=True)}', "
            f"or a norm such as 'integral({field}^2) = 1'."
        )


def _zero_functions(model: Model) -> Iterator[str]:
    """Warn of an unknown function whose rules all hold when it is zero, whatever the fields are."""
    for name in model.functions:
        own = [rule for rule in model.rules if name in model.jets.fields(rule.residual)]
        others = {s for rule in model.rules if rule not in own for s in symbols_in(rule.residual)}
        zeros = {s: ZERO for s in map(Symbol, model.unknowns) if s not in others}
        zeros |= {s: ZERO for s, slope in model.jets.slopes.items() if slope.field == name}
        if all(replace(rule.residual, zeros) == 0 for rule in own):
            yield (
                f"{name} = 0 satisfies every equation that holds it, and training will find that: "
                "nothing sets its size. Add a known flux or source, or one of its values."
            )


def _varying(rule: Rule, model: Model) -> list[Symbol]:
    """Return the rule's symbols of fields, their derivatives and their integrals."""
    used = symbols_in(rule.residual)
    return [s for s in used if s in model.jets.slopes or s.name in model.auxiliary]


def _holds_at_zero(rule: Rule, model: Model, scales: Scales) -> bool:
    points = rule.source.survey
    state = generic_state(rule.residual, points, model, scales)
    state |= {symbol.name: np.zeros(count(points)) for symbol in _varying(rule, model)}
    values = evaluate(rule.residual, state)
    moved = ({**state, x: state[x] * (1 - ROUNDING)} for x in model.domain.names)
    changes = sum(abs(evaluate(rule.residual, each) - values) for each in moved)
    return bool((abs(values) <= np.nan_to_num(changes)).all())


def free_constants(model: Model, scales: Scales) -> Iterator[str]:
    """Warn of fields to which a constant can be added, singly or together, changing no rule."""
    fields = [
        field
        for field in model.own_fields
        if field not in model.ansatz.keys() | model.linked.keys()
        if not _is_stream_function(field, model)
    ]
    slopes = {rule: _by_value(rule, fields, model, scales) for rule in model.rules}
    free = [
        field for i, field in enumerate(fields) if not any(s[:, i].any() for s in slopes.values())
    ]
    for field in free:
        yield _up_to("a constant", [field], model)
    pinned = [i for i, field in enumerate(fields) if field not in free]
    if joined := _shifting_together(np.vstack(list(slopes.values()))[:, pinned]):
        yield _up_to("a common constant", [fields[pinned[i]] for i in joined], model)
    time = model.domain.time
    for i in pinned:
        pins = [rule for rule, slope in slopes.items() if slope[:, i].any()]
        drifts = time in model.jets.reads[fields[i]] and not _evolves(fields[i], model)
        if drifts and all(time in dict(rule.where.at) for rule in pins):
            yield _up_to("a function of t", [fields[i]], model)


def _by_value(rule: Rule, fields: list[str], model: Model, scales: Scales) -> np.ndarray:
    """Return the rule's change as each field is shifted by its size: `[points, fields]`."""
    points = rule.source.survey
    points = select(points, slice(None, None, max(count(points) // TRIED, 1)))
    state = generic_state(rule.residual, points, model, scales)
    tested = {symbol for switch in switches(rule.residual) for symbol in symbols_in(switch)}
    used, rng = symbols_in(rule.residual), np.random.default_rng(0)
    slopes = np.zeros((count(points), len(fields)))
    for i, symbol in enumerate(map(Symbol, fields)):
        if symbol in used:
            slopes[:, i] = (
                evaluate(partial(rule.residual, symbol), state) * scales.sizes[symbol.name]
            )
            # The value may matter only where these points do not lie. Random slopes then count it
            # as mattering.
            if symbol in tested or not (np.isfinite(slopes[:, i]).all() and slopes[:, i].any()):
                slopes[:, i] = rng.normal(size=count(points))
    return slopes / (abs(slopes).max(initial=0) or 1)


def _shifting_together(slopes: np.ndarray) -> list[int]:
    """Return the columns that take part in a combination which is zero in every row."""
    if slopes.shape[1] < 2 or len(slopes) < slopes.shape[1]:
        return []
    _, sizes, shifts = np.linalg.svd(slopes / abs(slopes).max(axis=0), full_matrices=False)
    return np.flatnonzero(abs(shifts[-1]) > 1e-6).tolist() if sizes[-1] < 1e-13 * sizes[0] else []


def _is_stream_function(field: str, model: Model) -> bool:
    """Return whether velocities are defined as the field's curl, and `exact` leaves it out."""
    if field in model.exact:
        return False
    signs, inside = set(), model.interior.survey
    for formula in model.defined.values():
        match list(model.jets.used(formula).items()):
            case [(symbol, (name, orders))] if name == field and sum(orders) == 1:
                factor = partial(formula, symbol)
                if all(each.name in inside for each in symbols_in(factor)):
                    signs.add((orders, float(np.sign(np.median(evaluate(factor, inside))))))
    return any(a != b and sign == -other for a, sign in signs for b, other in signs)


def _evolves(field: str, model: Model) -> bool:
    time = model.domain.time
    slopes = (slope for rule in model.rules for slope in model.jets.used(rule.residual).values())
    return time is not None and any(name == field and orders[time] for name, orders in slopes)


def _up_to(what: str, fields: list[str], model: Model) -> str:
    subject = f"{fields[0]} is" if len(fields) == 1 else f"{' and '.join(fields)} are"
    return (
        f"{subject} determined only up to {what}, so each run will choose another. Pin the value "
        f"with a condition such as '{fields[0]} = 0 at {_point(fields[0], model)}'."
    )


def _point(field: str, model: Model, inner: bool = False) -> str:
    """Return a point at which the field is solved for, as it is typed after 'at'."""
    domain = model.domain
    places = (
        r.source
        for r in model.rules
        if r.kind == "equation" and field in model.jets.fields(r.residual)
    )
    place = next((each for each in places if isinstance(each, Place)), model.interior)
    tries = domain.points(np.stack([domain.centre] if inner else [domain.low, domain.centre]))
    found: Points = select(tries, place.accepts(tries))
    found = found if count(found) else place.survey
    reads = [axis for axis in model.jets.reads[field] if axis not in domain.parameters]
    axes = [axis for axis in reads if axis != domain.time]
    if not axes or _evolves(field, model):
        axes, found = (
            reads or list(model.jets.reads[field]),
            found | {"t": domain.low[[domain.time or 0]]},
        )
    return ", ".join(f"{domain.names[i]} = {found[domain.names[i]][0]:.6g}" for i in axes)
