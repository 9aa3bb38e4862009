"""The hidden layer that all subdomains share, and its orthonormal bases."""

from collections.abc import Callable
from functools import cache
from itertools import product
from math import ceil, comb, factorial, pi, sqrt
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.polynomial.legendre import leg2poly, leggauss
from scipy.linalg import lapack, qr
from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import partial
from pinnsweep.formulas.tape import Tape

Orders = tuple[int, ...]  # of a derivative, along each coordinate

ACTIVATIONS: dict[str, Callable[[Expr], Expr]] = {
    "sin": f.sin,
    "tanh": f.tanh,
    "sigmoid": lambda z: (1 + f.tanh(z / 2)) / 2,
    "silu": lambda z: z * (1 + f.tanh(z / 2)) / 2,
    "softplus": lambda z: f.log(1 + f.exp(z)),
    "gelu": lambda z: z * (1 + f.erf(z / sqrt(2))) / 2,
}
# The features are nearly linearly dependent, and this is the size of the last one's independent
# part. A larger value would limit the accuracy, and a smaller one loses digits to cancellation.
LAST_FEATURE = 1e-13
NEGLIGIBLE = 1e-14  # a combination of features that is smaller on a subdomain is rounding noise
TABLE_BYTES = 2**27  # the size of one basis's cache
OVERSAMPLING = 1.85  # points for each feature, at least
CANDIDATES = 6  # for each hidden unit


def width_of(degree: int, inputs: int) -> int:
    """Return how many hidden units approximate as well as polynomials of this degree."""
    return comb(degree + inputs, inputs) - inputs - 1


@cache
def exponents(inputs: int, degree: int) -> np.ndarray:
    """Return the powers of the monomials up to a degree, lowest degree first."""
    powers = (each for each in product(range(degree + 1), repeat=inputs) if sum(each) <= degree)
    return np.array(sorted(powers, key=sum), int)


@cache
def gauss(points: int, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a tensor Gauss rule on [-1, 1] along each input, whose weights sum to 1."""
    nodes, weights = leggauss(points)
    index = np.indices((points,) * inputs).reshape(inputs, points**inputs).T
    return nodes[index], (weights / 2)[index].prod(axis=1)


class Features:
    """The constant 1, the inputs and `width` hidden units, on [-1, 1] along each input.

    The units are the most independent of many random ones, as a pivoted QR ranks them. Their
    frequencies are so low that together they approximate like the polynomials of `degree`.
    """

    def __init__(self, inputs: int, width: int, activation: str, seed: int) -> None:
        self.inputs, self.activation, self.size = inputs, activation, 1 + inputs + width
        self.degree = next(n for n in range(2, width + 3) if width_of(n, inputs) >= width)
        # Gauss points along each input: enough to tell the features apart, and to see a residual.
        self.points = max(self.degree + 1, ceil((OVERSAMPLING * self.size) ** (1 / inputs)))
        self._nodes = np.array([-1, *gauss(self.points, 1)[0][:, 0], 1])
        self._middles = (self._nodes[1:] + self._nodes[:-1]) / 2
        rng, count = np.random.default_rng(seed), CANDIDATES * width
        # A unit of frequency w has a part of degree n whose size is about 2 (w / 4)^n / n!.
        radius = 4 * (LAST_FEATURE * factorial(self.degree) / 2) ** (1 / self.degree)
        if activation == "sin":
            self.phases = pi / 2 * (np.arange(count) % 2)
        else:  # other activations have poles nearby, so their expansions converge more slowly
            radius, self.phases = radius / 4, rng.uniform(-1, 1, count)
        directions = rng.normal(size=(inputs, count))
        lengths = radius * rng.random(count) ** (1 / inputs)
        self.directions = directions * lengths / np.linalg.norm(directions, axis=0)
        x, weights = gauss(self.points, inputs)
        r = _triangle(self.values(x) * np.sqrt(weights)[:, None])
        chosen = qr(r[1 + inputs :, 1 + inputs :], mode="r", pivoting=True)[1][:width]
        self.directions, self.phases = self.directions[:, chosen], self.phases[chosen]
        self._bases: WeakValueDictionary[bytes, Basis] = WeakValueDictionary()
        self.uncut = self.basis(x, weights)

    def basis(self, x: np.ndarray, weights: np.ndarray) -> "Basis":
        """Return the basis of a quadrature rule. Subdomains of one shape share it."""
        weights = (weights / weights.sum()).astype(np.float32).astype(float)
        key = x.tobytes() + weights.tobytes()
        return self._bases.get(key) or self._bases.setdefault(key, Basis(self, x, weights))

    def snapped(self, x: np.ndarray, rounding: np.ndarray) -> np.ndarray:
        """Return the points, moved onto any Gauss node or end that is within rounding of them.

        Subdomains of one shape then have identical points, and share their tables.
        """
        nodes = self._nodes[self._middles.searchsorted(x)]
        return np.where(abs(x - nodes) <= rounding, nodes, x)

    def values(self, x: np.ndarray) -> np.ndarray:
        return self.derivatives(x, ((0,) * self.inputs,))[:, 0]

    def derivatives(self, x: np.ndarray, wanted: tuple[Orders, ...]) -> np.ndarray:
        """Return an array [points, wanted derivatives, features]."""
        z, first = torch.from_numpy(x @ self.directions + self.phases), 1 + self.inputs
        tape, multiples = _slopes(self.activation, tuple(map(sum, wanted)))
        factors = multiples * (self.directions ** np.array(wanted)[..., None]).prod(axis=1)
        table = np.zeros((len(x), len(wanted), first + len(self.phases)))
        # Torch has vectorised sines in double precision, and NumPy does not.
        for position, slope in enumerate(tape({"z": z}, torch)):
            np.multiply(slope.numpy(), factors[position], out=table[:, position, first:])
            if not any(orders := wanted[position]):
                table[:, position, 0], table[:, position, 1:first] = 1, x
            elif sum(orders) == 1:
                table[:, position, 1:first] = orders
        return table


class Basis:
    """Combinations of the features that are orthonormal under a quadrature rule.

    The first is the constant 1. A table is cached if it is asked for with `often`.
    """

    def __init__(self, features: Features, x: np.ndarray, weights: np.ndarray) -> None:
        self.features, values = features, features.values(x)
        scaled = values * np.sqrt(weights / weights.sum())[:, None]
        r = _triangle(np.vstack([scaled, NEGLIGIBLE * np.eye(features.size)]))
        self.combinations = lapack.dtrtri(r * np.sign(r.diagonal())[:, None])[0]
        flat = ((0,) * features.inputs,), x.tobytes()
        self._tables: dict[object, np.ndarray] = {flat: (values @ self.combinations)[:, None]}
        self._bytes = 0

    def table(self, x: np.ndarray, wanted: tuple[Orders, ...], often: bool = True) -> np.ndarray:
        """Return an array [points, wanted derivatives, basis functions], not to be changed."""
        if not often:
            return self._table(x, wanted)
        key = wanted, x.tobytes()
        if key not in self._tables:
            if self._bytes > TABLE_BYTES:
                self._tables, self._bytes = {}, 0
            self._tables[key] = self._table(x, wanted)
            self._bytes += self._tables[key].nbytes
        return self._tables[key]

    def _table(self, x: np.ndarray, wanted: tuple[Orders, ...]) -> np.ndarray:
        raw = self.features.derivatives(x, wanted)
        return (raw.reshape(-1, raw.shape[2]) @ self.combinations).reshape(raw.shape)


def legendre(x: np.ndarray, degree: int) -> np.ndarray:
    """Return products of Legendre polynomials as [`exponents`, points], for x in [-1, 1]."""
    powers = np.empty((x.shape[1], degree + 1, len(x)))
    powers[:, 0], powers[:, 1:] = 1, x.T[:, None]
    each = _legendre_coefficients(degree) @ powers.cumprod(axis=1)
    return each[np.arange(x.shape[1])[:, None], exponents(x.shape[1], degree).T].prod(axis=0)


@cache
def _legendre_coefficients(degree: int) -> np.ndarray:
    rows = (leg2poly(row) for row in np.eye(degree + 1))
    return np.array([np.pad(row, (0, degree + 1 - len(row))) for row in rows])


def _triangle(matrix: np.ndarray) -> np.ndarray:
    """Return the R of the matrix's QR factorisation."""
    rank = min(matrix.shape)
    return np.triu(lapack.dgeqrt(min(rank, 16), matrix)[0][:rank])


@cache
def _slopes(activation: str, orders: tuple[int, ...]) -> tuple[Tape, np.ndarray]:
    """Return a tape of the activation's derivatives, and the number that each is to be times."""
    z = Symbol("z")
    formulas = [ACTIVATIONS[activation](z)]
    for _ in range(max(orders)):
        formulas.append(partial(formulas[-1], z))
    multiples, rests = zip(*(formulas[n].as_coeff_Mul() for n in orders), strict=True)
    return Tape.of(rests), np.array(multiples, float)[:, None]
