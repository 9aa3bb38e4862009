"""What each back end can do. Light enough for any command: no torch."""

from typing import NamedTuple


class Backend(NamedTuple):
    on_gpu: bool
    needs_trace: bool  # it runs only modules that the compiler can trace
    compiles: bool  # it makes machine code on first use
    stacks: bool  # it can take the Adam steps of several runs together
    keeps_activations: bool  # its memory grows with the number of points
    dispatch_seconds: float  # what a step costs however small it is


class Demand(NamedTuple):
    """What a run asks of its device."""

    large: bool = False  # its steps repay a GPU
    memory: int = 0  # the bytes that its optimiser holds


# By the value of `engine`, in the order that `engine=auto` prefers them.
BACKENDS = {
    "native": Backend(
        on_gpu=False,
        needs_trace=True,
        compiles=True,
        stacks=False,
        keeps_activations=False,
        dispatch_seconds=5e-6,
    ),
    "torch": Backend(
        on_gpu=True,
        needs_trace=False,
        compiles=False,
        stacks=True,
        keeps_activations=True,
        dispatch_seconds=2e-3,
    ),
}


def candidates(engine: str) -> dict[str, Backend]:
    """Return the back ends that this value of `engine` allows."""
    return {name: backend for name, backend in BACKENDS.items() if engine in ("auto", name)}


def may_use_gpu(engine: str) -> bool:
    return any(backend.on_gpu for backend in candidates(engine).values())
