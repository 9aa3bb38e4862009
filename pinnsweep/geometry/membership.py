"""Which points lie in a stored run's domain. Needs no SymPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import Tape
from pinnsweep.geometry.frame import TYPED, Frame
from pinnsweep.geometry.shapes.polygon import Polygon, Polygons


def in_domain(
    x: np.ndarray,
    names: Sequence[str],
    bounds: Sequence[tuple[float, float]],
    margins: Tape | None,
    polygons: Sequence[Any],
) -> np.ndarray:
    """Return whether each row is in the box and the region, or on an edge to a few digits."""
    low, high = np.array(bounds).T
    slack = TYPED * (high - low)
    inside = ((x >= low - slack) & (x <= high + slack)).all(axis=1)
    if polygons:
        frame = Frame(tuple(names), low, high)
        named = {str(i): Polygon(*polygon) for i, polygon in enumerate(polygons)}
        inside &= Polygons(frame, named).keeps(frame.points(x), TYPED)
    if margins is not None:
        held = np.zeros((len(margins.results), len(x)), bool)
        for nudge in (0, *np.diag(slack), *np.diag(-slack)):
            rows = np.flatnonzero(inside & ~held.all(axis=0))
            values = margins(dict(zip(names, (x[rows] + nudge).T, strict=True)))
            for row, margin in zip(held, values, strict=True):
                row[rows] |= margin >= 0
        inside &= held.all(axis=0)
    return inside
