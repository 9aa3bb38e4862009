"""Initial-value problems by SciPy's integrators. Two of different families must agree.

LSODA's multistep solution is the check. The answer is that of DOP853, an explicit Runge-Kutta
method, or of the implicit Radau where DOP853 needs too many steps, as it does on a stiff problem.
"""

import warnings
from bisect import bisect_left, bisect_right
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.integrate import DOP853, LSODA, OdeSolver, Radau
from scipy.optimize import brentq

from pinnsweep.formulas.events import stopping_times, thresholds
from pinnsweep.scoring.references.accuracy import CONVERGED, USABLE, Unsolvable, distance
from pinnsweep.scoring.references.initial_value import InitialValueProblem
from pinnsweep.scoring.references.newton import pointwise
from pinnsweep.support.errors import InputError

FEWEST_STEPS = 200
MOST_STEPS = 50_000  # of one integration
RESTART_STEPS = 100  # and so many more for each stop
# The relative tolerance, and the share of a state's size below which its error is absolute. The
# second pair is for a state that all but vanishes and comes back; the third for jumps in the rate.
TOLERANCES = ((1e-12, 1e-3), (1e-12, 1e-30), (1e-9, 1e-1))
TIGHTER = {DOP853: 0.03, Radau: 300}  # Radau's estimate of its error is far too large


class _Stalled(Exception):
    """An integrator did not reach the end."""

    def __init__(self, time: float, out_of_steps: bool = False) -> None:
        self.time, self.out_of_steps = time, out_of_steps


class _Method(NamedTuple):
    solver: type[OdeSolver]
    rtol: float
    atol: np.ndarray
    most_steps: int = MOST_STEPS


@dataclass
class _Trajectory:
    values: np.ndarray  # [field, time]
    sizes: np.ndarray  # the largest that each state has been
    steps: int = 0
    is_stiff: bool = False  # whether the integrator has used a Jacobian
    levels: np.ndarray | float = 0.0  # the largest that each threshold's formula has been


def integrate(problem: InitialValueProblem, times: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the fields at these times, as [field, time], and their relative accuracy."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        integrator = _Integrator(problem, times)
        try:
            values, accuracy = _best(integrator, problem.state)
        except _Stalled as stall:
            cause = (
                f"after {MOST_STEPS:,} steps it has only reached"
                if stall.out_of_steps
                else "its solution blows up, or its equations break down, at"
            )
            raise Unsolvable(f"{cause} {problem.time} = {stall.time:.6g}") from None
    if not accuracy <= USABLE:
        raise Unsolvable(
            f"two integrators differ by {accuracy:.0e}, so the solution is chaotic, unstable or "
            "not unique over this span"
        )
    # Every integrator sees the same rounded times, so their distance does not show that error.
    if integrator.rounding > USABLE:
        raise InputError("its forcing has a pulse too short for double precision")
    return values, max(accuracy, integrator.rounding)


def _best(integrator: "_Integrator", state: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the solution at the tolerances that give the best agreement."""
    first = np.where(state == 0, np.inf, abs(state))
    pilot = integrator.run(_Method(LSODA, 1e-7, 1e-10 * np.minimum(first, 1)), state)
    sizes = np.minimum(first, np.where(pilot.sizes > 0, pilot.sizes, 1))
    found, stalls = list[tuple[np.ndarray, float]](), []
    for rtol, share in TOLERANCES:
        atol = rtol * share * sizes
        # From zero, u' = sqrt(u) has many solutions. A nudge makes the check find another.
        nudged = np.where(state == 0, 1e-6 * atol, state)
        try:
            steps = min(MOST_STEPS, 20 * pilot.steps)
            check = integrator.run(_Method(LSODA, rtol, atol, steps), nudged)
            try:
                steps = int(check.steps * (0.5 if check.is_stiff else 2)) + 2 * FEWEST_STEPS
                answer = integrator.run(_tightened(DOP853, rtol, atol, steps), state)
            except _Stalled:
                answer = integrator.run(_tightened(Radau, rtol, atol, 20 * steps), state)
        except _Stalled as stall:
            stalls.append(_Stalled(stall.time))
            continue
        found.append((answer.values, 2 * distance(answer.values, check.values)))
        if found[-1][1] <= CONVERGED:
            break
    if not found:
        raise stalls[-1]
    return min(found, key=lambda one: one[1])


def _tightened(solver: type[OdeSolver], rtol: float, atol: np.ndarray, steps: int) -> _Method:
    return _Method(solver, TIGHTER[solver] * rtol, TIGHTER[solver] * atol, min(steps, MOST_STEPS))


class _Integrator:
    """Integrates from the start to both ends of the span, beginning anew at each stopping time."""

    def __init__(self, problem: InitialValueProblem, times: np.ndarray) -> None:
        self._problem, self._times = problem, times
        low, high = problem.span
        self._longest = (high - low) / FEWEST_STEPS
        stops, self.rounding = stopping_times(
            problem.residuals, problem.time, problem.span, self._longest
        )
        self._stops = np.unique([low, *stops, high])
        self._thresholds = thresholds(problem.residuals, problem.states, problem.time)
        self._levels = pointwise(self._thresholds, problem.arguments)

    def run(self, method: _Method, state: np.ndarray) -> _Trajectory:
        problem, start = self._problem, self._problem.start
        path = _Trajectory(np.full((len(problem.fields), len(self._times)), np.nan), abs(state))
        for stops in (self._stops[self._stops > start], self._stops[self._stops < start][::-1]):
            problem.rewind()
            time, now = start, state
            for stop in stops:
                while time != stop:
                    time, now, crossing = self._advance(method, path, time, now, stop, watch=True)
                    if crossing is not None:
                        time, now, _ = self._advance(method, path, time, now, crossing, watch=False)
        if not np.isfinite(path.values).all():
            raise _Stalled(self._times[np.isfinite(path.values).all(axis=0).argmin()])
        return path

    def _advance(
        self,
        method: _Method,
        path: _Trajectory,
        start: float,
        state: np.ndarray,
        stop: float,
        watch: bool,
    ) -> tuple[float, np.ndarray, float | None]:
        """Return a later time, up to `stop`, its state, and when a threshold comes next, if so."""
        problem, (low, high) = self._problem, sorted((start, stop))
        margin = 64 * np.spacing(max(abs(low), abs(high)))
        if high - low <= 4 * margin:
            path.values[:, self._rows(low, high)] = problem.values(np.array([stop]), state[:, None])
            path.steps += 1
            return stop, state, None
        # The rate is taken just inside the ends, and so on this side of a jump.
        low, high = low + 4 * np.spacing(abs(low)), high - 4 * np.spacing(abs(high))

        def rate(elapsed: float, state: np.ndarray) -> np.ndarray:
            return problem.rate(min(max(start + elapsed, low), high), state)

        # Time counts from `start`, since the first steps after a jump may be below its rounding.
        options = {"rtol": method.rtol, "atol": method.atol, "max_step": self._longest}
        solver = method.solver(rate, 0, state, stop - start, **options)
        time, before, crawl = start, None, 1e-5 * self._longest
        while solver.status == "running":
            path.steps += 1
            elapsed = solver.t
            with suppress(ValueError):  # Radau refuses a Jacobian that is not finite
                solver.step()
            failed = solver.status == "failed" or not np.isfinite(solver.y).all()
            spent = path.steps > method.most_steps + RESTART_STEPS * (len(self._stops) - 2)
            if failed or spent or solver.t == elapsed:
                raise _Stalled(time, spent)
            end = stop if solver.status == "finished" else start + solver.t
            if watch and self._thresholds:
                after = self._levels(np.float64(end), *solver.y)
                path.levels = np.fmax(path.levels, abs(after))
                if before is not None and (
                    found := self._crossing(solver, start, before, after, path)
                ):
                    return time, state, start + found
                before = after
            if len(rows := self._rows(time, end)):
                states = solver.dense_output()(self._times[rows] - start)
                path.values[:, rows] = problem.values(self._times[rows], states)
            time, state = end, solver.y.copy()
            path.sizes = np.maximum(path.sizes, abs(state))
            path.is_stiff |= solver.njev > 0
            if watch and self._thresholds and path.steps % 100 == 0 and solver.step_size < crawl:
                break  # after a jump in the rate, LSODA may never lengthen its steps again
        return time, state, None

    def _rows(self, *ends: float) -> range:
        """Return the positions of the wanted times that lie between these two."""
        return range(bisect_left(self._times, min(ends)), bisect_right(self._times, max(ends)))

    def _crossing(
        self,
        solver: OdeSolver,
        start: float,
        before: np.ndarray,
        after: np.ndarray,
        path: _Trajectory,
    ) -> float | None:
        """Return the elapsed time at which the last step first crossed a threshold, if it did."""
        crossed = (before * after < 0) & (abs(after - before) > 1e-9 * path.levels)

        def level(elapsed: float, index: int) -> float:
            return self._levels(np.float64(start + elapsed), *solver.dense_output()(elapsed))[index]

        found = []
        for index in np.flatnonzero(crossed):
            with suppress(ValueError, RuntimeError):  # it lies within rounding of an end
                found.append(brentq(level, solver.t_old, solver.t, (index,), xtol=1e-300))
        return min(found, key=abs, default=None)
