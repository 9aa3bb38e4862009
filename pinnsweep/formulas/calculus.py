"""Derivatives and substitutions, with one plain symbol for each derivative of each field.

Definitions and derivatives share their parts, so every walk here visits a part once. SymPy's own
walks visit it wherever it occurs.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import sympy
from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.derivatives import DERIVATIVES
from pinnsweep.formulas.functions import ONE, ZERO
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError


class FieldDerivative(NamedTuple):
    """A field, differentiated `orders[i]` times by coordinate i."""

    field: str
    orders: tuple[int, ...]


class JumpMark(sympy.Function):
    """Stands for the delta function that a derivative has where its operand jumps.

    The arguments are the operand and the coordinate. The mark is carried through definitions, so
    that each equation can be checked where it holds. It also tells what must be continuous on an
    interface.
    """


TURNING = Symbol("turning normal")  # in a `JumpMark`: the derivative took the normal as constant


class Jets:
    """The symbols of one problem's coordinates, fields and their derivatives."""

    def __init__(self, coordinates: Sequence[str]) -> None:
        self.coordinates = tuple(map(Symbol, coordinates))
        self.reads: dict[str, tuple[int, ...]] = {}  # the axes that each field depends on
        self.slopes: dict[Symbol, FieldDerivative] = {}

    def add(self, field: str, reads: Sequence[int]) -> Symbol:
        self.reads[field] = tuple(reads)
        return self._symbol(FieldDerivative(field, (0,) * len(self.coordinates)))

    def gradient(self, field: str, axis: int) -> Symbol:
        """Return the symbol of a first derivative, even along an axis that the field ignores."""
        orders = tuple(int(i == axis) for i in range(len(self.coordinates)))
        return self._symbol(FieldDerivative(field, orders))

    def symbol(self, field: str, orders: Sequence[int]) -> Symbol:
        return self._symbol(FieldDerivative(field, tuple(orders)))

    def used(self, formula: Expr) -> dict[Symbol, FieldDerivative]:
        return {s: self.slopes[s] for s in symbols_in(formula) if s in self.slopes}

    def fields(self, formula: Expr) -> set[str]:
        return {slope.field for slope in self.used(formula).values()}

    def order(self, formula: Expr, axes: Sequence[int]) -> int:
        """Return the order of the formula's highest derivative, counting only these axes."""
        used = self.used(formula).values()
        return max((sum(orders[axis] for axis in axes) for _, orders in used), default=0)

    def axes(self, formula: Expr) -> list[int]:
        """Return the axes along which the formula may vary."""
        read = {axis for field in self.fields(formula) for axis in self.reads[field]}
        return [i for i, x in enumerate(self.coordinates) if i in read or x in symbols_in(formula)]

    def differentiate(self, formula: Expr, axis: int, is_flux: bool = False) -> Expr:
        """Return the derivative, plus a `JumpMark` if the formula is a flux or holds a switch."""

        def change(symbol: Symbol) -> Expr:
            if symbol not in self.slopes:
                return ONE if symbol == self.coordinates[axis] else ZERO
            field, orders = self.slopes[symbol]
            if axis not in self.reads[field]:
                return ZERO
            return self._symbol(
                FieldDerivative(field, tuple(n + (i == axis) for i, n in enumerate(orders)))
            )

        is_marked = is_flux or switches(formula) or any(p.func is JumpMark for p in parts(formula))
        lost = JumpMark(formula, self.coordinates[axis]) if is_marked and formula != 0 else ZERO
        return bounded(derive(formula, change) + lost)

    def substitute(self, formula: Expr, fields: Mapping[str, Expr]) -> Expr:
        """Return the formula with these fields, and their derivatives, replaced by formulas."""
        return split_jumps(self.substitute_marked(formula, fields))[0]

    def substitute_marked(self, formula: Expr, fields: Mapping[str, Expr]) -> Expr:
        replacements = {}
        for symbol, (field, orders) in self.used(formula).items():
            if field in fields:
                result = fields[field]
                for axis, order in enumerate(orders):
                    for _ in range(order):
                        result = self.differentiate(result, axis)
                replacements[symbol] = result
        return replace(formula, replacements)

    def _symbol(self, slope: FieldDerivative) -> Symbol:
        if sum(slope.orders) > limits.ORDER:
            raise InputError(
                f"this is a derivative of order {sum(slope.orders)}, and the limit is "
                f"{limits.ORDER}. Add a field for a lower derivative, such as w = u_xx."
            )
        names = [
            x.name for x, n in zip(self.coordinates, slope.orders, strict=True) for _ in range(n)
        ]
        gap = "" if all(len(x.name) == 1 for x in self.coordinates) else "_"
        symbol = Symbol(f"{slope.field}_{gap.join(names)}" if names else slope.field)
        self.slopes[symbol] = slope
        return symbol


def normal(coordinate: str) -> Symbol:
    return Symbol(f"normal({coordinate})")


def derive(formula: Expr, change: Callable[[Symbol], Expr]) -> Expr:
    """Return the formula's derivative by the chain rule, given that of each symbol."""

    @cache
    def d(node: Expr) -> Expr:
        if not node.args:
            return change(node) if node.is_Symbol else ZERO
        args = node.args
        if node.func is JumpMark:
            return node
        if node.func is f.where:
            return f.where(args[0], d(args[1]), d(args[2]))
        if node.is_Add:
            return sympy.Add(*map(d, args))
        if is_stepped(node) or all(d(arg) == 0 for arg in args):
            return ZERO
        if node.is_Mul:
            changed = (i for i, arg in enumerate(args) if d(arg) != 0)
            return sympy.Add(*(sympy.Mul(*args[:i], d(args[i]), *args[i + 1 :]) for i in changed))
        if f.is_hyperbolic_reciprocal(node):
            (x,) = node.base.args
            return node.exp * node * f.tanh(x) ** (1 if node.base.func is f.cosh else -1) * d(x)
        if node.is_Pow:
            base, exponent = args
            lower = f.number(exponent - 1) if exponent.is_Number else exponent - 1
            by_base = exponent * base**lower * d(base) if d(base) != 0 else ZERO
            return by_base + (node * f.log(base) * d(exponent) if d(exponent) != 0 else ZERO)
        if isinstance(node, f.Tabulated):
            return sympy.Add(*(node.slope(i) * d(arg) for i, arg in enumerate(args) if d(arg) != 0))
        if node.func is f.atan2:
            y, x = args
            return (x * d(y) - y * d(x)) / (x**2 + y**2)
        return DERIVATIVES[node.func.__name__](f.call, node, *args)[-1] * d(args[-1])

    return d(formula)


def partial(formula: Expr, symbol: Symbol) -> Expr:
    return derive(formula, lambda other: ONE if other == symbol else ZERO)


def replace(formula: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    @cache
    def visit(node: Expr) -> Expr:
        if node in replacements:
            return replacements[node]
        args = tuple(map(visit, node.args))
        return node if args == node.args else node.func(*args)

    return visit(formula)


def parts(formula: Expr) -> Iterator[Expr]:
    """Yield every distinct subexpression of the formula, each after its own."""
    seen: set[Expr] = set()

    def visit(node: Expr) -> Iterator[Expr]:
        if node not in seen:
            seen.add(node)
            for arg in node.args:
                yield from visit(arg)
            yield node

    return visit(formula)


def switches(formula: Expr) -> list[Expr]:
    """Return the comparisons, signs and stepped tables at which the formula may jump."""
    return [p for p in parts(formula) if p.func in (f.lt, f.le, f.sign) or is_stepped(p)]


def is_stepped(node: Expr) -> bool:
    return isinstance(node, f.Tabulated) and node.interpolant.method in ("nearest", "body")


@lru_cache(maxsize=65536)
def symbols_in(formula: Expr) -> tuple[Symbol, ...]:
    """Return the formula's symbols sorted by name, so nothing depends on Python's hash seed."""
    if formula.is_Symbol:
        return (formula,)
    found = {symbol for arg in formula.args for symbol in symbols_in(arg)}
    return tuple(sorted(found, key=lambda symbol: symbol.name))


@lru_cache(maxsize=65536)
def _extent(formula: Expr) -> tuple[int, int]:
    """Return the number of operations in the expanded formula, and their depth."""
    inner = [_extent(arg) for arg in formula.args]
    return 1 + sum(size for size, _ in inner), 1 + max((depth for _, depth in inner), default=0)


def bounded(formula: Expr) -> Expr:
    """Return the formula, after checking that its size is within the limits."""
    size, depth = _extent(formula)
    if size > limits.OPERATIONS or depth > limits.DEPTH:
        raise InputError(
            "with its definitions and derivatives written out, the formula passes the limit of "
            f"{limits.OPERATIONS} operations, {limits.DEPTH} deep. Make a part of it a field."
        )
    return formula


def split_jumps(formula: Expr) -> tuple[Expr, tuple[Expr, ...]]:
    """Return the formula without its jump marks, and the marks without their inner ones."""
    marks = dict.fromkeys((part for part in parts(formula) if part.func is JumpMark), ZERO)
    clean = tuple(JumpMark(replace(mark.args[0], marks), mark.args[1]) for mark in marks)
    return replace(formula, marks), clean
