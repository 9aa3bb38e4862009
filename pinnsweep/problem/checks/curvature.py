"""A normal is a number at each point, so its derivative is known only where it does not turn."""

import numpy as np
from sympy import Symbol

from pinnsweep.formulas.calculus import TURNING, partial
from pinnsweep.formulas.tape import Points, evaluate, select
from pinnsweep.geometry.domain import Cut
from pinnsweep.problem.model import Model
from pinnsweep.support.errors import InputError


def refuse_turning_normals(model: Model) -> None:
    for rule in model.rules:
        directions = sorted({m.args[1].name for m in rule.jumps if m.args[0].has(TURNING)})
        for name, cut in model.domain.cuts.items():
            for along in directions if rule.where.on in ("boundary", name) else ():
                if _turns(cut, along, rule.source.survey):
                    raise InputError(
                        f"{rule.subject}: it differentiates the normal by {along} on '{name}', "
                        "where the normal turns. Write its components as formulas of the "
                        "coordinates, such as x/sqrt(x^2 + y^2), in place of u_n and normal()."
                    )


def _turns(cut: Cut, along: str, points: Points) -> bool:
    """Return whether the normal changes along a coordinate at any of the points on this cut."""
    domain = cut.domain
    space = [Symbol(domain.names[axis]) for axis in cut.axes if axis in domain.space]
    if len(space) < 2 or domain.names.index(along) not in cut.axes:
        return False
    points = select(points, cut.touches(points))
    slopes = [partial(cut.margin, x) for x in space]
    gradient = np.array([evaluate(slope, points) for slope in slopes])
    change = np.array([evaluate(partial(slope, Symbol(along)), points) for slope in slopes])
    with np.errstate(all="ignore"):
        length = np.linalg.norm(gradient, axis=0)
        normal, change = gradient / length, change / length
        turn = np.linalg.norm(change - normal * (normal * change).sum(axis=0), axis=0)
    return not (turn * domain.half[domain.names.index(along)] < 1e-9).all()
