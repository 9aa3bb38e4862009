"""A run of local networks: its clock, its checkpoints and its history. `local/` does the work."""

import json
from collections.abc import Callable
from math import inf
from time import perf_counter, process_time

import numpy as np

from pinnsweep.backends.cpu import sparse_abi
from pinnsweep.formulas.tape import evaluate
from pinnsweep.local.settings import solver_of
from pinnsweep.local.solver import Approximation, Full, Limits
from pinnsweep.local.steady import Steady
from pinnsweep.local.subdomains import Expansion
from pinnsweep.local.system import LeastSquares
from pinnsweep.nets.local import Local
from pinnsweep.optimizers.base import State
from pinnsweep.problem import load_problem
from pinnsweep.problem.terms import Derivative, Sample
from pinnsweep.quantities.settling import diverges
from pinnsweep.scoring import scorer_of
from pinnsweep.settings.schema import Settings
from pinnsweep.store.result import Result
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.support import machine
from pinnsweep.support.tasks import TaskPool
from pinnsweep.training.checkpoint import Checkpoint, Interrupted
from pinnsweep.training.hook import Finish, OnPause, RunProgress, part_of, prefixed
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.time_slice import TimeSlice
from pinnsweep.training.uncertainty.local import with_error_bars

MEMORY_SHARE = 0.4  # of what is free, for one system: its tables and its fronts come on top
LOOK_SECONDS = 0.02  # between two looks at the clock's limits


class LocalRun:
    """`history` has a row for each solution of the whole problem, with its `estimate`."""

    def __init__(
        self,
        settings: Settings,
        checkpoint: Checkpoint | None,
        time_slice: TimeSlice | None,
        on_pause: OnPause | None,
        clock: Callable[[], float] = perf_counter,
        threads: int = 1,
    ) -> None:
        self.settings, self.problem = (
            settings,
            load_problem(settings.problem, settings.problem_file),
        )
        (time_slice or TimeSlice(inf)).compile(sparse_abi.kernel)  # before the run's clock starts
        self._checkpoint, self._slice, self._on_pause = checkpoint, time_slice, on_pause
        self._clock, self._began, self._looked = clock, np.array([clock(), process_time()]), -inf
        self.rows: list[dict[str, float]] = []
        self._has_bars = settings.uncertainty == "laplace"
        self._fitted: tuple[Steady, LeastSquares, np.ndarray] | None = None  # for the error bars
        limits = Limits(
            memory=lambda: MEMORY_SHARE * machine.free_memory(),
            seconds_left=self._seconds_left,
            pause=self._pause,
            pool=TaskPool(threads),
        )
        self.solver = solver_of(settings, self.problem, limits)
        if saved := checkpoint.load() if checkpoint else None:
            facts = json.loads(str(saved["facts"]))
            self.solver.restore(facts, {name: part_of(name, saved) for name in facts["arrays"]})
            self.rows, self._began = facts["rows"], self._began - facts["seconds"]

    @machine.keeping_memory()
    def train(self) -> tuple[Pinn, np.ndarray, Result, State, np.ndarray | None]:
        """Return the best solution's network, weights, result, history and posterior modes."""
        solver = self.solver
        try:
            while not solver.end:
                before = solver.best
                solver.advance()
                if solver.best and solver.best is not before:
                    self._record(solver.best)
                    if self._has_bars and isinstance(solver, Steady) and solver.last:
                        self._fitted = solver, solver.last[0], solver.last[1].x
        except Finish:
            solver.end = StopReason.OUT_OF_TIME
        except Full:
            solver.end = StopReason.OUT_OF_MEMORY
        seconds, cpu_seconds = self._seconds().tolist()
        if not (level := solver.best):
            self._record(level := solver.unfinished())
        if self._slice and solver.covered < 1:
            self._slice.covered = solver.covered
        state = level.expansion.state()
        pinn = Pinn.around(Local.from_state(self.settings.net.activation, state), self.settings)
        w = pinn.layout.pack(pinn.module, state["unknowns"].tolist(), "float64")
        values = self._fresh_values(level.expansion)
        result = Result(
            "ok",
            weights=level.expansion.weights,
            seconds=seconds,
            cpu_seconds=cpu_seconds,
            loss=self.rows[-1]["loss"],
            fresh_loss=self.rows[-1]["loss"],
            residual=self.problem.validation.residual(values),
            engine="local",
            device="cpu",
            steps=solver.steps,
            stopped=str(solver.end),
            points_used=level.points,
            windows=level.windows,
            subdomains=level.expansion.subdomains,
            refinement_errors=level.errors,
            quantities={name: values[-1] for name, values in level.quantities.items()},
            estimates=level.estimates,
            unbounded=[k for k, v in level.quantities.items() if diverges(level.residuals, v)],
        )
        history = {key: np.array([row[key] for row in self.rows]) for key in self.rows[-1]}
        result, modes = with_error_bars(result, *self._fitted) if self._fitted else (result, None)
        return pinn, w, result, history, modes

    def _seconds(self) -> np.ndarray:
        """Return the run's time on the clock and on the processor."""
        return np.array([self._clock(), process_time()]) - self._began

    def _seconds_left(self) -> float:
        left = (self.settings.max_seconds or inf) - self._seconds()[0]
        if self._slice and self._slice.last:
            return min(left, self._slice.end - self._slice.clock())
        return left

    def _pause(self) -> None:
        if (now := self._clock()) < self._looked + LOOK_SECONDS:
            return
        self._looked, checkpoint, time_slice = now, self._checkpoint, self._slice
        if self._on_pause:
            self._on_pause(self._standing)
        # Error bars need the system of the last fit, which a resumed run has yet to make. They may
        # take as long as the fits did, and they too must end within a time slice.
        may_end = not (self._has_bars and self.solver.best and not self._fitted)
        spare = self._seconds()[0] if self._has_bars else 0.0
        is_over = (
            may_end and time_slice is not None and time_slice.clock() + spare >= time_slice.end
        )
        if checkpoint and (checkpoint.due or is_over):
            facts, arrays = self.solver.snapshot()
            facts |= {
                "arrays": list(arrays),
                "rows": self.rows,
                "seconds": self._seconds().tolist(),
            }
            parts = (prefixed(name, part).items() for name, part in arrays.items())
            checkpoint.save(
                {"facts": np.array(json.dumps(facts))} | {k: v for p in parts for k, v in p}
            )
            if checkpoint.stopping:
                raise Interrupted
        if time_slice and is_over:
            time_slice.cut = True
        if is_over or (may_end and self._seconds_left() <= 0):
            raise Finish(StopReason.OUT_OF_TIME)

    def _standing(self) -> RunProgress:
        loss = self.rows[-1]["loss"] if self.rows else np.nan
        share = self._seconds()[0] / (self.settings.max_seconds or inf)
        return RunProgress(self.solver.steps, loss, None, min(share, 1.0), may_end_early=True)

    def _record(self, level: Approximation) -> None:
        """Note the problem's own loss on fresh points, and the error. That is off the clock."""
        seconds, expansion, problem = self._seconds(), level.expansion, self.problem
        terms = [term for group in problem.groups for term in group.terms]
        losses = [float(np.mean(values**2)) for values in self._fresh_values(expansion)]
        probe = list(problem.validation.probe.derivatives.values())
        error = scorer_of(problem).error(
            lambda s: _derivatives(expansion, s, probe), expansion.tail
        )
        self.rows.append(
            {
                "step": self.solver.steps,
                "seconds": float(seconds[0]),
                "loss": sum(term.weight * loss for term, loss in zip(terms, losses, strict=True)),
                **{f"term.{term.name}": loss for term, loss in zip(terms, losses, strict=True)},
                "estimate": level.estimate,
                **({} if error is None else {"rel_l2": error}),
            }
        )
        self._began += self._seconds() - seconds

    def _fresh_values(self, expansion: Expansion) -> list[np.ndarray]:
        """Return each term's formula on the points that no run trains on."""
        found = []
        for group, sample in zip(self.problem.groups, self.problem.validation.fresh, strict=True):
            derivatives = _derivatives(expansion, sample, list(group.derivatives.values()))
            symbols = (*group.derivatives, *group.columns, *group.unknowns)
            arrays = (*derivatives, *sample.columns.T, *expansion.tail)
            values = {"": sample.inputs[:, 0]} | {
                s.name: a for s, a in zip(symbols, arrays, strict=True)
            }
            found += [evaluate(term.formula, values) for term in group.terms]
        return found


def _derivatives(
    expansion: Expansion, sample: Sample, wanted: list[Derivative]
) -> list[np.ndarray]:
    equations = expansion.equations
    return expansion.derivatives(
        equations.domain.centre + sample.inputs * equations.lengths, wanted
    )
