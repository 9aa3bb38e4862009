"""Moves all that depends on the point alone out of a formula and into columns.

Engines then compute only what changes with the weights. A linear term comes out as a sum of
symbols times numbers or columns, and a product as one number times factors near 1, so that no step
leaves the range of float32 whatever the user's units are.
"""

from collections.abc import Collection
from functools import cache

from sympy import Add, Expr, Mul, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import symbols_in
from pinnsweep.formulas.functions import ONE, ZERO
from pinnsweep.formulas.tape import Points, evaluate
from pinnsweep.problem.guards import guard

Combination = dict[Expr, Expr]  # the coefficient, at a point, of each part that is trained


class Hoister:
    """Rewrites formulas, and collects their `columns`. `changing` are the trained symbols."""

    def __init__(self, changing: Collection[Symbol]) -> None:
        self.changing = frozenset(changing)
        self.columns: dict[Expr, Symbol] = {}
        self._linear = cache(self._combination)

    def __call__(self, formula: Expr) -> Expr:
        return self._assemble(self._linear(formula))

    def guarded(self, formula: Expr, survey: Points) -> Expr:
        """Return the hoisted formula, guarded also against columns that may overflow float32."""

        def is_huge(symbol: Symbol) -> bool:
            nodes = (node for node, column in self.columns.items() if column == symbol)
            return any((abs(evaluate(node, survey)) > 1e15).any() for node in nodes)

        return guard(self(formula), self.changing, is_huge)

    def _fixed(self, node: Expr) -> bool:
        return self.changing.isdisjoint(symbols_in(node))

    def _column(self, node: Expr) -> Expr:
        if node.is_Number:
            return f.number(node)
        return self.columns.setdefault(node, Symbol(f"column[{len(self.columns)}]"))

    def _assemble(self, combination: Combination) -> Expr:
        return Add(*(self._column(factor) * part for part, factor in combination.items()))

    def _combination(self, node: Expr) -> Combination:
        if self._fixed(node):
            return {ONE: node}
        if node.is_Symbol:
            return {node: ONE}
        if node.is_Add:
            gathered: dict[Expr, list[Expr]] = {}
            for term in node.args:
                for part, factor in self._linear(term).items():
                    gathered.setdefault(part, []).append(factor)
            return {part: Add(*factors) for part, factors in gathered.items()}
        if node.is_Mul:
            fixed = Mul(*filter(self._fixed, node.args))
            changing = [arg for arg in node.args if not self._fixed(arg)]
            if len(changing) == 1:
                return {part: fixed * factor for part, factor in self._linear(changing[0]).items()}
            sizes, factors = zip(*map(self._normalised, changing), strict=True)
            return {Mul(*factors): Mul(fixed, *sizes)}
        if node.is_Pow and node.exp.is_Number:
            size, base = self._normalised(node.base)
            return {base**node.exp: size**node.exp}
        if node.func is f.where:
            return self._choice(*node.args)
        if node.func is f.absolute:
            size, inner = self._normalised(node.args[0])
            return {f.absolute(inner): size}
        return {node.func(*map(self, node.args)): ONE}

    def _normalised(self, node: Expr) -> tuple[Expr, Expr]:
        """Return a positive scale, and the hoisted node divided by it."""
        combination = self._linear(node)
        size = max((abs(c) for c in combination.values() if c.is_Number and c), default=ONE)
        return size, self._assemble({part: factor / size for part, factor in combination.items()})

    def _choice(self, test: Expr, *branches: Expr) -> Combination:
        chosen, otherwise = map(self._linear, branches)
        parts = chosen | otherwise
        if self._fixed(test) and all(part == 1 or part.is_Symbol for part in parts):
            return {p: f.where(test, chosen.get(p, ZERO), otherwise.get(p, ZERO)) for p in parts}
        return {f.where(self._test(test), *map(self, branches)): ONE}

    def _test(self, test: Expr) -> Expr:
        if self._fixed(test):
            return f.lt(f.HALF, self._column(f.where(test, ONE, ZERO)))
        if test.func in (f.lt, f.le):
            return test.func(ZERO, self._normalised(test.args[1] - test.args[0])[1])
        return test.func(*map(self._test, test.args))
