"""The Laplace approximation of a least-squares fit, with precision J^T J + prior (MacKay 1992)."""

import numpy as np
import torch
from numpy.linalg import LinAlgError

from pinnsweep.backends.objective import Objective

# The precision of the prior on each weight. In a plain fit only the prior constrains the network
# between the data. With equations it should have no influence.
FIT_PRIOR, WEAK_PRIOR = 1.0, 1e-4
# With an unknown function the prior must be far weaker. The network would otherwise resist the fine
# detail of a solution, and so make the function look smoother and better known than it is.
NO_PRIOR = 1e-12
FLOOR = 1e-15  # of the trace: a smaller prior is lost in the rounding of J^T J
NEGLIGIBLE = 1e-3  # a prior that adds less than this share to the unknowns' precision is negligible
WIDEST = 1e6  # the relative standard deviation of an unknown that nothing constrains
MOST_MODES, MISSED, RANDOM_MODES = 128, 1e-3, 16


class Laplace:
    """The posterior of the weight vector at `w`. A loss of `unit` is one unit of chi-square.

    The unknowns have no prior. Their precision is the Schur complement that remains after
    eliminating the network's weights.
    """

    def __init__(self, objective: Objective, w: np.ndarray, unit: float, prior: float) -> None:
        self._unit = unit
        self._jacobian = np.asarray(objective.jacobian(w), float) / np.sqrt(unit)
        if not np.isfinite(self._jacobian).all():
            raise LinAlgError("the Jacobian is not finite")
        network, unknowns = np.hsplit(self._jacobian, [objective.layout.weights])
        if not self._by_cholesky(network, unknowns, prior):
            self._by_qr(network, unknowns, prior)

    @property
    def covariance(self) -> np.ndarray:
        """Return the covariance of the unknowns, of which `spread` is a root."""
        return self.spread @ self.spread.T

    @property
    def deviations(self) -> np.ndarray:
        return np.linalg.norm(self.spread, axis=1)

    def influence(self, rows: np.ndarray) -> np.ndarray:
        """Return how far unit noise in each of these residuals moves each whitened variable.

        Its squares sum to the effective number of parameters that the residuals determine.
        """
        return self._whitened(self._jacobian[rows])

    def network_leverage(self, rows: np.ndarray) -> float:
        """Return the effective number of the network's parameters that the residuals determine."""
        network = self._jacobian[rows, : len(self._root)]
        return float(np.square(self._solve(network.T, transposed=True)).sum())

    def reduced(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the unknowns' columns of J and the residuals, less what the network can fit."""
        network, unknowns = np.hsplit(self._jacobian, [len(self._root)])
        residuals = residuals[:, None] / np.sqrt(self._unit)
        fit = self._solve(self._solve(network.T @ residuals, transposed=True))
        return unknowns + network @ self._response, (residuals - network @ fit).ravel()

    def moves(self, standard: np.ndarray) -> np.ndarray:
        """Return a row of changes in the weights for each column of whitened variables."""
        own, tail = np.vsplit(standard, [len(self._root)])
        tail = self.spread @ tail
        return np.vstack([self._solve(own) + self._response @ tail, tail]).T

    def modes(self, gradients: np.ndarray) -> np.ndarray:
        """Return rows d of changes in the weights, such that a value's variance is sum (g . d)^2.

        There is one row for each unknown. The next rows hold nearly all the remaining variance of
        the values with these `gradients`. A few random rows stand for the rest, so that the sum is
        unbiased for any other gradient g too.
        """
        whitened = self._whitened(gradients)
        whitened = (whitened / np.linalg.norm(whitened, axis=0).clip(1e-300))[: len(self._root)]
        shares, vectors = np.linalg.eigh(whitened.T @ whitened)
        needed = int((np.cumsum(shares) > MISSED * len(shares)).sum())
        leading = np.linalg.qr(whitened @ vectors[:, ::-1][:, : min(needed, MOST_MODES)])[0]
        rest = np.random.default_rng(0).standard_normal((len(whitened), RANDOM_MODES))
        rest = (rest - leading @ (leading.T @ rest)) / np.sqrt(RANDOM_MODES)
        network = self._solve(np.hstack([leading, rest]))
        still = np.zeros((len(self.spread), network.shape[1]))
        return np.block([[self._response @ self.spread, network], [self.spread, still]]).T

    def _by_cholesky(self, network: np.ndarray, unknowns: np.ndarray, prior: float) -> bool:
        """Factorise by Cholesky, and return whether the extra ridge that it needs is negligible."""
        gram = network.T @ network
        ridge = max(prior, FLOOR * float(gram.trace()))
        gram[np.diag_indices(len(gram))] += ridge
        try:
            self._root = np.linalg.cholesky(gram).T
        except LinAlgError:
            return False
        self._respond(network, unknowns, self._solve(network.T @ unknowns, transposed=True))
        effect = ridge * np.square(self._response @ self.spread).sum()
        return ridge == prior or (bool(unknowns.size) and effect < NEGLIGIBLE)

    def _by_qr(self, network: np.ndarray, unknowns: np.ndarray, prior: float) -> None:
        size = network.shape[1]
        stacked = np.vstack(
            [self._jacobian, np.sqrt(prior) * np.eye(size, self._jacobian.shape[1])]
        )
        self._root, projected = np.hsplit(np.linalg.qr(stacked, mode="r")[:size], [size])
        self._root = self._root.copy()
        self._respond(network, unknowns, projected)

    def _respond(self, network: np.ndarray, unknowns: np.ndarray, projected: np.ndarray) -> None:
        """Compute the network's response to each unknown, and a square root of their covariance."""
        self._response = -self._solve(projected)
        left = np.vstack([unknowns + network @ self._response, np.eye(unknowns.shape[1]) / WIDEST])
        self.spread = np.linalg.inv(np.linalg.qr(left, mode="r"))

    def _whitened(self, gradients: np.ndarray) -> np.ndarray:
        """Return, as columns, the gradients with respect to the whitened variables."""
        network, unknowns = np.hsplit(gradients, [len(self._root)])
        tail = (unknowns + network @ self._response) @ self.spread
        return np.vstack([self._solve(network.T, transposed=True), tail.T])

    def _solve(self, right: np.ndarray, transposed: bool = False) -> np.ndarray:
        root = torch.from_numpy(self._root.T if transposed else self._root)
        found = torch.linalg.solve_triangular(root, torch.from_numpy(right), upper=not transposed)
        return found.numpy()
