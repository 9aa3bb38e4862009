"""Trains several runs side by side, taking their Adam steps together.

Each run goes through the ordinary training loop, with its own points, hooks and checkpoint. That
loop pauses at every stretch of steps, and here the stretches of all runs are answered at once.
"""

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from time import perf_counter

import numpy as np
import torch

from pinnsweep.backends.objective import AdamCall
from pinnsweep.backends.stacking import Stack, Stackable
from pinnsweep.settings.schema import Settings
from pinnsweep.store.result import Artifacts, Result
from pinnsweep.training.checkpoint import Checkpoint, Interrupted
from pinnsweep.training.run import OnPause, one_thread, run


def train_stack(
    settings: Sequence[Settings],
    checkpoints: Sequence[Checkpoint | None] | None = None,
    threads: int = 1,
    on_pause: Sequence[OnPause] = (),
) -> Iterator[tuple[int, Result, Artifacts]]:
    """Train runs that share a `stack_key`, and yield each one's index and outcome as it ends.

    After a request to stop, every run saves its checkpoint before `Interrupted` is raised.
    """
    clocks = [_Clock() for _ in settings]
    arguments = zip_longest(settings, checkpoints or (), clocks, on_pause)
    runs = [run(one, at, threads, clock, on_pause=call) for one, at, clock, call in arguments]
    stacks, interrupted = _Stacks(clocks), False
    answers: dict[int, np.ndarray | None] = dict.fromkeys(range(len(runs)))
    with one_thread():
        while answers:
            asked = {}
            for index, losses in answers.items():
                try:
                    with clocks[index]:
                        asked[index] = runs[index].send(losses)
                except StopIteration as end:
                    result, artifacts = end.value
                    result.stack = stacks.sizes.get(index, 1)
                    yield index, result, artifacts
                except Interrupted:
                    interrupted = True
            answers = stacks.answer(asked)
    if interrupted:
        raise Interrupted


class _Clock:
    """One run's seconds: those spent inside `with`, and its shares of the steps taken together."""

    def __init__(self) -> None:
        self.seconds = self._entered = 0.0

    def __enter__(self) -> None:
        self._entered = perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds = self()

    def __call__(self) -> float:
        return self.seconds + perf_counter() - self._entered


class _Stacks:
    """Takes the runs' Adam steps in stacks that are as large as memory allows."""

    def __init__(self, clocks: Sequence[_Clock]) -> None:
        self.clocks, self.limit = clocks, len(clocks)
        self.sizes: dict[int, int] = {}  # the largest stack that each run has been in
        self._stack: Stack | None = None

    def answer(self, asked: dict[int, AdamCall]) -> dict[int, np.ndarray | None]:
        """Return each run's losses, or None for one that cannot be stacked and must step itself."""
        answers: dict[int, np.ndarray | None] = dict.fromkeys(asked)
        kinds: dict[Hashable, dict[int, AdamCall]] = defaultdict(dict)
        for index, call in asked.items():
            if isinstance(call.objective, Stackable):
                kinds[call.objective.kind(call.steps)][index] = call
        for requests in kinds.values():
            capacity = next(iter(requests.values())).objective.capacity()
            while requests:
                stacks = -(-len(requests) // min(capacity, self.limit))
                members = list(requests)[::stacks]
                start = perf_counter()
                if losses := self._try([requests[index] for index in members]):
                    share = (perf_counter() - start) / len(members)
                    for index, own in zip(members, losses, strict=True):
                        answers[index] = own
                        self.clocks[index].seconds += share
                        self.sizes[index] = max(self.sizes.get(index, 1), len(members))
                        del requests[index]
        return answers

    def _try(self, requests: list[AdamCall]) -> list[np.ndarray] | None:
        """Return the losses, or None if memory ran out, which halves all later stacks."""
        try:
            if not (self._stack and self._stack.fits(requests)):
                self._stack = None  # its memory is needed for the next
                self._stack = requests[0].objective.stack(requests)
            return self._stack.adam(requests)
        except (RuntimeError, MemoryError) as error:
            if len(requests) == 1 or not _is_out_of_memory(error):
                raise
        self._stack, self.limit = None, (len(requests) + 1) // 2
        print(
            f"A stack of {len(requests)} runs ran out of memory; going on with {self.limit}.",
            file=sys.stderr,
        )
        return None


def _is_out_of_memory(error: Exception) -> bool:
    """Return whether memory ran out. Only the CUDA allocator has an exception class for that."""
    signs = ("out of memory", "can't allocate memory", "CUBLAS_STATUS_ALLOC_FAILED")
    named = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return named or any(sign in str(error) for sign in signs)
