"""A Gram matrix, its Cholesky factor and products with a vector, in tiles over a pool of threads.

Tiles are cut by the size of the matrix alone, and each is computed by the same calls whichever
thread takes it. So the number of threads changes no bit.
"""

from functools import partial
from itertools import pairwise
from threading import Event

import numpy as np

from pinnsweep.optimizers.algebra import blas
from pinnsweep.support.tasks import TaskPool

GRAM_TILE = 352  # smaller tiles spend more of their time in packing their operands
FACTOR_TILE = 176  # larger ones spend more in triangular solves, which are slower than products
VECTOR_TILE = 400_000  # entries of a matrix whose product with a vector repays waking a thread
_ALIGNMENT = 8  # so that only the last tile has a ragged edge for BLAS's kernels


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
    """Return R with R^T R = matrix + shift I, or None if there is none. Both are upper triangles.

    A tile waits only for those that it reads, so threads run ahead into the next row.
    """
    root = np.empty_like(matrix, order="F")
    cuts = _cuts(len(matrix), FACTOR_TILE)
    order = [(0, 0)]
    for i in range(len(cuts) - 1):
        order += [(i, i + 1), (i + 1, i + 1), *((i, j) for j in range(i + 2, len(cuts)))]
    finished, failed = {tile: Event() for tile in order}, Event()

    def factor(i: int, j: int) -> None:
        tile, above = root[cuts[i], cuts[j]], root[: cuts[i].start]
        tile[:] = matrix[cuts[i], cuts[j]]
        if i == j:
            tile[np.diag_indices(len(tile))] += shift
        if i:
            finished[i - 1, i].wait()
            finished[i - 1, j].wait()
            left = above[:, cuts[i]]
            blas.multiply(left, left if i == j else above[:, cuts[j]], tile, -1.0, 1.0)
        if i < j:
            finished[i, i].wait()
            blas.divide(root[cuts[i], cuts[i]], tile)
        elif not blas.cholesky(tile):
            failed.set()

    def task(i: int, j: int) -> None:
        try:
            if not failed.is_set():
                factor(i, j)
        finally:
            finished[i, j].set()

    pool.run([partial(task, *tile) for tile in order])
    return None if failed.is_set() else root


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


def _cuts(length: int, longest: int) -> list[slice]:
    """Return the fewest nearly equal parts of about `longest` at most."""
    count = -(-length // longest)
    step = -(-length // (count * _ALIGNMENT)) * _ALIGNMENT
    return [slice(*ends) for ends in pairwise([*range(0, length, step), length])]
