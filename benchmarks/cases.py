"""What the contestants train: three problems restated for any array library, and the cases."""

from collections.abc import Callable
from dataclasses import dataclass
from math import pi
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Array = Any  # of NumPy, torch or JAX
LEARNING_RATE = 1e-3
REPEATS = 3  # short timings are taken this often, and the least counts


@dataclass(frozen=True)
class Equation:
    """A problem of conf/pde/ as typed, without scales. Its conditions all give values of u.

    `operator(u, slopes, curvature) = source(*coordinates)` holds inside, where `slopes` has the
    first derivatives, and `curvature` is the sum of the second ones along the `curved` axes.
    """

    bounds: tuple[tuple[float, float], ...]
    curved: tuple[int, ...]
    operator: Callable[[Array, list[Array], Array], Array]
    source: Callable[..., np.ndarray]
    edge: Callable[..., np.ndarray] = lambda x, *_: 0 * x

    @property
    def middle(self) -> np.ndarray:
        return np.mean(self.bounds, axis=1)

    @property
    def stretch(self) -> np.ndarray:
        """Networks see (point - middle) * stretch, which spans [-1, 1]."""
        return 2 / np.ptp(self.bounds, axis=1)


EQUATIONS = {
    "poisson": Equation(
        bounds=((0, 1),),
        curved=(0,),
        operator=lambda u, slopes, curvature: -curvature / (4 * pi) ** 2,
        source=lambda x: np.sin(4 * pi * x),
    ),
    "helmholtz": Equation(
        bounds=((-1, 1), (-1, 1)),
        curved=(0, 1),
        operator=lambda u, slopes, curvature: curvature + u,
        source=lambda x, y: (1 - 17 * pi**2) * np.sin(pi * x) * np.sin(4 * pi * y),
    ),
    "burgers": Equation(
        bounds=((-1, 1), (0, 0.99)),
        curved=(0,),
        operator=lambda u, slopes, curvature: slopes[1] + u * slopes[0] - 0.01 / pi * curvature,
        source=lambda x, t: 0 * x,
        edge=lambda x, t: -np.sin(pi * x),
    ),
}


@dataclass(frozen=True)
class Case:
    """Full-batch training on fixed points."""

    depth: int
    width: int
    net: str = "mlp"
    pde: str = "poisson"
    points: int = 128
    boundary_points: int | None = None  # for each condition
    steps: int = 5000
    dtype: str = "float32"
    optimizer: str = "adam"

    @property
    def equation(self) -> Equation:
        return EQUATIONS[self.pde]

    @property
    def layers(self) -> list[tuple[int, int]]:
        """Each linear layer's inputs and outputs, in the order that they are created."""
        first, square = (len(self.equation.bounds), self.width), (self.width, self.width)
        firsts, squares = {"mlp": (1, self.depth - 1), "modified": (3, self.depth)}[self.net]
        return [first] * firsts + [square] * squares + [(self.width, 1)]

    @property
    def overrides(self) -> list[str]:
        """The same case for the pinnsweep command, but for `steps`."""
        keys = {k: v for k, v in vars(self).items() if v is not None and k != "steps"}
        return [*(f"{key}={value}" for key, value in keys.items()), "++pde.scaling=none"]

    def operations(self, edge_points: int) -> int:
        """The floating-point operations that one step's matrix products cannot do without.

        An inner point carries its value, a slope for each axis and one curvature. Each product is
        done forwards, backwards and for the weights' gradient, except that a first layer sees
        only values and passes nothing back.
        """
        inputs = len(self.equation.bounds)
        points, columns = self.points + edge_points, self.points * (inputs + 2) + edge_points
        return sum(n * m * (4 * points if n == inputs else 6 * columns) for n, m in self.layers)


SHAPES = {
    "1x640": Case(1, 640),
    "2x45": Case(2, 45),
    "3x32": Case(3, 32),
    "6x20": Case(6, 20),
    "12x14": Case(12, 14),
    "modified": Case(3, 26, net="modified"),
}
CASES = {
    **SHAPES,
    "helmholtz": Case(5, 50, pde="helmholtz", boundary_points=128, steps=1000),
    "burgers": Case(8, 20, pde="burgers", points=10_000, boundary_points=100, steps=100),
    "4x256": Case(4, 256, points=4096, steps=10),
    "float64": Case(3, 32, dtype="float64"),
}
LM = {"dtype": "float64", "optimizer": "lm"}
LM_CASES = {
    "3x32_lm": Case(3, 32, **LM),
    "burgers_lm": Case(4, 20, pde="burgers", points=3744, boundary_points=128, steps=30, **LM),
}


class Start(NamedTuple):
    """What every contestant begins with. Points are in the problem's own units."""

    parameters: np.ndarray  # each layer's [outputs, inputs] matrix, flattened, and then its bias
    inside: np.ndarray
    edges: np.ndarray
    condition: np.ndarray  # for each edge point, the number of its condition
    test: np.ndarray
    reference: np.ndarray  # u at the test points

    @classmethod
    def load(cls, file: Path) -> "Start":
        with np.load(file) as arrays:
            return cls(**arrays)

    @property
    def shares(self) -> np.ndarray:
        """Each edge point's weight in the loss, which sums the conditions' mean squares."""
        return 1 / np.bincount(self.condition)[self.condition]

    def error(self, u: np.ndarray) -> float:
        return float(np.linalg.norm(u.ravel() - self.reference) / np.linalg.norm(self.reference))


class Timing(NamedTuple):
    seconds: float  # of the steps alone
    error: float
    compilation: float = 0.0
    note: str = ""
