"""Rough estimates of a run's time and memory.

Estimates that choose an optimiser or end a run count operations and bytes, so they are the same on
every machine. The device's speed only orders and places runs, and free memory only refuses them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pinnsweep.backends.traits import BACKENDS, GPU_BLOCK, Card, shards
from pinnsweep.optimizers.names import create, optimizer_class
from pinnsweep.problem.sampling import CANDIDATES
from pinnsweep.problem.terms import Group
from pinnsweep.settings.schema import Settings, Stage
from pinnsweep.support import machine
from pinnsweep.support.errors import InputError
from pinnsweep.support.machine import free_memory
from pinnsweep.training.resampling import most_residuals

FLOPS = {"float32": 4e10, "float64": 2e10}  # what one core sustains
# `optimizer=auto` avoids a Jacobian if one step would take a core more than SLOWEST_STEP seconds.
# Neither it nor `uncertainty=auto` chooses a method that needs more than MOST_BYTES.
SLOWEST_STEP, MOST_BYTES = 8.0, 4e9
GPU_SHARE = 0.2  # of a card's peak, which products and factorisations sustain
# On a GPU the torch engine is memory-bound: a pass reaches only width / MEMORY_BOUND_WIDTH of the
# peak. The value is fitted to the measured times of 3x32 runs on an H200 and on its host's cores.
MEMORY_BOUND_WIDTH = 12_000
THREAD_WORK = 3e7  # operations of a step that keep one more core busy
ACTIVATION_BYTES = 64  # that the torch engine holds for each neuron, point and column
POINT_BYTES = 400  # for a point while it is drawn, packed and evaluated
INPUT_BYTES = 20  # for each input of a point that has many


@dataclass(frozen=True)
class Cost:
    settings: Settings
    weights: int
    residuals: int
    columns: int  # values and derivatives that pass through the network in one step
    inputs: int = 0
    card: Card = Card()  # noqa: RUF009 (it is a tuple)
    stacked: bool = False  # it can share that card with other runs

    @classmethod
    def of(
        cls, settings: Settings, weights: int, groups: Sequence[Group], counts: Sequence[int]
    ) -> "Cost":
        residuals = columns = inputs = 0
        for group, count in zip(groups, counts, strict=True):
            by_axis = list(zip(*(d.orders for d in group.derivatives.values()), strict=True))
            inputs = max(inputs, len(by_axis))
            residuals += count * len(group.terms)
            columns += count * (1 + sum(map(max, by_axis)))
        return cls(settings, weights, residuals, columns, inputs)

    def step_work(self, stage: Stage) -> float:
        """Return the floating-point operations of a typical step."""
        return create(stage).work(self.weights, self.residuals, 6 * self.weights * self.columns)

    def step_seconds(self, stage: Stage) -> float:
        """Return the seconds of a step on one core, or on a GPU that the run has to itself."""
        settings, optimizer = self.settings, create(stage)
        backend = BACKENDS[settings.engine]
        dispatch = backend.dispatch_seconds * optimizer.passes
        if not settings.device.startswith("cuda"):
            return dispatch + self.step_work(stage) / FLOPS[settings.dtype]
        speed = GPU_SHARE * getattr(self.card, settings.dtype)
        if backend.in_blocks:
            return dispatch + self.step_work(stage) / (speed * self._share_of_processors())
        slower = max(GPU_SHARE * MEMORY_BOUND_WIDTH / settings.net.width, 1)
        gradient = 6 * self.weights * self.columns * slower
        return dispatch + optimizer.work(self.weights, self.residuals, gradient) / speed

    def occupancy(self) -> float:
        """Return the share of its device that the run takes. Others in its stack have the rest."""
        settings, backend = self.settings, BACKENDS[self.settings.engine]
        if not self.stacked:
            return 1.0
        if backend.in_blocks:
            return self._share_of_processors()
        return 1 - backend.dispatch_seconds / self.step_seconds(settings.stages[0])

    def _share_of_processors(self) -> float:
        return min(shards(self.weights * self.columns, self.residuals) / self.card.processors, 1)

    def threads(self) -> float:
        """Return the cores that the run could keep busy."""
        if self.settings.device != "cpu" or self.settings.max_seconds:
            return 1.0
        most = max(map(self.step_work, self.settings.stages)) / THREAD_WORK
        return max(min(most, machine.cores()), 1)

    @property
    def seconds(self) -> float:
        """Return the seconds of all the steps, ignoring `max_seconds`."""
        return sum(stage.steps * self.step_seconds(stage) for stage in self.settings.stages)

    def is_too_large(self, stage: Stage) -> bool:
        """Return whether a step needs too much work or memory for an automatic choice."""
        optimizer, grown = create(stage), self.grown()
        memory = optimizer.memory(self.weights, grown.residuals)
        return grown.step_work(stage) / FLOPS["float64"] > SLOWEST_STEP or memory > MOST_BYTES

    def grown(self) -> "Cost":
        """Return the cost once `points=auto` has added all the points that it may."""
        if self.settings.points != "auto":
            return self
        growth = most_residuals(self.weights, self.residuals) / self.residuals
        return replace(
            self, residuals=int(growth * self.residuals), columns=int(growth * self.columns)
        )

    def gpu_memory(self) -> int:
        """Return the bytes at the peak on a GPU. A graph holds a second copy of the activations."""
        stages, share = self.settings.stages, min(GPU_BLOCK / self.residuals, 1)
        optimizer = max(create(s).gpu_memory(self.weights, self.residuals) for s in stages)
        return optimizer + int(2 * share * self._activations())

    def _activations(self) -> int:
        net, backend = self.settings.net, BACKENDS[self.settings.engine]
        return ACTIVATION_BYTES * self.columns * net.width * net.depth * backend.keeps_activations

    def memory(self) -> int:
        """Return the host's bytes at the peak. Raises `InputError` if that is more than is free."""
        stages, is_here = self.settings.stages, self.settings.device == "cpu"
        needs = {
            s.optimizer: create(s).memory(self.weights, self.residuals) * is_here for s in stages
        }
        name = max(needs, key=needs.__getitem__)
        if needs[name] > (free := free_memory()):
            points = " or fewer points" if optimizer_class(name).least_squares else ""
            raise InputError(
                f"{name} needs {needs[name] / 1e9:,.1f} GB for {self.weights:,} weights and "
                f"{self.residuals:,} residuals, and {free / 1e9:,.1f} GB are free. Use a smaller "
                f"network{points}, or optimizer=lbfgs or soap, which need far less."
            )
        candidates = self.residuals * (CANDIDATES if self.settings.sampler == "adaptive" else 1)
        point = max(POINT_BYTES, INPUT_BYTES * self.inputs)
        if (total := needs[name] + point * candidates) > free:
            raise InputError(
                f"Drawing {candidates:,} points needs {total / 1e9:,.1f} GB, and {free / 1e9:,.1f} "
                "GB are free. Ask for fewer points, or for minibatches of rows with batch=64."
            )
        return total + self._activations() * is_here
