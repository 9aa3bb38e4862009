"""The corners of a curve in the plane, from the arcs that it is made of."""

from math import atan2, pi
from typing import NamedTuple

import numpy as np

from pinnsweep.geometry.exact.cutter import Cutter
from pinnsweep.geometry.exact.levels import Edge, Quadric
from pinnsweep.geometry.exact.plane import Across, Rectangle
from pinnsweep.geometry.frame import Frame

REACH = 1e3  # times the frame's slack: ends this close together are one corner


class Corners(NamedTuple):
    x: np.ndarray  # [corners, 2], over the axes of space
    angles: np.ndarray  # inside the region, in radians: over pi at a re-entrant corner


def find_kinks(
    frame: Frame, edges: list[Edge], point: np.ndarray, sides: Across, least: float
) -> Corners:
    """Return the points where the labelled arcs turn by over `least` radians, or end."""
    from scipy.spatial import KDTree  # its import would slow the start of every worker

    space, unit = frame.space, np.eye(len(frame.names))
    if len(space) != 2:
        return Corners(np.empty((0, len(space))), np.empty(0))
    faces = [Quadric(frame, end, 0.0, unit[k]) for k in space for end in (frame.low, frame.high)]
    low = np.where(unit[space].any(axis=0), frame.low, point)
    box = Rectangle(low, frame.high, space, frame.slack)
    arcs = Cutter(frame, [*faces, *edges]).arcs(box, [*faces, *edges])
    # Each ray has an arc's end, its direction there, and whether the region is on its left.
    rays = []
    for arc, label in zip(arcs, box.across(arcs, sides, unit[space].sum(axis=0)), strict=True):
        for end, other in ((arc.start, arc.end), (arc.end, arc.start)) if label else ():
            gx, gy = arc.curve.gradient(*end)
            if not 0 < abs(gx) + abs(gy) < np.inf:
                gx, gy = arc.curve.gradient(*arc.sample(box.widths))
            way = 1 if np.subtract(other, end) @ (-gy, gx) > 0 else -1
            rays.append((*end, atan2(way * gx, -way * gy), way * label > 0))
    table = np.reshape(rays, (-1, 4))
    x, directions, opens = table[:, :2], table[:, 2], table[:, 3] > 0
    angles = np.zeros(len(x))
    for i, near in enumerate(KDTree(x / box.slack).query_ball_point(x / box.slack, REACH)):
        turns = [(directions[k] - directions[i]) % (2 * pi) for k in near if opens[k] != opens[i]]
        angles[i] = np.nan if not turns else min(turns) if opens[i] else pi
    kept = ~(abs(angles - pi) <= least)
    return Corners(x[kept], angles[kept])
