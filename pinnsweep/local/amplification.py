"""Measures, in local bases, whether a problem determines its solution.

The amplification is the inverse of the Jacobian's smallest singular value, found by inverse
iteration. It is taken at the mode's peak, so that the size of a gap in the conditions matters
little, and the boxes where the mode is largest are split. A time-dependent problem is tested on
short windows, in which an unstable solution cannot grow enough to look undetermined.
"""

from collections.abc import Iterator, Sequence
from math import isclose
from typing import NamedTuple

import numpy as np

from pinnsweep.local import handover, refinement
from pinnsweep.local.equations import Formulation, Terms
from pinnsweep.local.features import Features, width_of
from pinnsweep.local.first_grid import first_grid
from pinnsweep.local.mesh import Cell, Mesher
from pinnsweep.local.partition import Box
from pinnsweep.local.subdomains import Expansion
from pinnsweep.local.system import LeastSquares
from pinnsweep.problem import windows
from pinnsweep.scoring.specimen import Specimen
from pinnsweep.scoring.verdict import INSTANT, Probe, Spot, is_settled
from pinnsweep.support.tasks import TaskPool

DEGREES = {1: (6, 12), 2: (6, 10), 3: (4, 6)}  # by the number of coordinates
RICHER = {1: 16, 2: 14, 3: 8}  # the degree that confirms a refusal
SPLIT, ROUNDS = {1: 4, 2: 6, 3: 4}, 5  # the most boxes that one round splits, and the most rounds
RISING = 1.4  # an amplification that a finer basis multiplies by this is still rising
SAME = 0.2  # and one that a higher degree changes by less than this share has converged
ROUNDING = 1e5  # a larger amplification may have ceased to rise only because of rounding
MOST_WEIGHTS = 30_000
WINDOW = 1 / 16  # of the span


class _Level(NamedTuple):
    amplification: float  # of the mode's peak
    peak: Spot
    cells: Sequence[Cell]
    masses: np.ndarray  # the mode's squared norm in each cell


def probes(specimen: Specimen) -> Iterator[Probe]:
    """Yield a probe of the whole domain, or of each window, unless it needs too many weights."""
    equations = Formulation(specimen.problem)
    order = max(sum(d.orders) for terms in equations.terms for d in terms.derivatives)
    inputs, more = equations.inputs, max(order - 2, 0)
    coarse, fine = (mesher_of(equations, degree + more) for degree in DEGREES[inputs])
    for boxes, further, rounds in _grids(equations, fine.whole):
        if len(boxes) * fine.features.size * equations.outputs > MOST_WEIGHTS:
            return
        levels = [_level(specimen, mesher, boxes, further) for mesher in (coarse, fine)]
        for done in range(rounds):
            is_rising = levels[-1].amplification > RISING * levels[-2].amplification
            is_open = is_settled([level.amplification for level in levels])
            if done >= (2 if inputs < 3 else 1) and not (is_rising and is_open):
                break
            levels.append(_level(specimen, fine, _split(levels[-1]), further))
        found, last = [level.amplification for level in levels], levels[-1]
        if not is_settled(found) and last.amplification < ROUNDING:
            # It also grows as a resonance is resolved, and as smaller boxes weigh a derivative
            # less. But then a higher degree on the same boxes changes nothing.
            richer, boxes = mesher_of(equations, RICHER[inputs] + more), [c.box for c in last.cells]
            confirmed = _level(specimen, richer, boxes, further).amplification
            found = [confirmed] if isclose(confirmed, last.amplification, rel_tol=SAME) else found
        yield Probe(found, last.peak)


def mesher_of(equations: Formulation, degree: int) -> Mesher:
    inputs = equations.inputs
    return Mesher(equations, Features(inputs, width_of(degree, inputs), "sin", 0))


def _grids(equations: Formulation, whole: Box) -> Iterator[tuple[list[Box], list[Terms], int]]:
    """Yield each grid, the initial conditions that a later window needs, and the most rounds."""
    model, axes = equations.problem.model, list(range(equations.inputs))
    time, is_marched = model.domain.time, not windows.obstacle(model)
    if not is_marched:
        yield first_grid(equations, whole, axes), [], ROUNDS
    if time is None or not (is_marched or windows.is_unstarted(model)):
        return
    first, last = windows.whole_span(model) if is_marched else model.domain.bounds["t"]
    boxes = first_grid(equations, whole, [axis for axis in axes if axis != time])

    def window(start: float, share: float) -> list[Box]:
        return [box.along(time, *sorted((start, start + share * (last - first)))) for box in boxes]

    yield window(first, INSTANT), [], 0
    if is_marched:
        yield window(first, WINDOW), [], ROUNDS
        start = last - WINDOW * (last - first)
        yield window(start, WINDOW), handover.conditions(equations, None, time, start), ROUNDS


def _split(level: _Level) -> list[Box]:
    """Return the level's boxes, with those halved where its mode is largest."""
    inputs = len(level.cells[0].box.low)
    chosen = refinement.marked(level.masses, SPLIT[inputs], 0.9)
    halves, boxes = dict.fromkeys(range(inputs), 0.5), (cell.box for cell in level.cells)
    parts = (box.split(halves) if k in chosen else [box] for k, box in enumerate(boxes))
    return [box for part in parts for box in part]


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
    for step in range(4):
        # The factor alone is damped. Conjugate gradients undo that, and may be slow to start.
        force, zeros = metric**2 * mode, np.zeros(system.rows)
        mode = factor.solve(force) if step < 2 else factor.least_squares(zeros, 1e-6, force)
        mode /= np.linalg.norm(metric * mode)
    system.store(mode)
    squares = (metric * mode) ** 2
    masses = [sum(squares[system.columns[s]].sum() for s in c.subdomains.values()) for c in cells]
    sharpness, peak = _peak(specimen, mesher.expansion(cells, mode[system.tail]))
    amplification = sharpness / float(np.linalg.norm(factor.times(mode)))
    return _Level(amplification, peak, cells, np.array(masses))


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
