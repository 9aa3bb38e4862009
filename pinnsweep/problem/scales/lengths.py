"""Keeps the length of a mapped domain away from zero.

With z = x/s(t), the equations are singular at s = 0. Multiplied through by s, they hold there for
almost any solution, and training collapses onto that. So s is trained as a logarithm, and each
rule is divided by the highest power of s that multiplies a part of it.
"""

from dataclasses import replace

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import partial
from pinnsweep.formulas.tape import Points, evaluate
from pinnsweep.problem.likelihoods import output_name
from pinnsweep.problem.model import Model, Rule
from pinnsweep.problem.scales.scaler import RuleScaler

TINY = 1e-9  # of the starting length


def with_positive_lengths(model: Model) -> Model:
    """Rewrite each field of time alone that starts positive, if a PDE is singular at its zero."""
    time = model.domain.time
    for field in model.own_fields if model.domain.space else ():
        if model.jets.reads[field] != (time,) or field in model.ansatz.keys() | model.linked.keys():
            continue
        if not (start := _start(field, model)) > 0:
            continue
        powers = {rule: _powers(rule, field, start, model) for rule in model.rules}
        if any(min(rates, default=0) for rates, _ in powers.values()):
            ratio = Symbol(field) / f.number(start)
            rules = (
                replace(rule, residual=rule.residual / ratio ** max([0, *rates, *others]))
                for rule, (rates, others) in powers.items()
            )
            logarithm = model.jets.add(output_name(field), model.jets.reads[field])
            ansatz = {field: f.number(start) * f.exp(logarithm)}
            model = replace(model, rules=tuple(rules), ansatz=model.ansatz | ansatz)
    return model


def _start(field: str, model: Model) -> float:
    """Return the value that a condition gives the field at one time, or 0."""
    for rule in model.rules:
        if model.domain.time in dict(rule.where.at) and not rule.margins:
            scaler = RuleScaler(rule, model, {})
            if (
                list(scaler.slopes) == [Symbol(field)]
                and (found := scaler.resting_values(field)).size
            ):
                return float(found.min())
    return 0.0


def _powers(rule: Rule, field: str, start: float, model: Model) -> tuple[list[int], list[int]]:
    """Return the orders of the field's zero in the terms with time derivatives, and in the rest."""
    scaler, time = RuleScaler(rule, model, {}), model.domain.names.index("t")
    if not (rule.governs and scaler.fields > {field}):
        return [], []

    def power(part: Expr, state: Points) -> int:
        near = (state | {field: np.array(share * start)} for share in (TINY, 2 * TINY))
        with np.errstate(all="ignore"):
            low, high = (abs(evaluate(part, each)).mean() for each in near)
            return round(np.nan_to_num(np.log2(high / low), posinf=0, neginf=0))

    moving = scaler.state(dict.fromkeys((*model.fields, *model.unknowns), 1.0))
    rates: list[int] = []
    others = [power(rule.residual, scaler.state({}))]
    for symbol, (_, orders) in scaler.slopes.items():
        if symbol.name != field:
            (rates if orders[time] else others).append(
                power(partial(rule.residual, symbol), moving)
            )
    return rates, others
