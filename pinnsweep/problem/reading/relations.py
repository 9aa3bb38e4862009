"""Entries of `equations` and `conditions`, as rules with their places."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from sympy import Add, Expr, Tuple

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import normal, replace, split_jumps, symbols_in
from pinnsweep.formulas.parser import Inequality, Where, parse_relation
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tensors import Value
from pinnsweep.formulas.unsupported import fixed_in_advance, place_text
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.geometry.places import Place
from pinnsweep.problem.model import Rule
from pinnsweep.problem.outline import formula_text
from pinnsweep.problem.reading.components import real_components, refuse_real_fields
from pinnsweep.problem.reading.entries import restricted
from pinnsweep.support.errors import InputError, about


def relation_rules(
    kind: Literal["equation", "condition"],
    entries: Mapping[str, Any],
    scope: Scope,
    finder: PlaceFinder,
) -> Iterator[Rule]:
    for name, value in entries.items():
        with (
            about(f"{kind}s.{name}"),
            fixed_in_advance(place_text(str(value)), scope.kinds, scope.jets),
        ):
            text = " ".join(formula_text(value).split())
            if "periodic" in text.split() and "periodic" not in scope.kinds:
                raise InputError(
                    "'periodic in x' stands alone, under `conditions`. Write just that."
                )
            marked, where = parse_relation(formula_text(value), scope)
            margins = marked.margins if isinstance(marked, Inequality) else ()
            terms = _terms(name, _violation(margins) if margins else marked, scope)
            together = Tuple(*(split_jumps(term)[0] for term in terms.values()))
            fields = {scope.kinds.get(field) for field in scope.jets.fields(together)}
            if kind == "condition" and where == Where() and "field" in fields and not margins:
                raise InputError(
                    f"it has no place. Add one, such as 'on boundary' or 'at "
                    f"{scope.coordinates[0]} = {finder.domain.low[0]:g}', or move it to "
                    "`equations`."
                )
            # On a boundary, a test such as `normal(x) < 0` picks out the inflow.
            normals = [normal(x) for x in scope.coordinates if where.on or where.beyond is not None]
            for symbol in symbols_in(where.test):
                if symbol not in normals:
                    restricted(symbol, scope, "coordinate")
            place = _place(together, where, bool(margins), scope, finder)
            margins = tuple(with_normals(split_jumps(margin)[0], place) for margin in margins)
            for label, term in terms.items():
                residual, jumps = split_jumps(term)
                residual = with_normals(residual, place)
                if residual != 0 or len(terms) == 1:
                    yield Rule(
                        label,
                        kind,
                        name,
                        text,
                        residual,
                        place,
                        where,
                        jumps,
                        margins=margins,
                        marked=term,
                    )


def _terms(name: str, marked: Value, scope: Scope) -> dict[str, Expr]:
    """Return a term for each real component, without those that say 0 = 0 or repeat another."""
    refuse_real_fields(marked, scope)
    found = real_components(name, marked, scope)
    first = {split_jumps(term)[0]: label for label, term in reversed(found.items())}
    kept = {label for residual, label in first.items() if residual != 0}
    return {label: term for label, term in found.items() if label in kept} or {name: f.ZERO}


def _violation(margins: tuple[Expr, ...]) -> Expr:
    return Add(*(f.where(f.lt(margin, f.ZERO), margin, f.ZERO) for margin in margins))


def _place(residual: Expr, where: Where, bound: bool, scope: Scope, finder: PlaceFinder) -> Place:
    """Return the rule's place. It is one point if the rule depends on no coordinate."""
    names = {symbol.name for symbol in symbols_in(residual)} | scope.jets.fields(residual)
    integrals, axes = names & set(scope.named("integral")), scope.jets.axes(residual)
    named = {*scope.jets.axes(where.test), *(scope.space if where.on else ())}
    if integrals and named and named.isdisjoint(axes):
        raise InputError(
            "integrals over a boundary or a place are not supported: an integral covers the region "
            "or its own range. Remove the place, and write integral(u, x, 0, 1) for a range, "
            "integral(where(x < y, u, 0)) for a part, or 'integral(u, y) = 1 at x = 0' for a face."
        )
    if (integrals or bound) and not axes and where == Where():
        point = finder.domain.array(finder.interior.survey)[0]
        where = Where(at=tuple(enumerate(point.tolist())))
    return finder.place(where)


def with_normals(residual: Expr, place: Place) -> Expr:
    """Substitute constant components of the normal, since a zero removes a derivative."""
    components = dict(zip(map(normal, place.domain.names), place.patches.normals.T, strict=True))
    if not place.has_normals and components.keys() & symbols_in(residual):
        raise InputError(
            "its place has no outward normal. Use u_n and normal() on a boundary or at a face of "
            "the box, and u_x elsewhere."
        )
    return replace(residual, {s: f.number(v[0]) for s, v in components.items() if not np.ptp(v)})
