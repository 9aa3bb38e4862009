"""The multifrontal Cholesky factorisation and its solves, in Numba, as calls of BLAS."""

from typing import Any

from pinnsweep.backends.cpu import sparse_abi as abi
from pinnsweep.backends.cpu.intrinsics import compiled, entry_point, fortran, view

_reals, _integers = view("float64"), view("int32")
_call, _front, _block, _run = map(view, (abi.CALL, abi.FRONT, abi.BLOCK, abi.RUN))
_FRONT, _BLOCK, _RUN, _REAL = abi.FRONT.itemsize, abi.BLOCK.itemsize, abi.RUN.itemsize, 8
_UPPER, _LEFT, _PLAIN, _TRANSPOSED = b"ULNT"


@compiled
def _entry(front: Any, row: int, column: int) -> tuple[int, int]:
    """Return the address of a front's entry, and the length of a column there."""
    own, rest = front.own, front.rest
    if row < own:
        return front.panel + _REAL * (row + column * own), own
    return front.update + _REAL * (row - own + (column - own) * rest), rest


@compiled
def _add(front: Any, down: Any, across: Any, source: int, step: int, scale: float) -> None:
    """Add the part of a matrix where two runs cross. Its columns are `step` numbers apart."""
    rows, columns, first, second = down.length, across.length, down.place, across.place
    address, length = _entry(front, min(first, second), max(first, second))
    for j in range(columns):
        values = _reals(source + _REAL * j * step)
        if first <= second:
            target = _reals(address + _REAL * j * length)
            for i in range(j + 1 if first == second else rows):
                target[i] += scale * values[i]
        else:
            target = _reals(address + _REAL * j)
            for i in range(rows):
                target[i * length] += scale * values[i]


@compiled
def _extend_add(front: Any, runs: int, count: int, matrix: int, size: int) -> None:
    column = 0
    for j in range(count):
        across, row = _run(runs + j * _RUN), 0
        for i in range(j + 1):
            down = _run(runs + i * _RUN)
            _add(front, down, across, matrix + _REAL * (row + column * size), size, 1.0)
            row += down.length
        column += across.length


@compiled
def _add_block(call: Any, front: Any, block: Any) -> None:
    """Add a block's normal matrix. A shared row a, with its trace t, adds 2 (a - side t)^2."""
    n, own, normal = block.columns, block.rows - block.shared, _reals(call.result)
    rows = block.matrix + _REAL * own * n
    fortran(call.syrk, (_UPPER, _PLAIN, n, own, 1.0, _reals(block.matrix), n, 0.0, normal, n))
    fortran(call.syrk, (_UPPER, _PLAIN, n, block.shared, 2.0, _reals(rows), n, 1.0, normal, n))
    damping = _reals(call.source + _REAL * block.first_column)
    for i in range(n):
        normal[i * (n + 1)] += call.shift * normal[i * (n + 1)] + damping[i]
    _extend_add(front, block.runs, block.owners, call.result, n)
    for j in range(block.owners, block.owners + block.faces):
        face, column = _run(block.runs + j * _RUN), 0
        for i in range(block.owners):
            owner = _run(block.runs + i * _RUN)
            _add(front, owner, face, rows + _REAL * column, n, -2 * face.side)
            column += owner.length
        address, length = _entry(front, face.place, face.place)
        diagonal = _reals(address)
        for i in range(face.length):
            diagonal[i * (length + 1)] += 2 + 2 * call.shift
        rows += _REAL * face.length * n


@compiled
def _clear(address: int, count: int) -> None:
    values = _reals(address)
    for i in range(count):
        values[i] = 0


@compiled
def _factor(call: Any, front: Any) -> int:
    own, rest, address = front.own, front.rest, front.block
    _clear(front.panel, own * (own + rest))
    for j in range(rest):
        _clear(front.update + _REAL * j * rest, j + 1)
    while address:
        _add_block(call, front, _block(address))
        address = _block(address).next
    address = front.child
    while address:
        child = _front(address)
        _extend_add(front, child.runs, child.groups, child.update, child.rest)
        address = child.sibling
    root, beside = _reals(front.panel), _reals(front.panel + _REAL * own * own)
    status: Any = _integers(call.result)
    fortran(call.potrf, (_UPPER, own, root, own, status))
    if rest:
        update, ways = _reals(front.update), (_LEFT, _UPPER, _TRANSPOSED, _PLAIN)
        fortran(call.trsm, (*ways, own, rest, 1.0, root, own, beside, own))
        fortran(call.syrk, (_UPPER, _TRANSPOSED, rest, own, -1.0, beside, own, 1.0, update, rest))
    return int(status[0])


@compiled
def _exchange(call: Any, child: Any, upwards: bool) -> None:
    """Add the rest of a front's vector to its parent's, or else fetch it from there."""
    values, position = _reals(call.result), child.vector + child.own
    for j in range(child.groups):
        run = _run(child.runs + j * _RUN)
        above = _front(child.parent).vector + run.place
        for i in range(run.length):
            if upwards:
                values[above + i] += values[position + i]
            else:
                values[position + i] = values[above + i]
        position += run.length


@compiled
def _substitute(call: Any, front: Any, forward: bool) -> None:
    own, rest, address = front.own, front.rest, front.child
    root, beside = _reals(front.panel), _reals(front.panel + _REAL * own * own)
    head = _reals(call.result + _REAL * front.vector)
    tail = _reals(call.result + _REAL * (front.vector + own))
    if forward:
        while address:
            _exchange(call, _front(address), forward)
            address = _front(address).sibling
        fortran(call.trsv, (_UPPER, _TRANSPOSED, _PLAIN, own, root, own, head, 1))
        fortran(call.gemv, (_TRANSPOSED, own, rest, -1.0, beside, own, head, 1, 1.0, tail, 1))
    else:
        _exchange(call, front, forward)
        fortran(call.gemv, (_PLAIN, own, rest, -1.0, beside, own, tail, 1, 1.0, head, 1))
        fortran(call.trsv, (_UPPER, _PLAIN, _PLAIN, own, root, own, head, 1))


@compiled
def _multiply(call: Any, block: Any, transposed: bool) -> None:
    way, source, result = _TRANSPOSED, block.first_column, block.first_row  # BLAS reads by columns
    if transposed:
        way, source, result = _PLAIN, result, source
    x, y = _reals(call.source + _REAL * source), _reals(call.result + _REAL * result)
    n = block.columns
    fortran(call.gemv, (way, n, block.rows, 1.0, _reals(block.matrix), n, x, 1, 1.0, y, 1))


def _apply(operation: int, address: int, first: int, end: int) -> int:
    call = _call(address)
    for k in range(first, end):
        if operation == abi.FACTOR:
            if _factor(call, _front(call.fronts + k * _FRONT)):
                return 1
        elif operation <= abi.BACKWARD:
            forward = operation == abi.FORWARD
            number = k if forward else first + end - 1 - k
            _substitute(call, _front(call.fronts + number * _FRONT), forward)
        else:
            _multiply(call, _block(call.blocks + k * _BLOCK), operation == abi.TRANSPOSED)
    return 0


def build() -> tuple[str, str]:
    return entry_point(_apply)
