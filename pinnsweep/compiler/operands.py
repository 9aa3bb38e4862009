"""Where operands live, before the assembler has turned them into addresses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from pinnsweep.compiler import abi


@dataclass(eq=False)
class Buffer:
    """Scratch memory for one block of points: [row, vector of points, column, lane].

    A row is a neuron and a column a derivative. A `trained` value depends on the weights.
    """

    rows: int
    columns: int
    trained: bool = False


class BufferRows(NamedTuple):
    """The rows of a buffer from `first` on. A `step` of zero broadcasts that one row."""

    buffer: Buffer
    first: int = 0
    step: int = 1


class Address(NamedTuple):
    """Memory outside the scratch area, as an offset in elements from one of the bases in `abi`."""

    base: int
    offset: int = 0
    row_step: int = 0
    step: int = 0


Operand = BufferRows | Address


def is_trained(operand: Operand) -> bool:
    return (
        operand.buffer.trained if isinstance(operand, BufferRows) else operand.base == abi.WEIGHTS
    )


class Constants:
    """A program's constants. They are data, so changing one needs no recompilation."""

    ZEROS = Address(abi.CONSTANTS)

    def __init__(self, zeros: int) -> None:
        self.values = [0.0] * zeros

    def add(self, value: float) -> Address:
        self.values.append(float(value))
        return Address(abi.CONSTANTS, len(self.values) - 1)
