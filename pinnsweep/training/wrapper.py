"""A base class for objectives that modify the loss of another."""

from typing import Any

import numpy as np

from pinnsweep.backends.objective import Objective


class Wrapper(Objective):
    """An objective on the host, which leaves the points and term weights to `inner`."""

    def __init__(self, inner: Objective) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def values(self, w: np.ndarray) -> list[np.ndarray]:
        return self.inner.values(w)

    def loss(self, w: np.ndarray) -> float:
        return self.inner.loss(w)

    def residuals(self, w: np.ndarray) -> np.ndarray:
        return self.inner.residuals(w)

    def weigh(self, *weights: Any, **more: Any) -> None:
        self.inner.weigh(*weights, **more)
