"""The corners of a curve in the plane, from the arcs that it is made of."""

from collections.abc import Iterator
from math import atan2, dist, pi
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
    space, unit = frame.space, np.eye(len(frame.names))
    if len(space) != 2:
        return Corners(np.empty((0, len(space))), np.empty(0))
    faces = [Quadric(frame, end, 0.0, unit[k]) for k in space for end in (frame.low, frame.high)]
    low = np.where(unit[space].any(axis=0), frame.low, point)
    box = Rectangle(low.tolist(), frame.high.tolist(), space, frame.slack.tolist())
    arcs = Cutter(frame, [*faces, *edges]).arcs(box, [*faces, *edges])
    # Each ray has an arc's end, its direction there, and whether the region is on its left.
    rays = []
    for arc, label in zip(arcs, box.across(arcs, sides, unit[space].sum(axis=0)), strict=True):
        for end, other in ((arc.start, arc.end), (arc.end, arc.start)) if label else ():
            gx, gy = arc.curve.gradient(*end)
            if not 0 < abs(gx) + abs(gy) < np.inf:
                gx, gy = arc.curve.gradient(*arc.sample(box.widths))
            way = 1 if (other[1] - end[1]) * gx > (other[0] - end[0]) * gy else -1
            rays.append((*end, atan2(way * gx, -way * gy), way * label > 0))
    x = np.reshape(rays, (-1, 4))[:, :2]
    angles = np.zeros(len(x))
    for i, near in enumerate(_neighbours(x / box.slack)):
        *_, direction, opens = rays[i]
        turns = [(rays[k][2] - direction) % (2 * pi) for k in near if rays[k][3] != opens]
        angles[i] = np.nan if not turns else min(turns) if opens else pi
    kept = ~(abs(angles - pi) <= least)
    return Corners(x[kept], angles[kept])


def _neighbours(x: np.ndarray) -> Iterator[list[int]]:
    """Yield for each point those within `REACH`, which are also near it along an oblique line."""
    along, points = x @ (0.8, 0.6), x.tolist()
    order = np.argsort(along)
    ends = np.searchsorted(along[order], [along - REACH, along + REACH]).T.tolist()
    for point, (first, last) in zip(points, ends, strict=True):
        yield [k for k in order[first:last].tolist() if dist(point, points[k]) <= REACH]
