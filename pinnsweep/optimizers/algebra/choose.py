"""Finds the algebra for an array."""

from pinnsweep.backends.objective import Array
from pinnsweep.optimizers.algebra.base import Algebra
from pinnsweep.optimizers.algebra.host import HostAlgebra
from pinnsweep.support.tasks import TaskPool


def algebra_of(array: Array, pool: TaskPool | None = None) -> Algebra:
    return HostAlgebra(pool or TaskPool())
