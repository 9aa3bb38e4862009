"""Measures, in local bases, whether a problem determines its solution.

The amplification is the inverse of the Jacobian's smallest singular value, found by inverse
iteration. The boxes where its mode is largest are split, so that a small gap in the conditions
shows. A time-dependent problem is tested on two short windows, in which an unstable solution cannot
grow enough to look undetermined.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnsweep.local import handover, refinement
from pinnsweep.local.equations import Formulation, Terms
from pinnsweep.local.features import Features, width_of
from pinnsweep.local.first_grid import first_grid
from pinnsweep.local.mesh import Mesher
from pinnsweep.local.partition import Box
from pinnsweep.local.subdomains import Expansion
from pinnsweep.local.system import LeastSquares
from pinnsweep.problem import windows
from pinnsweep.scoring.specimen import Specimen
from pinnsweep.scoring.verdict import Spot
from pinnsweep.support.tasks import TaskPool

DEGREES = {1: (6, 12), 2: (6, 10), 3: (4, 6)}  # by the number of coordinates
SPLITS = {1: (4, 4), 2: (6, 6), 3: (2,)}  # the most boxes that each further basis splits
MOST_WEIGHTS = 30_000
WINDOW = 1 / 16  # of the span
SHARP = 5  # a mode whose peak is so many times its root mean square marks a gap in the conditions


class Probe(NamedTuple):
    """The amplifications in a sequence of ever finer bases."""

    amplifications: list[float]
    free: Spot  # where the last basis has its most amplified change


class _Level(NamedTuple):
    amplification: float
    mode: Expansion
    masses: np.ndarray  # the mode's squared norm in each cell


def probes(specimen: Specimen) -> Iterator[Probe]:
    """Yield a probe of the whole domain, or of two windows, unless it needs too many weights."""
    equations = Formulation(specimen.problem)
    order = max(sum(d.orders) for terms in equations.terms for d in terms.derivatives)
    degrees = [degree + max(order - 2, 0) for degree in DEGREES[equations.inputs]]
    coarse, fine = (mesher_of(equations, degree) for degree in degrees)
    for boxes, further in _grids(equations, fine.whole):
        if len(boxes) * fine.features.size * equations.outputs > MOST_WEIGHTS:
            return
        levels = [_level(specimen, mesher, boxes, further) for mesher in (coarse, fine)]
        boxes = [cell.box for cell in fine.cells(boxes)]
        for most in SPLITS[equations.inputs]:
            chosen = refinement.marked(levels[-1].masses, most, 0.9)
            halves = dict.fromkeys(range(equations.inputs), 0.5)
            parts = (box.split(halves) if k in chosen else [box] for k, box in enumerate(boxes))
            boxes = [cell.box for cell in fine.cells([box for part in parts for box in part])]
            levels.append(_level(specimen, fine, boxes, further))
        # A mode that fills the domain is a resonance, which the first bases did not resolve.
        sharpness, free = _peak(specimen, levels[-1].mode)
        compared = levels[0 if sharpness > SHARP else -2 :]
        yield Probe([level.amplification for level in compared], free)


def mesher_of(equations: Formulation, degree: int) -> Mesher:
    inputs = equations.inputs
    return Mesher(equations, Features(inputs, width_of(degree, inputs), "sin", 0))


def _grids(equations: Formulation, whole: Box) -> Iterator[tuple[list[Box], list[Terms]]]:
    """Yield each grid to probe, with the initial conditions that a later window needs."""
    model, axes = equations.problem.model, list(range(equations.inputs))
    if windows.obstacle(model) or (time := model.domain.time) is None:
        yield first_grid(equations, whole, axes), []
        return
    first, last = windows.whole_span(model)
    boxes = first_grid(equations, whole, [axis for axis in axes if axis != time])
    length = WINDOW * (last - first)
    yield [box.along(time, *sorted((first, first + length))) for box in boxes], []
    state = handover.conditions(equations, None, time, last - length)
    yield [box.along(time, *sorted((last - length, last))) for box in boxes], state


def _level(
    specimen: Specimen, mesher: Mesher, boxes: Sequence[Box], further: Sequence[Terms]
) -> _Level:
    equations, sizes = mesher.equations, specimen.spreads

    def outputs(support: int, x: np.ndarray) -> np.ndarray:
        return specimen.outputs(equations.inputs_at(x))[:, equations.supports[support].outputs]

    cells = mesher.cells(boxes, outputs)
    system = LeastSquares(mesher, cells, further, lambda: None, TaskPool())
    x, metric = system.weights(specimen.tail), system.metric(sizes)
    if (factor := system.linearise(x, sizes, {}, lambda: None)) is None:
        raise FloatingPointError
    mode = np.random.default_rng(0).normal(size=system.size) / metric
    for _ in range(3):
        mode = factor.solve(metric**2 * mode)
        mode /= np.linalg.norm(metric * mode)
    mode = factor.least_squares(np.zeros(system.rows), force=metric**2 * mode)
    mode /= np.linalg.norm(metric * mode)
    system.store(mode)
    squares = (metric * mode) ** 2
    masses = [sum(squares[system.columns[s]].sum() for s in c.subdomains.values()) for c in cells]
    amplification = 1 / float(np.linalg.norm(factor.times(mode)))
    return _Level(amplification, mesher.expansion(cells, mode[system.tail]), np.array(masses))


def _peak(specimen: Specimen, mode: Expansion) -> tuple[float, Spot]:
    """Return the peak of a mode whose root mean square is 1, with its field and its place."""
    equations, found = mode.equations, []
    model = equations.problem.model
    for support, (centres, halves, _) in enumerate(mode.layers):
        place, outputs = equations.supports[support]
        shifts = np.random.default_rng(0).uniform(-1, 1, (200, 1, equations.inputs))
        inputs = (centres + shifts * halves).reshape(-1, equations.inputs)
        x = model.domain.centre + equations.lengths * inputs
        x = x[place.accepts(model.domain.points(x))]
        for output, values in zip(outputs, mode.outputs(support, x).T, strict=True):
            piece = model.network_fields[output]
            if len(x) and (name := model.wholes.get(piece, piece)) in model.own_fields:
                sizes = abs(values) / specimen.spreads[output]
                found.append((sizes.max(), specimen.spot(name, model.domain.points(x), sizes)))
    return max(found, key=lambda pair: pair[0])
