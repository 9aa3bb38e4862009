"""Periodic systems by Fourier series in space and ETDRK4 (Cox and Matthews 2002) in time.

The part of the rates that is linear with constant coefficients is integrated exactly. It may
couple the fields, as it does the two parts of a wave function, so each wavenumber has a matrix.
"""

import numpy as np
import scipy.linalg

from pinnsweep.scoring.references.evolution import Evolution, Method, T, X, numeric
from pinnsweep.support.errors import InputError

POINTS, SUBSTEPS = 256, 2  # at level 0; substeps lie between two times that are asked for
OVERSAMPLING = 64  # of the initial values: a kink, as where the ends join, would alias without it


def etdrk4(evolution: Evolution) -> Method:
    if not evolution.periodic:
        raise InputError("it needs a `periodic in` condition")
    if evolution.conditions:
        raise InputError(f"its ends are periodic, and cannot meet '{evolution.conditions[0][0]}'")
    left, right = evolution.interval
    linear, rest = _split(evolution)
    slopes = [symbol for symbol in evolution.slopes if any(part.has(symbol) for part in rest)]
    fields, orders = np.array([evolution.slopes[s] for s in slopes], int).reshape(-1, 2).T
    nonlinear = numeric(rest, [X, T, *slopes])
    initial = numeric(evolution.initial, [X])

    def method(x: np.ndarray, t: np.ndarray, level: int) -> np.ndarray:
        points, substeps = POINTS << level, SUBSTEPS << level
        grid = np.linspace(left, right, points, endpoint=False)
        ik = 2j * np.pi / (right - left) * np.arange(points // 2)
        factors = ik ** orders[:, None]

        def forcing(modes: np.ndarray, time: float) -> np.ndarray:
            values = np.fft.irfft(modes[fields] * factors, points, norm="forward")
            return np.fft.rfft(nonlinear(grid, time, *values), norm="forward")[:, :-1]

        h = (t[1] - t[0]) / substeps
        operator = np.einsum("ijo,ko->kij", linear, ik[:, None] ** np.arange(linear.shape[2]))
        whole, phi1, phi2, phi3 = _phi_functions(h * operator)
        half, half_phi1, _, _ = _phi_functions(h / 2 * operator)
        kick = h / 2 * half_phi1
        first = h * (phi1 - 3 * phi2 + 4 * phi3)
        middle = 2 * h * (phi2 - 2 * phi3)
        last = h * (4 * phi3 - phi2)

        def step(v: np.ndarray, time: float) -> np.ndarray:
            drifted, f_v = _times(half, v), forcing(v, time)
            a = drifted + _times(kick, f_v)
            f_a = forcing(a, time + h / 2)
            f_b = forcing(drifted + _times(kick, f_a), time + h / 2)
            f_c = forcing(_times(half, a) + _times(kick, 2 * f_b - f_v), time + h)
            forced = _times(first, f_v) + _times(middle, f_a + f_b) + _times(last, f_c)
            return _times(whole, v) + forced

        # Each mode but the constant one stands for its complex conjugate too.
        waves = np.exp(ik[:, None] * (x - left)) * np.where(ik == 0, 1, 2)[:, None]
        fine = np.linspace(left, right, OVERSAMPLING * points, endpoint=False)
        modes = np.fft.rfft(initial(fine), norm="forward")[:, : len(ik)]
        values = [initial(x)]
        for time in t[:-1]:
            for substep in range(substeps):
                modes = step(modes, time + substep * h)
            values.append((modes @ waves).real)
        return np.stack(values, axis=-1)

    return method


def _split(evolution: Evolution) -> tuple[np.ndarray, list]:
    """Return the constant coefficients as [rate, field, order], and the rest of each rate."""
    count = len(evolution.rates)
    linear = np.zeros((count, count, 1 + max(order for _, order in evolution.slopes.values())))
    rest = []
    for row, rate in zip(linear, evolution.rates, strict=True):
        rate = rate.expand(power_exp=False, power_base=False, log=False)
        for symbol, index in evolution.slopes.items():
            coefficient = rate.coeff(symbol).as_independent(X, T, *evolution.slopes, as_Add=True)[0]
            row[index] = float(coefficient)
            rate -= (coefficient * symbol).expand()
        rest.append(rate)
    return linear, rest


def _phi_functions(matrices: np.ndarray) -> np.ndarray:
    """Return exp and phi 1 to 3 of each matrix, as [function, row, column, wavenumber].

    They are a row of blocks of one larger exponential, which avoids their cancellation near zero.
    That row is put last, because SciPy takes many times longer over a triangular matrix.
    """
    count, size, _ = matrices.shape
    augmented = np.tile(np.eye(4 * size, k=size, dtype=complex), (count, 1, 1))
    augmented[:, :size, :size] = matrices
    exponential = scipy.linalg.expm(np.roll(augmented, -size, (1, 2)))
    blocks = np.roll(exponential[:, -size:], size, 2).reshape(count, size, 4, size)
    return np.ascontiguousarray(blocks.transpose(2, 1, 3, 0))


def _times(matrices: np.ndarray, modes: np.ndarray) -> np.ndarray:
    return (matrices * modes).sum(axis=1)
