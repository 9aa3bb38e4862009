"""Finds the algebra for an array."""

import numpy as np

from pinnsweep.backends.arrays import Array
from pinnsweep.optimizers.algebra.base import Algebra
from pinnsweep.optimizers.algebra.host import HostAlgebra
from pinnsweep.support.tasks import TaskPool


def algebra_of(array: Array, pool: TaskPool | None = None) -> Algebra:
    if isinstance(array, np.ndarray):
        return HostAlgebra(pool or TaskPool())
    from pinnsweep.optimizers.algebra.device import DeviceAlgebra  # the command has no torch

    return DeviceAlgebra()
