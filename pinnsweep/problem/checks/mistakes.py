"""Mistakes that only show in the problem as a whole, or in the values of its formulas."""

import re
from collections import Counter

import numpy as np
from sympy import Expr, sstr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import symbols_in
from pinnsweep.formulas.tape import Points, count, evaluate
from pinnsweep.geometry.domain import Domain
from pinnsweep.problem.checks.curvature import refuse_turning_normals
from pinnsweep.problem.likelihoods import Categorical
from pinnsweep.problem.model import Model, Rule
from pinnsweep.support.errors import InputError, about


def check_model(model: Model) -> None:
    if not model.rules:
        raise InputError("there is nothing to train. Add `equations` or `data`.")
    for name, times in Counter(rule.name for rule in model.rules).items():
        if times > 1:
            raise InputError(f"two terms are named '{name}', which labels results. Rename one.")
    refuse_turning_normals(model)
    used = set(model.linked)
    for rule in model.rules:
        with about(rule.subject):
            used |= _trained(rule, model)
    used |= {symbol.name for formula in model.ansatz.values() for symbol in symbols_in(formula)}
    for key, names in (("fields", model.fields), ("unknowns", model.unknowns)):
        for name in names:
            if name not in used:
                raise InputError(
                    f"{key}: '{name}' is in no equation, condition or data, so nothing decides "
                    "it. Use it, or remove it."
                )
    if clash := sorted(model.linked.keys() & model.ansatz.keys()):
        raise InputError(f"ansatz.{clash[0]}: its likelihood gives it a form already. Remove this.")


def _trained(rule: Rule, model: Model) -> set[str]:
    """Return the fields and unknowns that a rule depends on."""
    unknowns = {symbol.name for symbol in symbols_in(rule.residual)} & model.unknowns.keys()
    if not (names := model.jets.fields(rule.residual) | unknowns):
        raise InputError(
            "it holds no field or unknown, or they cancel, so training cannot change it. "
            f"The fields are: {', '.join(model.own_fields)}."
        )
    for name in sorted(names & model.linked.keys()):
        first = model.linked[name]
        differs = rule.likelihood != first.likelihood
        if differs and (isinstance(first.likelihood, Categorical) or rule.likelihood.classifies):
            raise InputError(
                f"'{name}' holds the classes of {first.subject}. Use it only in data with the "
                "same likelihood and the same classes."
            )
    return names


def require_finite(formula: Expr, points: Points, domain: Domain) -> None:
    """Refuse a formula with a part that depends on the point alone and is not finite."""

    def visit(node: Expr, rows: np.ndarray) -> None:
        """`rows` are the points at which no `where` hides this part."""
        if (key := (node, rows.tobytes())) in seen:
            return
        seen.add(key)
        fixed = _is_fixed(node, points)
        if fixed and not (rows := rows & ~np.isfinite(evaluate(node, points))).any():
            return
        if node.func is f.where:
            test, chosen, otherwise = node.args
            if not _is_fixed(test, points):
                visit(test, rows)
            visit(chosen, rows & _may_be(True, test, points))
            visit(otherwise, rows & _may_be(False, test, points))
        else:
            for arg in node.args:
                visit(arg, rows)
        if fixed:
            raise InputError(
                f"{_spell(node)} is not finite at {domain.spell(points, int(rows.argmax()))}. "
                "Multiply it out, guard it with where(), or keep the place clear of that point."
            )

    seen: set[tuple[Expr, bytes]] = set()
    visit(formula, np.ones(count(points), bool))


def _may_be(outcome: bool, test: Expr, points: Points) -> np.ndarray:
    """Return the points at which the test can have this outcome for some values of the fields."""
    if _is_fixed(test, points):
        return (evaluate(test, points) != 0) == outcome
    if test.func in (f.all_of, f.any_of):
        each = [_may_be(outcome, arg, points) for arg in test.args]
        return np.all(each, axis=0) if outcome == (test.func is f.all_of) else np.any(each, axis=0)
    if test.func is f.negation:
        return _may_be(not outcome, test.args[0], points)
    return np.ones(count(points), bool)


def _spell(formula: Expr) -> str:
    text = sstr(formula, full_prec=False).replace("**", "^")
    return re.sub(r"\d+\.\d+(e[-+]\d+)?", lambda number: f"{float(number[0]):g}", text)[:80]


def _is_fixed(node: Expr, points: Points) -> bool:
    return all(symbol.name in points for symbol in symbols_in(node))
