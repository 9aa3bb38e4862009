"""Gives each buffer its memory and writes instructions out as the tables that the core reads."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pinnsweep.backends.cpu.elementwise import address_of
from pinnsweep.backends.cpu.target import LINE, Target
from pinnsweep.compiler import abi
from pinnsweep.compiler.operands import Address, Buffer, BufferRows, Operand
from pinnsweep.compiler.schedule import Instruction, Schedule

# Bytes in one row of a block, over all columns: enough to amortise the sums across lanes that
# end a weight gradient, and few enough for a whole pass to stay in the L2 cache.
_ROW_BYTES = 1536
_JACOBIAN_BLOCK = 4  # vectors of points; such a block has a row for every weight


class Program:
    """The `values`, `gradient` or `jacobian` part of a schedule, ready for the interpreter.

    It runs on up to `block` vectors of points at a time, in `scratch` bytes of memory.
    """

    def __init__(self, schedule: Schedule, part: str, target: Target) -> None:
        instructions, self._target = getattr(schedule, part)(), target
        block = max(1, round(_ROW_BYTES / (schedule.columns * target.vector_bytes)))
        self.block = min(block, _JACOBIAN_BLOCK) if part == "jacobian" else block
        self.constants = target.zeros(len(schedule.constants.values))
        self.constants[:] = schedule.constants.values
        self.scratch = 0
        self._offsets: dict[Buffer, int] = {}
        self._allocate(instructions)
        operands = [self._encode(o) for instruction in instructions for o in instruction.operands]
        self._operands = np.array(operands, abi.OPERAND)
        address, table = self._operands.ctypes.data, []
        for op, rows, used, inner, kernel in instructions:
            code = address_of(kernel, target) if kernel else 0
            table.append((op, rows, inner, schedule.columns, code, address))
            address += len(used) * abi.OPERAND.itemsize
        self.table = np.array(table, abi.INSTRUCTION)

    def _row_bytes(self, buffer: Buffer) -> int:
        """Return a row's stride: an odd number of cache lines, which avoids conflict misses."""
        return (-(-self.block * buffer.columns * self._target.vector_bytes // LINE) | 1) * LINE

    def _allocate(self, instructions: Sequence[Instruction]) -> None:
        """Assign offsets, reusing the most recently freed memory, which is still in the cache."""
        uses = [[o for o in i.operands if isinstance(o, BufferRows)] for i in instructions]
        last_use = {o.buffer: position for position, used in enumerate(uses) for o in used}
        free: dict[tuple[int, int], list[int]] = defaultdict(list)
        for position, (instruction, used) in enumerate(zip(instructions, uses, strict=True)):
            buffers = list(dict.fromkeys(operand.buffer for operand in used))
            ending = [buffer for buffer in buffers if last_use[buffer] == position]
            # A kernel may write over what it reads for the last time, row for row.
            replaceable = [
                buffer
                for buffer in ending
                if instruction.op == abi.KERNEL
                and buffer in self._offsets
                and buffer.rows == instruction.rows
            ]
            for buffer in replaceable:
                free[buffer.rows, buffer.columns].append(self._offsets[buffer])
            for buffer in buffers:
                if buffer not in self._offsets:
                    self._place(buffer, free[buffer.rows, buffer.columns])
            for buffer in ending:
                if buffer not in replaceable:
                    free[buffer.rows, buffer.columns].append(self._offsets[buffer])

    def _place(self, buffer: Buffer, free: list[int]) -> None:
        if not free:
            free.append(self.scratch)
            self.scratch += buffer.rows * self._row_bytes(buffer)
        self._offsets[buffer] = free.pop()

    def _encode(self, operand: Operand) -> tuple[int, ...]:
        if isinstance(operand, Address):
            return operand.base, *(n * self._target.itemsize for n in operand[1:])
        buffer, row = operand.buffer, self._row_bytes(operand.buffer)
        start = self._offsets[buffer] + operand.first * row
        return abi.SCRATCH, start, operand.step * row, buffer.columns * self._target.vector_bytes


assemble = lru_cache(maxsize=768)(Program)
