"""Fewer points for a quadrature rule, with the same integrals of polynomials.

A box that a curved wall cuts may get a hundred times the points of an uncut one, and each becomes
a row. So points are sampled by their leverage, which keeps the norms of polynomials, and their
weights are tilted by the exponential of a polynomial until all integrals are as they were.
"""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.linalg import blas, lapack

from pinnsweep.geometry.quadrature import Quadrature
from pinnsweep.local.features import exponents

POINTS = 3.5  # points kept for each polynomial
EXACT = 1e-11  # the error allowed in an integral, as a share of the rule's total weight
NEWTON_STEPS = 12


def thinned(rule: Quadrature, degree: int) -> Quadrature:
    """Return a rule on some of these points that is as exact up to a degree, or the rule itself."""
    if len(rule.x) <= 2 * degree:  # a Gauss rule of this degree has fewer
        return rule
    spans = np.array([column.max() - column.min() for column in rule.x.T])
    powers = exponents(int(np.count_nonzero(spans)), degree)
    if len(rule.x) < 2 * POINTS * len(powers) / (1 + rule.normals.any()):
        return rule
    unit = 2 * (rule.x - rule.x.min(axis=0))[:, spans > 0] / spans[spans > 0] - 1
    shares, values = rule.weights / rule.weights.sum(), np.ones((len(powers), len(unit)))
    for column, each in zip(unit.T, powers.T, strict=True):
        values *= legvander(column, degree).T[each]
    scaled = values * np.sqrt(shares)
    gram = scaled @ scaled.T
    factor, pivots, rank, _ = lapack.dpstrf(gram, tol=1e-13 * gram.diagonal().max())
    basis = blas.dtrsm(1.0, factor[:rank, :rank], values[pivots[:rank] - 1].T, side=1).T
    integrals, leverage = basis @ shares, shares * (basis**2).sum(axis=0)
    count = POINTS * len(basis)
    while 1.5 * count < len(unit):
        expected = count * leverage / leverage.sum()
        rows = np.flatnonzero(
            np.diff(np.floor(np.cumsum(np.minimum(expected, 1)) + 0.5), prepend=0)
        )
        found = _tilted(basis[:, rows], shares[rows] / np.minimum(expected[rows], 1), integrals)
        if found is not None:
            return Quadrature(rule.x[rows], rule.normals[rows], found * rule.weights.sum())
        count *= 1.7
    return rule


def _tilted(basis: np.ndarray, weights: np.ndarray, integrals: np.ndarray) -> np.ndarray | None:
    """Return the nearest positive weights that give these integrals, if Newton finds them."""
    for _ in range(NEWTON_STEPS):
        if np.linalg.norm(missed := integrals - basis @ weights) < EXACT:
            return weights
        scaled = basis * np.sqrt(weights)
        gram = scaled @ scaled.T
        gram.flat[:: len(gram) + 1] += 1e-14
        _, step, failed = lapack.dposv(gram.T, missed, overwrite_a=True)
        if failed:
            break
        tilt = step @ basis
        weights = weights * np.exp(tilt / max(abs(tilt).max() / 2, 1))
    return None
