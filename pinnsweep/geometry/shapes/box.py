"""The box itself. Its boundary is the faces across the axes of space that are not periodic."""

from collections.abc import Iterator

import numpy as np

from pinnsweep.geometry.exact.levels import Edge
from pinnsweep.geometry.frame import Frame
from pinnsweep.geometry.patches import Patches
from pinnsweep.geometry.shapes.base import Shape


class BoxShape(Shape):
    names = ("box",)

    def __init__(self, frame: Frame) -> None:
        self.frame, self.axes = frame, frame.walls

    def contains(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(((self.frame.low <= x) & (x <= self.frame.high))[..., self.axes].all(-1))

    @property
    def edges(self) -> list[Edge]:
        return []  # every box is cut along the faces of the frame

    def patches(self, name: str) -> Iterator[Patches]:
        frame = self.frame
        for axis in self.axes:
            for side, end in ((-1, frame.low), (1, frame.high)):
                low, high = frame.low.copy(), frame.high.copy()
                low[axis] = high[axis] = end[axis]
                yield Patches.box(low, high, side * np.eye(len(low))[axis])
