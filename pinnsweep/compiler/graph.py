"""A traced network: a list of operations on [points, width] values."""

from dataclasses import dataclass
from typing import Any, Literal

Op = Literal[
    "input", "tensor", "number", "linear", "add", "sub", "mul", "div", "apply", "take", "concat"
]


class Untraceable(Exception):
    """The module does something that has no kernel. The message says what, in one line."""


@dataclass(frozen=True)
class Node:
    """One operation. `args` are positions of earlier nodes, and `detail` depends on `op`.

    input               the points
    tensor              a parameter or constant, the same at all points; detail: its name
    number              a Python number; detail: its value
    linear              args[0] times a [width, n] matrix; detail: (its name, whether it is
                        stored transposed). A bias is a `tensor` that is added afterwards.
    add, sub, mul, div  elementwise; an argument of width 1 is broadcast
    apply               an elementwise function of args[0], with its parameters (as `number` or
                        `tensor` nodes) after it; detail: its name in `functions.FUNCTIONS`
    take                columns of args[0]; detail: their numbers
    concat              the columns of all args
    """

    op: Op
    width: int
    args: tuple[int, ...] = ()
    detail: Any = None
    name: str = ""  # where it comes from in the module, for people


Graph = tuple[Node, ...]  # in topological order: the first is the input, and the last the output
