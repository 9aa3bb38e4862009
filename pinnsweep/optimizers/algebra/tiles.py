"""A Gram matrix, factorisations and products with a vector, in tiles over a pool of threads.

Tiles are cut by the size of the matrix alone, and each is computed by the same calls whichever
thread takes it. So the number of threads changes no bit.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from threading import Event

import numpy as np

from pinnsweep.optimizers.algebra import blas
from pinnsweep.support.tasks import TaskPool

GRAM_TILE = 352  # smaller tiles spend more of their time in packing their operands
FACTOR_TILE = 176  # larger ones spend more in triangular solves, which are slower than products
PANEL = 32  # columns that a QR factorisation treats together
QR_TILE = 128  # larger ones leave threads waiting for each other
VECTOR_TILE = 400_000  # entries of a matrix whose product with a vector repays waking a thread
_ALIGNMENT = 8  # so that only the last tile has a ragged edge for BLAS's kernels

_OnTile = Callable[[slice, slice], None]


def gram(tall: np.ndarray, pool: TaskPool) -> np.ndarray:
    """Return the upper triangle of tall^T tall. `tall` is contiguous, in either order."""
    side = tall.shape[1]
    result = np.empty((side, side), tall.dtype, order="F")
    strips = [(cut, tall[:, cut]) for cut in _cuts(side, GRAM_TILE)]
    pairs = [(left, right) for i, left in enumerate(strips) for right in strips[i + 1 :]]
    pairs += zip(strips, strips, strict=True)  # last, since they are half the work
    for cut, _ in strips:
        result[cut, cut] = 0
    pool.run([partial(blas.multiply, a, b, result[i, j], 1.0, 0.0) for (i, a), (j, b) in pairs])
    return result


def cholesky(matrix: np.ndarray, shift: float, pool: TaskPool) -> np.ndarray | None:
    """Return R with R^T R = matrix + shift I, or None if there is none. Both are upper."""
    root, failed = np.empty_like(matrix, order="F"), Event()

    def update(rows: slice, columns: slice) -> None:
        tile, above = root[rows, columns], root[: rows.start]
        tile[:] = matrix[rows, columns]
        if rows is columns:
            tile[np.diag_indices(len(tile))] += shift
        if rows.start and not failed.is_set():
            left = above[:, rows]
            blas.multiply(left, left if rows is columns else above[:, columns], tile, -1.0, 1.0)

    def finish(rows: slice, columns: slice) -> None:
        if failed.is_set():
            return
        if rows is not columns:
            blas.divide(root[rows, rows], root[rows, columns])
        elif not blas.cholesky(root[rows, rows]):
            failed.set()

    _eliminate(_cuts(len(matrix), FACTOR_TILE), update, finish, pool)
    return None if failed.is_set() else root


def qr(tall: np.ndarray, pool: TaskPool) -> tuple[np.ndarray, np.ndarray]:
    """Return R above its Householder vectors, and their panels, as LAPACK's `geqrt` does."""
    side = tall.shape[1]
    factors, panels = np.empty(tall.shape, order="F"), np.zeros((min(PANEL, side), side), order="F")

    def fetch(own: slice, other: slice) -> None:
        if not own.start:
            factors[:, other] = tall[:, other]

    def finish(own: slice, other: slice) -> None:
        rest = factors[own.start :]
        if own is other:
            blas.reflectors(rest[:, own], panels[:, own])
        else:
            blas.reflect(rest[:, own], panels[:, own], rest[:, other])

    _eliminate(_cuts(side, QR_TILE, PANEL), fetch, finish, pool)
    return factors, panels


def fold(triangle: np.ndarray, diagonal: float, pool: TaskPool) -> tuple[np.ndarray, ...]:
    """Factorise an upper triangle on top of diagonal * I. Return what LAPACK's `tpqrt` does."""
    side = len(triangle)
    root, vectors = (np.empty((side, side), order="F") for _ in range(2))
    panels = np.zeros((min(PANEL, side), side), order="F")

    def fetch(own: slice, other: slice) -> None:
        root[own, other], vectors[own, other] = triangle[own, other], 0
        if own is other:
            np.fill_diagonal(vectors[own, own], diagonal)

    def finish(own: slice, other: slice) -> None:
        below = vectors[: own.stop]
        if own is other:
            blas.stacked_reflectors(root[own, own], below[:, own], panels[:, own])
        else:
            blas.stacked_reflect(below[:, own], panels[:, own], root[own, other], below[:, other])

    _eliminate(_cuts(side, QR_TILE, PANEL), fetch, finish, pool)
    return root, vectors, panels


def _eliminate(cuts: list[slice], begin: _OnTile, finish: _OnTile, pool: TaskPool) -> None:
    """Go through the tiles of an upper triangle, each given by its rows and its columns.

    A tile is begun once those above it and above its row's diagonal tile are finished, and it is
    finished after that diagonal tile. It waits for no other, so threads run a row ahead.
    """
    order = [(0, 0)]
    for i in range(len(cuts) - 1):
        order += [(i, i + 1), (i + 1, i + 1), *((i, j) for j in range(i + 2, len(cuts)))]
    finished = {tile: Event() for tile in order}

    def task(i: int, j: int) -> None:
        try:
            if i:
                finished[i - 1, i].wait()
                finished[i - 1, j].wait()
            begin(cuts[i], cuts[j])
            if i < j:
                finished[i, i].wait()
            finish(cuts[i], cuts[j])
        finally:
            finished[i, j].set()

    pool.run([partial(task, *tile) for tile in order])


def times(matrix: np.ndarray, vector: np.ndarray, pool: TaskPool) -> np.ndarray:
    """Return matrix @ vector. Each task reads one contiguous part of the matrix."""
    by_rows = matrix.flags.c_contiguous
    lines = matrix if by_rows else matrix.T
    cuts = _cuts(len(lines), VECTOR_TILE // lines.shape[1] + 1)
    if len(cuts) == 1:
        return matrix @ vector
    if by_rows:
        result = np.empty(len(matrix), matrix.dtype)
        pool.run([partial(np.dot, lines[cut], vector, result[cut]) for cut in cuts])
        return result
    parts = np.empty((len(cuts), len(matrix)), matrix.dtype)
    pool.run([partial(np.dot, vector[c], lines[c], p) for c, p in zip(cuts, parts, strict=True)])
    return parts.sum(axis=0)


def squared_norm(matrix: np.ndarray, pool: TaskPool) -> float:
    """Return the sum of the squares of a contiguous matrix."""
    flat = matrix.ravel(order="K")
    cuts = _cuts(len(flat), VECTOR_TILE)
    parts = np.empty(len(cuts))

    def add_up(number: int) -> None:
        parts[number] = np.dot(flat[cuts[number]], flat[cuts[number]])

    pool.run([partial(add_up, number) for number in range(len(cuts))])
    return float(parts.sum())


def _cuts(length: int, longest: int, multiple: int = _ALIGNMENT) -> list[slice]:
    """Return the fewest nearly equal parts of about `longest` at most."""
    count = -(-length // longest)
    step = -(-length // (count * multiple)) * multiple
    return [slice(*ends) for ends in pairwise([*range(0, length, step), length])]
