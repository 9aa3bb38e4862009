"""Measures the size of one rule's forcing, and its sensitivity to each field.

Every figure is a mean over fixed points, with lengths in half-widths of the box, so it converts
exactly under a change of units.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import FieldDerivative, partial, symbols_in
from pinnsweep.formulas.tape import Points, count, evaluate
from pinnsweep.problem.model import Model, Rule

Sizes = Mapping[str, float]
DECADES = 80  # sizes are sought this far above and below 1
ROUNDING = 1e-14  # of a coordinate or an offset
STEP = 1e-3  # of a half-width, for the slope of the forcing


@dataclass
class RuleScaler:
    """Evaluates one rule at typical values of its fields.

    A field is at rest when it equals its offset, with all derivatives zero. The forcing is the
    residual with the fields at rest. A field's response is the change of the residual as the field
    varies by its size.
    """

    rule: Rule
    model: Model
    offsets: Sizes  # the resting values of fields and unknowns, 0 by default

    @cached_property
    def points(self) -> Points:
        return self.rule.source.survey

    @cached_property
    def slopes(self) -> dict[Symbol, FieldDerivative]:
        """Return the rule's symbols of fields and of unknowns, which count as fields here."""
        flat = (0,) * len(self.model.domain.names)
        used = symbols_in(self.rule.residual)
        unknowns = {s: FieldDerivative(s.name, flat) for s in used if s.name in self.model.unknowns}
        return self.model.jets.used(self.rule.residual) | unknowns

    @cached_property
    def fields(self) -> set[str]:
        return self.model.jets.fields(self.rule.residual)

    @cached_property
    def leading(self) -> set[str]:
        """Return the fields with the highest derivative, preferring derivatives in time."""
        time = self.model.domain.time
        ranks = [
            ((0 if time is None else orders[time], sum(orders)), field)
            for field, orders in self.slopes.values()
            if field in self.fields
        ]
        return {field for rank, field in ranks if rank == max(ranks)[0]}

    @cached_property
    def _partials(self) -> dict[Symbol, Expr]:
        return {symbol: partial(self.rule.residual, symbol) for symbol in self.slopes}

    @cached_property
    def _jitter(self) -> np.ndarray:
        """Return a factor for each symbol at each point, which keeps parts from cancelling."""
        return np.random.default_rng(0).uniform(0.5, 1, (len(self.slopes), count(self.points)))

    def state(self, sizes: Sizes, lengths: np.ndarray | None = None) -> Points:
        """Return typical values for the fields that have a size, and resting values for others."""
        lengths = self.model.domain.half if lengths is None else lengths
        state = dict(self.points)
        for jitter, (symbol, (name, orders)) in zip(self._jitter, self.slopes.items(), strict=True):
            rest = 0.0 if any(orders) else self.offsets.get(name, 0.0)
            if name in self.model.unknowns:
                value = np.full_like(jitter, np.copysign(sizes.get(name, rest), rest))
            else:
                value = rest + sizes.get(name, 0.0) / np.prod(lengths**orders) * jitter
            state[symbol.name] = value
        return state

    def is_linear_in(self, field: str) -> bool:
        return Symbol(field) not in symbols_in(self._partials[Symbol(field)])

    def resting_values(self, field: str) -> np.ndarray:
        """Return the field's values that satisfy the rule, with all derivatives zero."""
        value = Symbol(field)
        if value not in self.slopes or any(s.name in self.model.unknowns for s in self.slopes):
            return np.empty(0)

        def at(formula: Expr, level: float) -> np.ndarray:
            return evaluate(formula, self.state({}) | {field: np.full(count(self.points), level)})

        if self.is_linear_in(field):
            values = -at(self.rule.residual, 0) / at(self._partials[value], 0)
            return values[np.isfinite(values)]
        # Of several roots, such as those of T^4 = 300^4, the positive one is meant.
        below = np.sign(at(self.rule.residual, 10.0**-DECADES).mean())
        root = _crossing(lambda level: np.sign(at(self.rule.residual, level).mean()) == below)
        return np.array([root] if root else [])

    def rests_at_zero(self) -> bool:
        """Return whether the rule is satisfied, and smooth, where all its fields are zero."""
        zeros = np.zeros(count(self.points))
        state = self.state({}) | dict.fromkeys(self.fields, zeros)
        smooth = all(np.isfinite(evaluate(slope, state)).all() for slope in self._partials.values())
        return smooth and not evaluate(self.rule.residual, state).any()

    def response(self, name: str, sizes: Sizes, lengths: np.ndarray | None = None) -> float:
        """Return the rule's largest change as one derivative of the field varies by its size."""
        lengths = self.model.domain.half if lengths is None else lengths
        state = self.state(sizes, lengths)
        changes = [
            _mean(evaluate(self._partials[symbol], state)) * sizes[name] / np.prod(lengths**orders)
            for symbol, (field, orders) in self.slopes.items()
            if field == name
        ]
        return float(np.max(changes, initial=0))

    def magnitude(self, sizes: Sizes) -> float:
        """Return the divisor that brings the rule near 1 when the fields have these sizes."""
        names = self.fields or {field for field, _ in self.slopes.values()}
        forcing = np.sqrt(np.mean(self._forcing(self._constants(sizes)) ** 2))
        found = [forcing, *(self.response(name, sizes) for name in names)]
        return float(max((size for size in found if 0 < size < np.inf), default=1))

    def size_to_balance(self, name: str, sizes: Sizes) -> float:
        """Return the size at which the field's response equals the rest of the rule, or 0."""
        others = {other: size for other, size in sizes.items() if other != name}
        forcing = self._forcing(self._constants(others))
        coupling = abs(self._forcing(others) - forcing).max()
        if self.rule.kind != "equation":
            stated = abs(forcing).max()
            stated *= stated > self._rounding(name, forcing, self._constants(others))
            return self.solve(name, others, max(coupling, stated))
        # An oscillating forcing is balanced by a small field with large derivatives. The forcing's
        # mean must be balanced on the length scale of the whole domain.
        domain = self.model.domain
        inputs = (domain.array(self.points) - domain.centre) / domain.half
        window = (1 + np.cos(np.pi * inputs)).prod(axis=1) + 1e-12
        widest = np.where(np.array(domain.names) == "t", 1, 2 / np.pi) * domain.half  # half a sine
        lengths = self._lengths(forcing, self._constants(others), widest)
        return max(
            self.solve(name, others, coupling),
            self.solve(name, others, abs(np.average(forcing, weights=window)), widest),
            self.solve(name, others, abs(forcing).max(), lengths),
        )

    def _constants(self, sizes: Sizes) -> Sizes:
        return {name: size for name, size in sizes.items() if name in self.model.unknowns}

    def _forcing(self, sizes: Sizes, moved: Points | None = None) -> np.ndarray:
        values = evaluate(self.rule.residual, self.state(sizes) | (moved or {}))
        return np.where(np.isfinite(values), values, 0)

    def _rounding(self, name: str, forcing: np.ndarray, constants: Sizes) -> float:
        """Return the rounding error of a forcing. All of sin(pi*x) at x = 1 is such an error."""
        state = self.state(constants)
        moves = (
            {x: state[x] * (1 - ROUNDING)} for x in (*self.model.domain.names, name) if x in state
        )
        return sum(float(abs(self._forcing(constants, move) - forcing).max()) for move in moves)

    def _lengths(self, forcing: np.ndarray, constants: Sizes, longest: np.ndarray) -> np.ndarray:
        """Return the forcing's length scale along each axis, which is at most `longest`."""
        domain = self.model.domain
        lengths = longest.copy()
        for axis, name in enumerate(domain.names):
            x, step = self.points[name], STEP * domain.half[axis]
            moved = {name: x - np.copysign(step, x - domain.centre[axis])}
            if change := np.linalg.norm(self._forcing(constants, moved) - forcing):
                lengths[axis] = min(step * np.linalg.norm(forcing) / change, lengths[axis]) or step
        return lengths

    def solve(
        self, name: str, sizes: Sizes, target: float, lengths: np.ndarray | None = None
    ) -> float:
        """Return the size at which the field's response is `target`, or 0 if there is none."""
        own = {symbol for symbol, slope in self.slopes.items() if slope.field == name}
        if not target:
            return 0.0
        if not any(own.intersection(symbols_in(self._partials[symbol])) for symbol in own):
            unit = self.response(name, {**sizes, name: 1.0}, lengths)
            return float(target / unit) if 0 < unit < np.inf else 0.0
        return _crossing(lambda size: self.response(name, {**sizes, name: size}, lengths) < target)


def _crossing(too_small: Callable[[float], bool]) -> float:
    """Return the positive number at which the test changes, or 0 if it never does."""
    low, high = float(-DECADES), float(DECADES)
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (middle, high) if too_small(10**middle) else (low, middle)
    return 10**low if abs(low) < DECADES - 1 else 0.0


def _mean(values: np.ndarray) -> float:
    """Return the mean absolute value, ignoring the points where it is undefined."""
    defined = abs(values[~np.isnan(values)])
    return float(defined.mean()) if defined.size else np.nan
