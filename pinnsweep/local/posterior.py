"""The Gaussian posterior of a fit to readings, in the few directions that matter.

Equations and conditions are held nearly exactly, so the solution is uncertain only where the
constants or the readings move it. Those directions are sampled, as in a randomised range finder
(Halko, Martinsson and Tropp 2011), and the posterior is solved for in their span.
"""

import numpy as np

from pinnsweep.local.factor import Factor

BATCH, MOST_DIRECTIONS = 6, 144  # directions sampled from the readings: at once, and in all
SPENT = 0.05  # the readings determine a direction if its leverage is above this
WIDEST = 1e6  # the standard deviation of an unconstrained direction, over the solution's size


def posterior_modes(
    factor: Factor, metric: np.ndarray, unknowns: int, readings: np.ndarray, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior's modes, and the change that each causes in the `readings` rows.

    A mode is an independent change of x by one standard deviation. Both arrays have a row for each
    mode. A loss of `unit` is one unit of chi-square.
    """
    size, rows, rng = factor.pattern.columns, factor.pattern.rows, np.random.default_rng(0)
    forces = np.eye(unknowns, size, size - unknowns)
    responses = (factor.least_squares(np.zeros(rows), force=force) for force in forces)
    # An unknown on which no row depends has no finite response, and moves alone.
    directions = [x if np.isfinite(x).all() else f for x, f in zip(responses, forces, strict=True)]
    while True:
        for _ in range(BATCH):
            noise = np.zeros(rows)
            noise[readings] = rng.standard_normal(len(readings))
            directions.append(factor.least_squares(noise))
        basis = np.linalg.qr((np.array(directions) * metric).T)[0].T / metric
        images = np.array([factor.times(each) for each in basis]) / np.sqrt(unit)
        turns, stiffness, _ = np.linalg.svd(images, full_matrices=False)
        whitening = turns.T / np.hypot(stiffness, 1 / WIDEST)[:, None]
        influence = whitening @ images[:, readings]
        determined = (np.linalg.svd(influence, compute_uv=False) ** 2 > SPENT).sum()
        if min(determined + BATCH / 2, MOST_DIRECTIONS) <= len(directions) - unknowns:
            return whitening @ basis, influence
