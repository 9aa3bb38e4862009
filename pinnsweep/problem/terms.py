"""What engines are told about a problem: formulas of network derivatives, and points.

Scales, hard constraints and likelihoods are already substituted, so no engine knows of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import sympy


class Derivative(NamedTuple):
    """A network output, differentiated `orders[i]` times by network input i."""

    output: int
    orders: tuple[int, ...]


@dataclass(frozen=True)
class Term:
    """One named part of the loss: the mean of `formula` squared, or plain if not `squared`."""

    name: str
    kind: Literal["equation", "condition", "data", "probe"]
    formula: sympy.Expr
    weight: float = 1.0
    squared: bool = True


@dataclass(frozen=True, eq=False)
class Group:
    """Terms that share their points.

    A formula holds numbers and three kinds of symbol: `derivatives` of the network, `columns`
    (whatever depends on the point alone, computed beforehand) and `unknowns` (all the problem's
    trained constants, in the order of the weight vector's tail). Beside sums, products and powers,
    it may call those in `formulas/functions.py` except Bessel functions, named as in torch.
    """

    name: str
    terms: tuple[Term, ...]
    derivatives: dict[sympy.Symbol, Derivative]
    columns: tuple[sympy.Symbol, ...] = ()
    unknowns: tuple[sympy.Symbol, ...] = ()


class Sample(NamedTuple):
    """A group's points, in float64."""

    inputs: np.ndarray  # [points, coordinates], as the network sees them
    columns: np.ndarray  # [points, len(group.columns)]
