"""A problem once it is parsed: formulas of fields and coordinates, still in the user's units."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from sympy import Expr, Symbol

from pinnsweep.formulas import calculus
from pinnsweep.formulas.calculus import Jets
from pinnsweep.formulas.functions import ZERO, Tabulated
from pinnsweep.formulas.parser import Where
from pinnsweep.formulas.scope import piece_name
from pinnsweep.formulas.tape import Points, count, select
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.places import SURVEY, Place
from pinnsweep.problem.likelihoods import Gaussian
from pinnsweep.problem.series import Series, UnknownFunction


@dataclass(frozen=True, eq=False)
class Rows:
    """Measurements with their coordinates: those to train on, and those held out."""

    training: Points
    held: Points | None

    @cached_property
    def survey(self) -> Points:
        return select(self.training, slice(None, None, -(-count(self.training) // (64 * SURVEY))))


@dataclass(frozen=True, eq=False)
class Rule:
    """An equation, a condition or a column of data. It holds where its residual is zero.

    The residual of an inequality is the sum of its margins that are negative.
    """

    name: str
    kind: Literal["equation", "condition", "data"]
    entry: str  # its name in the file, which the columns of one table share
    text: str
    residual: Expr
    source: Place | Rows
    where: Where = field(default_factory=Where)
    jumps: tuple[Expr, ...] = ()  # the jump marks that were taken out of the residual
    likelihood: Gaussian = field(default_factory=Gaussian)
    margins: tuple[Expr, ...] = ()  # of an inequality: each larger side minus its smaller side
    auxiliary: bool = False  # whether it was added to compute an integral
    marked: Expr = ZERO  # the residual as it was read, with its jump marks
    sides: tuple[str, ...] = ()  # the part that it holds in, or the two of its interface
    derived: bool = False  # whether the equations imply it, on an interface

    @property
    def governs(self) -> bool:
        """Return whether it determines the user's fields, unlike a bound or an integral's rule."""
        return not (self.margins or self.auxiliary)

    @property
    def volume(self) -> Place | None:
        """Return its place if that has a volume, unlike a boundary, a slice or a table's rows."""
        return self.source if isinstance(self.source, Place) and self.source.has_volume else None

    @property
    def subject(self) -> str:
        if self.auxiliary:
            return self.text.rpartition(": ")[0]
        return f"data.{self.entry}" if self.kind == "data" else f"{self.kind}s.{self.entry}"


class Unknown(NamedTuple):
    start: float
    scale: float | None = None
    positive: bool = False


class Auxiliary(NamedTuple):
    """A field or unknown that computes an integral. It is trained, but never shown or scored."""

    text: str  # the integral as typed
    integrand: Expr
    extent: float  # its typical size divided by that of the integrand
    inputs: tuple[int, ...] = ()  # of its network, which may be more axes than it depends on


class Subregion(NamedTuple):
    """A material, or a piece of one. No coefficient jumps under a derivative inside it."""

    name: str
    material: str  # empty if the problem names none
    test: Expr
    values: dict[Expr, Expr]  # of the tests and tables that are constant in it
    point: str  # one inside it, for messages


@dataclass(frozen=True, eq=False)
class Model:
    """A parsed problem. Its `rules` are its equations, conditions and data."""

    domain: Domain
    jets: Jets
    constants: dict[str, float]
    fields: tuple[str, ...]
    defined: dict[str, Expr]
    unknowns: dict[str, Unknown]
    rules: tuple[Rule, ...]
    ansatz: dict[str, Expr]  # formulas of each field's own network output
    exact: dict[str, Expr]  # of coordinates alone; numbers for the unknowns
    interior: Place
    idle_cuts: tuple[str, ...]  # inequalities of the region that cut nothing off the box
    auxiliary: dict[str, Auxiliary] = field(default_factory=dict)  # of `fields` and `unknowns`
    tables: dict[str, Tabulated] = field(default_factory=dict)  # the known functions
    # Unknown functions are among the `fields`, but a series stands in for a network output.
    functions: dict[str, UnknownFunction] = field(default_factory=dict)
    series: dict[str, Series] = field(default_factory=dict)
    # For each vector, matrix or complex name, the column of each component that is not zero.
    layouts: dict[str, dict[str, str]] = field(default_factory=dict)
    parts: tuple[Subregion, ...] = ()
    # A field that spans several parts has a piece for each in `fields`. This maps the field to its
    # pieces, and each piece to its part's test.
    pieces: dict[str, dict[str, Expr]] = field(default_factory=dict)
    # Replacements for the materials' bodies, which include points rounded to just outside the
    # region.
    widened: dict[Expr, Expr] = field(default_factory=dict)

    @property
    def starts(self) -> dict[str, float]:
        """Return a new dictionary with the starting value of each unknown constant."""
        return {name: unknown.start for name, unknown in self.unknowns.items()}

    @cached_property
    def wholes(self) -> dict[str, str]:
        """Return the field of each piece."""
        return {piece: name for name, own in self.pieces.items() for piece in own}

    @cached_property
    def joined(self) -> "Model":
        """Return the model with the pieces of each field merged, for checks and scales only.

        A derived interface condition would then cancel to zero. It keeps the derivatives of one
        side only, so that its forcing is still seen.
        """
        if not self.pieces:
            return self
        wholes = {piece: Symbol(name) for piece, name in self.wholes.items()}

        def join(formula: Expr, rule: Rule) -> Expr:
            beyond = {piece_name(name, rule.sides[1]) for name in self.pieces if rule.derived}
            used = self.jets.used(formula).items()
            flat = {symbol: ZERO for symbol, (k, orders) in used if k in beyond and any(orders)}
            return self.jets.substitute(calculus.replace(formula, flat), wholes)

        rules = (
            replace(r, residual=join(r.residual, r), margins=tuple(join(m, r) for m in r.margins))
            for r in self.rules
        )
        return replace(
            self,
            fields=tuple(dict.fromkeys(self.wholes.get(name, name) for name in self.fields)),
            rules=tuple(r for r in rules if r.where.beyond is None or self.jets.fields(r.residual)),
            ansatz={name: formula for name, formula in self.ansatz.items() if name not in wholes},
            pieces={},
        )

    @cached_property
    def complex_parts(self) -> dict[str, tuple[str, str]]:
        """Return the columns of each complex scalar or component: its real part, then the other."""
        return {
            f"{name}.{part}"[:-3]: (column, layout[f"{part[:-2]}im"])
            for name, layout in self.layouts.items()
            for part, column in layout.items()
            if part.rpartition(".")[2] == "re" and f"{part[:-2]}im" in layout
        }

    @cached_property
    def network_fields(self) -> tuple[str, ...]:
        """Return the fields that the network gives."""
        return tuple(name for name in self.fields if name not in self.functions)

    @cached_property
    def own_fields(self) -> tuple[str, ...]:
        """Return the fields that the user declared."""
        names = dict.fromkeys(self.wholes.get(name, name) for name in self.fields)
        return tuple(name for name in names if name not in self.auxiliary)

    @cached_property
    def quantities(self) -> dict[str, Expr]:
        """Return the names and formulas that can be measured and scored."""
        return {name: Symbol(name) for name in self.own_fields} | self.defined

    @cached_property
    def linked(self) -> dict[str, Rule]:
        """Return each field that a likelihood builds from network outputs, with its first rule."""
        pairs = ((rule.likelihood.linked, rule) for rule in reversed(self.rules))
        return {name: rule for name, rule in pairs if name}
