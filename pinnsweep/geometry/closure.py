"""Which material has a point that lies on the region's boundary, or outside it by rounding.

A material's fields mean nothing far from it, so such a point must go to the material beside it.
"""

import dataclasses
from collections.abc import Iterable
from functools import reduce

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import normal, parts, replace
from pinnsweep.formulas.parser import Where
from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.frame import TYPED
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.geometry.quadrature import Locus
from pinnsweep.support.errors import InputError


def closed_at_boundary(test: Expr, atlas: PlaceFinder) -> Expr:
    """Return a test that gives each point of the region's boundary the answer of its inner side.

    Otherwise the point x = 0 would be outside the layer 0 < x < 1, and get another's field.
    """
    domain = atlas.domain
    changed = {
        node: _grown(node, 0.2 * domain.slack[domain.space].min()) for node in _bodies_in(test)
    }
    try:
        points = atlas.place(Where("boundary")).survey
    except InputError:
        return replace(test, changed)
    outward = np.column_stack([points[normal(name).name] for name in domain.names])
    inner = domain.points(domain.array(points) - 1e5 * domain.slack * outward)
    for node in (node for node in parts(test) if node.func in (f.lt, f.le)):
        margin = node.args[1] - node.args[0]
        change = evaluate(margin, inner) - (there := evaluate(margin, points))
        if (tied := abs(there) < 1e-3 * abs(change)).any():
            step = float(np.quantile(change[tied], 0.5, method="lower"))
            changed[node] = node.func(node.args[0], node.args[1] + f.number(2e-6 * step))
            if not points_on(atlas.interior.edge(node)):
                changed[node] = f.number(step > 0)
    return replace(test, changed)


def points_on(locus: Locus) -> tuple[np.ndarray, np.ndarray] | None:
    """Return some points of an interface, and its normals there."""
    pieces = locus.quadrature(locus.domain.low, locus.domain.high, 4)
    if not pieces:
        return None
    return np.concatenate([q.x for q in pieces]), np.concatenate([q.normals for q in pieces])


def widened_outside(tests: Iterable[Expr], domain: Domain) -> dict[Expr, Expr]:
    """Return each body of the tests as one that also has the points just outside the region."""
    reach = 10 * TYPED * float(domain.half[domain.space].max(initial=0))
    bodies = {node for test in tests for node in _bodies_in(test)}
    inside = reduce(f.all_of, domain.tests(), f.ONE) if bodies else f.ONE
    return {node: f.where(inside, node, _grown(node, reach)) for node in bodies}


def _bodies_in(test: Expr) -> list[f.Tabulated]:
    return list(filter(f.is_indicator, parts(test)))


def _grown(node: Expr, reach: float) -> Expr:
    grown = dataclasses.replace(node.interpolant, reach=reach)
    return f.indicator(grown, [x.name for x in node.args])
