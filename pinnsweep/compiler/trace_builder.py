"""Builds a `Graph` from operations on tensors of any shape.

A traced tensor is known by its labels: for each element, which column of which node it is, and at
which point. Slicing, reshaping and joining are just run on the labels, and become `take` and
`concat` nodes only when something is computed from the result. Labels also show when an operation
would mix points.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import groupby, permutations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnsweep.compiler.graph import Graph, Node, Op, Untraceable


@dataclass
class Value:
    """A traced tensor. Each element's label is column * (points + 1) + point.

    A point number equal to `points` marks an element that is the same at every point.
    """

    labels: Tensor


Traced = Value | Tensor | float


class Builder:
    def __init__(self, points: int) -> None:
        self.points = points
        self.scope = ""  # names the nodes that are made next
        self.constants: dict[str, np.ndarray] = {}
        self._nodes: dict[Node, int] = {}
        self._listed: list[Node] = []
        self._starts = [0]  # each node's first column

    def input(self, width: int) -> Value:
        return self._value(self._add("input", width), (self.points, width), per_point=True)

    def stored(self, name: str, shape: torch.Size) -> Value:
        """Return the value of a parameter or buffer of the module."""
        return self._value(self._add("tensor", shape.numel(), detail=name), shape, per_point=False)

    def constant(self, tensor: Tensor) -> Value:
        """Return a constant's value. Identical rows, as in `ones_like(x)`, are stored once."""
        shape = tensor.shape
        if shape[:1] == (self.points,) and bool((tensor == tensor[0]).all()):
            tensor = tensor[0]
        return Value(self.stored(self._keep(tensor), tensor.shape).labels.expand(shape))

    def elementwise(self, op: Op, *operands: Traced, detail: str | None = None) -> Value:
        values = [self.constant(x) if isinstance(x, Tensor) else x for x in operands]
        labels = [value.labels for value in values if isinstance(value, Value)]
        shape = np.broadcast_shapes(*(tensor.shape for tensor in labels))
        per_point = any(self._varies(tensor) for tensor in labels)
        args = [
            self._gather(self._columns(value.labels.expand(shape), per_point), broadcast=True)
            if isinstance(value, Value)
            else self._add("number", 1, detail=float(value))
            for value in values
        ]
        width = max(self._listed[arg].width for arg in args)
        return self._value(self._add(op, width, *args, detail=detail), shape, per_point)

    def linear(self, x: Value, matrix: Value | Tensor) -> Value:
        """Return `x` times the transpose of a [width, n] matrix."""
        if not isinstance(x, Value) or x.labels.dim() < 2 or not self._varies(x.labels):
            raise Untraceable("it has a matrix product whose left factor is not the points")
        if x.labels[0].numel() != x.labels.shape[-1]:
            raise Untraceable("it applies a linear layer to several vectors of each point")
        if isinstance(matrix, Value) and (parts := self._factors(matrix.labels)):
            op, unscaled, factor = parts
            return self.elementwise(op, self.linear(x, unscaled), factor)
        if isinstance(matrix, Tensor):
            width, detail = len(matrix), (self._keep(matrix), False)
        else:
            width, detail = len(matrix.labels), self._matrix(matrix.labels)
        node = self._add("linear", width, self.node(x), detail=detail)
        return self._value(node, (*x.labels.shape[:-1], width), per_point=True)

    def is_within_points(self, x: Value, axes: list[int]) -> bool:
        """Return whether reducing over these axes keeps the points separate."""
        return 0 not in axes and self._varies(x.labels)

    def parts(self, x: Value, axes: list[int]) -> list[Value]:
        """Return the slices that a reduction over these axes combines."""
        labels = x.labels.movedim(axes, list(range(len(axes))))
        labels = labels.reshape(-1, *labels.shape[len(axes) :])
        points = labels % (self.points + 1)
        lowest = points.amin(dim=0)
        if ((points != lowest) & (points != self.points)).any():
            raise Untraceable("it sums over points")
        return [Value(part) for part in labels]

    def sum(self, x: Value, axes: list[int], scale: float = 1.0) -> Value:
        """Return the scaled sum over axes other than that of the points, keeping dimensions."""
        shape = [1 if axis in axes else n for axis, n in enumerate(x.labels.shape)]
        target = torch.arange(int(np.prod(shape[1:]))).reshape(shape[1:])
        matrix = target.reshape(-1, 1) == target.expand(x.labels.shape[1:]).reshape(1, -1)
        total = self.linear(Value(x.labels.reshape(self.points, -1)), matrix.double() * scale)
        return Value(total.labels.reshape(shape))

    def node(self, value: Value) -> int:
        """Return the position of a node that holds exactly this per-point value."""
        return self._gather(self._columns(value.labels, per_point=True), broadcast=False)

    def finish(self, output: Value) -> Graph:
        """Return the graph, without the nodes that the output does not need."""
        if not isinstance(output, Value) or not self._varies(output.labels):
            raise Untraceable("its output does not depend on the points")
        needed = {0, self.node(output)}
        for position in range(max(needed), 0, -1):
            if position in needed:
                needed.update(self._listed[position].args)
        moved = {old: new for new, old in enumerate(sorted(needed))}
        nodes = (self._listed[old] for old in moved)
        return tuple(replace(n, args=tuple(moved[a] for a in n.args)) for n in nodes)

    def _add(self, op: Op, width: int, *args: int, detail: Any = None) -> int:
        node = Node(op, width, args, detail, "" if op in ("tensor", "number") else self.scope)
        if node not in self._nodes:
            self._nodes[node] = len(self._listed)
            self._listed.append(node)
            self._starts.append(self._starts[-1] + width)
        return self._nodes[node]

    def _keep(self, tensor: Tensor) -> str:
        array = tensor.detach().double().numpy().copy()
        same = (name for name, kept in self.constants.items() if np.array_equal(kept, array))
        name = next(same, f"constant {len(self.constants)}")
        self.constants[name] = array
        return name

    def _value(self, node: int, shape: Any, per_point: bool) -> Value:
        columns = torch.arange(self._starts[node], self._starts[node + 1]) * (self.points + 1)
        labels = columns + (torch.arange(self.points)[:, None] if per_point else self.points)
        if labels.numel() < np.prod(shape):  # a single column that stands for several
            labels = labels.expand(*labels.shape[:-1], int(np.prod(shape)) // labels.numel())
        return Value(labels.reshape(shape))

    def _varies(self, labels: Tensor) -> bool:
        return bool((labels % (self.points + 1) != self.points).any())

    def _columns(self, labels: Tensor, per_point: bool) -> list[int]:
        columns, points = np.divmod(labels.numpy(), self.points + 1)
        if not per_point:
            return columns.ravel().tolist()
        if columns.shape[:1] == (self.points,):
            columns, points = columns.reshape(self.points, -1), points.reshape(self.points, -1)
            own = (points == np.arange(self.points)[:, None]) | (points == self.points)
            if own.all() and (columns == columns[0]).all():
                return columns[0].tolist()
        raise Untraceable("it computes on a tensor whose first axis is not the points")

    def _gather(self, columns: list[int], broadcast: bool) -> int:
        if broadcast and len(set(columns)) == 1:
            columns = columns[:1]
        parts = []
        for node, run in groupby(columns, lambda column: bisect_right(self._starts, column) - 1):
            taken = tuple(column - self._starts[node] for column in run)
            whole = taken == tuple(range(self._listed[node].width))
            parts.append(node if whole else self._add("take", len(taken), node, detail=taken))
        return parts[0] if len(parts) == 1 else self._add("concat", len(columns), *parts)

    def _factors(self, labels: Tensor) -> tuple[Op, Value, Value | float] | None:
        """Split a row-scaled matrix into the operation, the unscaled matrix and the factor.

        The factor can then be applied after the product, as for `linear(x, weight / sqrt(n))`. Any
        other matrix gives None.
        """
        position, columns = self._locate(labels)
        node = self._listed[position]
        whole = 0 <= columns.min() <= columns.max() < node.width and not self._varies(labels)
        if node.op not in ("mul", "div") or not whole:
            return None
        for matrix, factor in permutations(node.args) if node.op == "mul" else [node.args]:
            if (scale := self._listed[factor]).op == "number":
                return node.op, self._source(matrix, columns), scale.detail
            rows = self._source(factor, columns).labels
            if (rows == rows[:, :1]).all():
                return node.op, self._source(matrix, columns), Value(rows[:, 0])
        return None

    def _source(self, position: int, columns: Tensor) -> Value:
        """Return these columns of a point-independent node, looking through any `take`."""
        node = self._listed[position]
        columns = columns % node.width  # a single column stands for all
        if node.op == "take":
            return self._source(node.args[0], torch.tensor(node.detail)[columns])
        return Value((self._starts[position] + columns) * (self.points + 1) + self.points)

    def _locate(self, labels: Tensor) -> tuple[int, Tensor]:
        """Return the first label's node, and each label's column counted from its start."""
        columns = labels // (self.points + 1)
        position = bisect_right(self._starts, int(columns.flatten()[0])) - 1
        return position, columns - self._starts[position]

    def _matrix(self, labels: Tensor) -> tuple[str, bool]:
        """Return the name of the stored matrix with these labels, and if it is transposed."""
        position, columns = self._locate(labels)
        node = self._listed[position]
        if node.op == "tensor" and labels.dim() == 2:
            for transposed, arranged in [(False, columns), (True, columns.T)]:
                if torch.equal(arranged.flatten(), torch.arange(node.width)):
                    return node.detail, transposed
        raise Untraceable("it multiplies by a matrix that is computed, not stored")
