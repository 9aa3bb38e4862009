"""A fixed set of edges: which of them reach a box, and the arcs in which they meet a plane."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pinnsweep.geometry.exact.arcs import Arc, Arcs, Level, Straight, Vector, arrange, clip, placed
from pinnsweep.geometry.exact.levels import Edge, Quadric
from pinnsweep.geometry.exact.plane import Rectangle
from pinnsweep.geometry.frame import Frame


class Cutter:
    def __init__(self, frame: Frame, edges: Sequence[Edge]) -> None:
        self.frame, self.edges = frame, sorted(edges, key=lambda edge: len(edge.axes))
        self.space = np.array([axis in frame.space for axis in range(len(frame.names))])
        self.slack: list[float] = frame.slack.tolist()
        self.is_sampled = any(isinstance(edge, Level) and edge.sampled for edge in edges)
        self.arrangement = lru_cache(16)(self._arrangement)

    def is_clear(self, low: Vector, high: Vector) -> bool:
        """Return whether it is certain that no edge reaches the box."""
        return not (self.is_sampled or any(edge.levels(low, high) for edge in self.edges))

    def arcs(self, box: Rectangle, edges: Sequence[Edge]) -> list[Arc]:
        """Return the arcs in a rectangle, split where they meet.

        If they are the same in all parallel planes, that is done once for the whole frame.
        """
        axes = tuple(box.axes)
        if all({*e.axes} <= {*axes} or not {*e.axes} & {*axes} for e in self.edges):
            return self.arrangement(axes).within(box.low, box.high, box.slack)
        return self._arranged(box, edges)

    def _arrangement(self, axes: tuple[int, ...]) -> Arcs:
        whole = Rectangle(self.frame.low.tolist(), self.frame.high.tolist(), axes, self.slack)
        return Arcs(self._arranged(whole, self.edges))

    def _arranged(self, box: Rectangle, edges: Sequence[Edge]) -> list[Arc]:
        families = []
        for edge in edges:
            own = [k for k, axis in enumerate(box.axes) if axis in edge.axes]
            arcs = edge.arcs(box.point, box.axes) if len(own) == 2 else []
            if len(own) == 1:
                (k,) = own
                for root in edge.roots(box.point, box.axes[k]):
                    ends = [placed(k, root, end[1 - k]) for end in (box.low, box.high)]
                    level = edge if isinstance(edge, Level) else self._plane(box.axes[k], root)
                    arcs = [*arcs, Arc(ends[0], ends[1], Straight(level, *ends))]
            clipped = (clip(arc, box.low, box.high, box.slack) for arc in arcs)
            families.append([arc for arc in clipped if arc])
        return arrange(families, box.slack)

    def _plane(self, axis: int, value: float) -> Quadric:
        unit = np.eye(len(self.space))[axis]
        return Quadric(self.frame, value * unit, 0.0, unit)


@lru_cache(64)
def cutter_of(frame: Frame, edges: tuple[Edge, ...]) -> Cutter:
    """Return one cutter for all the places that have these edges, so they share its arcs."""
    return Cutter(frame, edges)
