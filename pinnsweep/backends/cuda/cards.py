"""Finds out what this machine's GPUs can do, and why one cannot be used."""

import re
from collections.abc import Collection
from contextlib import suppress

import torch

from pinnsweep.backends.cuda import driver
from pinnsweep.backends.traits import Card

_EXCLUSIVE_PROCESS = 3  # of CUcomputemode in cuda.h
_OLDER_BUILD = (
    "Install torch's build for CUDA 12.6, which suits older drivers and cards: "
    "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/cu126"
)


def probe(numbers: Collection[int] | None = None) -> tuple[Card, ...]:
    """Return a card for each visible GPU. If `numbers` is given, only those are tested.

    Testing a GPU leaves a context on it, which holds some of its memory until the process ends.
    """
    visible = range(torch.cuda.device_count())  # torch asks NVML, which any driver answers
    return tuple(_tried(n) if numbers is None or n in numbers else Card(n) for n in visible)


def _tried(number: int) -> Card:
    if not torch.cuda.is_available():
        cause = f"its driver is too old for torch's CUDA {torch.version.cuda}, or does not answer"
        return Card(number, failure=f"{cause}. {_OLDER_BUILD}")
    try:
        _compute(number)
    except RuntimeError as error:
        return Card(number, failure=_explained(str(error).strip().partition("\n")[0]))
    found = torch.cuda.get_device_properties(number)
    card = Card(number, found.name, "", False, found.total_memory, 0, found.multi_processor_count)
    with suppress(OSError, RuntimeError):  # torch also serves GPUs that are not NVIDIA's
        lanes = 64 if found.major == 7 or (found.major, found.minor) in ((6, 0), (8, 0)) else 128
        peak = 2e3 * card.processors * lanes * driver.attribute(number, driver.KILOHERTZ)
        card = card._replace(
            float32=peak,
            float64=peak / driver.attribute(number, driver.SINGLE_TO_DOUBLE),
            exclusive=driver.attribute(number, driver.COMPUTE_MODE) == _EXCLUSIVE_PROCESS,
        )
        driver.compile_anew("__global__ void nothing() {}", driver.architecture_of(number))
        card = card._replace(shared_bytes=driver.attribute(number, driver.SHARED_BYTES))
    return card


def _compute(number: int) -> None:
    """Take a product of inner size 1, as every run does. Torch may have a special kernel for it."""
    column = torch.ones(2, 2, 1, device=f"cuda:{number}")
    torch.bmm(column, column.mT).sum().item()


def _explained(error: str) -> str:
    if re.search("out of memory|ALLOC_FAILED|busy or unavailable", error):
        return f"other programs have taken it or its memory ({error})"
    if re.search("no kernel image|ARCH_MISMATCH|driver", error):
        return f"this build of torch does not suit it ({error}). {_OLDER_BUILD}"
    return f"a small product fails on it ({error})"
