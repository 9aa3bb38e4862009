"""A basis for changes of a network's outputs: polynomials, and waves along periodic inputs."""

from collections.abc import Iterator, Mapping
from math import comb

import numpy as np
from numpy.polynomial.legendre import legder, legvander

from pinnsweep.problem.problem import Problem
from pinnsweep.problem.terms import Derivative
from pinnsweep.scoring.specimen import Specimen

HIGHEST = 60  # evenly spread points do not resolve a higher degree near the ends
LEVELS = 5  # nested bases


class Polynomials:
    """Products of Legendre polynomials up to a total degree, for each output, lowest degree first.

    So the first columns of any matrix are those of a coarser basis, and `levels` counts them.
    """

    def __init__(self, specimen: Specimen, most: int) -> None:
        self._problem = problem = specimen.problem
        reads = [[axis for axis in own if axis not in specimen.fixed] for own in problem.reads]
        affordable = (
            d for d in range(HIGHEST + 1) if sum(comb(d + len(r), d) for r in reads) <= most
        )
        self._degree, inputs = max([1, *affordable]), range(len(problem.coordinates))
        functions = sorted(
            (sum(powers), output, *(powers[own.index(i)] if i in own else 0 for i in inputs))
            for output, own in enumerate(reads)
            for powers in _powers(len(own), self._degree)
        )
        table = np.array(functions)
        self._degrees, self._outputs, self._powers = table[:, 0], table[:, 1], table[:, 2:]
        degrees = {max(round(self._degree * (i + 1) / LEVELS), 1) for i in range(LEVELS)}
        self.levels = [int((self._degrees <= degree).sum()) for degree in sorted(degrees)]

    def __call__(self, inputs: np.ndarray, slopes: Mapping[Derivative, np.ndarray]) -> np.ndarray:
        """Return the sum of each slope times that derivative, as [points, functions]."""
        found = np.zeros((len(inputs), len(self._degrees)), order="F")
        for (output, orders), slope in slopes.items():
            own = self._outputs == output
            found[:, own] += slope[:, None] * self._values(inputs, orders, own)
        return found

    def coarse(self, inputs: np.ndarray) -> np.ndarray:
        """Return the values of one output's functions, up to a third of the degree."""
        own = self._outputs == np.bincount(self._outputs).argmax()
        return self._values(
            inputs, (0,) * inputs.shape[1], own & (3 * self._degrees <= self._degree)
        )

    def _values(self, inputs: np.ndarray, orders: tuple[int, ...], own: np.ndarray) -> np.ndarray:
        powers = self._powers[own]
        values = np.ones((len(inputs), len(powers)))
        for axis, order in enumerate(orders):
            table = functions_along(self._problem, axis, inputs, order, self._degree)
            values *= table[:, powers[:, axis]]
        return values


def functions_along(
    problem: Problem, axis: int, inputs: np.ndarray, order: int, degree: int
) -> np.ndarray:
    """Return a derivative of the functions of one input, as [points, degree + 1]."""
    domain, x, degrees = problem.model.domain, inputs[:, axis], np.arange(degree + 1)
    stretch = problem.readout.lengths[axis] / domain.half[axis]  # from the input to [-1, 1]
    if axis in domain.periodic:
        waves = np.pi * stretch * ((degrees + 1) // 2)
        return waves**order * np.cos(np.outer(x, waves) + np.pi / 2 * (order + degrees % 2))
    slopes = legder(np.eye(len(degrees)), order) * stretch**order
    return legvander(x * stretch, len(slopes) - 1) @ slopes


def _powers(inputs: int, degree: int) -> Iterator[tuple[int, ...]]:
    if not inputs:
        yield ()
        return
    for first in range(degree + 1):
        yield from ((first, *rest) for rest in _powers(inputs - 1, degree - first))
