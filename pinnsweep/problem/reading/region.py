"""The key `region`, and the `where` of a material. Each kind of shape reads its own entries."""

import dataclasses
import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from sympy import Expr

from pinnsweep.formulas.calculus import split_jumps
from pinnsweep.formulas.parser import parse_test
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tokens import spelling
from pinnsweep.formulas.unsupported import fixed_in_advance
from pinnsweep.geometry.domain import Domain, inequality
from pinnsweep.geometry.shapes.base import RegionEntry, Shape, TypedEntry
from pinnsweep.geometry.shapes.kinds import KINDS, kind_of
from pinnsweep.problem.outline import check_keys, formula_text, names, section
from pinnsweep.problem.reading.entries import read_number, restricted
from pinnsweep.problem.reading.files import TableFiles
from pinnsweep.support.errors import InputError, about, suggest

Content = Mapping[str, Any]


def with_shape_ranges(content: Content, files: TableFiles) -> Content:
    """Return the problem with the coordinates of space that its `domain` leaves to a shape."""
    domain = section(content, "domain")
    for name, entry in section(content, "region").items():
        if kind := kind_of(entry):
            with about(f"region.{name}"):
                ranges = kind.ranges(_typed(entry, kind, files), [x for x in domain if x != "t"])
            domain = ranges | domain if ranges.keys() - domain.keys() else domain
    return {**content, "domain": domain}


def read_region(entries: Content, scope: Scope, box: Domain, files: TableFiles) -> Domain:
    """Return the box with the shapes that cut it."""
    region: dict[str, RegionEntry] = {}
    for name, value in entries.items():
        with about(f"region.{name}"):
            if name in ("boundary", "box"):
                raise InputError(f"'on {name}' has a meaning of its own. Rename the inequality.")
            region[spelling(name)] = _entry(value, scope, box, files)
    domain = dataclasses.replace(box, region=region)
    with about("region"):
        for name, times in Counter(k for shape in domain.shapes for k in shape.names).items():
            if times > 1:
                raise InputError(
                    f"two pieces of the boundary are named '{name}'. Rename the entry, or the "
                    "group in its mesh."
                )
    return domain


def read_body(value: object, scope: Scope, domain: Domain, files: TableFiles) -> Expr:
    """Return the test for a part of the region, which is typed as a shape or a named body."""
    if isinstance(value, str) and spelling(value.strip()) in domain.bodies:
        return domain.bodies[spelling(value.strip())]
    if domain.bodies and str(value).strip().isidentifier():
        raise InputError(f"the mesh has no body '{value}'. {suggest(str(value), domain.bodies)}")
    kind, definition = _entry(value, scope, domain, files)
    return kind.of(domain, {"where": definition})[0].test


def _entry(value: Any, scope: Scope, box: Domain, files: TableFiles) -> RegionEntry:
    if kind := kind_of(value):
        number = partial(read_number, scope=scope)
        return RegionEntry(kind, kind.read(_typed(value, kind, files), box, number))
    examples = ", or ".join(kind.example for kind in KINDS)
    if isinstance(value, Mapping):
        raise InputError(f"it names no kind of shape. Write it as in {examples}.")
    if isinstance(value, list) or re.fullmatch(r"[^<>=≤≥]+\.[a-zA-Z]+", str(value)):
        raise InputError(
            f"this is not an inequality. Join several with 'and', or write {examples}."
        )
    with fixed_in_advance(str(value), scope.kinds, scope.jets):
        test, _ = split_jumps(parse_test(formula_text(value), scope))
        return inequality(restricted(test, scope, "coordinate"))


def _typed(entry: Content, kind: type[Shape], files: TableFiles) -> TypedEntry:
    check_keys(entry, (kind.key, "keep", "coordinates", *kind.options))
    if (keep := entry.get("keep", "inside")) not in ("inside", "outside"):
        raise InputError(f"`keep` is {keep!r}. Write inside, or outside for a hole.")
    if (coordinates := entry.get("coordinates")) is not None:
        with about("coordinates"):
            coordinates = [spelling(str(name)) for name in names(coordinates)]
    return TypedEntry(entry, keep == "inside", coordinates, files)
