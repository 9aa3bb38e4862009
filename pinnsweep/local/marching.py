"""Marches an initial-value problem through time windows, each one box thick.

A pass covers all of the time at one local tolerance. Passes are repeated at tighter ones, and the
change between two is the error of the earlier, however much the problem amplifies local errors.
"""

from dataclasses import dataclass, field
from math import inf, sqrt
from typing import Any

import numpy as np
from sympy import Symbol

from pinnsweep.formulas.tape import Points
from pinnsweep.local import refinement
from pinnsweep.local.equations import Terms
from pinnsweep.local.first_grid import first_grid, formula_edges
from pinnsweep.local.mesh import Cell, Mesher
from pinnsweep.local.newton import gauss_newton
from pinnsweep.local.partition import SMALLEST, Box
from pinnsweep.local.solver import Approximation, Arrays, Limits, LocalSolver
from pinnsweep.local.subdomains import Expansion, Guess
from pinnsweep.problem.readout import derivative_name
from pinnsweep.problem.terms import Derivative
from pinnsweep.problem.windows import whole_span
from pinnsweep.store.stop_reasons import StopReason

FIRST_TOLERANCE = {1: 1e-4, 2: 1e-4, 3: 1e-2}  # by the number of coordinates
LEAST_TIGHTENING, TIGHTENING = 4.0, 30.0  # from one pass to the next
ROUNDING = 3e-10  # in the rows, so no tolerance is tighter
NOISY = 1e-7  # under this tolerance, a residual that refinement does not lower is rounding too
SPARE = 0.8  # of the time that is left, which a pass is planned to take
FIRST_WINDOW = 1 / 8  # of the span
MERGING = 1e-2  # of a box's share of the squared tolerance: two that fit so well become one
BRIEF = 1e-3  # of the span: the error of a shorter window counts for less
FACTORS = 4  # a window in which Gauss-Newton needs more is too long


@dataclass
class Pass:
    """Times are shares of the span, from its start."""

    tolerance: float
    boxes: list[Box]
    length: float = FIRST_WINDOW
    covered: float = 0.0
    worst: float = 0.0  # the largest sum of a window's indicators
    rejected: float = 0.0  # that of the last window that was too coarse, over the tolerance
    merging: float = MERGING
    merged: list[str] = field(default_factory=list)  # the paths of the last that were
    is_last: bool = False
    points: int = 0
    windows: int = 0
    weights: int = 0
    kept: list[Expansion] = field(default_factory=list)


class Marching(LocalSolver):
    def __init__(self, mesher: Mesher, limits: Limits) -> None:
        super().__init__(mesher, limits)
        self.axis = self.equations.domain.names.index("t")
        self.space = [k for k in range(self.equations.inputs) if k != self.axis]
        self.first, self.last = whole_span(self.equations.problem.model)
        edges = (formula_edges(self.equations, self.axis) - self.first) / (self.last - self.first)
        self._stops = np.sort([*edges, 1.0])
        self._roots = first_grid(self.equations, mesher.whole, self.space)
        self.now = Pass(FIRST_TOLERANCE[self.equations.inputs], self._roots)
        self._tried: Expansion | None = None  # a longer or coarser solution of this window
        self._cells: list[Cell] = []  # keeps their bases alive for the next window
        self._left = limits.seconds_left()  # at the start of this pass

    @property
    def covered(self) -> float:
        return 1.0 if self.best else self.now.covered

    def unfinished(self) -> Approximation:
        now, start = self.now, self.equations.start
        parts = now.kept or [self.mesher.expansion(self.mesher.cells(self._roots), start)]
        return Approximation(Expansion.join(parts), inf, now.points, now.windows)

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Arrays]]:
        facts, arrays = super().snapshot()
        earlier, last = self.now.kept[:-1], self.now.kept[-1] if self.now.kept else None
        parts = {"earlier": earlier and Expansion.join(earlier), "last": last, "tried": self._tried}
        facts["pass"] = vars(self.now) | {
            "boxes": [b.to_json() for b in self.now.boxes],
            "kept": [],
        }
        return facts, arrays | {name: part.state() for name, part in parts.items() if part}

    def restore(self, facts: dict[str, Any], arrays: dict[str, Arrays]) -> None:
        super().restore(facts, arrays)
        self.now = Pass(**facts["pass"] | {"boxes": [*map(Box.from_json, facts["pass"]["boxes"])]})
        self.now.kept = [self.expansion_from(arrays[k]) for k in ("earlier", "last") if k in arrays]
        self._tried = self.expansion_from(arrays["tried"]) if "tried" in arrays else None
        self._left = inf

    def advance(self) -> None:
        """Try one window. Keep it, or else shorten it or refine its boxes."""
        now = self.now
        stop = self._stops[self._stops.searchsorted(now.covered, "right")]
        end = now.covered + (stop - now.covered) / np.ceil(
            (stop - now.covered) / now.length - 0.1
        ).clip(1)
        end = stop if stop - end < SMALLEST else end
        length, ends = end - now.covered, sorted(map(self._time, (now.covered, end)))
        boxes = [box.along(self.axis, *ends) for box in now.boxes]
        cells = self._cells = self.mesher.cells(boxes, self._guess())
        system = self.system(cells, self._handover())
        fit = gauss_newton(
            system,
            system.weights(self.equations.start),
            self.sizes,
            {},
            self.limits.pause,
            accuracy=now.tolerance / 100,
            relative=0,
            patience=FACTORS,
        )
        self.steps += fit.steps
        if not fit.converged:
            now.length, self._tried = length / 3, None
            self.end = StopReason.NO_CONVERGENCE if now.length < SMALLEST else None
            return
        system.store(fit.x)
        solution = self.mesher.expansion(cells, self.equations.start)
        indicator = refinement.indicators(
            cells, system.losses(fit.residual), self.mesher.whole, self.space
        )
        indicator *= self._relief(length) / now.tolerance**2
        rough = (
            np.array([refinement.roughness(cell, self.mesher, self.sizes) for cell in cells]) ** 2
        )
        in_time = indicator * (rough[:, self.axis] + 1e-300) / (rough.sum(axis=1) + 1e-300)
        in_space, order = indicator - in_time, 2 * self.mesher.features.degree
        growth = (0.1 / max(in_time.sum(), 1e-30)) ** (1 / order)
        chosen = self._chosen(cells, in_space, rough)
        is_long = in_time.sum() > 1 and length > SMALLEST
        is_coarse = in_space.sum() > 1 and any(chosen.values()) and length > SMALLEST
        if self._tried and now.tolerance < NOISY and indicator.sum() > max(now.rejected / 2, 1):
            now.tolerance, now.is_last = 2 * now.tolerance * sqrt(indicator.sum()), True
            return
        if is_long or is_coarse:
            now.rejected = float(indicator.sum())
            now.length = length * (max(min(growth, 0.6), 0.25) if is_long else 1)
            self._tried = solution
        else:
            now.kept.append(solution)
            now.length = max(length * min(growth, 2), now.length * (end == stop))
            now.covered, self._tried = end, None
            now.worst = max(now.worst, float(indicator.sum()) * now.tolerance**2)
            now.points, now.windows = now.points + system.points, now.windows + 1
            now.weights += system.size
            self._grow_sizes(cells)
        if any(cells[k].box.path in now.merged for k in chosen):
            now.merging, now.merged = now.merging / 30, []
        parts = refinement.splits(cells, indicator, chosen)
        now.boxes = [box for k, cell in enumerate(cells) for box in parts.get(k, [cell.box])]
        if self.best and now.weights > self.limits.budget:
            self.end = StopReason.WEIGHT_BUDGET
        elif now.covered == 1:
            self._conclude()
        elif self._tried is None:
            self._merge(len(cells))

    def _relief(self, length: float) -> float:
        """A start that disagrees with the boundary leaves an error in any first window."""
        return min(length / BRIEF, 1) if self.space else 1

    def _time(self, share: float) -> float:
        return self.first * (1 - share) + self.last * share

    def _chosen(
        self, cells: list[Cell], indicator: np.ndarray, rough: np.ndarray
    ) -> dict[int, list[int]]:
        """Return the cells to split in space, which is done a little before it is needed."""
        if not self.space or indicator.sum() < 0.25:
            return {}
        rough = np.sqrt(rough) * (np.arange(rough.shape[1]) != self.axis)
        marked = refinement.marked(indicator, len(cells), share=max(0.5, 1 - 0.1 / indicator.sum()))
        most = max(len(cells) // 2, 4)
        return {
            k: refinement.rough_axes(cells[k].box, rough[k], self.mesher) for k in marked[:most]
        }

    def _state(self, support: int, x: np.ndarray) -> np.ndarray:
        """Return the outputs at the window's start, under these points."""
        return self._at_start(self.now.kept[-1], support, x)

    def _at_start(self, solution: Expansion, support: int, x: np.ndarray) -> np.ndarray:
        places = x[:, self.space] @ np.array([1, 1j])[: len(self.space)]  # one number for each
        _, first, again = np.unique(places, return_index=True, return_inverse=True)
        x = x[first]
        x[:, self.axis] = self._time(self.now.covered)
        return solution.outputs(support, x)[again]

    def _guess(self) -> Guess | None:
        """Return where Gauss-Newton starts: at the state, which changes as in the last pass."""
        if self._tried or self.equations.is_linear:
            return self._tried.outputs if self._tried else None
        if not (self.best and self.now.kept):
            return (
                self.best.expansion.outputs if self.best else self._state if self.now.kept else None
            )
        last = self.best.expansion
        return lambda k, x: self._state(k, x) + last.outputs(k, x) - self._at_start(last, k, x)

    def _handover(self) -> list[Terms]:
        """Return the conditions that the window starts as the one before it ended."""
        if not self.now.kept:
            return []
        found, at = [], (self.axis, self._time(self.now.covered))
        for place, outputs in self.equations.supports:
            held = tuple(
                Derivative(output, orders)
                for output in outputs
                for orders in self.equations.jumps[output][self.axis]
                if sum(orders) == orders[self.axis]
            )
            names = tuple(map(derivative_name, held))

            def before(points: Points, held: tuple[Derivative, ...] = held) -> Points:
                values = self.now.kept[-1].derivatives(self.equations.domain.array(points), held)
                return {f"last {derivative_name(d)}": v for d, v in zip(held, values, strict=True)}

            formulas = tuple(Symbol(name) - Symbol(f"last {name}") for name in names)
            found += [Terms(names, formulas, held, place, before, slice_at=at)] * bool(held)
        return found

    def _grow_sizes(self, cells: list[Cell]) -> None:
        for k, support in enumerate(self.equations.supports):
            own = [cell.subdomains[k] for cell in cells if k in cell.subdomains]
            spread = np.ptp([each.weights[:, 0] for each in own], axis=0) / 4 if own else 0
            self.sizes[list(support.outputs)] = np.maximum(
                self.sizes[list(support.outputs)], spread
            )

    def _merge(self, count: int) -> None:
        """Join each two halves whose state one box can hold."""
        now, roots = self.now, {box.path for box in self._roots}
        boxes = {box.path: box for box in now.boxes}
        fitted = {cell.box.path for cell in self._cells}
        pairs = [
            Box(box.low, boxes[path[:-1] + "1"].high, path[:-1], path[:-1])
            for path, box in boxes.items()
            if path.endswith("0")
            and path not in roots
            and {path, path[:-1] + "1"} <= fitted & boxes.keys()
        ]
        cells, now.merged = self.mesher.cells(pairs), []
        now.merging = min(1.2 * now.merging, MERGING)
        missed = self.mesher.project(cells, self._state, self.sizes)
        for cell, error in zip(
            cells, refinement.indicators(cells, missed, self.mesher.whole, self.space), strict=True
        ):
            if error * self._relief(now.length) * count < now.merging * now.tolerance**2:
                del boxes[cell.box.path + "0"], boxes[cell.box.path + "1"]
                boxes[cell.box.path] = cell.box
                now.merged.append(cell.box.path)
        now.boxes = sorted(boxes.values(), key=lambda box: box.path)

    def _conclude(self) -> None:
        """End a pass, and tighten the next one as far as there is time for."""
        now, inputs = self.now, self.equations.inputs
        level = Approximation(Expansion.join(now.kept), sqrt(now.worst), now.points, now.windows)
        self.conclude(level)
        self.sizes, left = self.measured_sizes(level.expansion), self.limits.seconds_left()
        tightening = TIGHTENING
        if left < self._left < inf:  # the work grows as the boxes do, which have this order
            affordable = (SPARE * max(left, 0) / (self._left - left)) ** (
                self.mesher.features.degree / inputs / 2
            )
            tightening = min(max(affordable, LEAST_TIGHTENING), TIGHTENING)
        least = max(ROUNDING, self.limits.tolerance / 1e3 / max([1, *level.gains.values()]))
        tolerance = min(now.tolerance, level.residual) / tightening
        self.now, self._left = Pass(max(tolerance, least), self._roots, FIRST_WINDOW * 0.8), left
        if now.tolerance <= least or now.is_last:
            self.end = self.end or StopReason.NO_GAIN
