"""The box, and the inequalities and polygons that cut it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import partial, symbols_in
from pinnsweep.formulas.tape import Points, evaluate, select
from pinnsweep.geometry.corners import Corners, find_corners
from pinnsweep.geometry.levels import Edge, Frame, Outline
from pinnsweep.geometry.polygons import ROUNDING, CrossSection, Polygon
from pinnsweep.geometry.samplers import sobol
from pinnsweep.geometry.switches import level_formulas, level_of, switches


@dataclass(frozen=True, eq=False)
class Domain:
    names: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    region: dict[str, Expr | Polygon]  # tests that all hold inside, and polygons
    periodic: tuple[int, ...] = ()
    parameters: tuple[int, ...] = ()  # the last axes, which have no boundary

    @property
    def centre(self) -> np.ndarray:
        return (self.low + self.high) / 2

    @property
    def half(self) -> np.ndarray:
        return (self.high - self.low) / 2

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        return {x: (float(self.low[i]), float(self.high[i])) for i, x in enumerate(self.names)}

    @property
    def time(self) -> int | None:
        return self.names.index("t") if "t" in self.names else None

    @property
    def space(self) -> list[int]:
        """Return the axes that are neither time nor a parameter."""
        return [i for i in range(len(self.names)) if i not in (self.time, *self.parameters)]

    @cached_property
    def walls(self) -> list[int]:
        """Return the axes whose ends are boundaries."""
        return [axis for axis in self.space if axis not in self.periodic]

    @cached_property
    def frame(self) -> Frame:
        return Frame.of(self.names, self.low, self.high)

    @cached_property
    def corners(self) -> Corners:
        def inside(x: np.ndarray) -> np.ndarray:
            return self.in_walls(x) & self.in_shapes(x)

        return find_corners(self.frame, self.edges([]), self.space, inside)

    def switches(self, formula: Expr) -> list[Expr]:
        """Return the tests of the coordinates at whose edges the formula jumps or has a kink."""
        return switches(formula, self.names)

    def edges(self, tests: Sequence[Expr]) -> list[Edge]:
        """Return the edges of the region and of these tests."""
        tests = [*(self.region[name] for name in self.cuts), *tests]
        formulas = dict.fromkeys(each for test in tests for each in level_formulas(test))
        for formula in formulas.keys() - self._levels.keys():
            self._levels[formula] = level_of(formula, self.frame)
        return [*(self._levels[formula] for formula in formulas), *self._outlines]

    @cached_property
    def _levels(self) -> dict[Expr, Edge]:
        return {}

    @cached_property
    def _outlines(self) -> list[Edge]:
        if not self.section:
            return []
        axes = self.section.axes
        return [Outline.straight(self.frame, axes, *each) for each in self.section.segments()]

    def in_walls(self, x: np.ndarray) -> np.ndarray:
        return ((self.low <= x) & (x <= self.high))[..., self.walls].all(axis=-1)

    def in_shapes(self, x: np.ndarray, only: str | None = None) -> np.ndarray:
        """Return whether all entries of the region, or one, keep these points, with no slack."""
        result = np.ones(x.shape[:-1], bool)
        for name, entry in self.region.items():
            if only not in (None, name):
                continue
            if self.section and name in self.polygons:
                result &= self.section.holds(list(self.polygons).index(name), x)
            else:
                result &= evaluate(entry, self.points(x)) != 0
        return result

    @cached_property
    def cuts(self) -> dict[str, Cut]:
        return {k: Cut(self, v) for k, v in self.region.items() if k not in self.polygons}

    @cached_property
    def polygons(self) -> dict[str, Polygon]:
        return {name: each for name, each in self.region.items() if isinstance(each, Polygon)}

    @cached_property
    def section(self) -> CrossSection | None:
        polygons = list(self.polygons.values())
        return CrossSection(polygons, self.low, self.high) if polygons else None

    def points(self, x: np.ndarray) -> Points:
        """Return named columns from an array with the coordinates along its last axis."""
        return {name: x[..., axis] for axis, name in enumerate(self.names)}

    def array(self, points: Points) -> np.ndarray:
        return np.stack([points[name] for name in self.names], axis=-1)

    def inside(self, points: Points) -> np.ndarray:
        """Return whether points of the box are in the region, its edge included."""
        result = np.ones(points[self.names[0]].shape, bool)
        for cut in self.cuts.values():
            result &= cut.keeps(points)
        if self.section:
            result &= self.section.keeps([points[self.names[i]] for i in self.section.axes])
        return result

    def spell(self, points: Points, row: int) -> str:
        return ", ".join(f"{name} = {points[name][row]:.6g}" for name in self.names)


class Cut:
    """One inequality, as a margin that is positive inside and zero where it is tight."""

    def __init__(self, domain: Domain, test: Expr) -> None:
        self.domain = domain
        self.margin = margin(test)
        used = symbols_in(self.margin)
        self.axes = [axis for axis, name in enumerate(domain.names) if Symbol(name) in used]
        spread = sobol((0,), range(1), 256, len(domain.names))[0]
        usual = abs(evaluate(self.margin, domain.points(domain.low + 2 * domain.half * spread)))
        usual = usual[np.isfinite(usual)]
        self.tolerance = ROUNDING * float(np.median(usual)) if usual.size else 0.0

    def keeps(self, points: Points) -> np.ndarray:
        values = evaluate(self.margin, points)
        kept, near = np.array(values >= 0), (values < 0) & (values >= -self.tolerance)
        if near.any():
            place = {x: np.broadcast_to(points[x], near.shape) for x in self.domain.names}
            kept[near] = self.touches(select(place, near))
        return kept

    def touches(self, points: Points) -> np.ndarray:
        return evaluate(self.tight, points) != 0

    @cached_property
    def tight(self) -> Expr:
        """Return the test for the surface. A flat margin is small far from it, so slopes count."""
        size, domain = f.absolute(self.margin), self.domain
        reach = sum(
            f.number(100 * ROUNDING * domain.half[axis])
            * f.absolute(partial(self.margin, Symbol(domain.names[axis])))
            for axis in self.axes
        )
        return f.all_of(f.le(size, f.number(self.tolerance)), f.negation(f.lt(reach, size)))

    def normals(self, x: np.ndarray) -> np.ndarray:
        """Return unnormalised outward normals in space, at points on this cut's surface."""
        points = self.domain.points(x)
        slopes = (
            np.zeros(len(x))
            if axis not in self.domain.space
            else -evaluate(partial(self.margin, Symbol(name)), points)
            for axis, name in enumerate(self.domain.names)
        )
        return np.stack(list(slopes), axis=1)


def margin(test: Expr) -> Expr:
    if test.is_Number:
        return 2 * test - 1
    if test.func in (f.lt, f.le):
        return test.args[1] - test.args[0]
    inner = [margin(arg) for arg in test.args]
    if test.func is f.negation:
        return -inner[0]
    return f.smallest(*inner) if test.func is f.all_of else f.largest(*inner)


def bisect(
    holds: Callable[[np.ndarray], np.ndarray], yes: np.ndarray, no: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find by bisection where a test changes, between rows where it holds and where it fails."""
    for _ in range(60):
        middle = (yes + no) / 2
        passed = holds(middle)[:, None]
        yes, no = np.where(passed, middle, yes), np.where(passed, no, middle)
    return yes, no
