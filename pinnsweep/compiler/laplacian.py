"""Finds second derivatives that occur only in one weighted sum, which needs one jet column."""

from itertools import product
from typing import Any

from pinnsweep.compiler.jets import along
from pinnsweep.problem.terms import Derivative, Group


def find_laplacian(group: Group, inputs: int) -> dict[int, float]:
    """Return each axis of that sum with its factor, the first being 1, or {} if there is none."""
    wanted = {derivative.orders for derivative in group.derivatives.values()}
    high = {axis: [orders for orders in wanted if orders[axis] >= 2] for axis in range(inputs)}
    axes = [axis for axis, found in high.items() if found and found == [along(axis, 2, inputs)]]
    if len(axes) < 2:
        return {}
    symbols = {derivative: symbol for symbol, derivative in group.derivatives.items()}
    outputs = {derivative.output for derivative in symbols}
    found: list[dict[int, float]] = []
    for term, output in product(group.terms, outputs):
        seconds = [symbols.get(Derivative(output, along(axis, 2, inputs))) for axis in axes]
        used = [symbol is not None and term.formula.has(symbol) for symbol in seconds]
        if any(used):
            found.append(_ratios(term.formula, dict(zip(axes, seconds, strict=True)), all(used)))
    return found[0] if found and all(ratios == found[0] for ratios in found) else {}


def _ratios(formula: Any, seconds: dict[int, Any], complete: bool) -> dict[int, float]:
    import sympy

    if not complete or any(call.has(*seconds.values()) for call in formula.atoms(sympy.Function)):
        return {}
    slopes = {axis: formula.diff(symbol) for axis, symbol in seconds.items()}
    first = next(iter(slopes.values()))
    ratios = {axis: slope / first for axis, slope in slopes.items()}
    if not all(ratio.is_number and ratio.is_finite for ratio in ratios.values()):
        return {}
    return {axis: float(ratio) for axis, ratio in ratios.items()}
