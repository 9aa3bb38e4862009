"""Hands a solve's time slices to the workers, and has the runs that they leave judged."""

from collections import deque
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

from pinnsweep.runner.calls import (
    Assignment,
    Call,
    Examination,
    Failure,
    InputsChanged,
    Outcome,
    Survey,
    TimedAssignment,
)
from pinnsweep.runner.contender import Contender
from pinnsweep.runner.pool import Pool, Slot
from pinnsweep.runner.progress import say
from pinnsweep.settings.schema import Options
from pinnsweep.store.files import DiskError
from pinnsweep.store.records import Record, Store
from pinnsweep.store.sweeps import Answer


class Dispatcher:
    """Sends one problem's calls to the workers, and handles their results.

    A run is judged if it ended by itself or is of local networks. `on_run` is called with each
    contender that has a new run, and the seconds that it spent compiling.
    """

    def __init__(
        self,
        pool: Pool,
        options: Options,
        workers: int,
        survey: Survey,
        on_run: Callable[[Contender, float], None],
    ) -> None:
        self.pool, self.workers, self.answers = pool, workers, dict[str, Answer]()
        self._options, self._survey, self._on_run = options, survey, on_run
        self.is_worth_judging: Callable[[Record], bool] = lambda _: True
        self._queue, self._store = deque[Call](), Store(options.outputs)
        self._calls: dict[int, tuple[Contender | None, Callable[[Any], None]]] = {}  # by their id

    @property
    def free(self) -> int:
        return self.workers - len(self._calls)

    @property
    def busy(self) -> list[Contender | None]:
        """Return the contender of each call that has not ended, or None for a compilation."""
        return [owner for owner, _ in self._calls.values()]

    def prepare(self, dtype: str) -> None:
        self._submit(Call("prepare", dtype), None, lambda _: None)

    def train(self, one: Contender, end: float, last: bool, threads: int = 1) -> None:
        assert one.pending is not None
        work = Assignment((one.pending,), self._options.outputs, self._options.checkpoint_seconds)
        timed = TimedAssignment(work._replace(threads=threads), end, last)
        self._submit(
            Call("train_slice", timed, one.settings.device), one, partial(self.trained, one)
        )

    def trained(self, one: Contender, outcome: Outcome | Failure | None) -> None:
        """Record a time slice's result. A run that was stopped from outside has none."""
        if isinstance(outcome, Failure):
            say(f"{' '.join(one.words)} failed, and leaves the portfolio: {outcome.cause}")
            one.pending, one.standing = None, inf
        elif outcome and (record := self._store.get(outcome.run)):
            one.note(outcome, record)
            self._on_run(one, outcome.delay)  # first, since a time slice must not wait in line
            if (one.is_local or not one.pending) and self.is_worth_judging(record):
                self.judge(one, record.run)

    def judge(self, one: Contender, run: str, ranks: bool = True) -> None:
        """Have a run judged. If `ranks` is set, the contender is then ranked by that error."""

        def judged(answer: Answer | Failure) -> None:
            if isinstance(answer, Failure):
                answer = Answer(run, cause=f"its check failed ({answer.cause})")
            self.answers[run] = answer
            if ranks and run == next(reversed(one.runs)) and one.runs[run].covered is None:
                one.standing = answer.error

        if run not in self.answers:
            self._submit(
                Call("judge", Examination(run, self._options.outputs, self._survey)), one, judged
            )

    def wait(self, tick: Callable[[], None] = lambda: None) -> None:
        """Wait for one call to end."""
        slots = list(map(Slot, range(self.workers)))
        call, outcome = next(self.pool.run({"cpu": self._queue}, slots, tick))
        if isinstance(outcome, Failure) and isinstance(outcome.error, DiskError | InputsChanged):
            raise outcome.error
        self._calls.pop(id(call))[1](outcome)

    def cancel(self) -> None:
        """Drop the calls that have not ended. Their runs keep their checkpoints."""
        if self._calls:
            self._calls.clear()
            self._queue.clear()
            self.pool.stop()

    def _submit(self, call: Call, owner: Contender | None, then: Callable[[Any], None]) -> None:
        self._calls[id(call)] = owner, then
        self._queue.append(call)
