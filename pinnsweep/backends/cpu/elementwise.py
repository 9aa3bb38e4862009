"""Machine code for an elementwise kernel: a loop over rows around a loop over vectors of points."""

from collections.abc import Hashable
from functools import partial

from llvmlite import ir

from pinnsweep.backends.cpu import vecmath
from pinnsweep.backends.cpu.emitter import INT, REGROUPED, Accumulator, Emitter
from pinnsweep.backends.cpu.linker import link
from pinnsweep.backends.cpu.target import Target
from pinnsweep.compiler import abi
from pinnsweep.compiler.algebra import evaluate
from pinnsweep.compiler.jets import Entry
from pinnsweep.compiler.kernel import Kernel, Scalar


def address_of(kernel: Kernel, target: Target) -> int:
    """Return the compiled kernel, a function of (operand table, base table, rows, vectors)."""
    build = partial(_module, kernel, target)
    return link(target, kernel.key, build, "kernels for a new formula or set of derivatives")


def _module(kernel: Kernel, target: Target) -> tuple[str, str]:
    module = ir.Module()
    emit = Emitter(module, "kernel", 4, target)
    table, bases, rows, vectors = emit.function.args
    starts, row_steps, steps = {}, {}, {}
    for position, name in enumerate(kernel.operands):
        record = emit.advance(emit.address(table), position, abi.OPERAND.itemsize)
        fields = (emit.read(emit.advance(record, i, 8), INT) for i in range(4))
        base, offset, row_steps[name], steps[name] = fields
        origin = emit.read(emit.advance(emit.address(bases), base, 8), INT)
        starts[name] = emit.advance(emit.address(origin), offset, 1)

    with emit.loop(rows) as row:
        places = {name: emit.advance(start, row, row_steps[name]) for name, start in starts.items()}
        _row(emit, kernel, places, steps, vectors)
    emit.builder.ret_void()
    return str(module), "kernel"


def _row(
    emit: Emitter,
    kernel: Kernel,
    places: dict[Hashable, ir.Value],
    steps: dict[Hashable, ir.Value],
    vectors: ir.Value,
) -> None:
    loads = kernel.loads.items()
    known = {node: emit.broadcast(places[s.name]) for node, s in loads if isinstance(s, Scalar)}
    sums = {
        s.target: Accumulator(emit.vector(0)) for s in kernel.stores if isinstance(s.target, Scalar)
    }

    with emit.loop(vectors) as vector:

        def at(name: Hashable, column: int) -> ir.Value:
            start = emit.advance(places[name], vector, steps[name])
            return emit.advance(start, column, emit.target.vector_bytes)

        known |= {node: emit.load(at(*s)) for node, s in loads if isinstance(s, Entry)}
        formulas = [store.value for store in kernel.stores]
        with emit.allowing(REGROUPED):
            values = evaluate(formulas, known, emit.vector, vecmath.apply)
        for (target, _, onto), value in zip(kernel.stores, values, strict=True):
            if isinstance(target, Scalar):
                sums[target].add(value)
            else:
                total = value if onto is None else value + emit.load(at(onto, target.column))
                emit.write(at(*target), total.value)

    for batch in (list(sums)[i : i + 4] for i in range(0, len(sums), 4)):
        totals = emit.totals([sums[target].get() for target in batch])
        for target, total in zip(batch, emit.split(totals, len(batch)), strict=True):
            emit.add_to(places[target.name], total)
