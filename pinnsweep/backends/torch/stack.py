"""Adam steps for many runs at once, which is how small networks fill a GPU.

The runs share a graph and a problem; weights, points, loss weights and rates are each run's own.
Every tensor has a leading axis of runs and nothing is summed along it, so runs cannot affect one
another. A step reads and writes only buffers that stay in place, so a GPU can replay it.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from pinnsweep.backends.objective import AdamCall, AdamSteps
from pinnsweep.backends.stacking import Stackable, unstack
from pinnsweep.backends.torch.devices import matmul_precision, memory, record_graph
from pinnsweep.backends.torch.objective import term_values
from pinnsweep.backends.torch.traced import TracedObjective, reader

_CPU_BYTES = 2**27  # for a stack's activations: a CPU does not report that memory has run out
_GPU_SHARE = 0.5  # of its memory: capture holds the activations of a step in a pool of their own


class StackedObjective(Stackable, TracedObjective):
    """A traced objective whose stack is a batch of torch's own operations."""

    def kind(self, steps: AdamSteps) -> Hashable:
        return self.graph, self.counts, self.dtype, self.device, self.tf32, steps.recipe

    def capacity(self) -> int:
        room = _CPU_BYTES if self.device.type == "cpu" else _GPU_SHARE * memory(self.device)
        points = min(max(self.counts), self.block)
        numbers = self.numbers_per_point * points + 8 * self.layout.size
        return max(int(room) // (numbers * self.dtype.itemsize), 1)

    def stack(self, requests: Sequence[AdamCall]) -> "TorchStack":
        return TorchStack(requests)


class TorchStack:
    """The buffers and the step function for these requests, reusable for any that it `fits`."""

    def __init__(self, requests: Sequence[AdamCall]) -> None:
        model, steps, runs = requests[0].objective, requests[0].steps, len(requests)
        self.kind, self.runs, self.recipe = model.kind(steps), runs, steps
        self.layout, self.groups, self.block = model.layout, model.groups, model.block
        self.programs = model.programs

        def buffer(*shape: int) -> Tensor:
            return torch.zeros(
                runs, *shape, dtype=getattr(torch, model.dtype.name), device=model.device
            )

        self.state = [buffer(model.layout.size) for _ in range(3)]  # weights and the two moments
        self.fixed = {name: buffer(*tensor.shape) for name, tensor in model.fixed.items()}
        self.points = [[buffer(*part.shape[1:]) for part in pair] for pair in model.points]
        self.shares = [buffer(count) for count in model.counts]
        self.controls = buffer(4)  # this step's rate, both bias corrections, and 1 to take it
        self.loss, self.healthy = buffer(1), buffer(1).bool()
        self.decay = buffer(model.layout.size)[:1]
        self.decay[:, : model.layout.weights] = steps.weight_decay
        with matmul_precision(model.tf32):
            # None is healthy yet, so the capture moves no weight.
            self._replay = record_graph(self._step, model.device)

    def fits(self, requests: Sequence[AdamCall]) -> bool:
        """Return whether it can serve these requests. A CUDA graph may run up to half empty."""
        fewest = (self.runs + 1) // 2 if self._replay else self.runs
        kinds = (request.objective.kind(request.steps) for request in requests)
        return fewest <= len(requests) <= self.runs and all(kind == self.kind for kind in kinds)

    def adam(self, requests: Sequence[AdamCall]) -> list[np.ndarray]:
        losses = self.advance(requests)[:, :, 0].T.cpu().numpy()
        return unstack(requests, losses, torch.stack(self.state, dim=1).cpu().numpy())

    def advance(self, requests: Sequence[AdamCall]) -> Tensor:
        """Take the steps without a copy to the host. Return the losses as [steps, runs, 1]."""
        requests = [*requests, *[requests[0]] * (self.runs - len(requests))]
        members = [request.objective for request in requests]
        controls, draws = _schedule([request.steps for request in requests])
        upload = members[0].tensor
        for i, buffer in enumerate(self.state):
            buffer.copy_(upload(np.array([request.state[i] for request in requests])))
        for term, buffer in enumerate(self.shares):
            buffer.copy_(upload(np.array([member.shares(term) for member in members])))
        for name, buffer in self.fixed.items():
            torch.stack([member.fixed[name] for member in members], out=buffer)
        self.healthy.fill_(True)

        table, losses = upload(controls), self.loss.new_empty(len(draws), *self.loss.shape)
        with matmul_precision(members[0].tf32):
            for step, now in enumerate(draws):
                if not step or now != draws[step - 1]:
                    self._select(members, now)
                self.controls.copy_(table[step])
                (self._replay or self._step)()
                losses[step].copy_(self.loss)
        return losses

    def _select(self, members: Sequence[StackedObjective], draws: Sequence[int]) -> None:
        for group, buffers in enumerate(self.points):
            for part, buffer in enumerate(buffers):
                chosen = zip(members, draws, strict=True)
                torch.stack([m.points[group][part][draw] for m, draw in chosen], out=buffer)

    def _step(self) -> None:
        w = self.state[0]
        loss, gradient = torch.zeros_like(self.loss), torch.zeros_like(w)
        for group, (inputs, _) in enumerate(self.points):
            for start in range(0, inputs.shape[1], self.block):
                with torch.enable_grad():
                    leaf = w.detach().requires_grad_()
                    part = self._loss(leaf, group, slice(start, start + self.block))
                    if part.requires_grad:
                        gradient += torch.autograd.grad(part.sum(), leaf)[0]
                loss += part.detach()
        self.loss.copy_(loss)
        self.healthy &= loss.isfinite()
        moving = self.healthy & (self.controls[:, 3:] > 0)
        for old, new in zip(self.state, self._update(gradient), strict=True):
            old.copy_(torch.where(moving, new, old))

    def _loss(self, w: Tensor, number: int, rows: slice) -> Tensor:
        """Return what these rows of one group add to each run's loss, as [runs, 1]."""
        layout, group, program = self.layout, self.groups[number], self.programs[number]
        sizes = [part.stop - part.start for part in layout.slices.values()]
        *parameters, unknowns = w.split([*sizes, layout.unknowns], dim=1)
        inputs, columns = (buffer[:, rows] for buffer in self.points[number])
        jet = program(self.fixed | dict(zip(layout.slices, parameters, strict=True)), inputs)

        shares = self.shares[sum(len(earlier.terms) for earlier in self.groups[:number]) :]
        values = term_values(group, reader(program.jet, jet), columns, unknowns[:, None])
        parts = [
            share[:, rows] * (value * value if term.squared else value)
            for term, value, share in zip(group.terms, values, shares, strict=False)
        ]
        return torch.cat(parts, dim=1).sum(dim=1, keepdim=True)

    def _update(self, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the next weights and moments, as `AdamSteps` defines them."""
        (w, mean, square), recipe = self.state, self.recipe
        rate, first, second, _ = self.controls.split(1, dim=1)
        if recipe.clip:
            norm = torch.linalg.vector_norm(gradient, dim=1, keepdim=True, dtype=torch.float64)
            gradient = gradient * (recipe.clip / norm).clamp(max=1).to(w.dtype)
        if recipe.weight_decay and recipe.decoupled:
            w = w * (1 - rate * self.decay)
        elif recipe.weight_decay:
            gradient = gradient + self.decay * w
        mean = mean + (1 - recipe.beta1) * (gradient - mean)
        square = square + (1 - recipe.beta2) * (gradient * gradient - square)
        return w - rate * (mean / first / ((square / second).sqrt() + recipe.eps)), mean, square


def _schedule(stretches: Sequence[AdamSteps]) -> tuple[np.ndarray, list[list[int]]]:
    """Return each step's controls and draws. A run with fewer steps idles after its last."""
    longest = max(len(steps.rates) for steps in stretches)
    controls = np.zeros((longest, len(stretches), 4))
    draws = np.zeros((longest, len(stretches)), int)
    for run, steps in enumerate(stretches):
        count = len(steps.rates)
        seen = steps.done + 1 + np.arange(count)
        own = [steps.rates, 1 - steps.beta1**seen, 1 - steps.beta2**seen, np.ones(count)]
        controls[:count, run] = np.transpose(own)
        draws[:count, run], draws[count:, run] = steps.draws, steps.draws[-1]
    return controls, draws.tolist()
