"""The corners of a plane domain, from the arcs of its shapes."""

from collections.abc import Callable
from math import atan2, pi
from typing import NamedTuple

import numpy as np

from pinnsweep.geometry.cutting import Cutter
from pinnsweep.geometry.levels import Edge, Frame, Quadric
from pinnsweep.geometry.plane import Rectangle

STRAIGHT = 1e-6  # radians by which a boundary may turn without having a corner


class Corners(NamedTuple):
    x: np.ndarray  # [corners, 2], over the axes of space
    angles: np.ndarray  # inside the region, in radians: over pi at a re-entrant corner


def find_corners(
    frame: Frame, edges: list[Edge], space: list[int], inside: Callable[[np.ndarray], np.ndarray]
) -> Corners:
    """Return the kinks of the boundary. A shape that moves is taken at the middle of its range."""
    if len(space) != 2:
        return Corners(np.empty((0, len(space))), np.empty(0))
    unit = np.eye(len(frame.names))
    edges = [*(Quadric(frame, end, 0.0, unit[k]) for k in space for end in frame[1:3]), *edges]
    low = np.where(unit[space].any(axis=0), frame.low, (frame.low + frame.high) / 2)
    box = Rectangle(low, frame.high, space, frame.slack)
    arcs = Cutter(frame, edges, space).arcs(box, edges)
    rays = []  # from each end along its arc, and whether the region is to the left of that
    for arc, behind, ahead in zip(arcs, *inside(np.stack(box.sides(arcs))), strict=True):
        for end, other in ((arc.start, arc.end), (arc.end, arc.start)) if behind != ahead else ():
            chord = np.subtract(other, end)
            gx, gy = arc.curve.gradient(*end)
            if not 0 < abs(gx) + abs(gy) < np.inf:
                gx, gy = arc.curve.gradient(*arc.sample(box.widths))
            way = 1 if chord @ (-gy, gx) > 0 else -1
            rays.append((*end, atan2(way * gx, -way * gy), (way > 0) == behind))
    table = np.reshape(rays, (-1, 4))
    x, angles, reach = [], [], 1e3 * np.array(box.slack)
    closing = table[table[:, 3] == 0]
    for ray in table[table[:, 3] == 1]:
        turns = (closing[(abs(closing[:, :2] - ray[:2]) <= reach).all(axis=1), 2] - ray[2]) % (
            2 * pi
        )
        if len(turns) and abs(turns.min() - pi) > STRAIGHT:
            x.append(ray[:2])
            angles.append(turns.min())
    return Corners(np.reshape(x, (-1, 2)), np.array(angles))
