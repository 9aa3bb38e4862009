"""A formula of a solution at a place. Each integral or peak in it is a symbol of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, cast, runtime_checkable

import numpy as np
from sympy import Expr

from pinnsweep.formulas.calculus import symbols_in
from pinnsweep.formulas.tape import Points, evaluate
from pinnsweep.problem.model import Model
from pinnsweep.quantities.fields import Fields


class Functional(Protocol):
    """An integral, a peak, or a formula at a place of its own."""

    @property
    def free(self) -> set[int]:
        """Return the axes along which its value changes."""

    def __call__(self, fields: Fields, x: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return its value at each row. Rows differ along the `free` axes."""


@runtime_checkable
class Located(Protocol):
    def find(self, fields: Fields, x: np.ndarray) -> tuple[float, dict[str, float]]:
        """Return its value at one point, and the coordinates at which that is taken."""


class Fixed(NamedTuple):
    """Axes that a place fixes with their values, and its normal if it is a face of the box."""

    at: tuple[tuple[int, float], ...]
    normal: np.ndarray


@dataclass(frozen=True, eq=False)
class Quantity:
    model: Model
    expression: Expr
    parts: Mapping[str, Functional]  # by the names of their symbols
    fixed: Fixed | None = None

    @cached_property
    def free(self) -> set[int]:
        jets, symbols = self.model.jets, symbols_in(self.expression)
        axes = {axis for axis, x in enumerate(jets.coordinates) if x in symbols}
        for name in jets.fields(self.expression):
            axes |= self.parts[name].free if name in self.parts else set(jets.reads[name])
        return axes - dict(self.fixed.at if self.fixed else ()).keys()

    def __call__(
        self,
        fields: Fields,
        x: np.ndarray,
        normals: np.ndarray | None = None,
        given: Points | None = None,
    ) -> np.ndarray:
        """Return its value at each row. `given` has the values of any further symbols."""
        domain, wanted = self.model.domain, {}
        x, normals = self.placed(x, normals)
        values = domain.points(x) | (given or {})
        values |= domain.named_normals(normals)
        values |= {name: np.array(value) for name, value in fields.unknowns.items()}
        for symbol, derivative in self.model.jets.used(self.expression).items():
            if part := self.parts.get(symbol.name):
                _, first, rows = np.unique(x[:, sorted(part.free)], True, True, axis=0)
                values[symbol.name] = part(fields, x[first], normals[first])[rows]
            else:
                wanted[symbol.name] = derivative
        return evaluate(self.expression, values | fields.derivatives(x, wanted))

    @cached_property
    def peak(self) -> Located | None:
        """Return the maximum or minimum that the formula is a constant multiple of, if any."""
        part = self.parts.get(str(self.expression.as_coeff_Mul()[1]))
        has_position = part.peak if isinstance(part, Quantity) else isinstance(part, Located)
        return cast(Located, part) if has_position else None

    def find(self, fields: Fields, x: np.ndarray) -> tuple[float, dict[str, float]]:
        """Return its value at one point, and the coordinates of its `peak` if it has one."""
        if self.peak is None:
            return float(self(fields, x[None])[0]), {}
        value, where = self.peak.find(fields, self.placed(x[None])[0][0])
        return float(self.expression.as_coeff_Mul()[0]) * float(value), where

    def placed(
        self, x: np.ndarray, normals: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the points, moved to its place, and their normals."""
        if self.fixed and self.fixed.at:
            x, (axes, values) = x.copy(), zip(*self.fixed.at, strict=True)
            x[:, axes] = values
            normals = self.fixed.normal if self.fixed.normal.any() else normals
        return x, np.broadcast_to(0.0 if normals is None else normals, x.shape)

    def breaks(self, expression: Expr | None = None) -> list[Expr]:
        """Return the tests of the coordinates at which it, or `expression`, jumps or has a kink."""
        model, expression = self.model, self.expression if expression is None else expression
        inner = model.defined | model.ansatz
        used = sorted(model.jets.fields(expression) & inner.keys())
        formulas = [expression, *(inner[name] for name in used)]
        formulas += [part.test for part in model.parts]
        return [*dict.fromkeys(test for each in formulas for test in model.domain.switches(each))]
