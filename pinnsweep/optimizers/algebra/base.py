"""What an optimiser may ask of its arrays beyond indexing, arithmetic and `@`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from pinnsweep.backends.objective import Array

Solve = Callable[[Array], Array]


class Algebra(ABC):
    """Linear algebra where the weights are. Only what returns a Python number leaves there."""

    xp: Any  # numpy or torch, for the functions that both spell alike

    @abstractmethod
    def cast(self, array: Array, dtype: Any) -> Array:
        """Return the array in this dtype of `xp`, without a copy if it has that already."""

    def double(self, array: Array) -> Array:
        return self.cast(array, self.xp.float64)

    def times(self, matrix: Array, vector: Array) -> Array:
        return matrix @ vector

    @abstractmethod
    def squared_norm(self, matrix: Array) -> float: ...

    @abstractmethod
    def gram(self, tall: Array) -> Array:
        """Return a matrix whose upper triangle is that of tall^T tall."""

    @abstractmethod
    def cholesky(self, matrix: Array, shift: float) -> Array | None:
        """Return an upper triangle R with R^T R = matrix + shift I, or None if there is none."""

    @abstractmethod
    def solve_upper(self, root: Array, vector: Array, transposed: bool = False) -> Array:
        """Return R^-1 or R^-T times the vector, where R is the upper triangle of `root`."""

    @abstractmethod
    def damped_qr(self, tall: Array, wide: bool) -> Callable[[float], Solve]:
        """Return a function from a damping to a function from r to v, by QR factorisations.

        v minimises |J v + r|^2 + damping |v|^2, where J is `tall`, or its transpose if `wide`.
        """
