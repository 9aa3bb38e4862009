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
    """A variable's key: one column of the jet of the operand `name`."""

    name: Any
    column: int = 0


class Coordinate(NamedTuple):
    """A variable's key: one of the network's inputs."""

    axis: int


class Ratio(NamedTuple):
    """A variable's key: the factor of the second derivative along `axis` in a Laplacian."""

    axis: int


def along(axis: int, order: int, inputs: int) -> Orders:
    return tuple(order * (i == axis) for i in range(inputs))


@dataclass(frozen=True)
class Jet:
    """`columns` lists the orders of each derivative, starting with the value itself.

    If `laplacian` names axes, the column of the first one's second derivative carries the sum of
    them all, each further one times its `Ratio`, and the others have no column.
    """

    columns: tuple[Orders, ...]
    laplacian: tuple[int, ...] = ()

    @classmethod
    def covering(cls, wanted: Iterable[Orders], inputs: int, laplacian: Sequence[int] = ()) -> Jet:
        """The smallest jet that holds the wanted derivatives and all that they rest on."""
        below = {o for orders in wanted for o in product(*(range(n + 1) for n in orders))}
        below -= {along(axis, 2, inputs) for axis in laplacian[1:]}
        columns = sorted(below | {(0,) * inputs}, key=lambda orders: (sum(orders), orders))
        return cls(tuple(columns), tuple(laplacian))

    def entry(self, name: Any, orders: Orders) -> Expr:
        """An operand's derivative; zero for one that the Laplacian's column already includes."""
        if orders in (along(axis, 2, len(orders)) for axis in self.laplacian[1:]):
            return ZERO
        return variable(Entry(name, self.columns.index(orders)))

    def chain(self, value: Expr) -> list[Expr]:
        """Each column of the jet of `value`, a formula of `Entry(name)` and other variables.

        A `Coordinate` has its own slope of one; any other key is the same at every point.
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
