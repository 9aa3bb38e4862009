"""Rough estimates of a run's time and memory.

What chooses an optimiser or ends a run is counted in operations and bytes, and so is the same on
every machine. The device's speed only orders runs, and the free memory only refuses them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pinnsweep.backends.traits import BACKENDS, Demand
from pinnsweep.optimizers.names import create, optimizer_class
from pinnsweep.problem.sampling import CANDIDATES
from pinnsweep.problem.terms import Group
from pinnsweep.settings.schema import Settings, Stage
from pinnsweep.support.errors import InputError
from pinnsweep.support.machine import free_memory
from pinnsweep.training.resampling import most_residuals

FLOPS = {"float32": 4e10, "float64": 2e10}  # what one core sustains
# `optimizer=auto` does without a Jacobian past these seconds of one core for a step. Neither it nor
# `uncertainty=auto` chooses a method that needs more than these bytes.
SLOWEST_STEP, MOST_BYTES = 8.0, 4e9
GPU_FLOPS = 2e12  # a guess on the low side
POINT_BYTES = 400  # for a point while it is drawn, packed and evaluated
INPUT_BYTES = 20  # for each input of a point that has many


@dataclass(frozen=True)
class Cost:
    settings: Settings
    weights: int
    residuals: int
    columns: int  # values and derivatives that pass through the network in one step
    inputs: int = 0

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

    def demand(self) -> Demand:
        """Return what the choice of a device needs to know. Stages count by their steps."""
        stages = self.settings.stages
        surplus = sum(s.steps * (self.step_work(s) - create(s).gpu_from) for s in stages)
        memory = max(create(stage).memory(self.weights, self.residuals) for stage in stages)
        return Demand(surplus > 0, memory)

    def step_seconds(self, stage: Stage) -> float:
        work = self.step_work(stage)
        speed = GPU_FLOPS if self.settings.device.startswith("cuda") else FLOPS[self.settings.dtype]
        return BACKENDS[self.settings.engine].dispatch_seconds + work / speed

    def core_seconds(self, stage: Stage) -> float:
        """Return the seconds of a step on one core, whichever engine and device will take it."""
        work = self.step_work(stage)
        return BACKENDS["native"].dispatch_seconds + work / FLOPS[self.settings.dtype]

    @property
    def seconds(self) -> float:
        """For all the steps, whatever `max_seconds` is."""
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

    def memory(self) -> int:
        """Bytes at the peak. Raises `InputError` if an optimiser needs more than is free."""
        stages = self.settings.stages
        needs = {s.optimizer: create(s).memory(self.weights, self.residuals) for s in stages}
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
        net, backend = self.settings.net, BACKENDS[self.settings.engine]
        return total + 64 * self.columns * net.width * net.depth * backend.keeps_activations
