"""Register tiles: the innermost loops of the matrix products, with all sums held in registers."""

from collections.abc import Callable, Iterable
from itertools import product

from llvmlite import ir

from pinnsweep.backends.cpu.emitter import INT, Accumulator, Emitter
from pinnsweep.backends.cpu.target import Target

Tile = Callable[[Emitter, int, int], None]
ROWS, TALL_ROWS = 4, 8  # a tile of few vectors is taller, to keep the multiply-add units busy
DOT_WIDTH = 4  # as many as `Emitter.totals` takes


def multiply_shapes(target: Target) -> list[tuple[int, int]]:
    shapes = product(range(1, TALL_ROWS + 1), range(1, target.accumulators // ROWS + 1))
    return [(h, w) for h, w in shapes if h <= ROWS or TALL_ROWS * w <= target.accumulators]


def dot_shapes(target: Target) -> list[tuple[int, int]]:
    return list(product(range(1, target.accumulators // DOT_WIDTH + 1), range(1, DOT_WIDTH + 1)))


def multiply(emit: Emitter, height: int, width: int) -> None:
    """Emit a grid of tiles that store matrix @ source in the result, or add it there."""
    args, size = emit.function.args, emit.target.vector_bytes
    down, across, result, result_step, source, source_step, matrix, row_step, step = args[:-2]
    inner, add = args[-2:]
    cells = list(product(range(height), range(width)))
    with emit.loop(across) as x, emit.loop(down) as y:
        top = emit.builder.mul(y, INT(height))
        panel, corner = (emit.advance(emit.address(a), x, width * size) for a in (source, result))
        corner = emit.advance(corner, top, result_step)
        places = [emit.advance(emit.advance(corner, i, result_step), j, size) for i, j in cells]
        weights = emit.advance(emit.address(matrix), top, row_step)
        sums = {cell: Accumulator(emit.vector(0)) for cell in cells}
        with emit.builder.if_then(emit.builder.icmp_unsigned("!=", add, INT(0))):
            for cell, place in zip(cells, places, strict=True):
                sums[cell].set(emit.load(place))
        with emit.loop(inner) as k:
            row, column = emit.advance(panel, k, source_step), emit.advance(weights, k, step)
            vectors = [emit.load(emit.advance(row, j, size)) for j in range(width)]
            for i in range(height):
                weight = emit.broadcast(emit.advance(column, i, row_step))
                for j, vector in enumerate(vectors):
                    sums[i, j].add(weight * vector)
        for cell, place in zip(cells, places, strict=True):
            emit.write(place, sums[cell].get().value)


def dot(emit: Emitter, height: int, width: int) -> None:
    """Emit a grid of tiles that add the dot products of left and right rows to a matrix."""
    down, across, matrix, row_step, left, left_step, right, right_step, vectors = emit.function.args
    with emit.loop(down) as y, emit.loop(across) as x:
        top, first = emit.builder.mul(y, INT(height)), emit.builder.mul(x, INT(width))
        corner = emit.advance(emit.address(matrix), first, emit.target.itemsize)
        corner = emit.advance(corner, top, row_step)
        a = emit.advance(emit.address(left), top, left_step)
        b = emit.advance(emit.address(right), first, right_step)
        sums = [[Accumulator(emit.vector(0)) for _ in range(width)] for _ in range(height)]
        with emit.loop(vectors) as k:
            a, b = (emit.advance(side, k, emit.target.vector_bytes) for side in (a, b))
            lefts = [emit.load(emit.advance(a, i, left_step)) for i in range(height)]
            for j in range(width):
                other = emit.load(emit.advance(b, j, right_step))
                for row, vector in zip(sums, lefts, strict=True):
                    row[j].add(vector * other)
        for i, row in enumerate(sums):
            emit.add_to(emit.advance(corner, i, row_step), emit.totals([c.get() for c in row]))


def module(target: Target) -> ir.Module:
    """Return the functions `tile_multiply` and `tile_dot`, of a height, a width and the rest."""
    found = ir.Module()
    _by_shape(Emitter(found, "tile_multiply", 13, target), multiply, multiply_shapes(target))
    _by_shape(Emitter(found, "tile_dot", 11, target), dot, dot_shapes(target))
    return found


def _by_shape(caller: Emitter, tile: Tile, shapes: Iterable[tuple[int, int]]) -> None:
    """Call the version of `tile` whose height and width are the caller's first two arguments."""
    builder, target = caller.builder, caller.target
    caller.function.attributes.add("alwaysinline")
    height, width, *rest = caller.function.args
    after = builder.append_basic_block()
    switch = builder.switch(builder.add(builder.mul(width, INT(TALL_ROWS)), height), after)
    for h, w in shapes:
        emit = Emitter(builder.module, f"{tile.__name__}_{h}x{w}", len(rest), target)
        emit.function.linkage = "internal"
        emit.function.attributes.add("noinline")
        tile(emit, h, w)
        emit.builder.ret_void()
        case = builder.append_basic_block()
        switch.add_case(INT(w * TALL_ROWS + h), case)
        builder.position_at_end(case)
        builder.call(emit.function, rest)
        builder.branch(after)
    builder.position_at_end(after)
    builder.ret_void()
