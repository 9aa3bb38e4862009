"""A problem once it is parsed: formulas of fields and coordinates, still in the user's units."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from sympy import Expr, Symbol

from pinnsweep.problem.formulas.calculus import Jets
from pinnsweep.problem.formulas.parser import Where
from pinnsweep.problem.geometry.domain import Domain
from pinnsweep.problem.geometry.places import SURVEY, Place
from pinnsweep.problem.likelihoods import Gaussian
from pinnsweep.problem.tape import Points, count, select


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
    """An equation, a condition or a column of data. It holds where its residual is zero."""

    name: str
    kind: Literal["equation", "condition", "data"]
    entry: str  # its name in the file, which the columns of one table share
    text: str
    residual: Expr
    source: Place | Rows
    where: Where = field(default_factory=Where)
    jumps: tuple[Expr, ...] = ()  # the jump marks that were taken out of the residual
    likelihood: Gaussian = field(default_factory=Gaussian)

    @property
    def subject(self) -> str:
        return f"data.{self.entry}" if self.kind == "data" else f"{self.kind}s.{self.entry}"


class Unknown(NamedTuple):
    start: float
    scale: float | None = None
    positive: bool = False


@dataclass(frozen=True, eq=False)
class Model:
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

    @cached_property
    def quantities(self) -> dict[str, Expr]:
        """Return the names and formulas that can be measured and scored."""
        return {name: Symbol(name) for name in self.fields} | self.defined

    @cached_property
    def linked(self) -> dict[str, Rule]:
        """Return each field that a likelihood builds from network outputs, with its first rule."""
        pairs = ((rule.likelihood.linked, rule) for rule in reversed(self.rules))
        return {name: rule for name, rule in pairs if name}
