"""A problem cut in time. Each window starts from the state in which its neighbour ends."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import partial, symbols_in
from pinnsweep.formulas.events import stopping_times
from pinnsweep.formulas.parser import Where
from pinnsweep.formulas.tape import Points, evaluate
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.frame import ROUNDING
from pinnsweep.geometry.locate import RAREST
from pinnsweep.geometry.places import Place
from pinnsweep.problem.model import Model, Rule
from pinnsweep.problem.scales.measure import Scales
from pinnsweep.problem.scales.scaler import RuleScaler
from pinnsweep.support.errors import InputError

MOST_JUMPS = 100

Span = tuple[float, float]  # the time at which a window starts, and that at which it ends
State = Callable[[Points], Points]  # from points, to the value of each formula of `state_of` there

_NO_START = "has no condition at the first or the last time"


def obstacle(model: Model) -> str | None:
    """Return why the problem cannot be marched through time, if it cannot."""
    domain, time = model.domain, model.domain.time
    if time is None:
        return "has no coordinate t"
    if time in domain.periodic:
        return "is periodic in t"
    if model.unknowns:
        return "has unknown constants, which hold for all times"
    if model.functions:
        return "has an unknown function, whose prior spans all times"
    if any(rule.kind == "data" for rule in model.rules):
        return "has data, which bear on earlier times too"
    if timeless := [field for field in model.fields if time not in model.jets.reads[field]]:
        return f"has a field, {timeless[0]}, that does not depend on t"
    if any(Symbol("t") in symbols_in(formula) for formula in model.ansatz.values()):
        return "has an ansatz that depends on t"
    if len(times := {_time_of(rule, domain) for rule in model.rules} - {None}) > 1:
        return "has conditions at two times"
    if not times & {domain.low[time], domain.high[time]}:
        return _NO_START
    return None


def is_unstarted(model: Model) -> bool:
    """Return whether the only obstacle is that no condition holds at any one time."""
    times = (_time_of(rule, model.domain) for rule in model.rules)
    return obstacle(model) == _NO_START and all(time is None for time in times)


def whole_span(model: Model) -> Span:
    """Return the span of a problem with no obstacle. It runs backwards from a final condition."""
    low, high = model.domain.bounds["t"]
    forwards = any(_time_of(rule, model.domain) == low for rule in model.rules)
    return (low, high) if forwards else (high, low)


def jumps(model: Model) -> list[float]:
    """Return the times at which a forcing jumps, as shares of the span; none if there are many."""
    (first, last), formulas = whole_span(model), [rule.residual for rule in model.rules]
    try:
        times, _ = stopping_times(formulas, "t", model.domain.bounds["t"], longest_step=0)
    except InputError:
        return []
    shares = sorted(float((time - first) / (last - first)) for time in times)
    inner = [share for share in shares if ROUNDING < share < 1 - ROUNDING]
    return inner if len(inner) <= MOST_JUMPS else []


def state_of(model: Model) -> dict[str, Expr]:
    """Return each field and its time derivatives below the highest, by a name for their values."""
    time, jets, found = model.domain.names.index("t"), model.jets, {}
    for field in model.fields:
        orders = [
            derivative.orders[time] + (_time_of(rule, model.domain) is not None)
            for rule in model.rules
            for derivative in jets.used(rule.residual).values()
            if derivative.field == field
        ]
        formula = Symbol(field)
        for _ in range(max(orders, default=0)):
            found[f"start({formula})"] = formula
            formula = jets.differentiate(formula, time)
    return found


def stiffness(model: Model, scales: Scales) -> float:
    """Return the largest ratio of an equation's scale to the size of its time derivatives.

    A scaled residual causes an error in the solution that is this many times larger.
    """
    time, ratios = model.domain.names.index("t"), [1.0]
    for rule in (rule for rule in model.rules if rule.kind == "equation"):
        scaler = RuleScaler(rule, model, scales.offsets)
        rates = {s: d for s, d in scaler.slopes.items() if d.orders[time]}
        state = scaler.state(scales.sizes)
        parts = [evaluate(partial(rule.residual, s), state) * state[s.name] for s in rates]
        if size := max((float(np.nanmean(abs(part))) for part in parts), default=0):
            ratios.append(scales.terms[rule.name] / size)
    return max(ratios)


def window(model: Model, span: Span, start: State | None) -> Model:
    """Return the model on this span. With a `start`, that replaces the initial conditions."""
    time = model.domain.names.index("t")
    low, high = model.domain.low.copy(), model.domain.high.copy()
    low[time], high[time] = sorted(span)
    domain = replace(model.domain, low=low, high=high)
    places = {rule.source for rule in model.rules} | {model.interior}
    cut = {place: _clipped(place, domain) for place in places if isinstance(place, Place)}
    rules = [replace(rule, source=place) for rule in model.rules if (place := cut.get(rule.source))]  # type: ignore[arg-type]
    interior = cut[model.interior] or model.interior
    if start:
        rules += _initial_conditions(model, _Slice(interior, span[0], start))
    return replace(model, domain=domain, rules=tuple(rules), interior=interior)


def _time_of(rule: Rule, domain: Domain) -> float | None:
    """Return the time at which the rule holds, if it holds at only one."""
    if not isinstance(rule.source, Place) or domain.time not in dict(rule.where.at):
        return None
    return float(rule.source.patches.low[0, domain.time])


def _clipped(place: Place, domain: Domain) -> Place | None:
    """Return the part of a place that lies in the window, if there is one."""
    time, patches = domain.names.index("t"), place.patches
    low, high = patches.low.copy(), patches.high.copy()
    low[:, time] = np.maximum(low[:, time], domain.low[time])
    high[:, time] = np.minimum(high[:, time], domain.high[time])
    before, after = (patches.high - patches.low)[:, time], (high - low)[:, time]
    share = np.divide(after, before, out=1.0 * (after == 0), where=before > 0)
    if not (kept := share > ROUNDING).any():
        return None
    shares = (
        patches.shares
        * share
        * np.where(before > 0, place.domain.half[time] / domain.half[time], 1)
    )
    clipped = patches._replace(low=low, high=high, shares=shares)
    locus = replace(place.locus, domain=domain)
    found = Place(
        locus, type(patches)(*(part[kept] for part in clipped)), place.dimensions, place.test
    )
    return found if found.acceptance >= RAREST else None


class _Slice(Place):
    """All of space at one time. Its points carry the state at the end of the previous window."""

    def __init__(self, interior: Place, moment: float, state: State) -> None:
        domain, self._state = interior.domain, state
        low, high = domain.low.copy(), domain.high.copy()
        low[domain.time] = high[domain.time] = moment
        patches = type(interior.patches).box(low, high, np.zeros(len(low)))
        locus = replace(interior.locus, at=((domain.names.index("t"), moment),))
        super().__init__(locus, patches, interior.dimensions - 1, interior.test)

    def _points(self, x: np.ndarray, normals: np.ndarray) -> Points:
        points = super()._points(x, normals)
        return points | self._state(points)


def _initial_conditions(model: Model, place: _Slice) -> Iterator[Rule]:
    time = model.domain.names.index("t")
    where = Where(at=((time, float(place.patches.low[0, time])),))
    for name, formula in state_of(model).items():
        yield Rule(name, "condition", name, "", formula - Symbol(name), place, where)
