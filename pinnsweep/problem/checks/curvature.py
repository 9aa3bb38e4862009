"""Refuses derivatives of the normal on a curved boundary, as formulas take it to be constant."""

from pinnsweep.formulas.calculus import TURNING
from pinnsweep.problem.model import Model
from pinnsweep.support.errors import InputError


def refuse_turning_normals(model: Model) -> None:
    for rule in model.rules:
        directions = sorted({m.args[1].name for m in rule.jumps if m.args[0].has(TURNING)})
        for name in model.domain.boundaries:
            for along in directions if rule.where.on in ("boundary", name) else ():
                if model.domain.shape_of(name).turns(
                    model.domain.names.index(along), rule.source.survey
                ):
                    raise InputError(
                        f"{rule.subject}: it differentiates the normal by {along} on '{name}', "
                        "where the normal turns. Write its components as formulas of the "
                        "coordinates, such as x/sqrt(x^2 + y^2), in place of u_n and normal()."
                    )
