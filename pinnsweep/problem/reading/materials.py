"""The key `materials`: where each lies, and names that have a value in each."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

from sympy import Expr, nan

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import parts, replace, symbols_in
from pinnsweep.formulas.scope import Material, Scope
from pinnsweep.formulas.tensors import Value, alike, each, entries
from pinnsweep.formulas.tokens import FormulaError, is_name, spelling, tokenize
from pinnsweep.geometry.closure import closed_at_boundary
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.problem.outline import section
from pinnsweep.problem.reading.entries import Readers, read_marked
from pinnsweep.problem.reading.files import TableFiles
from pinnsweep.problem.reading.partition import sample_pieces
from pinnsweep.problem.reading.region import read_body
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError, about

Entries = dict[str, dict[str, Any]]  # by material, with the one that is the rest last


def declare_materials(content: Mapping[str, Any], scope: Scope) -> None:
    """Declare each material, and each name that they give values to."""
    materials = _entries(content)
    taken = {*scope.kinds, "boundary", "box", *map(spelling, section(content, "region"))}
    for name in _value_names(materials):
        with about("materials"):
            if (kind := scope.kinds.get(name)) is not None:
                raise InputError(
                    f"'{name}' is also declared as a {kind}. Give it a value in each material and "
                    "nowhere else, or rename one."
                )
            taken.add(scope.declare(name, "definition"))
    for name in materials:
        if name in taken or not is_name(name):
            raise InputError(f"materials: '{name}' is taken, or is no name. Rename the material.")
    scope.materials = dict.fromkeys(materials)


def _entries(content: Mapping[str, Any]) -> Entries:
    found = {}
    for name, entry in section(content, "materials").items():
        with about(f"materials.{name}"):
            if not isinstance(entry, Mapping):
                raise InputError("it needs its values. Write it as in {where: x < 0.5, k: 2}.")
            values = section({"materials": entry}, "materials")
            found[spelling(name)] = {spelling(key): value for key, value in values.items()}
    if len(found) > limits.MATERIALS:
        raise InputError(
            f"there are {len(found)} materials, and the limit is {limits.MATERIALS}. Join some."
        )
    if len(rest := [name for name, entry in found.items() if "where" not in entry]) > 1:
        raise InputError(
            f"materials: {' and '.join(rest)} have no `where`, and only one can be the rest. Add "
            "one, as in 'where: x < 0.5'."
        )
    return dict(sorted(found.items(), key=lambda item: item[0] in rest))


def _value_names(materials: Entries) -> list[str]:
    return [*dict.fromkeys(k for entry in materials.values() for k in entry if k != "where")]


def material_readers(
    content: Mapping[str, Any], scope: Scope, finder: Callable[[], PlaceFinder], files: TableFiles
) -> Readers:
    """Return readers of the materials' places and values, which may use definitions."""
    materials, tests = _entries(content), dict[str, Expr]()

    def read_place(name: str) -> None:
        test = read_body(materials[name]["where"], scope, finder().domain, files)
        if "t" in map(str, symbols_in(test)):
            raise InputError(
                "it depends on t, and an interface cannot move. Map it to a fixed one."
            )
        tests[name] = closed_at_boundary(test, finder())
        if len(tests) == len(placed):
            scope.materials = _exclusive(materials, tests)

    placed = [name for name, entry in materials.items() if "where" in entry]
    if not placed:
        scope.materials = _exclusive(materials, tests)
    readers: Readers = {f"materials.{name}.where": partial(read_place, name) for name in placed}
    for name in _value_names(materials):
        readers[f"materials: {name}"] = partial(_read_values, name, materials, scope)
    return readers


def _exclusive(materials: Entries, tests: Mapping[str, Expr]) -> dict[str, Material | None]:
    """Return materials that do not overlap. The first match holds, and the last is the rest."""
    found, earlier = dict[str, Material | None](), list[Expr]()
    for name, entry in materials.items():
        test = tests.get(name, f.ONE)
        own = [test] * (len(earlier) < len(materials) - 1)
        values = dict.fromkeys(earlier, f.ZERO) | dict.fromkeys(own, f.ONE)
        exclusive = reduce(f.all_of, [*map(f.negation, earlier), *own], f.ONE)
        absent = [key for key in _value_names(materials) if key not in entry]
        found[name] = Material(test, exclusive, {k: v for k, v in values.items() if k.args}, absent)
        earlier.append(test)
    return found


def _read_values(name: str, materials: Entries, scope: Scope) -> None:
    """Join a name's values by `where`. It is NaN in a material that gives it none."""
    values: dict[str, Value] = {}
    for material, entry in materials.items():
        if name in entry:
            with about(f"in {material}"):
                value = read_marked(entry[name], scope)
                for other in values.values():
                    alike(other, value, "has, by material,")
            values[material] = each(
                partial(replace, replacements=scope.material(material).values), value
            )
    *first, last = materials
    joined = values.get(last, nan)
    for material in reversed(first):
        joined = each(
            partial(f.where, scope.material(material).typed), values.get(material, nan), joined
        )
    scope.values[name] = joined


def check_materials(scope: Scope, finder: PlaceFinder) -> None:
    """Refuse a material that is empty, and a part of the region that is in no material."""
    materials = {name: scope.material(name) for name in scope.materials}
    for name, material in materials.items():
        if sample_pieces(finder.interior.within(material.test)) is None:
            raise InputError(
                f"materials.{name}: no part of the region is left for it. Check its `where` and "
                "its units. Where two overlap, the first one holds."
            )
    if materials:
        covered = reduce(f.any_of, (material.typed for material in materials.values()))
        if bare := sample_pieces(finder.interior.within(f.negation(covered))):
            raise InputError(
                f"materials: none holds at {finder.domain.spell(bare, 0)}. Leave `where` out of "
                "one, which is then the rest."
            )


def refuse_missing(formula: Expr, text: str, material: str, scope: Scope) -> None:
    """Refuse a formula that needs a value which the material lacks, at the name that needs it."""

    def lacks(name: str) -> bool:
        own = (replace(each, values) for each in entries(scope.values.get(name, f.ZERO)))
        return any(nan in parts(entry) for entry in own)

    if nan in parts(formula):
        values, absent = scope.material(material).values, scope.material(material).absent
        for token in tokenize(text):
            if token.kind == "name" and (lacks(token.text) or lacks(token.text.rpartition("_")[0])):
                name = token.text if token.text in absent else " or ".join(absent)
                raise FormulaError(
                    text,
                    token.column,
                    f"the material {material} has no value of {name}. Add it under "
                    f"materials.{material}, or keep this to the others with 'in'.",
                )
        raise InputError(f"it needs a value that the material {material} lacks. Add it there.")
