"""Chooses the prior of unknown functions by the marginal likelihood (MacKay 1992).

The problem is linearised at the present weights, and the network is integrated out. That leaves a
linear model in the unknowns, whose marginal likelihood has a closed form.
"""

from contextlib import suppress

import numpy as np
from numpy.linalg import LinAlgError

from pinnsweep.optimizers.base import State
from pinnsweep.problem.readings import Readings
from pinnsweep.settings.schema import Stage
from pinnsweep.training.hook import Hook, Position
from pinnsweep.training.uncertainty.hyperparameters import most_probable, sampled
from pinnsweep.training.uncertainty.laplace import NO_PRIOR, WIDEST, Laplace
from pinnsweep.training.uncertainty.prior import Prior

FIRST_UPDATE = 8  # steps
MOST_WEIGHTS = 5000  # a larger network's Jacobian is too slow, so its prior is never refitted


class Evidence:
    """The marginal likelihood at `w`. Noise that is not stated takes its most probable size."""

    def __init__(self, prior: Prior, laplace: Laplace, w: np.ndarray, readings: Readings) -> None:
        self._prior, tail = prior, prior.layout.unknowns
        is_flat = np.isinf(prior.variances(prior.hyper))
        # Unknowns without a prior are measured from `w`.
        self._present = np.where(is_flat, 0, w[-tail:])
        slopes, residuals = (part[:-tail] for part in laplace.reduced(prior.residuals(w)))
        basis, self._slopes = np.linalg.qr(slopes)
        self._target = self._slopes @ self._present - basis.T @ residuals
        is_data = np.repeat(readings.is_data, prior.counts)
        self._beyond = float(np.square(residuals - basis @ (basis.T @ residuals))[is_data].sum())
        self._freedom = 0.0  # degrees of freedom, if the noise is estimated from the misfit
        if readings.names and not readings.is_stated.any():
            spent = laplace.network_leverage(np.flatnonzero(is_data)) + is_flat.sum()
            self._freedom = max(is_data.sum() - spent, 1)

    def best(self) -> np.ndarray:
        """Return the most probable hyperparameters."""
        low, high = self._prior.bounds.T
        is_size = low == low[0]
        grid = (
            np.where(is_size, size, low + share * (high - low))
            for size in (-4, -2, 0, 2)
            for share in (0.1, 0.5, 0.9)
        )
        return most_probable(self._cost, [self._prior.hyper, *grid], self._prior.bounds)

    def spread(self, hyper: np.ndarray) -> np.ndarray:
        """Return a square root of the unknowns' covariance under these hyperparameters."""
        return self._posterior(hyper)[1]

    def averaged_spread(self, start: np.ndarray) -> np.ndarray:
        """Return a square root of the unknowns' second moment about `w`, averaged over priors."""
        columns = []
        for hyper in (samples := sampled(self._cost, start, self._prior.bounds)):
            mean, spread, noise = self._posterior(hyper)
            columns += [spread.T, (mean - self._present)[None] / noise]
        return _triangle(np.vstack(columns) / np.sqrt(len(samples))).T

    def _factor(self, hyper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the prior's standard deviations, and the QR factor R of the whitened model."""
        deviations = np.sqrt(self._prior.variances(hyper)).clip(max=WIDEST)
        model = np.column_stack([self._slopes * deviations, self._target])
        rows = np.vstack([model, np.eye(len(deviations), len(deviations) + 1)])
        return deviations, _triangle(rows)

    def _cost(self, hyper: np.ndarray) -> float:
        *pivots, misfit = np.diag(self._factor(hyper)[1]) ** 2
        fit = self._freedom * np.log(misfit + self._beyond) if self._freedom else misfit
        return float(fit + np.log(pivots).sum())

    def _posterior(self, hyper: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the unknowns' mean, a root of their covariance, and a factor for the noise."""
        deviations, root = self._factor(hyper)
        spread = deviations[:, None] * np.linalg.inv(root[:-1, :-1])
        squares = root[-1, -1] ** 2 + self._beyond
        noise = float(np.sqrt(squares / self._freedom)) if self._freedom else 1.0
        return spread @ root[:-1, -1], spread, noise


def _triangle(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def fit_prior(prior: Prior, w: np.ndarray, readings: Readings) -> None:
    """Give the prior its most probable hyperparameters, under the objective's present weights."""
    if len(w) <= MOST_WEIGHTS and 0 < prior.unit < np.inf:
        with suppress(LinAlgError):
            laplace = Laplace(prior, w, prior.unit, NO_PRIOR)
            prior.hyper = Evidence(prior, laplace, w, readings).best()


class PriorUpdate(Hook):
    """Refits the prior each time the steps have doubled, in runs without penalty continuation."""

    changes_loss = True

    def __init__(self, prior: Prior, readings: Readings) -> None:
        super().__init__()
        self.prior, self.readings = prior, readings

    def wait(self, at: Position, stage: Stage) -> int:
        return at.done and max(FIRST_UPDATE, 1 << (at.done - 1).bit_length()) - at.done

    def act(self, at: Position, w: np.ndarray) -> None:
        prior, losses = self.prior, self.prior.term_losses(w)
        if self.readings.names:
            prior.unit = self.readings.weights(losses, 1.0)[1]
        else:  # the residuals themselves are the only noise
            prior.unit = float(prior.term_weights @ losses) / sum(prior.counts)
        if at.step:
            fit_prior(prior, w, self.readings)
        self.state = {"prior": prior.state}

    def restore(self, state: State) -> None:
        self.state, self.prior.state = state, state.get("prior", self.prior.state)
