"""What every shape tells the rest of `geometry/`. Needs no SymPy."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import Points
from pinnsweep.geometry.exact.levels import Edge
from pinnsweep.geometry.frame import Frame
from pinnsweep.geometry.patches import Patches


class Shape:
    """A set of points. The region is what all shapes contain, and its corners follow from `edges`.

    Arrays of points have the coordinates along their last axis.
    """

    frame: Frame
    names: tuple[str, ...]  # of the pieces of its boundary, as typed after `on`
    axes: list[int]  # that it depends on
    covered: Sequence[int] = ()  # axes for which its patches include the faces of the box

    @property
    def margin(self) -> Any:
        """Return a formula that is negative outside, for a stored run. Polygons have none."""
        return None

    @property
    def bodies(self) -> dict[str, Any]:
        """Return the test for each named part of its inside."""
        return {}

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Return whether points are inside, with no allowance for rounding."""
        raise NotImplementedError

    def keeps(self, points: Points) -> np.ndarray:
        """Return whether points are inside, or on the boundary but for rounding."""
        raise NotImplementedError

    @property
    def edges(self) -> Sequence[Edge]:
        """Return smooth surfaces that include its boundary."""
        raise NotImplementedError

    def patches(self, name: str) -> Iterator[Patches]:
        """Yield what a named piece, or all as `boundary`, draws its points from."""
        raise NotImplementedError

    def parts(self, name: str, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        """Return whether the named piece runs between points inside and their close neighbours."""
        return ~self.contains(outer)

    def is_idle(self, name: str) -> bool:
        """Return whether the entry of this name cuts nothing off the box."""
        return False

    def turns(self, axis: int, points: Points) -> bool:
        """Return whether its normal changes along the axis, at any of the points that are on it."""
        return False

    def describe(self) -> Iterator[tuple[str, str, str]]:
        """Yield rows for `describe`: a kind, a name, and what to know of it."""
        yield from ()
