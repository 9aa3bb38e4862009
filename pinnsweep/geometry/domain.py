"""The box, and the shapes that cut it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import and_

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import normal
from pinnsweep.formulas.tape import Points
from pinnsweep.geometry.exact.corners import Corners, find_kinks
from pinnsweep.geometry.exact.levels import Edge
from pinnsweep.geometry.exact.switches import edges_of, on_surfaces, smooth_levels, switches
from pinnsweep.geometry.frame import Frame
from pinnsweep.geometry.membership import StoredRegion
from pinnsweep.geometry.shapes.base import RegionEntry, Shape
from pinnsweep.geometry.shapes.box import BoxShape
from pinnsweep.geometry.shapes.inequality import InequalityShape
from pinnsweep.geometry.shapes.kinds import KINDS
from pinnsweep.support.errors import InputError, suggest

STRAIGHT = 1e-3  # radians by which a boundary may turn without having a corner


def inequality(test: Expr) -> RegionEntry:
    """Return the entry of `region` that keeps the points at which the test holds."""
    return RegionEntry(InequalityShape, test)


@dataclass(frozen=True, eq=False)
class Domain(Frame):
    """The box of the coordinates, intersected with the shapes of the `region`."""

    region: dict[str, RegionEntry] = field(default_factory=dict)

    @cached_property
    def box(self) -> BoxShape:
        return BoxShape(self)

    @cached_property
    def shapes(self) -> list[Shape]:
        shapes: list[Shape] = []
        kinds: list[type[Shape]] = [*KINDS, InequalityShape]
        for kind in kinds:
            own = {name: each.definition for name, each in self.region.items() if each.kind is kind}
            shapes += kind.of(self, own) if own else ()
        return shapes

    @property
    def boundaries(self) -> list[str]:
        """Return the names of the pieces of the region's boundary."""
        return [*dict.fromkeys([*self.region, *(k for shape in self.shapes for k in shape.names)])]

    @cached_property
    def bodies(self) -> dict[str, Expr]:
        """Return the test for each named body of the region's meshes."""
        return {name: test for shape in self.shapes for name, test in shape.bodies.items()}

    def shape_of(self, name: str) -> Shape:
        """Return the shape that has a piece of boundary of this name."""
        for shape in (self.box, *self.shapes):
            if name in shape.names:
                return shape
        names = ["boundary", "box", *self.boundaries]
        raise InputError(f"there is no boundary '{name}'. {suggest(name, names)}")

    def region_axes(self) -> dict[str, set[int]]:
        """Return the axes that each entry of the region depends on."""
        return {name: set(self.shape_of(name).axes) for name in self.region}

    def named_normals(self, normals: np.ndarray) -> Points:
        """Return the components of normals under the names that formulas have for them."""
        return {name: normals[..., axis] for axis, name in enumerate(self._normal_names)}

    @cached_property
    def _normal_names(self) -> list[str]:
        return [normal(x).name for x in self.names]

    def normals(self, points: Points) -> np.ndarray:
        """Return the normals that points of a surface carry, as one array."""
        return np.column_stack([points[name] for name in self._normal_names])

    def inside(self, points: Points) -> np.ndarray:
        """Return whether points of the box are in the region, its edge included."""
        result = np.ones(points[self.names[0]].shape, bool)
        for shape in self.shapes:
            result &= shape.keeps(points)
        return result

    def in_shapes(self, x: np.ndarray) -> np.ndarray:
        """Return whether points are inside every shape, with no allowance for rounding."""
        found = [shape.contains(x) for shape in self.shapes]
        return reduce(and_, found) if found else np.ones(x.shape[:-1], bool)

    def tests(self) -> Iterator[Expr]:
        """Yield tests that all hold inside the region."""
        for axis in self.walls:
            x, low, high = Symbol(self.names[axis]), self.low[axis], self.high[axis]
            yield f.all_of(f.lt(f.number(low), x), f.lt(x, f.number(high)))
        yield from (shape.test for shape in self.shapes)

    def edges(self, tests: Sequence[Expr]) -> list[Edge]:
        """Return the edges of the region and of these tests."""
        own = [edge for shape in self.shapes for edge in shape.edges]
        tests = [each for test in tests for each in on_surfaces(test, own, self)]
        return [*dict.fromkeys(own + [edge for test in tests for edge in edges_of(test, self)])]

    @staticmethod
    def levels(test: Expr) -> list[Expr]:
        """Return level functions whose zeros include the test's edges, except those of a mesh."""
        return smooth_levels(test)

    def switches(self, formula: Expr) -> list[Expr]:
        """Return the tests of the coordinates at whose edges the formula jumps or has a kink."""
        return switches(formula, self.names)

    @cached_property
    def corners(self) -> Corners:
        """Return the corners of a plane boundary. A moving boundary is taken at the middle time."""

        def sides(behind: np.ndarray, ahead: np.ndarray, _: np.ndarray) -> np.ndarray:
            both = np.stack([behind, ahead])
            return -np.diff(1 * (self.box.contains(both) & self.in_shapes(both)), axis=0)[0]

        x, angles = find_kinks(self, self.edges([]), self.centre, sides, STRAIGHT)
        return Corners(x[angles >= 0], angles[angles >= 0])

    def stored(self) -> StoredRegion:
        return StoredRegion.of(self.shapes)
