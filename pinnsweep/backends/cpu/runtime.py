"""The compiled entry points. Numba is imported only when the cache lacks them."""

import ctypes
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

from pinnsweep.backends.cpu.linker import link
from pinnsweep.backends.cpu.target import Target, host

# ctypes releases the GIL during a call of this type.
Function = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 4)


class Runtime(NamedTuple):
    run_shards: Any
    run_shards_address: int
    take_steps: Any


def prepare(dtype: str) -> None:
    """Load the interpreter, or compile it, so that processes forked later need not."""
    runtime(host(dtype))


@cache
def runtime(target: Target) -> Runtime:
    notice = f"the {target.dtype} engine for this processor"
    core, adam = (link(target, m, partial(_build, m, target), notice) for m in ("core", "adam"))
    return Runtime(Function(core), core, Function(adam))


def _build(module: str, target: Target) -> tuple[str, str]:
    built: tuple[str, str] = import_module(f"{__package__}.{module}").build(target)
    return built
