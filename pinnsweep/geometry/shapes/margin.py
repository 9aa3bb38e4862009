"""An inequality as a level function of the coordinates, which is called its margin."""

from functools import cached_property

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import partial, symbols_in
from pinnsweep.formulas.tape import Points, evaluate, select
from pinnsweep.geometry.frame import ROUNDING, Frame
from pinnsweep.geometry.samplers import even_points


class Margin:
    """One inequality, as a margin that is positive inside and zero where it is tight."""

    def __init__(self, frame: Frame, test: Expr) -> None:
        self.frame = frame
        self.margin = margin(test)
        used = symbols_in(self.margin)
        self.axes = [axis for axis, name in enumerate(frame.names) if Symbol(name) in used]
        spread = even_points(256, len(frame.names))
        usual = abs(evaluate(self.margin, frame.points(frame.low + 2 * frame.half * spread)))
        usual = usual[np.isfinite(usual)]
        self.tolerance = ROUNDING * float(np.median(usual)) if usual.size else 0.0

    def keeps(self, points: Points) -> np.ndarray:
        values = evaluate(self.margin, points)
        kept, near = np.array(values >= 0), (values < 0) & (values >= -self.tolerance)
        if near.any():
            place = {x: np.broadcast_to(points[x], near.shape) for x in self.frame.names}
            kept[near] = self.touches(select(place, near))
        return kept

    def touches(self, points: Points) -> np.ndarray:
        return evaluate(self.tight, points) != 0

    @cached_property
    def tight(self) -> Expr:
        """Return the test that a point is on the surface.

        A flat margin is small even far from the surface, so it must also be small beside its slope.
        """
        size, frame = f.absolute(self.margin), self.frame
        reach = sum(
            f.number(100 * ROUNDING * frame.half[axis])
            * f.absolute(partial(self.margin, Symbol(frame.names[axis])))
            for axis in self.axes
        )
        return f.all_of(f.le(size, f.number(self.tolerance)), f.negation(f.lt(reach, size)))

    def normals(self, x: np.ndarray) -> np.ndarray:
        """Return unnormalised outward normals in space, at points on its surface."""
        points = self.frame.points(x)
        slopes = (
            np.zeros(len(x))
            if axis not in self.frame.space
            else -evaluate(partial(self.margin, Symbol(name)), points)
            for axis, name in enumerate(self.frame.names)
        )
        return np.stack(list(slopes), axis=1)


def margin(test: Expr) -> Expr:
    """Return a formula that is positive where the test holds, and negative where it fails."""
    if test.is_Number:
        return 2 * test - 1
    if test.func in (f.lt, f.le):
        return test.args[1] - test.args[0]
    inner = [margin(arg) for arg in test.args]
    if test.func is f.negation:
        return -inner[0]
    return f.smallest(*inner) if test.func is f.all_of else f.largest(*inner)
