"""A group's terms as formulas of kernel operands, and the jet that they need from the network."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pinnsweep.compiler import formulas
from pinnsweep.compiler.algebra import ONE, Expr, call, lift, variable
from pinnsweep.compiler.jets import Entry, Jet
from pinnsweep.compiler.kernel import POINT, Scalar
from pinnsweep.compiler.operands import Address, Buffer, BufferRows, Constants, Operand
from pinnsweep.problem.terms import Group


class _Algebra:
    """Stands in for `torch` in `formulas.evaluate`."""

    def full_like(self, like: Expr, value: float) -> Expr:
        return lift(value)

    def __getattr__(self, name: str) -> Callable[..., Expr]:
        return partial(call, name)


def translate(
    group: Group, jet: Jet, output: Buffer, unknowns: Address, constants: Constants
) -> tuple[tuple[Expr, ...], tuple[Operand, ...]]:
    """The formula of each term, and the operands that their variables number."""
    operands: list[Operand] = [BufferRows(output, row) for row in range(output.rows)]

    def scalar(place: Address) -> Expr:
        operands.append(place)
        return variable(Scalar(len(operands) - 1))

    def number(value: float) -> Expr:
        return scalar(constants.add(value))

    inputs = len(jet.columns[0])
    values: dict[Any, Expr] = {None: ONE}  # something for `full_like` where all else is missing
    values |= {symbol: jet.entry(*derivative) for symbol, derivative in group.derivatives.items()}
    values |= {symbol: variable(Entry(POINT, inputs + i)) for i, symbol in enumerate(group.columns)}
    for i, symbol in enumerate(group.unknowns):
        values[symbol] = scalar(unknowns._replace(offset=unknowns.offset + i))
    terms = tuple(formulas.evaluate(t.formula, values, _Algebra(), number) for t in group.terms)
    return terms, tuple(operands)
