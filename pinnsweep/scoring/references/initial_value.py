"""Ordinary differential equations as typed, restated as the first-order system y' = f(t, y).

The state y holds each field's derivatives below the highest that the equations have. The equations
then determine those highest derivatives, and the value of a field that is never differentiated.
"""

from collections.abc import Sequence

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import symbols_in
from pinnsweep.formulas.parser import Where
from pinnsweep.problem.model import Model
from pinnsweep.scoring.references.newton import Equations, pointwise
from pinnsweep.support.errors import InputError


class InitialValueProblem:
    """The system, with its `state` at the time `start`, which may lie anywhere in `span`."""

    def __init__(self, model: Model) -> None:
        domain, jets = model.domain, model.jets
        if len(domain.names) != 1 or domain.region or domain.periodic:
            raise InputError("it needs one coordinate, on an interval that is not periodic")
        ((self.time, self.span),) = domain.bounds.items()
        self.fields = model.fields
        self.residuals, conditions, self.start = _sorted_rules(model)
        orders = dict.fromkeys(self.fields, 0)
        for field, (order,) in (s for one in self.residuals for s in jets.used(one).values()):
            orders[field] = max(orders[field], order)
        if not any(orders.values()):
            raise InputError("no equation has a derivative")

        typed = {(field, order): symbol for symbol, (field, (order,)) in jets.slopes.items()}
        lower = [(field, order) for field in self.fields for order in range(orders[field])]
        every = [*lower, *orders.items()]
        symbols = [typed.get(one, Symbol(f"{one[0]}[{one[1]}]")) for one in every]
        self.states, highest = symbols[: len(lower)], symbols[len(lower) :]
        self.arguments = [*jets.coordinates, *self.states]
        self._rates = np.array([every.index((field, order + 1)) for field, order in lower])
        self._values = np.array([every.index((field, 0)) for field in self.fields])
        self._equations = Equations(self.residuals, highest, self.arguments)

        fixing = [one for one in conditions if {*symbols_in(one)} <= {*self.arguments}]
        others = [one for one in conditions if one not in fixing]
        usable = all({*symbols_in(one)} <= {*self.arguments, *highest} for one in others)
        with np.errstate(all="ignore"):
            states = []
            if usable and len(fixing) == len(lower):
                states = Equations(fixing, self.states, jets.coordinates).roots([self.start])
            if len(states) != 1:
                needed = ", ".join(f"{f}_{self.time * n}" if n else f for f, n in lower)
                raise InputError(f"it needs conditions that give one value each to {needed}")
            self.state = states[0]
            self._first = self._highest_at_start(highest, others)
            _, self._sign = self._equations.root([self.start, *self.state], self._first, 1e-6)
        self.rewind()

    def _highest_at_start(self, highest: list[Symbol], conditions: Sequence[Expr]) -> np.ndarray:
        """Return the one root of the equations that meets the further conditions, if any."""
        given, arguments = [self.start, *self.state], [*self.arguments, *highest]
        sums = [pointwise(one.args if one.is_Add else [one], arguments) for one in conditions]

        def fits(root: np.ndarray) -> bool:
            size = abs(np.append(self.state, root)).max()
            terms = (one(*given, *root) for one in sums)
            return all(abs(v.sum()) <= 1e-12 * (sum(abs(v)) if len(v) > 1 else size) for v in terms)

        roots = self._equations.roots(given)
        fitting = list(filter(fits, roots))
        if len(fitting) != 1:
            amount = "several values" if fitting else "no single value"
            meeting = " that meets the conditions" if roots and not fitting else ""
            raise InputError(
                f"at {self.time} = {self.start:g} the equations give {amount} of "
                f"{', '.join(map(str, highest))}{meeting}"
            )
        return fitting[0]

    def rewind(self) -> None:
        """Return to the start, from which an equation with several roots follows its own."""
        self._last, self._size = self._first, abs(self._first)

    def rate(self, time: float, state: np.ndarray) -> np.ndarray:
        return self._derivatives(time, state)[self._rates]

    def values(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return the fields as [field, time], given the states as [state, time]."""
        if self._values.max() >= len(states):
            states = np.array(list(map(self._derivatives, times, states.T))).T
        return states[self._values]

    def _derivatives(self, time: float, state: np.ndarray) -> np.ndarray:
        """Return the state and the highest derivatives, which are NaN beyond a singular point."""
        highest, sign = self._equations.root((np.float64(time), *state), self._last, self._size)
        if sign != self._sign:
            return np.concatenate((state, highest * np.nan))
        self._last, self._size = highest, np.fmax(self._size, abs(highest))
        return np.concatenate((state, highest))


def _sorted_rules(model: Model) -> tuple[list[Expr], list[Expr], float]:
    """Return the equations, the conditions, and the one time at which those hold."""
    equations, conditions, times = [], [], set()
    (time,) = model.domain.names
    for rule in (rule for rule in model.rules if rule.kind != "data"):
        for symbol in symbols_in(rule.residual):
            if symbol not in model.jets.slopes and symbol.name != time:
                raise InputError(f"'{rule.name}' has {symbol}, and it takes no unknowns")
        if rule.margins:
            raise InputError(f"'{rule.name}' is an inequality")
        if rule.where == Where():
            equations.append(rule.residual)
        elif rule.where == Where(at=rule.where.at):
            conditions.append(rule.residual)
            times.add(rule.where.at[0][1])
        else:
            raise InputError(f"'{rule.name}' holds neither everywhere nor at one value of {time}")
    if len(equations) != len(model.fields):
        raise InputError("it needs one equation for each field")
    if len(times) != 1:
        raise InputError(f"it needs conditions that all hold at one value of {time}")
    return equations, conditions, np.float64(times.pop())
