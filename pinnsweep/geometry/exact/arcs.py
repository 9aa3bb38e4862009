"""Monotone arcs in a plane: clipping them to a box, and splitting them where they meet.

An arc never turns back along either axis, so it is the graph of a function of either coordinate,
and its ends are two corners of its bounding box.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import copysign, hypot, sqrt
from typing import Any, NamedTuple

import numpy as np

Pair = Sequence[float]  # a point of the plane, or a length along each of its axes
Vector = Sequence[float] | np.ndarray  # the same in all coordinates
# Intervals are sampled off their middle, where symmetric shapes tend to touch.
OFF_CENTRE = 0.4376
MANY = 100  # arcs, above which NumPy searches them faster than a loop


class Level:
    """A level function: a smooth function of the coordinates whose zeros are an edge."""

    axes: tuple[int, ...]  # that it depends on
    rough = False  # whether it has small kinks, so that no rule over it is exact
    sampled = False  # whether its bounds are estimates, which may miss it in a large box
    blurred = False  # whether the true edge follows it only approximately
    extent: np.ndarray | None = None  # the low and high corner of the box in which it matters

    def jet(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return its value, gradient and Hessian at each row."""
        raise NotImplementedError

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self.jet(x)[1]

    def roots(self, point: Vector, axis: int) -> Sequence[float]:
        """Return its zeros on the line through the point."""
        raise NotImplementedError

    def survey(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return its typical slope along each axis in the box, and the corners of its extent."""
        return abs(self.gradient((low + high)[None] / 2)[0]), np.empty((0, len(low)))

    def starts(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return points near parts of it that a coarse grid over the box would miss."""
        return np.empty((0, len(low)))


class Curve:
    """A monotone part of the zero set of a level function, in a plane."""

    level: Level
    # For each axis, the positions at which it has a vertical tangent as a graph over that axis.
    singular: Sequence[Sequence[float]] = ((), ())

    def height(self, axis: int, along: Any) -> Any:
        """Return the other coordinate where the one along `axis` has these values."""
        raise NotImplementedError

    def gradient(self, x: Any, y: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """Return the level's gradient along all coordinates, at points of the curve."""
        return self.level.gradient(x)


class Straight(Curve):
    def __init__(self, level: Level, start: Pair, end: Pair) -> None:
        self.level, self.start, self.step = level, start, (end[0] - start[0], end[1] - start[1])

    def height(self, axis: int, along: Any) -> Any:
        slope = self.step[1 - axis] / self.step[axis]
        return self.start[1 - axis] + (along - self.start[axis]) * slope

    def gradient(self, x: Any, y: Any) -> tuple[Any, Any]:
        return self.step[1], -self.step[0]


class Conic(Curve):
    """Where a u^2 + b u v + c v^2 + d u + e v + f = 0, and the gradient has these `signs`.

    u and v are measured from the `anchor`, which keeps the digits of a small hole.
    """

    def __init__(self, level: Level, anchor: Pair, terms: Sequence[float], signs: Pair) -> None:
        self.level, self.anchor, self.terms, self.signs = level, anchor, terms, signs

    def height(self, axis: int, along: Any) -> Any:
        a, b, c, d, e, f = swapped(self.terms, axis)
        u, sign = along - self.anchor[axis], self.signs[1 - axis]
        linear, constant = b * u + e if b else e, (a * u + d if d else a * u) * u + f
        if not c:
            return self.anchor[1 - axis] - constant / linear
        root = sign * abs(linear * linear - 4 * c * constant) ** 0.5
        cancels = linear * sign > 0  # of two equal formulas, take the one that does not cancel
        if isinstance(cancels, np.ndarray):
            with np.errstate(all="ignore"):
                v = np.where(cancels, -2 * constant / (root + linear), (root - linear) / (2 * c))
        else:
            v = -2 * constant / (root + linear) if cancels else (root - linear) / (2 * c)
        return self.anchor[1 - axis] + v

    def gradient(self, x: Any, y: Any) -> tuple[Any, Any]:
        (a, b, c, d, e, _), u, v = self.terms, x - self.anchor[0], y - self.anchor[1]
        return 2 * a * u + b * v + d, b * u + 2 * c * v + e

    def value(self, x: float, y: float) -> float:
        (a, b, c, d, e, f), u, v = self.terms, x - self.anchor[0], y - self.anchor[1]
        return (a * u + b * v + d) * u + (c * v + e) * v + f


def swapped(terms: Sequence[float], axis: int) -> Sequence[float]:
    """Return a conic's coefficients, with `axis` as its first coordinate."""
    a, b, c, d, e, f = terms
    return (c, b, a, e, d, f) if axis else terms


def quadratic_roots(a: float, b: float, c: float, touching: float = 0.0) -> list[float]:
    """Return the real roots. There is one if the extreme value is within `touching` of zero."""
    if not a:
        return [-c / b] if b else []
    discriminant = b * b - 4 * a * c
    if abs(discriminant) <= 4 * abs(a) * touching:
        return [-b / (2 * a)]
    if discriminant < 0:
        return []
    half = -(b + copysign(sqrt(discriminant), b)) / 2
    return [half / a, c / half]


def placed(axis: int, along: Any, height: Any) -> tuple[Any, Any]:
    return (height, along) if axis else (along, height)


class Arc(NamedTuple):
    start: Pair
    end: Pair
    curve: Curve

    def span(self, axis: int) -> tuple[float, float]:
        a, b = self.start[axis], self.end[axis]
        return (a, b) if a < b else (b, a)

    def longer_axis(self, unit: Pair) -> int:
        (x0, y0), (x1, y1) = self.start, self.end
        return int(abs(y1 - y0) * unit[0] > abs(x1 - x0) * unit[1])

    def sample(self, unit: Pair) -> Pair:
        """Return a point near the middle."""
        axis = self.longer_axis(unit)
        low, high = self.span(axis)
        along = low + OFF_CENTRE * (high - low)
        return placed(axis, along, self.curve.height(axis, along))

    def passes(self, point: Pair, slack: Pair) -> bool:
        """Return whether the point lies on the arc."""
        for axis in (0, 1):
            low, high = self.span(axis)
            if not low - slack[axis] <= point[axis] <= high + slack[axis]:
                return False
        gx, gy = self.curve.gradient(*point)
        axis = int(abs(gx) * slack[0] > abs(gy) * slack[1]) if gx or gy else 0
        return abs(self.curve.height(axis, point[axis]) - point[1 - axis]) <= slack[1 - axis]


def clip(arc: Arc, low: Pair, high: Pair, slack: Pair) -> Arc | None:
    """Return the part of the arc in the closed box. An end within `slack` of the box is kept."""
    start, end, curve = arc
    for axis, side, face in ((0, 1, low[0]), (0, -1, high[0]), (1, 1, low[1]), (1, -1, high[1])):
        first, last, gap = side * (start[axis] - face), side * (end[axis] - face), slack[axis]
        if first >= -gap and last >= -gap:
            continue
        if first <= gap and last <= gap:
            return None
        height = sorted((start[1 - axis], end[1 - axis], float(curve.height(axis, face))))[1]
        cut = placed(axis, face, height)
        start, end = (cut, end) if first < last else (start, cut)
    return None if near(start, end, slack) else Arc(start, end, curve)


def near(a: Pair, b: Pair, slack: Pair) -> bool:
    return abs(a[0] - b[0]) <= slack[0] and abs(a[1] - b[1]) <= slack[1]


class Arcs:
    """A set of arcs with their bounding boxes, for finding those near a box."""

    def __init__(self, arcs: Sequence[Arc]) -> None:
        self.all = arcs
        self._boxes = [(*arc.span(0), *arc.span(1)) for arc in arcs]
        self._columns = np.array(self._boxes).T.copy() if len(arcs) > MANY else None

    def touching(self, low: Pair, high: Pair, slack: Pair) -> list[int]:
        x0, x1, y0, y1 = (
            low[0] - slack[0],
            high[0] + slack[0],
            low[1] - slack[1],
            high[1] + slack[1],
        )
        if self._columns is None:
            boxes = enumerate(self._boxes)
            return [k for k, (a, b, c, d) in boxes if a <= x1 and b >= x0 and c <= y1 and d >= y0]
        a, b, c, d = self._columns
        return ((a <= x1) & (b >= x0) & (c <= y1) & (d >= y0)).nonzero()[0].tolist()

    def within(self, low: Pair, high: Pair, slack: Pair) -> list[Arc]:
        clipped = (clip(self.all[i], low, high, slack) for i in self.touching(low, high, slack))
        return [arc for arc in clipped if arc]


def arrange(families: Sequence[Sequence[Arc]], slack: Pair) -> list[Arc]:
    """Split arcs where they meet those of another family. Of two that coincide, the first stays."""
    done: list[Arc] = []
    for family in filter(None, families):
        if not done:
            done = list(family)
            continue
        index = Arcs(done)
        cuts: dict[int, list[Pair]] = {}
        added = []
        for arc in family:
            low, high = zip(arc.span(0), arc.span(1), strict=True)
            others, own = index.touching(low, high, slack), []
            for other in others:
                own += (found := _meetings(arc, done[other], slack))
                cuts.setdefault(other, []).extend(found)
            for part in _split(arc, own, slack):
                points = (part.sample(slack), part.start, part.end)
                if not any(all(done[i].passes(p, slack) for p in points) for i in others):
                    added.append(part)
        done = [part for i, arc in enumerate(done) for part in _split(arc, cuts.get(i, []), slack)]
        done += added
    return done


def _split(arc: Arc, points: list[Pair], slack: Pair) -> list[Arc]:
    (x0, y0), (x1, y1), curve = arc
    kept = [arc.start]
    for point in sorted(points, key=lambda p: p[0] * (x1 - x0) + p[1] * (y1 - y0)):
        if not (near(point, kept[-1], slack) or near(point, arc.end, slack)):
            kept.append(point)
    return [Arc(start, end, curve) for start, end in pairwise([*kept, arc.end])]


def _meetings(one: Arc, other: Arc, slack: Pair) -> list[Pair]:
    """Return the points where two arcs cross, and the ends of each that lie on the other."""
    a, b = (one.curve, other.curve) if isinstance(one.curve, Straight) else (other.curve, one.curve)
    if isinstance(a, Straight) and isinstance(b, Straight):
        crossings = _line_with_line(a, b)
    elif isinstance(a, Straight) and isinstance(b, Conic):
        crossings = _line_with_conic(a.start, a.step, b, slack)
    elif isinstance(a, Conic) and isinstance(b, Conic) and _similar(a, b):
        crossings = _similar_conics(a, b, slack)
    else:
        crossings = list(_searched(one, other, slack))
    ends = [p for p in one[:2] if other.passes(p, slack)]
    ends += [p for p in other[:2] if one.passes(p, slack)]
    return ends + [p for p in crossings if one.passes(p, slack) and other.passes(p, slack)]


def _line_with_line(a: Straight, b: Straight) -> list[Pair]:
    (ax, ay), (bx, by) = a.step, b.step
    if abs(ax * by - ay * bx) <= 1e-13 * (abs(ax * by) + abs(ay * bx)):
        return []
    t = ((b.start[0] - a.start[0]) * by - (b.start[1] - a.start[1]) * bx) / (ax * by - ay * bx)
    return [(a.start[0] + t * ax if bx else b.start[0], a.start[1] + t * ay if by else b.start[1])]


def _line_with_conic(point: Pair, step: Pair, conic: Conic, slack: Pair) -> list[Pair]:
    (a, b, c, *_), (dx, dy), (x, y) = conic.terms, step, point
    t = ((conic.anchor[0] - x) * dx + (conic.anchor[1] - y) * dy) / (dx * dx + dy * dy)
    x, y = x + t * dx, y + t * dy
    gx, gy = conic.gradient(x, y)
    touching = hypot(gx * slack[0], gy * slack[1]) / 2
    square = a * dx * dx + b * dx * dy + c * dy * dy
    roots = quadratic_roots(square, gx * dx + gy * dy, conic.value(x, y), touching)
    return [(x + t * dx, y + t * dy) for t in roots]


def _similar(one: Conic, other: Conic) -> bool:
    """Return whether the terms of second degree are proportional, as those of circles are."""
    (a, b, c, *_), (p, q, r, *_) = one.terms, other.terms
    return bool(a and p) and abs(a * q - b * p) + abs(a * r - c * p) <= 1e-14 * abs(a * p)


def _similar_conics(one: Conic, other: Conic, slack: Pair) -> list[Pair]:
    """Return the crossings of two similar conics. They lie on a line, the conics' difference."""
    ratio, (x, y) = one.terms[0] / other.terms[0], one.anchor
    gx, gy = (p - ratio * q for p, q in zip(one.terms[3:5], other.gradient(x, y), strict=True))
    if not (gx or gy):
        return []
    t = (ratio * other.value(x, y) - one.terms[5]) / (gx * gx + gy * gy)
    return _line_with_conic((x + t * gx, y + t * gy), (-gy, gx), one, slack)


def _searched(one: Arc, other: Arc, slack: Pair) -> Iterator[Pair]:
    """Yield the crossings of any two arcs, as the roots of the vertical gap between them.

    The gap's extrema are located first, so that two close crossings are both bracketed.
    """
    from scipy.optimize import brentq, minimize_scalar

    spans = [(one.span(axis), other.span(axis)) for axis in (0, 1)]
    low, high = [max(a[0], b[0]) for a, b in spans], [min(a[1], b[1]) for a, b in spans]
    for arc, line in ((one, other), (other, one)):
        for axis in (0, 1):
            if line.start[axis] == line.end[axis] and arc.start[axis] != arc.end[axis]:
                yield placed(axis, line.start[axis], float(arc.curve.height(axis, low[axis])))
                return
    if high[0] - low[0] <= slack[0] or high[1] - low[1] <= slack[1]:
        return

    def gap(x: Any) -> Any:
        return one.curve.height(0, x) - other.curve.height(0, x)

    x = low[0] + (high[0] - low[0]) * (1 - np.cos(np.linspace(0, np.pi, 33))) / 2
    gaps = gap(x)
    if abs(gaps[1:-1]).max() <= slack[1]:
        return
    for i in np.flatnonzero(np.diff(gaps)[1:] * np.diff(gaps)[:-1] < 0) + 1:
        bounds, sign = (x[i - 1], x[i + 1]), np.sign(gaps[i - 1] - gaps[i])
        options = {"xatol": slack[0]}
        x[i] = minimize_scalar(lambda t, s=sign: s * gap(t), None, bounds, options=options).x
    gaps = gap(x)
    gaps[abs(gaps) <= slack[1] / 2] = 0
    crossed = np.flatnonzero(gaps[1:] * gaps[:-1] < 0)
    for root in (
        *x[gaps == 0],
        *(brentq(gap, *x[i : i + 2], xtol=slack[0] / 1e4) for i in crossed),
    ):
        flatter = min(
            (one.curve, other.curve),
            key=lambda c: abs(
                float(c.height(0, min(root + slack[0], high[0])) - c.height(0, root))
            ),
        )
        yield float(root), float(flatter.height(0, root))
