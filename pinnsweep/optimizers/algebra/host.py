"""The algebra of NumPy arrays, by BLAS and LAPACK."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dsymv, dsyr, dsyr2, dtrsv, strsv
from scipy.linalg.lapack import dtpmqrt

from pinnsweep.optimizers.algebra import tiles
from pinnsweep.optimizers.algebra.base import Algebra, Solve
from pinnsweep.support.tasks import TaskPool


class HostAlgebra(Algebra):
    """Symmetric matrices are kept as one triangle."""

    def __init__(self, pool: TaskPool) -> None:
        self.pool = pool

    def times(self, matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
        return tiles.times(matrix, vector, self.pool)

    def squared_norm(self, matrix: np.ndarray) -> float:
        return tiles.squared_norm(matrix, self.pool)

    def gram(self, tall: np.ndarray) -> np.ndarray:
        return tiles.gram(tall, self.pool)

    def cholesky(self, matrix: np.ndarray, shift: float) -> np.ndarray | None:
        return tiles.cholesky(matrix, shift, self.pool)

    def solve_upper(
        self, root: np.ndarray, vector: np.ndarray, transposed: bool = False
    ) -> np.ndarray:
        return (strsv if root.dtype == np.float32 else dtrsv)(root, vector, trans=transposed)

    def symmetric_times(self, matrix: np.ndarray, scale: float, vector: np.ndarray) -> np.ndarray:
        return dsymv(scale, matrix.T, vector)

    def add_outer(
        self, matrix: np.ndarray, scale: float, x: np.ndarray, y: np.ndarray | None = None
    ) -> None:
        """BLAS is given `matrix.T`, which has Fortran's order and is therefore updated in place."""
        if y is None:
            dsyr(scale, x, a=matrix.T, overwrite_a=True)
        else:
            dsyr2(scale, x, y, a=matrix.T, overwrite_a=True)

    def damped_qr(self, tall: np.ndarray, wide: bool) -> Callable[[float], Solve]:
        """`tall` is factorised once. For each damping, sqrt(damping) I is folded into its R."""
        side = tall.shape[1]
        factors, panels = tiles.qr(tall, self.pool)
        triangle, basis = factors[:side].copy(order="F"), _Reflections(factors, panels)
        rest = np.zeros(len(tall) - side)

        def solver(damping: float) -> Solve:
            root, *folding = tiles.fold(triangle, damping**0.5, self.pool)

            def fold(head: np.ndarray, trans: str) -> np.ndarray:
                zeros = np.zeros((side, 1))
                return dtpmqrt(side, *folding, head[:, None], zeros, trans=trans)[0][:, 0]

            if wide:
                return lambda r: -basis.times(np.append(fold(dtrsv(root, r, trans=1), "N"), rest))
            return lambda r: -dtrsv(root, fold(basis.times(r, transposed=True)[:side], "T"))

        return solver


class _Reflections:
    """The Q of `tiles.qr`, whose R it writes over.

    On one vector, LAPACK's `gemqrt` takes twice as long with AVX2, and as long with AVX-512.
    """

    def __init__(self, factors: np.ndarray, panels: np.ndarray) -> None:
        self._panels = []
        for start in range(0, factors.shape[1], len(panels)):
            columns = slice(start, start + len(panels))
            vectors = factors[start:, columns]
            width = vectors.shape[1]
            vectors[:width] = np.tril(vectors[:width], -1) + np.eye(width)
            self._panels.append((vectors, np.triu(panels[:width, columns])))

    def times(self, vector: np.ndarray, transposed: bool = False) -> np.ndarray:
        result = vector.copy()
        for vectors, factor in self._panels if transposed else reversed(self._panels):
            part = result[-len(vectors) :]
            part -= vectors @ ((factor.T if transposed else factor) @ (part @ vectors))
        return result
