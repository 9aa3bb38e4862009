"""The `torch` engine for a traced module, whose derivatives are carried forwards as jets."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from pinnsweep.backends.arrays import Array
from pinnsweep.backends.torch.objective import TorchObjective, term_values
from pinnsweep.backends.torch.replay import Pass, Replays
from pinnsweep.compiler.graph import Graph, Node
from pinnsweep.compiler.interpreter import Columns, JetProgram
from pinnsweep.compiler.jets import Jet
from pinnsweep.compiler.laplacian import find_laplacian
from pinnsweep.compiler.trace import Trace
from pinnsweep.problem.autograd import gradients
from pinnsweep.problem.terms import Derivative, Group

_JACOBIAN_NUMBERS = {True: 2**22, False: 2**27}  # that a block of points holds, on a CPU or not
_REPLAYED_JACOBIAN = 2**25  # numbers; a graph keeps a copy, and a larger one outlasts its launches


class TracedObjective(TorchObjective):
    """Runs the traced graph instead of the module, so only the weights' gradient needs autograd."""

    nested_autograd = False
    _replays: tuple[tuple[int, ...], Replays] | None = None  # with the counts that they are for

    def __init__(self, trace: Trace, module: nn.Module, *others: Any, **options: Any) -> None:
        super().__init__(module, *others, **options)
        self.graph, self.resident = trace.graph, True
        self.fixed = {name: self.tensor(array) for name, array in trace.tensors(module).items()}

    @cached_property
    def programs(self) -> list[JetProgram]:
        return [_program(self.graph, group) for group in self.groups]

    @property
    def numbers_per_point(self) -> int:
        """Return about how many numbers a pass forwards and backwards holds for each point."""
        columns = max(len(program.jet.columns) for program in self.programs)
        return 4 * columns * sum(node.width for node in self.graph)

    def _evaluate(self, number: int, inputs: Tensor, columns: Tensor) -> list[Tensor]:
        return self._terms(self.programs[number], number, inputs, columns, self._unknowns)

    def _terms(
        self, program: JetProgram, number: int, inputs: Tensor, columns: Tensor, unknowns: Tensor
    ) -> list[Tensor]:
        tensors = {name: tensor[None] for name, tensor in (self.fixed | self._parameters).items()}
        jet = [column[0] for column in program(tensors, inputs[None])]
        return term_values(self.groups[number], reader(program.jet, jet), columns, unknowns)

    def _run(self, compute: Pass, w: Array) -> Tensor:
        """Run a pass, as a CUDA graph if an optimiser asks. Hooks ask too seldom to repay one."""
        is_jacobian = compute == self._unweighted_jacobian
        if (
            not isinstance(w, Tensor)
            or is_jacobian * len(w) * sum(self.counts) > _REPLAYED_JACOBIAN
        ):
            return super()._run(compute, w)
        inputs = self._inputs()
        if self._replays is None or self._replays[0] != self.counts:
            self._replays = self.counts, Replays(inputs)
        with self._at(w):
            return self._replays[1](compute.__name__, compute, inputs)

    def _unweighted_jacobian(self, inputs: Sequence[Tensor]) -> Tensor:
        numbers = _JACOBIAN_NUMBERS[self.device.type == "cpu"]
        size = numbers // (self.numbers_per_point + len(self._w)) + 1
        return self._jacobian(inputs, self._rows, size)

    def _rows(self, number: int, inputs: Tensor, columns: Tensor) -> list[Tensor]:
        """Return each term's rows of the Jacobian, from one reverse pass over all the points."""
        plain, points = self.programs[number], len(inputs)
        program = _TappedProgram(plain.graph, plain.jet, plain.ratios)
        unknowns = self._unknowns.detach().expand(points, -1).requires_grad_()
        values = self._terms(program, number, inputs, columns, unknowns)
        result = []
        for value in values:
            outputs = [unknowns, *(output for _, _, output in program.taps)]
            by_unknowns, *slopes = gradients(value.sum(), outputs, retain_graph=True)
            rows = inputs.new_zeros(points, self.layout.size)
            rows[:, self.layout.weights :] = by_unknowns
            for (node, operand, _), slope in zip(program.taps, slopes, strict=True):
                if operand is None:
                    rows[:, self.layout.slices[node.detail]] += slope[0]
                    continue
                name, transposed = node.detail
                left, right = (operand, slope) if transposed else (slope, operand)
                outer = torch.bmm(left.permute(1, 2, 0), right.transpose(0, 1))
                rows[:, self.layout.slices[name]] += outer.flatten(1)
            result.append(rows)
        return result


class _TappedProgram(JetProgram):
    """One run's program, which notes every use of a trained tensor so as to keep points apart.

    A point's derivative by a matrix is the sum, over the jet's columns, of the outer product of
    the layer's operand there with the derivative by the layer's output there.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.taps: list[tuple[Node, Tensor | None, Tensor]] = []  # node, operand and output

    def tensor(self, node: Node, stored: Tensor, points: int) -> Tensor:
        value = super().tensor(node, stored, points)
        if stored.requires_grad:
            value = value.detach().expand(-1, points, -1).requires_grad_()
            self.taps.append((node, None, value))
        return value

    def linear(self, node: Node, columns: Columns, stored: Tensor, points: int) -> Columns:
        if not stored.requires_grad:
            return super().linear(node, columns, stored, points)
        operand = torch.cat([c.expand(-1, points, -1) for c in columns if c is not None])
        flat = operand.view(1, -1, operand.shape[2])
        (product,) = super().linear(node, [flat], stored.detach(), points)
        output = product.view(len(operand), points, -1).requires_grad_()
        self.taps.append((node, operand.detach(), output))
        parts = iter(output.split(1))
        return [None if column is None else next(parts) for column in columns]


def reader(jet: Jet, columns: Sequence[Tensor]) -> Callable[[Derivative], Tensor]:
    """Return a function that finds a derivative. One that a Laplacian's column includes is zero."""

    def derivative(wanted: Derivative) -> Tensor:
        if wanted.orders not in jet.columns:
            return torch.zeros_like(columns[0][..., 0])
        return columns[jet.columns.index(wanted.orders)][..., wanted.output]

    return derivative


def _program(graph: Graph, group: Group) -> JetProgram:
    inputs = graph[0].width
    ratios = find_laplacian(group, inputs)
    jet = Jet.covering((d.orders for d in group.derivatives.values()), inputs, [*ratios])
    return JetProgram(graph, jet, tuple(ratios.items()))
