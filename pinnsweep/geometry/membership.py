"""Which points lie in a stored run's domain. Needs no SymPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import Tape
from pinnsweep.geometry.frame import TYPED, Frame
from pinnsweep.geometry.shapes.base import Shape
from pinnsweep.geometry.shapes.polygon import Polygon, Polygons


@dataclass(frozen=True)
class StoredRegion:
    """What a stored run keeps of the region. A run of format 1 has nothing, and is its box."""

    margins: Tape | None = None  # none is negative inside
    polygons: Sequence[Any] = ()  # the fields of each `Polygon`

    @classmethod
    def of(cls, shapes: Sequence[Shape]) -> StoredRegion:
        margins = [shape.margin for shape in shapes if shape.margin is not None]
        polygons = (each for s in shapes if isinstance(s, Polygons) for each in s.polygons)
        return cls(Tape.of(margins) if margins else None, tuple(polygons))

    def contains(
        self, x: np.ndarray, names: Sequence[str], bounds: Sequence[tuple[float, float]]
    ) -> np.ndarray:
        """Return whether each row is in the box and the region, or on an edge to a few digits."""
        low, high = np.array(bounds).T
        slack = TYPED * (high - low)
        inside = ((x >= low - slack) & (x <= high + slack)).all(axis=1)
        if self.polygons:
            frame = Frame(tuple(names), low, high)
            named = {str(i): Polygon(*polygon) for i, polygon in enumerate(self.polygons)}
            inside &= Polygons(frame, named).keeps(frame.points(x), TYPED)
        if self.margins is not None:
            held = np.zeros((len(self.margins.results), len(x)), bool)
            for nudge in (0, *np.diag(slack), *np.diag(-slack)):
                rows = np.flatnonzero(inside & ~held.all(axis=0))
                values = self.margins(dict(zip(names, (x[rows] + nudge).T, strict=True)))
                for row, margin in zip(held, values, strict=True):
                    row[rows] |= margin >= 0
            inside &= held.all(axis=0)
        return inside
