"""The shape of an inequality: the points at which a test of the coordinates holds."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import partial
from pinnsweep.formulas.tape import Points, evaluate, select, tape_of
from pinnsweep.geometry.exact import cutting
from pinnsweep.geometry.exact.cutter import cutter_of
from pinnsweep.geometry.exact.gauss import Piece
from pinnsweep.geometry.exact.levels import Edge, Quadric
from pinnsweep.geometry.exact.switches import edges_of
from pinnsweep.geometry.frame import Frame
from pinnsweep.geometry.patches import Patches, Surface
from pinnsweep.geometry.shapes.base import Shape
from pinnsweep.geometry.shapes.margin import Margin
from pinnsweep.geometry.shapes.surfaces import trace
from pinnsweep.support.errors import InputError

# By the number of axes, the share of the box's width under which `trace` may miss a hole.
SMALL = {1: 0.0, 2: 1 / 500, 3: 1 / 40}
# A piece counts as found if traced points lie within this share of the box's width of it.
NEAR = {1: 1e-9, 2: 1 / 200, 3: 1 / 20}
# A part that is too small to get points by its size gets this share of those of one face.
LEAST_SHARE = 0.25


class InequalityShape(Shape):
    def __init__(self, frame: Frame, name: str, test: Expr) -> None:
        super().__init__(frame, name, test)
        self._test, self.form = test, Margin(frame, test)
        self.axes = self.form.axes

    @property
    def test(self) -> Expr:
        return self._test

    @property
    def on_faces(self) -> Expr:
        return self.form.tight

    def contains(self, x: np.ndarray) -> np.ndarray:
        return evaluate(self.test, self.frame.points(x)) != 0

    def keeps(self, points: Points) -> np.ndarray:
        return self.form.keeps(points)

    @cached_property
    def edges(self) -> list[Edge]:
        return edges_of(self.test, self.frame)

    def patches(self, name: str) -> Iterator[Patches]:
        yield from (surface.swept(self.frame, self.axes) for surface in self._surfaces)

    def is_idle(self, name: str) -> bool:
        return not self._surfaces

    @cached_property
    def _surfaces(self) -> list[Surface]:
        """Return points on the boundary: those that ray casting finds, and the parts it misses."""
        traced = trace(self.form)
        found = [] if traced is None else [traced]
        with suppress(InputError):  # its exact edges are past a limit
            stated = len(self.axes) in SMALL and not tape_of(self.test).tables
            found += self._missed(traced) if stated else []
        return found

    def _missed(self, traced: Surface | None) -> list[Surface]:
        """Return the pieces of the exact boundary that are tiny, or far from the traced points."""
        from scipy.spatial import KDTree

        frame, axes, widths = self.frame, self.axes, 2 * self.frame.half
        pieces = [piece for box in self._search_boxes() for piece in self._pieces(*box)]
        if not pieces:
            return []
        ends = np.array([[piece.x.min(axis=0), piece.x.max(axis=0)] for piece in pieces]) / widths
        # A piece is part of a small hole if all that lies near it is small.
        reach, sizes = SMALL[len(axes)], np.ptp(ends, axis=1).max(axis=1)
        gaps = np.maximum(ends[:, None, 0] - ends[:, 1], ends[:, 0] - ends[:, None, 1]).max(axis=2)
        near = gaps <= sizes[:, None] / 2
        lost = (near * sizes).max(axis=1) < reach / 2
        # A thin slit's two sides are told apart by their normals.
        keys = [np.c_[p.x[:, axes] / widths[axes] / NEAR[len(axes)], p.normals] for p in pieces]
        known = np.full((1, keys[0].shape[1]), 1e300)
        if traced is not None:
            known = np.c_[traced.x[:, axes] / widths[axes] / NEAR[len(axes)], traced.normals]
        tree = KDTree(known)
        lost |= [
            np.median(tree.query(key)[0]) > 1 and size > reach
            for key, size in zip(keys, sizes, strict=True)
        ]
        missed = []
        for index in np.flatnonzero(lost):
            x, normals, weights, _ = pieces[index]
            share = max(sizes[index] ** (len(axes) - 1), LEAST_SHARE / near[index].sum())
            missed.append(Surface(x, normals, weights * (share / weights.sum())))
        return missed if set(axes) & set(frame.space) else []

    def _search_boxes(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the boxes in which to look for missed pieces.

        That is the whole plane. In three axes, where cutting is slow, it is a box around each small
        ellipsoid.
        """
        frame, axes = self.frame, self.axes
        own = np.isin(range(len(frame.names)), axes)
        if len(axes) < 3:
            yield np.where(own, frame.low, frame.centre), np.where(own, frame.high, frame.centre)
        for edge in self.edges if len(axes) == 3 else ():
            if isinstance(edge, Quadric):
                form = edge.curvature[np.ix_(axes, axes)] * -np.sign(edge.value)
                if np.linalg.eigvalsh(form).min() > 0:
                    radii = np.zeros(len(own))
                    radii[axes] = np.sqrt(2 * abs(edge.value) * np.linalg.inv(form).diagonal())
                    centre = np.where(own, edge.anchor, frame.centre)
                    ends = np.clip(
                        [centre - 1.1 * radii, centre + 1.1 * radii], frame.low, frame.high
                    )
                    if (radii / frame.half).max() < SMALL[3] / 2 and (ends[0] < ends[1])[
                        axes
                    ].all():
                        yield ends[0], ends[1]

    def _pieces(self, low: np.ndarray, high: np.ndarray) -> list[Piece]:
        frame = self.frame

        def sides(behind: np.ndarray, ahead: np.ndarray, _: np.ndarray) -> np.ndarray:
            both = np.stack([behind, ahead])
            inside = self.contains(both) * ((frame.low <= both) & (both <= frame.high)).all((0, 2))
            return inside[0].astype(int) - inside[1]

        cutter = cutter_of(frame, tuple(self.edges))
        surface = cutting.Boundary(cutter, low.tolist(), high.tolist(), sides)
        return surface.pieces(surface.low, surface.high, 32 if len(self.axes) < 3 else 8)

    def turns(self, axis: int, points: Points) -> bool:
        frame, margin = self.frame, self.form.margin
        space = [Symbol(frame.names[own]) for own in self.axes if own in frame.space]
        if len(space) < 2 or axis not in self.axes:
            return False
        points = select(points, self.form.touches(points))
        slopes, along = [partial(margin, x) for x in space], Symbol(frame.names[axis])
        gradient = np.array([evaluate(slope, points) for slope in slopes])
        change = np.array([evaluate(partial(slope, along), points) for slope in slopes])
        with np.errstate(all="ignore"):
            length = np.linalg.norm(gradient, axis=0)
            normal, change = gradient / length, change / length
            turn = np.linalg.norm(change - normal * (normal * change).sum(axis=0), axis=0)
        return not (turn * frame.half[axis] < 1e-9).all()
