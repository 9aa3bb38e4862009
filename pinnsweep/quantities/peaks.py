"""The largest or the smallest value of a formula over a place, found by search.

Candidates are the nodes of Gauss rules in every subdomain, inside it and on its boundaries and
interfaces. Nodes crowd towards corners. The best few are then improved in ever smaller boxes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.geometry.cubature import boxes_over, nodes_in
from pinnsweep.geometry.quadrature import Locus
from pinnsweep.problem.validation import holds
from pinnsweep.quantities.fields import Fields
from pinnsweep.quantities.integrals import inner_side, sliced
from pinnsweep.quantities.quantity import Quantity

ORDER = 8  # nodes along each axis of a box that is searched
SURVIVORS = (8, 4, 2, 2, *[1] * 56)  # how many candidates are kept in each round
PRECISION = 1e-10  # of the size of the values
NARROWEST = 1e-11  # of each coordinate's range
RIM = 0.9  # of a box's half-width: a best node farther out may have a better one beyond it


class Candidate(NamedTuple):
    height: float
    x: np.ndarray
    half: np.ndarray  # of the box around it in which the peak should lie
    spread: float  # of the heights at the nodes beside it


Search = tuple[np.ndarray, np.ndarray, int]  # a box's two ends, and its nodes along each axis


@dataclass(frozen=True, eq=False)
class Peak:
    argument: Quantity
    sign: int  # 1 for the largest value, and -1 for the smallest
    locus: Locus
    over: list[int]

    @cached_property
    def free(self) -> set[int]:
        shaping = self.locus.domain.region_axes().values()
        return self.argument.free.union(*shaping) - set(self.over)

    def __call__(self, fields: Fields, x: np.ndarray, normals: np.ndarray) -> np.ndarray:
        return np.array([self.find(fields, row)[0] for row in x])

    def find(self, fields: Fields, x: np.ndarray) -> tuple[float, dict[str, float]]:
        """Return the peak and its coordinates. `x` gives those that are not searched."""
        domain, over = self.locus.domain, self.over
        low, high = (x.clip(domain.low, domain.high) for _ in range(2))
        low[over], high[over] = domain.low[over], domain.high[over]
        at = tuple((axis, low[axis]) for axis in range(len(x)) if axis not in over)
        loci = _loci(sliced(self.locus, at), tuple(self.argument.breaks()))
        boxes = boxes_over(low, high, 0, fields.subdomains)
        # A formula with an integral in it is costly to evaluate, and smooth, so it gets fewer
        # nodes.
        boxes = [(a, b, min(n, ORDER)) for a, b, n in boxes] if self.argument.parts else boxes
        found = [each for each in self._best(fields, loci, boxes) if each]
        if not found:
            return np.nan, {}
        size = max(abs(each.height) + each.spread for each in found)
        for number in SURVIVORS:
            found = sorted(found, key=lambda each: -each.height)[:number]
            is_narrow = (found[0].half <= NARROWEST * (high - low)).all()
            if number == 1 and (is_narrow or not found[0].spread > PRECISION * size):
                break
            around = [(each.x - each.half, each.x + each.half) for each in found]
            boxes = [(np.maximum(a, low), np.minimum(b, high), ORDER) for a, b in around]
            found = list(map(_improved, found, self._best(fields, loci, boxes)))
        height, x, *_ = found[0]
        # The search only approaches the ends and 0, so it is snapped to them.
        for ends in (low, high, 0 * low):
            x = np.where(abs(x - ends) <= 1e3 * PRECISION * (high - low), ends, x)
        shown = over if self.locus.is_surface else sorted(self.argument.free.intersection(over))
        return self.sign * height, {domain.names[axis]: float(x[axis]) + 0.0 for axis in shown}

    def _best(
        self, fields: Fields, loci: Sequence[Locus], boxes: Sequence[Search]
    ) -> Iterator[Candidate | None]:
        """Yield the best node of each box, or None if the place has none there."""
        breaks = self.argument.breaks()
        rules = [
            [inner_side(locus, nodes_in(locus, *box, breaks)) for locus in loci] for box in boxes
        ]
        flat = [rule for own in rules for rule in own]
        x, normals, _ = map(np.concatenate, zip(*flat, strict=True))
        heights = self.sign * self.argument(fields, x, normals) if len(x) else np.empty(0)
        heights = np.where(self._is_solved(x) & ~np.isnan(heights), heights, -np.inf)
        each = iter(np.split(heights, np.cumsum([len(rule.x) for rule in flat])))
        for (low, high, order), own in zip(boxes, rules, strict=True):
            pairs = [(rule.x, next(each)) for rule in own]
            x, values = max(pairs, key=lambda pair: pair[1].max(initial=-np.inf))
            if not (valid := values[values > -np.inf]).size:
                yield None
            else:
                # The widest gap between nodes is under 1.6 / order of a side.
                half = (high - low) * 1.2 / order
                yield Candidate(
                    valid.max(), x[values.argmax()], half, np.ptp(valid.clip(max=1e300))
                )

    def _is_solved(self, x: np.ndarray) -> np.ndarray | bool:
        """Return where an equation holds for a field of the argument."""
        model = self.argument.model
        names = model.jets.fields(self.argument.expression).intersection(model.joined.fields)
        if self.argument.parts or not names:
            return True
        return np.any([holds(name, model.domain.points(x), model) for name in names], axis=0)


def _improved(old: Candidate, new: Candidate | None) -> Candidate:
    """Return the better candidate. Its search box shrinks, unless the new one is at the rim."""
    if new is None or new.height <= old.height:
        return old._replace(half=old.half * 2.4 / ORDER, spread=new.spread if new else 0.0)
    is_at_rim = (abs(new.x - old.x) > RIM * old.half).any()
    return new._replace(half=old.half * (1 if is_at_rim else 2.4 / ORDER))


@lru_cache(maxsize=64)
def _loci(locus: Locus, breaks: tuple[Expr, ...]) -> list[Locus]:
    """Return the place. If it fills space, add its boundary and both sides of its interfaces."""
    space = locus.domain.space
    if locus.is_surface or len(space) < 2 or not dict(locus.at).keys().isdisjoint(space):
        return [locus]
    part = f.all_of(locus.part, locus.test)
    inner, sides = replace(locus, at=(), test=f.ONE, part=part), [*breaks, *map(f.negation, breaks)]
    edges = [replace(inner, part=f.all_of(part, side), beyond=f.negation(side)) for side in sides]
    edges += [replace(inner, beyond=f.negation(part))] if part != 1 else []
    return [locus, replace(inner, on="boundary"), *edges]
