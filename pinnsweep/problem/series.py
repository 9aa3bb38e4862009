"""An unknown function as a sum of sines, whose coefficients have a Gaussian-process prior.

This is the reduced-rank Gaussian process of Solin and Särkkä (2020), with a Matérn covariance. The
coefficients are independent, and the covariance's spectral density gives their variances. We add a
constant and a linear trend, which the sines give poorly.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import pi, prod
from typing import NamedTuple

import numpy as np
from sympy import Add, Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.tape import Points, Tape

WAVES = {1: 32, 2: 12}  # along each argument, by the number of arguments
MARGIN = 1.5  # half-widths from the centre, at which all the sines vanish
REACH = 1.25  # half-widths: a field's values are mapped into this range by tanh
# Of the Matérn covariance. A smoother prior extrapolates from exact conditions, and over kinks,
# with more confidence than it should.
SMOOTHNESS = 1.5


class UnknownFunction(NamedTuple):
    """An unknown function, as the problem's file declares it."""

    of: tuple[str, ...]  # coordinates or fields
    start: float | None = None
    scale: float | None = None
    positive: bool = False
    exact: Expr | None = None  # of a law, in its own arguments; it only scores


class SeriesAxis(NamedTuple):
    name: str
    centre: float
    half: float
    is_field: bool = False  # then it may leave its range
    is_periodic: bool = False

    def scaled(self, value: Expr) -> Expr:
        z = (value - f.number(self.centre)) / f.number(self.half)
        return f.number(REACH) * f.tanh(z / f.number(REACH)) if self.is_field else z

    def wave(self, number: int) -> tuple[float, float]:
        """Return the frequency and the phase of a sine in the scaled argument, counting from 1."""
        if self.is_periodic:
            return pi * (number // 2), pi / 2 * (number % 2)
        return pi * number / (2 * MARGIN), pi * number / 2


@dataclass(frozen=True)
class Series:
    """The function is `level + size * sum`, or `level * exp(sum)` if it is `positive`.

    The sum's coefficients are a constant, a slope along each argument that is not periodic, and
    the amplitudes of the waves. They start at zero.
    """

    arguments: tuple[SeriesAxis, ...]
    level: float
    size: float
    positive: bool

    @cached_property
    def _waves(self) -> list[tuple[tuple[float, float], ...]]:
        most = WAVES[len(self.arguments)]
        numbers = product(range(1, most + 1), repeat=len(self.arguments))
        kept = (each for each in numbers if np.linalg.norm(each) <= most + 0.5)
        return [tuple(map(SeriesAxis.wave, self.arguments, each)) for each in kept]

    @cached_property
    def _frequencies(self) -> np.ndarray:
        return np.array(self._waves)[..., 0]

    @cached_property
    def count(self) -> int:
        """Return the number of coefficients."""
        return 1 + sum(not each.is_periodic for each in self.arguments) + len(self._waves)

    @property
    def shortest(self) -> float:
        """Return the least correlation length that the waves resolve, in half-widths."""
        return 2 / float(self._frequencies.max())

    def formula(self, values: Mapping[str, Expr], coefficients: tuple[Expr, ...]) -> Expr:
        """Return the function, given a formula for each of its arguments."""
        total = Add(*(c * b for c, b in zip(coefficients, self._basis(values), strict=True)))
        if self.positive:
            return f.number(self.level) * f.exp(total)
        return f.number(self.level) + f.number(self.size) * total

    def basis_at(self, points: Points) -> np.ndarray:
        """Return the sum's slope by each coefficient, as [points, coefficients]."""
        return np.column_stack(np.broadcast_arrays(*self._tape(points)))

    def values(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the function for these sums, and its slope by the sum."""
        if self.positive:
            return self.level * np.exp(sums), self.level * np.exp(sums)
        return self.level + self.size * sums, np.full_like(sums, self.size)

    def _basis(self, values: Mapping[str, Expr]) -> list[Expr]:
        scaled = [argument.scaled(values[argument.name]) for argument in self.arguments]
        slopes = [z for z, each in zip(scaled, self.arguments, strict=True) if not each.is_periodic]
        return [f.ONE, *slopes, *(prod(map(_sine, scaled, wave)) for wave in self._waves)]

    @cached_property
    def _tape(self) -> Tape:
        return Tape.of(self._basis({each.name: Symbol(each.name) for each in self.arguments}))

    def variances(self, size: float, lengths: np.ndarray) -> np.ndarray:
        """Return the coefficients' variances under a prior of this size and these lengths.

        The constant has no prior, so its variance is infinite.
        """
        decay = 1 + np.square(self._frequencies * lengths).sum(axis=1) / (2 * SMOOTHNESS)
        density = lengths.prod() * decay ** -(SMOOTHNESS + len(lengths) / 2)
        return size**2 * np.concatenate([[np.inf], np.ones(self.count - 1 - len(decay)), density])


def _sine(z: Expr, wave: tuple[float, float]) -> Expr:
    return f.sin(f.number(wave[0]) * z + f.number(wave[1]))
