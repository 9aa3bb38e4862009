"""An even grid over a solution's domain, and a warning for points outside the domain."""

from typing import NamedTuple

import numpy as np

from pinnsweep.problem.readout import Readout
from pinnsweep.support.errors import InputError

MOST_POINTS = 10**7
# The corners of a cell in VTK's order, by the number of coordinates.
_SQUARE = ((0, 0), (1, 0), (1, 1), (0, 1))
_CORNERS = {1: ((0,), (1,)), 2: _SQUARE, 3: tuple((*xy, z) for z in (0, 1) for xy in _SQUARE)}


def outside_warning(points: np.ndarray, readout: Readout) -> str:
    """Return a warning if any point is outside the region or a parameter's range, else nothing."""
    outside = int((~readout.inside(points)).sum())
    where = "lie outside the domain, where the network was not trained"
    return f"{outside} of {len(points)} points {where}." if outside else ""


class Grid(NamedTuple):
    points: np.ndarray  # those in the region, with the last coordinate running fastest
    kept: np.ndarray  # in the grid's shape: whether each point is in the region

    @classmethod
    def over(cls, readout: Readout, side: int) -> "Grid":
        """Return `side` points along each coordinate, from end to end."""
        dimensions = len(readout.coordinates)
        if side < 2:
            raise InputError(f"--grid {side} has too few points for two ends. Give 2 or more.")
        if side**dimensions > MOST_POINTS:
            raise InputError(
                f"--grid {side} in {dimensions} coordinates passes the limit of {MOST_POINTS:,} "
                "points. Give a smaller number, or a table of points."
            )
        axes = np.meshgrid(*(np.linspace(*ends, side) for ends in readout.bounds), indexing="ij")
        points = np.stack([axis.ravel() for axis in axes], axis=1)
        if not (kept := readout.inside(points)).any():
            raise InputError(f"No point of --grid {side} lies in the region. Give a larger number.")
        return cls(points[kept], kept.reshape(axes[0].shape))

    def cells(self) -> np.ndarray | None:
        """Return the corners of each cell that lies in the region, or None past 3 coordinates."""
        if self.kept.ndim not in _CORNERS:
            return None
        rows = np.where(self.kept, np.cumsum(self.kept).reshape(self.kept.shape) - 1, -1)
        views = (tuple(slice(i, len(rows) - 1 + i) for i in at) for at in _CORNERS[rows.ndim])
        corners = np.stack([rows[view].ravel() for view in views], axis=1)
        return corners[(corners >= 0).all(axis=1)]
