"""Boxes, and the tree of cuts that makes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from pinnsweep.local.pattern import ranges

SMALLEST = 1e-9  # a box narrower than this share of the domain has too few digits for its points


@dataclass(frozen=True, eq=False)
class Box:
    """A box in the tree of cuts."""

    low: np.ndarray
    high: np.ndarray
    path: str = ""  # a 0 or a 1 for each cut that led to it

    @cached_property
    def sides(self) -> np.ndarray:
        return self.high - self.low

    @cached_property
    def centre(self) -> np.ndarray:
        return (self.low + self.high) / 2

    @cached_property
    def volume(self) -> float:
        return prod(self.sides.tolist())

    def holds(self, x: np.ndarray) -> bool:
        return bool(((self.low <= x) & (x <= self.high)).all())

    def cut(self, axis: int, position: float) -> tuple["Box", "Box"]:
        low, high = self.low.copy(), self.high.copy()
        low[axis] = high[axis] = position
        return Box(self.low, high, self.path + "0"), Box(low, self.high, self.path + "1")

    def split(self, shares: dict[int, float]) -> list["Box"]:
        """Return the parts, if it is cut at a share of the side along each of some axes."""
        boxes = [self]
        for axis in sorted(shares, key=lambda axis: -self.sides[axis]):
            position = self.low[axis] + shares[axis] * self.sides[axis]
            boxes = [half for box in boxes for half in box.cut(axis, position)]
        return boxes

    def divided(self, counts: Sequence[int] | np.ndarray) -> list["Box"]:
        """Return a grid of equal boxes."""
        axis = int(np.argmax(counts))
        if (whole := counts[axis]) == 1:
            return [self]
        halves = self.cut(axis, self.low[axis] + self.sides[axis] * (whole // 2) / whole)
        return [
            box
            for half, part in zip(halves, (whole // 2, whole - whole // 2), strict=True)
            for box in half.divided([*counts[:axis], part, *counts[axis + 1 :]])
        ]

    def along(self, axis: int, low: float, high: float) -> "Box":
        """Return the same box with other ends along one axis."""
        lows, highs = self.low.copy(), self.high.copy()
        lows[axis], highs[axis] = low, high
        return Box(lows, highs, self.path)

    def to_json(self) -> list[object]:
        return [self.low.tolist(), self.high.tolist(), self.path]

    @classmethod
    def from_json(cls, content: list) -> "Box":
        return cls(np.array(content[0]), np.array(content[1]), content[2])


def sibling_pairs(boxes: Sequence[Box]) -> list[Box]:
    """Return the parent of each pair of these boxes that one cut made."""
    highs = {box.path[:-1]: box.high for box in boxes if box.path.endswith("1")}
    lows = {box.path[:-1]: box.low for box in boxes if box.path.endswith("0")}
    return [Box(low, highs[path], path) for path, low in lows.items() if path in highs]


def neighbours(
    boxes: Sequence[Box], whole: Box, periodic: Sequence[int]
) -> Iterator[tuple[int, int, int]]:
    """Yield an axis and the indices of two boxes that meet across it, the lower box first.

    Both got the face's position from the same cut, so positions can be compared exactly.
    """
    low, high = np.array([box.low for box in boxes]), np.array([box.high for box in boxes])
    for axis in range(low.shape[1]):
        starts = low[:, axis]
        if axis in periodic:
            starts = np.where(starts == whole.low[axis], whole.high[axis], starts)
        order = starts.argsort(kind="stable")
        first = starts[order].searchsorted(high[:, axis])
        last = starts[order].searchsorted(high[:, axis], "right")
        a, b = np.repeat(np.arange(len(low)), last - first), order[ranges(first, last - first)]
        for k in (k for k in range(low.shape[1]) if k != axis):
            overlap = np.minimum(high[a, k], high[b, k]) - np.maximum(low[a, k], low[b, k])
            meets = overlap > 1e-6 * np.minimum(high[a, k] - low[a, k], high[b, k] - low[b, k])
            a, b = a[meets], b[meets]
        yield from zip([axis] * len(a), a.tolist(), b.tolist(), strict=True)
