"""Device queries, precision, random state and CUDA graphs for the `torch` engine."""

import gc
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

from pinnsweep.support.errors import CaptureFailed

_WARM_UP = 3  # calls before capture, in which libraries set themselves up
_PROBE = """
import sys, torch
try:
    torch.ones(2, device=sys.argv[1]).sum().item()
except Exception as error:
    print(error)
    sys.exit(1)
"""

_capturing = True


def gpus() -> int:
    """Return the number of CUDA devices. Torch asks NVML, so the process may still fork."""
    return torch.cuda.device_count()


def memory(device: torch.device) -> int:
    """Return a GPU's bytes. What is free would make a stack's size depend on other programs."""
    return int(torch.cuda.get_device_properties(device).total_memory)


@cache
def cuda_failure(device: str) -> str | None:
    """Return why torch cannot compute on a GPU that NVML counts, or None if it can.

    A driver may be too old, or this build may have no kernels for the card. So one small kernel is
    run, in a process of its own, which leaves no context behind to hold the GPU's memory.
    """
    if not torch.backends.cuda.is_built():
        return None
    if not torch.cuda.is_available():
        return "the driver does not suit it"
    command = [sys.executable, "-P", "-c", _PROBE, device]
    probe = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    cause = probe.stdout.strip().partition("\n")[0] or "a small kernel crashed"
    # A GPU that admits one process at a time is busy with another of our own.
    return cause if probe.returncode and "busy" not in cause else None


def run_eagerly() -> None:
    """Capture no more graphs in this process."""
    global _capturing
    _capturing = False


@contextmanager
def matmul_precision(tf32: bool) -> Iterator[None]:
    """Allow TF32 only if asked, as its 10-bit mantissa is too short for most residuals.

    cuDNN is off: it would use TF32 regardless, and its recurrent layers have no second derivative.
    """
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    before = matmul.fp32_precision, cudnn.enabled
    matmul.fp32_precision, cudnn.enabled = "tf32" if tf32 else "ieee", False
    try:
        yield
    finally:
        matmul.fp32_precision, cudnn.enabled = before


@contextmanager
def random_stream(device: torch.device, key: tuple[int, ...]) -> Iterator[None]:
    """Seed torch's generators from `key` alone, and restore their states afterwards.

    The CPU's is always among them, since a module may draw its noise there and move it.
    """
    generators = [torch.default_generator]
    if device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        generators.append(torch.cuda.default_generators[index])
    before = [generator.get_state() for generator in generators]
    for generator in generators:
        generator.manual_seed(int(np.random.SeedSequence(key).generate_state(1, np.uint64)[0]))
    try:
        yield
    finally:
        for generator, state in zip(generators, before, strict=True):
            generator.set_state(state)


def record_graph(step: Callable[[], None], device: torch.device) -> Callable[[], None] | None:
    """Return `step` captured as a CUDA graph, or None if steps run eagerly, as on a CPU.

    `step` is called a few times first. It must use the same buffers on every call, and never wait
    for the device. A failed capture can spoil torch's allocator, so it raises
    `CaptureFailed`, after which this process should not use the GPU.
    """
    if device.type != "cuda" or not _capturing:
        return None
    # Finished runs hold their graphs in cycles. Freeing one in mid-capture would ruin the capture.
    gc.collect()
    with torch.cuda.device(device):
        main, side = torch.cuda.current_stream(), torch.cuda.Stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            for _ in range(_WARM_UP):
                step()
        main.wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        try:
            # Torch's default capture stream stays on the first GPU that used it, so name ours.
            # A failed capture leaves it current; the outer context puts `main` back.
            with torch.cuda.stream(main), torch.cuda.graph(graph, stream=side):
                step()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            raise CaptureFailed(cause) from error
    return graph.replay
