"""Trains runs on this machine: stacks them, orders them, and retries those that fail."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import product

from pinnsweep.backends.traits import BACKENDS, Card, compiles, trains_alone
from pinnsweep.optimizers.names import optimizer_class
from pinnsweep.report.runs import grouped
from pinnsweep.report.wording import counted
from pinnsweep.runner.calls import Assignment, Call, Failure, InputsChanged, Pending
from pinnsweep.runner.pool import Pool, Slot
from pinnsweep.runner.progress import ProgressBar, say
from pinnsweep.runner.sharing import GPU_WORKERS
from pinnsweep.settings.schema import Options, Resolution, Settings
from pinnsweep.store.files import DiskError
from pinnsweep.store.records import Store
from pinnsweep.store.result import Result
from pinnsweep.support import machine
from pinnsweep.support.errors import InputError

# Larger stacks gain little on a CPU, and leave other cores without work. A stack's size changes
# its rounding, so float64, which promises equal bits, is stacked there only on request.
CPU_STACK = {"float32": 16, "float64": 1}
LARGEST = 256  # runs in one task on a GPU, whose memory may split it further


def stack_key(settings: Settings) -> str | None:
    """Return a key shared by runs that differ only in seed and rate, or None to train alone."""
    adam_only = all(optimizer_class(stage.optimizer).stacks for stage in settings.stages)
    if trains_alone(settings) or not (BACKENDS[settings.engine].stacks and adam_only):
        return None
    stages = tuple(replace(stage, lr=None) for stage in settings.stages)
    return json.dumps(replace(settings, seed=0, stages=stages).to_json(), sort_keys=True)


def assignments(runs: Iterable[Pending], options: Options) -> list[Assignment]:
    """Group the runs into assignments, longest first.

    Stacks do not depend on the number of workers, so the results do not either.
    """
    found = []
    for group in grouped(runs, lambda one: stack_key(one.resolution.settings) or one.run):
        stacks = -(-len(group) // (options.stack or _largest_stack(group[0].resolution)))
        for first in range(stacks):
            stack = tuple(group[first::stacks])
            again = not options.cache
            found.append(Assignment(stack, options.outputs, options.checkpoint_seconds, again))
    return sorted(found, key=lambda assignment: -assignment.seconds)


def _largest_stack(resolution: Resolution) -> int:
    settings = resolution.settings
    if settings.device == "cpu":
        return CPU_STACK[settings.dtype]
    return resolution.filling if BACKENDS[settings.engine].in_blocks else LARGEST


def spread(work: Sequence[Assignment], gpus: int) -> list[Assignment]:
    """Return the work with its stacks cut up, if that is needed to give every GPU some."""
    parts = -(-gpus // max(sum(_device(one) == "cuda" for one in work), 1))
    found = []
    for one in work:
        count = min(parts, len(one.runs)) if _device(one) == "cuda" else 1
        found += [one._replace(runs=one.runs[first::count]) for first in range(count)]
    return found


def gpu_slots(work: Sequence[Assignment], cards: Sequence[Card], cores: int) -> list[Slot]:
    """Return a worker slot for each GPU that has work, and further slots for fused stacks.

    A fused stack spends more time on its core than on the GPU, so several workers can share a GPU.
    Other runs would only wait for one another there, so only a GPU's first slot takes them.
    """
    found: list[Slot] = []
    counts = Counter(map(_queue, work))
    for number, card in product(range(GPU_WORKERS), cards):
        devices = f"cuda:{card.number}", "cuda"
        queues = (*devices * (number == 0), *(f"{device} stacks" for device in devices))
        wanted = next((queue for queue in queues if counts[queue]), None)
        if wanted and not (number and (card.exclusive or len(found) >= cores)):
            counts[wanted] -= 1
            found.append(Slot(number, queues, card.number))
    return found


def train(
    work: Sequence[Assignment],
    pool: Pool,
    workers: int | None,
    watch: Callable[[], None] = lambda: None,
    share: Callable[[list[int]], Collection[int]] = set,
) -> int:
    """Train and store every run, and return the number that crashed twice.

    `share` picks the GPUs for `device=cuda` among those that work.
    """
    queues: defaultdict[str, deque[Call]] = defaultdict(deque)
    devices = {_device(assignment) for assignment in work}
    cards = _usable_cards(pool, devices)
    ours = share([card.number for card in cards])
    cards = [card for card in cards if card.number in ours or f"cuda:{card.number}" in devices]
    work = spread(work, len(cards))
    on_cpu = [assignment for assignment in work if _device(assignment) == "cpu"]
    memory = max((sum(p.resolution.memory for p in one.runs) for one in on_cpu), default=0)
    places = gpu_slots(work, cards, min(workers or machine.cores(), machine.cores() - bool(on_cpu)))
    free = max(1, machine.cores() - len(places))  # a GPU's worker takes a core
    cores = min(workers or free, free)
    if not workers and on_cpu and machine.workers(memory) == machine.cores():
        places = [slot._replace(queues=(*slot.queues, "cpu")) for slot in places]
    workers = max(1, min(workers or min(machine.workers(memory), free), len(on_cpu)))
    for assignment in work:
        device = _device(assignment)
        if device == "cpu":
            assignment = assignment._replace(threads=max(1, cores // workers))
        queues[_queue(assignment)].append(Call("train", assignment, device))
    places += [Slot(number) for number in range(workers if on_cpu else 0)]

    _compile_engines(pool, work, workers)
    crashed, runs = 0, sum(len(assignment.runs) for assignment in work)
    say(f"Training {counted(runs, 'run')} on {counted(len(places), 'worker')}.")
    with ProgressBar(runs, sum(assignment.seconds for assignment in work)) as progress:

        def tick() -> None:
            progress.show(pool.heartbeats())
            watch()

        for call, outcome in pool.run(queues, places, tick):
            assignment = call.argument
            retries = _retries(assignment, outcome)
            queues[_queue(assignment)].extendleft(call._replace(argument=one) for one in retries)
            crashed += isinstance(outcome, Failure) and not retries
            unfinished = {pending.run for retry in retries for pending in retry.runs}
            for pending in assignment.runs:
                if pending.run not in unfinished:
                    progress.advance(pending.resolution.seconds)
    return crashed


def _device(assignment: Assignment) -> str:
    return assignment.runs[0].resolution.settings.device


def _queue(assignment: Assignment) -> str:
    settings = assignment.runs[0].resolution.settings
    shares_gpu = BACKENDS[settings.engine].in_blocks and stack_key(settings)
    return f"{settings.device} stacks" if shares_gpu else settings.device


def _usable_cards(pool: Pool, devices: Collection[str]) -> list[Card]:
    """Return the GPUs to train on. A cluster's node may lack those that were planned for."""
    cards = pool.cards(devices)
    for device in sorted({*devices} - {"cpu"}):
        number = device.partition(":")[2]
        named = cards[int(number) : int(number) + 1] if number else cards
        if not named:
            raise InputError(
                f"These runs need {counted(int(number or 0) + 1, 'GPU')}, and this machine shows "
                f"{len(cards)}. Ask the cluster for them, as with via.gpus_per_node=1, or use "
                "device=cpu."
            )
        if all(card.failure for card in named):
            raise InputError(f"device={device} cannot be used, as {named[0].failure}")
    return [card for card in cards if not card.failure]


def _compile_engines(pool: Pool, work: Sequence[Assignment], workers: int) -> None:
    """Compile the native engine for each precision side by side, unless it is in the cache.

    Every worker would otherwise compile them all in turn. Scoring always needs float64.
    """
    all_settings = (assignment.runs[0].resolution.settings for assignment in work)
    dtypes = {settings.dtype for settings in all_settings if compiles(settings)}
    if dtypes:
        pool.map([Call("prepare", dtype) for dtype in sorted({*dtypes, "float64"})], workers)


def _retries(assignment: Assignment, outcome: list[str] | Failure) -> list[Assignment]:
    """Return the assignments to repeat. A run that has failed twice is stored as an error."""
    if not isinstance(outcome, Failure):
        left = tuple(pending for pending in assignment.runs if pending.run not in outcome)
        return [assignment._replace(runs=left)] if left else []
    if isinstance(outcome.error, DiskError | InputsChanged):
        raise outcome.error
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
