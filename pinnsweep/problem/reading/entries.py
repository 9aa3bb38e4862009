"""Reads one entry of a problem file as a number or a formula, checking the names it uses."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from sympy import Expr

from pinnsweep.formulas.calculus import split_jumps, symbols_in
from pinnsweep.formulas.complex_numbers import IMAGINARY
from pinnsweep.formulas.parser import parse_formula, parse_value
from pinnsweep.formulas.scope import Scope, Unresolved
from pinnsweep.formulas.tensors import Value, each
from pinnsweep.formulas.tokens import spelling
from pinnsweep.problem.outline import formula_text, section
from pinnsweep.support.errors import InputError, about

Readers = dict[str, Callable[[], None]]  # by the entry that each reads


def read_formula(value: object, scope: Scope, *kinds: str) -> Expr:
    """Return a formula that may use constants and names of these kinds."""
    formula, _ = split_jumps(parse_formula(formula_text(value), scope))
    return restricted(formula, scope, *kinds)


def read_value(value: object, scope: Scope, *kinds: str) -> Value:
    """Return what `read_formula` does, for an entry that may be a vector, a matrix or complex."""
    return each(
        lambda entry: restricted(split_jumps(entry)[0], scope, *kinds), read_marked(value, scope)
    )


def read_marked(value: object, scope: Scope) -> Value:
    """Return a value that may use any name, with its jump marks. A YAML list is a vector."""

    def text(value: object) -> str:
        return (
            f"[{', '.join(map(text, value))}]" if isinstance(value, list) else formula_text(value)
        )

    return parse_value(text(value), scope)


def restricted(formula: Expr, scope: Scope, *kinds: str) -> Expr:
    """Return the formula, after checking that it uses only constants and names of these kinds."""
    for symbol in symbols_in(formula):
        slope = scope.jets.slopes.get(symbol)
        kind = scope.kinds.get(slope.field if slope else symbol.name)
        if kind not in kinds and symbol != IMAGINARY:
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


def value_readers(
    content: Mapping[str, Any], key: str, scope: Scope, read: Callable[[object, Scope], Value]
) -> Readers:
    """Return the readers of the entries under a key that have no value yet."""

    def assign(name: str, value: object) -> None:
        scope.values[spelling(name)] = read(value, scope)

    return {
        f"{key}.{name}": partial(assign, name, value)
        for name, value in section(content, key).items()
        if spelling(name) not in scope.values
    }


def read_in_any_order(waiting: Readers) -> None:
    """Run the readers. Each may use the others' values, in whatever order they stand."""
    while waiting:
        needs = {}
        for subject, read in waiting.items():
            try:
                with about(subject):
                    read()
            except Unresolved as pending:
                needs[subject] = str(pending)
        if len(needs) == len(waiting):
            subject, needed = next(iter(needs.items()))
            if subject.startswith("constants.") and f"constants.{needed}" not in needs:
                raise InputError(
                    f"{subject}: it needs '{needed}', which is no constant. Move it to `define`."
                )
            raise InputError(
                f"{subject}: it needs '{needed}', which cannot be worked out before it. "
                "Write it without going round in a circle."
            )
        waiting = {subject: waiting[subject] for subject in needs}
