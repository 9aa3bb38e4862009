"""Translates a group's terms from SymPy to expressions of kernel operands."""

from pinnsweep.compiler.algebra import Expr, call, variable
from pinnsweep.compiler.jets import Entry, Jet
from pinnsweep.compiler.kernel import POINT, Scalar
from pinnsweep.compiler.operands import Address, Buffer, BufferRows, Constants, Operand
from pinnsweep.formulas.tape import tape_of
from pinnsweep.problem.terms import Group


def _call(name: str, *args: Expr) -> Expr:
    if name == "Pow":
        return args[0] ** args[1]
    return call("libm_erf" if name == "erf" else name, *args)


def translate(
    group: Group, jet: Jet, output: Buffer, unknowns: Address, constants: Constants
) -> tuple[tuple[Expr, ...], tuple[Operand, ...]]:
    """Return each term's expression, and the operands that their variables refer to."""
    operands: list[Operand] = [BufferRows(output, row) for row in range(output.rows)]

    def scalar(place: Address) -> Expr:
        operands.append(place)
        return variable(Scalar(len(operands) - 1))

    def number(value: float) -> Expr:
        return scalar(constants.add(value))

    inputs = len(jet.columns[0])
    values = {s.name: jet.entry(*derivative) for s, derivative in group.derivatives.items()}
    values |= {s.name: variable(Entry(POINT, inputs + i)) for i, s in enumerate(group.columns)}
    for i, symbol in enumerate(group.unknowns):
        values[symbol.name] = scalar(unknowns._replace(offset=unknowns.offset + i))
    terms = tuple(tape_of(term.formula).run(values, number, _call)[0] for term in group.terms)
    return terms, tuple(operands)
