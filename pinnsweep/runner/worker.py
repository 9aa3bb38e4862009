"""A worker process: it answers the command's calls, and writes its runs to the store itself.

Every sweep waits for this module's imports, so what only some calls need is imported by those.
"""

import faulthandler
import io
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pinnsweep.backends.cpu.linker import compilations
from pinnsweep.backends.cpu.runtime import prepare
from pinnsweep.backends.cuda.cards import probe
from pinnsweep.backends.torch.devices import run_eagerly
from pinnsweep.backends.traits import BACKENDS, Card
from pinnsweep.nets.size import ignored
from pinnsweep.nets.source import source_files
from pinnsweep.problem import load_problem
from pinnsweep.runner.calls import (
    Assignment,
    Failure,
    InputsChanged,
    Notice,
    Outcome,
    TimedAssignment,
)
from pinnsweep.runner.hashing import Hasher, run_hash, scoring_version, versions
from pinnsweep.runner.heartbeat import Heartbeat, Monitor
from pinnsweep.scoring import truth_of
from pinnsweep.settings.schema import Resolution, Settings
from pinnsweep.store.files import DiskError
from pinnsweep.store.records import Store, read_record
from pinnsweep.store.result import Artifacts, Result
from pinnsweep.support import machine
from pinnsweep.support.errors import CaptureFailed, InputError
from pinnsweep.training.checkpoint import Checkpoint, Interrupted
from pinnsweep.training.collocation import sampling_of
from pinnsweep.training.resolve import resolve as resolve_run
from pinnsweep.training.run import rescore
from pinnsweep.training.run import train as train_run
from pinnsweep.training.time_slice import TimeSlice

_hasher = Hasher()  # reads each file once, at about the time that this process loads it
_listeners: list[Connection] = []  # the command, once this process serves one


class _Notices(io.StringIO):
    """Sends standard error to the command, so that notebooks see it and the bar stays intact."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def write(self, text: str) -> int:
        written = super().write(text)
        if text.endswith("\n"):
            self._connection.send(Notice(self.getvalue()))
            self.truncate(self.seek(0))
        return written


def serve(connection: Connection) -> None:
    faulthandler.enable()
    sys.stderr = _Notices(connection)
    _listeners.append(connection)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    while True:
        try:
            call, gpu, eager = connection.recv()
        except (EOFError, OSError):
            return
        try:
            if gpu is not None:
                torch.cuda.set_device(gpu)
            if eager:
                run_eagerly()
            outcome = FUNCTIONS[call.function](call.argument)
        except (InputError, DiskError) as error:
            plain = type(error) if isinstance(error, DiskError | InputsChanged) else InputError
            outcome = Failure(str(error), traceback.format_exc(), plain(str(error)))
        except CaptureFailed as error:
            outcome = Failure(str(error), traceback.format_exc(), error)
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}".partition("\n")[0].removesuffix(": ")
            outcome = Failure(cause, traceback.format_exc())
        with suppress(OSError):
            sys.stdout.flush()
        try:
            connection.send(outcome)
        except OSError:
            return


def _send(beat: Heartbeat) -> None:
    for connection in _listeners:
        with suppress(OSError):
            connection.send(beat)


def resolve(wanted: tuple[Settings, Sequence[Card]]) -> Resolution:
    settings, cards = wanted
    _hasher.inputs(settings)
    if settings.start_from:  # check that the parent's network can still be loaded
        from pinnsweep.trained.solution import rebuild

        rebuild(read_record(Path(settings.parent_folder)))
    found = resolve_run(settings, cards)
    files = source_files(settings.net.target)  # now that its imports have changed sys.path
    sources = {module: os.path.relpath(file) for module, file in files.items()}
    _hasher.inputs(settings, sources)
    seconds = found.seconds + BACKENDS[found.settings.engine].setup_seconds
    return found._replace(seconds=seconds, sources=sources, ignored=ignored(found.settings.net))


def describe(settings: Settings) -> str:
    problem = load_problem(settings.problem, settings.problem_file)
    return problem.describe(sampling_of(settings, problem), truth_of(problem).describe())


def sketch(settings: Settings) -> dict[str, np.ndarray]:
    from pinnsweep.scoring.sketch import sketch_of

    problem = load_problem(settings.problem, settings.problem_file)
    if problem.encoding:
        raise InputError(f"pde={settings.pde} is a fit to `features`, which has no shape to draw.")
    return sketch_of(problem.model)


def _require_unchanged(resolution: Resolution) -> None:
    if _hasher.inputs(resolution.settings, resolution.sources) != resolution.inputs:
        raise InputsChanged(
            "A data file or a network's source has changed since the sweep began. "
            "Repeat the command to train with the new one; finished runs are kept."
        )


def score(assignment: Assignment) -> None:
    """Store a trained run again, with its scores on the problem as it now stands."""
    (pending,), store = assignment.runs, Store(assignment.outputs)
    _require_unchanged(pending.resolution)
    if (record := store.get(pending.run)) and record.result.status != "error":
        settings, problem = pending.settings, pending.resolution.problem
        result, artifacts = rescore(settings, record.result, record.artifacts())
        environment = record.environment | scoring_version()
        store.put(pending.run, settings, result, artifacts, environment, problem)


def train(assignment: Assignment) -> list[str]:
    """Train an assignment. Return the runs that are now stored: all, unless SIGTERM came."""
    _require_unchanged(assignment.runs[0].resolution)
    store = Store(assignment.outputs)
    # Another command that shares the store may have been faster.
    ended = (p.run for p in assignment.runs if store.is_reusable(p.run, p.resolution.problem))
    stored = [] if assignment.again else list(ended)
    runs = [pending for pending in assignment.runs if pending.run not in stored]
    settings = [pending.settings for pending in runs]
    checkpoints = [Checkpoint(store.checkpoint(p.run), assignment.checkpoint_seconds) for p in runs]
    monitors = [Monitor(pending, _send) for pending in runs]
    with _stopping_on_sigterm(checkpoints):
        if len(assignment.runs) > 1 and runs:
            from pinnsweep.training.stack import train_stack

            trained = train_stack(settings, checkpoints, assignment.threads, monitors)
        else:
            pairs = enumerate(zip(settings, checkpoints, strict=True))
            trained = (
                (i, *train_run(*one, assignment.threads, on_pause=monitors[i])) for i, one in pairs
            )
        for index, result, artifacts in trained:
            run, problem = runs[index].run, runs[index].resolution.problem
            _put(store, run, settings[index], result, artifacts, problem)
            checkpoints[index].discard()
            stored.append(run)
    return stored


def train_slice(timed: TimedAssignment) -> Outcome | None:
    """Train a run for a time slice, and store what it has reached. Return None after SIGTERM.

    A run that is cut short keeps its checkpoint, and is stored as a run with `max_seconds`.
    """
    work, time_slice = timed.assignment, TimeSlice(timed.end, timed.last, compilations=compilations)
    (pending,), store = work.runs, Store(work.outputs)
    run, settings, resolution = pending.run, pending.settings, pending.resolution
    _require_unchanged(resolution)
    checkpoint = Checkpoint(store.checkpoint(run), work.checkpoint_seconds)
    with _stopping_on_sigterm([checkpoint]):
        monitor = Monitor(pending, _send)
        result, artifacts = train_run(
            settings, checkpoint, work.threads, time_slice, on_pause=monitor
        )
        if time_slice.cut:
            settings = replace(settings, max_seconds=max(round(result.seconds, 2), 0.01))
            run = run_hash(
                _hasher.configuration(resolution._replace(settings=settings)), pending.seed
            )
        _put(store, run, settings, result, artifacts, resolution.problem)
        if time_slice.cut:
            return Outcome(run, settings.max_seconds, time_slice.covered, time_slice.delay)
        checkpoint.discard()
        return Outcome(run, delay=time_slice.delay)
    return None


def _put(
    store: Store, run: str, settings: Settings, result: Result, artifacts: Artifacts, problem: str
) -> None:
    """Store a run. If it has no reference, check whether it is a solution at all."""
    store.put(run, settings, result, artifacts, _environment(result), problem)
    if result.rel_l2 is not None or not settings.problem.get("equations") or result.fails():
        return
    from pinnsweep.trained.evidence import is_refuted

    if (record := store.get(run, problem)) and is_refuted(record):
        result = replace(result, refuted=True)
        store.put(run, settings, result, artifacts, _environment(result), problem)


def _environment(result: Result) -> dict[str, str]:
    on_gpu = result.device.startswith("cuda")
    hardware = machine.environment(torch.cuda.get_device_name() if on_gpu else None)
    return hardware | versions() | scoring_version()


@contextmanager
def _stopping_on_sigterm(checkpoints: list[Checkpoint]) -> Iterator[None]:
    def stop(*_: object) -> None:
        for checkpoint in checkpoints:
            checkpoint.request_stop()

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except Interrupted:
        pass
    finally:
        signal.signal(signal.SIGTERM, before)


def _lazily(module: str, name: str) -> Callable[[Any], Any]:
    """Return a function of a sibling module, which is imported at the first call."""
    return lambda argument: getattr(import_module(f"{__package__}.{module}"), name)(argument)


FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "resolve": resolve,
    "resolve_for_cluster": machine.elsewhere()(resolve),  # its memory is another machine's
    "describe": describe,
    "sketch": sketch,
    "prepare": prepare,
    "probe": probe,
    "train": train,
    "score": score,
    "survey": _lazily("solve_work", "survey"),
    "train_slice": train_slice,
    "judge": _lazily("solve_work", "judge"),
    "find_reference": _lazily("reference_work", "find_reference"),
    "tabulate": _lazily("reference_work", "tabulate"),
}
