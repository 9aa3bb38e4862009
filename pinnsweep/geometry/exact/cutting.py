"""Divides a box along edges into smooth pieces, each with a Gauss rule.

Two axes are tied if an edge depends on both. An axis that is tied to no other is cut into
intervals, two tied axes are cut by arcs (`plane.py`), and three into slices (`solid.py`). This is
dimension reduction (Saye, 2015), with a change of variable in place of subdivision where a height
function has a square-root singularity.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, product

import numpy as np

from pinnsweep.geometry.exact.arcs import (
    OFF_CENTRE,
    Arc,
    Arcs,
    Level,
    Straight,
    arrange,
    clip,
    placed,
)
from pinnsweep.geometry.exact.gauss import ROUGH, Accuracy, Piece, extrude, gauss, joined, runs
from pinnsweep.geometry.exact.levels import Edge, Outline, Quadric
from pinnsweep.geometry.exact.plane import Across, Label, Rectangle, distinct
from pinnsweep.geometry.exact.solid import critical_points
from pinnsweep.geometry.frame import Frame
from pinnsweep.support.errors import InputError

TOLERANCE = {2: 1e-11, 3: 1e-8}  # of a curved piece's rule, by the number of axes tied together
_AROUND = 1e-6 * np.array(list(product((-1, 0.13, 1.1), (-1.2, 0.07, 1), (-0.9, -0.1, 1.3))))

Leaf = Callable[[np.ndarray, np.ndarray, list[Edge]], list[Piece]]


class TooManyAxes(InputError):
    """Edges tie more coordinates together than exact rules exist for."""


class Cutter:
    """Cuts boxes along a fixed set of edges. A box is flat along an axis where low equals high."""

    def __init__(self, frame: Frame, edges: Sequence[Edge]) -> None:
        self.frame, self.edges = frame, sorted(edges, key=lambda edge: len(edge.axes))
        self.space = np.isin(range(len(frame.names)), frame.space)
        self.arrangement = lru_cache(16)(self._arrangement)

    def volume(self, low: np.ndarray, high: np.ndarray, order: int, label: Label) -> list[Piece]:
        """Return the pieces of the box whose label is not zero."""

        def leaf(low: np.ndarray, high: np.ndarray, edges: list[Edge]) -> list[Piece]:
            def cells(box: Rectangle, arcs: list[Arc], accuracy: Accuracy) -> Iterator[Piece]:
                return box.cells(arcs, label, accuracy)

            return self._tied(low, high, order, edges, cells, label, 0)

        return self._divide(low, high, order, self.edges, leaf, label)

    def surface(self, low: np.ndarray, high: np.ndarray, order: int, sides: Across) -> list[Piece]:
        """Return the parts of the edges, and of the frame's faces, that have a label.

        `sides` labels two points across an edge, and is positive if the second is the outer one.
        A piece on a face of the box counts only if its inner side is in the box.
        """
        free = high > low
        near = [(edge, levels) for edge in self.edges if (levels := edge.levels(low, high))]
        walls: dict[int, list[float]] = {axis: [] for axis in self.frame.space if free[axis]}
        curved = set()
        for level in (level for _, levels in near for level in levels):
            axes = [axis for axis in level.axes if free[axis]]
            if len(axes) == 1 and axes[0] in walls:
                walls[axes[0]] += level.roots(low, axes[0])
            elif self.space[axes].any():
                curved.add(level)
        edges = [edge for edge, _ in near]
        pieces: list[Piece] = []
        for axis, values in walls.items():
            slack, last = self.frame.slack[axis], -np.inf
            for value in sorted([self.frame.low[axis], self.frame.high[axis], *values]):
                if max(low[axis] - slack, last + slack) <= value <= high[axis] + slack:
                    pieces += self._wall(low, high, order, edges, sides, axis, last := value)

        def facets(box: Rectangle, arcs: list[Arc], accuracy: Accuracy) -> Iterator[Piece]:
            own = [arc for arc in arcs if arc.curve.level in curved]
            return box.facets(own, sides, self.space, accuracy)

        def leaf(low: np.ndarray, high: np.ndarray, edges: list[Edge]) -> list[Piece]:
            return self._tied(low, high, order, edges, facets, None, 1)

        return pieces + (self._divide(low, high, order, edges, leaf, None) if curved else [])

    def _wall(
        self,
        low: np.ndarray,
        high: np.ndarray,
        order: int,
        edges: list[Edge],
        sides: Across,
        axis: int,
        value: float,
    ) -> Iterator[Piece]:
        """Yield the labelled pieces of the plane on which this axis has this value."""
        step = 2 * self.frame.slack * (np.arange(len(low)) == axis)
        below, above = (abs(end[axis] - value) > self.frame.slack[axis] for end in (low, high))

        def label(x: np.ndarray) -> np.ndarray:
            labels = sides(x - step, x + step, np.broadcast_to(np.sign(step), x.shape))
            return labels * np.where(labels > 0, below, above)

        low, high = low.copy(), high.copy()
        low[axis] = high[axis] = value
        for piece in self.volume(low, high, order, label):
            piece.normals[:, axis] = np.sign(piece.label)  # type: ignore[call-overload]
            yield piece

    def _divide(
        self,
        low: np.ndarray,
        high: np.ndarray,
        order: int,
        edges: list[Edge],
        leaf: Leaf,
        label: Label | None,
    ) -> list[Piece]:
        """Cut the axes that are tied to no other, and extrude what `leaf` makes of the rest."""
        free = (high > low).tolist()
        near = [(edge, levels) for edge in edges if (levels := edge.levels(low, high))]
        shapes = [[a for a in level.axes if free[a]] for _, levels in near for level in levels]
        tied = {axis for axes in shapes if len(axes) > 1 for axis in axes}
        for edge, _ in near:  # the walls of an outline end at its corners
            if isinstance(edge, Outline) and all(free[axis] for axis in edge.axes):
                tied.update(edge.axes)
        loose = [axis for axis, is_free in enumerate(free) if is_free and axis not in tied]
        edges = [edge for edge, _ in near]
        grid = []
        for axis in loose:
            roots = [root for e in edges if axis in e.axes for root in e.roots(low, axis)]
            grid.append(distinct(low[axis], roots, high[axis], self.frame.slack[axis]))
        samples = [[a + OFF_CENTRE * (b - a) for a, b in pairwise(ends)] for ends in grid]
        points = np.empty((np.prod([len(each) for each in samples], dtype=int), len(low)))
        points[:] = low
        points[:, loose] = list(product(*samples))
        if tied:
            ties = np.isin(range(len(low)), list(tied))
            cells = [leaf(point, np.where(ties, high, point), edges) for point in points]
        else:
            labels = label(points).tolist() if label else [0] * len(points)
            zeros, one = np.zeros((1, len(low))), np.ones(1)
            cells = [[Piece(low[None].copy(), zeros, one, own)] if own else [] for own in labels]
        for piece in (piece for cell in cells for piece in cell) if len(cells) > 1 else ():
            piece.x[:, loose] = 0
        for axis, ends in reversed(list(zip(loose, grid, strict=True))):
            size = len(ends) - 1
            rows = (cells[i : i + size] for i in range(0, len(cells), size))
            cells = [_stacked(row, axis, ends, order) for row in rows]
        return cells[0]

    def _tied(
        self,
        low: np.ndarray,
        high: np.ndarray,
        order: int,
        edges: list[Edge],
        rule: Callable[[Rectangle, list[Arc], Accuracy], Iterator[Piece]],
        label: Label | None,
        flat: int,
    ) -> list[Piece]:
        """Return the pieces of a box whose free axes are tied. `flat` is their codimension."""
        axes, slack = np.flatnonzero(high > low).tolist(), self.frame.slack
        if len(axes) not in TOLERANCE:
            names = ", ".join(self.frame.names[axis] for axis in axes)
            raise TooManyAxes(f"the region and its tests tie {names} together, and the limit is 3.")
        widths = (high - low)[axes]
        noise = 0.1 * (slack[axes] / widths).max() * np.sort(widths)[flat:].prod()
        rough = any(isinstance(edge, Level) and edge.rough for edge in edges)
        accuracy = Accuracy(low, high, order, ROUGH if rough else TOLERANCE[len(axes)], noise)
        if len(axes) == 2:
            box = Rectangle(low, high, axes, slack)
            return list(rule(box, self.arcs(box, edges), accuracy))
        levels = list(dict.fromkeys(level for edge in edges for level in edge.levels(low, high)))
        height = self._height(edges, levels, low, high, axes)
        plane = [axis for axis in axes if axis != height]
        inner = Accuracy(
            low, high, order, ROUGH if rough else TOLERANCE[3] / 10, noise / (high - low)[height]
        )

        def section(at: float) -> tuple[Rectangle, list[Arc]]:
            point = low.copy()
            point[height] = at
            box = Rectangle(point, high, plane, slack)
            return box, self.arcs(box, edges)

        def slices(along: np.ndarray, weights: np.ndarray) -> list[Piece]:
            return joined(
                piece._replace(weights=piece.weights * weight)
                for at, weight in zip(along, weights, strict=True)
                for piece in rule(*section(at), inner)
            )

        x, turns = critical_points(
            [each for each in levels if not each.rough], low, high, [*plane, height]
        )
        margin = 1e-9 * (high - low) + slack
        events = x[((low - margin <= x) & (x <= high + margin)).all(axis=1)]
        if label and len(events):  # drop those on hidden parts of edges
            around = events[:, None].repeat(len(_AROUND), axis=1)
            around[..., axes] += _AROUND * np.maximum(widths, 1e7 * slack[axes])
            labels = label(around.reshape(-1, len(low))).reshape(len(events), -1)
            events = events[(labels != labels[:, :1]).any(axis=1)]
        flats = [level for level in levels if not set(plane) & set(level.axes)]
        heights = [*events[:, height], *(z for level in flats for z in level.roots(low, height))]
        heights += [z for level in levels for z in level.survey(low, high)[1][:, height]]
        ends = distinct(low[height], heights, high[height], margin[height])
        singular = x[turns, height].tolist()
        pieces = []
        for start, end in pairwise(ends):
            box, arcs = section(start + OFF_CENTRE * (end - start))
            if not box.parts(arcs, label):
                pieces += slices(*gauss(start, end, order))
            else:
                pieces += accuracy.fit(slices, start, end, singular)
        return joined(pieces) if flat else pieces

    def _height(
        self,
        edges: list[Edge],
        levels: list[Level],
        low: np.ndarray,
        high: np.ndarray,
        axes: list[int],
    ) -> int:
        """Return the axis to slice along: the most parallel to the surfaces, and in no outline."""
        outlined = {axis for edge in edges if isinstance(edge, Outline) for axis in edge.axes}
        slopes = np.nan_to_num([level.survey(low, high)[0] * (high - low) for level in levels])
        steepness = (slopes / (slopes.sum(axis=1, keepdims=True) + 1e-300)).sum(axis=0)
        return min(axes, key=lambda axis: (axis in outlined, steepness[axis]))

    def arcs(self, box: Rectangle, edges: Sequence[Edge]) -> list[Arc]:
        """Return the arcs in a rectangle, split where they meet.

        If they are the same in all parallel planes, that is done once for the whole frame.
        """
        axes = tuple(box.axes)
        if all({*e.axes} <= {*axes} or not {*e.axes} & {*axes} for e in self.edges):
            return self.arrangement(axes).within(box.low, box.high, box.slack)
        return self._arranged(box, edges)

    def _arrangement(self, axes: tuple[int, ...]) -> Arcs:
        whole = Rectangle(self.frame.low, self.frame.high, list(axes), self.frame.slack)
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


def _stacked(cells: list[list[Piece]], axis: int, ends: list[float], order: int) -> list[Piece]:
    """Extrude each interval's pieces along the axis, merging equal ones in adjacent intervals."""
    if len(cells) == 1:
        return [extrude(piece, axis, ends[0], ends[1], order) for piece in cells[0]]
    keyed = [{(piece.label, piece.x.tobytes()): piece for piece in cell} for cell in cells]
    pieces = {key: piece for cell in keyed for key, piece in cell.items()}
    return [extrude(pieces[key], axis, start, end, order) for key, start, end in runs(ends, keyed)]
