"""The zeros of any smooth formula, found by interval arithmetic so that none is too narrow."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise, product
from typing import Any

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import partial, parts, replace, symbols_in
from pinnsweep.formulas.functions import ZERO
from pinnsweep.formulas.tape import Tape
from pinnsweep.geometry.exact.arcs import Arc, Curve, Level, Vector, near, placed
from pinnsweep.geometry.exact.intervals import clusters, is_sampled, may_vanish, narrow_down
from pinnsweep.geometry.frame import Frame
from pinnsweep.support.errors import InputError

# Where a branch is sampled between two turns: densely near them, where it is steep.
KNOTS = np.r_[1e-7, 1e-5, (1 - np.cos(np.linspace(0, np.pi, 25)[1:-1])) / 2, 1 - 1e-5, 1 - 1e-7]

CONTOURS = (400, 64)  # lines of the grid for a table's zeros: in a plane, and in a solid's slice


class Implicit(Level):
    """A level function of any form, whose zeros are traced numerically."""

    def __init__(self, frame: Frame, formula: Expr) -> None:
        self.frame, self.formula, self.symbols = frame, formula, list(map(Symbol, frame.names))
        self.axes = tuple(i for i, x in enumerate(self.symbols) if x in symbols_in(formula))
        self.tape = Tape.of([formula])
        self.rough, self.sampled = bool(self.tape.tables), is_sampled(self.tape)
        self._roots, self._arcs = lru_cache(256)(self._find_roots), lru_cache(256)(self._trace)

    def _slope(self, formula: Expr, axis: int) -> Expr | None:
        try:
            return partial(formula, self.symbols[axis])
        except InputError:  # a table that is not smooth enough
            return None

    @cached_property
    def slopes(self) -> list[Expr]:
        return [partial(self.formula, x) for x in self.symbols]

    @cached_property
    def _first(self) -> Tape:
        return Tape.of([self.formula, *self.slopes])

    @cached_property
    def _second(self) -> Tape:
        axes = range(len(self.symbols))
        return Tape.of([self._slope(g, axis) or ZERO for g in self.slopes for axis in axes])

    def _columns(self, tape: Tape, x: np.ndarray) -> np.ndarray:
        values = tape({name: x[..., i] for i, name in enumerate(self.frame.names)})
        columns = np.empty((*x.shape[:-1], len(values)))
        for k, value in enumerate(values):
            columns[..., k] = value
        return columns

    def jet(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first, second = self._columns(self._first, x), self._columns(self._second, x)
        return first[..., 0], first[..., 1:], second.reshape(*x.shape, -1)

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self._columns(self._first, x)[..., 1:]

    def levels(self, low: Vector, high: Vector) -> Sequence[Level]:
        box = (low - self.frame.slack)[None], (high + self.frame.slack)[None]
        return (self,) if may_vanish(self.tape, self.frame.names, *box)[0] else ()

    def starts(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        high = np.where(np.isin(range(len(low)), self.axes), high, low)
        x, _ = narrow_down(self.tape, self.frame.names, low[None], high[None], (high - low) / 8)
        return x[:: len(x) // 32 + 1]

    def solve(
        self, x: np.ndarray, axis: int, low: np.ndarray, high: np.ndarray, otherwise: Any = None
    ) -> np.ndarray:
        """Return the root along the axis from each row, by Newton's method within its bracket.

        Where the sign does not change, return `otherwise`, or the end that is nearer to zero.
        """
        ends = np.stack([x, x])
        ends[0, :, axis], ends[1, :, axis] = low, high
        first, last = self._columns(self.tape, ends)[..., 0]
        undefined = np.isnan(first)  # beyond the end of a square root's range
        first, last = np.where(undefined, -last, first), np.where(np.isnan(last), -first, last)
        bracketed, x = first * last < 0, x.copy()
        nearer = np.where(abs(first) <= abs(last), low, high)
        for _ in range(100):
            found, at = self._columns(self._first, x), x[:, axis].copy()
            below = np.where(np.isnan(found[:, 0]), undefined, found[:, 0] * first > 0)
            low, high = np.where(below, at, low), np.where(below, high, at)
            with np.errstate(all="ignore"):
                step = at - found[:, 0] / found[:, 1 + axis]
            newton = (low <= step) & (step <= high) & np.isfinite(found[:, 1 + axis])
            x[:, axis] = np.where(newton, step, (low + high) / 2)
            if not (abs(x[:, axis] - at) > self.frame.slack[axis] / 100)[bracketed].any():
                break
        return np.where(bracketed, x[:, axis], nearer if otherwise is None else otherwise)

    def _zeros(self, tape: Tape, points: np.ndarray, axes: list[int]) -> np.ndarray:
        """Return the common zeros in the frame, on the lines or planes through these points."""
        frame, low, high = self.frame, points.copy(), points.copy()
        low[:, axes], high[:, axes] = frame.low[axes], frame.high[axes]
        least = frame.slack * (1e3 if len(axes) == 1 else 0.01)
        low, high = clusters(*narrow_down(tape, frame.names, low, high, least))
        x, axis = (low + high) / 2, axes[0]
        if len(axes) == 1:
            x[:, axis] = self.solve(x, axis, low[:, axis], high[:, axis], x[:, axis])
        return x

    def roots(self, point: Vector, axis: int) -> Sequence[float]:
        return self._roots(self._key(point, [axis]), axis)

    def arcs(self, point: Vector, axes: Sequence[int]) -> Sequence[Arc]:
        return self._arcs(self._key(point, axes), *axes)

    def _key(self, point: Vector, free: Sequence[int]) -> tuple[float, ...]:
        return tuple(v * (i in self.axes and i not in free) for i, v in enumerate(point))

    def _find_roots(self, point: tuple[float, ...], axis: int) -> list[float]:
        return self._zeros(self.tape, np.array([point]), [axis])[:, axis].tolist()

    def _trace(self, point: tuple[float, ...], i: int, j: int) -> list[Arc]:
        """Return the zeros in the plane of axes i and j, as monotone arcs.

        Between the points where the curve turns or leaves the frame, each branch is a graph over i.
        """
        frame, base = self.frame, np.array([point])
        slack = frame.slack[[i, j]].tolist()
        if self.tape.tables:
            return self._branches(base[0], (i, j), self._contours(base[0], i, j), [[], []])
        turns = [
            self._zeros(Tape.of([self.formula, self.slopes[k]]), base, [i, j])[:, [i, j]]
            for k in (j, i)
        ]
        for node in parts(self.formula):  # it may end where the base of a root is zero
            if node.is_Pow and node.exp.is_Number and node.exp > 0 and float(node.exp) % 1:
                there = Tape.of([replace(self.formula, {node: ZERO}), node.base])
                stops = self._zeros(there, base, [i, j])[:, [i, j]]
                turns = [np.vstack([each, stops]) for each in turns]
        faces = base.repeat(2, axis=0)
        faces[:, j] = frame.low[j], frame.high[j]
        marks = np.vstack([*turns, self._zeros(self.tape, faces, [i])[:, [i, j]]])
        events = np.sort(np.r_[frame.low[i], marks[:, 0], frame.high[i]])
        events = events[np.r_[True, np.diff(events) > 10 * slack[0]]]
        lines = np.c_[events[:-1], events[:-1, None] + np.outer(np.diff(events), KNOTS)]
        starts = base.repeat(lines.size + 1, axis=0)
        starts[:, i] = np.r_[lines.ravel(), events[-1]]
        found = self._zeros(self.tape, starts, [j])[:, [i, j]]
        chains: list[np.ndarray] = []

        def end(x: float, y: float) -> np.ndarray:
            """Return the point at which a branch ends, preferring an exact turning point."""
            own = marks[abs(marks[:, 0] - x) <= 10 * slack[0]]
            options = np.vstack([own, found[found[:, 0] == x]])
            gaps = abs(options[:, 1] - y) * np.where(np.arange(len(options)) < len(own), 1, 10)
            return options[gaps.argmin()] if len(options) else np.array([x, y])

        for (left, right), xs in zip(pairwise(events), lines[:, 1:], strict=True):
            columns = [found[found[:, 0] == x] for x in xs]
            usual = int(np.median([len(column) for column in columns]))
            knots = np.array([column for column in columns if len(column) == usual])
            for branch in knots.swapaxes(0, 1) if usual else ():
                chain = np.vstack([end(left, branch[0, 1]), branch, end(right, branch[-1, 1])])
                marked = any(near(chain[0], mark, slack) for mark in marks)
                before = [k for k, c in enumerate(chains) if near(c[-1], chain[0], slack)]
                if before and not marked:
                    chain = np.vstack([chains.pop(before[0]), chain[1:]])
                chains.append(chain)
        singular = [turns[0][:, 0].tolist(), turns[1][:, 1].tolist()]
        return self._branches(base[0], (i, j), chains, singular)

    def _contours(self, point: np.ndarray, i: int, j: int) -> list[np.ndarray]:
        """Return a table's zeros by marching squares, as it has no rigorous interval bounds."""
        from contourpy import contour_generator

        frame, side = self.frame, CONTOURS[len(self.axes) > 2]
        ticks = [np.linspace(frame.low[axis], frame.high[axis], side) for axis in (i, j)]
        x = np.tile(point, (side, side, 1))
        x[..., i], x[..., j] = np.meshgrid(*ticks)
        values = self._columns(self.tape, x)[..., 0]
        lines: Any = contour_generator(ticks[0], ticks[1], values).lines(0)
        for line, (k, axis) in product(lines, enumerate((i, j))):
            rows = np.flatnonzero(
                ~np.isclose(line[:, k, None], ticks[k], 0, frame.slack[axis]).any(1)
            )
            after, x = np.searchsorted(ticks[k], line[rows, k]), np.tile(point, (len(rows), 1))
            x[:, [i, j]] = line[rows]
            line[rows, k] = self.solve(x, axis, ticks[k][after - 1], ticks[k][after])
        return lines

    def _branches(
        self, point: np.ndarray, axes: tuple[int, int], chains: list[np.ndarray], singular: Any
    ) -> list[Arc]:
        slack = self.frame.slack[list(axes)]
        octants = (part for chain in chains for part in _octants(chain / slack, chain))
        curves = [Branch(self, point, axes, knots, singular) for knots in octants]
        return [Arc(c.knots[0].tolist(), c.knots[-1].tolist(), c) for c in curves]


def _octants(scaled: np.ndarray, knots: np.ndarray) -> list[np.ndarray]:
    """Split a curve that is both flat and steep, so each part is a smooth graph over one axis."""
    run, rise = np.diff(scaled, axis=0).T
    cuts = []
    for steps in (run, rise):  # a contour turns back
        moving = np.flatnonzero(abs(steps) > 1)
        cuts += moving[1:][np.diff(np.sign(steps[moving])) != 0].tolist()
    run, rise = abs(run), abs(rise)
    flat, steep = run > 4 * rise, rise > 4 * run
    for a, b in pairwise(np.flatnonzero(flat | steep)):
        if flat[a] != flat[b]:
            cuts.append(a + 1 + abs(np.arctan2(rise, run)[a + 1 : b + 1] - np.pi / 4).argmin())
    return [knots[a : b + 1] for a, b in pairwise(sorted({0, *cuts, len(run)}))]


class Branch(Curve):
    """A monotone curve through knots. Two adjacent knots bracket the root between them."""

    level: Implicit

    def __init__(
        self,
        level: Implicit,
        point: np.ndarray,
        axes: Sequence[int],
        knots: np.ndarray,
        singular: Sequence[Sequence[float]],
    ) -> None:
        self.level, self.point, self.axes, self.knots = level, point, axes, knots
        self.singular, self._height_at = singular, lru_cache(256)(self._heights)

    def _points(self, x: Any, y: Any) -> np.ndarray:
        points = np.tile(self.point, (np.size(x), 1))
        points[:, self.axes[0]], points[:, self.axes[1]] = x, y
        return points

    def height(self, axis: int, along: Any) -> Any:
        # Neighbouring boxes, and all places, clip it at the same faces.
        return (self._height_at if isinstance(along, float) else self._heights)(axis, along)

    def _heights(self, axis: int, along: Any) -> Any:
        knots = self.knots if self.knots[0, axis] < self.knots[-1, axis] else self.knots[::-1]
        u, v, at = knots[:, axis], knots[:, 1 - axis], np.atleast_1d(along)
        after = np.searchsorted(u, at).clip(1, len(u) - 1)
        x = self._points(*placed(axis, at, np.interp(at, u, v)))
        low, high = np.sort([v[after - 1], v[after]], axis=0)
        return self.level.solve(x, self.axes[1 - axis], low, high).reshape(np.shape(along))[()]

    def gradient(self, x: Any, y: Any) -> tuple[Any, Any]:
        slopes = self.level.gradient(self._points(x, y))
        gx, gy = (slopes[:, axis].reshape(np.shape(x))[()] for axis in self.axes)
        return gx, gy
