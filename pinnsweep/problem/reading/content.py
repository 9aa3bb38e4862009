"""Builds a `Model` from the keys of a problem file."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import replace, split_jumps, symbols_in
from pinnsweep.formulas.complex_numbers import from_parts
from pinnsweep.formulas.parser import parse_value
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tokens import names_in, spelling
from pinnsweep.formulas.unsupported import (
    NO_MOVING_BOUNDARY,
    NO_UNKNOWN_LAW,
    fixed_in_advance,
)
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.problem.likelihoods import output_name
from pinnsweep.problem.model import Model
from pinnsweep.problem.outline import exact_fields, formula_text, names, pair, section, table_entry
from pinnsweep.problem.reading.components import (
    columns_of,
    declare_fields,
    exact_components,
    read_frame,
    real_components,
    real_fields,
    regular_on_axis,
    require_radius,
    scalar_entries,
)
from pinnsweep.problem.reading.entries import (
    member,
    read_formula,
    read_in_any_order,
    read_marked,
    read_number,
    read_value,
    restricted,
    value_readers,
)
from pinnsweep.problem.reading.files import TableFiles
from pinnsweep.problem.reading.integrals import Integrals
from pinnsweep.problem.reading.materials import check_materials, declare_materials, material_readers
from pinnsweep.problem.reading.measurements import Reader, data_rules, read_columns
from pinnsweep.problem.reading.region import read_region, with_shape_ranges
from pinnsweep.problem.reading.relations import relation_rules
from pinnsweep.problem.reading.splitting import split_fields
from pinnsweep.problem.reading.tabulated import read_tabulated, require_coverage
from pinnsweep.problem.reading.unknowns import (
    declare_functions,
    is_function,
    read_constants,
    read_functions,
    with_functions,
)
from pinnsweep.problem.series import UnknownFunction
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError, about

Content = Mapping[str, Any]
_PERIODIC = re.compile(r"\s*periodic(?:\s+in\s+(.*?))?\s*", re.IGNORECASE | re.DOTALL)


def read_model(
    content: Content, file: str | TableFiles, read: Reader = read_columns
) -> tuple[Model, Scope]:
    """Return the model of the problem in `file`, or of the one whose tables are given."""
    files = TableFiles(content, file) if isinstance(file, str) else file
    content = with_shape_ranges(content, files)
    tables = {name: table_entry(value) for name, value in section(content, "data").items()}
    scope, noises = _declare(content, tables)
    conditions = section(content, "conditions")
    periodic = {k: m for k, v in conditions.items() if (m := _PERIODIC.fullmatch(str(v)))}
    domain = cache(lambda: _domain(content, scope, periodic, files))
    integrals = scope.integrate = Integrals(scope, domain)
    functions = read_tabulated(section(content, "define"), files, scope)
    scope.values |= functions
    read_in_any_order(value_readers(content, "constants", scope, read_value))
    lazy_finder = cache(lambda: PlaceFinder(integrals.domain))
    materials = material_readers(content, scope, lazy_finder, files)
    read_in_any_order(materials | value_readers(content, "define", scope, read_marked))
    check_materials(scope, finder := lazy_finder())
    require_radius(scope, finder.domain)
    placed = {name: value for name, value in conditions.items() if name not in periodic}
    rules = [
        *relation_rules("equation", section(content, "equations"), scope, finder),
        *relation_rules("condition", placed, scope, finder),
    ]
    for name, entry in tables.items():
        with about(f"data.{name}"):
            rules += data_rules(name, entry, files, finder.domain, scope, noises, read)
    fields = tuple(scope.named("field"))
    rules += integrals.rules(finder)
    unknowns = section(content, "unknowns")
    exact, sought = _exact(exact_fields(content), scope, read_functions(unknowns, scope))
    columns, layouts = columns_of(scope)
    constants = (real_components(k, scope.values[k], scope) for k in scope.named("constant"))
    model = Model(
        finder.domain,
        scope.jets,
        {name: float(value) for parts in constants for name, value in parts.items()},
        (*fields, *(name for name in integrals.auxiliary if name in scope.jets.reads)),
        {
            k: regular_on_axis(v, scope, finder.domain)
            for k, v in columns.items()
            if k not in fields
        },
        read_constants(unknowns, scope) | integrals.unknowns(rules),
        tuple(rules),
        _ansatz(section(content, "ansatz"), scope),
        exact,
        finder.interior,
        tuple(name for name in finder.domain.region if finder.domain.shape_of(name).is_idle(name)),
        integrals.auxiliary,
        functions,
        sought,
        layouts=layouts,
    )
    require_coverage(model)
    _refuse_only_bounded(model)
    return split_fields(with_functions(model), scope, finder), scope


def _refuse_only_bounded(model: Model) -> None:
    for name in model.own_fields:
        rules = [rule for rule in model.rules if name in model.jets.fields(rule.residual)]
        if rules and all(rule.margins for rule in rules) and name not in model.linked:
            raise InputError(
                f"fields: '{name}' is only in inequalities, which many functions satisfy. Add an "
                "equation or data."
            )


def _declare(content: Content, tables: Mapping[str, Content]) -> tuple[Scope, list[str]]:
    """Declare all names, including the fields that are the noise level of some data."""
    coordinates = section(content, "domain")
    with about("domain"):
        if not 1 <= len(coordinates) <= limits.COORDINATES:
            raise InputError(
                f"it needs 1 to {limits.COORDINATES} coordinates, and has {len(coordinates)}. "
                "Give each its two ends, as in 'x: [0, 1]'. To fit the columns of a table, write "
                "'features: all' instead."
            )
        Scope(coordinates)
    parameters = section(content, "parameters")
    with about("parameters"):
        if "t" in parameters:
            raise InputError(
                "t is time. Put it under `domain`, or give the parameter another name."
            )
        if len(coordinates) + len(parameters) > limits.COORDINATES:
            raise InputError(
                f"with the coordinates they pass the limit of {limits.COORDINATES}. Make some of "
                "them constants."
            )
        scope = Scope(coordinates, parameters)
    read_frame(content, scope)
    declare_fields(content, scope)
    noises = []
    for name, entry in tables.items():
        if (noise := entry.get("noise")) is not None:
            with about(f"data.{name}: noise"):
                known = scope.kinds.get(spelling(str(noise))) == "field"
                noises.append(spelling(noise) if known else scope.declare(noise, "field"))
    reads = dict.fromkeys(scope.named("field"), tuple(range(len(scope.coordinates))))
    for name, used in section(content, "depends").items():
        with about(f"depends.{name}"):
            if used == []:
                raise InputError("a field of no coordinates is a constant. Put it in `unknowns`.")
            if set(map(str, names(used))) & reads.keys():
                raise InputError(NO_UNKNOWN_LAW)
            for field in real_fields(name, scope, "listed in `fields`"):
                reads[field] = tuple(sorted({scope.axis(spelling(str(x))) for x in names(used)}))
    scope.values |= {field: scope.jets.add(field, axes) for field, axes in reads.items()}
    declare_functions(section(content, "unknowns"), scope)
    for key, kind in (("constants", "constant"), ("unknowns", "unknown"), ("define", "definition")):
        for name, entry in section(content, key).items():
            with about(key):
                if not (kind == "unknown" and is_function(entry)):
                    scope.declare(name, kind)
    scope.values |= {name: Symbol(name) for name in scope.named("unknown")}
    declare_materials(content, scope)
    scope.refuse_ambiguous()
    return scope, noises


def _domain(
    content: Content, scope: Scope, periodic: Mapping[str, re.Match[str]], files: TableFiles
) -> Domain:
    bounds = []
    parameters = section(content, "parameters")
    for name, ends in (section(content, "domain") | parameters).items():
        key = "parameters" if name in parameters else "domain"
        with about(f"{key}.{name}"), fixed_in_advance(str(ends), scope.kinds, scope.jets):
            if name != "t" and "t" in scope.coordinates and "t" in names_in(str(ends)):
                raise InputError(
                    f"it depends on t, but may use only constants: {NO_MOVING_BOUNDARY}"
                )
            low, high = (read_number(end, scope) for end in pair(ends))
            if high - low <= 1e-10 * max(abs(low), abs(high)):
                raise InputError(
                    f"it runs from {low:g} to {high:g}. Give two different ends, the lower first."
                )
            if not 1 / limits.WIDTH <= high - low <= limits.WIDTH:
                raise InputError(
                    f"it is {high - low:g} wide, and the limits are {1 / limits.WIDTH:g} and "
                    f"{limits.WIDTH:g}. Choose another unit."
                )
            bounds.append((low, high))
    axes = set()
    for name, match in periodic.items():
        with about(f"conditions.{name}"):
            if not match[1]:
                raise InputError("it names no coordinate. Write 'periodic in x'.")
            axes |= {scope.axis(spelling(x)) for x in re.split(r"\s*,\s*|\s+and\s+", match[1])}
    low_ends, high_ends = np.array(bounds).T
    box = Domain(scope.coordinates, low_ends, high_ends, tuple(sorted(axes)), scope.parameters)
    return read_region(section(content, "region"), scope, box, files)


def _ansatz(entries: Content, scope: Scope) -> dict[str, Expr]:
    formulas = {}
    for name, value in entries.items():
        with about(f"ansatz.{name}"):
            fields = real_fields(name, scope, "a field")
            reads = scope.jets.reads[fields[0]]
            outputs = [scope.jets.add(output_name(field), reads) for field in fields]
            scope.values["net"] = from_parts(*outputs) if len(outputs) > 1 else outputs[0]
            text = re.sub(rf"^\s*{re.escape(name)}\s*=", "", formula_text(value))
            parts = real_components(spelling(name), parse_value(text, scope), scope)
            del scope.values["net"]
            if list(parts) != fields:
                kind = "complex" if len(fields) > 1 else "real"
                raise InputError(f"it must be a {kind} scalar, as {name} is. Write one with 'net'.")
            for field, output in zip(fields, outputs, strict=True):
                formulas[field] = split_jumps(parts[field])[0]
                _check_ansatz(formulas[field], field, output, scope)
    return formulas


def _check_ansatz(formula: Expr, field: str, output: Symbol, scope: Scope) -> None:
    if output not in symbols_in(formula):
        raise InputError("it leaves nothing to train. Use 'net', as in x*(1 - x)*net.")
    allowed = {output, *(scope.jets.coordinates[axis] for axis in scope.jets.reads[field])}
    for symbol in symbols_in(formula):
        if symbol not in allowed and scope.kinds.get(symbol.name) != "unknown":
            raise InputError(
                f"it depends on {symbol}, but may use only net, constants, unknowns and "
                f"the coordinates of {field}. Remove that."
            )


def _exact(
    entries: Content, scope: Scope, functions: dict[str, UnknownFunction]
) -> tuple[dict[str, Expr], dict[str, UnknownFunction]]:
    """Read `exact`. Its formulas may use the unknowns, which then have their true values.

    A law, such as k(T), is an unknown function of fields. Its true formula is stored with the
    function.
    """
    known = [*columns_of(scope)[0], *scope.named("unknown")]
    typed = {}
    for name, value in scalar_entries(entries, scope).items():
        with about("exact"):
            typed[member(name, known, "a field, defined from one, or an unknown")] = value
    exact: dict[str, Expr] = {}
    laws = [name for name, each in functions.items() if set(each.of) - set(scope.coordinates)]
    for name in sorted(typed, key=lambda name: scope.kinds.get(name) != "unknown"):
        with about(f"exact.{name}"):
            kinds: tuple[str, ...] = (
                () if scope.kinds.get(name) == "unknown" else ("coordinate", "unknown")
            )
            truths = {Symbol(k): v for k, v in exact.items() if scope.kinds.get(k) == "unknown"}
            kinds += ("field",) * (name in laws)
            formula = replace(read_formula(typed[name], scope, *kinds), truths)
            if name not in laws:
                exact[name] = restricted(formula, scope, "coordinate")
            elif {symbol.name for symbol in symbols_in(formula)} <= set(of := functions[name].of):
                functions = functions | {name: functions[name]._replace(exact=formula)}
            else:
                raise InputError(f"it may depend only on {' and '.join(of)}. Remove the rest.")
    return exact | exact_components(entries, scope, exact), functions
