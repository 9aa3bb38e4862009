"""Rewritings that make a loss easier to minimise and leave its solution alone."""

from dataclasses import replace

import numpy as np
from sympy import Add, Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import partial, symbols_in
from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.places import Place
from pinnsweep.problem.model import Model, Rule

BLOWN_UP = 100  # times its median, for a coefficient to count as singular
CONDITIONS = 4  # conditions for each equation, above which their weights are reduced


def equilibrated(model: Model) -> Model:
    """Return the model with each rule divided by its coefficients where they blow up."""
    return replace(model, rules=tuple(_equilibrated(rule, model) for rule in model.rules))


def _equilibrated(rule: Rule, model: Model) -> Rule:
    if not isinstance(rule.source, Place):
        return rule
    survey = rule.source.survey
    coefficients: dict[str, list[Expr]] = {}
    for symbol, (field, orders) in model.jets.used(rule.residual).items():
        coefficient = partial(rule.residual, symbol)
        if all(other.name in survey for other in symbols_in(coefficient)):
            size = f.absolute(coefficient) / f.number(np.prod(model.domain.half**orders))
            coefficients.setdefault(field, []).append(size)
    divisor = f.ONE
    for total in (Add(*sizes) for sizes in coefficients.values()):
        values = evaluate(total, survey)
        if 0 < BLOWN_UP * (median := np.median(values)) < values.max():
            divisor = f.largest(divisor, total / f.number(median))
    return rule if divisor == 1 else replace(rule, residual=rule.residual / divisor)


def condition_factors(model: Model) -> dict[str, float]:
    """Return factors on the conditions' weights, which bound their total however many they are."""
    conditions = [
        rule
        for rule in model.rules
        if rule.kind == "condition" and isinstance(rule.source, Place) and rule.source.dimensions
    ]
    allowed = CONDITIONS * max(sum(rule.kind == "equation" for rule in model.rules), 1)
    factors = {rule.name: min(1.0, allowed / len(conditions)) for rule in conditions}
    initial = [
        r for r in model.rules if r.kind == "condition" and model.domain.time in dict(r.where.at)
    ]
    return factors | {rule.name: 1.0 for rule in initial}  # initial ones keep their weight
