"""Measures a network's error, by solving for what it lacks in finer local bases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from sympy import Symbol

from pinnsweep.formulas.tape import Points
from pinnsweep.local.amplification import DEGREES, mesher_of
from pinnsweep.local.equations import Formulation, Terms
from pinnsweep.local.features import width_of
from pinnsweep.local.mesh import Cell
from pinnsweep.local.settings import solver_of
from pinnsweep.local.solver import Full, Limits
from pinnsweep.local.steady import Steady
from pinnsweep.local.subdomains import Expansion
from pinnsweep.local.system import LeastSquares
from pinnsweep.problem.terms import Derivative
from pinnsweep.problem.validation import rms
from pinnsweep.scoring.specimen import Specimen
from pinnsweep.scoring.verdict import Values
from pinnsweep.settings.schema import Settings

MOST_WEIGHTS, MOST_FACTORS = 12_000, 12
MOST_WINDOWS, MOST_BYTES = 400, 2e8  # of a whole solve at a higher degree
TAIL = 3  # times the last change: at a singular corner each is nearly as large as the one before
SETTLED = 0.3  # of the step: a refinement that changes it by less has resolved it

Measured = tuple[Values, dict[str, float]]  # a step, and how much more the error may be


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


def correction(specimen: Specimen) -> Measured | None:
    """Return a smooth network's step, refined until it stops changing, unless it never does."""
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


def enrichment(specimen: Specimen, settings: Settings, estimate: float) -> Measured | None:
    """Return the step from local networks to ones of a higher degree, which are solved anew.

    Those must reach a lower `estimate`. They may share a part of the error, as at a corner.
    """
    inputs = len(specimen.problem.coordinates)
    degree = next(n for n in count(2) if width_of(n, inputs) >= settings.net.width)
    net = replace(settings.net, width=width_of(degree + 2, inputs), budget=MOST_WEIGHTS)
    finer = replace(settings, net=replace(net, subdomains="auto"), tolerance=SETTLED * estimate)
    solver = solver_of(finer, specimen.problem, Limits(memory=lambda: MOST_BYTES))
    best = min(solver.levels(MOST_WINDOWS), key=lambda level: level.estimate, default=None)
    if best is None or best.estimate > estimate:
        return None
    step = _step(specimen, best.expansion, is_added=False)
    return step, {name: rms(each) / 2 for name, each in step.items()}


def _step(specimen: Specimen, expansion: Expansion, is_added: bool) -> Values:
    equations = expansion.equations

    def outputs(inputs: np.ndarray, wanted: Mapping[Symbol, Derivative]) -> Points:
        x = equations.domain.centre + inputs * equations.lengths
        found = expansion.derivatives(x, list(wanted.values()))
        return dict(zip(map(str, wanted), found, strict=True))

    return specimen.change(outputs, expansion.tail, is_added)
