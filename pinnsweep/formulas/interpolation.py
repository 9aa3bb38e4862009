"""A known function, given by a table. It needs no SymPy, so a stored run can evaluate it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import comb
from typing import Any

import numpy as np

DEGREES = {"cubic": 3, "linear": 1, "nearest": 0}
RADIAL = 3000  # scattered points, at most, that one radial basis fit takes
STEP = 1e-4  # of the table's width, for the central differences of scattered points


@dataclass(frozen=True, eq=False)
class Interpolant:
    """Values at distinct points, which are sorted by their first coordinate, then by the next."""

    points: np.ndarray  # [rows, coordinates]
    values: np.ndarray
    method: str

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Interpolant:
        return cls(np.array(content["points"]), np.array(content["values"]), content["method"])

    @property
    def content(self) -> bytes:
        return self.points.tobytes() + self.values.tobytes()

    @cached_property
    def grid(self) -> list[np.ndarray] | None:
        """Return the axes, if the points lie on a line or fill a grid."""
        axes = [np.unique(column) for column in self.points.T]
        return axes if np.prod([float(len(axis)) for axis in axes]) == len(self.values) else None

    def allows(self, orders: Sequence[int]) -> bool:
        """Return whether this derivative exists, with nothing lost at the joints of the pieces."""
        most = min(DEGREES[self.method], 2)
        if self.grid:
            return max(orders) <= most
        return sum(orders) <= (most if len(self.values) <= RADIAL else min(most, 1))

    def __call__(self, orders: Sequence[int], *coordinates: Any) -> np.ndarray:
        """Return the function, differentiated `orders[i]` times by coordinate i."""
        x = np.stack(np.broadcast_arrays(*coordinates), axis=-1).astype(float)
        rows = x.reshape(-1, len(orders))
        if self.grid:
            return self._spline(rows, nu=np.array(orders)).reshape(x.shape[:-1])
        slope = _differences(self._scattered, self.unit(rows), tuple(orders))
        return slope.reshape(x.shape[:-1]) / np.prod(np.ptp(self.points, axis=0) ** orders)

    def unit(self, x: np.ndarray) -> np.ndarray:
        """Return the points in units of the table's extent, so that no coordinate's unit counts."""
        return (x - self.points.min(axis=0)) / np.ptp(self.points, axis=0)

    @cached_property
    def _spline(self) -> Any:
        """Return the tensor-product spline, with not-a-knot ends, found one axis at a time."""
        from scipy.interpolate import NdBSpline, make_interp_spline

        axes = self.grid or []
        coefficients = self.values.reshape([len(axis) for axis in axes])
        knots, degrees = [], [min(DEGREES[self.method], len(axis) - 1) for axis in axes]
        for position, (axis, degree) in enumerate(zip(axes, degrees, strict=True)):
            if degree:
                spline = make_interp_spline(axis, coefficients, degree, axis=position)
                coefficients = np.moveaxis(spline.c, 0, position)
            knots.append(
                spline.t if degree else np.r_[axis[0], axis[:-1] + np.diff(axis) / 2, axis[-1]]
            )
        return NdBSpline(tuple(knots), coefficients, tuple(degrees))

    @cached_property
    def _scattered(self) -> Callable[[np.ndarray], np.ndarray]:
        from scipy import interpolate

        x, values = self.unit(self.points), self.values
        rows, dimensions = x.shape
        if self.method == "nearest":
            return interpolate.NearestNDInterpolator(x, values)
        if self.method == "cubic" and rows <= RADIAL:
            degree = 3 if rows >= 5 * comb(dimensions + 3, 3) else 1
            return interpolate.RBFInterpolator(x, values, kernel="cubic", degree=degree)
        # Distant corners, on the plane that fits best, continue the function past its hull.
        corners = np.array(list(product((-10.0, 11.0), repeat=dimensions)))
        plane = np.linalg.lstsq(np.c_[x, np.ones(rows)], values)[0]
        x, values = np.r_[x, corners], np.r_[values, corners @ plane[:-1] + plane[-1]]
        if self.method == "cubic":
            return interpolate.CloughTocher2DInterpolator(x, values)
        return interpolate.LinearNDInterpolator(x, values)


def _differences(
    function: Callable[[np.ndarray], np.ndarray], x: np.ndarray, orders: tuple[int, ...]
) -> np.ndarray:
    """Return a derivative by central differences, as SciPy gives none for scattered points."""
    if not any(orders):
        return function(x)
    along = np.arange(len(orders)) == np.flatnonzero(orders)[0]
    lower = tuple(np.subtract(orders, along))
    ahead, behind = (_differences(function, x + step * along, lower) for step in (STEP, -STEP))
    return (ahead - behind) / (2 * STEP)
