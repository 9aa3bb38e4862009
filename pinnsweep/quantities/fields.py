"""A solution as quantities see it: derivatives of its fields, in the user's units."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import TYPE_CHECKING

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import FieldDerivative
from pinnsweep.formulas.tape import Points, evaluate
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.readout import Readout
from pinnsweep.problem.terms import Derivative

if TYPE_CHECKING:  # the fork server imports this module before torch
    from torch import nn

POINTS_AT_ONCE = 4096

Wanted = Mapping[str, FieldDerivative]  # the derivatives to compute, by the names for the results
# From a network's inputs to these derivatives of its outputs, by the names of their symbols.
Outputs = Callable[[np.ndarray, Mapping[Symbol, Derivative]], Points]


@dataclass(frozen=True)
class Fields:
    """Evaluates derivatives of a solution's fields at any points.

    `subdomains` has the two corners of each box in which a piecewise solution is smooth. `level`
    sets the resolution of integrals and of the search for peaks.
    """

    derivatives: Callable[[np.ndarray, Wanted], Points]
    unknowns: Mapping[str, float] = field(default_factory=dict)
    subdomains: np.ndarray | None = None
    level: int = 1

    @classmethod
    def of(
        cls,
        problem: Problem,
        network: Outputs,
        tail: np.ndarray,
        subdomains: np.ndarray | None = None,
        level: int = 1,
    ) -> Fields:
        """Return the fields of a network for the problem. `tail` is the end of its weights."""
        lowering, domain, jets = (
            problem.validation.lowering,
            problem.model.domain,
            problem.model.jets,
        )
        weights = {symbol.name: w for symbol, w in zip(lowering.tail, tail, strict=True)}

        @cache
        def lowered(wanted: FieldDerivative) -> Expr:
            axes = np.repeat(range(len(wanted.orders)), wanted.orders).tolist()
            return lowering(reduce(jets.differentiate, axes, Symbol(wanted.field)))

        def derivatives(x: np.ndarray, wanted: Wanted) -> Points:
            formulas = {name: lowered(each) for name, each in wanted.items()}
            used = lowering.used(list(formulas.values()))
            found = {name: np.empty(len(x)) for name in wanted}
            for start in range(0, len(x), POINTS_AT_ONCE) if wanted else ():
                points = domain.points(x[(rows := slice(start, start + POINTS_AT_ONCE))])
                values = points | network(lowering.inputs(points), used) | weights
                for name, formula in formulas.items():
                    found[name][rows] = evaluate(formula, values)
            return found

        at = {"": np.zeros(())} | weights
        unknowns = {name: float(evaluate(each, at)) for name, each in lowering.unknowns.items()}
        return cls(derivatives, unknowns, subdomains, level)

    @classmethod
    def of_module(cls, problem: Problem, module: nn.Module, tail: np.ndarray) -> Fields:
        import torch

        from pinnsweep.problem.autograd import input_derivatives

        def network(inputs: np.ndarray, wanted: Mapping[Symbol, Derivative]) -> Points:
            x = torch.tensor(inputs, requires_grad=True)
            derivative = input_derivatives(module(x).reshape(len(x), -1), x)
            return {s.name: derivative(each).detach().numpy() for s, each in wanted.items()}

        return cls.of(problem, network, tail, subdomains_of(module, problem.readout))


def subdomains_of(module: nn.Module, readout: Readout) -> np.ndarray | None:
    from pinnsweep.nets.local import Local

    return readout.ends(*module.boxes()) if isinstance(module, Local) else None
