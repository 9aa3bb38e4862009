"""Refuses an equation that differentiates across a jump, since that loses the jump condition.

Jumps that are fixed in space have become interfaces by now. That leaves jumps in time, in a field's
value or in an ansatz. The parser marks each derivative of a formula that has a switch. Here the
formula is evaluated, to find whether it really jumps where the equation holds.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
from sympy import Expr

from pinnsweep.formulas.calculus import is_stepped, split_jumps, switches
from pinnsweep.formulas.tape import Points, count, evaluate, select
from pinnsweep.geometry.frame import bisect
from pinnsweep.geometry.places import Place
from pinnsweep.problem.model import Model
from pinnsweep.problem.scales.measure import Scales
from pinnsweep.support.errors import InputError, about


def refuse_jumps(model: Model, scales: Scales) -> None:
    for rule in model.rules:
        if rule.volume:
            with about(rule.subject):
                _, in_ansatz = split_jumps(
                    model.jets.substitute_marked(rule.residual, model.ansatz)
                )
                for formula, along in (mark.args for mark in (*rule.jumps, *in_ansatz)):
                    if found := find_jump(formula, along.name, rule.volume, model, scales):
                        raise InputError(
                            f"it differentiates by {along} across a jump {found}, which loses the "
                            "continuity of the flux. Only a jump that is fixed in space makes an "
                            "interface. Smooth this one, as with tanh, or use a field for each "
                            "side, narrowed with 'if' and joined by conditions."
                        )


def find_jump(
    formula: Expr,
    along: str,
    place: Place,
    model: Model,
    scales: Scales,
    among: Sequence[Expr] = (),
) -> str | None:
    """Return where the formula jumps along this coordinate, as a phrase, or None.

    Each switch is located by bisection on straight paths, along which only this coordinate and the
    fields change. `among` names the switches to try, by default all.
    """
    rng, rows = np.random.default_rng(0), count(place.survey)
    start, end = dict(place.survey), place.survey | {along: rng.permutation(place.survey[along])}
    for symbol, (field, orders) in model.jets.used(formula).items():
        size = scales.sizes[field] / np.prod(model.domain.half**orders)
        rest = 0 if any(orders) else scales.offsets.get(field, 0)
        spread = np.sinh(rng.uniform(-5, 5, (2, rows)))  # well past the size, which is an estimate
        start[symbol.name], end[symbol.name] = rest + size * spread
    for name, unknown in model.unknowns.items():  # a little apart, since many start out equal
        start[name] = end[name] = unknown.start + scales.sizes[name] * rng.uniform(0, 0.1, rows)
    ends = [np.stack(list(side.values()), axis=1) for side in (start, end)]

    def unpack(states: np.ndarray) -> Points:
        return dict(zip(start, states.T, strict=True))

    def value(node: Expr, states: np.ndarray) -> np.ndarray:
        return evaluate(node, unpack(states))

    def is_on(switch: Expr, states: np.ndarray) -> np.ndarray:
        return value(switch, states) > 0

    usual = np.fmax(*(abs(value(formula, side)) for side in ends))
    tried = among or switches(formula)
    walls = (model.domain.switches(node) if is_stepped(node) else [node] for node in tried)
    for switch in chain.from_iterable(walls):
        first, last = (is_on(switch, side) for side in ends)
        yes, no = np.where(first[:, None], *ends), np.where(first[:, None], *ends[::-1])
        yes, no = bisect(partial(is_on, switch), yes, no)
        with np.errstate(invalid="ignore"):
            jumps = (first != last) & (abs(value(formula, yes) - value(formula, no)) > 1e-6 * usual)
        if (jumps := jumps & place.accepts(unpack(yes)) & place.accepts(unpack(no))).any():
            if fields := sorted(model.jets.fields(switch)):
                return f"in the value of {fields[0]}"
            return f"at {along} = {round(select(unpack(yes), jumps)[along][0], 15):.6g}"
    return None
