"""Measures a network's error by solving for a correction to it, in finer local bases."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from sympy import Symbol

from pinnsweep.local.amplification import DEGREES, mesher_of
from pinnsweep.local.equations import Formulation, Terms
from pinnsweep.local.features import width_of
from pinnsweep.local.mesh import Cell
from pinnsweep.local.settings import solver_of
from pinnsweep.local.solver import NEAR_ROUNDING, Full, Limits
from pinnsweep.local.steady import Steady
from pinnsweep.local.subdomains import Expansion
from pinnsweep.local.system import LeastSquares
from pinnsweep.problem.validation import rms
from pinnsweep.scoring.specimen import Specimen
from pinnsweep.scoring.verdict import Values
from pinnsweep.settings.schema import Settings

MOST_WEIGHTS, MOST_FACTORS = 12_000, 12
MOST_WINDOWS, MOST_BYTES = 400, 2e8  # limits on the solve at a higher degree
# The error left is so many times the last change, as changes fall slowly at a singular corner.
TAIL = 3
SETTLED = 0.3  # a correction is resolved once a refinement changes it by less than this share

Measured = tuple[Values, dict[str, float]]  # a correction, and a bound on the error that it misses


class _Correction(Steady):
    """A solver whose outputs are added to those of the specimen."""

    def __init__(self, specimen: Specimen) -> None:
        equations = Formulation(specimen.problem)
        equations.rest, equations.start = np.zeros(equations.outputs), specimen.tail
        mesher = mesher_of(equations, DEGREES[equations.inputs][1])
        super().__init__(mesher, Limits(budget=MOST_WEIGHTS))
        self._specimen, self.sizes = specimen, specimen.spreads

    def system(self, cells: Sequence[Cell], further: Sequence[Terms] = ()) -> LeastSquares:
        if len(cells) * self.mesher.features.size * self.equations.outputs > 2 * MOST_WEIGHTS:
            raise Full
        system = super().system(cells, further)
        for batch in system.batches:
            wanted = dict(
                zip(map(Symbol, batch.terms.variables), batch.terms.derivatives, strict=False)
            )
            batch.base = list(
                self._specimen.network(self.equations.inputs_at(batch.x), wanted).values()
            )
        return system

    def measured_sizes(self, expansion: Expansion) -> np.ndarray:
        return self.sizes


def correction(specimen: Specimen) -> Measured | None:
    """Return the correction to a smooth network, or None if it does not settle on refinement."""
    before, residual = None, 0.0
    for level in _Correction(specimen).levels(MOST_FACTORS):
        step = _step(specimen, level.expansion, is_added=True)
        if before is not None:
            changes = {name: rms(step[name] - before[name]) for name in step}
            worst = max(specimen.shares(changes).values())
            size = max(specimen.shares({name: rms(each) for name, each in step.items()}).values())
            # Two bases that are both too coarse may agree, but they leave the same residual.
            if worst <= size * (SETTLED if level.residual < residual / 2 else SETTLED**3):
                return step, {name: TAIL * change for name, change in changes.items()}
        before, residual = step, level.residual
    return None


def enrichment(
    specimen: Specimen, settings: Settings, estimate: float, weights: int
) -> Measured | None:
    """Return the change from local networks to a new solution whose degree is higher by 2.

    Return None unless the new one's estimated error is below `estimate` or well below the change,
    or the two differ only by rounding and by less than `estimate`. Both may have a part of their
    error in common, as at a corner, so half of the change is added as a margin.
    """
    inputs = len(specimen.problem.coordinates)
    degree = next(n for n in count(2) if width_of(n, inputs) >= settings.net.width)
    budget = max(MOST_WEIGHTS, 2 * weights)
    net = replace(settings.net, width=width_of(degree + 2, inputs), budget=budget)
    finer = replace(settings, net=replace(net, subdomains="auto"), tolerance=SETTLED * estimate)
    solver = solver_of(finer, specimen.problem, Limits(memory=lambda: MOST_BYTES))
    best = min(solver.levels(MOST_WINDOWS), key=lambda level: level.estimate, default=None)
    if best is None:
        return None
    step = _step(specimen, best.expansion, is_added=False)
    changes = {name: rms(each) for name, each in step.items()}
    distance = max(specimen.shares(changes).values())
    if distance > min(estimate, NEAR_ROUNDING) and best.estimate > max(estimate, distance / 2):
        return None
    return step, {name: change / 2 for name, change in changes.items()}


def _step(specimen: Specimen, expansion: Expansion, is_added: bool) -> Values:
    return specimen.change(expansion.network, expansion.tail, is_added)
