"""Warns of interfaces between materials that lack a condition, such as continuity of the flux."""

from collections.abc import Iterator
from itertools import combinations, islice, permutations

from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import partial, switches, symbols_in
from pinnsweep.geometry.places import Place
from pinnsweep.problem.checks.jumps import find_jump
from pinnsweep.problem.checks.systems import governing_equations
from pinnsweep.problem.model import Model, Rule
from pinnsweep.problem.scales.measure import Scales


def lost_fluxes(model: Model, scales: Scales) -> Iterator[str]:
    """Warn of a leading coefficient that jumps, and of two fields joined only by their values."""
    rules = [rule for rule in model.rules if rule.governs and rule.kind != "data"]
    equations = governing_equations(model)
    others = [rule for rule in rules if rule not in equations]
    for field in model.own_fields:
        own = {r: place for r, place in equations.items() if _highest_order(r, field, model) > 1}
        if not any(_joins_by_flux(rule, field, model) for rule in others):
            yield from islice(_jumping_coefficients(field, own, model, scales), 1)
    for rule in others:
        if warning := _contact_without_flux(rule, equations, others, model):
            yield warning


def unconstrained_interfaces(model: Model) -> Iterator[str]:
    """Warn of a field whose equation ends at an interface, with no condition there."""
    domain, rules = model.domain, [rule for rule in model.rules if rule.governs]
    for inner, outer in permutations(model.parts, 2):
        equations = [r for r in rules if r.kind == "equation" and r.sides == (inner.name,)]
        joining = (r for r in rules if outer.name in r.sides or not r.sides or _is_inner(r, model))
        held = {field for rule in joining for field in model.jets.fields(rule.residual)}
        bare = [
            field
            for field in model.fields
            if field not in held | model.ansatz.keys()
            if any(_highest_order(rule, field, model) > 1 for rule in equations)
        ]
        edge = model.interior.edge(inner.test, outer.test)
        if bare and edge.quadrature(domain.low, domain.high, 1):
            name = model.wholes.get(bare[0], bare[0])
            place = f"between {inner.material or inner.name} and {outer.material or outer.name}"
            yield (
                f"there is no condition {place}, where the equation needs one for {name}, so many "
                f"solutions fit. Add one such as '{name} = 0 {place}'."
            )


def _highest_order(rule: Rule, field: str, model: Model) -> int:
    """Return the highest order of the field's derivatives along one coordinate of space."""
    slopes = (orders for name, orders in model.jets.used(rule.residual).values() if name == field)
    orders = (n for each in slopes for axis, n in enumerate(each) if axis in model.domain.space)
    return max(orders, default=0)


def _joins_by_flux(rule: Rule, field: str, model: Model) -> bool:
    return (
        len(model.jets.fields(rule.residual)) > 1
        and _highest_order(rule, field, model) > 0
        and _is_inner(rule, model)
    )


def _is_inner(rule: Rule, model: Model) -> bool:
    low, high = model.domain.low, model.domain.high
    return any(low[axis] < value < high[axis] for axis, value in rule.where.at)


def _jumping_coefficients(
    field: str, equations: dict[Rule, Place], model: Model, scales: Scales
) -> Iterator[str]:
    """Warn if the coefficient of a highest derivative jumps along that derivative's coordinate."""
    coordinates = set(model.jets.coordinates)
    for rule, place in equations.items():
        slopes = {
            s: d.orders for s, d in model.jets.used(rule.residual).items() if d.field == field
        }
        for symbol, orders in slopes.items():
            axis = max(range(len(orders)), key=lambda i: orders[i] * (i != model.domain.time))
            if axis == model.domain.time or orders[axis] < max(
                2, *(o[axis] for o in slopes.values())
            ):
                continue
            coefficient: Expr = partial(rule.residual, symbol)
            across = place
            for other, beside in equations.items():  # the same field, in an equation for each side
                if (
                    other.sides == rule.sides
                    and _are_apart(place, beside)
                    and (theirs := partial(other.residual, symbol)) != 0
                ):
                    coefficient = f.where(beside.test, f.absolute(theirs), f.absolute(coefficient))
                    across = model.interior
            fixed = [s for s in switches(coefficient) if coordinates.issuperset(symbols_in(s))]
            along = model.domain.names[axis]
            if fixed and (found := find_jump(coefficient, along, across, model, scales, fixed)):
                yield (
                    f"{rule.subject}: the coefficient of {symbol} jumps {found}, and nothing "
                    f"carries the flux across: {field} keeps its slope there, as in one material. "
                    f"Write one equation with the coefficient under the derivative, as in "
                    f"diff(k*{field}_{along}, {along}). If the slope is meant to be continuous, "
                    "divide the equation by the coefficient."
                )


def _are_apart(one: Place, other: Place) -> bool:
    return not other.accepts(one.survey).any() and not one.accepts(other.survey).any()


def _contact_without_flux(
    contact: Rule, equations: dict[Rule, Place], conditions: list[Rule], model: Model
) -> str | None:
    """Return a warning if this is all that joins two second-order fields on either side of it."""
    fields = sorted(model.jets.fields(contact.residual))
    if len(fields) != 2 or not _is_inner(contact, model):
        return None
    sides = [
        [place for rule, place in equations.items() if _highest_order(rule, field, model) > 1]
        for field in fields
    ]
    if not all(sides) or not all(_are_apart(a, b) for a, b in combinations(sides[0] + sides[1], 2)):
        return None
    there = [rule for rule in conditions if rule.where.at == contact.where.at]
    if any(_highest_order(rule, field, model) for rule in there for field in fields) or any(
        len(model.jets.fields(rule.residual) & set(fields)) == 1 for rule in there
    ):
        return None
    axis, value = contact.where.at[0]
    x = model.domain.names[axis]
    return (
        f"{contact.subject} joins {fields[0]} to {fields[1]}, but nothing carries the flux across, "
        f"so many solutions fit. Add a condition such as 'k1*{fields[0]}_{x} = k2*{fields[1]}_{x} "
        f"at {x} = {value:g}', with each side's coefficient."
    )
