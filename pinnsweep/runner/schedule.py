"""Trains runs on this machine: stacks them, orders them, and retries those that fail."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from pinnsweep.backends.traits import BACKENDS
from pinnsweep.optimizers.names import optimizer_class
from pinnsweep.report.runs import grouped
from pinnsweep.report.wording import counted
from pinnsweep.runner.calls import Assignment, Call, Failure, InputsChanged, Pending
from pinnsweep.runner.pool import Pool, Slot
from pinnsweep.runner.progress import ProgressBar, say
from pinnsweep.settings.schema import Options, Settings
from pinnsweep.store.files import DiskError
from pinnsweep.store.records import Store
from pinnsweep.store.result import Result
from pinnsweep.support import machine
from pinnsweep.support.errors import CaptureFailed, InputError

# Larger stacks gain little on a CPU, and leave other cores without work. A stack's size changes
# its rounding, so float64, which promises equal bits, is stacked there only on request.
CPU_STACK = {"float32": 16, "float64": 1}
LARGEST = 256  # runs in one task on a GPU, whose memory may split it further


def stack_key(settings: Settings) -> str | None:
    """Equal for resolved runs that differ only in seed and learning rate; None to train alone."""
    adam_only = all(optimizer_class(stage.optimizer).stacks for stage in settings.stages)
    restated = settings.windows != 1 or settings.steered  # each run then has formulas of its own
    alone = settings.max_seconds or settings.net.dropout or settings.net.is_local or restated
    if alone or not (BACKENDS[settings.engine].stacks and adam_only):
        return None
    stages = tuple(replace(stage, lr=None) for stage in settings.stages)
    return json.dumps(replace(settings, seed=0, stages=stages).to_json(), sort_keys=True)


def assignments(runs: Iterable[Pending], options: Options) -> list[Assignment]:
    """Longest first. Stacks do not depend on the number of workers, so neither do the bits."""
    found = []
    for group in grouped(runs, lambda one: stack_key(one.resolution.settings) or one.run):
        shared = group[0].resolution.settings
        largest = options.stack or (CPU_STACK[shared.dtype] if shared.device == "cpu" else LARGEST)
        stacks = -(-len(group) // largest)
        for first in range(stacks):
            stack = tuple(group[first::stacks])
            again = not options.cache
            found.append(Assignment(stack, options.outputs, options.checkpoint_seconds, again))
    return sorted(found, key=lambda assignment: -assignment.seconds)


def slots(devices: Iterable[str], workers: int, gpus: int) -> list[Slot]:
    """`workers` for the CPU, and one for each GPU that has work."""
    devices = set(devices)
    found = [Slot(number) for number in range(workers if "cpu" in devices else 0)]
    for gpu in range(gpus):
        if devices & {f"cuda:{gpu}", "cuda"}:
            found.append(Slot(gpu, (f"cuda:{gpu}", "cuda"), gpu))
    return found


def train(
    work: Sequence[Assignment],
    pool: Pool,
    workers: int | None,
    watch: Callable[[], None] = lambda: None,
) -> int:
    """Train and store every run, and return the number that crashed twice."""
    queues: defaultdict[str, deque[Call]] = defaultdict(deque)
    on_cpu = [assignment for assignment in work if _device(assignment) == "cpu"]
    memory = max((sum(p.resolution.memory for p in one.runs) for one in on_cpu), default=0)
    devices = {_device(assignment) for assignment in work}
    gpus = _gpus(pool, devices)
    free = max(1, machine.cores() - len(slots(devices, 0, gpus)))  # a GPU's worker takes a core
    cores = min(workers or free, free)
    workers = max(1, min(workers or min(machine.workers(memory), free), len(on_cpu)))
    for assignment in work:
        with_idle_cores = assignment._replace(threads=max(1, cores // workers))
        queues[_device(assignment)].append(Call("train", with_idle_cores))
    places = slots(devices, workers, gpus)
    _compile_once(pool, work, workers)

    crashed, runs = 0, sum(len(assignment.runs) for assignment in work)
    say(f"Training {counted(runs, 'run')} on {counted(len(places), 'worker')}.")
    with ProgressBar(runs, sum(assignment.seconds for assignment in work)) as progress:

        def tick() -> None:
            progress.show(pool.heartbeats())
            watch()

        for call, outcome in pool.run(queues, places, tick):
            assignment = call.argument
            retries = _retries(assignment, outcome)
            queues[_device(assignment)].extendleft(Call("train", retry) for retry in retries)
            crashed += isinstance(outcome, Failure) and not retries
            unfinished = {pending.run for retry in retries for pending in retry.runs}
            for pending in assignment.runs:
                if pending.run not in unfinished:
                    progress.advance(pending.resolution.seconds)
    return crashed


def _device(assignment: Assignment) -> str:
    return assignment.runs[0].resolution.settings.device


def _gpus(pool: Pool, devices: Iterable[str]) -> int:
    needed = max(
        (int(one.partition(":")[2] or 0) + 1 for one in devices if one != "cpu"), default=0
    )
    present: int = pool.map([Call("gpus", None)], 1)[0] if needed else 0
    if present < needed:
        raise InputError(
            f"These runs need {counted(needed, 'GPU')}, and this machine shows {present}. "
            "Ask the cluster for them, as with via.gpus_per_node=1, or use device=cpu."
        )
    return present


def _compile_once(pool: Pool, work: Sequence[Assignment], workers: int) -> None:
    """On first use, every worker would otherwise compile the same kernels at the same time."""
    all_settings = (assignment.runs[0].resolution.settings for assignment in work)
    dtypes = {settings.dtype for settings in all_settings if BACKENDS[settings.engine].compiles}
    pool.map([Call("prepare", dtype) for dtype in sorted(dtypes)], workers)


def _retries(assignment: Assignment, outcome: list[str] | Failure) -> list[Assignment]:
    """What is left to do. A run that has failed twice is recorded as an error instead."""
    if not isinstance(outcome, Failure):
        left = tuple(pending for pending in assignment.runs if pending.run not in outcome)
        return [assignment._replace(runs=left)] if left else []
    if isinstance(outcome.error, DiskError | InputsChanged):
        raise outcome.error
    if isinstance(outcome.error, CaptureFailed) and not assignment.eager:
        say(f"CUDA graph capture failed, so a new worker takes the steps eagerly: {outcome.cause}")
        return [assignment._replace(eager=True)]
    if not assignment.failures:
        say(f"Trying {counted(len(assignment.runs), 'run')} again: {outcome.cause}")
        return [assignment._replace(runs=(pending,), failures=1) for pending in assignment.runs]
    (pending,) = assignment.runs
    settings = pending.settings
    result = Result("error", engine=settings.engine, device=settings.device, stopped=outcome.cause)
    result.weights = pending.resolution.weights
    trace = outcome.traceback or f"{outcome.cause}\n"
    store = Store(assignment.outputs)
    record = store.put(pending.run, settings, result, None, machine.environment(), traceback=trace)
    say(f"Run {pending.run} failed twice: {outcome.cause}\n  See {record.folder / 'traceback.txt'}")
    return []
