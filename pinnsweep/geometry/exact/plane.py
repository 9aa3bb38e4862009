"""Quadrature in a rectangle that is cut by arcs: along the arcs, and between them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import hypot
from typing import Any

import numpy as np

from pinnsweep.geometry.exact.arcs import OFF_CENTRE, Arc, Curve, Straight, near, placed
from pinnsweep.geometry.exact.gauss import Accuracy, Piece, Sample, block, gauss, legendre, runs

Corner = list[float]  # a box is flat along an axis where its low and high corners agree
Ends = tuple[float, float]
Label = Callable[[np.ndarray], np.ndarray]  # gives each point a number, or 0 to leave it out
# Labels an edge, given points just behind and ahead of it and its unit normal, which points ahead.
# One normal may stand for all the points.
Across = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
TOGETHER = 3  # trial rules that are sampled at once, as that costs little more than one
# The labels to the left and to the right of an arc, or None for each if they are not certain.
Sides = tuple[int | None, int | None]
UNKNOWN: Sides = (None, None)
_DISTANCES = np.reshape([0, -1e3, -1e6, 1, 1e3, 1e6], (-1, 1, 1))


@dataclass(slots=True)
class Gap:
    """An interval of a line, between two arcs by their numbers. A face has the number -1."""

    low: float
    high: float
    below: int
    above: int
    label: int | None


def distinct(low: float, values: Sequence[float], high: float, slack: float) -> list[float]:
    """Return the ends and the values between them, in order, no two within `slack`."""
    kept = [low]
    for value in sorted(values):
        if kept[-1] + slack < value < high - slack:
            kept.append(value)
    return [*kept, high]


class Rectangle:
    """The box from `low` to `high`, which has extent along just two axes."""

    def __init__(self, low: Corner, high: Corner, axes: Sequence[int], slack: Corner) -> None:
        self.point, self.axes, (i, j) = low, axes, axes
        self.low, self.high, self.slack = (low[i], low[j]), (high[i], high[j]), (slack[i], slack[j])
        self.widths = (high[i] - low[i], high[j] - low[j])

    def embed(self, x: Any, y: Any) -> np.ndarray:
        points = np.empty((len(x), len(self.point)))
        if len(self.point) > 2:
            points[:] = self.point
        points[:, self.axes[0]], points[:, self.axes[1]] = x, y
        return points

    def sides(self, arcs: Sequence[Arc]) -> tuple[np.ndarray, np.ndarray]:
        """Return a point just behind each arc, and one just ahead of it along its gradient."""
        rows, (sx, sy) = [], self.slack
        for arc in arcs:
            x, y = arc.sample(self.widths)
            gx, gy = arc.curve.gradient(x, y)
            size = hypot(gx * sx, gy * sy) / 2 or 1.0
            rows.append((x, y, gx * sx * sx / size, gy * sy * sy / size))
        x, y, dx, dy = np.array(rows).T
        return self.embed(x - dx, y - dy), self.embed(x + dx, y + dy)

    def across(self, arcs: Sequence[Arc], sides: Across, space: np.ndarray) -> np.ndarray:
        """Return the label of each arc. A positive one has the outside ahead of it."""
        if not arcs:
            return np.zeros(0, int)
        behind, ahead = self.sides(arcs)
        pairs = zip(arcs, behind, strict=True)
        normals = np.array([arc.curve.slopes(x[None])[0] for arc, x in pairs])
        normals *= space * np.sign((normals * (ahead - behind)).sum(axis=1, keepdims=True))
        return sides(behind, ahead, normals / (np.linalg.norm(normals, axis=1)[:, None] + 1e-300))

    def rejoined(self, arcs: Sequence[Arc], labels: Sequence[Any]) -> list[tuple[Arc, Any]]:
        """Return the labelled arcs, merging consecutive parts of one curve with one label."""
        kept: list[tuple[Arc, Any]] = []
        for arc, label in zip(arcs, labels, strict=True):
            last = kept[-1][0] if kept and kept[-1][1] == label else None
            if last and last.curve is arc.curve and near(last.end, arc.start, self.slack):
                kept[-1] = (Arc(last.start, arc.end, arc.curve), label)
            elif label:
                kept.append((arc, label))
        return kept

    def parts(self, arcs: Sequence[Arc], label: Label) -> list[tuple[Arc, Sides]]:
        """Return the arcs that have different labels on their two sides, with those labels.

        Several distances from the arc are tried, because labels on a face are evaluated slightly
        off its plane. The labels are given only if they agree at all, and all along the curve.
        """
        if not arcs:
            return []
        first, second = self.sides(arcs)
        x = first + _DISTANCES * (second - first)
        rows = label(x.reshape(-1, len(self.point))).reshape(2, 3, -1).transpose(2, 0, 1).tolist()
        steps, sides = (second - first)[:, self.axes].tolist(), dict[Curve, Sides]()
        stretches, stretch, before = [], 0, (list[int](), list[int]())
        for ((x0, y0), (x1, y1), curve), row, (dx, dy) in zip(arcs, rows, steps, strict=True):
            left, right = row[::-1] if (x1 - x0) * dy > (y1 - y0) * dx else row
            stretch += left != before[0] and right != before[1]  # another arc crosses it here
            before = left, right
            stretches.append(stretch * (left != right or curve.level.blurred))
            if stretches[-1]:
                own = (left[0], right[0]) if len({*left}) == len({*right}) == 1 else UNKNOWN
                sides[curve] = own if sides.get(curve, own) == own else UNKNOWN
        return [(arc, sides[arc.curve]) for arc, _ in self.rejoined(arcs, stretches)]

    def cells(
        self, parts: Sequence[tuple[Arc, Sides]], label: Label, accuracy: Accuracy
    ) -> Iterator[Piece]:
        """Yield the labelled curved trapezoids between the arcs.

        Each takes its label from the arcs beside it if they tell, since `label` may be slow.
        """
        arcs = [arc for arc, _ in parts]
        curved = [arc for arc in arcs if not isinstance(arc.curve, Straight)] or arcs
        extents = [sum([abs(a.end[k] - a.start[k]) for a in curved]) for k in (0, 1)]
        axis = int(extents[1] / self.widths[1] > extents[0] / self.widths[0])
        spans = [arc.span(axis) for arc in arcs]
        ends = [end for span in spans for end in span]
        ends = distinct(self.low[axis], ends, self.high[axis], self.slack[axis])
        ahead = sorted(range(len(arcs)), key=spans.__getitem__, reverse=True)
        slabs, samples, crossing, row = [], [], [], None
        for start, end in pairwise(ends):
            at = start + OFF_CENTRE * (end - start)
            while ahead and spans[ahead[-1]][0] < at:
                crossing.append(ahead.pop())
            crossing = [k for k in crossing if at < spans[k][1]]
            slabs.append(gaps := self._gaps(parts, crossing, axis, at))
            if gaps and not crossing:
                row = self._row(parts, 1 - axis) if row is None else row
                gaps[0].label = next((gap.label for gap in row if gap.low < at < gap.high), None)
            for gap in gaps:
                if gap.label is None:
                    samples.append(
                        (gap, placed(axis, at, gap.low + OFF_CENTRE * (gap.high - gap.low)))
                    )
        if samples:
            unknown, points = zip(*samples, strict=True)
            found = label(self.embed(*zip(*points, strict=True))).tolist()
            for gap, own in zip(unknown, found, strict=True):
                gap.label = own
        contents = [[(g.below, g.above, g.label) for g in slab if g.label] for slab in slabs]
        for (below, above, own), start, end in runs(ends, contents):
            if below == above == -1:
                across = (self.axes[1 - axis], self.low[1 - axis], self.high[1 - axis])
                yield block(
                    self.point, [(self.axes[axis], start, end), across], accuracy.order, own
                )
            else:
                bounds = [arcs[k] if k >= 0 else None for k in (below, above)]
                yield self._cell(axis, (start, end), bounds, own, accuracy)

    def _gaps(
        self, parts: Sequence[tuple[Arc, Sides]], crossing: list[int], axis: int, at: float
    ) -> list[Gap]:
        """Return the intervals between the arcs that cross the line where this axis has a value."""
        floor, ceiling, slack = self.low[1 - axis], self.high[1 - axis], self.slack[1 - axis]
        stack = sorted([(float(parts[k][0].curve.height(axis, at)), k) for k in crossing])
        is_ordered = all(b[0] - a[0] > slack for a, b in pairwise(stack))
        gaps = [gap := Gap(floor, ceiling, -1, -1, None)]
        for height, k in stack:
            arc, sides = parts[k]
            over, under = sides if (arc.start[axis] < arc.end[axis]) != axis else sides[::-1]
            over, under = (over, under) if is_ordered else UNKNOWN
            if not floor + slack < height < ceiling - slack:
                height, k = (floor if height <= floor + slack else ceiling), -1
            gap.high, gap.above = height, k
            gap.label = under if len(gaps) == 1 or gap.label == under else None
            gaps.append(gap := Gap(height, ceiling, k, -1, over))
        return [gap for gap in gaps if gap.high - gap.low > slack]

    def _row(self, parts: Sequence[tuple[Arc, Sides]], axis: int) -> list[Gap]:
        """Return the gaps on a line across this axis that meets an arc, and the end of none."""
        spans, slack = [arc.span(axis) for arc, _ in parts], self.slack[axis]
        start, end = max(spans, key=lambda span: span[1] - span[0], default=(0, 0))
        at = start + OFF_CENTRE * (end - start)
        if any(abs(end - at) <= slack for span in spans for end in span):
            return []
        return self._gaps(parts, [k for k, (a, b) in enumerate(spans) if a < at < b], axis, at)

    def _cell(
        self, axis: int, span: Ends, bounds: list[Arc | None], label: int, accuracy: Accuracy
    ) -> Piece:
        (lower, upper), floor, ceiling = bounds, self.low[1 - axis], self.high[1 - axis]
        forward, upward = accuracy.wave[self.axes[axis]], accuracy.wave[self.axes[1 - axis]]

        def columns(along: np.ndarray) -> tuple[np.ndarray, ...]:
            bottom = lower.curve.height(axis, along) if lower else np.full(len(along), floor)
            depth = abs((upper.curve.height(axis, along) if upper else ceiling) - bottom)
            return along, bottom, depth

        def sample(along: np.ndarray) -> tuple[np.ndarray, ...]:
            """The wave's integral from bottom to top is known in closed form."""
            _, bottom, depth = found = columns(along)
            half, integrands = upward / 2 * depth, np.empty((len(along), 2), complex)
            phases = forward * (along - span[0]) + upward * (bottom - floor) + half
            integrands[:, 0] = depth
            integrands[:, 1] = np.exp(1j * phases) * (np.sin(half) * (2 / upward))
            return integrands, *found

        arcs = [arc for arc in bounds if arc]
        weights, along, bottom, depth = _along(columns, sample, axis, span, arcs, accuracy)
        across, shares = legendre(accuracy.order)
        heights = (bottom[:, None] + depth[:, None] * across).ravel()
        x = self.embed(*placed(axis, along.repeat(len(across)), heights))
        return Piece(x, np.zeros(x.shape), ((weights * depth)[:, None] * shares).ravel(), label)

    def facet(self, arc: Arc, label: int, space: np.ndarray, accuracy: Accuracy) -> Piece:
        """Return a rule along a labelled arc.

        The weights are areas of the whole surface in space, per unit length of the other axes.
        """
        axis, curve, (i, j) = arc.longer_axis(self.widths), arc.curve, self.axes

        def columns(along: np.ndarray) -> tuple[np.ndarray, ...]:
            x = self.embed(*placed(axis, along, curve.height(axis, along)))
            gradient, middle = curve.slopes(x), len(x) // 2
            gx, gy = curve.gradient(x.item(middle, i), x.item(middle, j))
            ahead = gx * gradient.item(middle, i) + gy * gradient.item(middle, j)
            normals = gradient * space
            sizes = np.sqrt(np.add.reduce(normals * normals, 1))
            normals /= (sizes if label * ahead > 0 else -sizes)[:, None]
            return x, normals, sizes, abs(gradient[:, self.axes[1 - axis]])

        def sample(along: np.ndarray) -> tuple[np.ndarray, ...]:
            x, normals, sizes, slopes = found = columns(along)
            return accuracy.integrands(x, normals, sizes / slopes), *found

        found = _along(columns, sample, axis, arc.span(axis), [arc], accuracy)
        weights, x, normals, sizes, slopes = found
        return Piece(x, normals, weights * sizes / slopes, (curve.level, label))


def _along(
    columns: Sample, sample: Sample, axis: int, span: Ends, arcs: list[Arc], accuracy: Accuracy
) -> list[np.ndarray]:
    """Return the weights of a rule along the arcs, and `columns` at its nodes."""
    if all(isinstance(arc.curve, Straight) for arc in arcs):
        along, weights = gauss(*span, accuracy.order)
        return [weights, *columns(along)]
    singular = [point for arc in arcs for point in arc.curve.singular[axis]]
    return accuracy.fit(sample, span, singular, TOGETHER)
