"""A thin layer over llvmlite's builder, so that vector code reads as arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from llvmlite import ir

from pinnsweep.backends.cpu.target import Target

INT = ir.IntType(64)
ADDRESS = ir.IntType(8).as_pointer()
_LANE = ir.IntType(32)
# What LLVM may do: fuse into multiply-adds, or also regroup, which moves a row's own factors out of
# the loop over points. Never `nnan` or `ninf`, which would hide divergence.
AS_WRITTEN, REGROUPED = ("contract",), ("contract", "reassoc", "nsz")


def _binary(name: str, reflected: bool = False) -> Callable[[Vector, Vector | float], Vector]:
    def apply(self: Vector, other: Vector | float) -> Vector:
        sides = (other, self) if reflected else (self, other)
        values = (self.emit.vector(side).value for side in sides)
        return Vector(self.emit, getattr(self.emit.builder, name)(*values, flags=self.emit.flags))

    return apply


@dataclass(frozen=True, eq=False)
class Vector:
    """One SIMD register of floats or of booleans."""

    emit: Emitter
    value: ir.Value

    __add__ = __radd__ = _binary("fadd")
    __mul__ = __rmul__ = _binary("fmul")
    __sub__, __rsub__ = _binary("fsub"), _binary("fsub", reflected=True)
    __truediv__, __rtruediv__ = _binary("fdiv"), _binary("fdiv", reflected=True)

    def __neg__(self) -> Vector:
        return Vector(self.emit, self.emit.builder.fneg(self.value, flags=self.emit.flags))

    def compare(self, relation: str, other: Vector | float) -> Vector:
        """Return the comparison of each lane, which is false where either side is NaN."""
        right = self.emit.vector(other).value
        return Vector(self.emit, self.emit.builder.fcmp_ordered(relation, self.value, right))

    def choose(self, then: Vector | float, otherwise: Vector | float) -> Vector:
        branches = (self.emit.vector(branch).value for branch in (then, otherwise))
        return Vector(self.emit, self.emit.builder.select(self.value, *branches))

    def intrinsic(self, name: str, *others: Vector | float) -> Vector:
        emit = self.emit
        args = [self.value, *(emit.vector(other).value for other in others)]
        full = f"llvm.{name}.v{emit.target.lanes}f{8 * emit.target.itemsize}"
        return Vector(emit, emit.call(full, emit.vector_type, args))


class Accumulator:
    """A running sum, which LLVM keeps in a register."""

    def __init__(self, start: Vector) -> None:
        self.emit = start.emit
        with self.emit.builder.goto_entry_block():
            self.emit.builder.position_at_start(self.emit.builder.block)
            self._slot = self.emit.builder.alloca(self.emit.vector_type)
        self.set(start)

    def get(self) -> Vector:
        return Vector(self.emit, self.emit.builder.load(self._slot))

    def set(self, vector: Vector) -> None:
        self.emit.builder.store(vector.value, self._slot)

    def add(self, vector: Vector) -> None:
        self.set(self.get() + vector)


class Emitter:
    """Writes the body of a new function, whose arguments are all 64-bit integers."""

    def __init__(self, module: ir.Module, name: str, arguments: int, target: Target) -> None:
        self.function = ir.Function(module, ir.FunctionType(ir.VoidType(), [INT] * arguments), name)
        self.function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.target = target
        self.flags: tuple[str, ...] = AS_WRITTEN
        self.real = ir.FloatType() if target.itemsize == 4 else ir.DoubleType()
        self.vector_type = ir.VectorType(self.real, target.lanes)

    def vector(self, value: Vector | float) -> Vector:
        if isinstance(value, Vector):
            return value
        return Vector(self, self.vector_type([float(value)] * self.target.lanes))

    def call(self, name: str, result: ir.Type, args: Sequence[ir.Value]) -> ir.Value:
        module = self.builder.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(result, [arg.type for arg in args]), name)
        return self.builder.call(module.globals[name], args)

    @contextmanager
    def allowing(self, flags: tuple[str, ...]) -> Iterator[None]:
        before, self.flags = self.flags, flags
        yield
        self.flags = before

    @contextmanager
    def loop(self, count: ir.Value) -> Iterator[ir.Value]:
        """Repeat the block `count` times, which must be at least once."""
        builder = self.builder
        before, body, after = builder.block, *(builder.append_basic_block() for _ in range(2))
        builder.branch(body)
        builder.position_at_end(body)
        index = builder.phi(INT)
        yield index
        following = builder.add(index, INT(1))
        index.add_incoming(INT(0), before)
        index.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_unsigned("!=", following, count), body, after)
        builder.position_at_end(after)

    def address(self, integer: ir.Value) -> ir.Value:
        return self.builder.inttoptr(integer, ADDRESS)

    def advance(self, address: ir.Value, count: ir.Value | int, step: ir.Value | int) -> ir.Value:
        """Return the address `count` times `step` bytes further on."""
        factors = (INT(x) if isinstance(x, int) else x for x in (count, step))
        return self.builder.gep(address, [self.builder.mul(*factors)])

    def read(self, address: ir.Value, kind: ir.Type) -> ir.Value:
        return self.builder.load(self.builder.bitcast(address, kind.as_pointer()), align=4)

    def write(self, address: ir.Value, value: ir.Value) -> None:
        self.builder.store(value, self.builder.bitcast(address, value.type.as_pointer()), align=4)

    def load(self, address: ir.Value) -> Vector:
        return Vector(self, self.read(address, self.vector_type))

    def broadcast(self, address: ir.Value) -> Vector:
        return Vector(self, self.pack([self.read(address, self.real)] * self.target.lanes))

    def pack(self, reals: Sequence[ir.Value]) -> ir.Value:
        packed = ir.VectorType(self.real, len(reals))(ir.Undefined)
        for lane, real in enumerate(reals):
            packed = self.builder.insert_element(packed, real, _LANE(lane))
        return packed

    def unpack(self, vector: Vector) -> list[ir.Value]:
        lanes = range(self.target.lanes)
        return [self.builder.extract_element(vector.value, _LANE(lane)) for lane in lanes]

    def shuffle(self, lanes: Sequence[int], a: ir.Value, b: ir.Value | None = None) -> ir.Value:
        """Return the given lanes of the concatenation of `a` and `b`."""
        mask = ir.VectorType(_LANE, len(lanes))(list(lanes))
        return self.builder.shuffle_vector(a, a.type(None) if b is None else b, mask)

    def split(self, value: ir.Value, count: int) -> list[ir.Value]:
        size = value.type.count // count
        return [self.shuffle(range(i * size, (i + 1) * size), value) for i in range(count)]

    def totals(self, vectors: Sequence[Vector]) -> ir.Value:
        """Return the horizontal sum of each of up to four vectors, as one short vector.

        Folding pairs together shares the shuffles, and these patterns are the cheap ones.
        """
        values = [vectors[min(i, len(vectors) - 1)].value for i in range(4)]
        if self.target.lanes < 4:
            values = [self.shuffle(range(4), value) for value in values]
        lanes = values[0].type.count

        def fold(pair: Sequence[ir.Value], pattern: Sequence[int], shift: int) -> ir.Value:
            low = [start + lane for start in range(0, lanes, 4) for lane in pattern]
            high = [lane + shift for lane in low]
            return self.builder.fadd(self.shuffle(low, *pair), self.shuffle(high, *pair))

        # Vector units work on 16 bytes at a time, and each precision has its own way to interleave.
        spread = 2 if self.target.itemsize == 4 else 1
        pattern = (0, lanes, 3 - spread, lanes + 3 - spread)
        pairs = fold(values[:2], pattern, spread), fold(values[2:], pattern, spread)
        result = fold(pairs, (0, 1, lanes, lanes + 1), 2)
        while result.type.count > 4:
            result = self.builder.fadd(*self.split(result, 2))
        return self.shuffle(range(len(vectors)), result)

    def add_to(self, address: ir.Value, value: ir.Value) -> None:
        self.write(address, self.builder.fadd(self.read(address, value.type), value))
