"""Tests the misfit of a column of readings for correlation, and models what it finds.

The noise is white, plus a part whose correlation falls exponentially along each coordinate. That
model is fitted by restricted maximum likelihood (Patterson and Thompson 1971), which allows for
the slow patterns that the solution has absorbed. Readings are pooled in cells, so the cost hardly
grows with their number.
"""

import numpy as np

from pinnsweep.training.uncertainty.hyperparameters import most_probable, sampled

MOST_CELLS, FEWEST_CELLS = 256, 8  # FEWEST_CELLS is counted after those that the fit has absorbed
SIGNIFICANT = 9.0  # the fall in -2 log likelihood that rejects white noise: three deviations
RATIOS = (1e-3, 1e3)  # of the correlated part's variance to the white part's
LENGTHS = (1e-3, 3.0)  # of the correlation, over the extent of the readings
NEGLIGIBLE = 0.1  # deviations; a smaller effect adds under 1% to any variance
ALONG = 0.5  # a coordinate is reported if neighbouring cells along it are this correlated


class Misfit:
    """The `residuals` of readings at `points`, each over its standard deviation.

    `influence` is [modes, readings], and its Gram matrix is the fit's hat matrix.
    """

    def __init__(self, points: np.ndarray, residuals: np.ndarray, influence: np.ndarray) -> None:
        self._axes = np.flatnonzero(np.ptp(points, axis=0))
        points = points[:, self._axes] / np.ptp(points[:, self._axes], axis=0)
        self._cells = _cells(points)
        self._roots = np.sqrt(np.bincount(self._cells))
        centres = self._pooled(points) / self._roots[:, None]
        self._distances = abs(centres[:, None] - centres)
        self._sums = self._pooled(residuals[:, None])
        self._scatter = max(float(residuals @ residuals - np.square(self._sums).sum()), 0)
        self._influence = self._pooled(influence.T)
        leverages, patterns = np.linalg.eigh(self._influence @ self._influence.T)
        self._absorbed = patterns[:, leverages > 0.5]
        self._freedom = len(residuals) - self._absorbed.shape[1]
        self._bounds = np.log([RATIOS, *[LENGTHS] * len(self._axes)])

    def drift(self) -> tuple[list[int], np.ndarray] | None:
        """Return the axes of the correlation and its effect, or None if the noise is white.

        Each column of the effect is an independent change in the modes, of one standard deviation.
        """
        spare = len(self._roots) - self._absorbed.shape[1]
        if spare < FEWEST_CELLS or not (self._scatter or self._sums.any()):
            return None
        ones = np.ones(len(self._axes))
        starts = (np.log([a, *length * ones]) for a in (0.1, 10) for length in (0.01, 0.1, 1))
        best = most_probable(self._cost, starts, self._bounds)
        if self._fit(np.zeros((len(self._roots),) * 2))[0] - self._cost(best) < SIGNIFICANT:
            return None
        parts = [self._covariance(each) for each in sampled(self._cost, best, self._bounds)]
        variances, patterns = np.linalg.eigh(sum(self._fit(c)[1] * c for c in parts) / len(parts))
        moves = self._influence.T @ (patterns * np.sqrt(variances.clip(0)))
        directions, sizes, _ = np.linalg.svd(moves, full_matrices=False)
        effect = (directions * sizes)[:, sizes > NEGLIGIBLE]
        apart = np.where(self._distances > LENGTHS[0], self._distances, 1)
        gaps = np.median(apart.min(axis=0), axis=0)  # between neighbouring cells, along each axis
        nearness = np.exp(-gaps / np.exp(best[1:]))
        return self._axes[nearness >= min(ALONG, nearness.max())].tolist(), effect

    def _pooled(self, rows: np.ndarray) -> np.ndarray:
        """Return each cell's sum of rows over the root of their number, which keeps noise white."""
        sums = np.zeros((len(self._roots), rows.shape[1]))
        np.add.at(sums, self._cells, rows)
        return sums / self._roots[:, None]

    def _covariance(self, hyper: np.ndarray) -> np.ndarray:
        """Return the correlated part's covariance between the cells, over the white variance."""
        correlations = np.exp(hyper[0] - self._distances @ np.exp(-hyper[1:]))
        return np.outer(self._roots, self._roots) * correlations

    def _cost(self, hyper: np.ndarray) -> float:
        return self._fit(self._covariance(hyper))[0]

    def _fit(self, correlated: np.ndarray) -> tuple[float, float]:
        """Return -2 log of the restricted likelihood, and the white variance that is best."""
        from scipy.linalg import solve_triangular

        root = np.linalg.cholesky(np.eye(len(correlated)) + correlated)
        whitened = solve_triangular(root, np.hstack([self._absorbed, self._sums]), lower=True)
        *pivots, misfit = np.diag(np.linalg.qr(whitened, mode="r")) ** 2
        variance = (misfit + self._scatter) / self._freedom
        volume = 2 * np.log(np.diag(root)).sum() + np.log(pivots).sum()
        return float(self._freedom * np.log(variance) + volume), float(variance)


def _cells(points: np.ndarray) -> np.ndarray:
    """Return each point's cell. A coordinate with few distinct values gets a cell for each."""
    if len(distinct := np.unique(points, axis=0)) <= MOST_CELLS:
        return np.unique(points, axis=0, return_inverse=True)[1].ravel()
    axes = sorted(range(points.shape[1]), key=lambda axis: len(np.unique(distinct[:, axis])))
    cells, room = np.zeros(len(points), int), float(MOST_CELLS)
    for done, axis in enumerate(axes):
        values, ranks = np.unique(points[:, axis], return_inverse=True)
        bins = min(len(values), int(room ** (1 / (len(axes) - done)) + 1e-9))
        cells, room = cells * bins + ranks * bins // len(values), room / bins
    return np.unique(cells, return_inverse=True)[1]
