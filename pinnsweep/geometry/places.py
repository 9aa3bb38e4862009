"""Where a term holds, as a map from the unit cube, so that every sampler works in every place."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from math import ceil

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import normal
from pinnsweep.formulas.tape import Points, count, evaluate, join, select
from pinnsweep.geometry.patches import Patches
from pinnsweep.geometry.quadrature import Locus
from pinnsweep.geometry.samplers import Key, Sampler, even_points, lattice, sobol

SURVEY = 1024  # points on which scales are measured and formulas checked
CANDIDATES = 2**20  # drawn at one time, at most, in rejection sampling
BESIDE = 100  # times the frame's slack: the step from a surface to either side of it


class Place:
    """The points of the patches that lie in the region and pass the test."""

    def __init__(self, locus: Locus, patches: Patches, dimensions: int, test: Expr) -> None:
        self.locus, self.patches, self.dimensions, self.test = locus, patches, dimensions, test
        self.domain = domain = locus.domain
        self.quadrature = locus.quadrature
        self.has_normals = bool(patches.normals.any(axis=1).all())
        fixed = dict(locus.at).keys() & set(domain.space)
        self.has_sides = self.has_normals and len(fixed) <= 1  # unlike a point or a line on a face
        self.has_volume = dimensions == len(domain.names)
        self._whole = test == 1 and locus.part == 1 and not domain.region
        self._edges = np.concatenate([[0], np.cumsum(patches.shares)]) / patches.shares.sum()

    def within(self, test: Expr) -> Place:
        """Return the part of this place where the test holds; on a boundary, on its inner side."""
        locus = replace(self.locus, part=f.all_of(self.locus.part, test))
        own = self.test if self.has_sides else f.all_of(self.test, test)
        return Place(locus, self.patches, self.dimensions, own)

    def edge(self, test: Expr, beyond: Expr = f.ONE) -> Locus:
        """Return the surface in the region where the test ceases to hold, and `beyond` holds."""
        part = f.all_of(self.locus.part, test)
        return replace(self.locus, part=part, beyond=f.all_of(f.negation(test), beyond))

    def accepts(self, points: Points) -> np.ndarray:
        accepted = self.domain.inside(points) & (evaluate(self.test, points) != 0)
        if self.has_sides and self.locus.part != 1:
            accepted &= evaluate(self.locus.part, self.beside(points, -1)) != 0
        return accepted

    def beside(self, points: Points, side: int) -> Points:
        """Return points of a surface, moved just to its outer side for 1 and its inner for -1."""
        steps = zip(self.domain.names, side * BESIDE * self.domain.slack, strict=True)
        return {x: points[x] + step * points.get(normal(x).name, 0) for x, step in steps}

    def probe(self, points: int) -> Points:
        """Return the accepted ones of so many Sobol candidates, or a finite place's points."""
        if self.dimensions:
            candidates = self._map(even_points(points, self.dimensions))
        else:
            candidates = self._points(self.patches.low, self.patches.normals)
        return select(candidates, self.accepts(candidates))

    @cached_property
    def acceptance(self) -> float:
        if self._whole:
            return 1.0
        for candidates in (4096, 2**17):
            if (found := count(self.probe(candidates))) >= 400 or not self.dimensions:
                break
        return found / candidates

    @cached_property
    def survey(self) -> Points:
        """Return a fixed sample of the place, on which scales are measured and formulas checked."""
        return self.draw(sobol, (0, 0), range(1), SURVEY)

    def draw(self, sampler: Sampler, key: Key, draws: range, points: int) -> Points:
        """Return the given number of points for each draw, one draw after another."""
        if not self.dimensions:
            return {name: np.tile(column, len(draws)) for name, column in self.probe(0).items()}
        if self._whole:
            unit = sampler(key, draws, points, self.dimensions)
            return self._map(unit.reshape(-1, self.dimensions))
        tries = min(ceil((points + 4 * points**0.5) / self.acceptance), CANDIDATES)
        stride = max(CANDIDATES // tries, 1)
        chunks = (draws[start : start + stride] for start in range(0, len(draws), stride))
        return join([self._reject(sampler, key, chunk, points, tries) for chunk in chunks])

    def grid(self, points: int) -> Points:
        """Return an even grid that has about the given number of points in this place."""
        if not self.dimensions:
            return self.probe(0)
        cells = points / self.acceptance
        side = max(round((cells / max(self.patches.shares.sum(), 1)) ** (1 / self.dimensions)), 1)
        others = [side] * (self.dimensions - 1)
        candidates = self._map(lattice([max(round(cells / np.prod(others)), 1), *others]))
        found = select(candidates, self.accepts(candidates))
        return found if count(found) else self.grid(2 * points)

    def _reject(self, sampler: Sampler, key: Key, draws: range, points: int, tries: int) -> Points:
        """Sample by rejection, taking further candidates for any draw that falls short."""
        unit = sampler(key, draws, tries, self.dimensions)
        candidates = self._map(unit.reshape(-1, self.dimensions))
        accepted = self.accepts(candidates).reshape(len(draws), tries)
        order = np.argsort(~accepted, axis=1, kind="stable")
        rows = order[:, np.arange(points) % tries] + tries * np.arange(len(draws))[:, None]
        result = select(candidates, rows.ravel())
        found = accepted.sum(axis=1)
        for index in np.flatnonzero(found < points):
            have, attempt = found[index], 0
            while have < points:
                attempt += 1
                unit = sampler((*key, attempt), draws[index : index + 1], tries, self.dimensions)
                more = self._map(unit[0])
                more = select(more, np.flatnonzero(self.accepts(more))[: points - have])
                for name, column in more.items():
                    result[name][index * points + have :][: len(column)] = column
                have += count(more)
        return result

    def _map(self, unit: np.ndarray) -> Points:
        """Map the unit cube to the patches. Its first axis picks a patch and a position in it."""
        low, high, normals, sources, _ = self.patches
        if len(low) == 1:
            x = low + (high - low) * unit[:, sources[0]]
            return self._points(x, np.broadcast_to(normals, x.shape))
        patch = np.searchsorted(self._edges[1:-1], unit[:, 0], side="right")
        along = (unit[:, 0] - self._edges[patch]) / np.diff(self._edges)[patch]
        moves = np.take_along_axis(np.column_stack([along, unit[:, 1:]]), sources[patch], axis=1)
        return self._points(low[patch] + (high - low)[patch] * moves, normals[patch])

    def _points(self, x: np.ndarray, normals: np.ndarray) -> Points:
        points = self.domain.points(x)
        if self.has_normals:
            points |= self.domain.named_normals(normals)
        return points
