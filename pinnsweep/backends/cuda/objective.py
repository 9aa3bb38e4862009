"""The `fused` engine's objective, and its stack: one launch takes many steps of many runs.

Only Adam's steps run on the GPU. What hooks evaluate between them is so little work that the native
engine finishes before a GPU launch would. Each run has its own thread blocks, so its results do not
depend on the stack that it is in.
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnsweep.backends.cpu.objective import NativeObjective, schedules_of
from pinnsweep.backends.cuda import driver, phases
from pinnsweep.backends.cuda.source import GroupShape, Source, generate, tile_points
from pinnsweep.backends.objective import AdamCall, AdamSteps, Layout
from pinnsweep.backends.stacking import Stackable, unstack
from pinnsweep.backends.traits import shards
from pinnsweep.compiler.graph import Graph
from pinnsweep.problem.terms import Group, Sample

_LAUNCH_STEPS = 500  # a GPU that drives a display ends a launch after a few seconds
_STACK_BYTES = 2**28  # several workers share a GPU, each with a stack


def can_fuse(
    graph: Graph,
    tensors: Mapping[str, np.ndarray],
    layout: Layout,
    groups: Sequence[Group],
    dtype: str,
    room: int,
) -> bool:
    """Return whether a block's `room` bytes hold the weights, their gradient and a few points."""
    schedules = schedules_of(graph, tensors, layout, groups, dtype)
    shapes = tuple(GroupShape(schedule, 0, tile_points(1)) for schedule in schedules)
    return generate(shapes, sum(map(np.size, tensors.values())), dtype, False, room) is not None


class FusedObjective(Stackable, NativeObjective):
    """A native objective whose Adam steps run on `device`, in blocks of `room` bytes."""

    def __init__(self, graph: Graph, *others: Any, device: str, room: int, **options: Any) -> None:
        super().__init__(graph, *others, **options)
        self.device, self._room = torch.device(device), room
        self._widths = [graph[0].width + len(group.columns) for group in self.groups]
        self._data: tuple[np.ndarray, list[int]] | None = None

    def source(self, counts: Sequence[int]) -> Source | None:
        """Return the kernel for groups of so many points, or None if no block could hold it."""
        groups = tuple(map(GroupShape, self.schedules, self._widths, map(tile_points, counts)))
        sharded = self.blocks(counts) > 1
        return generate(groups, len(self._tensors), self.dtype.name, sharded, self._room)

    def blocks(self, counts: Sequence[int]) -> int:
        pairs = zip(counts, self.schedules, strict=True)
        return shards(sum(count * one.size * one.columns for count, one in pairs), sum(counts))

    def load(self, samples: Sequence[Sample], draws: int = 1) -> None:
        self._samples = samples
        self.group_counts = tuple(len(sample.inputs) // draws for sample in samples)
        self._shape = self.source(self.group_counts), self.group_counts, draws, self.device
        super().load(samples, draws)

    def weigh(self, terms: np.ndarray, points: Mapping[int, np.ndarray] | None = None) -> None:
        super().weigh(terms, points)
        self._data = None

    def data(self) -> tuple[np.ndarray, list[int]]:
        """Return the kernel's `data`, with the place of each group's shares and then its points.

        It is the same array until the points or their weights change.
        """
        if self._data is None:
            constants = (schedule.constants.values for schedule in self.schedules)
            parts = [np.concatenate([self._tensors, *constants])]
            parts += [np.concatenate([*map(self.shares, terms)]) for terms in self._term_numbers]
            parts += [np.hstack(sample).ravel() for sample in self._samples]
            with np.errstate(over="ignore"):  # too large for the precision: the loss will say so
                whole = np.concatenate(parts, dtype=self.dtype)
            self._data = whole, list(accumulate(map(len, parts[:-1])))
        return self._data

    def kind(self, steps: AdamSteps) -> Hashable:
        return self._shape, steps.recipe

    def capacity(self) -> int:
        numbers = len(self.data()[0]) + (3 + self.blocks(self.group_counts)) * self.layout.size
        return max(_STACK_BYTES // (numbers * self.dtype.itemsize), 1)

    def stack(self, requests: Sequence[AdamCall]) -> "FusedStack":
        return FusedStack(requests)


class FusedStack:
    """A loaded kernel and the runs' data on the device, reused for requests that it `fits`."""

    def __init__(self, requests: Sequence[AdamCall]) -> None:
        model, steps = requests[0].objective, requests[0].steps
        self._kind, self._device = model.kind(steps), model.device
        self._shards, (data, places) = model.blocks(model.group_counts), model.data()
        self._data = self._upload(np.zeros((len(requests), len(data)), data.dtype))
        self._held: list[np.ndarray | None] = [None] * len(requests)  # what each row is a copy of
        size = self._shards * (model.layout.size + 1) * (self._shards > 1)
        self._gradients = self._data.new_empty(len(requests), size)
        integers = [self._shards, model.layout.weights, *model.group_counts, *places]
        recipe = np.array(steps.recipe, float).view(np.int64)
        self._constants = np.concatenate([integers, recipe])  # the `Job` from `shards` on
        text, shared = model.source(model.group_counts)
        entries = ["shard_gradient"] * (self._shards > 1) + ["take_steps"]
        self._launches = [
            driver.load(text, e, phases.THREADS, shared, self._device) for e in entries
        ]

    def fits(self, requests: Sequence[AdamCall]) -> bool:
        kinds = (request.objective.kind(request.steps) for request in requests)
        return len(requests) <= len(self._held) and all(kind == self._kind for kind in kinds)

    def adam(self, requests: Sequence[AdamCall]) -> list[np.ndarray]:
        runs, longest = len(requests), max(len(request.steps.rates) for request in requests)
        wanted = [request.objective.data()[0] for request in requests]
        if any(new is not old for new, old in zip(wanted, self._held, strict=False)):
            self._data[:runs].copy_(torch.from_numpy(np.array(wanted)))
            self._held[:runs] = wanted
        state = np.array([request.state for request in requests], wanted[0].dtype)
        rates, draws = np.zeros((runs, longest), state.dtype), np.zeros((runs, longest), np.int32)
        for run, (*_, steps) in enumerate(requests):
            count = len(steps.rates)
            rates[run, :count], draws[run, :count] = steps.rates, steps.draws
        requests[0].objective._check_draws(draws.min(), draws.max())  # all have as many
        progress = np.array([(r.steps.done, len(r.steps.rates)) for r in requests], np.int64)
        on_device, *plan = map(self._upload, (state, rates, draws, progress))
        losses = on_device.new_empty(runs, longest)
        tensors = on_device, self._data, self._gradients, losses, *plan
        numbers = [*(tensor.data_ptr() for tensor in tensors), self._data.shape[1], longest]
        self._launch(np.concatenate([numbers, self._constants]), runs, longest)
        return unstack(requests, losses.cpu().numpy(), on_device.cpu().numpy())

    def _launch(self, job: np.ndarray, runs: int, steps: int) -> None:
        stride = 1 if self._shards > 1 else _LAUNCH_STEPS
        *sharded, take_steps = self._launches
        for first in range(0, steps, stride):
            for shard_gradient in sharded:
                shard_gradient(runs * self._shards, job, first, 0)
            take_steps(runs, job, first, first + stride)

    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)
