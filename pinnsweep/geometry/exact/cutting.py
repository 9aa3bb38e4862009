"""Divides a box along edges into smooth pieces, each with a Gauss rule.

Two axes are tied if an edge depends on both. An axis that is tied to no other is cut into
intervals, two tied axes are cut by arcs (`plane.py`), and three into slices (`solid.py`). This is
dimension reduction (Saye, 2015), with a change of variable in place of subdivision where a height
function has a square-root singularity.

Finding the edges and labelling the parts cost more than the rules do. So a large box is divided
once, and the rules for a box inside it are made by clipping.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from functools import cache
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np

from pinnsweep.geometry.exact.arcs import OFF_CENTRE, Arc, Arcs, Level, clip
from pinnsweep.geometry.exact.cutter import Cutter
from pinnsweep.geometry.exact.gauss import (
    ROUGH,
    Accuracy,
    Piece,
    Span,
    block,
    extrude,
    gauss,
    joined,
    runs,
)
from pinnsweep.geometry.exact.levels import Outline
from pinnsweep.geometry.exact.plane import UNKNOWN, Across, Corner, Label, Rectangle, distinct
from pinnsweep.geometry.exact.solid import critical_points
from pinnsweep.support.errors import InputError

TOLERANCE = {2: 1e-11, 3: 1e-8}  # of a curved piece's rule, by the number of axes tied together
_AROUND = 1e-6 * np.array(list(product((-1, 0.13, 1.1), (-1.2, 0.07, 1), (-0.9, -0.1, 1.3))))

Cell = tuple[int, ...]  # the number of an interval along each loose axis
Marked = list[tuple[Arc, Any]]  # the arcs that matter, with their labels


class TooManyAxes(InputError):
    """Edges tie more coordinates together than exact rules exist for."""


class Division:
    """A box as the edges divide it. A free axis that is tied to no other is loose.

    It gives the rules of any box inside it. Where it cannot be reused, it divides that box anew.
    """

    codimension: int  # of the pieces

    def __init__(self, cutter: Cutter, low: Corner, high: Corner) -> None:
        self.cutter = cutter
        self._divide(low, high)

    def _divide(self, low: Corner, high: Corner) -> None:
        self.low, self.high = low, high
        self.free = [axis for axis in range(len(low)) if high[axis] > low[axis]]
        near = {edge: levels for edge in self.cutter.edges if (levels := edge.levels(low, high))}
        self.edges = list(near)
        self.levels = {
            level: [axis for axis in level.axes if axis in self.free]
            for levels in near.values()
            for level in levels
        }
        tied = {axis for axes in self.levels.values() if len(axes) > 1 for axis in axes}
        for edge in near:  # the walls of an outline end at its corners
            if isinstance(edge, Outline) and all(axis in self.free for axis in edge.axes):
                tied.update(edge.axes)
        self.tied, self.loose = sorted(tied), [axis for axis in self.free if axis not in tied]
        # A label holds all along an arc only if the arc follows its edge exactly.
        self._is_rough = any(level.rough for level in self.levels)
        self._is_exact = not (self._is_rough or any(level.blurred for level in self.levels))
        self.is_reused = self._is_exact and len(tied) < 3 and not self.cutter.is_sampled
        self._ends: list[list[float]] = []
        self._plain: dict[Cell, int] = {}  # the label of each cell that no arc divides
        self._arcs: dict[Cell, tuple[Arcs, Marked]] = {}

    def pieces(self, low: Corner, high: Corner, order: int) -> list[Piece]:
        """Return the labelled pieces in a box that lies in this one, and is flat where it is."""
        if self.is_reused:
            return self._pieces(low, high, order)
        smaller = copy(self)
        smaller._divide(low, high)
        return smaller._pieces(low, high, order)

    def _marked(self, box: Rectangle, arcs: list[Arc]) -> Marked:
        raise NotImplementedError

    def _rules(self, box: Rectangle, marked: Marked, accuracy: Accuracy) -> Iterable[Piece]:
        raise NotImplementedError

    def _labels(self, x: np.ndarray) -> np.ndarray:
        """Return the labels of points that lie between the edges."""
        raise NotImplementedError

    def _pieces(self, low: Corner, high: Corner, order: int) -> list[Piece]:
        """Cut the loose axes, and extrude along them what the tied ones hold."""
        if self.tied and not self.loose:
            return self._section((), low, high, order)
        slack, grid, ranges = self.cutter.slack, [], []
        if not self._ends:
            for axis in self.loose:
                roots = [x for e in self.edges if axis in e.axes for x in e.roots(self.low, axis)]
                self._ends.append(distinct(self.low[axis], roots, self.high[axis], slack[axis]))
        for axis, ends in zip(self.loose, self._ends, strict=True):
            first = bisect_right(ends, low[axis] + slack[axis], 1, len(ends) - 1)
            last = bisect_left(ends, high[axis] - slack[axis], first, len(ends) - 1)
            grid.append((axis, [low[axis], *ends[first:last], high[axis]]))
            ranges.append(range(first - 1, last))
        cells = list(product(*ranges))
        if not self.tied:
            if new := [cell for cell in cells if cell not in self._plain]:
                found = self._labels(np.array([self._point(cell, self.low) for cell in new]))
                self._plain.update(zip(new, found.tolist(), strict=True))
            labels = [[own] if (own := self._plain[cell]) else [] for cell in cells]
            return [block(low, spans, order, own) for own, spans in _merged(labels, grid)]
        keys, pieces = [], {}
        for cell in cells:
            section = self._section(cell, low, high, order)
            for piece in section if len(cells) > 1 else ():
                piece.x[:, self.loose] = 0
            keyed = {(p.label, p.x.tobytes()) if len(cells) > 1 else id(p): p for p in section}
            keys.append(list(keyed))
            pieces.update(keyed)
        return [extrude(pieces[key], spans, order) for key, spans in _merged(keys, grid)]

    def _point(self, cell: Cell, point: Corner) -> Corner:
        """Return the point, moved along the loose axes to the inside of a cell."""
        point = point.copy()
        for axis, ends, k in zip(self.loose, self._ends, cell, strict=True):
            point[axis] = ends[k] + OFF_CENTRE * (ends[k + 1] - ends[k])
        return point

    def _section(self, cell: Cell, low: Corner, high: Corner, order: int) -> list[Piece]:
        """Return the pieces of a box along the tied axes alone, at a point of a cell."""
        axes, slack = self.tied, self.cutter.slack
        if len(axes) not in TOLERANCE:
            names = ", ".join(self.cutter.frame.names[axis] for axis in axes)
            raise TooManyAxes(f"the region and its tests tie {names} together, and the limit is 3.")
        if cell:
            low, high = self._point(cell, low), self._point(cell, high)
        if len(axes) == 3:
            return self._solid(np.array(low), np.array(high), self._accuracy(low, high, order))
        if cell not in self._arcs:
            whole = Rectangle(self._point(cell, self.low), self.high, axes, slack)
            marked = self._marked(whole, self.cutter.arcs(whole, self.edges))
            self._arcs[cell] = Arcs([arc for arc, _ in marked]), marked
            if not (marked or self.codimension):  # all its edges are hidden
                x, y = (
                    a + OFF_CENTRE * size for a, size in zip(whole.low, whole.widths, strict=True)
                )
                self._plain[cell] = self._labels(whole.embed([x], [y])).item()
        if cell in self._plain:
            spans, own = [(axis, low[axis], high[axis]) for axis in axes], self._plain[cell]
            return [block(low, spans, order, own)] if own else []
        index, marked = self._arcs[cell]
        if not marked:
            return []
        box, inside = Rectangle(low, high, axes, slack), []
        for k in index.touching(box.low, box.high, box.slack):
            if arc := clip(marked[k][0], box.low, box.high, box.slack):
                inside.append((arc, marked[k][1]))
        if self.codimension and not inside:
            return []
        return list(self._rules(box, inside, self._accuracy(low, high, order)))

    def _accuracy(self, low: Corner, high: Corner, order: int) -> Accuracy:
        widths, slack = [high[axis] - low[axis] for axis in self.tied], self.cutter.slack
        share = max([slack[axis] / (high[axis] - low[axis]) for axis in self.tied])
        noise = 0.1 * share * prod(sorted(widths)[self.codimension :])
        tolerance = ROUGH if self._is_rough else TOLERANCE[len(widths)]
        return Accuracy(low, high, order, tolerance, noise)

    def _solid(self, low: np.ndarray, high: np.ndarray, accuracy: Accuracy) -> list[Piece]:
        """Return the pieces of a box with three tied axes, from those of its slices."""
        axes, slack, order = self.tied, self.cutter.frame.slack, accuracy.order
        levels = list(dict.fromkeys(each for edge in self.edges for each in edge.levels(low, high)))
        height = self._height(levels, low, high)
        plane, widths = [axis for axis in axes if axis != height], high - low
        tolerance = ROUGH if self._is_rough else accuracy.tolerance / 10
        inner = Accuracy(
            accuracy.low, high.tolist(), order, tolerance, accuracy.noise / widths[height]
        )

        def section(at: float) -> tuple[Rectangle, list[Arc]]:
            point = low.tolist()
            point[height] = at
            box = Rectangle(point, high.tolist(), plane, self.cutter.slack)
            return box, self.cutter.arcs(box, self.edges)

        @cache
        def slice_at(at: float) -> list[Piece]:
            box, arcs = section(at)
            return joined(self._rules(box, self._marked(box, arcs), inner))

        def sample(along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            moments = np.zeros((len(along), 2 + len(low)), complex)
            for row, at in zip(moments, along.tolist(), strict=True):
                for piece in slice_at(at):
                    row += accuracy.integrands(*piece[:3]).sum(axis=0)
            return moments, along

        x, turns = critical_points(
            [each for each in levels if not each.rough], low, high, [*plane, height]
        )
        margin = 1e-9 * widths + slack
        events = x[((low - margin <= x) & (x <= high + margin)).all(axis=1)]
        if not self.codimension and len(events):  # drop those on hidden parts of edges
            around = events[:, None].repeat(len(_AROUND), axis=1)
            around[..., axes] += _AROUND * np.maximum(widths, 1e7 * slack)[axes]
            labels = self._labels(around.reshape(-1, len(low))).reshape(len(events), -1)
            events = events[(labels != labels[:, :1]).any(axis=1)]
        flats = [level for level in levels if not set(plane) & set(level.axes)]
        heights = [*events[:, height], *(z for level in flats for z in level.roots(low, height))]
        heights += [z for level in levels for z in level.survey(low, high)[1][:, height]]
        singular, pieces = x[turns, height].tolist(), []
        for start, end in pairwise(distinct(low[height], heights, high[height], margin[height])):
            box, arcs = section(float(start + OFF_CENTRE * (end - start)))
            if arcs if self.codimension else self._marked(box, arcs):
                weights, along = accuracy.fit(sample, (start, end), singular, 1)
            else:
                along, weights = gauss(start, end, order)
            pieces += joined(
                piece._replace(weights=piece.weights * weight)
                for at, weight in zip(along.tolist(), weights, strict=True)
                for piece in slice_at(at)
            )
        return joined(pieces) if self.codimension else pieces

    def _height(self, levels: list[Level], low: np.ndarray, high: np.ndarray) -> int:
        """Return the axis to slice along: the most parallel to the surfaces, and in no outline."""
        outlined = {axis for edge in self.edges if isinstance(edge, Outline) for axis in edge.axes}
        slopes = np.nan_to_num([level.survey(low, high)[0] * (high - low) for level in levels])
        steepness = (slopes / (slopes.sum(axis=1, keepdims=True) + 1e-300)).sum(axis=0)
        return min(self.tied, key=lambda axis: (axis in outlined, steepness[axis]))


class Volume(Division):
    """The parts of a box whose label is not zero."""

    codimension = 0

    def __init__(self, cutter: Cutter, low: Corner, high: Corner, label: Label) -> None:
        super().__init__(cutter, low, high)
        self.label = label

    def _labels(self, x: np.ndarray) -> np.ndarray:
        return self.label(x)

    def _marked(self, box: Rectangle, arcs: list[Arc]) -> Marked:
        parts = box.parts(arcs, self.label)
        return parts if self._is_exact else [(arc, UNKNOWN) for arc, _ in parts]

    def _rules(self, box: Rectangle, marked: Marked, accuracy: Accuracy) -> Iterable[Piece]:
        return box.cells(marked, self.label, accuracy)


class Boundary(Division):
    """The parts of the edges in a box, and of the frame's faces, that have a label.

    `sides` labels two points across an edge, and is positive if the second is the outer one. A
    piece on a face of a box counts only if its inner side is in the box.
    """

    codimension = 1

    def __init__(self, cutter: Cutter, low: Corner, high: Corner, sides: Across) -> None:
        self.sides = sides
        super().__init__(cutter, low, high)

    def _divide(self, low: Corner, high: Corner) -> None:
        super()._divide(low, high)
        frame, space = self.cutter.frame, self.cutter.space
        found = {k: [frame.low.item(k), frame.high.item(k)] for k in self.free if space[k]}
        self._curved = set()
        for level, axes in self.levels.items():
            if len(axes) == 1 and axes[0] in found:
                found[axes[0]] += level.roots(low, axes[0])
            elif any(axis in found for axis in axes):
                self._curved.add(level)
        self._planes = {
            axis: distinct(-np.inf, values, np.inf, self.cutter.slack[axis])[1:-1]
            for axis, values in found.items()
        }
        self._walls: dict[tuple[int, float], Volume] = {}

    def _pieces(self, low: Corner, high: Corner, order: int) -> list[Piece]:
        pieces = []
        for axis, values in self._planes.items():
            slack = self.cutter.slack[axis]
            first = bisect_left(values, low[axis] - slack)
            for value in values[first : bisect_right(values, high[axis] + slack)]:
                start, end = low.copy(), high.copy()
                start[axis] = end[axis] = value
                for piece in self._wall(axis, value).pieces(start, end, order):
                    is_ahead = piece.label > 0  # type: ignore[operator]
                    if abs((low if is_ahead else high)[axis] - value) > slack:
                        piece.normals[:, axis] = 1 if is_ahead else -1
                        pieces.append(piece)
        return pieces + super()._pieces(low, high, order) if self._curved else pieces

    def _wall(self, axis: int, value: float) -> Volume:
        """Return the labelled parts of the plane on which this axis has this value."""
        if (axis, value) not in self._walls:
            low, high, normal = self.low.copy(), self.high.copy(), np.zeros(len(self.low))
            low[axis], high[axis], normal[axis] = value, value, 1
            step, sides = 2 * self.cutter.slack[axis] * normal, self.sides
            self._walls[axis, value] = Volume(
                self.cutter, low, high, lambda x: sides(x - step, x + step, normal)
            )
        return self._walls[axis, value]

    def _marked(self, box: Rectangle, arcs: list[Arc]) -> Marked:
        own = [arc for arc in arcs if arc.curve.level in self._curved]
        return box.rejoined(own, box.across(own, self.sides, self.cutter.space).tolist())

    def _rules(self, box: Rectangle, marked: Marked, accuracy: Accuracy) -> Iterable[Piece]:
        return [box.facet(arc, label, self.cutter.space, accuracy) for arc, label in marked]


def _merged(
    cells: Sequence[Sequence[Hashable]], grid: list[tuple[int, list[float]]]
) -> list[tuple[Any, Sequence[Span]]]:
    """Return the keys in a grid's cells with their extents, merging equal neighbours."""
    if len(cells) == 1:
        spans = [(axis, start, end) for axis, (start, end) in reversed(grid)]
        return [(key, spans) for key in cells[0]]
    found: list[list[Any]] = [[(key, ()) for key in cell] for cell in cells]
    for axis, ends in reversed(grid):
        size = len(ends) - 1
        rows = (runs(ends, found[i : i + size]) for i in range(0, len(found), size))
        found = [[(key, (*spans, (axis, *run))) for (key, spans), *run in row] for row in rows]
    return found[0]
