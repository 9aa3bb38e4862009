"""The one training loop: optimisers in stages, with hooks between their steps."""

import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from math import isfinite
from time import perf_counter, process_time

import numpy as np

from pinnsweep.backends.arrays import Array, to_host
from pinnsweep.backends.objective import AdamCall, Objective
from pinnsweep.optimizers.base import Optimizer, Stalled, State
from pinnsweep.optimizers.names import create
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.training.collocation import Collocation
from pinnsweep.training.hook import Finish, Hook, Position, Stop, part_of, prefixed
from pinnsweep.training.placement import Placement

AT_ROUNDING = (StopReason.NO_DAMPING, StopReason.LINE_SEARCH)  # more precision would go further


class Loop:
    """Trains `w` in place.

    `run` is a generator. It yields each stretch of Adam steps for its caller to hand to the engine,
    alone or in a stack, and is sent the losses; sent None, it takes a step itself. No stretch has
    more than `longest` steps, so that the clock is read often. `save` is offered a function that
    returns the whole state at each pause.
    """

    def __init__(
        self,
        objective: Objective,
        w: np.ndarray,
        optimizers: Sequence[Optimizer],
        points: Collocation,
        hooks: Sequence[Hook],
        longest: int,
        max_seconds: float,
        save: Callable[[Callable[[], State]], None] | None,
        clock: Callable[[], float],
    ) -> None:
        self.objective, self.optimizers = objective, optimizers
        self.weights = Placement(objective, w)
        self.points, self.hooks = points, [points, *hooks]
        self.longest, self.max_seconds, self.save = longest, max_seconds, save
        self.clock = clock
        self.at = Position()
        self.state: State = {}

    def run(self) -> Generator[AdamCall, np.ndarray | None, None]:
        yield from self._stages()
        self.weights.on_host()

    def _stages(self) -> Generator[AdamCall, np.ndarray | None, None]:
        at = self.at
        while at.stage < len(self.optimizers):
            optimizer = self.optimizers[at.stage]
            if not self.state:
                w = self.weights.for_steps(optimizer)
                self.state = optimizer.init(self.objective.layout, w)
            try:
                while at.done < optimizer.stage.steps:
                    if self.max_seconds and at.seconds >= self.max_seconds:
                        raise Finish(StopReason.OUT_OF_TIME)
                    if self.save:
                        self.save(self._snapshot)
                    yield from self._advance(optimizer)
                    if at.diverged:
                        return
            except Finish as end:
                at.endings.append(("", end.args[0]))
                return
            except (Stalled, Stop) as end:
                at.endings.append((optimizer.stage.optimizer, end.args[0]))
                if end.args[0] in AT_ROUNDING and self.objective.dtype == np.float32:
                    at.endings.append(("", StopReason.SINGLE_PRECISION))
            at.stage, at.done, at.idle_until, self.state = at.stage + 1, 0, 0, {}

    def _advance(self, optimizer: Optimizer) -> Generator[AdamCall, np.ndarray | None, None]:
        """Run the hooks that are due, then step until the next one is."""
        at, objective = self.at, self.objective
        count = min(self._pause(optimizer), optimizer.stage.steps - at.done, self.longest)
        if self.max_seconds:
            count, optimizer = min(count, self._affordable()), self._rescheduled(optimizer)
        with self._timed():
            w, draws = self.weights.for_steps(optimizer), self.points.draws(at.step, count)
            stretch = optimizer.adam_call(objective, w, self.state, at.done, draws)
            losses = (yield stretch) if stretch else None
            if losses is None:
                losses = self._step(optimizer, w, count)
        at.loss = float(losses[-1]) or at.loss
        at.diverged = not isfinite(losses[-1])
        at.done += len(losses) - at.diverged
        at.step += len(losses) - at.diverged

    def _step(self, optimizer: Optimizer, w: Array, most: int) -> np.ndarray:
        """Take one step and return the loss before it, or zeros for up to `most` skipped steps.

        An optimiser that has stalled on its points waits for the next ones. The stall is final if
        the stage has no more points to come, or if new points do not help.
        """
        at = self.at
        if at.step >= at.idle_until:
            try:
                return np.array([optimizer.step(self.objective, w, self.state, at.done)])
            except Stalled:
                wait = -at.step % self.points.period
                if not 0 < wait < optimizer.stage.steps - at.done:
                    raise
                at.idle_until = at.step + wait
        return np.zeros(min(most, at.idle_until - at.step))

    def _pause(self, optimizer: Optimizer) -> int:
        """Let the hooks act, and return the steps until one is due again."""
        at, stage = self.at, optimizer.stage
        self.objective.step = at.step
        if self.points.select(at.step):
            optimizer.forget(self.state)
        for hook in self.hooks:
            if hook.wait(at, stage) == 0:
                with self._timed() if hook.timed else nullcontext():
                    hook.act(at, self.weights.on_host())
                if hook.changes_loss:
                    optimizer.forget(self.state)
        after = Position(at.stage, at.done + 1, at.step + 1)
        return 1 + min([hook.wait(after, stage) for hook in self.hooks])

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """Add the block's time to the run's. In a stack, the clock gives only this run's share."""
        start, wall, cpu = self.clock(), perf_counter(), process_time()
        try:
            yield
        finally:
            seconds, busy = self.clock() - start, (process_time() - cpu) / (perf_counter() - wall)
            self.at.seconds += seconds
            self.at.cpu_seconds += seconds * busy

    def _affordable(self) -> int:
        """Return the number of steps that fit into the time left, at the speed so far."""
        at = self.at
        return max(1, int(at.step * (self.max_seconds - at.seconds) / at.seconds)) if at.step else 1

    def _rescheduled(self, optimizer: Optimizer) -> Optimizer:
        """Return the optimiser with its cosine schedule shortened, if time will run out first."""
        stage, last = optimizer.stage, self.at.done + self._affordable()
        if stage.schedule == "cosine" and last < stage.steps:
            return create(replace(stage, steps=last))
        return optimizer

    def _snapshot(self) -> State:
        own = {key: to_host(array) for key, array in self.state.items()}
        arrays = {"w": self.weights.on_host(), "progress": np.array(json.dumps(asdict(self.at)))}
        for owner, state in enumerate([own, *(hook.snapshot() for hook in self.hooks)]):
            arrays |= prefixed(owner, state)
        return arrays

    def restore(self, saved: State) -> None:
        self.weights.on_host()[:] = saved["w"]
        for owner, hook in enumerate(self.hooks, 1):
            hook.restore(part_of(owner, saved))
        self.at = Position(**json.loads(str(saved["progress"])))
        self.state = self.weights.restored(self.optimizers[self.at.stage], part_of(0, saved))
