"""Splits a graph into matrix products and elementwise formulas, fusing as much as possible."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from pinnsweep.compiler.algebra import ONE, Expr, total, variable
from pinnsweep.compiler.functions import formula, is_elementwise
from pinnsweep.compiler.graph import Graph, Node
from pinnsweep.compiler.jets import Coordinate, Entry
from pinnsweep.compiler.kernel import INPUTS, Scalar
from pinnsweep.compiler.operands import Address, Buffer, BufferRows, Constants, Operand, is_trained

_FEW_INPUTS = 6  # up to this many, the first layer is quicker as a formula than as a product


class Product(NamedTuple):
    result: Buffer
    source: Buffer
    matrix: Address

    @property
    def operands(self) -> tuple[Operand, ...]:
        return BufferRows(self.source), self.matrix


class Formula(NamedTuple):
    """A step that computes `value` for each row. Its variables are positions in `operands`.

    Where the result has a step of zero, the rows are summed: a linear layer with one output.
    """

    result: BufferRows
    rows: int
    value: Expr
    operands: tuple[Operand, ...] = ()


Step = Product | Formula


class Fusion:
    """The `steps` that compute the network on a jet of `columns`, and their `output` buffer."""

    def __init__(
        self, graph: Graph, tensors: Mapping[str, Address], constants: Constants, columns: int
    ) -> None:
        self._nodes, self._tensors, self._constants = graph, tensors, constants
        self._columns = columns
        self._uniform: set[int] = set()  # the same at every point, and cheap: never stored
        for i, node in enumerate(self._nodes):
            inherits = is_elementwise(node) and self._uniform.issuperset(node.args)
            if inherits or node.op in ("tensor", "number"):
                self._uniform.add(i)
        self._buffers: dict[int, Buffer] = {}
        self.steps: list[Step] = []
        for i in sorted(self._stored()):
            buffer = Buffer(self._nodes[i].width, columns)
            for step in self._steps(i, buffer):
                buffer.trained |= any(map(is_trained, step.operands))
                self.steps.append(step)
            self._buffers[i] = buffer
        self.output = self._buffers[len(self._nodes) - 1]

    def _is_expanded(self, node: Node) -> bool:
        first = node.op == "linear" and self._nodes[node.args[0]].op == "input"
        return first and self._nodes[0].width <= _FEW_INPUTS

    def _stored(self) -> set[int]:
        """Return the nodes that need a buffer. The others are inlined into their one reader."""
        last = len(self._nodes) - 1
        stored: set[int] = set()
        readers: dict[int, set[tuple[int, int] | None]] = {last: {None}}  # a step and its rows
        for i, node in reversed(list(enumerate(self._nodes))):
            if i not in readers:
                continue
            reader = next(iter(readers[i]))
            alone = len(readers[i]) == 1 and reader is not None and reader[1] == node.width
            free = i in self._uniform and None not in readers[i]
            if not free and not (alone and (is_elementwise(node) or self._is_expanded(node))):
                stored.add(i)
                reader = (i, node.width)
            if self._is_expanded(node):
                continue
            if node.op == "linear" and node.width == 1:
                reader = (i, self._nodes[node.args[0]].width)
            elif not is_elementwise(node):
                reader = None
            for arg in node.args:
                readers.setdefault(arg, set()).add(reader)
        return stored

    def _steps(self, i: int, buffer: Buffer) -> Iterator[Step]:
        node = self._nodes[i]
        if node.op == "input" and self._columns == 1 and node.width > _FEW_INPUTS:
            yield Formula(BufferRows(buffer), node.width, variable(Entry(INPUTS)))
        elif node.op == "input":
            for axis in range(node.width):
                yield Formula(BufferRows(buffer, axis), 1, variable(Coordinate(axis)))
        elif node.op in ("take", "concat"):
            yield from self._copies(node, buffer)
        elif node.op != "linear" or self._is_expanded(node):
            operands: dict[Hashable, Operand] = {}
            value = self._value(i, operands, {})
            yield Formula(BufferRows(buffer), node.width, value, tuple(operands.values()))
        elif node.width == 1:
            matrix, (arg,) = self._matrix(node), node.args
            operands = {i: Address(matrix.base, matrix.offset, matrix.step)}
            value = variable(Scalar(0)) * self._value(arg, operands, {})
            rows = self._nodes[arg].width
            yield Formula(BufferRows(buffer, 0, 0), rows, value, tuple(operands.values()))
        else:
            yield Product(buffer, self._buffers[node.args[0]], self._matrix(node))

    def _copies(self, node: Node, buffer: Buffer) -> Iterator[Formula]:
        sources = [self._buffers[arg] for arg in node.args]
        rows = [(source, row) for source in sources for row in range(source.rows)]
        wanted = enumerate([rows[row] for row in node.detail] if node.op == "take" else rows)
        for (source, shift), run in groupby(wanted, lambda w: (w[1][0], w[1][1] - w[0])):
            targets = [target for target, _ in run]
            operand = BufferRows(source, targets[0] + shift)
            yield Formula(
                BufferRows(buffer, targets[0]), len(targets), variable(Entry(0)), (operand,)
            )

    def _matrix(self, node: Node) -> Address:
        name, transposed = node.detail
        row_step, step = (1, node.width) if transposed else (self._nodes[node.args[0]].width, 1)
        return self._tensors[name]._replace(row_step=row_step, step=step)

    def _value(self, i: int, operands: dict[Hashable, Operand], done: dict[int, Expr]) -> Expr:
        """Return node i as an expression, adding what it reads to `operands` in a fixed order."""

        def read(key: Hashable, operand: Operand) -> Expr:
            operands[key] = operand
            kind = Entry if isinstance(operand, BufferRows) else Scalar
            return variable(kind(list(operands).index(key)))

        if i in done:
            return done[i]
        node = self._nodes[i]
        step = int(node.width > 1)
        if i in self._buffers:
            value = read(i, BufferRows(self._buffers[i], 0, step))
        elif node.op == "tensor":
            value = read(i, self._tensors[node.detail]._replace(row_step=step))
        elif node.op == "number":
            value = ONE if node.detail == 1 else read(i, self._constants.add(node.detail))
        elif node.op == "linear":
            base, offset, row_step, across = self._matrix(node)
            axes = range(self._nodes[0].width)
            weights = [read((i, a), Address(base, offset + a * across, row_step)) for a in axes]
            value = total((1.0, w * variable(Coordinate(a))) for a, w in enumerate(weights))
        else:
            value = formula(node, *(self._value(arg, operands, done) for arg in node.args))
        done[i] = value
        return value
