"""The noise of a problem's data, and the term weights under which its loss is a chi-square."""

import numpy as np

from pinnsweep.formulas.tape import count
from pinnsweep.problem.likelihoods import KnownNoise
from pinnsweep.problem.model import Rows
from pinnsweep.problem.problem import Problem

FEWEST = 10  # rows, for a column's noise to be estimated apart from that of the other columns
LEAST_NOISE = 1e-12  # of a column's scale


class Readings:
    """The data terms of a problem. Its arrays have an entry for each of them.

    An argument `losses` has an entry for every term of the loss. Noise is in the units of a term's
    formula, and `scales` convert it to the user's.
    """

    def __init__(self, problem: Problem) -> None:
        terms = [term for group in problem.groups for term in group.terms]
        rules = {rule.name: rule for rule in problem.model.rules}
        self.given = np.array([term.weight for term in terms], float)
        self.is_data = np.array([term.kind == "data" and term.weight > 0 for term in terms])
        data = [rules[terms[i].name] for i in np.flatnonzero(self.is_data)]
        self.names = [rule.name for rule in data]
        self.rows = np.array([count(r.source.training) for r in data if isinstance(r.source, Rows)])
        self.scales = np.array([problem.scales.terms[name] for name in self.names])
        stated = (r.likelihood.typical if isinstance(r.likelihood, KnownNoise) else 0 for r in data)
        self._stated = np.fromiter(stated, float) / self.scales
        self.is_stated = self._stated > 0
        self.has_physics = any(term.kind != "data" for term in terms)
        self.unknowns = len(problem.readout.unknowns) + len(problem.model.functions)

    @property
    def is_inverse(self) -> bool:
        """Return whether constants or functions are to be recovered from data."""
        return bool(self.names and self.unknowns)

    def noise(self, losses: np.ndarray) -> np.ndarray:
        """Return each term's noise: as stated, or else estimated from its misfit."""
        squares, estimated = losses[self.is_data], ~self.is_stated
        if estimated.any():
            pooled = np.average(squares[estimated], weights=self.rows[estimated])
            squares = np.where(self.rows < FEWEST, np.maximum(squares, pooled), squares)
        return np.where(estimated, np.maximum(np.sqrt(squares), LEAST_NOISE), self._stated)

    def weights(self, losses: np.ndarray, physics: float) -> tuple[np.ndarray, float]:
        """Return the terms' weights, and the weighted loss that equals one unit of chi-square.

        Equations and conditions keep their weights. Each data term is weighted by its rows over its
        variance. Together they have their given weight divided by `physics`.
        """
        precisions = self.rows / self.noise(losses) ** 2
        unit = float(self.given[self.is_data].sum() / (physics * precisions.sum()))
        weights = self.given.copy()
        weights[self.is_data] = unit * precisions
        return weights, unit
