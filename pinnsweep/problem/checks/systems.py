"""Equations that share their fields, and how many conditions they need on a face."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import FieldDerivative, partial, symbols_in
from pinnsweep.formulas.tape import Points, count, evaluate
from pinnsweep.geometry.places import Place
from pinnsweep.problem.checks.states import generic_state
from pinnsweep.problem.model import Model, Rule
from pinnsweep.problem.scales.measure import Scales

ABSENT = -1e6  # stands for the order of a field that an equation does not have
STILL = 1e-6  # half-widths: a characteristic that travels less in the whole time is no inflow


@dataclass(frozen=True, eq=False)
class System:
    """Coupled equations, with as many fields as there are equations."""

    equations: tuple[Rule, ...]
    fields: tuple[str, ...]  # as many as the equations
    model: Model

    @cached_property
    def _slopes(self) -> list[dict[Symbol, FieldDerivative]]:
        used = (self.model.jets.used(rule.residual) for rule in self.equations)
        return [{s: d for s, d in each.items() if d.field in self.fields} for each in used]

    @cached_property
    def _coefficients(self) -> list[dict[Symbol, Expr]]:
        pairs = zip(self.equations, self._slopes, strict=True)
        return [{s: partial(rule.residual, s) for s in slopes} for rule, slopes in pairs]

    def orders(self, axis: int) -> np.ndarray:
        """Return the highest derivative along the axis, `[equations, fields]`; -inf if absent."""
        orders = np.full((len(self.fields),) * 2, -inf)
        for row, slopes in zip(orders, self._slopes, strict=True):
            for field, each in slopes.values():
                row[self.fields.index(field)] = max(row[self.fields.index(field)], each[axis])
        return orders

    def order(self, axis: int) -> int:
        """Return the system's order along the axis, by Jacobi's bound.

        That is the largest sum of orders over all assignments of one field to each equation.
        """
        orders = self.orders(axis).clip(ABSENT)
        if len(orders) > 1:  # importing this takes longer than loading a problem
            from scipy.optimize import linear_sum_assignment

            orders = orders[linear_sum_assignment(orders, maximize=True)]
        return int(max(orders.sum(), 0))

    def per_face(self, axis: int) -> int:
        """Return the number of boundary conditions needed at each end of the axis."""
        return min(int((self.orders(axis).max(axis=0) // 2).sum()), self.order(axis) // 2)

    def degenerates(
        self, axes: Sequence[int], near: Points, nearer: Points, scales: Scales
    ) -> np.ndarray:
        """Return where a leading coefficient vanishes, or any blows up, on the way to a face.

        There, as on the axis of a cylinder, a bounded solution needs no condition.
        """
        found = np.zeros(count(near), bool)
        for rule, slopes, factors in zip(
            self.equations, self._slopes, self._coefficients, strict=True
        ):
            states = [generic_state(rule.residual, p, self.model, scales) for p in (near, nearer)]
            highest = {axis: max(1, *(d.orders[axis] for d in slopes.values())) for axis in axes}
            for symbol, factor in factors.items():
                far, close = (abs(evaluate(factor, state)) for state in states)
                found |= ~(close <= 2 * far)
                if any(slopes[symbol].orders[axis] == highest[axis] for axis in axes):
                    found |= close <= far / 2
        return found

    def inflows(self, points: Points, normals: np.ndarray) -> np.ndarray:
        """Return how many characteristics enter at each point of a face.

        It is 0 unless the system is of first order in time and space, with speeds that depend on
        the coordinates alone.
        """
        domain, rows, size = self.model.domain, count(points), len(self.fields)
        factors, none = np.zeros((len(domain.names), rows, size, size)), np.zeros(rows, int)
        for row, (slopes, each) in enumerate(zip(self._slopes, self._coefficients, strict=True)):
            for symbol, (field, orders) in slopes.items():
                if not any(orders):
                    continue
                if sum(orders) > 1 or any(s.name not in points for s in symbols_in(each[symbol])):
                    return none
                column = self.fields.index(field)
                factors[orders.index(1), :, row, column] = evaluate(each[symbol], points)
        if domain.time is None or not np.isfinite(factors).all():
            return none
        if not np.linalg.det(factors[domain.time]).all():
            return none
        outward = np.einsum("pa,apij->pij", normals, factors)
        speeds = np.linalg.eigvals(np.linalg.solve(factors[domain.time], outward)).real
        slowest = STILL * (abs(normals) @ domain.half) / domain.half[domain.time]
        return (speeds < -slowest[:, None]).sum(axis=1)


def governing_equations(model: Model) -> dict[Rule, Place]:
    """Return the user's equations that hold in a volume, each with its place."""
    equations = (rule for rule in model.rules if rule.kind == "equation" and rule.governs)
    return {rule: rule.volume for rule in equations if rule.volume}


def constrains_integral(model: Model) -> bool:
    """Return whether a rule prescribes an integral, which may take the place of a condition."""
    equations, jets = governing_equations(model), model.jets
    for rule in (rule for rule in model.rules if rule.governs):
        fields = jets.fields(rule.residual)
        names = fields | {symbol.name for symbol in symbols_in(rule.residual)}
        if names & model.auxiliary.keys() and not (
            rule in equations and fields & set(model.own_fields)
        ):
            return True
    return False


def systems(equations: Sequence[Rule], model: Model) -> Iterator[System]:
    """Yield the groups of equations that share fields, where there is one for each field.

    Integrals count as known functions here.
    """
    groups: list[set[str]] = []
    for rule in equations:
        fields = model.jets.fields(rule.residual) & set(model.own_fields)
        joined = fields.union(*(group for group in groups if group & fields))
        groups = [*(group for group in groups if not group & fields), joined]
    for group in groups:
        own = tuple(rule for rule in equations if group & model.jets.fields(rule.residual))
        if 0 < len(own) == len(group):
            yield System(own, tuple(field for field in model.fields if field in group), model)
