"""What the equations require on an interface.

A derivative of a formula F that jumps there holds a delta function, of strength n*[F]. No other
term can balance it. So in an equation sum(c*dF/dx) + ... = 0, the flux sum(c*n*F) is continuous,
and so is whatever is differentiated inside any F.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from sympy import Add, Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import (
    Jets,
    JumpMark,
    normal,
    partial,
    parts,
    replace,
    split_jumps,
    switches,
    symbols_in,
)
from pinnsweep.formulas.tape import count, evaluate
from pinnsweep.geometry.places import Place
from pinnsweep.problem.model import Rule, Subregion
from pinnsweep.problem.reading.relations import with_normals

ROUNDING = 1e-9


class Continuity(NamedTuple):
    """Two formulas that are equal on the interface, one from each side."""

    name: str
    text: str
    sides: tuple[Expr, Expr]
    is_value: bool = False
    equations: tuple[Rule, ...] = ()  # the equation of each side, if it is derived from those
    obstacle: str = ""  # why it cannot be derived, if it cannot


class _Term(NamedTuple):
    """The coefficient times the derivative of the formula along the axis."""

    coefficient: Expr
    formula: Expr
    axis: int
    marked: Expr  # the formula in all materials, with its own jump marks
    is_typed: bool  # whether it stood under `div` or `diff`, unlike the u_x of u_xx


class Interface:
    """Derives the interface conditions between two parts. `shared` fields have a piece in each."""

    def __init__(
        self, sides: tuple[Subregion, Subregion], place: Place, shared: Sequence[str], jets: Jets
    ):
        self.sides, self.place, self.shared, self.jets = sides, place, shared, jets
        self.space = place.domain.space
        self.normals = {i: with_normals(normal(place.domain.names[i]), place) for i in self.space}
        self.terms = cache(self._terms)
        self._state = dict(place.survey)

    def conditions(self, equations: tuple[Sequence[Rule], Sequence[Rule]]) -> list[Continuity]:
        """Return the distinct interface conditions, given the equations that hold on each side."""
        counts = [self._smoothness(own, side) for side, own in enumerate(equations)]
        smooth = {name: min(each.get(name, 0) for each in counts) for name in self.shared}
        found = [each for name in self.shared for each in self._values(name, smooth[name])]
        for pair in self._pairs(equations):
            found += self._fluxes(pair, smooth)
        distinct = {(each.sides, each.obstacle): each for each in reversed(found)}
        return [each for each in found if distinct[each.sides, each.obstacle] is each]

    def _values(self, field: str, orders: int) -> Iterator[Continuity]:
        """Yield the continuity of a field and its normal derivatives, below this order."""
        formula = Symbol(field)
        for order in range(orders):
            name = field + "_" * bool(order) + "n" * order
            yield Continuity(name, f"{name} is continuous", (formula, formula), not order)
            formula = Add(*(n * self._slope(formula, i) for i, n in self.normals.items()))

    def _terms(self, rule: Rule, side: int) -> list[_Term]:
        """Return the equation's derivatives across the interface, the leading one first."""
        marks = [node for node in parts(rule.marked) if node.func is JumpMark]
        inner = {node for mark in marks for node in parts(mark.args[0])}
        names = {mark: Symbol(f"[mark {i}]") for i, mark in enumerate(marks)}
        linear, zeros = replace(rule.marked, names), dict.fromkeys(names.values(), f.ZERO)
        found, rest = [], rule.residual
        for mark in marks:
            marked, axis = mark.args[0], self.jets.coordinates.index(mark.args[1])
            if mark not in inner and axis in self.space:
                coefficient, formula = (
                    replace(partial(linear, names[mark]), zeros),
                    split_jumps(marked)[0],
                )
                rest -= coefficient * self._slope(formula, axis)
                found.append(_Term(coefficient, formula, axis, marked, True))
        values = self.sides[side].values
        rest, whole = replace(rest, values), replace(rule.residual, values)
        for symbol, (field, orders) in self.jets.used(whole).items():
            if axes := [axis for axis in self.space if orders[axis]]:
                coefficient = partial(rest, symbol)
                if self._size(coefficient) > ROUNDING * self._size(partial(whole, symbol)):
                    lower = self.jets.symbol(
                        field, [n - (i == axes[0]) for i, n in enumerate(orders)]
                    )
                    found.append(_Term(coefficient, lower, axes[0], lower, False))
        own = (
            term._replace(
                coefficient=replace(term.coefficient, values), formula=replace(term.formula, values)
            )
            for term in found
        )
        crossing = [term for term in own if term.coefficient * self.normals[term.axis] != 0]
        return sorted(crossing, key=lambda t: (-self._order(t.marked), not t.is_typed, t.axis))

    def _smoothness(self, equations: Sequence[Rule], side: int) -> dict[str, int]:
        """Return how many of each field's normal derivatives are continuous, from the value up."""
        counts: dict[str, int] = {}

        def visit(marked: Expr) -> None:
            inner = self._inner(marked)
            formula = replace(split_jumps(marked)[0], self.sides[side].values)
            for symbol, (field, _) in self.jets.used(formula).items():
                if not any(field in self.jets.fields(each) for each in inner):
                    counts[field] = max(counts.get(field, 0), self._order(symbol))
            for each in inner:
                visit(each)

        for rule in equations:
            for term in self.terms(rule, side):
                visit(term.marked)
        return counts

    def _inner(self, marked: Expr) -> list[Expr]:
        """Return what a flux differentiates, such as the bending moment in a shear force."""
        marks = [node for node in parts(marked) if self._is_flux(node)]
        deeper = {node for mark in marks for node in parts(mark.args[0])}
        return [*dict.fromkeys(mark.args[0] for mark in marks if mark not in deeper)]

    def _is_flux(self, node: Expr) -> bool:
        if node.func is not JumpMark or self.jets.coordinates.index(node.args[1]) not in self.space:
            return False
        formula = split_jumps(node.args[0])[0]
        return not formula.is_Symbol and bool(switches(formula) or self._order(formula))

    def _pairs(
        self, equations: tuple[Sequence[Rule], Sequence[Rule]]
    ) -> Iterator[tuple[Rule, ...]]:
        """Yield each equation with its counterpart on the other side.

        That is the same equation, or one with the same leading fields. An equation with none is
        yielded alone.
        """
        yield from ((rule, rule) for rule in equations[0] if rule in equations[1])
        groups: dict[object, tuple[list[Rule], list[Rule]]] = {}
        for side, own in enumerate(equations):
            for rule in (rule for rule in own if rule not in equations[1 - side]):
                if leading := self._leading_fields(rule, side):
                    groups.setdefault((leading, rule.name[len(rule.entry) :]), ([], []))[
                        side
                    ].append(rule)
        for first, second in groups.values():
            yield from (
                zip(first, second, strict=True)
                if len(first) == len(second)
                else product(first, second)
            )
        lone = [
            [rule for group in groups.values() if not all(group) for rule in group[side]]
            for side in (0, 1)
        ]
        yield from ((rule,) for rule in lone[0] if lone[1])

    def _leading_fields(self, rule: Rule, side: int) -> frozenset[str]:
        """Return the shared fields that have the highest derivative in the equation."""
        used = [self.jets.used(term.formula) for term in self.terms(rule, side)]
        orders = {(self._order(s), slope.field) for each in used for s, slope in each.items()}
        return frozenset(k for n, k in orders if n == max(orders)[0] and k in self.shared)

    def _fluxes(self, pair: tuple[Rule, ...], smooth: Mapping[str, int]) -> Iterator[Continuity]:
        """Yield the continuity of the flux of a pair of equations, or why it cannot be derived."""
        name = pair[0].name
        blank = Continuity(
            name, f"the flux of {name} is continuous", (pair[0].residual,) * 2, False, pair
        )
        if len(pair) == 1:
            yield blank._replace(obstacle="no equation on the other side has the same fields")
            return
        terms = [self.terms(rule, side) for side, rule in enumerate(pair)]
        steady = {t.formula for t in terms[0]} & {t.formula for t in terms[1]}
        steady = {formula for formula in steady if self._is_continuous(formula, smooth)}
        yield from self._moments(blank, terms)
        first, second = ([t for t in own if t.formula not in steady] for own in terms)
        if not (first and second):
            return
        is_aligned = [t[2:] for t in first] == [t[2:] for t in second]
        if obstacle := self._obstacle(first, second, is_aligned, smooth):
            bare = {t.formula for t in first + second}
            if bare <= set(map(Symbol, self.shared)):  # as the displacements in Hooke's law
                yield from (each for s in sorted(bare, key=str) for each in self._values(s.name, 1))
            else:
                yield blank._replace(obstacle=obstacle)
            return
        a, b = (
            own[0].formula if len(first + second) == 2 and is_aligned else self._flux(own)
            for own in (first, second)
        )
        if not is_aligned:  # one side may have written the flux with the other sign
            slopes = (
                partial(a, s) * partial(b, s)
                for s in self.jets.used(a)
                if self._order(s) == self._order(a)
            )
            b *= -1 if np.nansum(self._evaluate(Add(*slopes))) < 0 else 1
        if a == b and a.is_Symbol and not self._order(a):
            yield from self._values(a.name, int(a.name in self.shared))
        elif self.jets.fields(a + 2 * b) & set(self.shared):
            yield blank._replace(sides=(a, b))
        elif a != b and pair[0] is pair[1]:
            yield blank._replace(obstacle="what jumps under its derivative holds no field")

    def _moments(self, blank: Continuity, terms: Sequence[list[_Term]]) -> Iterator[Continuity]:
        """Yield the continuity of each formula that is differentiated twice or more."""
        levels = [[term.marked for term in own] for own in terms]
        while True:
            levels = [[*dict.fromkeys(g for m in own for g in self._inner(m))] for own in levels]
            if not any(levels):
                return
            text = f"what {blank.equations[0].name} differentiates twice is continuous"
            blank = blank._replace(name=f"{blank.name}.inner", text=text)
            if any(len(own) != 1 for own in levels):
                yield blank._replace(obstacle="it takes second derivatives of several formulas")
                return
            a, b = (
                replace(split_jumps(own[0])[0], part.values)
                for own, part in zip(levels, self.sides, strict=True)
            )
            if self.jets.fields(a + 2 * b):
                yield blank._replace(sides=(a, b))
            elif a != b:
                yield blank._replace(obstacle="what jumps under its derivative holds no field")

    def _obstacle(
        self, first: list[_Term], second: list[_Term], is_aligned: bool, smooth: Mapping[str, int]
    ) -> str:
        """Return why the flux is ambiguous, if a coefficient outside the derivative jumps."""
        a, b = first[0], second[0]
        pairs = zip(first, second, strict=True) if is_aligned else ()
        ratios = [(x.coefficient / a.coefficient, y.coefficient / b.coefficient) for x, y in pairs]
        is_weighed = all(self._is_continuous(ratio, smooth) for ratio, _ in ratios)
        if self._order(a.formula) and not (a.is_typed and b.is_typed):
            other = f.ZERO if a.is_typed or b.is_typed else b.coefficient
            ratios.append((f.absolute(a.coefficient), f.absolute(other)))
        if is_weighed and all(self._size(x - y) <= ROUNDING * self._size(x) for x, y in ratios):
            return ""
        return (
            "a coefficient jumps outside of its derivative. Put it inside, as in div(k*grad(u)), "
            "or write k*div(grad(u)) if the slope is meant to be continuous"
        )

    def _flux(self, terms: list[_Term]) -> Expr:
        lead = terms[0].coefficient
        return Add(*(t.coefficient / lead * self.normals[t.axis] * t.formula for t in terms))

    def _is_continuous(self, formula: Expr, smooth: Mapping[str, int]) -> bool:
        return all(
            self._order(symbol) < smooth[field] if field in self.shared else True
            for symbol, (field, _) in self.jets.used(formula).items()
        )

    def _order(self, formula: Expr) -> int:
        return self.jets.order(formula, self.space)

    def _slope(self, formula: Expr, axis: int) -> Expr:
        return split_jumps(self.jets.differentiate(formula, axis))[0]

    def _evaluate(self, formula: Expr) -> np.ndarray:
        """Return a formula on the interface, with random values for the fields and unknowns."""
        for symbol in symbols_in(formula):
            if symbol.name not in self._state:
                rng = np.random.default_rng(len(self._state))
                self._state[symbol.name] = 10 ** rng.uniform(-1, 3, count(self._state))
        return evaluate(formula, self._state)

    def _size(self, formula: Expr) -> float:
        values = abs(self._evaluate(formula))
        return float(values[np.isfinite(values)].max(initial=0))
