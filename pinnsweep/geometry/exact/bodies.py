"""The edges of a body from a mesh: arcs in a plane, and quadrics or triangles in a solid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from pinnsweep.formulas.bodies import ANCHOR, DEVIATION, GRADIENT, HESSIAN, VALUE, Body
from pinnsweep.geometry.exact.arcs import Arc, Conic, Curve, Level, Straight, Vector, clip
from pinnsweep.geometry.exact.levels import Edge, Outline, Quadric
from pinnsweep.geometry.frame import Frame

SMOOTH = np.cos(np.radians(30))  # the least cosine between the normals of one curve's segments
LEVEL = 0.1  # a segment with less slope lies along an axis


@lru_cache(64)
def body_edges(body: Body, frame: Frame, axes: tuple[int, ...]) -> list[Edge]:
    if len(axes) == 2:
        return [Outline(frame, sorted(axes), list(_arcs(body, frame, axes)))]
    edges: list[Edge] = []
    boxes: dict[bytes, list[np.ndarray]] = {}
    for sheet in np.unique(body.bends):
        corners, quadric = body.corners[body.bends == sheet], body.quadrics[sheet]
        if not quadric.any():
            edges.append(Faceted(frame, axes, corners))
            continue
        ends = np.array([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))])
        pad = 3 * body.quadrics[:, DEVIATION].max()
        boxes.setdefault(quadric[:DEVIATION].tobytes(), []).append(
            ends + pad * np.array([[-1], [1]])
        )
    for seam in body.seams:
        boxes.setdefault(seam[:DEVIATION].tobytes(), []).append(seam[DEVIATION:].reshape(2, 3))
    fitted = {key: Bounded(frame, axes, np.frombuffer(key), own) for key, own in boxes.items()}
    for seam in body.seams:  # its two sides' triangles meet along chords of it
        fitted[seam[:DEVIATION].tobytes()].blurred = bool(seam[HESSIAN].any())
    return [*fitted.values(), *edges]


def _arcs(body: Body, frame: Frame, axes: tuple[int, ...]) -> Iterator[Arc]:
    order, own = np.argsort(axes), sorted(axes)
    rows = (body.corners[..., order].tolist(), body.normals[:, order].tolist(), body.bends.tolist())
    for (start, end), normal, bend in zip(*rows, strict=True):
        anchor, slope, curvature = np.zeros((3, len(frame.names)))
        anchor[own], slope[own], curvature[own] = start, normal, bend
        level = Quadric(frame, anchor, 0.0, slope, np.diag(curvature))
        if not bend:
            yield Arc(start, end, Straight(level, start, end))
            continue
        middle = (n + bend * (b - a) / 2 for n, a, b in zip(normal, start, end, strict=True))
        signs = [1 if slope > 0 else -1 for slope in middle]
        curve = Conic(level, start, (bend / 2, 0.0, bend / 2, *normal, 0.0), signs)
        curve.singular = [
            [x + (side - n) / bend for side in (-1, 1)] for x, n in zip(start, normal, strict=True)
        ]
        yield Arc(start, end, curve)


class Bounded(Quadric):
    """A quadric that is an edge only inside some boxes."""

    extent: np.ndarray

    def __init__(
        self, frame: Frame, axes: Sequence[int], row: np.ndarray, boxes: list[np.ndarray]
    ) -> None:
        embed, self.own = np.eye(len(frame.names))[list(axes)], list(axes)
        curvature = embed.T @ row[HESSIAN].reshape(3, 3) @ embed
        super().__init__(
            frame, row[ANCHOR] @ embed, float(row[VALUE]), row[GRADIENT] @ embed, curvature
        )
        self.boxes = np.tile([frame.low, frame.high], (len(boxes), 1, 1))
        self.boxes[..., self.own] = boxes
        self.extent = np.array([self.boxes[:, 0].min(axis=0), self.boxes[:, 1].max(axis=0)])

    def levels(self, low: Vector, high: Vector) -> Sequence[Level]:
        if not super().levels(low, high):
            return ()
        meets = ((self.boxes[:, 0] <= high) & (low <= self.boxes[:, 1])).all(axis=1).any()
        return (self,) if meets else ()

    def arcs(self, point: Vector, axes: Sequence[int]) -> Sequence[Arc]:
        low, high, slack = (each[list(axes)].tolist() for each in (*self.extent, self.frame.slack))
        return [part for arc in super().arcs(point, axes) if (part := clip(arc, low, high, slack))]


class Faceted(Level):
    """A curved surface of triangles. Rules treat it as smooth, so they are not exact on it."""

    rough = True

    def __init__(self, frame: Frame, axes: Sequence[int], corners: np.ndarray) -> None:
        self.frame, self.axes = frame, tuple(sorted(axes))
        self.corners = corners[..., np.argsort(axes)]
        self.low, self.high = self.corners.min(axis=1), self.corners.max(axis=1)
        self.normals = np.cross(*(self.corners[:, k] - self.corners[:, 0] for k in (1, 2)))
        self._slice = lru_cache(256)(self._cut)

    def _within(self, low: Vector, high: Vector) -> np.ndarray:
        low, high = (
            (end + k * self.frame.slack)[list(self.axes)] for k, end in ((-1, low), (1, high))
        )
        return np.asarray(((self.low <= high) & (low <= self.high)).all(axis=1))

    def levels(self, low: Vector, high: Vector) -> Sequence[Level]:
        return (self,) if self._within(low, high).any() else ()

    def survey(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, (slopes, *ends) = self._within(low, high), np.zeros((3, len(low)))
        slopes[list(self.axes)] = abs(self.normals[own]).sum(axis=0)
        for end, value in zip(ends, (self.low[own].min(0), self.high[own].max(0)), strict=True):
            end[list(self.axes)] = value
        return slopes, np.array(ends)

    def roots(self, point: Vector, axis: int) -> Sequence[float]:
        plane = sorted([axis, next(other for other in self.axes if other != axis)])
        return Outline(self.frame, plane, self.arcs(point, plane)).roots(point, axis)

    def arcs(self, point: Vector, axes: Sequence[int]) -> Sequence[Arc]:
        (across,) = (k for k, axis in enumerate(self.axes) if axis not in axes)
        return self._slice(across, float(point[self.axes[across]]))

    def _cut(self, across: int, at: float) -> list[Arc]:
        slack, plane = self.frame.slack[list(self.axes)], [k for k in range(3) if k != across]
        near = (self.low[:, across] <= at + slack[across]) & (
            at - slack[across] <= self.high[:, across]
        )
        segments = {}
        for corners, normal in zip(self.corners[near].tolist(), self.normals[near], strict=True):
            heights = [(p[across] - at) * (abs(p[across] - at) > slack[across]) for p in corners]
            ends = {
                (p[plane[0]], p[plane[1]]) for p, h in zip(corners, heights, strict=True) if not h
            }
            for a, b in ((a, b) for a in range(3) for b in range(3) if heights[a] < 0 < heights[b]):
                share = heights[a] / (heights[a] - heights[b])
                x, y = (corners[a][k] + share * (corners[b][k] - corners[a][k]) for k in plane)
                ends.add((x, y))
            if len(ends) == 2 and normal[plane].any():
                # Segments that run nearly along an axis form one curve, even if their slope changes
                # sign.
                gx, gy = normal[plane]
                way = 0 if abs(gx) < LEVEL * abs(gy) else 1 if abs(gy) < LEVEL * abs(gx) else 2
                start, end = sorted(ends, key=itemgetter(way % 2))
                side = np.sign(gx * (end[1] - start[1]) - gy * (end[0] - start[0]))
                key = (way + 2 * (way == 2 and gx * gy > 0), start[way % 2], start, end)
                segments[key] = normal * side / np.linalg.norm(normal)
        chains: dict[tuple[Any, ...], tuple[list[Any], list[np.ndarray]]] = {}
        finished: list[tuple[list[Any], list[np.ndarray]]] = []
        for (way, _, start, end), normal in sorted(segments.items(), key=lambda item: item[0]):
            knots, normals = chains.pop((start, way), ([], []))
            if not (knots and normals[-1] @ normal > SMOOTH):
                finished.append((knots := [start], normals := []))
            knots.append(end)
            normals.append(normal)
            chains[end, way] = knots, normals
        curves = [Polyline(self, plane, np.array(k), np.array(n)) for k, n in finished]
        return [Arc(c.knots[0].tolist(), c.knots[-1].tolist(), c) for c in curves]


class Polyline(Curve):
    """Where a plane cuts a sheet of triangles."""

    def __init__(
        self, sheet: Faceted, plane: list[int], knots: np.ndarray, normals: np.ndarray
    ) -> None:
        self.level, self.knots, self.normals, self.plane = sheet, knots, normals, plane
        self.way = np.sign(knots[-1] - knots[0])

    def height(self, axis: int, along: Any) -> Any:
        knots = self.knots[:: 1 if self.way[axis] >= 0 else -1]
        return np.interp(along, np.maximum.accumulate(knots[:, axis]), knots[:, 1 - axis])

    def _normals(self, x: Any, y: Any) -> np.ndarray:
        walked = x * self.way[0] + y * self.way[1]
        return self.normals[np.searchsorted(self.knots[1:-1] @ self.way, walked)]

    def gradient(self, x: Any, y: Any) -> tuple[Any, Any]:
        normals = self._normals(x, y)
        return normals[..., self.plane[0]][()], normals[..., self.plane[1]][()]

    def slopes(self, x: np.ndarray) -> np.ndarray:
        axes, slopes = self.level.axes, np.zeros(x.shape)
        slopes[:, axes] = self._normals(*(x[:, axes[k]] for k in self.plane))
        return slopes
