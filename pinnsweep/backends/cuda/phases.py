"""Turns a schedule's instructions into phases: code that all of a block's threads run together.

A block takes one tile of points through the phases before the next. Each thread keeps to one point
of the tile in elementwise kernels, and the threads of one point share out the rows.
"""

from collections.abc import Hashable, Iterator, Mapping
from itertools import product
from typing import NamedTuple, cast

from pinnsweep.backends.cuda.expressions import statements
from pinnsweep.compiler import abi
from pinnsweep.compiler.jets import Entry
from pinnsweep.compiler.kernel import Kernel, Scalar
from pinnsweep.compiler.operands import Address, Buffer, BufferRows, Constants, Operand
from pinnsweep.compiler.schedule import Instruction

THREADS = 256
WARP = 32
PACK_BYTES = 16  # the widest load
_SUMS = 32  # that a thread keeps in registers during a product
_OUTER_TILE, _OUTER_PARTS = (4, 4), 4


class Phase(NamedTuple):
    code: str
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]
    gradient: frozenset[int] = frozenset()  # the entries that it adds to
    rows: int = 0  # if set, a result with so many rows may take the place of such an operand


class Tile:
    """The phases of one group for a tile of `points`. `bases` are places in shared memory."""

    def __init__(
        self, instructions: list[Instruction], points: int, itemsize: int, bases: Mapping[int, int]
    ) -> None:
        self.points, self._pack, self._bases = points, PACK_BYTES // itemsize, bases
        self.names: dict[Buffer, str] = {}
        self.reach = 0  # the end of what the products read, which may lie past their matrices
        self.phases = [phase for one in instructions for phase in self._translate(one)]

    def stride(self, buffer: Buffer) -> int:
        """Return the distance between rows, as `stride` in the library does."""
        return (buffer.columns * self.points // self._pack | 1) * self._pack

    def _name(self, buffer: Buffer) -> str:
        return self.names.setdefault(buffer, f"b{len(self.names)}")

    def _place(self, address: Address) -> int:
        return self._bases[address.base] + address.offset

    def _translate(self, instruction: Instruction) -> Iterator[Phase]:
        op, rows, operands, _, kernel = instruction
        if kernel:
            yield from self._kernel(kernel, rows, dict(zip(kernel.operands, operands, strict=True)))
            return
        buffers = [operand.buffer for operand in operands if isinstance(operand, BufferRows)]
        if op == abi.CLEAR:
            size = rows * self.stride(buffers[0])
            yield Phase(f"clear({self._name(buffers[0])}, {size});", (), (buffers[0],))
        elif op == abi.OUTER:
            yield self._outer(buffers[0], buffers[1], cast(Address, operands[2]))
        else:
            add = op == abi.MULTIPLY_ADD
            yield self._multiply(buffers[0], buffers[1], cast(Address, operands[2]), add)

    def _multiply(self, result: Buffer, source: Buffer, matrix: Address, add: bool) -> Phase:
        """Return a matrix product's phase, with the most rows per thread that leaves none idle."""
        rows, columns = result.rows, result.columns
        tall = min(-(-rows * self.points // THREADS), max(_SUMS // columns, 1))
        tall = -(-tall // self._pack) * self._pack if tall > 2 else tall
        last = (rows + tall) * matrix.row_step + source.rows * matrix.step
        self.reach = max(self.reach, self._place(matrix) + last)
        packs, rest = divmod(self._place(matrix), self._pack)
        shape = _list(rows, source.rows, columns, self.points, tall, int(add))
        shape = _list(shape, matrix.row_step, matrix.step, rest)
        code = f"multiply<{shape}>({self._name(result)}_pack, {self._name(source)}_pack, {packs});"
        return Phase(code, (source,), (result,))

    def _outer(self, left: Buffer, right: Buffer, matrix: Address) -> Phase:
        """Return an outer product's phase. Spare threads split the sum over the points."""
        length = left.columns * self.points
        tall, wide = map(min, _OUTER_TILE, (left.rows, right.rows))
        tiles = -(-left.rows // tall) * -(-right.rows // wide)
        most = min(_OUTER_PARTS, THREADS // tiles, self.points // (2 * self._pack))
        parts = 1 << (max(most, 1).bit_length() - 1)
        shape = _list(left.rows, right.rows, length, tall, wide, parts)
        places = f"{self._name(left)}_pack", f"{self._name(right)}_pack", self._place(matrix)
        entries = product(range(left.rows), range(right.rows))
        written = frozenset(matrix.offset + i * matrix.row_step + j for i, j in entries)
        return Phase(
            f"outer<{shape}>({_list(*places, matrix.row_step)});", (left, right), (), written
        )

    def _kernel(self, kernel: Kernel, rows: int, bound: dict[Hashable, Operand]) -> list[Phase]:
        """Return the kernel's phase, and one for each sum over points or rows that it begins."""
        teams = THREADS // self.points  # of threads, each of which takes some of the rows
        loads = {node: self._element(bound[key.name], key) for node, key in kernel.loads.items()}
        body, values = statements([store.value for store in kernel.stores], loads)
        before, after, writes, sums = [], [], [], list[Phase]()
        for (key, _, onto), value in zip(kernel.stores, values, strict=True):
            target = bound[key.name]
            shared = not (target.step if isinstance(target, BufferRows) else target.row_step)
            if isinstance(target, BufferRows) and (rows == 1 or not shared):
                if onto is not None and bound[onto] != Constants.ZEROS:
                    value = f"{value} + {self._element(bound[onto], key)}"
                body.append(f"{self._element(target, key)} = {value};")
                writes.append(target.buffer)
                continue
            partial = Buffer(min(rows, teams) if shared else rows, 1)
            element = self._element(BufferRows(partial), Entry(None))
            if shared:
                before.append(f"real sum{len(sums)} = 0;")
                body.append(f"sum{len(sums)} += {value};")
                after.append(f"if (row < {partial.rows}) {element} = sum{len(sums)};")
            else:
                body.append(f"{element} = {value};")
            writes.append(partial)
            sums.append(self._sum(partial, target, key, len(sums)))
        lines = [
            f"{{ const int team = threadIdx.x / {self.points};",
            *before,
            "#pragma unroll 4",
            f"for (int turn = 0; turn < {-(-rows // teams)}; turn++) {{",
            f"const int row = team + turn * {teams};",
            f"if (row >= {rows}) break;" if rows % teams else "",
            *body,
            "} [[maybe_unused]] const int row = team;",
            *after,
            "}",
        ]
        read = (bound[key.name] for key in kernel.loads.values())
        reads = tuple(operand.buffer for operand in read if isinstance(operand, BufferRows))
        return [Phase("\n".join(lines), reads, tuple(writes), rows=rows), *sums]

    def _sum(self, partial: Buffer, target: Operand, key: Entry | Scalar, number: int) -> Phase:
        """Return a reduction's phase. Each starts at another thread, so they run in parallel."""
        source = self._name(partial)
        if isinstance(target, Address):
            first = number * WARP % THREADS
            shape = _list(partial.rows, self.points, target.row_step, first)
            entries = frozenset(target.offset + i * target.row_step for i in range(partial.rows))
            code = f"add_points<{shape}>(s + {self._place(target)}, {source});"
            return Phase(code, (partial,), (), entries)
        start = target.first * self.stride(target.buffer) + cast(Entry, key).column * self.points
        shape = _list(partial.rows, self.points, number * max(self.points, WARP) % THREADS)
        code = f"add_rows<{shape}>({self._name(target.buffer)} + {start}, {source});"
        return Phase(code, (partial,), (target.buffer,))

    def _element(self, operand: Operand, key: Entry | Scalar) -> str:
        """Return the C++ for an operand's number at `row` and at the thread's point `p`."""
        column = key.column if isinstance(key, Entry) else 0
        if isinstance(operand, BufferRows):
            stride = self.stride(operand.buffer)
            start = operand.first * stride + column * self.points
            return f"{self._name(operand.buffer)}[{start} + row * {operand.step * stride} + p]"
        if operand.base == abi.POINTS:
            return f"point[{column}{' + row' * bool(operand.row_step)}]"
        if operand.base == abi.TERMS:
            return f"(counts ? share[{column} * count] : real(0))"
        return f"s[{self._place(operand)} + row * {operand.row_step}]"


def _list(*items: object) -> str:
    return ", ".join(map(str, items))
