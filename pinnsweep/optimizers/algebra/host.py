"""The algebra of NumPy arrays, by BLAS and LAPACK."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dsymv, dsyr, dsyr2, dtrsv, strsv
from scipy.linalg.lapack import dgemqrt, dgeqrt, dtpmqrt, dtpqrt

from pinnsweep.optimizers.algebra import tiles
from pinnsweep.optimizers.algebra.base import Algebra, Solve
from pinnsweep.support.tasks import TaskPool

PANEL = 32  # columns that a QR factorisation treats together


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
        reflectors, panels, _ = dgeqrt(min(PANEL, side), tall)
        rest = np.zeros(len(tall) - side)

        def reflect(vector: np.ndarray, trans: str) -> np.ndarray:
            return dgemqrt(reflectors, panels, vector[:, None], trans=trans)[0][:, 0]

        def solver(damping: float) -> Solve:
            below, top = np.diag(np.full(side, damping**0.5)).T, reflectors[:side]
            root, *folding, _ = dtpqrt(side, len(panels), top, below, overwrite_b=True)

            def fold(head: np.ndarray, trans: str) -> np.ndarray:
                zeros = np.zeros((side, 1))
                return dtpmqrt(side, *folding, head[:, None], zeros, trans=trans)[0][:, 0]

            if wide:
                return lambda r: -reflect(np.append(fold(dtrsv(root, r, trans=1), "N"), rest), "N")
            return lambda r: -dtrsv(root, fold(reflect(r, "T")[:side], "T"))

        return solver
