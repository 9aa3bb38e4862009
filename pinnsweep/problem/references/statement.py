"""A problem as a reference solver reads it: the user's own formulas, in the user's own units."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import sympy


class Relation(NamedTuple):
    """An equation or a condition, and where it holds."""

    name: str
    residual: sympy.Expr  # left side minus right side
    # "inside", "boundary", or the coordinates held by `at`. Anything else, such as a place
    # narrowed by `if`, is "other".
    place: Literal["inside", "boundary", "other"] | dict[str, float]


@dataclass(frozen=True)
class Statement:
    """Constants and definitions are substituted; scales and any ansatz are not.

    Symbols that are not in `derivatives` are coordinates, told by their names, or else unknowns.
    """

    bounds: dict[str, tuple[float, float]]
    fields: tuple[str, ...]
    relations: tuple[Relation, ...]  # without `periodic in x`
    derivatives: dict[sympy.Symbol, tuple[str, dict[str, int]]]  # u_xx: ("u", {"x": 2})
    periodic: tuple[str, ...] = ()
    cut: bool = False  # whether a region cuts the box


class GridSolution(NamedTuple):
    """Fields on an even grid that spans the domain, ends included."""

    axes: dict[str, np.ndarray]  # in the order of the statement's bounds
    fields: dict[str, np.ndarray]  # one array axis for each of `axes`
    accuracy: float  # relative L2 difference from a coarser solution, in the worst field
