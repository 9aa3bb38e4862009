"""Lists the instructions that give one block's values, gradient or rows of the Jacobian."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, cast

from pinnsweep.compiler import abi, rules
from pinnsweep.compiler.fusion import Formula, Fusion, Product, Step
from pinnsweep.compiler.graph import Graph
from pinnsweep.compiler.jets import Entry, Jet, Ratio
from pinnsweep.compiler.kernel import INPUTS, POINT, STASH, Kernel, Scalar
from pinnsweep.compiler.laplacian import find_laplacian
from pinnsweep.compiler.operands import Address, Buffer, BufferRows, Constants, Operand, is_trained
from pinnsweep.compiler.terms import translate
from pinnsweep.problem.terms import Group

Addresses = tuple[tuple[str, Address], ...]  # of the stored tensors, by name
Bindings = Mapping[Hashable, Operand]


class Instruction(NamedTuple):
    """One instruction for the interpreter. `abi.py` lists what each `op` does."""

    op: int
    rows: int
    operands: tuple[Operand, ...]
    inner: int = 0
    kernel: Kernel | None = None


class Derived(NamedTuple):
    formula: Formula
    chain: rules.JetFormula
    stash: BufferRows


class Schedule:
    """The instructions for one group of terms on one network. `str` lists those of the gradient.

    `size` is the length of the weight vector, including the unknowns.
    """

    def __init__(
        self, graph: Graph, tensors: Addresses, size: int, group: Group, lanes: int
    ) -> None:
        inputs = graph[0].width
        ratios = find_laplacian(group, inputs)
        self.jet = Jet.covering((d.orders for d in group.derivatives.values()), inputs, [*ratios])
        self.columns, self.size = len(self.jet.columns), size
        self.constants = Constants(self.columns * lanes)
        fusion = Fusion(graph, dict(tensors), self.constants, self.columns)
        unknowns = Address(abi.WEIGHTS, size - len(group.unknowns))
        self._terms, self._operands = translate(
            group, self.jet, fusion.output, unknowns, self.constants
        )
        self._squared = tuple(term.squared for term in group.terms)
        self._per_term = Address(abi.TERMS, step=len(group.terms) * lanes)
        point = Address(abi.POINTS, step=(inputs + len(group.columns)) * lanes)
        self.shared: Bindings = {
            POINT: point,
            INPUTS: point._replace(row_step=lanes),
            **{Ratio(axis): self.constants.add(ratio) for axis, ratio in ratios.items()},
        }
        self.steps = self._derive(fusion.steps)

    def __str__(self) -> str:
        """Return the jet's columns and the gradient program, with one instruction on each line."""
        lines, buffers = [f"jet {self.jet.columns}"], dict[Buffer, int]()

        def name(operand: Operand) -> str:
            if isinstance(operand, Address):
                return f"{abi.BASE_NAMES[operand.base]}[{operand.offset}]"
            return f"b{buffers.setdefault(operand.buffer, len(buffers))}[{operand.first}]"

        for op, rows, operands, _, kernel in self.gradient():
            title = f"kernel {kernel.key[:6]}" if kernel else abi.OP_NAMES[op]
            lines.append(f"{title:<14} rows={rows:<4} {' '.join(map(name, operands))}")
        return "\n".join(lines)

    def values(self) -> list[Instruction]:
        last = self.run(rules.term_values(self._terms), 1, self._operands, self._term_bindings())
        return [*self._forward(), last]

    def gradient(self) -> list[Instruction]:
        kernel = rules.loss(self._terms, self._squared, _trained(self._operands), self.columns)
        return self._forward() + _Reverse(self, None).run(
            kernel, self._operands, self._term_bindings()
        )

    def jacobian(self) -> list[Instruction]:
        program = self._forward()
        for number, term in enumerate(self._terms):
            block = Buffer(self.size, 1)
            kernel = rules.residual(term, number, _trained(self._operands), self.columns)
            program.append(_clear(block))
            program += _Reverse(self, block).run(kernel, self._operands, self._term_bindings())
            program.append(Instruction(abi.EXPORT, self.size, (BufferRows(block),), number))
        return program

    def run(
        self, kernel: Kernel, rows: int, operands: Sequence[Operand], named: Bindings
    ) -> Instruction:
        bindings: dict[Hashable, Operand] = {**self.shared, **named}
        bindings.update(enumerate(operands))
        bound = tuple(bindings[name] for name in kernel.operands)
        return Instruction(abi.KERNEL, rows, bound, kernel=kernel)

    def _term_bindings(self) -> Bindings:
        loss = Address(abi.GRADIENT, self.size)
        return {rules.RESULT: self._per_term, rules.SHARE: self._per_term, rules.LOSS: loss}

    def _derive(self, steps: Sequence[Step]) -> list[Product | Derived]:
        """Find which columns of each formula's jet are read, working back from the terms."""
        wanted: dict[Buffer, set[int]] = defaultdict(set)

        def note_reads(kernel: Kernel, operands: Sequence[Operand]) -> None:
            for source in kernel.loads.values():
                if isinstance(source, Entry) and isinstance(source.name, int):
                    wanted[cast(BufferRows, operands[source.name]).buffer].add(source.column)

        note_reads(rules.term_values(self._terms), self._operands)
        derived: list[Product | Derived] = []
        for step in reversed(steps):
            if isinstance(step, Product):
                wanted[step.source].update(range(self.columns))
                derived.append(step)
            else:
                chain = rules.JetFormula(
                    step.value, self.jet, tuple(sorted(wanted[step.result.buffer]))
                )
                note_reads(rules.forward(chain, step.result.step == 0), step.operands)
                stash = BufferRows(Buffer(step.rows, rules.stash_size(chain)))
                derived.append(Derived(step, chain, stash))
        return derived[::-1]

    def _forward(self) -> list[Instruction]:
        program = []
        for step in self.steps:
            if isinstance(step, Product):
                program.append(_product(abi.MULTIPLY, *step))
                continue
            (result, rows, _, operands), chain, stash = step
            summed = result.step == 0
            program += [_clear(result.buffer)] * summed
            named: Bindings = {STASH: stash, rules.RESULT: result}
            program.append(self.run(rules.forward(chain, summed), rows, operands, named))
        return program


class _Reverse:
    """Builds one reverse pass. Gradients are summed over points, or kept per point in `block`."""

    def __init__(self, schedule: Schedule, block: Buffer | None) -> None:
        self._schedule, self._block = schedule, block
        self._adjoints: dict[Buffer, Buffer] = {}
        self._program: list[Instruction] = []

    def run(self, start: Kernel, operands: Sequence[Operand], named: Bindings) -> list[Instruction]:
        self._kernel(start, 1, operands, named)
        for step in reversed(self._schedule.steps):
            if isinstance(step, Product):
                if step.result.trained:
                    self._product(step)
                continue
            (result, rows, _, operands), chain, stash = step
            if trained := _trained(operands):
                seed = result._replace(buffer=self._adjoints[result.buffer])
                kernel = rules.reverse(chain, trained, self._block is not None)
                self._kernel(kernel, rows, operands, {STASH: stash, rules.SEED: seed})
        return self._program

    def _kernel(
        self, kernel: Kernel, rows: int, operands: Sequence[Operand], named: Bindings
    ) -> None:
        targets = dict(named)
        for number, operand in enumerate(operands):
            if is_trained(operand):
                adjoint, fresh = self._adjoint(operand, rows)
                targets[rules.Adjoint(number)] = adjoint
                targets[rules.Accumulated(number)] = Constants.ZEROS if fresh else adjoint
        self._program.append(self._schedule.run(kernel, rows, operands, targets))

    def _adjoint(self, operand: Operand, rows: int) -> tuple[Operand, bool]:
        """Return the operand's gradient buffer, and whether it is still uninitialised."""
        if isinstance(operand, Address):
            if self._block is None:
                return operand._replace(base=abi.GRADIENT), False
            return BufferRows(self._block, operand.offset, operand.row_step), False
        buffer = operand.buffer
        fresh = buffer not in self._adjoints
        if fresh:
            self._adjoints[buffer] = Buffer(buffer.rows, buffer.columns)
            if rows != buffer.rows:  # a part of it is written, or one row many times
                self._program.append(_clear(self._adjoints[buffer]))
                fresh = False
        return operand._replace(buffer=self._adjoints[buffer]), fresh

    def _product(self, step: Product) -> None:
        seed, source, matrix = self._adjoints[step.result], step.source, step.matrix
        transposed = matrix._replace(row_step=matrix.step, step=matrix.row_step)
        if is_trained(matrix):
            stored = (seed, source, matrix) if matrix.step == 1 else (source, seed, transposed)
            self._outer(*stored)
        if source.trained:
            op = abi.MULTIPLY_ADD if source in self._adjoints else abi.MULTIPLY
            self._adjoint(BufferRows(source), source.rows)
            self._program.append(_product(op, self._adjoints[source], seed, transposed))

    def _outer(self, left: Buffer, right: Buffer, matrix: Address) -> None:
        if self._block is None:
            gradient = matrix._replace(base=abi.GRADIENT)
            self._program.append(_product(abi.OUTER, left, right, gradient))
            return
        kernel = rules.point_products(left.columns)
        for row in range(left.rows):
            result = BufferRows(self._block, matrix.offset + row * matrix.row_step)
            named: Bindings = {rules.SEED: BufferRows(left, row, 0), rules.RESULT: result}
            self._program.append(self._schedule.run(kernel, right.rows, [BufferRows(right)], named))


def _trained(operands: Sequence[Operand]) -> rules.Trained:
    numbered = ((number, o) for number, o in enumerate(operands) if is_trained(o))
    return tuple(Entry(n) if isinstance(o, BufferRows) else Scalar(n) for n, o in numbered)


def _clear(buffer: Buffer) -> Instruction:
    return Instruction(abi.CLEAR, buffer.rows, (BufferRows(buffer),))


def _product(op: int, first: Buffer, second: Buffer, matrix: Address) -> Instruction:
    return Instruction(op, first.rows, (BufferRows(first), BufferRows(second), matrix), second.rows)
