"""The ranges of the coordinates, and what each coordinate is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnsweep.formulas.tape import Points
from pinnsweep.support.errors import InputError

# A point counts as on a surface within this share of a width, or of an inequality's usual margin.
ROUNDING = 1e-9
TYPED = 1e-6  # the same for numbers that were typed to a few digits
SLACK = 1e-12  # of the largest coordinate along an axis: edges this close together are one


@dataclass(frozen=True, eq=False)
class Frame:
    names: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    periodic: tuple[int, ...] = ()
    parameters: tuple[int, ...] = ()  # the last axes, which have no boundary

    @property
    def centre(self) -> np.ndarray:
        return (self.low + self.high) / 2

    @property
    def half(self) -> np.ndarray:
        return (self.high - self.low) / 2

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        return {x: (float(self.low[i]), float(self.high[i])) for i, x in enumerate(self.names)}

    @property
    def time(self) -> int | None:
        return self.names.index("t") if "t" in self.names else None

    @property
    def space(self) -> list[int]:
        """Return the axes that are neither time nor a parameter."""
        return [i for i in range(len(self.names)) if i not in (self.time, *self.parameters)]

    @cached_property
    def walls(self) -> list[int]:
        """Return the axes whose ends are boundaries."""
        return [axis for axis in self.space if axis not in self.periodic]

    @cached_property
    def slack(self) -> np.ndarray:
        return SLACK * np.maximum(abs(self.low), abs(self.high))

    def space_axes(self, names: Sequence[str]) -> list[int]:
        """Return the axes of these coordinates, which must be those of space."""
        space = {self.names[axis]: axis for axis in self.space}
        for name in names:
            if name not in space:
                raise InputError(
                    f"'{name}' is not a coordinate of space. Choose from: {', '.join(space)}."
                )
        return [space[name] for name in names]

    def points(self, x: np.ndarray) -> Points:
        """Return named columns from an array with the coordinates along its last axis."""
        return {name: x[..., axis] for axis, name in enumerate(self.names)}

    def array(self, points: Points) -> np.ndarray:
        return np.stack([points[name] for name in self.names], axis=-1)

    def spell(self, points: Points, row: int) -> str:
        return ", ".join(f"{name} = {points[name][row]:.6g}" for name in self.names)


def bisect(
    holds: Callable[[np.ndarray], np.ndarray], yes: np.ndarray, no: np.ndarray, steps: int = 60
) -> tuple[np.ndarray, np.ndarray]:
    """Find by bisection where a test changes, between rows where it holds and where it fails."""
    for _ in range(steps):
        middle = (yes + no) / 2
        passed = holds(middle)[:, None]
        yes, no = np.where(passed, middle, yes), np.where(passed, no, middle)
    return yes, no


def snapped(corners: np.ndarray, low: np.ndarray, high: np.ndarray, slack: float) -> np.ndarray:
    """Move the corners that are within `slack` widths of a face of the box onto it."""
    for face in (low, high):
        corners = np.where(abs(corners - face) <= slack * (high - low), face, corners)
    return corners
