"""The algebra of torch tensors, on whichever device they are."""

from collections.abc import Callable

import torch
from torch import Tensor

from pinnsweep.optimizers.algebra.base import Algebra, Solve

GRAM_STRIP = 1024  # columns; torch has no symmetric product, so strips spare most of one triangle


class DeviceAlgebra(Algebra):
    """Symmetric matrices are kept whole, since torch does not say which triangle it reads."""

    def times(self, matrix: Tensor, vector: Tensor) -> Tensor:
        return matrix @ vector

    def squared_norm(self, matrix: Tensor) -> float:
        return float(torch.linalg.vector_norm(matrix).square())

    def gram(self, tall: Tensor) -> Tensor:
        side = tall.shape[1]
        result = tall.new_empty(side, side)
        for start in range(0, side, GRAM_STRIP):
            strip = slice(start, start + GRAM_STRIP)
            product = tall[:, strip].T @ tall[:, start:]
            result[start:, strip], result[strip, start:] = product.T, product
        return result

    def cholesky(self, matrix: Tensor, shift: float) -> Tensor | None:
        shifted = matrix.clone()
        shifted.diagonal().add_(shift)
        lower, status = torch.linalg.cholesky_ex(shifted)
        return None if int(status) else lower.T

    def solve_upper(self, root: Tensor, vector: Tensor, transposed: bool = False) -> Tensor:
        triangle = root.T if transposed else root
        return torch.linalg.solve_triangular(triangle, vector[:, None], upper=not transposed)[:, 0]

    def symmetric_times(self, matrix: Tensor, scale: float, vector: Tensor) -> Tensor:
        return scale * (matrix @ vector)

    def add_outer(self, matrix: Tensor, scale: float, x: Tensor, y: Tensor | None = None) -> None:
        left, right = ([x], [x]) if y is None else ([x, y], [y, x])
        matrix.addmm_(torch.stack(left, dim=1), torch.stack(right), alpha=scale)

    def damped_qr(self, tall: Tensor, wide: bool) -> Callable[[float], Solve]:
        """`tall` is factorised once. For each damping, so is its R above sqrt(damping) I."""
        basis, triangle = torch.linalg.qr(tall)
        side = len(triangle)

        def solver(damping: float) -> Solve:
            below = torch.diag(tall.new_full((side,), damping**0.5))
            folding, root = torch.linalg.qr(torch.cat([triangle, below]))
            top = folding[:side]
            if wide:
                return lambda r: -(basis @ (top @ self.solve_upper(root, r, transposed=True)))
            return lambda r: -self.solve_upper(root, r @ basis @ top)

        return solver
