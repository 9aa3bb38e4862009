"""A solution under examination: its values on the points where errors are measured."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import symbols_in
from pinnsweep.formulas.tape import Points, count, evaluate, select
from pinnsweep.geometry.places import Place
from pinnsweep.geometry.samplers import sobol
from pinnsweep.problem.lowering import Bundle
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.terms import Derivative
from pinnsweep.problem.validation import holds
from pinnsweep.scoring.verdict import FLAT, Spot, Values, variation

# From the network's inputs to these derivatives of its outputs, by the names of their symbols.
Network = Callable[[np.ndarray, Mapping[Symbol, Derivative]], Points]

KEY = (4, 0)  # the random key of points that no run trains on, or is steered by
EDGE = 0.03  # a point within this share of a range from its end is reported as at the end


class Specimen:
    """`values` has the fields and the defined `quantities` where they hold, and the unknowns.

    With `one_case`, the points have each parameter at mid-range, unless the problem ties its
    values together. The axes of those parameters are `fixed`.
    """

    def __init__(
        self,
        problem: Problem,
        network: Network,
        tail: np.ndarray,
        quantities: Sequence[str],
        points: int,
        one_case: bool = False,
    ) -> None:
        self.problem, self.network, self.tail = problem, network, tail
        model, lowering = problem.model, problem.validation.lowering
        self.fixed = _loose_parameters(problem) if one_case else []
        self.points = self.draw(model.interior, points)
        names = [k for k in model.quantities if k in (*model.own_fields, *quantities)]
        self.formulas: dict[str, Expr] = {k: lowering(model.quantities[k]) for k in names}
        derivatives = lowering.used(list(self.formulas.values()))
        state = self.points | self.state(lowering.inputs(self.points), derivatives)
        self.states = {name: select(state, holds(name, self.points, model)) for name in names}
        for name in problem.readout.unknowns:
            self.formulas[name], self.states[name] = lowering(Symbol(name)), select(state, slice(1))
        self.values = {k: evaluate(formula, self.states[k]) for k, formula in self.formulas.items()}
        found = self.outputs(lowering.inputs(self.points)).std(axis=0)
        self.spreads = np.where(found > FLAT, found, 1.0)  # of the network's outputs

    def draw(self, place: Place, points: int) -> Points:
        domain, found = self.problem.model.domain, place.draw(sobol, KEY, range(1), points)
        middles = {domain.names[axis]: domain.centre[axis] for axis in self.fixed}
        return found | {name: np.full(count(found), middle) for name, middle in middles.items()}

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        flat = (0,) * inputs.shape[1]
        wanted = {Symbol(str(k)): Derivative(k, flat) for k in range(self.problem.outputs)}
        return np.column_stack(list(self.network(inputs, wanted).values()))

    def change(self, other: Network, tail: np.ndarray, is_added: bool) -> Values:
        """Return the change in the values under other outputs and unknowns.

        The outputs of `other` are added to the solution's if `is_added`, and otherwise replace
        them.
        """
        lowering, changes = self.problem.validation.lowering, {}
        unknowns = {s.name: np.float64(w) for s, w in zip(lowering.tail, tail, strict=True)}
        for name, formula in self.formulas.items():
            state = self.states[name]
            more = other(lowering.inputs(state), lowering.used([formula]))
            moved = (
                state | unknowns | {key: is_added * state[key] + each for key, each in more.items()}
            )
            changes[name] = evaluate(formula, moved) - self.values[name]
        return changes

    def shares(self, errors: Mapping[str, float]) -> dict[str, float]:
        """Return each error divided by the variation of its field, quantity or unknown."""
        return {name: error / self.variation(name) for name, error in errors.items()}

    def variation(self, name: str) -> float:
        return variation(self.values[name], self.problem.automatic.sizes.get(name, 0.0))

    def state(self, inputs: np.ndarray, derivatives: Mapping[Symbol, Derivative]) -> Points:
        """Return what a lowered formula needs of the solution, at these inputs."""
        pairs = zip(self.problem.validation.lowering.tail, self.tail, strict=True)
        unknowns = {symbol.name: np.full(len(inputs), weight) for symbol, weight in pairs}
        return self.network(inputs, derivatives) | unknowns

    def state_of(self, bundle: Bundle, points: Points) -> Points:
        """Return the points, with all that the bundle's terms need there."""
        inputs, columns = bundle.sample(points)
        known = {s.name: column for s, column in zip(bundle.group.columns, columns.T, strict=True)}
        return points | known | self.state(inputs, bundle.group.derivatives)

    def spot(self, name: str, points: Points, sizes: np.ndarray) -> Spot:
        """Return where the sizes are largest, in the coordinates that `name` depends on.

        The point is left empty if the sizes are much the same everywhere.
        """
        model, point = self.problem.model, {}
        is_even = len(sizes) > 2 and sizes.max() < 1.5 * np.median(sizes)
        if name not in model.unknowns and not is_even:
            axes = model.jets.reads.get(name, range(len(model.domain.names)))
            for axis in (axis for axis in axes if axis not in self.fixed):
                x = model.domain.names[axis]
                value, (low, high) = points[x][sizes.argmax()], model.domain.bounds[x]
                near = (end for end in (low, high) if abs(value - end) < EDGE * (high - low))
                point[x] = float(next(near, value))
        return Spot(name, point)

    def remedy(self, free: Spot) -> str:
        """Return advice on what the problem lacks, given what it leaves undetermined."""
        model, name = self.problem.model, free.name
        if name in model.unknowns:
            return "Add readings that depend on it, or fix another unknown"
        if "t" in free.point:
            own = (rule for rule in model.joined.rules if name in model.jets.fields(rule.residual))
            times = {dict(r.where.at).get(model.domain.names.index("t")) for r in own} - {None}
            first, last = model.domain.bounds["t"]
            if not times and free.point["t"] == first:
                return f"{name} needs an initial value"
            if times == {last}:
                return (
                    "The problem is ill posed, as decay cannot be traced back, or lacks a condition"
                )
        return "A condition is missing there, or the problem is ill posed"


def _loose_parameters(problem: Problem) -> list[int]:
    """Return the axes of the parameters that no derivative, place or shape depends on."""
    domain, rules = problem.model.domain, problem.model.rules
    orders = (d.orders for group in problem.groups for d in group.derivatives.values())
    tied = {axis for each in orders for axis, order in enumerate(each) if order}
    tied |= {axis for rule in rules for axis, _ in rule.where.at}
    tied |= {axis for shape in domain.shapes for axis in shape.axes}
    places = (rule.source for rule in rules if isinstance(rule.source, Place))
    tests = (test for place in places for test in (place.test, place.locus.part))
    tested = {symbol.name for test in tests for symbol in symbols_in(test)}
    return [k for k in domain.parameters if k not in tied and domain.names[k] not in tested]
