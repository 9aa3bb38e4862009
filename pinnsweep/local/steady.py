"""Solves a problem on all of its domain at once, and refines until the solution stops changing."""

from functools import partial
from math import sqrt
from statistics import geometric_mean
from typing import Any

import numpy as np

from pinnsweep.local import grading, refinement
from pinnsweep.local.equations import Terms
from pinnsweep.local.first_grid import MOST_BOXES, first_grid
from pinnsweep.local.mesh import Cell, Mesher
from pinnsweep.local.newton import Fit, gauss_newton
from pinnsweep.local.partition import Box
from pinnsweep.local.solver import Approximation, Arrays, Limits, LocalSolver
from pinnsweep.local.system import LeastSquares
from pinnsweep.problem.readings import Readings
from pinnsweep.store.stop_reasons import StopReason

NEAR_HOLES = 1.5  # a box's length over its distance from a hole's centre, where there is a pole
LEAST_LOAD = 1e-3  # continuation gives up at a smaller increment of the load
RESOLVED = 1e-3  # the residual under which continuation needs no finer boxes
UNRESOLVED = 0.1  # a solution with a larger residual may be too far off to start Gauss-Newton from
RESIZED = 5  # a fit is repeated if an output's size was wrong by this factor
MOST_REPEATS = 3
NEW_CELLS = 2  # halving the cells that are marked makes about so many for each existing one
STARTS = (0.0, 1.0)  # initial guesses, tried in turn, as offsets from the state of rest
# The equations must not be bent to fit noisy readings. So their weight relative to the readings
# starts at 1, and rises by a factor at each level, up to a limit.
STIFFENING, STIFFEST = 100, 1e6


class Steady(LocalSolver):
    """If Gauss-Newton fails from rest, continuation raises the `load` from 0 to 1 in steps.

    `last` is the system of the best solution, and its fit.
    """

    def __init__(self, mesher: Mesher, limits: Limits) -> None:
        super().__init__(mesher, limits)
        self._axes, whole = list(range(self.equations.inputs)), mesher.whole
        grid = limits.grid
        boxes = whole.divided(grid) if grid else self._first_boxes()
        self.cells, self.tail = mesher.cells(boxes), self.equations.start
        self.load, self.increment, self.repeats, self.starts = 0.0, 1.0, 0, 0
        self.readings, self.physics = Readings(self.equations.problem), 1.0
        self.misfits = np.ones(len(self.readings.given))  # each term's mean square, if of data
        self.is_whole = bool(self.readings.names or len(self.tail))  # error bars need all rows
        self.last: tuple[LeastSquares, Fit] | None = None
        self._indicator: list[float] = []  # of each cell, if they are to be refined

    def advance(self) -> None:
        """Refine the cells and fit them. Then lower the load, or raise it, or plan to refine."""
        if self._indicator:
            self._refine()
        if self.end:
            return
        self.last = None
        system, load = self.system(self.cells), min(self.load + self.increment, 1.0)
        x, weights = system.weights(self.tail), self.data_weights()
        rest, pause = system.constant(self._rest, self.equations.start), self.limits.pause
        relative = 1e-9 if self.limits.grid else 1e-2  # the next level refits anyway
        fit = gauss_newton(
            system, x, self.sizes, weights, pause, load=load, rest=rest, relative=relative
        )
        self.steps += fit.steps
        self.is_whole |= not fit.converged
        if self.needs_whole(system, fit):
            return
        if not fit.converged and (self.load < 1 or not np.isfinite(fit.residual).all()):
            self.increment = (load - self.load) / 4
            if self.increment < LEAST_LOAD:
                self._start_again()
            return
        if not (fit.converged or weights) and self.best and self.best.residual > UNRESOLVED:
            self._go_to_rest(increment=1 / 4)
            return
        system.store(fit.x)
        self.tail, self.load, self.increment = fit.x[system.tail], load, min(2 * self.increment, 1)
        self._measure_misfits(system, fit.x)
        expansion = self.mesher.expansion(self.cells, self.tail)
        used, self.sizes = self.sizes, self.measured_sizes(expansion)
        # Without readings, a factor that all sizes have in common scales all rows alike.
        unit = 1.0 if weights or len(self.tail) else geometric_mean(used / self.sizes)
        is_resized = abs(np.log(unit * self.sizes / used)).max() > np.log(RESIZED)
        if is_resized and load == 1 and self.repeats < MOST_REPEATS:
            self.repeats += 1
            return
        losses, whole = unit**2 * system.losses(fit.residual), self.mesher.whole
        indicator = refinement.indicators(self.cells, losses, whole, self._axes)
        residual = sqrt(indicator.sum())
        if load == 1:
            is_stiff = not weights or self.physics == STIFFEST
            self.last, self.physics = (system, fit), min(self.physics * STIFFENING, STIFFEST)
            self.conclude(level := Approximation(expansion, residual, system.points))
            if not fit.converged:  # then a small change says nothing
                self.end, level.errors = None, dict.fromkeys(level.errors, np.inf)
            elif self.limits.grid and is_stiff:
                self.end = StopReason.FIXED_GRID
        if not (self.end or self.limits.grid) and (load == 1 or residual > RESOLVED):
            self._indicator = indicator.tolist()
        elif self.limits.grid and not fit.converged:
            self.end = StopReason.NO_CONVERGENCE

    def unfinished(self) -> Approximation:
        points = sum(len(each.rule.x) for cell in self.cells for each in cell.subdomains.values())
        return Approximation(self.mesher.expansion(self.cells, self.tail), np.inf, points)

    def data_weights(self) -> dict[Terms, np.ndarray]:
        """Return the weight of a row, for each term of data."""
        if not self.readings.names:
            return {}
        weights = self.readings.weights(self.misfits, self.physics)[0]
        weights[self.readings.is_data] /= self.readings.rows
        return {terms: np.sqrt(weights[rows]) for terms, rows in self._data().items()}

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Arrays]]:
        facts, arrays = super().snapshot()
        facts["boxes"] = [cell.box.to_json() for cell in self.cells]
        facts["indicator"] = self._indicator
        facts["progress"] = self.load, self.increment, self.repeats, self.starts, self.physics
        weights = {
            f"{number} {k}": subdomain.weights
            for number, cell in enumerate(self.cells)
            for k, subdomain in cell.subdomains.items()
        }
        return facts, arrays | {"now": weights | {"tail": self.tail, "misfits": self.misfits}}

    def restore(self, facts: dict[str, Any], arrays: dict[str, Arrays]) -> None:
        super().restore(facts, arrays)
        self.load, self.increment, self.repeats, self.starts, self.physics = facts["progress"]
        self.cells, now = self.mesher.cells([*map(Box.from_json, facts["boxes"])]), arrays["now"]
        self._indicator = facts["indicator"]
        self.tail, self.misfits = now["tail"], now["misfits"]
        for number, cell in enumerate(self.cells):
            for k, subdomain in cell.subdomains.items():
                subdomain.weights = now.get(f"{number} {k}", subdomain.weights)

    def _first_boxes(self) -> list[Box]:
        """Return the first grid. In a plane it closes in on holes and corners, within the budget.

        A nonlinear problem leaves its holes to refinement, as Newton's first steps are then cheap.
        """
        equations, domain = self.equations, self.equations.domain
        grid = partial(first_grid, equations, self.mesher.whole, self._axes)
        if not equations.inputs == len(domain.space) == 2:
            return grid()
        boxes = grid(NEAR_HOLES) if equations.is_linear else grid()
        foci = list(grading.corner_foci(boxes, domain))
        finer = [part for parts in grading.graded(boxes, foci) for part in parts]
        weights = len(finer) * self.mesher.features.size * equations.outputs
        return finer if len(finer) < MOST_BOXES and 2 * weights < self.limits.budget else grid()

    @property
    def _rest(self) -> np.ndarray:
        return self.equations.rest + STARTS[self.starts]

    def _start_again(self) -> None:
        """Try the next initial guess. A norm or a power of a gradient has no slope at rest."""
        if self.best or self.starts + 1 == len(STARTS):
            self.end = StopReason.NO_CONVERGENCE
            return
        self.starts, self.sizes = self.starts + 1, np.ones(self.equations.outputs)
        self._go_to_rest(increment=1.0)

    def _go_to_rest(self, increment: float) -> None:
        """Start the continuation anew, on the present cells."""
        self.load, self.increment, self.tail = 0.0, increment, self.equations.start
        rest = self.equations.by_support(self._rest)
        for cell in self.cells:
            for k, subdomain in cell.subdomains.items():
                subdomain.weights = np.zeros_like(subdomain.weights)
                subdomain.weights[:, 0] = rest[k]

    def _data(self) -> dict[Terms, slice]:
        """Return where each set of terms of data lies among the problem's terms."""
        every = self.equations.terms
        ends = np.cumsum([0, *(len(terms.formulas) for terms in every)])
        return {terms: slice(*ends[k : k + 2]) for k, terms in enumerate(every) if terms.is_data}

    def _measure_misfits(self, system: LeastSquares, x: np.ndarray) -> None:
        for batch in system.batches:
            if batch.terms.is_data:
                self.misfits[self._data()[batch.terms]] = (batch.values(x) ** 2).mean(axis=0)

    def _refine(self) -> None:
        """Split the worst cells, as far as the budget allows.

        Those that hold a peak are split too, since only that shows the peak's own error.
        """
        cells, mesher, sizes = self.cells, self.mesher, self.equations.by_support(self.sizes)
        inputs, indicator = self.equations.inputs, np.array(self._indicator)
        most = max(NEW_CELLS * len(cells) // 2**inputs, 4)
        marked = refinement.marked(indicator, most, refinement.MARKED[inputs])
        for peak in self.best.peaks if self.best else ():
            point = np.array([peak.get(name, np.nan) for name in self.equations.domain.names])
            marked += (k for k, cell in enumerate(cells) if cell.box.holds(point))
        rough = {k: refinement.roughness(cells[k], sizes) for k in marked}
        chosen = {k: refinement.rough_axes(cells[k].box, each, mesher) for k, each in rough.items()}
        planned, children = refinement.splits(mesher, cells, chosen, sizes), {}
        spare = self.limits.budget - _weights(cells)
        for k, boxes in planned.items():
            self.limits.pause()
            found = mesher.children(cells[k], boxes)
            if (spare := spare - _weights(found) + _weights([cells[k]])) < 0:
                break
            children[k] = found
        if self.load == 1 and (not planned or 4 * len(children) < len(planned)):
            self.end = StopReason.WEIGHT_BUDGET if planned else StopReason.NO_GAIN
        self.cells = [each for k, cell in enumerate(cells) for each in children.get(k, [cell])]
        self._indicator = []


def _weights(cells: list[Cell]) -> int:
    return sum(each.weights.size for cell in cells for each in cell.subdomains.values())
