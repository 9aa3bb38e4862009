"""Measures any smooth network's error, by solving for what it lacks with local networks."""

from collections.abc import Mapping, Sequence

import numpy as np
from sympy import Symbol

from pinnsweep.formulas.tape import Points
from pinnsweep.local.amplification import DEGREES, mesher_of
from pinnsweep.local.equations import Formulation, Terms
from pinnsweep.local.mesh import Cell
from pinnsweep.local.solver import Full, Limits
from pinnsweep.local.steady import Steady
from pinnsweep.local.subdomains import Expansion
from pinnsweep.local.system import LeastSquares
from pinnsweep.problem.terms import Derivative
from pinnsweep.problem.validation import rms
from pinnsweep.scoring.specimen import Specimen
from pinnsweep.scoring.verdict import Values

MOST_WEIGHTS, MOST_FACTORS = 12_000, 12
SETTLED = 0.3  # of the step: a refinement that changes it by less has resolved it


class _Correction(Steady):
    """Its outputs are added to those of the specimen."""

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


def correction(specimen: Specimen) -> tuple[Values, dict[str, float]] | None:
    """Return the step, and the size of its last change. Return None if it does not settle."""
    solver, before = _Correction(specimen), None
    while not solver.end and solver.steps < MOST_FACTORS:
        last = solver.best
        try:
            solver.advance()
        except Full:
            break
        if solver.best is None or solver.best is last:
            continue
        step = _step(specimen, solver.best.expansion)
        if before is not None and last is not None:
            changes = {name: rms(step[name] - before[name]) for name in step}
            worst = max(specimen.shares(changes).values())
            size = max(specimen.shares({name: rms(each) for name, each in step.items()}).values())
            # Two bases that are both too coarse may agree, but they leave the same residual.
            has_gained = solver.best.residual < last.residual / 2
            if worst <= SETTLED * size * (1 if has_gained else SETTLED**2):
                return step, changes
        before = step
    return None


def _step(specimen: Specimen, expansion: Expansion) -> Values:
    equations = expansion.equations

    def added(inputs: np.ndarray, wanted: Mapping[Symbol, Derivative]) -> Points:
        x = equations.domain.centre + inputs * equations.lengths
        found = expansion.derivatives(x, list(wanted.values()))
        return dict(zip(map(str, wanted), found, strict=True))

    return specimen.change(added, expansion.tail)
