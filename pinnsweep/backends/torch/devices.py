"""What the `torch` engine needs to know and to set about a device."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

_WARM_UP = 3  # calls before capture, in which libraries set themselves up


def gpus() -> int:
    """The visible CUDA devices. Torch counts them through NVML, so the process may still fork."""
    return torch.cuda.device_count()


def cuda_fails() -> bool:
    """NVML also counts GPUs that torch cannot use, as when the driver is older than its CUDA.

    Asking starts the driver, which is slow and forbids a fork, so ask only before choosing a GPU.
    """
    return torch.backends.cuda.is_built() and not torch.cuda.is_available()


@contextmanager
def matmul_precision(tf32: bool) -> Iterator[None]:
    """TF32 keeps 10 bits of each factor, too few for most residuals, so it is only on if asked.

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
    """Draw from streams that depend on `key` alone, then put the former ones back.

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
    """On a GPU, `step` as a CUDA graph, which launches all its kernels in one call.

    `step` is called a few times first. It must use the same buffers on every call, and never wait
    for the device. Where capture fails, there is a notice and no graph.
    """
    if device.type != "cuda":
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
            print(f"CUDA graph capture failed, so steps run eagerly: {cause}", file=sys.stderr)
            return None
    return graph.replay
