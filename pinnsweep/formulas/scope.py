"""What the names in a formula mean, and what to say about a name that means nothing."""

import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache, partial
from math import pi
from typing import NamedTuple

from sympy import Expr, Symbol, nan

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import TURNING, Jets, JumpMark, normal, parts, replace, symbols_in
from pinnsweep.formulas.frames import CoordinateSystem
from pinnsweep.formulas.tensors import Value, dot, each
from pinnsweep.formulas.tokens import KEYWORDS, is_name, spelling
from pinnsweep.support.errors import InputError, suggest

NORMAL = -1  # in place of an axis: along the outward normal
_DIFFERENTIABLE = ("field", "definition")


class Unresolved(Exception):
    """The name is declared, but its own formula has not been read yet."""


@dataclass
class Integration:
    """An integral that is being read. It may have a variable of its own, as s in u(s)."""

    text: str
    variable: Symbol | None
    samples: dict[Symbol, Expr] = field(default_factory=dict)  # the formula that each u(s) samples
    axes: set[int] = field(default_factory=set)  # those that the variable has stood for

    def varies(self, formula: Expr) -> bool:
        """Return whether the formula depends on the integral's own variable."""
        return any(s == self.variable or s in self.samples for s in symbols_in(formula))


class Material(NamedTuple):
    typed: Expr  # its own `where`, which may overlap those of earlier materials
    test: Expr  # which holds in it and in no other
    values: dict[Expr, Expr]  # the value, 1 or 0, that each material's `typed` test has in it
    absent: list[str]  # the names that only other materials give a value


def piece_name(field: str, part: str) -> str:
    return f"{field}[{part}]"


class Scope:
    """All names are declared first, and then given values as their formulas are read."""

    integrate: Callable[..., Expr]  # set by the reader of the problem, which knows its domain
    # Set by the reader of quantities: the value of a formula at a place, and its peak.
    locate: Callable[..., Expr] | None = None
    peak: Callable[..., Expr] | None = None
    places: Collection[Symbol] = ()  # the symbols for the names of places, as in max(u, wall)

    def __init__(self, coordinates: Collection[str], parameters: Collection[str] = ()) -> None:
        """Parameters are further coordinates, which are neither space nor time."""
        self.parameters = tuple(range(len(coordinates), len(coordinates) + len(parameters)))
        self.space = tuple(i for i, x in enumerate(coordinates) if spelling(x) != "t")
        self.integrations: list[Integration] = []  # from the outermost inwards
        coordinates = [*coordinates, *parameters]
        self.coordinates = tuple(map(spelling, coordinates))
        self.kinds: dict[str, str] = {}
        self.values: dict[str, Value] = {"pi": f.number(pi)}
        self.system = CoordinateSystem({self.coordinates[axis]: axis for axis in self.space})
        self.jets = Jets(self.coordinates)
        self.materials: dict[str, Material | None] = {}  # None until its place is read
        self.sided: dict[str, tuple[str, str]] = {}  # the field and material of each such as T[die]
        for typed, symbol in zip(coordinates, self.jets.coordinates, strict=True):
            self.values[self.declare(typed, "coordinate")] = symbol

    def declare(self, typed: object, kind: str) -> str:
        if not isinstance(typed, str) or not is_name(typed):
            raise InputError(
                f"{typed!r} cannot name a {kind}. Use letters, digits and _, with a letter first."
            )
        name = spelling(typed)
        if name in (*KEYWORDS, "pi", "net"):
            raise InputError(f"'{name}' is a word of the language. Give the {kind} another name.")
        if name in self.kinds:
            raise InputError(
                f"'{name}' is declared twice, as {_a(self.kinds[name])} and as {_a(kind)}. "
                "Rename one."
            )
        self.kinds[name] = kind
        return name

    def named(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def refuse_ambiguous(self) -> None:
        for name, kind in self.kinds.items():
            if readings := self._readings(name):
                raise InputError(
                    f"the {kind} '{name}' also reads as a derivative of '{readings[0][0]}'. "
                    f"Rename it, for example to '{name.replace('_', '')}'."
                )

    def lookup(self, name: str) -> Value:
        if name in self.values:
            return self.values[name]
        if name in self.kinds:
            raise Unresolved(name)
        if any(call.variable == Symbol(name) for call in self.integrations):
            return Symbol(name)
        readings = self._readings(name)
        if len(readings) > 1:
            raise InputError(f"'{name}' can be read in two ways. Write it with diff(u, x).")
        if not readings:
            raise InputError(self._unknown(name))
        base, axes = readings[0]
        result = self.lookup(base)
        for axis in axes:
            result = each(partial(self.differentiate, axis=axis), result)
        return result

    def axis(self, name: str) -> int:
        if name not in self.coordinates:
            raise InputError(
                f"'{name}' is not a coordinate. Choose from: {', '.join(self.coordinates)}."
            )
        return self.coordinates.index(name)

    def material(self, name: str) -> Material:
        if name not in self.materials:
            advice = suggest(name, self.materials) if self.materials else "Add the key `materials`."
            raise InputError(f"there is no material '{name}'. {advice}")
        if (material := self.materials[name]) is None:
            raise Unresolved(name)
        return material

    def on_side(self, formula: Expr, material: str) -> Expr:
        """Return a formula as it is in one material, which matters on an interface."""
        formula, renamed = replace(formula, self.material(material).values), {}
        if nan in parts(formula):
            raise InputError(f"it has no value in {material}. Add it under materials.{material}.")
        for own in self.jets.fields(formula) & set(self.named("field")):
            if self.locate:
                raise InputError(
                    f"a quantity takes its side from its place. Write 'between {material} and ...'."
                )
            self.sided[name := piece_name(own, material)] = own, material
            renamed[own] = self.jets.add(name, self.jets.reads[own])
        return self.jets.substitute(formula, renamed)

    def differentiate_flux(self, formula: Expr, axis: int) -> Expr:
        """Differentiate the operand of `div` or `diff`, and mark it as a continuous flux."""
        return self.differentiate(formula, axis, bool(self.materials) and axis in self.space)

    def differentiate(self, formula: Expr, axis: int, is_flux: bool = False) -> Expr:
        if any(sample in symbols_in(formula) for i in self.integrations for sample in i.samples):
            raise InputError("diff cannot take a value such as u(s). Write it as in u_x(s).")
        if axis == NORMAL:
            return dot(self.system.slopes(formula, self.jets.differentiate), self.system.normal())
        result = self.jets.differentiate(formula, axis, is_flux)
        if set(map(normal, self.coordinates)).isdisjoint(symbols_in(formula)):
            return result
        return result + JumpMark(TURNING * formula, self.jets.coordinates[axis])

    def is_differentiable(self, name: str) -> bool:
        """Return whether the name is a field, a definition or a derivative of one."""
        return self.kinds.get(name) in _DIFFERENTIABLE or bool(self._readings(name))

    def _readings(self, name: str) -> list[tuple[str, tuple[int, ...]]]:
        """Return ways to read the name as quantity_coordinates, at most two for each quantity."""
        directions = {x: i for i, x in enumerate(self.coordinates)}
        if self.space:
            directions.setdefault("n", NORMAL)

        @cache
        def split(suffix: str) -> list[tuple[int, ...]]:
            if not suffix:
                return [()]
            ways = (
                (axis, *rest)
                for x, axis in directions.items()
                if suffix.startswith(x)
                for rest in split(suffix[len(x) :].removeprefix("_"))
            )
            return list(ways)[:2]

        return [
            (base, axes)
            for base in self.named(*_DIFFERENTIABLE)
            if name.startswith(base + "_") and len(base) + 1 < len(name) < len(base) + 200
            for axes in split(name[len(base) + 1 :])
        ]

    def _unknown(self, name: str) -> str:
        if name in ("i", "I", "j"):
            return f"unknown name '{name}'. Write the imaginary unit as 1j."
        return f"unknown name '{name}'. {self._advice(name)}"

    def _advice(self, name: str) -> str:
        known = [*filter(is_name, self.kinds), "pi"]
        base, _, suffix = name.rpartition("_")
        if name in f.UNARY:
            return f"It is a function: write {name}(x)."
        if name in ("e", "E"):
            return "Write exp(x), or declare it under `constants`."
        if name in self.materials:
            return f"It is a material: write 'in {name}' after the formula, or integral(f, {name})."
        if name == "net":
            return "It stands for the network only under `ansatz`."
        if self.kinds.get(base) in _DIFFERENTIABLE:
            return f"'{suffix}' is not made of the coordinates {', '.join(self.coordinates)}."
        if name.lower() in ("inf", "infinity"):
            return "Numbers must be finite: end the domain where the solution has settled."
        if (top := re.fullmatch(r"d\d?(.+)", name)) and self.kinds.get(top[1]) in _DIFFERENTIABLE:
            first = self.coordinates[0]
            return f"Write derivatives as {top[1]}_{first}, or as diff({top[1]}, {first}, 2)."
        if name[0] == "Δ":
            return f"Write laplacian({name[1:] or 'u'})."
        if alike := [other for other in known if _latin(other) == _latin(name)]:
            return f"Did you mean '{alike[0]}'?"
        for cut in range(1, len(name)):
            left, right = spelling(name[:cut]), spelling(name[cut:])
            if left in known and self._readings(f"{left}_{right}"):
                return f"Did you mean '{left}_{right}'?"
            if left in known and (right in known or self._readings(right)):
                return f"Did you mean '{left}*{right}'?"
        if base and self._is_suffix(suffix):
            return f"'{base}' is not a field. The fields are: {', '.join(self.named('field'))}."
        if near := get_close_matches(name, known, n=1):
            return f"Did you mean '{near[0]}'?"
        return "Declare it under `constants`, `domain`, `fields` or `unknowns`."

    def _is_suffix(self, suffix: str) -> bool:
        return bool(re.fullmatch(f"({'|'.join(self.coordinates)})+", suffix[:20]))


def _a(kind: str) -> str:
    return f"an {kind}" if kind[0] == "u" else f"a {kind}"


def _latin(name: str) -> str:
    """Return the name in lower case, with a Greek letter spelled out."""
    if len(name) == 1 and "GREEK" in (title := unicodedata.name(name, "")):
        return title.split()[-1].lower().replace("lamda", "lambda")
    return name.lower()
