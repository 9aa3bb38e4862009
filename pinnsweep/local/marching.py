"""Marches an initial-value problem through time windows, each one box thick.

A pass covers the whole time span at one tolerance. Passes are repeated at tighter tolerances, and
the change between two passes estimates the error of the earlier. If a window's errors grew by some
factor in the last pass, as those of a chaotic problem do, its tolerance is tighter by that factor.
"""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from math import ceil, inf, sqrt
from typing import Any

import numpy as np

from pinnsweep.local import handover, refinement
from pinnsweep.local.first_grid import first_grid, formula_edges
from pinnsweep.local.mesh import Cell, Mesher
from pinnsweep.local.newton import Fit, gauss_newton
from pinnsweep.local.partition import SMALLEST, Box, sibling_pairs
from pinnsweep.local.solver import NEAR_ROUNDING, SAFETY, Approximation, Arrays, Limits, LocalSolver
from pinnsweep.local.subdomains import Expansion, Guess
from pinnsweep.local.system import LeastSquares
from pinnsweep.problem.validation import rms
from pinnsweep.problem.windows import whole_span
from pinnsweep.store.stop_reasons import StopReason

FIRST_TOLERANCE = {1: 1e-4, 2: 1e-3, 3: 1e-1}  # by the number of coordinates
# From one pass to the next. The most is less where the work grows faster with the accuracy.
LEAST_TIGHTENING, MOST_TIGHTENING = 4.0, {1: 30.0, 2: 30.0, 3: 8.0}
SPARE = 0.8  # the share of the remaining time that a pass is planned to take
ROUNDING = 3e-10  # the rounding error of the rows, and so the tightest tolerance
NOISY = 3e-9  # below this tolerance, a residual that refinement does not lower counts as rounding
USUAL_GROWTH = 10  # a perturbation of a stable wave may grow by this factor too, so it is ignored
PARTED = 0.2  # passes that differ by this share of the variation have diverged from each other
FIRST_WINDOW = 1 / 8  # of the span
BRIEF = 1e-3  # the error of a window shorter than this share of the span counts for less
# A march stalls after `STALL` windows that average less than `TINY` of the span.
TINY, STALL = 3e-5, 12
FACTORS = 5  # a window is too long if Gauss-Newton needs more factorisations
# Two boxes merge if one would have less than this fraction of a box's allowed squared error.
MERGING = 1e-2


@dataclass
class Pass:
    """The state of one pass. Times are shares of the span, and errors are sums of indicators."""

    tolerance: float
    boxes: list[Box]
    length: float = FIRST_WINDOW
    # The ends of the last pass's windows, and the factor that tightens the tolerance in each.
    tighter: list[list[float]] = field(default_factory=lambda: [[1], [1]])
    floor: float = ROUNDING  # of a window's tolerance
    earlier: list[list[float]] = field(default_factory=list)  # the last pass's accumulated errors
    ends: list[float] = field(default_factory=list)  # of the windows that were kept
    errors: list[float] = field(default_factory=list)
    # The logarithm of a perturbation's growth in each.
    growths: list[float] = field(default_factory=list)
    # The last pass had the tightest useful tolerance, so this is the final one.
    repeats: bool = False
    points: int = 0
    weights: int = 0
    rejected: float = 0.0  # the error of the last try, over its squared tolerance
    merging: float = MERGING  # falls while merged boxes have to be split again
    merged: list[str] = field(default_factory=list)  # the paths of the boxes that were merged last

    @property
    def covered(self) -> float:
        return self.ends[-1] if self.ends else 0.0

    @property
    def window_tolerance(self) -> float:
        until, factors = self.tighter
        return max(
            self.tolerance / factors[np.searchsorted(until, self.covered, "right")], self.floor
        )

    def is_spoilt(self, to_beat: float) -> bool:
        """Return whether this pass, which aims well below `to_beat`, can no longer get there.

        That happens where tiny windows resolve the oscillations that earlier windows have left.
        """
        return LEAST_TIGHTENING * self.tolerance < to_beat < 2 * _total(np.sqrt(self.errors))


def _total(errors: np.ndarray) -> float:
    """Return a pass's residual: that of its worst window, or more if it has very many windows."""
    return float(max(errors.max(), sqrt(FIRST_WINDOW) * np.linalg.norm(errors)))


class Marching(LocalSolver):
    unseen = NEAR_ROUNDING  # a window or a box that meets every tolerance is the same in each pass

    def __init__(self, mesher: Mesher, limits: Limits) -> None:
        super().__init__(mesher, limits)
        self.axis = self.equations.domain.names.index("t")
        self.space = [k for k in range(self.equations.inputs) if k != self.axis]
        # Low moments repay only in a plane, and waves need all of them.
        has_waves = any(k[self.axis] for jumps in self.equations.jumps for k in jumps[self.axis])
        self.is_whole = has_waves or len(self.space) < 2
        self.first, self.last = whole_span(self.equations.problem.model)
        edges = (formula_edges(self.equations, self.axis) - self.first) / (self.last - self.first)
        self._stops = np.sort([*edges, 1.0])
        self._roots = first_grid(self.equations, mesher.whole, self.space)
        self.now = Pass(FIRST_TOLERANCE[self.equations.inputs], self._roots)
        self.kept: list[Expansion] = []
        self._tried: Expansion | None = None  # a longer or coarser solution of this window
        self._disturbance: Expansion | None = None
        self._cells: list[Cell] = []  # holding them keeps their bases cached for the next window
        self._left = limits.seconds_left()  # at the start of this pass

    @property
    def covered(self) -> float:
        return 1.0 if self.best else self.now.covered

    def advance(self) -> None:
        """Try one window. Keep it, or else shorten it or refine its boxes."""
        now, end, tolerance = self.now, self._next_end(), self.now.window_tolerance
        system, fit = self._fit(end)
        length, cells = end - now.covered, system.cells
        self.steps += fit.steps
        if not fit.converged:
            now.length, self._tried = length / 3, None
            self.end = StopReason.NO_CONVERGENCE if now.length < SMALLEST else None
            return
        if self.needs_whole(system, fit):
            return
        system.store(fit.x)
        indicator = self._indicators(cells, system.losses(fit.residual), length)
        if self._tried and tolerance < NOISY and indicator.sum() > max(now.rejected / 2, 1):
            now.floor = 2 * tolerance * sqrt(indicator.sum())
            return
        # The error is shared out between time and space by the solution's roughness.
        sizes = self.equations.by_support(self.sizes)
        rough = np.array([refinement.roughness(cell, sizes) for cell in cells])
        squares = rough**2 + np.finfo(float).tiny
        in_time = indicator * squares[:, self.axis] / squares.sum(axis=1)
        parts = self._splits(cells, indicator - in_time, rough)
        growth = (0.1 / max(in_time.sum(), 1e-30)) ** (1 / (2 * self.mesher.features.degree))
        is_long, is_coarse = in_time.sum() > 1, parts and (indicator - in_time).sum() > 1
        solution = self.mesher.expansion(cells, self.equations.start)
        now.boxes = [box for k, cell in enumerate(cells) for box in parts.get(k, [cell.box])]
        if (is_long or is_coarse) and length > SMALLEST:
            now.length = length * (max(min(growth, 0.6), 0.25) if is_long else 1)
            now.rejected, self._tried = float(indicator.sum()), solution
            return
        now.length = max(length * min(growth, 2), now.length * (end in self._stops))
        # Only just after a start is a window's error sure to decay, so elsewhere it counts fully.
        relief = 1 if end - self._latest_start(end) <= 2 * BRIEF else self._relief(length)
        self._keep(system, fit, solution, end, float(indicator.sum()) * tolerance**2 / relief)
        if end == 1:
            self._end_pass()
        elif now.weights > self.limits.budget:
            self.end = StopReason.WEIGHT_BUDGET
        elif self._is_stalled():
            self.end = StopReason.NO_GAIN if self.best else StopReason.STALLED
        elif self.best and now.is_spoilt(self.best.residual):
            self.end = StopReason.NO_GAIN
        else:
            self._merge({cell.box.path for cell in cells})

    def unfinished(self) -> Approximation:
        now, start = self.now, self.equations.start
        parts = self.kept or [self.mesher.expansion(self.mesher.cells(self._roots), start)]
        return Approximation(Expansion.join(parts), inf, now.points, len(now.ends))

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Arrays]]:
        facts, arrays = super().snapshot()
        facts["pass"] = vars(self.now) | {"boxes": [box.to_json() for box in self.now.boxes]}
        joined = {"earlier": self.kept[:-1], "last": self.kept[-1:]}
        parts = {name: Expansion.join(each) if each else None for name, each in joined.items()}
        parts |= {"tried": self._tried, "disturbance": self._disturbance}
        return facts, arrays | {name: part.state() for name, part in parts.items() if part}

    def restore(self, facts: dict[str, Any], arrays: dict[str, Arrays]) -> None:
        super().restore(facts, arrays)
        self.now = Pass(**facts["pass"] | {"boxes": [*map(Box.from_json, facts["pass"]["boxes"])]})
        parts = {name: self.expansion_from(state) for name, state in arrays.items()}
        self.kept = [parts[name] for name in ("earlier", "last") if name in parts]
        self._tried, self._disturbance = parts.get("tried"), parts.get("disturbance")
        self._left = inf

    def _is_stalled(self) -> bool:
        """Return whether windows stay tiny around a tiny box, as where a field must jump.

        After an initial value that disagrees with the boundary, or a jump in a formula, they are
        tiny too, but they grow. So only the windows since the latest such time are compared.
        """
        start = self._latest_start(self.now.covered)
        ends = self.now.ends[bisect(self.now.ends, start) :]
        if not self.space or len(ends) <= 2 * STALL:
            return False
        earlier, later = np.diff(ends[-2 * STALL - 1 :: STALL])
        sides = np.array([box.sides for box in self.now.boxes]) / self.mesher.whole.sides
        return bool(later < min(2 * earlier, STALL * TINY) and sides[:, self.space].min() < TINY)

    def _time(self, share: float) -> float:
        return self.first * (1 - share) + self.last * share

    def _next_end(self) -> float:
        """Return the next window's end. No window crosses a jump in a formula."""
        now = self.now
        stop = float(self._stops[self._stops.searchsorted(now.covered, "right")])
        windows = ceil((stop - now.covered) / now.length - 0.1)
        return stop if windows <= 1 else now.covered + (stop - now.covered) / windows

    def _fit(self, end: float) -> tuple[LeastSquares, Fit]:
        start, equations = self._time(self.now.covered), self.equations
        boxes = [box.along(self.axis, *sorted((start, self._time(end)))) for box in self.now.boxes]
        self._cells = self.mesher.cells(boxes, self._guess(start), self.limits.pause)
        held = handover.conditions(equations, self.kept[-1], self.axis, start) if self.kept else []
        system, accuracy = self.system(self._cells, held), self.now.window_tolerance / 10
        x, pause = system.weights(equations.start), self.limits.pause
        return system, gauss_newton(
            system, x, self.sizes, {}, pause, accuracy=accuracy, relative=0, patience=FACTORS
        )

    def _guess(self, start: float) -> Guess | None:
        """Return the initial guess: the last state, plus its change in the previous pass."""
        if self.equations.is_linear:
            return None
        if self._tried:
            return self._tried.outputs
        if not self.kept:
            return self.best.expansion.outputs if self.best else None
        state = partial(handover.state, self.kept[-1], self.axis, start)
        if not self.best:
            return state
        last = self.best.expansion

        def guess(support: int, x: np.ndarray) -> np.ndarray:
            now, then = state(support, x), handover.state(last, self.axis, start, support, x)
            is_alike = np.linalg.norm(now - then) < np.linalg.norm(now - now.mean(axis=0)) / 3
            return now + last.outputs(support, x) - then if is_alike or not self.space else now

        return guess

    def _indicators(self, cells: Sequence[Cell], losses: np.ndarray, length: float) -> np.ndarray:
        """Return the cells' error indicators, over the squared tolerance."""
        found = refinement.indicators(cells, losses, self.mesher.whole, self.space)
        return found * self._relief(length) / self.now.window_tolerance**2

    def _relief(self, length: float) -> float:
        """Return the factor, at most 1, that scales down the indicators of a brief window.

        An initial value that disagrees with the boundary leaves an error in the first window,
        however short that is.
        """
        return min(length / BRIEF, 1) if self.space else 1

    def _latest_start(self, end: float) -> float:
        """Return the last time before `end` at which a formula jumps, or else the initial time."""
        return float(max(self._stops[self._stops < end], default=0.0))

    def _splits(
        self, cells: Sequence[Cell], indicator: np.ndarray, rough: np.ndarray
    ) -> dict[int, list[Box]]:
        """Return the parts of the cells to split in space, shortly before they fail."""
        if not self.space or indicator.sum() < 0.25:
            return {}
        now, rough = self.now, rough * (np.arange(rough.shape[1]) != self.axis)
        share = max(0.5, 1 - 0.1 / indicator.sum())
        marked = refinement.marked(indicator, max(len(cells) // 2, 4), share)
        if any(cells[k].box.path in now.merged for k in marked):
            now.merging, now.merged = now.merging / 30, []
        chosen = {k: refinement.rough_axes(cells[k].box, rough[k], self.mesher) for k in marked}
        in_space = {k: [axis for axis in axes if axis != self.axis] for k, axes in chosen.items()}
        return refinement.splits(
            self.mesher, cells, in_space, self.equations.by_support(self.sizes)
        )

    def _keep(
        self, system: LeastSquares, fit: Fit, solution: Expansion, end: float, error: float
    ) -> None:
        now = self.now
        for k, (_, outputs) in enumerate(self.equations.supports):
            if means := [each.weights[:, 0] for each in system.subdomains if each.support == k]:
                own = list(outputs)
                self.sizes[own] = np.maximum(self.sizes[own], np.ptp(means, axis=0) / 4)
        assert fit.factor is not None
        self._disturbance, growth = handover.disturbed(
            self.mesher, system, fit.factor, self.sizes, self._disturbance
        )
        self.kept, self._tried = [*self.kept, solution], None
        now.ends.append(end)
        now.errors.append(error)
        now.growths.append(growth)
        now.points, now.weights = now.points + system.points, now.weights + system.size

    def _merge(self, fitted: set[str]) -> None:
        """Merge each pair of sibling boxes whose state their parent box can represent."""
        now, boxes = self.now, {box.path: box for box in self.now.boxes}
        free = (fitted & boxes.keys()) - {box.path for box in self._roots}
        cells = self.mesher.cells(sibling_pairs([box for box in now.boxes if box.path in free]))
        state = partial(handover.state, self.kept[-1], self.axis, self._time(now.covered))
        errors = self._indicators(cells, self.mesher.project(cells, state, self.sizes), now.length)
        now.merging, now.merged = min(1.2 * now.merging, MERGING), []
        for cell, error in zip(cells, errors, strict=True):
            if error * len(fitted) < now.merging:
                del boxes[cell.box.path + "0"], boxes[cell.box.path + "1"]
                boxes[cell.box.path] = cell.box
                now.merged.append(cell.box.path)
        now.boxes = sorted(boxes.values(), key=lambda box: box.path)

    def _end_pass(self) -> None:
        """Conclude a pass, and start the next."""
        now, solution = self.now, Expansion.join(self.kept)
        # Errors are shares of the outputs' sizes, which were only a guess in the first pass.
        used, self.sizes = self.sizes, self.measured_sizes(solution)
        unit = float((used / self.sizes).min())
        errors = unit * np.sqrt(now.errors)
        factors = np.maximum(handover.amplifications(now.growths) / USUAL_GROWTH, 1)
        level = Approximation(solution, _total(errors * factors), now.points, len(now.ends))
        before, path = self.best, [now.ends, handover.accumulated(errors.tolist(), now.growths)]
        self.conclude(level)
        if before and max(level.changes.values(), default=0) > PARTED:
            self._estimate_from_the_start(before, level, path)
        # Where errors grow, those of all windows add up, which the first pass could not know.
        more = 1 if before else min(factors.max(), LEAST_TIGHTENING)
        tolerance = min(unit * now.tolerance, level.residual) / (self._tightening() * more)
        least = max(now.floor, self.limits.tolerance / 1e3 / max([1, *level.gains.values()]))
        # A thin layer raises the sizes in every pass, so `unit` alone could undo the tightening.
        tolerance = max(min(tolerance, now.tolerance / LEAST_TIGHTENING if before else inf), least)
        # Windows of another length keep the next pass from repeating this one's errors.
        first, tighter = FIRST_WINDOW * 0.8 ** len(level.residuals), [now.ends, factors.tolist()]
        self.now = Pass(tolerance, self._roots, first, tighter, now.floor, path)
        self.kept, self._disturbance, self._left = [], None, self.limits.seconds_left()
        self.now.repeats = bool(now.tolerance <= least)  # only to measure this one's error
        if now.repeats:
            self.end = self.end or StopReason.NO_GAIN
        if self.end == StopReason.NO_GAIN:  # passes that rounding limits share most of their error
            level.errors = {name: SAFETY**2 * error for name, error in level.errors.items()}

    def _tightening(self) -> float:
        """Return the factor by which the next pass can be tighter, in the time that is left."""
        left, most = self.limits.seconds_left(), MOST_TIGHTENING[self.equations.inputs]
        if not left < self._left < inf:
            return most
        order = self.mesher.features.degree / self.equations.inputs / 2  # work goes with the boxes
        affordable = (SPARE * max(left, 0) / (self._left - left)) ** order
        return float(min(max(affordable, LEAST_TIGHTENING), most))

    def _estimate_from_the_start(
        self, before: Approximation, level: Approximation, path: list[list[float]]
    ) -> None:
        """Estimate a pass's error although the last pass diverged from it, as in chaos.

        While the two were still close, their distance shows the ratio of the true error to the
        accumulated one. A `path` is the ends of the windows, and the accumulated error at each.
        """
        shares = (self.comparer.x[:, self.axis] - self.first) / (self.last - self.first)
        old, new = (
            np.array(errors)[np.searchsorted(ends, shares).clip(max=len(ends) - 1)]
            for ends, errors in (self.now.earlier, path)
        )
        for until in 0.8 ** np.arange(1, 12):
            early = shares < until
            changes = self.comparer.changes(before.expansion, level.expansion, early)
            if changes and max(changes.values()) < PARTED / 2:
                ratio = SAFETY * rms(new) / max(rms(old[early]), ROUNDING)
                worst = max(max(changes.values()) * ratio, rms(new))
                level.errors = {name: min(error, worst) for name, error in level.errors.items()}
                return
