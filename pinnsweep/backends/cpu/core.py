"""The interpreter, in Numba. It is compiled once for each processor and precision."""

from typing import Any

from pinnsweep.backends.cpu import tiles
from pinnsweep.backends.cpu.intrinsics import call, compiled, entry_point, view
from pinnsweep.backends.cpu.products import multiplier, outer_product
from pinnsweep.backends.cpu.target import Target
from pinnsweep.compiler import abi

_integers, _job, _group = view("int64"), view(abi.JOB), view(abi.GROUP)
_instruction, _operand = view(abi.INSTRUCTION), view(abi.OPERAND)
_GROUP, _INSTRUCTION, _OPERAND = (r.itemsize for r in (abi.GROUP, abi.INSTRUCTION, abi.OPERAND))


@compiled
def _resolve(instruction: Any, position: int, bases: Any) -> tuple[int, int, int]:
    operand = _operand(instruction.operands + position * _OPERAND)
    return bases[operand.base] + operand.offset, operand.row_step, operand.step


def build(target: Target) -> tuple[str, str]:
    reals, lanes, item = view(target.dtype), target.lanes, target.itemsize
    multiply, outer = multiplier(target), outer_product(target)

    @compiled
    def clear(address: int, count: int) -> None:
        values = reals(address)
        for i in range(count):
            values[i] = 0

    @compiled
    def export(job: Any, group: Any, now: Any, source: Any, start: int, vectors: int) -> None:
        first = group.first_residual + now.inner * group.count + start * lanes
        points = min(vectors * lanes, group.count - start * lanes)
        for weight in range(now.rows):
            block = reals(source[0] + weight * source[1])
            column = reals(job.jacobian + (weight * job.residuals + first) * item)
            for point in range(points):
                column[point] = block[point]

    @compiled
    def run_block(job: Any, group: Any, scratch: int, start: int, vectors: int) -> None:
        bases = _integers(scratch)
        bases[abi.POINTS] = group.points + (job.draw * group.vectors + start) * group.point_step
        bases[abi.TERMS] = group.terms + start * group.term_step
        for position in range(group.length):
            now = _instruction(group.program + position * _INSTRUCTION)
            if now.op == abi.KERNEL:
                call(now.kernel, now.operands, scratch, now.rows, vectors)
                continue
            first = _resolve(now, 0, bases)
            if now.op == abi.CLEAR:
                clear(first[0], now.rows * first[1] // item)
            elif now.op == abi.EXPORT:
                export(job, group, now, first, start, vectors)
            else:
                second, matrix = _resolve(now, 1, bases), _resolve(now, 2, bases)
                shape = (now.rows, now.inner, now.columns * vectors)
                if now.op == abi.OUTER:
                    outer(first, second, matrix, shape)
                else:
                    multiply(first, second, matrix, shape, now.op - abi.MULTIPLY)

    def run_shards(job_address: int, scratch: int, first: int, last: int) -> int:
        """Run shards `first` to `last - 1`. A shard is a fixed part of each group's blocks."""
        job, bases = _job(job_address), _integers(scratch)
        bases[abi.SCRATCH] = scratch + abi.BASES_BYTES
        bases[abi.WEIGHTS], bases[abi.TENSORS] = job.weights, job.tensors
        for shard in range(first, last):
            bases[abi.GRADIENT] = job.gradients + shard * job.gradient_step
            clear(bases[abi.GRADIENT], job.size)
            for number in range(job.group_count):
                group = _group(job.groups + number * _GROUP)
                bases[abi.CONSTANTS] = group.constants
                blocks = (group.vectors + group.block - 1) // group.block
                for b in range(shard * blocks // job.shards, (shard + 1) * blocks // job.shards):
                    start, stop = b * group.vectors // blocks, (b + 1) * group.vectors // blocks
                    run_block(job, group, scratch, start, stop - start)
        return 0

    return entry_point(run_shards, tiles.module(target))
