"""The keys `frame` and `complex`, and the real columns that stand for a vector or complex name."""

from collections.abc import Mapping
from typing import Any

from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import parts, replace, split_jumps, symbols_in
from pinnsweep.formulas.complex_numbers import PARTS, from_parts, is_complex, rectangular
from pinnsweep.formulas.frames import CoordinateSystem
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tensors import Value, alike, components, each, entries
from pinnsweep.formulas.tokens import spelling
from pinnsweep.geometry.domain import Domain
from pinnsweep.problem.outline import names
from pinnsweep.problem.reading.entries import member, read_value, restricted
from pinnsweep.support.errors import InputError, about

AXIS = 1e-3  # of the largest radius: the limit is used within it, with an error of its square

Content = Mapping[str, Any]
Layout = dict[str, str]  # the column of each component, by its suffix; a zero has none


def read_frame(content: Content, scope: Scope) -> None:
    if (frame := content.get("frame")) is not None:
        with about("frame"):
            scope.system = CoordinateSystem(scope.system.space, str(frame).lower())


def require_radius(scope: Scope, domain: Domain) -> None:
    if (radius := scope.system.radius) and (low := domain.bounds[radius][0]) < 0:
        raise InputError(
            f"domain.{radius}: it is a radius, and starts at {low:g}. Start it at 0 or above."
        )


def regular_on_axis(formula: Expr, scope: Scope, domain: Domain) -> Expr:
    """Return the formula with each quotient such as u/r replaced by its limit u_r near the axis.

    A solution vanishes there only to within its error, which the quotient would amplify.
    """
    radius, jets = scope.system.radius, scope.jets
    if radius is None or domain.bounds[radius][0] > 0:
        return formula
    r = Symbol(radius)
    is_near = f.lt(r, f.number(AXIS * domain.bounds[radius][1]))
    limits = {}
    for node in parts(formula):
        if node.is_Mul and 1 / r in node.args and jets.fields(node):
            slope = split_jumps(jets.differentiate(node * r, scope.axis(radius)))[0]
            limits[node] = f.where(is_near, slope, node)
    return replace(formula, limits)


def declare_fields(content: Content, scope: Scope) -> None:
    """Declare the fields. A complex one is defined by two real ones, its parts."""
    with about("fields"):
        typed = content.get("fields")
        if "complex" in str(typed) and not all(str(x).isidentifier() for x in _listed(typed)):
            raise InputError("list the names alone, and add a key such as 'complex: [p]'.")
        fields = [scope.declare(name, "field") for name in names("u" if typed is None else typed)]
    with about("complex"):
        chosen = [member(x, fields, "listed in `fields`") for x in _listed(content.get("complex"))]
    for name in fields:
        del scope.kinds[name]
        if name in chosen:
            pair = [f"{name}.{part}" for part in PARTS]
            scope.kinds |= {name: "definition"} | dict.fromkeys(pair, "field")
            scope.values[name] = from_parts(*map(Symbol, pair))
        else:
            scope.kinds[name] = "field"


def _listed(typed: object) -> list[Any]:
    if isinstance(typed, Mapping):
        return [f"{name}: {value}" for name, value in typed.items()]
    return [] if typed in (None, []) else names(typed)


def real_fields(typed: object, scope: Scope, what: str) -> list[str]:
    """Return the field of this name, or both parts of a complex one."""
    fields = scope.named("field")
    name = member(typed, dict.fromkeys(field.partition(".")[0] for field in fields), what)
    return [field for field in fields if field.partition(".")[0] == name]


def real_components(name: str, value: Value, scope: Scope) -> dict[str, Expr]:
    return {name + suffix: part for suffix, part in components(value, scope.system.names)}


def columns_of(scope: Scope) -> tuple[dict[str, Expr], dict[str, Layout]]:
    """Return the real formulas that can be measured, and the layout of each name that has several.

    They are the fields, and the definitions of fields or unknowns that hold everywhere. A
    component that equals another column, as in U = [u, v] or a symmetric matrix, is that column.
    """
    split = {
        name: {
            k: split_jumps(v)[0] for k, v in real_components("", scope.values[name], scope).items()
        }
        for name in scope.named("field", "definition")
    }
    split = {name: reals for name, reals in split.items() if _is_observable(reals, scope)}
    known = {reals[""]: name for name, reals in reversed(split.items()) if "" in reals}
    found, layouts = {}, dict[str, Layout]()
    for name, reals in split.items():
        own = dict(known)
        for suffix, formula in reals.items():
            if suffix and formula != 0:
                layouts.setdefault(name, {})[suffix[1:]] = own.setdefault(formula, name + suffix)
            if not suffix or own.get(formula) == name + suffix:
                found[name + suffix] = formula
    return found, layouts


def _is_observable(reals: Mapping[str, Expr], scope: Scope) -> bool:
    """Return whether these formulas depend on something trained, and not on a normal."""
    symbols = {symbol for formula in reals.values() for symbol in symbols_in(formula)}
    slopes = scope.jets.slopes
    names = {slopes[symbol].field if symbol in slopes else symbol.name for symbol in symbols}
    trained = names & set(scope.named("field", "unknown", "integral"))
    return bool(trained) and names <= scope.kinds.keys()


def scalar_entries(typed: Content, scope: Scope) -> dict[str, Any]:
    """Return the entries of `exact` that name no vector, matrix or complex value."""
    layouts = columns_of(scope)[1]
    return {name: value for name, value in typed.items() if spelling(name) not in layouts}


def exact_components(typed: Content, scope: Scope, exact: Mapping[str, Expr]) -> dict[str, Expr]:
    """Return the other entries of `exact` by column. `exact` has the unknowns' true values."""
    truths = {
        Symbol(name): value for name, value in exact.items() if name in scope.named("unknown")
    }
    found, layouts = {}, columns_of(scope)[1]
    for name, text in typed.items():
        if layout := layouts.get(name := spelling(name)):
            with about(f"exact.{name}"):
                own, true = scope.values[name], read_value(text, scope, "coordinate", "unknown")
                alike(own, true, "equates")
                true = each(lambda _, entry: replace(entry, truths), own, true)
                is_split = any(map(is_complex, entries(own)))
                if not is_split and any(map(is_complex, entries(true))):
                    raise InputError(f"it is complex, and {name} is real. Take re() of it.")
                for suffix, part in components(true, scope.system.names, is_split):
                    if suffix[1:] in layout:
                        found[layout[suffix[1:]]] = restricted(part, scope, "coordinate")
    return found


def refuse_real_fields(residual: Value, scope: Scope) -> None:
    """Refuse a complex equation of real fields, unless they are a defined value's two parts."""
    if not any(map(is_complex, entries(residual))):
        return
    defined = (entries(scope.values[name]) for name in scope.named("definition"))
    held = {
        field.partition("[")[0] for entry in entries(residual) for field in scope.jets.fields(entry)
    }
    pairs = [
        map(scope.jets.fields, rectangular(z)) for own in defined for z in own if is_complex(z)
    ]
    if held and not any(a and b and a.isdisjoint(b) and held & (a | b) for a, b in pairs):
        name = min(held)
        raise InputError(
            f"it is complex, and the field {name} is real. Add the key 'complex: [{name}]', or "
            "take re() of the complex part."
        )
