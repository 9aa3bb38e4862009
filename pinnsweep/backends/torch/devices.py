"""Device queries, precision, random state and CUDA graphs for the `torch` engine."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from pinnsweep.support.errors import CaptureFailed

_WARM_UP = 3  # calls before capture, in which libraries set themselves up

_capturing = True


def memory(device: torch.device) -> int:
    """Return a GPU's bytes. What is free would make a stack's size depend on other programs."""
    return int(torch.cuda.get_device_properties(device).total_memory)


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
