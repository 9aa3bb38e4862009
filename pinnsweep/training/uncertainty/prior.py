"""The smoothness prior of unknown functions, as further rows of a least-squares objective."""

from functools import cached_property

import numpy as np

from pinnsweep.backends.objective import Objective
from pinnsweep.problem.model import Model
from pinnsweep.training.wrapper import Wrapper

FIRST_LENGTH, LONGEST = 0.5, 4.0  # half-widths of an argument
SIZES = (1e-4, 1e4)  # the least and the greatest, over the function's automatic size
PROBES = 256  # points at which a change in a function is measured
LEAST_VARIANCE = 1e-12  # of a coefficient; stiffer rows would swamp the others' precision


class Prior(Wrapper):
    """Adds `unit * sum(c^2 / variance)` over the coefficients. Its terms' losses stay as they are.

    `unit` is the loss of one unit of chi-square. `hyper` has the logarithms of each function's
    size and correlation lengths.
    """

    def __init__(self, inner: Objective, model: Model) -> None:
        super().__init__(inner)
        self.series, self._constants = list(model.series.values()), len(model.unknowns)
        rows = []
        for each in self.series:
            rows += [(1.0, *SIZES), *[(FIRST_LENGTH, each.shortest, LONGEST)] * len(each.arguments)]
        self.hyper, self.bounds, self.unit = np.log(rows)[:, 0], np.log(rows)[:, 1:], 0.0
        self._ends = np.cumsum([1 + len(each.arguments) for each in self.series])[:-1]

    @property
    def step(self) -> int:
        return self.inner.step

    @step.setter
    def step(self, step: int) -> None:
        self.inner.step = step

    @property
    def state(self) -> np.ndarray:
        return np.append(self.hyper, self.unit)

    @state.setter
    def state(self, state: np.ndarray) -> None:
        self.hyper, self.unit = state[:-1], float(state[-1])

    def variances(self, hyper: np.ndarray) -> np.ndarray:
        """Return the variance of each entry of the weights' tail. A constant's is infinite."""
        pairs = zip(self.series, np.split(np.exp(hyper), self._ends), strict=True)
        parts = [series.variances(own[0], own[1:]) for series, own in pairs]
        return np.concatenate([np.full(self._constants, np.inf), *parts]).clip(LEAST_VARIANCE)

    def sizes(self, changes: np.ndarray) -> np.ndarray:
        """Return each unknown's root sum of squares over these columns of changes in the tail.

        That of a function is the root mean square over its arguments' ranges.
        """
        counts = np.cumsum([self._constants, *(each.count for each in self.series)])
        constants, *parts = np.split(changes, counts[:-1])
        functions = (np.linalg.norm(b @ part) for b, part in zip(self._bases, parts, strict=True))
        return np.array([*np.linalg.norm(constants, axis=1), *functions])

    @cached_property
    def _bases(self) -> list[np.ndarray]:
        rng, bases = np.random.default_rng(0), []
        for each in self.series:
            points = {
                x.name: x.centre + x.half * rng.uniform(-1, 1, PROBES) for x in each.arguments
            }
            bases.append(each.basis_at(points) / np.sqrt(PROBES))
        return bases

    def penalty(self, w: np.ndarray) -> float:
        return float(np.square(self._slopes() * w[self.layout.weights :]).sum())

    def loss(self, w: np.ndarray) -> float:
        return self.inner.loss(w) + self.penalty(w)

    def loss_and_gradient(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = self.inner.loss_and_gradient(w)
        gradient[self.layout.weights :] += 2 * self._slopes() ** 2 * w[self.layout.weights :]
        return loss + self.penalty(w), gradient

    def residuals(self, w: np.ndarray) -> np.ndarray:
        own = self._slopes() * w[self.layout.weights :]
        return np.concatenate([self.inner.residuals(w), own], dtype=self.dtype)

    def jacobian(self, w: np.ndarray) -> np.ndarray:
        inner, tail = self.inner.jacobian(w), self.layout.unknowns
        whole = np.zeros((len(inner) + tail, len(w)), self.dtype, order="F")
        whole[:-tail], whole[-tail:, -tail:] = inner, np.diag(self._slopes())
        self.inner.recycle(inner)
        return whole

    def _slopes(self) -> np.ndarray:
        return np.sqrt(self.unit / self.variances(self.hyper))
