"""Exact Gauss rules for the part of any place that lies in a box."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from itertools import product
from operator import gt
from typing import Any, NamedTuple

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.tape import Tape, operation, tape_of
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.exact.corners import find_kinks
from pinnsweep.geometry.exact.cutter import Cutter, cutter_of
from pinnsweep.geometry.exact.cutting import Boundary, Division, Volume
from pinnsweep.geometry.exact.gauss import block
from pinnsweep.geometry.exact.plane import Corner
from pinnsweep.geometry.exact.switches import edges_of
from pinnsweep.support.errors import InputError

DIVISIONS = 512  # that a place keeps: one of the whole domain, and others of lines or planes in it
CORNERS = 100_000  # of uncut boxes, that a place keeps


class Quadrature(NamedTuple):
    x: np.ndarray  # [points, coordinates]
    normals: np.ndarray  # like `x`: unit and outward, and zero where the place has none
    weights: np.ndarray  # the true measure; 1 for a lone point


@dataclass(frozen=True, eq=False)
class Locus:
    """The set of points that a place stands for, with its quadrature."""

    domain: Domain
    at: tuple[tuple[int, float], ...] = ()  # axes that are fixed, and their values
    on: str | None = None  # `boundary`, `box` or an entry of the region
    test: Expr = f.ONE  # after `if`: it holds on the place itself
    part: Expr = f.ONE  # holds on the place's inner side
    beyond: Expr | None = None  # holds on the outer side, if the place is an interface
    _holds: dict[tuple[float, ...], bool] = field(default_factory=dict, init=False, repr=False)

    def quadrature(
        self, low: np.ndarray, high: np.ndarray, order: int, breaks: Sequence[Expr] = ()
    ) -> list[Quadrature]:
        """Return a rule for each smooth piece of the place in the box from `low` to `high`.

        It has `order` points along each direction, and more along a curve. Edges of `breaks` split
        pieces. The rules of boxes that tile the domain count each part of the place once. A box
        that is flat along an axis is a face, which counts where the place is on both its sides.
        """
        domain, breaks = self.domain, tuple(breaks)
        start, end = np.maximum(low, domain.low).tolist(), np.minimum(high, domain.high).tolist()
        if any(map(gt, start, end)):
            return []
        if not (self.at or self.is_surface) and self._is_uncut(start, end, breaks):
            spans = [(k, start[k], end[k]) for k in reversed(range(len(end))) if end[k] > start[k]]
            holds = self._holds_in(start, end, breaks)
            return [Quadrature(*block(start, spans, order, 1)[:3])] if holds else []
        owns = []  # for each fixed axis, whether the box holds the upper and the lower side
        for axis, value in () if self.is_surface else self.at:
            a, b, slack = start[axis], end[axis], domain.slack.item(axis)
            if not a - slack <= value <= b + slack:
                return []
            owns.append(tuple(a == b or a <= value + side * slack <= b for side in (2, -2)))
            start[axis] = end[axis] = float(value)
        flat = tuple([(axis, value) for axis, value in enumerate(start) if value == end[axis]])
        division = self._divisions(breaks, flat, tuple(owns))
        if not division.is_reused and self._is_far_from(start, end):
            return []
        pieces = division.pieces(start, end, order)
        for piece in pieces if owns else ():
            piece.normals[:] = self.normal
        return [Quadrature(*piece[:3]) for piece in pieces]

    @cached_property
    def _cutters(self) -> Callable[[tuple[Expr, ...]], tuple[Cutter, Tape]]:
        return cache(self._cutter)

    @cached_property
    def _divisions(self) -> Callable[..., Division]:
        return lru_cache(DIVISIONS)(self._division)

    def _cutter(self, breaks: tuple[Expr, ...]) -> tuple[Cutter, Tape]:
        domain = self.domain
        edges = domain.edges([self.test, self.part, f.ONE if self.beyond is None else self.beyond])
        for test in breaks:
            with suppress(InputError):  # a break removes nothing, so a rule can do without it
                edges += edges_of(test, domain)
        return cutter_of(domain, tuple(dict.fromkeys(edges))), Tape.of([self.part, *breaks])

    def _division(
        self,
        breaks: tuple[Expr, ...],
        flat: tuple[tuple[int, float], ...],
        owns: tuple[tuple[bool, ...], ...],
    ) -> Division:
        """Return the place in the whole domain, with the `flat` axes held at their values."""
        cutter, tape = self._cutters(breaks)
        low, high = self.domain.low.tolist(), self.domain.high.tolist()
        for axis, value in flat:
            low[axis] = high[axis] = value
        if self.is_surface:
            return Boundary(cutter, low, high, partial(self._sides, tape))
        if self.at:
            owned = np.array([all(sides) for sides in product(*owns)])
            return Volume(cutter, low, high, partial(self._slice, tape, owned))
        return Volume(cutter, low, high, partial(self._volume, tape, [axis for axis, _ in flat]))

    def _is_uncut(self, low: Corner, high: Corner, breaks: tuple[Expr, ...]) -> bool:
        """Return whether no edge reaches the box, and it is no face on the domain's boundary."""
        domain, (cutter, _) = self.domain, self._cutters(breaks)
        low, high = low.copy(), high.copy()
        for axis, slack in enumerate(cutter.slack):
            is_flat = low[axis] == high[axis]
            low[axis], high[axis] = low[axis] - 2 * slack, high[axis] + 2 * slack
            if is_flat and (low[axis] < domain.low[axis] or high[axis] > domain.high[axis]):
                return False
        return cutter.is_clear(low, high)

    def _holds_in(self, low: Corner, high: Corner, breaks: tuple[Expr, ...]) -> bool:
        """Return whether an uncut box is in the place. Two that share a corner are alike."""
        corners, known = list(product(*zip(low, high, strict=True))), self._holds
        holds = next((known[corner] for corner in corners if corner in known), None)
        if holds is None:
            holds = bool(self._volume(self._cutters(breaks)[1], [], np.add([low], [high]) / 2))
        if len(known) > CORNERS:
            known.clear()
        known.update(dict.fromkeys(corners, holds))
        return holds

    @cached_property
    def is_surface(self) -> bool:
        """Return whether it is a boundary or an interface."""
        return bool(self.on) or self.beyond is not None

    @cached_property
    def normal(self) -> np.ndarray:
        """Return the normal of a slice that is one face of the box. Others have none."""
        domain, outward = self.domain, np.zeros(len(self.domain.names))
        for axis, value in self.at:
            if axis in domain.space:
                outward[axis] = int(value == domain.high[axis]) - int(value == domain.low[axis])
        return outward * (np.count_nonzero(outward) == 1)

    def _is_far_from(self, low: Corner, high: Corner) -> bool:
        """Return whether it lies on a shape that has no edge in the box."""
        if self.on in (None, "boundary", "box") or self.beyond is not None:
            return False
        shape, margin = self.domain.shape_of(str(self.on)), 4 * self.domain.slack
        box = low - margin, high + margin
        return not (shape.covered or any(edge.levels(*box) for edge in shape.edges))

    def _labels(self, tape: Tape, x: np.ndarray) -> np.ndarray:
        """Return 0 outside the part, and elsewhere a hash of which breaks hold."""
        labels = np.ones(x.shape[:-1], int)
        if len(tape.results) == 1 and self.part is f.ONE:
            return labels
        part, *breaks = tape(self.domain.points(x))
        for holds in breaks:
            labels = (2 * labels + (holds != 0)) % 1_000_000_000_039 + 1
        return labels * (part != 0)

    def _passes(self, around: np.ndarray, normals: np.ndarray) -> Any:
        """Return the place's test on a surface, given points on each side of it.

        A comparison that differs between the sides is an equality there: `<=` holds and `<` fails.
        """
        if self.test is f.ONE:
            return True

        def call(name: str, *args: Any) -> Any:
            result = operation(name)(*args)
            if name in ("lt", "le") and np.ndim(result) == 2:
                return result.all(axis=0) if name == "lt" else result.any(axis=0)
            return result

        values = self.domain.points(around) | self.domain.named_normals(normals)
        with np.errstate(all="ignore"):
            return tape_of(self.test).run(values, np.float64, call)[0] != 0

    def _around(self, x: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        """Return [sides, points, coordinates], just off `x` along these axes, upper side first."""
        return x + _steps(tuple(axes), x.shape[1]) * self.domain.slack

    def _volume(self, tape: Tape, flat: list[int], x: np.ndarray) -> np.ndarray:
        """Return the labels of points in a volume, or on a face across the `flat` axes."""
        domain = self.domain
        if not flat:
            return self._labels(tape, x) * (
                domain.in_shapes(x) & self._passes(x[None], self.normal)
            )
        around = self._around(x, flat)
        if ends := [axis for axis in flat if axis not in domain.walls]:
            around[..., ends] = around[..., ends].clip(domain.low[ends], domain.high[ends])
        labels = self._labels(tape, around) * (
            domain.in_shapes(around) & domain.box.contains(around)
        )
        return (labels[0] + 3 * labels[-1]) * (
            labels.all(axis=0) & self._passes(around, self.normal)
        )

    def _slice(self, tape: Tape, owned: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return the labels of points on a slice, which only one of two adjacent boxes may count.

        That is the box which holds the first side of the slice that is in the region. `owned` says
        which sides this box holds.
        """
        domain, axes = self.domain, [axis for axis, _ in self.at]
        around = self._around(x, axes)
        in_frame = ((domain.low <= around) & (around <= domain.high)).all(axis=2)
        inside = in_frame & domain.in_shapes(around)
        if len(axes) == len(domain.names) and not inside.any():  # at a sharp tip, or rounded
            inside = in_frame & domain.inside(domain.points(x))
        first = inside.argmax(axis=0)
        return self._labels(tape, around[first, np.arange(len(x))]) * (
            inside.any(axis=0) & owned[first] & self._passes(around, self.normal)
        )

    def _sides(
        self, tape: Tape, behind: np.ndarray, ahead: np.ndarray, normals: np.ndarray
    ) -> np.ndarray:
        """Return the labels of a surface between these points, positive if `ahead` is outside."""
        domain, both = self.domain, np.array([behind, ahead])
        inside = domain.box.contains(both) & domain.in_shapes(both)
        if self.beyond is not None:
            parted = (inside & (tape_of(self.beyond)(domain.points(both))[0] != 0))[::-1]
        elif self.on == "boundary":
            parted = ~inside[::-1]
        else:
            parted = domain.shape_of(self.on or "box").separates(self.on or "box", both, both[::-1])
        labels = self._labels(tape, both) * (inside & parted)
        labels = labels[0] - labels[1]
        return labels * self._passes(both, np.sign(labels)[:, None] * normals)

    def kinks(self, point: np.ndarray, least: float) -> np.ndarray:
        """Return where a boundary or an interface turns by over `least` radians, or ends.

        `point` gives the time and the parameters.
        """
        cutter, tape = self._cutters(())
        return find_kinks(self.domain, cutter.edges, point, partial(self._sides, tape), least).x


@cache
def _steps(axes: tuple[int, ...], columns: int) -> np.ndarray:
    steps = np.zeros((2 ** len(axes), columns))
    steps[:, axes] = list(product((2, -2), repeat=len(axes)))
    return steps[:, None]
