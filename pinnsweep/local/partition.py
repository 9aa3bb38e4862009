"""Boxes, and the tree of cuts that makes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

SMALLEST = 1e-9  # a box narrower than this share of the domain has too few digits for its points


@dataclass(frozen=True, eq=False)
class Box:
    """A box in the tree of cuts. The boxes that one refinement makes of a box are a family.

    `toward` has -1 or 1 for each axis on which the box is the low or the high part of its family.
    """

    low: np.ndarray
    high: np.ndarray
    path: str = ""  # a 0 or a 1 for each cut that led to it
    family: str = ""  # the path of the box that it was refined from
    toward: dict[int, int] = field(default_factory=dict)
    graded: bool = False  # whether it was cut off to close in on a singularity

    @cached_property
    def sides(self) -> np.ndarray:
        return self.high - self.low

    def cut(self, axis: int, position: float) -> tuple["Box", "Box"]:
        low, high = self.low.copy(), self.high.copy()
        low[axis] = high[axis] = position
        return (
            replace(self, high=high, path=self.path + "0", toward=self.toward | {axis: -1}),
            replace(self, low=low, path=self.path + "1", toward=self.toward | {axis: 1}),
        )

    def split(self, shares: dict[int, float], graded: bool = False) -> list["Box"]:
        """Return a family of boxes, cut at a share of the side along each of some axes."""
        boxes = [Box(self.low, self.high, self.path, self.path, {}, graded)]
        for axis in sorted(shares, key=lambda axis: -self.sides[axis]):
            position = self.low[axis] + shares[axis] * self.sides[axis]
            boxes = [half for box in boxes for half in box.cut(axis, position)]
        return boxes

    def divided(self, counts: Sequence[int] | np.ndarray) -> list["Box"]:
        """Return a grid of equal boxes."""
        axis = int(np.argmax(counts))
        if (whole := counts[axis]) == 1:
            return [replace(self, toward={})]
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
        return replace(self, low=lows, high=highs)

    def to_json(self) -> list[object]:
        ends = self.low.tolist(), self.high.tolist()
        return [*ends, self.path, self.family, list(self.toward.items()), self.graded]

    @classmethod
    def from_json(cls, content: list) -> "Box":
        low, high, path, family, toward, graded = content
        return cls(np.array(low), np.array(high), path, family, dict(toward), graded)


def sibling_pairs(boxes: Sequence[Box]) -> list[Box]:
    """Return the parent of each pair of these boxes that one cut made."""
    highs = {box.path[:-1]: box.high for box in boxes if box.path.endswith("1")}
    lows = {box.path[:-1]: box.low for box in boxes if box.path.endswith("0")}
    return [Box(low, highs[path], path, path) for path, low in lows.items() if path in highs]


def neighbours(
    boxes: Sequence[Box], whole: Box, periodic: Sequence[int]
) -> Iterator[tuple[int, int, int]]:
    """Yield an axis and the indices of two boxes that meet across it, the lower box first.

    Both got the face's position from the same cut, so positions can be compared exactly.
    """
    low, high = np.array([box.low for box in boxes]), np.array([box.high for box in boxes])
    for axis in range(low.shape[1]):
        others = np.arange(low.shape[1]) != axis
        starts = low[:, axis]
        if axis in periodic:
            starts = np.where(starts == whole.low[axis], whole.high[axis], starts)
        planes: dict[float, tuple[list[int], list[int]]] = {}
        for side, k in product((0, 1), range(len(boxes))):
            planes.setdefault((high[:, axis], starts)[side][k], ([], []))[side].append(k)
        for below, above in planes.values():
            if below and above:
                a, b = np.ix_(below, above)
                overlap = np.minimum(high[a], high[b]) - np.maximum(low[a], low[b])
                least = 1e-6 * np.minimum(high[a] - low[a], high[b] - low[b])
                for i, j in np.argwhere((overlap > least)[..., others].all(axis=2)).tolist():
                    yield axis, below[i], above[j]
