"""Burgers' equation by the transform of Hopf (1950) and Cole (1951).

For u_t + a u u_x = nu u_xx, the solution at (x, t) is the mean of the initial values u0(y),
weighted by exp(-a U0(y) / (2 nu) - (x - y)^2 / (4 nu t)), where U0 is the integral of u0. The
usual Gauss-Hermite nodes miss the weight's peak at low viscosity, so the nodes here are even.
"""

import numpy as np
import sympy

from pinnsweep.scoring.references.evolution import Evolution, Method, X, numeric, slope
from pinnsweep.support.errors import InputError

NODES = 512  # at level 0
NEGLIGIBLE = 40  # weights below exp(-40) of the largest are left out


def cole_hopf(evolution: Evolution) -> Method:
    advection, viscosity = _coefficients(evolution)
    _check_ends(evolution)
    initial = numeric(evolution.initial, [X])
    left, right = evolution.interval
    length = right - left

    def extended(y: np.ndarray) -> np.ndarray:
        """Return the initial values on the whole line, extended periodically or oddly."""
        laps, offset = np.divmod(y - left, length)
        mirrored = (laps % 2 == 1) & (not evolution.periodic)
        values = initial(np.where(mirrored, right - offset, left + offset))[0]
        return np.where(mirrored, -values, values)

    def at_time(x: np.ndarray, t: float, speed: float, nodes: int) -> np.ndarray:
        reach = speed * t + np.sqrt((speed * t) ** 2 + 4 * NEGLIGIBLE * viscosity * t)
        y, spacing = np.linspace(left - reach, right + reach, nodes, retstep=True)
        offsets, shares = np.polynomial.legendre.leggauss(4)
        cells = extended(y[:, None] + (offsets - 1) * spacing / 2) @ shares * spacing / 2
        cost = (advection * np.cumsum(cells) + (x[:, None] - y) ** 2 / (2 * t)) / (2 * viscosity)
        weights = np.exp(np.maximum(cost.min(1, keepdims=True) - cost, -2 * NEGLIGIBLE))
        return weights @ extended(y) / weights.sum(1)

    def method(x: np.ndarray, t: np.ndarray, level: int) -> np.ndarray:
        nodes = NODES << level
        speed = np.abs(advection * initial(np.linspace(left, right, nodes))).max()
        later = [at_time(x, time - t[0], speed, nodes) for time in t[1:]]
        return np.stack([initial(x)[0], *later], axis=-1)[None]

    return method


def _coefficients(evolution: Evolution) -> tuple[float, float]:
    u, u_x, u_xx = (slope(0, order) for order in range(3))
    rate = sympy.expand(evolution.rates[0])
    advection, viscosity = -rate.coeff(u * u_x), rate.coeff(u_xx)
    rest = sympy.expand(rate + advection * u * u_x - viscosity * u_xx)
    constant = advection.is_number and viscosity.is_number
    if len(evolution.rates) > 1 or rest != 0 or not constant or viscosity <= 0:
        raise InputError("it solves only u_t + a*u*u_x = nu*u_xx, with constant a and nu > 0")
    return float(advection), float(viscosity)


def _check_ends(evolution: Evolution) -> None:
    held: set[float] = set()
    for name, residual, ends in evolution.conditions:
        if evolution.periodic or not ends or not (residual / slope(0, 0)).is_number:
            raise InputError(f"it takes periodic or zero ends, and cannot also meet '{name}'")
        held.update(ends)
    if not evolution.periodic and len(held) < 2:
        raise InputError("it needs periodic ends, or the field held at zero on both")
