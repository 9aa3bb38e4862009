"""The attempts that make up a run: what to train next, and what has been kept so far."""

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
from pinnsweep.problem.corners import Corner
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.readout import Readout
from pinnsweep.problem.restatement import Extents, Restatement, state_readout
from pinnsweep.settings.schema import Settings
from pinnsweep.store.result import OVERFITTING, Result
from pinnsweep.training.attempt import Attempt
from pinnsweep.training.history import joined
from pinnsweep.training.hook import Hook, part_of, prefixed
from pinnsweep.training.inheritance import as_part
from pinnsweep.training.loop import OUT_OF_TIME
from pinnsweep.training.march import March
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.rescaling import Rescaling
from pinnsweep.training.singularities import Singularities
from pinnsweep.training.stopping import UNPAID, Deadline

NEARLY_SPENT = 0.9  # of `max_seconds`
MOST_RESCALINGS = 3  # of one window


class Course:
    """Hands out attempts until their windows cover the problem's time.

    `result` sums up those that have ended, the discarded ones too.
    """

    def __init__(self, settings: Settings, threads: int = 1) -> None:
        self.settings, self.threads = settings, threads
        self.whole = load_problem(settings.problem, settings.problem_file)
        self.march = March.of(settings, self.whole.model)
        self.result = Result("ok", engine=settings.engine, device=settings.device, cpu_seconds=0.0)
        self.history: State = {}
        self._extents: list[dict[str, tuple[float, float]]] = []  # each remeasuring of this window
        self._kept: list[State] = []  # each window's weights `w`, with its frame
        self._fallback: State = {}  # a discarded attempt at the whole span, with its `result`
        self._corners: list[Corner] = []  # those that were found to be singular
        self._rescaling: Rescaling | None = None
        self._singularities: Singularities | None = None

    def attempt(self) -> tuple[Attempt, list[Hook], float]:
        """Return the next attempt, its further hooks, and the seconds that it may take.

        A PDE's window starts from the weights and scales of the one before. It sees time mirrored,
        so that it begins exactly as that one ends.
        """
        settings, march = self.settings, self.march
        problem: Problem = self.whole
        warm = bool(self._kept) and not (march.is_ode or self._extents)
        if (settings.steered and not problem.encoding) or not march.is_whole:
            span = None if march.is_whole else (self._time(march.start), self._time(march.end))
            start = self._state if self._kept else None
            extents = self._extents[-1] if self._extents else self._expected_extents()
            mirrored = len(self._kept) % 2 == 1
            problem = Restatement(
                problem, span, start, extents, settings.steered, mirrored, self._corners
            )
        self._attempt = attempt = Attempt(settings, problem, self.threads)
        if warm:
            attempt.w[:] = self._kept[-1]["w"]
        measures = settings.steered and problem.least_squares and not self.whole.fixes_sizes
        measures &= len(self._extents) < MOST_RESCALINGS
        self._rescaling = (
            Rescaling(attempt.pinn, may_shrink=len(self._extents) < 1) if measures else None
        )
        looks = settings.steered and problem.least_squares
        self._singularities = Singularities(attempt.pinn) if looks else None
        hooks: list[Hook] = [hook for hook in (self._rescaling, self._singularities) if hook]
        if march.may_shorten and attempt.optimizers[-1].steered:
            hooks.append(
                Deadline(lambda w: self._figure(attempt.pinn.residual(w)), march.deadlines)
            )
        left = max(settings.max_seconds - self.result.seconds, 1e-9)
        return attempt, hooks, left * march.share_of_rest if settings.max_seconds else 0.0

    def conclude(self) -> bool:
        """Keep or discard the attempt that has just run, and return whether the run is over."""
        attempt, result, at = self._attempt, self.result, self._attempt.at
        self.history = joined(self.history, attempt.history, result.steps, result.seconds)
        result.steps += at.step
        result.seconds += at.seconds
        result.cpu_seconds = (result.cpu_seconds or 0) + at.cpu_seconds
        if self._rescaling and self._rescaling.extents:
            self._extents.append(dict(self._rescaling.extents))
            return False
        hurried = OUT_OF_TIME in at.endings
        if self._singularities and UNPAID in at.endings:
            self._singularities.last_resort(attempt.residual)
        if self._singularities and self._singularities.corners:
            self._corners = self._corners + self._singularities.corners
            self._extents = self._extents[-1:]  # the solution will change, and so may its scales
            return False
        self._extents = []
        figure = self._figure(attempt.residual) if self.march.may_shorten else 0.0
        if self.march.is_whole and self.march.may_shorten and self.settings.steered:
            self._fallback = {} if hurried or at.diverged else self._alone(attempt)
        if not hurried and self.march.retry(figure):
            return False
        self._keep(attempt)
        self.march.advance(attempt.residual or 0.0, figure)
        if hurried and result.seconds >= NEARLY_SPENT * self.settings.max_seconds > 0:
            self.march.hurry()
        if hurried and self.march.start == 1 and self._fallback:
            self._fall_back()
        return at.diverged or self.march.start == 1

    def solution(self) -> tuple[Pinn, np.ndarray]:
        """Return all that was kept as one network of the whole problem, and its weights."""
        attempt = self._attempt
        if attempt.pinn.problem is self.whole and not isinstance(attempt.pinn.module, Rescaled):
            return attempt.pinn, attempt.w
        parts = [self._part(kept) for kept in self._kept]
        lengths = self.whole.readout.lengths[self._axis]
        centre = self.whole.model.domain.centre[self._axis]
        edges = [(self._time(float(kept["end"])) - centre) / lengths for kept in self._kept[:-1]]
        if edges and self._time(0) > self._time(1):
            parts, edges = parts[::-1], edges[::-1]
        module = Piecewise(parts, torch.tensor(edges, dtype=torch.float64), self._axis)
        pinn = Pinn.around(module, self.settings)
        return pinn, pinn.layout.pack(
            module, attempt.w[attempt.pinn.layout.weights :].tolist(), "float64"
        )

    def snapshot(self) -> State:
        facts = {"march": asdict(self.march), "result": vars(self.result), "extents": self._extents}
        more = {"corners": self._corners, "kept": len(self._kept)}
        state = {"facts": np.array(json.dumps({**facts, **more}))}
        for owner, part in enumerate([self.history, self._fallback, *self._kept]):
            state |= prefixed(owner, part)
        return state

    def restore(self, state: State) -> None:
        facts = json.loads(str(state["facts"]))
        self.march, self.result = March(**facts["march"]), Result(**facts["result"])
        self._extents, self._corners = facts["extents"], facts["corners"]
        parts = (part_of(owner, state) for owner in range(2 + facts["kept"]))
        self.history, self._fallback, *self._kept = parts

    def _alone(self, attempt: Attempt) -> State:
        """Return what would be kept, and the result, if the run ended with this attempt."""
        other = copy(self)
        other.result, other._kept = replace(self.result), []
        other._keep(attempt)
        return other._kept[0] | {"result": np.array(json.dumps(vars(other.result)))}

    def _fall_back(self) -> None:
        """Take the whole span's network, if time has run out before the windows could beat it."""
        spent, whole = self.result, Result(**json.loads(str(self._fallback["result"])))
        if not (spent.residual or np.inf) <= (whole.residual or np.inf):
            work = {key: vars(spent)[key] for key in ("steps", "seconds", "cpu_seconds")}
            self.result, self._kept = replace(whole, stopped=OUT_OF_TIME, **work), [self._fallback]

    def _expected_extents(self) -> Extents:
        """Return a window's likely scales. An ODE's fields vary about their starting values."""
        if not self._kept:
            return {}
        last, march = self._kept[-1], self.march
        extents = dict(zip(self.whole.model.fields, map(tuple, last["extents"]), strict=True))
        if not march.is_ode:
            return extents
        before = float(last["start"])
        values = self._state({"t": np.array([self._time(march.start), self._time(before)])})
        longer = (march.end - march.start) / (march.start - before)
        for field, (_, size) in extents.items():
            if (ends := values.get(f"start({field})")) is not None:
                extents[field] = (ends[0], max(np.ptp(ends), size / 2) * longer)
        return extents

    def _figure(self, residual: float | None) -> float:
        """Return what the march judges the present window by. A diverged one has no residual."""
        if residual is None or not np.isfinite(residual):
            return np.inf
        problem = self._attempt.pinn.problem
        return residual * (
            1 if self.march.is_ode else windows.stiffness(problem.model, problem.scales)
        )

    def _keep(self, attempt: Attempt) -> None:
        """A run's loss and residual are those of its worst window."""
        result, problem = self.result, attempt.pinn.problem
        before, after = problem.frame() if isinstance(problem, Restatement) else np.zeros((2, 0))
        scales = problem.scales
        extents = [
            (scales.offsets.get(name, 0), scales.sizes[name]) for name in problem.model.fields
        ]
        self._kept.append(
            {
                "w": attempt.w,
                "before": before,
                "after": after,
                "start": np.array(self.march.start),
                "end": np.array(self.march.end),
                "extents": np.array(extents),
            }
        )
        result.weights += attempt.pinn.layout.weights
        result.windows, result.corners = len(self._kept), len(self._corners)
        result.points_used = problem.points_inside(attempt.points.current()) or None
        if attempt.at.diverged:
            result.status, result.loss, result.residual = "diverged", None, None
            result.stopped = attempt.stopped
        elif len(self._kept) == 1 or (attempt.residual or 0) > (result.residual or 0):
            result.loss, result.residual = attempt.loss, attempt.residual
            result.fresh_loss, result.stopped = attempt.fresh_loss, attempt.stopped
            if result.overfits:  # then it has not converged, whatever the optimiser made of it
                result.stopped = f"{attempt.stopped.replace('converged: ', '')}{OVERFITTING}"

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
