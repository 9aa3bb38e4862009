"""The tables of a sparse matrix and its factor, which Python fills in and `sparse` reads.

Tables are named by their addresses, and the address 0 ends a list.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module

from pinnsweep.backends.cpu.linker import link
from pinnsweep.backends.cpu.runtime import Function
from pinnsweep.backends.cpu.target import host
from pinnsweep.compiler.abi import record

# The first three act on fronts, and the last two on blocks.
FACTOR, FORWARD, BACKWARD, TIMES, TRANSPOSED = range(5)
ROUTINES = ("syrk", "potrf", "trsm", "trsv", "gemv")

# `length` consecutive unknowns of a block or a front, and their `place` in the front above.
RUN = record("length place", "side")
# A dense part of the matrix, row by row, whose last rows are `shared`. It has a run for each of the
# `owners` of its columns, and then one for each of the `faces` that the shared rows belong to.
# `first_row` and `first_column` are its offsets in vectors that list all blocks' in turn.
BLOCK = record("matrix rows columns shared runs owners faces first_row first_column next")
# A front eliminates its `own` unknowns, and updates the `rest`. Its `panel` is their rows of the
# factor. That and its `update` are in Fortran's order, and only their upper triangles are used.
# It has a run for each of the `groups` of the rest. `vector` is its offset in a right-hand side.
FRONT = record("own rest panel update vector runs groups block child sibling parent")
# `source` and `result` are vectors. While factoring, they are the damping and scratch memory.
CALL = record(" ".join(["fronts blocks source result", *ROUTINES]), "shift")


@cache
def kernel() -> Callable[[int, int, int, int], int]:
    """Return a function of an operation, a `CALL` and a range. It returns whether it failed."""
    return Function(link(host("float64"), "sparse", _build, "the sparse solver for this processor"))


def _build() -> tuple[str, str]:
    built: tuple[str, str] = import_module(f"{__package__}.sparse").build()
    return built
