"""Reads one entry of a problem file as a number or a formula, checking the names it uses."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from sympy import Expr

from pinnsweep.formulas.calculus import split_jumps, symbols_in
from pinnsweep.formulas.parser import parse_formula
from pinnsweep.formulas.scope import Scope, Unresolved
from pinnsweep.formulas.tokens import spelling
from pinnsweep.problem.outline import formula_text, section
from pinnsweep.support.errors import InputError, about


def read_formula(value: object, scope: Scope, *kinds: str) -> Expr:
    """Return a formula that may use constants and names of these kinds."""
    formula, _ = split_jumps(parse_formula(formula_text(value), scope))
    return restricted(formula, scope, *kinds)


def restricted(formula: Expr, scope: Scope, *kinds: str) -> Expr:
    for symbol in symbols_in(formula):
        slope = scope.jets.slopes.get(symbol)
        if (kind := scope.kinds.get(slope.field if slope else symbol.name)) not in kinds:
            if kind == "integral":
                raise InputError(
                    "it holds an integral that has to be trained. Here an integral must be of a "
                    "known formula, over a box, with no coordinate left. Write its closed form."
                )
            allowed = "".join(f" or {kind}s" for kind in kinds)
            raise InputError(
                f"it depends on {symbol}, but may use only constants{allowed}. Remove that, or "
                "name the quantity under `define`."
            )
    return formula


def read_number(value: object, scope: Scope) -> float:
    return float(read_formula(value, scope))


def read_positive(value: object, scope: Scope) -> float:
    if (number := read_number(value, scope)) <= 0:
        raise InputError(f"it is {number:g}, but must be above zero. Give its usual size.")
    return number


def member(typed: object, known: Collection[str], what: str) -> str:
    """Return a name after checking that it was declared."""
    if (name := spelling(str(typed))) not in known:
        choices = f"Choose from: {', '.join(known)}." if known else "Remove it."
        raise InputError(f"'{typed}' is not {what}. {choices}")
    return name


def read_in_any_order(
    content: Mapping[str, Any], key: str, scope: Scope, read: Callable[[str, Scope], Expr]
) -> None:
    """Give declared names their values. Each may use the others, in whatever order they stand."""
    waiting = {k: v for k, v in section(content, key).items() if spelling(k) not in scope.values}
    while waiting:
        needs = {}
        for name, value in waiting.items():
            try:
                with about(f"{key}.{name}"):
                    scope.values[spelling(name)] = read(formula_text(value), scope)
            except Unresolved as pending:
                needs[name] = str(pending)
        if len(needs) == len(waiting):
            name, needed = next(iter(needs.items()))
            raise InputError(
                f"{key}.{name}: it needs '{needed}', which cannot be worked out before it. "
                "Write it without going round in a circle."
            )
        waiting = {name: waiting[name] for name in needs}
