"""An elementwise kernel: the expressions to store for each row and each vector of points."""

from collections.abc import Hashable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from pinnsweep.compiler.algebra import Expr, ordered
from pinnsweep.compiler.jets import Coordinate, Entry, Ratio

POINT = "point"  # the operand that holds each point's coordinates, and then its columns
INPUTS = "inputs"  # the same coordinates, as one row each
STASH = "stash"  # the operand in which a forward kernel leaves values for the reverse one


class Scalar(NamedTuple):
    """The key of a variable that is the operand `name`, which has one number for each row."""

    name: Any


class Write(NamedTuple):
    """The store `target = value`, plus the same column of the operand `onto` if there is one.

    For a `Scalar` target, the sum of `value` over all points is added to the target.
    """

    target: Entry | Scalar
    value: Expr
    onto: Hashable = None


class Kernel:
    """Loads and stores. All loads come before any store, so a target may overwrite an input."""

    def __init__(self, stores: Sequence[Write], stashed: Sequence[Expr] = ()) -> None:
        self.stores = tuple(stores)
        kept = {value: Entry(STASH, column) for column, value in enumerate(stashed)}
        self.loads: dict[Expr, Entry | Scalar] = {
            node: kept.get(node) or _source(node.detail)
            for node in ordered((store.value for store in stores), kept.__contains__)
            if node in kept or node.op == "variable"
        }
        names = [source.name for source in self.loads.values()]
        names += [name for store in stores for name in (store.target.name, store.onto)]
        self.operands = tuple(name for name in dict.fromkeys(names) if name is not None)
        content = (
            [(node.digest, source) for node, source in self.loads.items()],
            [(store.target, store.value.digest, store.onto) for store in stores],
        )
        self.key = blake2b(repr(content).encode()).hexdigest()


def _source(key: Any) -> Entry | Scalar:
    if isinstance(key, Coordinate):
        return Entry(POINT, key.axis)
    return Scalar(key) if isinstance(key, Ratio) else key
