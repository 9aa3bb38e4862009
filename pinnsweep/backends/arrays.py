"""The few calls that let one piece of code work on NumPy arrays and on torch tensors alike."""

import sys
from typing import Any

import numpy as np

Array = Any  # a NumPy array, or a torch tensor on any device


def namespace(array: Array) -> Any:
    """Return numpy or torch, for the functions that both spell alike."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def cast(array: Array, dtype: Any) -> Array:
    """Return the array in a dtype of its own library, without a copy if it has that already."""
    return namespace(array).asarray(array, dtype=dtype)


def double(array: Array) -> Array:
    return cast(array, namespace(array).float64)


def copy(array: Array) -> Array:
    return namespace(array).asarray(array, copy=True)


def zeros(shape: int | tuple[int, ...], beside: Array) -> Array:
    """Return float64 zeros where the other array is."""
    xp = namespace(beside)
    return xp.zeros(shape, dtype=xp.float64, device=beside.device)


def eye(size: int, beside: Array) -> Array:
    """Return a float64 identity matrix where the other array is."""
    xp = namespace(beside)
    return xp.eye(size, dtype=xp.float64, device=beside.device)


def norm(vector: Array) -> float:
    return float(namespace(vector).linalg.norm(vector))


def all_finite(array: Array) -> bool:
    return bool(namespace(array).isfinite(array).all())


def to_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()
