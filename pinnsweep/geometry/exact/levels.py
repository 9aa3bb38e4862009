"""Smooth functions of the coordinates, whose zeros are the edges of shapes and of tests."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import combinations, islice, product
from math import copysign
from typing import Any, Protocol

import numpy as np

from pinnsweep.geometry.exact.arcs import (
    Arc,
    Arcs,
    Conic,
    Level,
    Pair,
    Straight,
    Vector,
    placed,
    quadratic_roots,
    swapped,
)
from pinnsweep.geometry.frame import Frame


class Edge(Hashable, Protocol):
    """A surface across which something may change. `point` gives the coordinates held fixed."""

    axes: tuple[int, ...]  # that it depends on

    def levels(self, low: Vector, high: Vector) -> Sequence[Level]:
        """Return the smooth parts of it that may touch the box."""

    def roots(self, point: Vector, axis: int) -> Sequence[float]:
        """Return where a line along the axis meets it."""

    def arcs(self, point: Vector, axes: Sequence[int]) -> Sequence[Arc]:
        """Return where a plane meets it. It must depend on both axes."""


class Quadric(Level):
    """The level function value + slope . u + u . curvature . u / 2, where u = x - anchor."""

    def __init__(
        self,
        frame: Frame,
        anchor: np.ndarray,
        value: float,
        slope: np.ndarray,
        curvature: np.ndarray | None = None,
    ) -> None:
        self.frame, self.anchor, self.value, self.slope = frame, anchor, float(value), slope
        self.curvature = np.zeros((len(slope),) * 2) if curvature is None else curvature
        self.axes = tuple(np.flatnonzero((slope != 0) | self.curvature.any(axis=0)).tolist())

    def jet(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        u = x - self.anchor
        gradient = self.slope + u @ self.curvature
        return self.value + (u * (self.slope + gradient)).sum(-1) / 2, gradient, self.curvature

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self.slope + (x - self.anchor) @ self.curvature

    @cached_property
    def _terms(self) -> tuple[list[tuple[int, float, float, float, float]], list[Any]]:
        """Return each axis with its anchor, slope, square and slack, and the mixed terms."""
        columns: Any = (self.anchor, self.slope, self.curvature, self.frame.slack)
        anchor, slope, h, slack = (each.tolist() for each in columns)
        mixed = [(i, j, h[i][j]) for i, j in combinations(self.axes, 2) if h[i][j]]
        return [(i, anchor[i], slope[i], h[i][i] / 2, slack[i]) for i in self.axes], mixed

    def levels(self, low: Vector, high: Vector) -> Sequence[Level]:
        (own, mixed), least, most, ends = self._terms, self.value, self.value, {}
        for axis, anchor, slope, square, slack in own:
            ends[axis] = a, b = low[axis] - anchor - slack, high[axis] - anchor + slack
            lower, upper = (slope + square * a) * a, (slope + square * b) * b
            if lower > upper:
                lower, upper = upper, lower
            if square and a < (turn := -slope / (2 * square)) < b:
                lower, upper = (
                    (slope * turn / 2, upper) if square > 0 else (lower, slope * turn / 2)
                )
            least, most = least + lower, most + upper
        for i, j, factor in mixed:
            values = [factor * u * v for u in ends[i] for v in ends[j]]
            least, most = least + min(values), most + max(values)
        return (self,) if least <= 0 <= most else ()

    def roots(self, point: Vector, axis: int) -> Sequence[float]:
        own, mixed = self._terms
        u = {k: 0.0 if k == axis else float(point[k]) - anchor for k, anchor, *_ in own}
        bends = {k: 2 * square * u[k] for k, _, _, square, _ in own}
        for i, j, factor in mixed:
            bends[i], bends[j] = bends[i] + factor * u[j], bends[j] + factor * u[i]
        twice = touching = a = b = start = 0.0
        for k, anchor, slope, square, slack in own:
            gradient = slope + bends[k]
            twice, touching = twice + u[k] * (slope + gradient), touching + abs(gradient) * slack
            if k == axis:
                a, b, start = square, gradient, anchor
        return [start + x for x in quadratic_roots(a, b, self.value + twice / 2, touching / 2)]

    def arcs(self, point: Vector, axes: Sequence[int]) -> Sequence[Arc]:
        (i, j), start, frame = axes, np.array(point), self.frame
        start[i], start[j] = anchor = (float(self.anchor[i]), float(self.anchor[j]))
        value, gradient, h = self.jet(start)
        found = (h[i, i] / 2, h[i, j], h[j, j] / 2, gradient[i], gradient[j], value)
        terms = tuple(map(float, found))
        margins = [0.0137 * float(frame.high[k] - frame.low[k]) for k in axes]
        low = [float(frame.low[k]) - margin for k, margin in zip(axes, margins, strict=True)]
        high = [float(frame.high[k]) + margin for k, margin in zip(axes, margins, strict=True)]
        if any(terms[:3]):
            crossed = _crossed_lines(self, anchor, terms, low, high)
            return crossed or _conic_arcs(self, anchor, terms, low, high)
        axis = int(abs(terms[3]) * margins[0] > abs(terms[4]) * margins[1])
        d, e, f = swapped(terms, axis)[3:]
        ends = [
            placed(axis, u, anchor[1 - axis] - (f + d * (u - anchor[axis])) / e)
            for u in ((low[axis], high[axis]) if e else ())
        ]
        return [Arc(ends[0], ends[1], Straight(self, *ends))] if ends else []


def _crossed_lines(
    level: Level, anchor: Pair, terms: Sequence[float], low: Pair, high: Pair
) -> list[Arc]:
    """Return the four rays of a hyperbola that has degenerated, or none for another conic."""
    a, b, c, d, e, f = terms
    if (spread := b * b - 4 * a * c) <= 1e-10 * b * b:
        return []
    u, v = (2 * c * d - b * e) / spread, (2 * a * e - b * d) / spread
    x, y, width, height = anchor[0] + u, anchor[1] + v, high[0] - low[0], high[1] - low[1]
    if abs(f + (d * u + e * v) / 2) > 1e-15 * (abs(f) + spread**0.5 * width * height):
        return []
    half = -(b + copysign(spread**0.5, b)) / 2
    reach = 1 + max(abs(x - low[0]) / width, abs(y - low[1]) / height)
    steps = [(sign * dx, sign * dy) for dx, dy in ((half, a), (c, half)) for sign in (1, -1)]
    lengths = [reach / max(abs(dx) / width, abs(dy) / height) for dx, dy in steps]
    ends = [(x + k * dx, y + k * dy) for (dx, dy), k in zip(steps, lengths, strict=True)]
    return [Arc((x, y), end, Straight(level, (x, y), end)) for end in ends]


def _conic_arcs(
    level: Level, anchor: Pair, terms: Sequence[float], low: Pair, high: Pair
) -> list[Arc]:
    """Return a conic's monotone arcs in a box.

    The points where it turns or leaves the box are grouped by the quadrant of their normal, and
    joined in order within each quadrant.
    """
    whole = Conic(level, anchor, terms, (1, 1))
    marks: list[tuple[Pair, int | None]] = []  # each with the axis of its normal's zero
    singular: list[list[float]] = [[], []]
    for axis in (0, 1):
        a, b, c, d, e, f = swapped(terms, axis)
        u0, v0 = anchor[axis], anchor[1 - axis]
        turns = quadratic_roots(b * b - 4 * a * c, 2 * b * e - 4 * c * d, e * e - 4 * c * f)
        for u in turns if c else ():
            singular[axis].append(u0 + u)
            marks.append((placed(axis, u0 + u, v0 - (b * u + e) / (2 * c)), 1 - axis))
        for face in (low[axis], high[axis]):
            u = face - u0
            for v in quadratic_roots(c, b * u + e, (a * u + d) * u + f):
                marks.append((placed(axis, face, v0 + v), None))
    quadrants: dict[tuple[int, ...], list[Pair]] = {}
    for point, flat in marks:
        if low[0] <= point[0] <= high[0] and low[1] <= point[1] <= high[1]:
            options = [
                (1, -1) if axis == flat or not slope else (1 if slope > 0 else -1,)
                for axis, slope in enumerate(whole.gradient(*point))
            ]
            for signs in product(*options):
                quadrants.setdefault(signs, []).append(point)
    arcs: list[Arc] = []
    for signs, points in quadrants.items():
        curve = Conic(level, anchor, terms, signs)
        curve.singular = singular
        points.sort(key=lambda p: p[0] * signs[1] - p[1] * signs[0])
        for position, start in enumerate(points):
            joined = (Arc(start, end, curve) for end in points[position + 1 :])
            arcs += islice(filter(_is_on_its_conic, joined), 1)
    return arcs


def _is_on_its_conic(arc: Arc) -> bool:
    """Return whether the curve runs from one end to the other. A hyperbola has two branches."""
    (x0, y0), (x1, y1), curve = arc
    assert isinstance(curve, Conic)
    if (x1 - x0) * curve.signs[1] <= 0 or (y1 - y0) * curve.signs[0] >= 0:
        return False
    a, b, c, d, e, f = curve.terms
    if b * b < 2 * a * c:  # clearly an ellipse
        return True
    for x in (x0 + share * (x1 - x0) for share in (0.1, 0.5, 0.9)):
        u = x - curve.anchor[0]
        slope_squared = (b * u + e) ** 2 - 4 * c * ((a * u + d) * u + f)
        if slope_squared <= 0 or not min(y0, y1) <= curve.height(0, x) <= max(y0, y1):
            return False
    return True


class Outline:
    """An `Edge` of given arcs in the plane of two axes, which do not cross each other."""

    def __init__(self, frame: Frame, axes: Sequence[int], arcs: Sequence[Arc]) -> None:
        self.axes, self.frame, self.index = tuple(axes), frame, Arcs(arcs)
        self.slack = frame.slack[list(axes)].tolist()

    @classmethod
    def straight(
        cls, frame: Frame, axes: Sequence[int], starts: np.ndarray, ends: np.ndarray
    ) -> Outline:
        """Return the outline of these segments. `axes` names their columns, in any order."""
        arcs, order = [], np.argsort(axes)
        axes = sorted(axes)
        for start, end in zip(starts[:, order].tolist(), ends[:, order].tolist(), strict=True):
            anchor, slope = np.zeros((2, len(frame.names)))
            for k in (0, 1):
                if abs(start[k] - end[k]) <= frame.slack[axes[k]]:
                    end[k] = start[k]
            anchor[axes], slope[axes] = start, (end[1] - start[1], start[0] - end[0])
            if start != end:
                arcs.append(
                    Arc(start, end, Straight(Quadric(frame, anchor, 0.0, slope), start, end))
                )
        return cls(frame, axes, arcs)

    def levels(self, low: Vector, high: Vector) -> Sequence[Level]:
        i, j = self.axes
        near = self.index.touching((low[i], low[j]), (high[i], high[j]), self.slack)
        levels: list[Any] = [self.index.all[k].curve.level for k in near]
        return [level for level in levels if level.levels(low, high)]

    def roots(self, point: Vector, axis: int) -> Sequence[float]:
        across = 1 - self.axes.index(axis)
        at = float(point[self.axes[across]])
        line = (placed(across, at, -np.inf), placed(across, at, np.inf))
        found = []
        for arc in (self.index.all[k] for k in self.index.touching(*line, self.slack)):
            ends = [p[1 - across] for p in arc[:2] if abs(p[across] - at) <= self.slack[across]]
            found += ends or [float(arc.curve.height(across, at))]
        return found

    def arcs(self, point: Vector, axes: Sequence[int]) -> Sequence[Arc]:
        return self.index.all
