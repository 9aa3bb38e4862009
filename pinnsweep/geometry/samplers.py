"""Points in the unit cube, for many draws at once.

A draw depends on the key and its own number alone, never on how many are asked for together. So a
run that resumes, or that draws in other batches, sees the same points.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

# A key is (seed, group from 1) for training, and (purpose, 0) for points that all runs share.
Key = Sequence[int]
Sampler = Callable[[Key, range, int, int], np.ndarray]  # -> [draws, points, dimensions]

_BITS = 32
# Joe and Kuo (2008), from the second dimension on: a polynomial's inner coefficients, and the first
# direction numbers. Importing them with scipy.stats would take longer than a short run.
_DIRECTIONS = (
    (0, (1,)),
    (1, (1, 3)),
    (1, (1, 3, 1)),
    (2, (1, 1, 1)),
    (1, (1, 1, 3, 3)),
    (4, (1, 3, 5, 13)),
    (2, (1, 1, 5, 5, 17)),
    (4, (1, 1, 5, 5, 5)),
    (7, (1, 1, 7, 11, 19)),
    (11, (1, 1, 5, 1, 1)),
    (13, (1, 1, 1, 3, 11)),
)


def uniform(key: Key, draws: range, points: int, dimensions: int) -> np.ndarray:
    stream = np.random.PCG64(list(key))
    stream.advance(draws.start * points * dimensions)
    return np.random.Generator(stream).random((len(draws), points, dimensions))


def latin_hypercube(key: Key, draws: range, points: int, dimensions: int) -> np.ndarray:
    order, jitter = np.split(uniform(key, draws, points, 2 * dimensions), 2, axis=2)
    return (order.argsort(axis=1) + jitter) / points


def sobol(key: Key, draws: range, points: int, dimensions: int) -> np.ndarray:
    """Return Sobol points, with a random digital shift for each draw that keeps them even."""
    shifts = (uniform(key, draws, 1, dimensions) * 2**_BITS).astype(np.uint32)
    return ((sobol_integers(points, dimensions) ^ shifts) + 0.5) / 2**_BITS


def even_points(points: int, dimensions: int, key: Key = (0,)) -> np.ndarray:
    """Return one fixed set of Sobol points, as [points, dimensions]."""
    return sobol(key, range(1), points, dimensions)[0]


def torch_stream(key: Key, draws: range, points: int, dimensions: int) -> np.ndarray:
    """Return uniform points. The first draw uses torch's global stream, as PyTorch scripts do."""
    result = uniform(key, draws, points, dimensions)
    if draws.start == 0:
        import torch

        result[0] = torch.rand(points, dimensions, dtype=torch.float32).numpy()
    return result


def lattice(sides: Sequence[int]) -> np.ndarray:
    """Return the centres of a grid's cells, which avoid corners and singular edges."""
    if not sides:
        return np.empty((1, 0))
    axes = np.meshgrid(*((np.arange(side) + 0.5) / side for side in sides), indexing="ij")
    return np.stack([axis.ravel() for axis in axes], axis=1)


@lru_cache(maxsize=16)
def sobol_integers(points: int, dimensions: int) -> np.ndarray:
    result = np.zeros((1, dimensions), np.uint32)
    for direction in _direction_numbers()[: (points - 1).bit_length(), :dimensions]:
        result = np.concatenate([result, result ^ direction])
    return result[:points]


@lru_cache(maxsize=1)
def _direction_numbers() -> np.ndarray:
    columns = [[1] * _BITS]
    for coefficients, first in _DIRECTIONS:
        m, degree = list(first), len(first)
        while len(m) < _BITS:
            following = m[-degree] ^ (m[-degree] << degree)
            for back in range(1, degree):
                following ^= (coefficients >> (degree - 1 - back) & 1) * m[-back] << back
            m.append(following)
        columns.append(m)
    shifts = np.arange(_BITS - 1, -1, -1)
    return (np.array(columns) << shifts).T.astype(np.uint32)
