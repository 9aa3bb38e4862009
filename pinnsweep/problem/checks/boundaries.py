"""Counts the conditions on each face of the domain against those that the equations need there.

The count is lenient. Data, conditions inside the domain or on an integral, an ansatz, a coefficient
that degenerates at the face, and a surplus on another face may each replace a condition. So a
problem without this warning can still lack one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sympy import Symbol

from pinnsweep.formulas.calculus import partial, symbols_in
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.places import Place
from pinnsweep.problem.checks.faces import NEAR, NEARER, Face, faces_of, holds_on
from pinnsweep.problem.checks.systems import (
    System,
    constrains_integral,
    governing_equations,
    systems,
)
from pinnsweep.problem.likelihoods import output_name
from pinnsweep.problem.model import Model, Rule
from pinnsweep.problem.scales.measure import Scales

# A smaller share of a face may lack its condition on purpose, to keep clear of a corner.
NOTICED = 0.15


class ConditionCount(NamedTuple):
    """The conditions of one system on one face."""

    face: Face
    system: System
    given: int  # at its typical point
    needed: int
    lacking: float  # the share of the face that has too few
    unmentioned: list[str]  # fields that are in no condition there
    degenerate: bool
    is_inflow: bool


def unconstrained_faces(model: Model, scales: Scales) -> Iterator[str]:
    """Warn of faces with fewer conditions than the equations need."""
    equations = governing_equations(model)
    if not equations or constrains_integral(model):
        return
    faces = faces_of(model.domain)
    counts = [count for face in faces for count in _counts(face, equations, model, scales)]
    short: dict[tuple[tuple[str, ...], bool], list[ConditionCount]] = {}
    for count in counts:
        if count.lacking > NOTICED and not _is_compensated(count, counts):
            short.setdefault((count.system.fields, count.is_inflow), []).append(count)
    for same in short.values():
        yield _warning(same, model)
    if not short and _is_ordinary(model.domain):
        yield from _too_few_in_all(counts, model)


def _is_ordinary(domain: Domain) -> bool:
    return domain.time is None and len(domain.space) == 1


def _counts(
    face: Face, equations: dict[Rule, Place], model: Model, scales: Scales
) -> Iterator[ConditionCount]:
    """Yield a count for each system of equations, on each part of the face where it holds."""
    near = face.points(model.domain, NEAR)
    holding = np.array([place.accepts(near) for place in equations.values()]).T
    for pattern in np.unique(holding, axis=0):
        rows = (holding == pattern).all(axis=1)
        part = face._replace(x=face.x[rows], normals=face.normals[rows])
        held = [rule for rule, holds in zip(equations, pattern, strict=True) if holds]
        for system in systems(held, model):
            own = [r for r in model.rules if model.jets.fields(r.residual) & set(system.fields)]
            conditions = [rule for rule in own if rule not in equations and not rule.auxiliary]
            if not _has_substitute(system, conditions, part, model):
                yield _count_conditions(part, system, conditions, model, scales)


def _has_substitute(system: System, conditions: list[Rule], face: Face, model: Model) -> bool:
    """Return whether an ansatz, data or an interior condition may replace a boundary condition."""
    domain = model.domain
    across = {Symbol(domain.names[axis]) for axis in face.axes}
    for field in model.ansatz.keys() & set(system.fields):
        if across.intersection(
            symbols_in(partial(model.ansatz[field], Symbol(output_name(field))))
        ):
            return True
    for rule in (rule for rule in conditions if rule.governs):
        if rule.kind == "data" or rule.volume:
            return True
        match [(axis, value) for axis, value in rule.where.at if axis in domain.space]:
            case [(axis, value)] if (
                axis in face.axes and domain.low[axis] < value < domain.high[axis]
            ):
                if model.jets.fields(rule.residual) <= set(system.fields):  # it is no interface
                    return True
    return False


def _count_conditions(
    face: Face, system: System, conditions: list[Rule], model: Model, scales: Scales
) -> ConditionCount:
    domain = model.domain
    holding = {r: holds_on(face, r, domain) for r in conditions if r.where.on or r.where.at}
    given = sum(holding.values(), np.zeros(len(face.x), int))
    near, nearer = (face.points(domain, inward) for inward in (NEAR, NEARER))
    degenerate = system.degenerates(face.axes, near, nearer, scales)
    needed = np.full(len(face.x), min(map(system.per_face, face.axes)))
    if is_inflow := not needed.any() and _runs_forward(conditions, face, domain):
        needed = system.inflows(face.points(domain), face.normals)
    short = (given < needed) & ~degenerate
    row = int(short.argmax() if short.mean() > NOTICED else np.argsort(given)[len(given) // 2])
    mentioned = {
        f for r, holds in holding.items() if holds[row] for f in model.jets.fields(r.residual)
    }
    orders = system.orders(face.axes[0]).max(axis=0)
    fields = [system.fields[i] for i in np.argsort(-orders, kind="stable")]
    unmentioned = [field for field in fields if field not in mentioned]
    numbers = int(given[row]), int(needed[row]), float(short.mean())
    return ConditionCount(face, system, *numbers, unmentioned, bool(degenerate[row]), is_inflow)


def _runs_forward(conditions: list[Rule], face: Face, domain: Domain) -> bool:
    """Return whether the problem starts from initial values, and the face does not move."""
    if domain.time is None or (face.cut and domain.time in domain.shape_of(face.cut).axes):
        return False
    times = [value for rule in conditions for axis, value in rule.where.at if axis == domain.time]
    return bool(times) and max(times) - domain.low[domain.time] <= NEARER * domain.half[domain.time]


def _is_compensated(short: ConditionCount, counts: list[ConditionCount]) -> bool:
    """Return whether another face has the missing conditions, as in an initial-value problem."""
    is_line = _is_ordinary(short.system.model.domain)
    return not short.is_inflow and any(
        other.given + (other.degenerate and is_line) - other.needed >= short.needed - short.given
        for other in counts
        if other.needed and other.face.place != short.face.place
        if set(other.face.axes) & set(short.face.axes)
    )


def _warning(counts: list[ConditionCount], model: Model) -> str:
    first = counts[0]
    places = " or ".join(dict.fromkeys(count.face.place for count in counts))
    field, place = (first.unmentioned or first.system.fields)[0], first.face.place
    extent = " on a part of the face" * (first.lacking < 1 - NOTICED)
    if first.given:
        finding = f"there are too few conditions{extent} {places}: {first.given}, where"
        finding += f" the equations need {first.needed}"
    elif first.is_inflow:
        finding = f"there is no condition{extent} {places}, where {field} flows in"
    else:
        finding = (
            f"there is no condition{extent} {places}, where the equation needs one for {field}"
        )
    fixes = [f"'{field}{'_n' * (not first.unmentioned)} = 0 {place}'"]
    if not (first.given or first.is_inflow):
        fixes.append(f"'{field}_n = 0 {place}' for no flux")
    if not (first.given or first.face.cut) and (first.is_inflow or len(counts) > 1):
        fixes.append(f"'periodic in {model.domain.names[first.face.axes[0]]}'")
    return f"{finding}, so many solutions fit. Add one such as {', or '.join(fixes)}."


def _too_few_in_all(counts: list[ConditionCount], model: Model) -> Iterator[str]:
    """Warn if ordinary differential equations have fewer conditions than their order."""
    for equations in dict.fromkeys(count.system.equations for count in counts):
        ends = [count for count in counts if count.system.equations == equations]
        given, order = sum(end.given for end in ends), ends[0].system.order(0)
        if len(ends) == 2 and given < order and not any(end.degenerate for end in ends):
            end = max(ends, key=lambda end: len(end.unmentioned))
            field = end.unmentioned[0] if end.unmentioned else f"{end.system.fields[0]}_n"
            yield (
                f"the equations are of order {order} in {model.domain.names[0]} but have {given} "
                f"condition{'s' * (given != 1)}, so many solutions fit. Add one such as "
                f"'{field} = 0 {end.face.place}'."
            )
