"""Jets: a value together with just those derivatives by the inputs that the terms need.

Every layer passes a jet on. A linear layer treats its entries as so many more columns, and an
elementwise formula applies the chain rule, which `Jet.chain` derives.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from pinnsweep.compiler.algebra import ZERO, Expr, ForwardMode, lift, total, variable

Orders = tuple[int, ...]


class Entry(NamedTuple):
    """The key of a variable that is one column of the jet of the operand `name`."""

    name: Any
    column: int = 0


class Coordinate(NamedTuple):
    """The key of a variable that is one of the network's inputs."""

    axis: int


class Ratio(NamedTuple):
    """The key of a variable that is the factor of one second derivative in a Laplacian."""

    axis: int


def along(axis: int, order: int, inputs: int) -> Orders:
    return tuple(order * (i == axis) for i in range(inputs))


@dataclass(frozen=True)
class Jet:
    """The derivatives that are carried forwards. `columns` has their orders, the value first.

    If `laplacian` lists axes, the first axis's second-derivative column holds the sum over all of
    them, each weighted by its `Ratio`. The other axes have no such column.
    """

    columns: tuple[Orders, ...]
    laplacian: tuple[int, ...] = ()

    @classmethod
    def covering(cls, wanted: Iterable[Orders], inputs: int, laplacian: Sequence[int] = ()) -> Jet:
        """Return the smallest jet that holds the wanted derivatives and all lower ones."""
        below = {o for orders in wanted for o in product(*(range(n + 1) for n in orders))}
        below -= {along(axis, 2, inputs) for axis in laplacian[1:]}
        columns = sorted(below | {(0,) * inputs}, key=lambda orders: (sum(orders), orders))
        return cls(tuple(columns), tuple(laplacian))

    def entry(self, name: Any, orders: Orders) -> Expr:
        """Return an operand's derivative, or zero if the Laplacian's column includes it."""
        if orders in (along(axis, 2, len(orders)) for axis in self.laplacian[1:]):
            return ZERO
        return variable(Entry(name, self.columns.index(orders)))

    def chain(self, value: Expr) -> list[Expr]:
        """Return each column of the jet of `value`, by the chain rule.

        An `Entry` has the derivatives of its jet, a `Coordinate` has derivative one along its own
        axis, and any other variable is constant.
        """
        inputs = len(self.columns[0])
        directions = [ForwardMode(partial(self._change, axis)) for axis in range(inputs)]

        def derivative(orders: Orders) -> Expr:
            result = value
            for direction, order in zip(directions, orders, strict=True):
                for _ in range(order):
                    result = direction(result)
            return result

        columns: Mapping[Orders, Expr] = {orders: derivative(orders) for orders in self.columns}
        if self.laplacian:
            first, *others = self.laplacian
            parts = [variable(Ratio(i)) * derivative(along(i, 2, inputs)) for i in others]
            merged = along(first, 2, inputs)
            columns = {**columns, merged: total((1.0, p) for p in [columns[merged], *parts])}
        return list(columns.values())

    def _change(self, axis: int, key: Any) -> Expr:
        if isinstance(key, Entry):
            orders = self.columns[key.column]
            return self.entry(key.name, tuple(n + (i == axis) for i, n in enumerate(orders)))
        return lift(isinstance(key, Coordinate) and key.axis == axis)
