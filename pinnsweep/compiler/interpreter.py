"""Runs a traced graph in torch for a stack of runs at once, carrying derivatives forward.

A jet is a list of [runs, points, width] tensors, one for each of its columns. An entry that is
the same at every point has a points axis of length one, and one that is zero is `None`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

from pinnsweep.compiler.algebra import ZERO, call, evaluate, lift, variable
from pinnsweep.compiler.functions import formula
from pinnsweep.compiler.graph import Graph, Node, Op
from pinnsweep.compiler.jets import Entry, Jet, Ratio

Columns = list[Any]  # of tensors and None
Ratios = tuple[tuple[int, float], ...]


class JetProgram:
    """A graph that runs on jets. `ratios` gives each axis of the Laplacian with its factor."""

    def __init__(self, graph: Graph, jet: Jet, ratios: Ratios = ()) -> None:
        self.graph, self.jet, self.ratios = graph, jet, ratios

    def __call__(self, tensors: Mapping[str, Tensor], x: Tensor) -> list[Tensor]:
        """Return the output's jet. The tensors and the points `x` have a leading axis of runs."""
        jets: list[Columns] = []
        blank = [None] * (len(self.jet.columns) - 1)
        for node in self.graph:
            args = [jets[arg] for arg in node.args]
            if node.op == "input":
                unit = torch.eye(node.width, dtype=x.dtype, device=x.device).expand(len(x), -1, -1)
                first = [o.index(1) if sum(o) == 1 else None for o in self.jet.columns[1:]]
                result = [x, *(None if axis is None else unit[:, axis, None] for axis in first)]
            elif node.op == "tensor":
                result = [self.tensor(node, tensors[node.detail], x.shape[1]), *blank]
            elif node.op == "number":
                result = [node.detail, *blank]
            elif node.op == "linear":
                result = self.linear(node, args[0], tensors[node.detail[0]], x.shape[1])
            elif node.op == "take":
                result = [None if c is None else _take(c, node.detail) for c in args[0]]
            elif node.op == "concat":
                result = [_concat(parts, [a[0] for a in args]) for parts in zip(*args, strict=True)]
            else:
                result = self._elementwise(node, args, x)
            jets.append(result)
        shape = jets[-1][0].shape
        return [x.new_zeros(shape) if c is None else c.expand(shape) for c in jets[-1]]

    def tensor(self, node: Node, stored: Tensor, points: int) -> Tensor:
        return stored.reshape(len(stored), 1, node.width)

    def linear(self, node: Node, columns: Columns, stored: Tensor, points: int) -> Columns:
        runs, n = len(stored), columns[0].shape[2]
        matrix = stored.reshape(runs, n, -1) if node.detail[1] else stored.reshape(runs, -1, n).mT
        return [None if column is None else torch.bmm(column, matrix) for column in columns]

    def _elementwise(self, node: Node, args: Sequence[Columns], like: Tensor) -> Columns:
        pattern = tuple(
            arg[0] if isinstance(arg[0], float) else tuple(c is not None for c in arg)
            for arg in args
        )
        rule = _chain_rule(self.jet, self.ratios, node.op, node.detail, pattern)
        shape = (len(like), 1, node.width)
        return [None if value is None else _widen(value, shape) for value in rule(args, like)]


@cache
def _chain_rule(
    jet: Jet, ratios: Ratios, op: Op, detail: Any, pattern: tuple[Any, ...]
) -> Callable[..., Columns]:
    """Return straight-line torch code that computes a node's jet from its operands' jets.

    `pattern` gives each operand's value if it is a number, or else which columns are nonzero.
    """
    code = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(code)
    args, like = (fx.Proxy(code.placeholder(name), tracer) for name in ("operands", "like"))
    operands = [
        lift(p) if isinstance(p, float) else variable(Entry(i)) for i, p in enumerate(pattern)
    ]
    entries = {
        variable(Entry(i, j)): args[i][j] if present else None  # type: ignore[index]
        for i, columns in enumerate(pattern)
        if not isinstance(columns, float)
        for j, present in enumerate(columns)
    }
    general = jet.chain(formula(Node(op, 0, detail=detail), *operands))
    zeros = {entry: ZERO if column is None else entry for entry, column in entries.items()}
    zeros |= {variable(Ratio(axis)): lift(ratio) for axis, ratio in ratios}
    rules = [lift(rule) for rule in evaluate(general, zeros, lift, call)]
    values = evaluate(rules, entries, partial(like.new_full, ()), _apply)
    code.output([None if j and rules[j] == ZERO else v.node for j, v in enumerate(values)])
    code.eliminate_dead_code()
    return fx.GraphModule({}, code).forward


def _apply(name: str, *args: Any) -> Tensor:
    function: Callable[..., Tensor] = getattr(torch, name, None) or getattr(functional, name)
    return function(*args)


def _widen(value: Tensor, shape: tuple[int, int, int]) -> Tensor:
    if not value.dim():
        return value.expand(shape)
    return value if value.shape[2] == shape[2] else value.expand(-1, -1, shape[2])


def _take(column: Tensor, taken: tuple[int, ...]) -> Tensor:
    """Select columns by slicing, as a CUDA graph cannot copy a list of indices from the host."""
    step = taken[1] - taken[0] if len(taken) > 1 else 1
    if step > 0 and taken == tuple(range(taken[0], taken[-1] + 1, step)):
        return column[..., taken[0] : taken[-1] + 1 : step]
    return torch.stack([column[..., i] for i in taken], dim=-1)


def _concat(parts: Sequence[Tensor | None], values: Sequence[Tensor]) -> Tensor | None:
    if all(part is None for part in parts):
        return None
    points = max(part.shape[1] for part in parts if part is not None)
    pairs = zip(parts, values, strict=True)
    filled = [torch.zeros_like(value[:, :1]) if part is None else part for part, value in pairs]
    return torch.cat([part.expand(-1, points, -1) for part in filled], dim=2)
