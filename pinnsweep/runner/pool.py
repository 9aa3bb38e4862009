"""Worker processes, as the command sees them. This side never imports torch.

The standard library's pools break for good when one worker dies, and import `__main__` again.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

from pinnsweep.backends.traits import Card
from pinnsweep.runner import server
from pinnsweep.runner.calls import Call, Failure, Notice
from pinnsweep.runner.heartbeat import Heartbeat
from pinnsweep.runner.progress import say
from pinnsweep.support.errors import CaptureFailed
from pinnsweep.support.machine import require_unix

FORKS = sys.platform != "darwin"
GRACE_SECONDS = 20  # for saving checkpoints; Slurm kills 30 s after its SIGTERM

_ONE_THREAD = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# Torch would send some products on a GPU to Triton, which needs gcc and Python's headers.
_NO_TRITON = "TORCH_DISABLE_NATIVE_JIT"


class Slot(NamedTuple):
    """A place for one worker. It takes calls from the first of its queues that has any."""

    number: int
    queues: tuple[str, ...] = ("cpu",)
    gpu: int | None = None  # without one, a call that needs a GPU gets the least used


@dataclass
class _Worker:
    pid: int
    connection: Connection
    server: subprocess.Popen[bytes]
    call: Call | None = None
    gpu: int | None = None  # on which it has a context
    eager: bool = False  # it has been told to capture no CUDA graphs
    heartbeats: dict[str, Heartbeat] = field(default_factory=dict)  # of that call, by run


class Pool:
    def __init__(self) -> None:
        self._server: subprocess.Popen[bytes] | None = None
        self._retired: list[subprocess.Popen[bytes]] = []
        self._workers: dict[Slot, _Worker] = {}
        self._noticed: set[Notice] = set()
        self._cards: dict[int, Card] = {}  # the GPUs that have been tried
        self._visible: int | None = None
        self._eager = False
        self.on_heartbeat: Callable[[Heartbeat], None] | None = None

    def cards(self, devices: Iterable[str]) -> list[Card]:
        """Return the GPUs, after probing those that these values of `device` may use.

        Each is probed once, by a worker that is then ended, so that no CUDA context stays behind.
        """
        if not (names := set(devices) - {"cpu"}):
            return []
        numbers = [name.partition(":")[2] for name in names]
        wanted = set(map(int, numbers)) if all(numbers) else None
        known = set(range(self._visible or 0))
        if self._visible is None or (wanted or known) & known - self._cards.keys():
            (found,) = self.map([Call("probe", wanted)], 1)
            self._visible = len(found)
            self._cards |= {c.number: c for c in found if wanted is None or c.number in wanted}
            if found:
                self._end(Slot(0))
        untried = "it was not asked for"
        return [self._cards.get(n, Card(n, failure=untried)) for n in range(self._visible or 0)]

    def most_workers(self, devices: Iterable[str]) -> float:
        """Return how many workers may train on these devices at once."""
        usable = [card for card in self.cards(devices) if not card.failure]
        return len(usable) if any(card.exclusive for card in usable) else float("inf")

    def heartbeats(self) -> list[Heartbeat]:
        """Return the latest heartbeat of each run that is being trained."""
        return [beat for w in self._workers.values() if w.call for beat in w.heartbeats.values()]

    def start(self) -> None:
        """Begin the imports, without waiting for them. Torch waits for the first call."""
        if self._server is not None:
            return
        require_unix()
        self._control, theirs = socket.socketpair()
        command = [sys.executable, "-P", "-m", server.__name__, str(theirs.fileno())]
        command.append("fork" if FORKS else "spawn")
        ours = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ours)
        try:
            self._server = subprocess.Popen(
                [*command, *filter(None, sys.path), str(Path.cwd())],
                stdin=subprocess.PIPE,
                stdout=2,  # what a user's network prints is no result
                pass_fds=[theirs.fileno()],
                env=os.environ | dict.fromkeys((*_ONE_THREAD, _NO_TRITON), "1"),
            )
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def run(
        self,
        queues: Mapping[str, deque[Call]],
        slots: Sequence[Slot],
        tick: Callable[[], None] = lambda: None,
    ) -> Iterator[tuple[Call, Any]]:
        """Run the queued calls, and yield each with its value or its `Failure` as it ends.

        The caller may add calls to the queues meanwhile. `tick` is called at least twice a second.
        """
        while True:
            for slot in slots:
                queue = next((queues[name] for name in slot.queues if queues.get(name)), None)
                if queue and not (slot in self._workers and self._workers[slot].call):
                    self._hand(slot, queue.popleft())
            busy = {w.connection: slot for slot, w in self._workers.items() if w.call}
            if not busy:
                return
            for connection in wait(list(busy), timeout=0.5):
                yield from self._collect(busy[connection])  # type: ignore[index]
            tick()

    def map(self, calls: Sequence[Call], workers: int) -> list[Any]:
        """Return the calls' values in order, or raise the first failure.

        A call whose worker died is tried once more.
        """
        queue, values, retried = deque(calls), {}, set()
        for call, outcome in self.run({"cpu": queue}, [Slot(number) for number in range(workers)]):
            if not isinstance(outcome, Failure):
                values[id(call)] = outcome
            elif outcome.traceback or id(call) in retried:
                raise outcome.error or RuntimeError(f"{outcome.cause}\n{outcome.traceback}")
            else:
                retried.add(id(call))
                queue.append(call)
        return [values[id(call)] for call in calls]

    def _hand(self, slot: Slot, call: Call) -> None:
        if slot in self._workers and self._workers[slot].connection.poll():
            self._end(slot)  # it died while idle, which is no fault of this call
        if slot not in self._workers:
            self._workers[slot] = self._fork()
        worker = self._workers[slot]
        gpu = None if call.device == "cpu" else self._gpu_for(slot, call.device)
        worker.call, worker.heartbeats, worker.eager = call, {}, self._eager
        with suppress(OSError):  # if the worker has died, `_collect` will notice
            worker.connection.send((call, gpu, worker.eager))

    def _gpu_for(self, slot: Slot, device: str) -> int:
        """Return the GPU that is named, or the slot's, or the worker's, or else the least used."""
        worker, named = self._workers[slot], device.partition(":")[2]
        held = [other.gpu for other in self._workers.values() if other.call]
        usable = (card.number for card in self._cards.values() if not card.failure)
        choices = int(named) if named else None, slot.gpu, worker.gpu, min(usable, key=held.count)
        worker.gpu = gpu = next(choice for choice in choices if choice is not None)
        for place, other in list(self._workers.items()) if self._cards[gpu].exclusive else ():
            if other is not worker and other.gpu == gpu and not other.call:
                self._end(place)
        return gpu

    def _collect(self, slot: Slot) -> Iterator[tuple[Call, Any]]:
        """Read one message. If that ends the worker's call, yield the call and its outcome."""
        worker = self._workers[slot]
        assert worker.call is not None
        try:
            message = worker.connection.recv()
        except (EOFError, OSError):
            yield worker.call, Failure(_cause_of_death(self._end(slot)))
            return
        if isinstance(message, Heartbeat):
            worker.heartbeats[message.run] = message
            if self.on_heartbeat:
                self.on_heartbeat(message)
            return
        if isinstance(message, Notice):
            if message not in self._noticed:  # every worker would say the same
                self._noticed.add(message)
                with suppress(OSError):
                    print(message, end="", file=sys.stderr, flush=True)
            return
        call, worker.call = worker.call, None
        if isinstance(message, Failure):
            self._end(slot)  # its memory or its GPU context may be spoilt
            if isinstance(message.error, CaptureFailed) and not worker.eager:
                if not self._eager:
                    say(f"CUDA graph capture failed, so steps are taken eagerly: {message.cause}")
                self._eager = True
                self._hand(slot, call)
                return
        yield call, message

    def _fork(self) -> _Worker:
        for _ in range(3):
            self.start()
            assert self._server is not None
            ours, theirs = socket.socketpair()
            with ours, theirs:
                if pid := self._ask(server.FORK, theirs.fileno()):
                    return _Worker(pid, Connection(ours.detach()), self._server)
            self._retired.append(self._server)  # its workers live as long as its stdin is open
            self._control.close()
            self._server = None
        raise RuntimeError("Worker processes cannot start: importing torch fails or is killed.")

    def _ask(self, message: bytes, *descriptors: int) -> int | None:
        try:
            socket.send_fds(self._control, [message], descriptors)
            return int(self._control.recv(64))
        except (OSError, ValueError):
            return None

    def _end(self, slot: Slot) -> int | None:
        """Kill a worker, and return its exit code, or None if its fork server has gone."""
        worker = self._workers.pop(slot)
        _signal(worker, signal.SIGKILL)
        worker.connection.close()
        is_there = worker.server is self._server
        return self._ask(b"%s%d" % (server.REAP, worker.pid)) if is_there else None

    def stop(self) -> None:
        """Let running calls save their checkpoints, then kill every worker."""
        try:
            busy = [worker for worker in self._workers.values() if worker.call]
            for worker in busy:
                _signal(worker, signal.SIGTERM)
            deadline = time.monotonic() + GRACE_SECONDS
            for worker in busy:
                with suppress(EOFError, OSError):
                    while worker.connection.poll(max(0, deadline - time.monotonic())):
                        if not isinstance(worker.connection.recv(), Notice | Heartbeat):
                            break
        finally:
            for worker in self._workers.values():
                worker.call = None
                _signal(worker, signal.SIGKILL)

    def close(self) -> None:
        """End all processes. A second interruption cuts the wait for checkpoints short."""
        try:
            self.stop()
        finally:
            for slot in list(self._workers):
                self._end(slot)
            if self._server is not None:
                self._retired.append(self._server)
                self._control.close()
            for process in self._retired:
                process.kill()
                process.communicate()
            self._server, self._retired = None, []


def _signal(worker: _Worker, number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(worker.pid, number)


def _cause_of_death(code: int | None) -> str:
    if code is None or code >= 0:
        return "the worker process ended unexpectedly"
    hint = ", which usually means that memory ran out" if code == -signal.SIGKILL else ""
    return f"the worker process was killed by {signal.Signals(-code).name}{hint}"
