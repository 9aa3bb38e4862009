"""The `torch` engine: any module, differentiated by autograd, on any device."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from pinnsweep.backends.arrays import Array, to_host
from pinnsweep.backends.objective import Layout, Objective
from pinnsweep.backends.torch.devices import matmul_precision, random_stream
from pinnsweep.backends.torch.replay import Pass
from pinnsweep.backends.traits import GPU_BLOCK
from pinnsweep.formulas.tape import operation, tape_of
from pinnsweep.nets.network import clone
from pinnsweep.problem.autograd import gradients, input_derivatives
from pinnsweep.problem.terms import Derivative, Group, Sample

_BLOCK = 8192  # points in one pass on a CPU, which keeps memory flat
_JACOBIAN_BLOCK = 2**22  # numbers in the per-point copies of the weights


def term_values(
    group: Group, derivative: Callable[[Derivative], Tensor], columns: Tensor, unknowns: Tensor
) -> list[Tensor]:
    """Return each term's value. `columns` is [..., points, n], and `unknowns` broadcasts."""
    shape = columns.shape[:-1]
    values = {s.name: derivative(wanted) for s, wanted in group.derivatives.items()}
    values |= {s.name: columns[..., i] for i, s in enumerate(group.columns)}
    values |= {s.name: unknowns[..., i].expand(shape) for i, s in enumerate(group.unknowns)}

    def tensor(value: Tensor | float) -> Tensor:
        return value if isinstance(value, Tensor) else columns.new_full(shape, value)

    def call(name: str, *args: Tensor | float) -> Tensor:
        if name == "Pow":
            return tensor(args[0]) ** args[1]
        return operation(name, torch)(*map(tensor, args))

    return [tensor(tape_of(term.formula).run(values, float, call)[0]) for term in group.terms]


class TorchObjective(Objective):
    """An objective that runs a copy of the module and differentiates it with autograd.

    With a `noise` seed the module is in training mode, and its dropout masks depend on nothing but
    that seed and `self.step`. A point's value and derivatives come from one pass, so from one mask.
    """

    nested_autograd = True  # even values need a graph, for the derivatives by the inputs

    def __init__(
        self,
        module: nn.Module,
        layout: Layout,
        groups: Sequence[Group],
        dtype: str,
        device: str = "cpu",
        noise: int | None = None,
        tf32: bool = False,
    ) -> None:
        super().__init__(layout, groups, dtype)
        self.device, self.noise, self.tf32 = torch.device(device), noise, tf32
        self.resident = self.device.type != "cpu"  # optimisers work on its tensors
        self.block = _BLOCK if self.device.type == "cpu" else GPU_BLOCK
        self.module = clone(module).to(self.device, getattr(torch, dtype))
        self.module.train(noise is not None)
        self._w = self.tensor(np.zeros(layout.size))
        self._parameters = {name: self.module.get_parameter(name) for name in layout.shapes}
        for name, parameter in self._parameters.items():
            parameter.data = self._w[layout.slices[name]].view(layout.shapes[name])
        self._unknowns = self._w[layout.weights :].detach().requires_grad_()
        self._leaves = [*self._parameters.values(), self._unknowns]
        self._vmap_works = noise is None
        self.points: list[tuple[Tensor, Tensor]] = []  # inputs and columns, [draws, points, n]
        self._weighting: Tensor | None = None

    def place(self, array: np.ndarray) -> Array:
        return torch.tensor(array, device=self.device) if self.resident else array

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.array(array, self.dtype, order="C")).to(self.device)

    def load(self, samples: Sequence[Sample], draws: int = 1) -> None:
        super().load(samples, draws)

        def by_draw(array: np.ndarray) -> Tensor:
            return self.tensor(array).view(draws, len(array) // draws, array.shape[1])

        self.points = [(by_draw(sample.inputs), by_draw(sample.columns)) for sample in samples]
        self._weighting = None

    def weigh(self, terms: np.ndarray, points: Mapping[int, np.ndarray] | None = None) -> None:
        super().weigh(terms, points)
        self._weighting = None

    def values(self, w: np.ndarray) -> list[np.ndarray]:
        return np.split(to_host(self._run(self._values, w)), np.cumsum(self.counts)[:-1])

    def residuals(self, w: Array) -> Array:
        return _as_given(w, self._all_shares().sqrt() * self._run(self._values, w))

    def loss_and_gradient(self, w: Array) -> tuple[float, Array]:
        both = self._run(self._gradient_and_loss, w)
        return float(both[-1]), _as_given(w, both[:-1])

    def jacobian(self, w: Array) -> Array:
        rows = self._run(self._unweighted_jacobian, w)
        return _as_given(w, rows.mul_(self._all_shares().sqrt()[:, None]))

    def _run(self, compute: Pass, w: Array) -> Tensor:
        """Return a pass at these weights. Its inputs are the shares, then each group's points."""
        with self._at(w):
            return compute(self._inputs())

    def _inputs(self) -> list[Tensor]:
        return [self._all_shares(), *(part[self.draw] for pair in self.points for part in pair)]

    def _gradient_and_loss(self, inputs: Sequence[Tensor]) -> Tensor:
        both, shares = self._w.new_zeros(len(self._w) + 1), inputs[0].split(self.counts)
        for terms, rows, block in self._blocks(inputs):
            pairs = zip(terms, self._evaluate(*block), strict=True)
            parts = [shares[i][rows] @ (v * v if self.terms[i].squared else v) for i, v in pairs]
            part = torch.stack(parts).sum()
            both[:-1] += self._flat_gradient(part)
            both[-1] += part.detach()
        return both

    def _all_shares(self) -> Tensor:
        """Return the `shares` of all terms in a row. They cross to the device once."""
        if self._weighting is None:
            shares = [self.shares(term) for term in range(len(self.terms))]
            self._weighting = self.tensor(np.concatenate(shares))
        return self._weighting

    def _values(self, inputs: Sequence[Tensor]) -> Tensor:
        result = self._w.new_empty(sum(self.counts))
        parts = result.split(self.counts)
        with torch.set_grad_enabled(self.nested_autograd):
            for terms, rows, block in self._blocks(inputs):
                for term, value in zip(terms, self._evaluate(*block), strict=True):
                    parts[term][rows] = value.detach()
        return result

    def _unweighted_jacobian(self, inputs: Sequence[Tensor]) -> Tensor:
        if self._vmap_works:
            try:
                size = _JACOBIAN_BLOCK // len(self._w) + 1
                return self._jacobian(inputs, self._rows_together, size)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError:  # the module does something that vmap cannot
                self._vmap_works = False
        # Masks depend on how points are split, so with dropout the blocks are those of `values`.
        return self._jacobian(inputs, self._rows_in_turn, 32 if self.noise is None else None)

    def _jacobian(
        self, inputs: Sequence[Tensor], method: Callable[..., list[Tensor]], size: int | None
    ) -> Tensor:
        result = self._w.new_empty(sum(self.counts), len(self._w))
        parts = result.split(self.counts)
        for terms, rows, block in self._blocks(inputs, size):
            for term, matrix in zip(terms, method(*block), strict=True):
                parts[term][rows] = matrix
        return result

    def _rows_together(self, number: int, inputs: Tensor, columns: Tensor) -> list[Tensor]:
        """Give each point its own copy of the weights: one reverse pass then yields every row."""
        points = len(inputs)
        *copies, unknowns = leaves = [
            leaf.detach().expand(points, *leaf.shape).requires_grad_() for leaf in self._leaves
        ]

        def alone(weights: Mapping[str, Tensor], point: Tensor) -> Tensor:
            return torch.func.functional_call(self.module, dict(weights), point[None].clone())[0]

        inputs = inputs.detach().requires_grad_()
        outputs = torch.vmap(alone)(dict(zip(self._parameters, copies, strict=True)), inputs)
        values = term_values(
            self.groups[number], input_derivatives(outputs, inputs), columns, unknowns
        )
        rows = [gradients(value.sum(), leaves, retain_graph=True) for value in values]
        return [torch.cat([g.reshape(points, g[0].numel()) for g in row], dim=1) for row in rows]

    def _rows_in_turn(self, number: int, inputs: Tensor, columns: Tensor) -> list[Tensor]:
        return [
            torch.stack([self._flat_gradient(entry, retain_graph=True) for entry in value])
            for value in self._evaluate(number, inputs, columns)
        ]

    def _evaluate(self, number: int, inputs: Tensor, columns: Tensor) -> list[Tensor]:
        inputs = inputs.detach().requires_grad_()
        outputs = self.module(inputs.clone())  # a copy, which the module may update in place
        return term_values(
            self.groups[number], input_derivatives(outputs, inputs), columns, self._unknowns
        )

    def _flat_gradient(self, scalar: Tensor, retain_graph: bool = False) -> Tensor:
        parts = gradients(scalar, self._leaves, retain_graph=retain_graph)
        return torch.cat([part.reshape(-1) for part in parts])

    def _blocks(
        self, inputs: Sequence[Tensor], size: int | None = None
    ) -> Iterator[tuple[range, slice, tuple[int, Tensor, Tensor]]]:
        """Yield the points in blocks: terms, rows, and (group number, inputs, columns)."""
        size = size or self.block
        end = 0
        for number, (points, columns) in enumerate(zip(inputs[1::2], inputs[2::2], strict=True)):
            terms = range(end, end := end + len(self.groups[number].terms))
            for start in range(0, len(points), size):
                rows = slice(start, start + size)
                yield terms, rows, (number, points[rows], columns[rows])

    @contextmanager
    def _at(self, w: Array) -> Iterator[None]:
        self._w.copy_(w if isinstance(w, Tensor) else self.tensor(w))
        key = (0,) if self.noise is None else (self.noise, self.step)
        with torch.enable_grad(), matmul_precision(self.tf32), random_stream(self.device, key):
            yield


def _as_given(w: Array, result: Tensor) -> Array:
    """Return the result as the kind of array that the weights were given in."""
    return result if isinstance(w, Tensor) else to_host(result)
