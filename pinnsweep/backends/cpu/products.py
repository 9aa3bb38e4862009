"""The matrix products of a linear layer, in Numba: loops that cut them into register tiles."""

from typing import Any

from pinnsweep.backends.cpu.intrinsics import compiled, linked_later
from pinnsweep.backends.cpu.target import Target
from pinnsweep.backends.cpu.tiles import DOT_WIDTH, ROWS, TALL_ROWS

_RESIDENT_BYTES = 16 * 1024  # of the operand that is reused, so that it stays in the L1 cache


@compiled
def _pieces(left: int, most: int) -> tuple[int, int]:
    """Split `left` evenly into parts of at most `most`. Return the larger size and its count."""
    count = (left + most - 1) // most
    size = (left + count - 1) // count
    return size, left - (size - 1) * count


def multiplier(target: Target) -> Any:
    tile = linked_later("tile_multiply")
    size, widest, sums = target.vector_bytes, target.accumulators // ROWS, target.accumulators
    deepest = _RESIDENT_BYTES // (widest * size)

    @compiled
    def multiply(result: Any, source: Any, matrix: Any, shape: Any, add: int) -> None:
        """Compute result = matrix @ source, or add that to it if `add` is set.

        Each operand is (address, row step, step), and `shape` is (rows, inner, vectors).
        """
        rows, inner, vectors = shape
        j = 0
        while j < vectors:
            width, across = _pieces(vectors - j, widest)
            tallest = TALL_ROWS if TALL_ROWS * width <= sums else ROWS
            k = 0
            while k < inner:
                depth = _pieces(inner - k, deepest)[0]
                panel = source[0] + k * source[1] + j * size
                i = 0
                while i < rows:
                    height, down = _pieces(rows - i, tallest)
                    place = result[0] + i * result[1] + j * size
                    weights = matrix[0] + i * matrix[1] + k * matrix[2]
                    operands = (place, result[1], panel, source[1], weights, matrix[1], matrix[2])
                    tile((height, width, down, across, *operands, depth, add + k))
                    i += down * height
                k += depth
            j += across * width

    return multiply


def outer_product(target: Target) -> Any:
    tile = linked_later("tile_dot")
    size, tallest, item = target.vector_bytes, target.accumulators // DOT_WIDTH, target.itemsize

    @compiled
    def outer(left: Any, right: Any, matrix: Any, shape: Any) -> None:
        """Add left @ right.T to the matrix, whose rows must be contiguous."""
        rows, inner, vectors = shape
        band = max(1, _RESIDENT_BYTES // (vectors * size * DOT_WIDTH)) * DOT_WIDTH
        for number in range((inner + band - 1) // band):
            first, last = number * band, min(inner, (number + 1) * band)
            i = 0
            while i < rows:
                height, down = _pieces(rows - i, tallest)
                j = first
                while j < last:
                    width, across = _pieces(last - j, DOT_WIDTH)
                    sides = (left[0] + i * left[1], left[1], right[0] + j * right[1], right[1])
                    place = matrix[0] + i * matrix[1] + j * item
                    tile((height, width, down, across, place, matrix[1], *sides, vectors))
                    j += across * width
                i += down * height

    return outer
