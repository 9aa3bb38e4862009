"""A basis for changes of a network's outputs: polynomials, and waves along periodic inputs."""

from collections.abc import Iterator
from math import comb

import numpy as np
from numpy.polynomial.legendre import legder, legvander

from pinnsweep.problem.problem import Problem
from pinnsweep.problem.terms import Derivative

HIGHEST = 60  # evenly spread points do not resolve a higher degree near the ends


class Polynomials:
    """Products of Legendre polynomials up to a total degree, for each output, lowest degree first.

    So the first columns of any matrix are those of a coarser basis.
    """

    def __init__(self, problem: Problem, most: int) -> None:
        domain, reads = problem.model.domain, problem.reads
        affordable = (
            d for d in range(HIGHEST + 1) if sum(comb(d + len(r), d) for r in reads) <= most
        )
        self.degree = max([1, *affordable])
        self.stretch = np.array(problem.readout.lengths) / domain.half  # from inputs to [-1, 1]
        self._periodic, inputs = domain.periodic, range(len(domain.names))
        functions = sorted(
            (sum(powers), output, *(powers[own.index(i)] if i in own else 0 for i in inputs))
            for output, own in enumerate(reads)
            for powers in _powers(len(own), self.degree)
        )
        table = np.array(functions)
        self.degrees, self.outputs, self._powers = table[:, 0], table[:, 1], table[:, 2:]

    def __len__(self) -> int:
        return len(self.degrees)

    def __call__(self, inputs: np.ndarray, derivative: Derivative) -> np.ndarray:
        """Return that derivative of the output's own functions, as [points, functions]."""
        powers = self._powers[self.outputs == derivative.output]
        values = np.ones((len(inputs), len(powers)))
        for axis, order in enumerate(derivative.orders):
            values *= self._along(axis, inputs[:, axis], order)[:, powers[:, axis]]
        return values

    def _along(self, axis: int, x: np.ndarray, order: int) -> np.ndarray:
        stretch, degrees = self.stretch[axis], np.arange(self.degree + 1)
        if axis in self._periodic:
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
