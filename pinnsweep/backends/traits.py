"""What each back end and each GPU can do. Light enough for any command: no torch."""

from collections.abc import Sequence
from typing import NamedTuple

from pinnsweep.settings.schema import Settings

GPU_BLOCK = 65_536  # points in one pass of the torch engine on a GPU
_SHARD_WORK = 2_000_000  # multiply-adds going forwards, for a shard to repay two launches a step
_SHARD_POINTS = 64
_MOST_SHARDS = 128


class Backend(NamedTuple):
    on_cpu: bool
    on_gpu: bool
    needs_trace: bool  # it runs only modules that the compiler can trace
    compiles: bool  # it makes machine code on first use
    stacks: bool  # it can take the Adam steps of several runs together
    in_blocks: bool  # it runs only Adam, with separate thread blocks for each run
    keeps_activations: bool  # its memory grows with the number of points
    dispatch_seconds: float  # what a pass through the network costs however small it is
    setup_seconds: float  # building, recording and scoring, which even the shortest run takes


# By the value of `engine`, in the order that `engine=auto` prefers them.
BACKENDS = {
    "native": Backend(
        on_cpu=True,
        on_gpu=False,
        needs_trace=True,
        compiles=True,
        stacks=False,
        in_blocks=False,
        keeps_activations=False,
        dispatch_seconds=5e-6,
        setup_seconds=0.02,
    ),
    "fused": Backend(
        on_cpu=False,
        on_gpu=True,
        needs_trace=True,
        compiles=True,
        stacks=True,
        in_blocks=True,
        keeps_activations=False,
        dispatch_seconds=2e-5,
        setup_seconds=0.02,
    ),
    "torch": Backend(
        on_cpu=True,
        on_gpu=True,
        needs_trace=False,
        compiles=False,
        stacks=True,
        in_blocks=False,
        keeps_activations=True,
        dispatch_seconds=2e-3,
        setup_seconds=0.13,
    ),
}


class Card(NamedTuple):
    """One GPU. The defaults describe a modest one, for planning where the real one is unknown."""

    number: int = 0  # as in device=cuda:N
    name: str = "GPU"
    failure: str = ""  # why it cannot be used, and the remedy
    exclusive: bool = False  # it admits one process at a time
    memory: float = float("inf")
    shared_bytes: int = 96 * 1024  # of one thread block; 0 if no kernels can be compiled for it
    processors: int = 80
    float32: float = 1.4e13  # operations a second, at its peak
    float64: float = 7e12


def weakest(cards: Sequence[Card]) -> Card:
    """Return a card with the lowest of each of these cards' limits."""
    limits = ("memory", "shared_bytes", "processors", "float32", "float64")
    return cards[0]._replace(**{key: min(getattr(card, key) for card in cards) for key in limits})


def candidates(engine: str, on_gpu: bool) -> list[str]:
    """Return the back ends that this value of `engine` allows on a GPU, or on the CPU."""
    able = (name for name, one in BACKENDS.items() if (one.on_gpu if on_gpu else one.on_cpu))
    return [name for name in able if engine in ("auto", name)]


def compiles(settings: Settings) -> bool:
    """Return whether a run may need the native engine's code, as a small one on a GPU does."""
    return BACKENDS[settings.engine].compiles or settings.device != "cpu"


def trains_alone(settings: Settings) -> bool:
    """Return whether a run joins no stack, even if its engine and its optimisers could."""
    restated = settings.windows != 1 or settings.steered  # each run then has formulas of its own
    return bool(settings.max_seconds or settings.net.dropout or settings.net.is_local or restated)


def shards(work: float, points: int) -> int:
    """Return the thread blocks that share a run's points, given its multiply-adds forwards."""
    return int(max(1, min(work // _SHARD_WORK, points // _SHARD_POINTS, _MOST_SHARDS)))
