"""What an optimiser may ask of its arrays beyond what NumPy and torch spell alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from pinnsweep.backends.arrays import Array

Solve = Callable[[Array], Array]


class Algebra(ABC):
    """Linear algebra where the weights are. Only what returns a Python number leaves there."""

    @abstractmethod
    def times(self, matrix: Array, vector: Array) -> Array: ...

    @abstractmethod
    def squared_norm(self, matrix: Array) -> float: ...

    @abstractmethod
    def gram(self, tall: Array) -> Array:
        """Return tall^T tall, in the form that `cholesky` takes."""

    @abstractmethod
    def cholesky(self, matrix: Array, shift: float) -> Array | None:
        """Return an upper triangle R with R^T R = matrix + shift I, or None if there is none."""

    @abstractmethod
    def solve_upper(self, root: Array, vector: Array, transposed: bool = False) -> Array:
        """Return R^-1 or R^-T times the vector, where R is the upper triangle of `root`."""

    @abstractmethod
    def symmetric_times(self, matrix: Array, scale: float, vector: Array) -> Array:
        """Return scale * matrix @ vector, for a matrix that `add_outer` keeps."""

    @abstractmethod
    def add_outer(self, matrix: Array, scale: float, x: Array, y: Array | None = None) -> None:
        """Add scale * x x^T, or scale * (x y^T + y x^T), to at least one triangle of a matrix."""

    @abstractmethod
    def damped_qr(self, tall: Array, wide: bool) -> Callable[[float], Solve]:
        """Return a function from a damping to a function from r to v, by QR factorisations.

        v minimises |J v + r|^2 + damping |v|^2, where J is `tall`, or its transpose if `wide`.
        """
