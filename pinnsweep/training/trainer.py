"""Trains one network on one statement of a problem, with the hooks that its settings ask for."""

from collections.abc import Callable, Generator, Iterator, Sequence
from time import perf_counter

import numpy as np

from pinnsweep.backends import choose
from pinnsweep.backends.objective import AdamCall
from pinnsweep.backends.traits import BACKENDS
from pinnsweep.nets.build import seeded
from pinnsweep.nets.names import is_shipped
from pinnsweep.optimizers.base import State
from pinnsweep.optimizers.names import create
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.readings import Readings
from pinnsweep.settings.schema import Settings
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.support.digest import digest
from pinnsweep.training.balance import BALANCES
from pinnsweep.training.causal import Causal
from pinnsweep.training.collocation import Collocation, sampling_of
from pinnsweep.training.cost import Cost
from pinnsweep.training.history import Curves, Probes
from pinnsweep.training.hook import Hook, Position
from pinnsweep.training.loop import Loop
from pinnsweep.training.pinn import Pinn
from pinnsweep.training.resampling import Resampling
from pinnsweep.training.steering.continuation import PenaltyContinuation
from pinnsweep.training.steering.noise import NoiseFloor
from pinnsweep.training.stopping import DiminishingReturns, Tolerance
from pinnsweep.training.uncertainty.evidence import PriorUpdate
from pinnsweep.training.uncertainty.prior import Prior
from pinnsweep.training.watch import Watch

BRIEF_SECONDS = 0.005  # a few probes would take longer than such a run
PAUSE_SECONDS = 0.2  # about how long a request to stop may wait for compiled steps


class Trainer:
    """After `run`, `w` holds the weights to keep, and the other attributes say how it went."""

    at: Position
    history: State
    loss: float | None = None
    residual: float | None = None
    fresh_loss: float | None = None

    def __init__(
        self, settings: Settings, problem: Problem, threads: int = 1, is_noisy: bool = False
    ) -> None:
        """`is_noisy` says that an earlier attempt has met the noise of the readings."""
        self.settings, self.is_noisy = settings, is_noisy
        self.optimizers = [create(stage) for stage in settings.stages]
        kind = Resampling if sampling_of(settings, problem).adaptive else Collocation
        with seeded(settings.seed, only_torch=is_shipped(settings.net.target)):
            self.pinn = Pinn(settings, threads, problem)
            self.points = kind(settings, problem, self.pinn.objective)
        self.w = self.pinn.start()
        self.prior = Prior(self.pinn.objective, problem.model) if problem.model.functions else None
        self.objective = self.prior or self.pinn.objective  # what the optimisers lower
        self.watch = self._watch()

    def cost(self) -> Cost:
        """Return the cost with the present numbers of points."""
        counts = [len(sample.inputs) for sample in self.points.current()]
        return Cost.of(self.settings, len(self.w), self.pinn.problem.groups, counts)

    def run(
        self,
        further: Sequence[Hook] = (),
        max_seconds: float = 0.0,
        save: Callable[[Callable[[], State]], None] | None = None,
        saved: State | None = None,
        clock: Callable[[], float] = perf_counter,
    ) -> Generator[AdamCall, np.ndarray | None, None]:
        """Train with these `further` hooks, going on from `saved` if that is given."""
        settings, pinn, points, w, cost = self.settings, self.pinn, self.points, self.w, self.cost()
        open_ended = bool(settings.max_seconds or settings.tolerance or settings.steered)
        others = [*self._hooks(), *further]
        changes = points.sampling.every or any(hook.changes_loss for hook in others)
        is_steady = not (changes or choose.is_noisy(settings.net, pinn.ports))
        curves = Curves(
            pinn.objective,
            is_steady,
            pinn.errors,
            digest(settings.problem),
            open_ended,
            pinn.split_losses(),
        )
        probes = Probes(
            pinn.objective,
            # Probing at once keeps torch's slow first gradient off the run's clock.
            is_steady and BACKENDS[settings.engine].compiles,
            lambda weights: pinn.units(weights, points.current()[0].inputs),
            sum(stage.steps for stage in settings.stages),
            brief=cost.seconds < BRIEF_SECONDS,
        )
        hooks = [curves, probes, *others]
        longest = max(1, int(PAUSE_SECONDS / min(map(cost.step_seconds, settings.stages))))
        loop = Loop(
            self.objective, w, self.optimizers, points, hooks, longest, max_seconds, save, clock
        )
        if saved:
            loop.restore(saved)

        at = self.at = loop.at
        yield from loop.run()

        curves.act(at, w)
        probes.act(at, w)
        self.history = curves.arrays() | probes.arrays()
        at.diverged |= not np.isfinite(self.history["loss"][-1])
        if at.diverged:
            at.endings = [("", StopReason.DIVERGED)]
            return
        self.loss = float(self.history["loss"][-1])
        if self.watch and settings.keep == "best" and not at.ended_by(StopReason.TOLERANCE):
            self.w = self.watch.best(w)
            self.loss = float(curves.given @ pinn.objective.term_losses(self.w))
        self.residual, fresh_loss = pinn.residual_and_fresh_loss(self.w)
        self.fresh_loss = fresh_loss if pinn.problem.least_squares else None

    def _hooks(self) -> Iterator[Hook]:
        settings, objective = self.settings, self.pinn.objective
        if settings.causal and (time := self.pinn.problem.time) is not None:
            yield Causal(objective, self.points, time, settings.causal)
        if settings.balance in BALANCES:
            yield BALANCES[settings.balance](objective, self.points)
        readings = Readings(self.pinn.problem)
        if self.prior and not isinstance(self.watch, PenaltyContinuation):
            yield PriorUpdate(self.prior, readings)
        if isinstance(self.watch, DiminishingReturns) and self._may_continue(readings):
            yield NoiseFloor(objective, readings)
        if settings.tolerance:
            yield Tolerance(self.pinn.term_residuals, settings.tolerance)
        if self.watch:
            yield self.watch

    def _may_continue(self, readings: Readings) -> bool:
        """Return whether penalty continuation has data and physics, and may set their weights."""
        is_free = len(self.optimizers) == 1 and self.settings.balance not in BALANCES
        return bool(readings.names) and readings.has_physics and is_free

    def _watch(self) -> Watch | None:
        """Return the hook that keeps the best weights, and may end training, if one is needed."""
        settings, pinn, last = self.settings, self.pinn, self.optimizers[-1]
        if last.steered and not settings.patience:
            readings = Readings(pinn.problem)
            if self._may_continue(readings) and (readings.is_inverse or self.is_noisy):
                return PenaltyContinuation(self.objective, readings, pinn.fresh_terms, self.w)
            return DiminishingReturns(pinn.fresh_loss(), self.w)
        if not (settings.patience or settings.keep == "best"):
            return None
        reweighed = settings.causal or settings.balance in BALANCES
        # The training loss will do for `keep=best`, unless its points or weights change.
        moving = self.points.sampling.every or reweighed or settings.net.dropout
        fresh = settings.patience or moving
        watch = Watch(
            pinn.fresh_loss() if fresh else pinn.objective.loss, self.w, settings.patience
        )
        if pinn.problem.encoding and settings.batch:  # a look must not cost more than its steps
            steps = len(pinn.problem.validation.fresh[0].inputs) // settings.batch
            watch.every = max(watch.every, min(steps, settings.patience // 2 or steps))
        return watch
