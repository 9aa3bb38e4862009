"""The native engine's objective, which fills in job tables for the interpreter and runs them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from pinnsweep.backends.cpu.assembly import Program, assemble
from pinnsweep.backends.cpu.packing import PackedPoints
from pinnsweep.backends.cpu.runtime import runtime
from pinnsweep.backends.cpu.target import LINE, host
from pinnsweep.backends.cpu.threads import ShardRunner
from pinnsweep.backends.objective import AdamSteps, Layout, Objective
from pinnsweep.compiler import abi
from pinnsweep.compiler.graph import Graph
from pinnsweep.compiler.operands import Address
from pinnsweep.compiler.schedule import Schedule
from pinnsweep.problem.terms import Group, Sample
from pinnsweep.support.tasks import TaskPool

# Points are cut into shards by the size of the work alone, so threads cannot change a result.
_MOST_SHARDS = 16
_SHARD_WORK = 5_000_000  # multiply-adds going forwards, for a shard to repay waking a thread
_SHARD_POINTS = 256  # for a shard to repay having a gradient of its own

_schedule = lru_cache(maxsize=256)(Schedule)  # runs of one architecture share their schedules


def schedules_of(
    graph: Graph,
    tensors: Mapping[str, np.ndarray],
    layout: Layout,
    groups: Sequence[Group],
    dtype: str,
) -> list[Schedule]:
    """Return each group's schedule, for untrained tensors that lie end to end."""
    starts = accumulate((np.size(tensor) for tensor in tensors.values()), initial=0)
    places = {n: Address(abi.TENSORS, start) for n, start in zip(tensors, starts, strict=False)}
    places |= {name: Address(abi.WEIGHTS, part.start) for name, part in layout.slices.items()}
    key, lanes = tuple(places.items()), host(np.dtype(dtype).name).lanes
    return [_schedule(graph, key, layout.size, group, lanes) for group in groups]


class _Job(NamedTuple):
    record: np.ndarray
    address: int
    groups: np.ndarray  # which the record points to


class NativeObjective(Objective):
    """An objective that runs as machine code. `tensors` holds the graph's untrained tensors."""

    def __init__(
        self,
        graph: Graph,
        tensors: Mapping[str, np.ndarray],
        layout: Layout,
        groups: Sequence[Group],
        dtype: str,
        threads: int = 1,
    ) -> None:
        super().__init__(layout, groups, dtype)
        self._target = host(self.dtype.name)
        self.pool = TaskPool(threads)
        self._runner = ShardRunner(self._target, self.pool)
        self._tensors = np.concatenate([[], *map(np.ravel, tensors.values())]).astype(dtype)
        self.schedules = schedules_of(graph, tensors, layout, groups, dtype)
        self._programs: dict[str, list[Program]] = {}  # kept alive, as jobs hold their addresses
        ends = accumulate((len(group.terms) for group in groups), initial=0)
        self._term_numbers = [range(*pair) for pair in pairwise(ends)]
        self._w = self._target.zeros(layout.size)
        self._gradients = np.empty((0, 0))
        self._spare: np.ndarray | None = None
        self._packed: list[PackedPoints] = []
        self._jobs: dict[str, _Job] = {}

    def compile(self, *parts: str) -> None:
        for part in parts:
            if part not in self._programs:
                self._programs[part] = [assemble(s, part, self._target) for s in self.schedules]

    def load(self, samples: Sequence[Sample], draws: int = 1) -> None:
        super().load(samples, draws)
        self._draws, self._jobs, self._spare = draws, {}, None
        self._packed = [
            PackedPoints(sample, draws, len(group.terms), self._target)
            for sample, group in zip(samples, self.groups, strict=True)
        ]
        counts = np.array([packed.count for packed in self._packed])
        work = counts @ [schedule.size * schedule.columns for schedule in self.schedules]
        most = int(min(work // _SHARD_WORK, counts.sum() // _SHARD_POINTS, _MOST_SHARDS))
        self._shards = 1 << (max(1, most).bit_length() - 1)  # threads can share these evenly
        if len(self._gradients) != self._shards:
            line = LINE // self._target.itemsize
            length = (self.layout.size // line + 1) * line
            self._gradients = self._target.zeros(self._shards * length).reshape(-1, length)
        self.weigh(self.term_weights)

    def weigh(self, terms: np.ndarray, points: Mapping[int, np.ndarray] | None = None) -> None:
        super().weigh(terms, points)
        for packed, numbers in zip(self._packed, self._term_numbers, strict=False):
            for position, term in enumerate(numbers):
                packed.set_shares(position, self.shares(term))
        if "gradient" in self._jobs:
            self._skip_weightless()

    def values(self, w: np.ndarray) -> list[np.ndarray]:
        self._run(self._job("values"), w)
        return [values for packed in self._packed for values in packed.by_term(packed.values)]

    def values_for_each(self, weights: np.ndarray) -> list[np.ndarray]:
        job = self._job("values")
        found = [np.empty((len(weights), *one.values.shape), self.dtype) for one in self._packed]
        for row, w in enumerate(weights):
            self._run(job, w)
            for packed, rows in zip(self._packed, found, strict=False):
                rows[row] = packed.values
        pairs = zip(self._packed, found, strict=True)
        return [values for packed, rows in pairs for values in packed.by_term(rows)]

    def loss_and_gradient(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        self._run(self._job("gradient"), w)
        with np.errstate(all="ignore"):
            total = self._gradients.sum(axis=0)
        return float(total[self.layout.size]), total[: self.layout.size]

    def jacobian(self, w: np.ndarray) -> np.ndarray:
        result, self._spare = self._spare, None
        if result is None:
            result = np.empty((sum(self.counts), self.layout.size), self.dtype, order="F")
        job = self._job("jacobian")
        job.record["jacobian"], job.record["residuals"] = result.ctypes.data, len(result)
        self._run(job, w)
        return result

    def recycle(self, jacobian: np.ndarray) -> None:
        self._spare = jacobian  # the first touch of new memory is a third of a Jacobian's time

    def adam(
        self, w: np.ndarray, mean: np.ndarray, square: np.ndarray, steps: AdamSteps
    ) -> np.ndarray:
        moments = self._target.zeros(len(w)), self._target.zeros(len(w))
        self._w[:], moments[0][:], moments[1][:] = w, mean, square
        rates, draws = np.array(steps.rates, float), np.array(steps.draws, np.int64)
        self._check_draws(draws.min(initial=0), draws.max(initial=0))
        losses, job = np.empty(len(draws)), self._job("gradient")
        record = np.zeros(1, abi.ADAM)
        for name in ("beta1", "beta2", "eps", "clip", "weight_decay", "decoupled"):
            record[name] = getattr(steps, name)
        record["mean"], record["square"] = (moment.ctypes.data for moment in moments)
        record["decayed"] = self.layout.weights
        core = runtime(self._target)

        def take(first: int, count: int, run_shards: int) -> int:
            record["done"], record["count"] = steps.done + first, count
            for name, array in (("rates", rates), ("draws", draws), ("losses", losses)):
                record[name] = array[first:].ctypes.data
            scratch = self._runner.scratch()
            return int(core.take_steps(job.address, scratch, record.ctypes.data, run_shards))

        if min(self.pool.threads, self._shards) == 1:
            taken = take(0, len(draws), core.run_shards_address)
        else:
            taken = 0
            while taken < len(draws) and np.isfinite(losses[:taken][-1:]).all():
                job.record["draw"] = draws[taken]
                self._runner.run(job.address, self._shards)
                taken += take(taken, 1, 0)
        w[:], mean[:], square[:] = self._w, *moments
        return losses[:taken]

    def _job(self, part: str) -> _Job:
        if part not in self._jobs:
            self.compile(part)
            rows = [self._group_row(part, number) for number in range(len(self.groups))]
            groups, job = np.array(rows, abi.GROUP), np.zeros(1, abi.JOB)
            job["groups"], job["group_count"] = groups.ctypes.data, len(groups)
            job["weights"], job["tensors"] = self._w.ctypes.data, self._tensors.ctypes.data
            job["gradients"], job["shards"] = self._gradients.ctypes.data, self._shards
            job["gradient_step"] = self._gradients.strides[0]
            self._jobs[part] = _Job(job, job.ctypes.data, groups)
            if part == "gradient":
                job["size"] = self.layout.size + 1
                self._skip_weightless()
        return self._jobs[part]

    def _group_row(self, part: str, number: int) -> tuple[int, ...]:
        program, packed = self._programs[part][number], self._packed[number]
        self._runner.reserve(program.scratch)
        points, terms = packed.points, packed.values if part == "values" else packed.shares
        return (
            *(program.table.ctypes.data, len(program.table), program.constants.ctypes.data),
            *(program.block, packed.count, packed.vectors),
            *(points.ctypes.data, points[0, 0].nbytes, terms.ctypes.data, terms[0].nbytes),
            sum(self.counts[: self._term_numbers[number].start]),
        )

    def _skip_weightless(self) -> None:
        """Skip groups whose terms all have weight zero, so `term_gradients` costs about a pass."""
        self._jobs["gradient"].groups["vectors"] = [
            packed.vectors if self.term_weights[numbers.start : numbers.stop].any() else 0
            for packed, numbers in zip(self._packed, self._term_numbers, strict=True)
        ]

    def _run(self, job: _Job, w: np.ndarray) -> None:
        self._check_draws(self.draw, self.draw)
        self._w[:], job.record["draw"] = w, self.draw
        self._runner.run(job.address, self._shards)

    def _check_draws(self, lowest: int, highest: int) -> None:
        """Refuse a draw that is not loaded, because compiled code does not check bounds."""
        if lowest < 0 or highest >= self._draws:
            raise IndexError(f"Draws {lowest} to {highest} are not among {self._draws} loaded.")
