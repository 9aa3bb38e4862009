"""The programs for one group of terms on one network, made when first needed and then kept."""

from functools import cached_property, lru_cache

from pinnsweep.backends.cpu.assembly import Program
from pinnsweep.backends.cpu.target import Target
from pinnsweep.compiler.graph import Graph
from pinnsweep.compiler.operands import Address
from pinnsweep.compiler.schedule import Schedule
from pinnsweep.problem.terms import Group

# A row of a block, over all columns: long enough to repay the sums across lanes that
# end a weight gradient, and short enough for a whole pass to stay in the second cache.
_ROW_BYTES = 1536
_JACOBIAN_BLOCK = 4  # vectors of points; such a block has a row for every weight


class Programs:
    def __init__(self, schedule: Schedule, target: Target) -> None:
        self._schedule, self._target = schedule, target
        self._block = max(1, round(_ROW_BYTES / (schedule.columns * target.vector_bytes)))
        self.work = schedule.size * schedule.columns  # multiply-adds for one point, roughly

    @cached_property
    def values(self) -> Program:
        return Program(self._schedule, self._schedule.values(), self._block, self._target)

    @cached_property
    def gradient(self) -> Program:
        return Program(self._schedule, self._schedule.gradient(), self._block, self._target)

    @cached_property
    def jacobian(self) -> Program:
        block = min(self._block, _JACOBIAN_BLOCK)
        return Program(self._schedule, self._schedule.jacobian(), block, self._target)


@lru_cache(maxsize=256)
def plan(
    graph: Graph, tensors: tuple[tuple[str, Address], ...], size: int, group: Group, target: Target
) -> Programs:
    return Programs(Schedule(graph, dict(tensors), size, group, target.lanes), target)
