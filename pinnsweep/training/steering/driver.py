"""Trains a run in attempts, and accepts or rejects each, as an adaptive integrator does steps.

Most runs need one. More follow where scales are measured again, readings are noisy, or time is cut
into windows.
"""

import json
from copy import copy
from dataclasses import asdict, replace
from functools import cached_property

import numpy as np
import torch

from pinnsweep.formulas.tape import Points
from pinnsweep.nets.build import seeded
from pinnsweep.nets.piecewise import Piecewise, Rescaled
from pinnsweep.optimizers.base import State
from pinnsweep.problem import load_problem, windows
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.readout import Readout
from pinnsweep.problem.restatement import Extents, Restatement, state_readout
from pinnsweep.settings.schema import Settings
from pinnsweep.store.result import Result
from pinnsweep.store.stop_reasons import StopReason, worded
from pinnsweep.training.history import joined
from pinnsweep.training.hook import Hook, part_of, prefixed
from pinnsweep.training.inheritance import as_part
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.steering.controllers import controller_for
from pinnsweep.training.steering.rescaling import Rescaling
from pinnsweep.training.stopping import Deadline
from pinnsweep.training.trainer import Trainer

NEARLY_SPENT = 0.9  # of `max_seconds`
MOST_RESCALINGS = 3  # of one window


class Driver:
    """Hands out trainers until the accepted windows cover the problem's time.

    `result` sums up the attempts that have ended, the rejected ones too.
    """

    def __init__(self, settings: Settings, threads: int = 1) -> None:
        self.settings, self.threads = settings, threads
        self.whole = load_problem(settings.problem, settings.problem_file)
        self.controller = controller_for(settings, self.whole.model)
        self.result = Result("ok", engine=settings.engine, device=settings.device, cpu_seconds=0.0)
        self.history: State = {}
        # The fields' extents at each rescaling of this window.
        self._extents: list[dict[str, tuple[float, float]]] = []
        self._kept: list[State] = []  # each window's weights `w`, with its frame
        self._fallback: State = {}  # a discarded attempt at the whole span, with its `result`
        self._is_noisy = False  # whether the readings were found to be noisy
        self._rescaling: Rescaling | None = None

    def next_trainer(self) -> tuple[Trainer, list[Hook], float]:
        """Return the next trainer, its further hooks, and the seconds that it may take.

        A PDE's window starts from the weights and scales of the one before. It sees time mirrored,
        so that it begins exactly as that one ends.
        """
        settings, controller = self.settings, self.controller
        problem: Problem = self.whole
        warm = self._kept and controller.warm_starts and not self._extents
        if (settings.steered and not problem.encoding) or not controller.is_whole:
            first, last = controller.start, controller.end
            span = None if controller.is_whole else (self._time(first), self._time(last))
            start = self._state if self._kept else None
            extents = self._extents[-1] if self._extents else self._expected_extents()
            mirrored = len(self._kept) % 2 == 1
            problem = Restatement(problem, span, start, extents, settings.steered, mirrored)
        self._trainer = trainer = Trainer(settings, problem, self.threads, self._is_noisy)
        if warm:
            trainer.w[:] = self._kept[-1]["w"]
        measures = settings.steered and problem.least_squares and not self.whole.fixes_sizes
        measures &= len(self._extents) < MOST_RESCALINGS
        measures = measures and not _coarse_extents(self.whole)
        self._rescaling = (
            Rescaling(trainer.pinn, may_shrink=len(self._extents) < 1) if measures else None
        )
        hooks: list[Hook] = [self._rescaling] if self._rescaling else []
        if controller.may_shorten and trainer.optimizers[-1].steered:
            hooks.append(
                Deadline(lambda w: self._error(trainer.pinn.residual(w)), controller.deadlines)
            )
        left = max(settings.max_seconds - self.result.seconds, 1e-9)
        return trainer, hooks, left * controller.share_of_rest if settings.max_seconds else 0.0

    def conclude(self) -> bool:
        """Keep or discard the attempt that has just run, and return whether the run is over."""
        trainer, result, at = self._trainer, self.result, self._trainer.at
        self.history = joined(self.history, trainer.history, result.steps, result.seconds)
        result.steps += at.step
        result.seconds += at.seconds
        result.cpu_seconds = (result.cpu_seconds or 0) + at.cpu_seconds
        if self._rescaling and self._rescaling.extents:
            self._extents.append(dict(self._rescaling.extents))
            return False
        if at.ended_by(StopReason.NOISE_FLOOR):
            self._is_noisy = True
            return False
        hurried = at.ended_by(StopReason.OUT_OF_TIME)
        self._extents = []
        error = self._error(trainer.residual) if self.controller.may_shorten else 0.0
        if self.controller.is_whole and self.controller.may_shorten and self.settings.steered:
            self._fallback = {} if hurried or at.diverged else self._alone(trainer)
        if not hurried and self.controller.reject(error):
            return False
        self._keep(trainer)
        self.controller.accept(trainer.residual or 0.0, error)
        if hurried and result.seconds >= NEARLY_SPENT * self.settings.max_seconds > 0:
            self.controller.hurry()
        if hurried and self.controller.start == 1 and self._fallback:
            self._fall_back()
        return at.diverged or self.controller.start == 1

    def solution(self) -> tuple[Pinn, np.ndarray]:
        """Return all that was kept as one network of the whole problem, and its weights."""
        trainer = self._trainer
        if trainer.pinn.problem is self.whole and not isinstance(trainer.pinn.module, Rescaled):
            return trainer.pinn, trainer.w
        parts = [self._part(kept) for kept in self._kept]
        lengths = self.whole.readout.lengths[self._axis]
        centre = self.whole.model.domain.centre[self._axis]
        edges = [(self._time(float(kept["end"])) - centre) / lengths for kept in self._kept[:-1]]
        if edges and self._time(0) > self._time(1):
            parts, edges = parts[::-1], edges[::-1]
        module = Piecewise(parts, torch.tensor(edges, dtype=torch.float64), self._axis)
        pinn = Pinn.around(module, self.settings)
        return pinn, pinn.layout.pack(
            module, trainer.w[trainer.pinn.layout.weights :].tolist(), "float64"
        )

    def snapshot(self) -> State:
        facts = {
            "controller": asdict(self.controller),
            "result": vars(self.result),
            "extents": self._extents,
            "is_noisy": self._is_noisy,
            "kept": len(self._kept),
        }
        state = {"facts": np.array(json.dumps(facts))}
        for owner, part in enumerate([self.history, self._fallback, *self._kept]):
            state |= prefixed(owner, part)
        return state

    def restore(self, state: State) -> None:
        facts = json.loads(str(state["facts"]))
        self.controller = replace(self.controller, **facts["controller"])
        self.result = Result(**facts["result"])
        self._extents, self._is_noisy = facts["extents"], facts["is_noisy"]
        parts = (part_of(owner, state) for owner in range(2 + facts["kept"]))
        self.history, self._fallback, *self._kept = parts

    def _alone(self, trainer: Trainer) -> State:
        """Return the window and the result that the run would have if this attempt were final."""
        other = copy(self)
        other.result, other._kept = replace(self.result), []
        other._keep(trainer)
        return other._kept[0] | {"result": np.array(json.dumps(vars(other.result)))}

    def _fall_back(self) -> None:
        """Return to the whole span's network, if time ran out before the windows beat it."""
        spent, whole = self.result, Result(**json.loads(str(self._fallback["result"])))
        if not (spent.residual or np.inf) <= (whole.residual or np.inf):
            work = {key: vars(spent)[key] for key in ("steps", "seconds", "cpu_seconds")}
            self.result = replace(whole, stopped=StopReason.OUT_OF_TIME.value, **work)
            self._kept = [self._fallback]

    def _expected_extents(self) -> Extents:
        """Return a window's likely scales. An ODE's fields vary about their starting values."""
        if not self._kept:
            return _coarse_extents(self.whole) if self.settings.steered else {}
        last, controller = self._kept[-1], self.controller
        extents = dict(zip(self.whole.model.fields, map(tuple, last["extents"]), strict=True))
        if controller.warm_starts:
            return extents
        before = float(last["start"])
        values = self._state({"t": np.array([self._time(controller.start), self._time(before)])})
        longer = (controller.end - controller.start) / (controller.start - before)
        for field, (_, size) in extents.items():
            if (ends := values.get(f"start({field})")) is not None:
                extents[field] = (ends[0], max(np.ptp(ends), size / 2) * longer)
        return extents

    def _error(self, residual: float | None) -> float:
        """Return the present window's error, which is infinite if training diverged."""
        if residual is None or not np.isfinite(residual):
            return np.inf
        return self.controller.error(residual, self._trainer.pinn.problem)

    def _keep(self, trainer: Trainer) -> None:
        """Keep an accepted window. A run's loss and residual are those of its worst window."""
        result, problem = self.result, trainer.pinn.problem
        before, after = problem.frame() if isinstance(problem, Restatement) else np.zeros((2, 0))
        scales = problem.scales
        extents = [
            (scales.offsets.get(name, 0), scales.sizes[name]) for name in problem.model.fields
        ]
        self._kept.append(
            {
                "w": trainer.w,
                "before": before,
                "after": after,
                "start": np.array(self.controller.start),
                "end": np.array(self.controller.end),
                "extents": np.array(extents),
            }
        )
        result.weights += trainer.pinn.layout.weights
        result.windows = len(self._kept)
        result.points_used = problem.points_inside(trainer.points.current()) or None
        if trainer.at.diverged:
            result.status, result.loss, result.residual = "diverged", None, None
            result.stopped = worded(trainer.at.endings)
        elif len(self._kept) == 1 or (trainer.residual or 0) > (result.residual or 0):
            result.loss, result.residual = trainer.loss, trainer.residual
            result.fresh_loss = trainer.fresh_loss
            result.stopped = worded(trainer.at.endings, result.overfits)

    @property
    def _axis(self) -> int:
        return self.whole.time or 0

    def _time(self, share: float) -> float:
        first, last = windows.whole_span(self.whole.model)
        return first * (1 - share) + last * share

    def _part(self, kept: State) -> Rescaled:
        if self.settings.start_from:  # the template has the maps of the whole problem already
            return as_part(self._template.trained(kept["w"]), self._template.ports)
        frame = (torch.from_numpy(kept[side]) for side in ("before", "after"))
        return Rescaled(self._template.trained(kept["w"]), *frame)

    def _state(self, points: Points) -> Points:
        """Return what the last window that was kept hands over at these points."""
        x = torch.from_numpy(self.whole.model.domain.array(points))
        values = self._readout.evaluate(self._part(self._kept[-1]), x, ())
        return {name: values[name].detach().numpy() for name in windows.state_of(self.whole.model)}

    @cached_property
    def _readout(self) -> Readout:
        return state_readout(self.whole)

    @cached_property
    def _template(self) -> Pinn:
        with seeded(self.settings.seed):
            return Pinn(self.settings)


def _coarse_extents(problem: Problem) -> Extents:
    from pinnsweep.training.steering.coarse import coarse_extents  # imports SciPy

    return coarse_extents(problem)
