"""The compiled entry points. Numba is imported only when the cache lacks them."""

import ctypes
import time
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from pinnsweep.backends.cpu.emitter import Emitter, Sum
from pinnsweep.backends.cpu.linker import link
from pinnsweep.backends.cpu.target import Target, host

# ctypes releases the interpreter's lock for the length of such a call.
_Function = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 4)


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
    return Runtime(_Function(core), core, _Function(adam))


def _build(module: str, target: Target) -> tuple[str, str]:
    built: tuple[str, str] = import_module(f"{__package__}.{module}").build(target)
    return built


def peak_flops(dtype: str) -> float:
    """The most operations a second that one core does, timed on multiply-adds in registers."""
    target, rounds = host(dtype), 2_000_000
    spin = _Function(link(target, "peak", partial(_spin, target), "a test of the processor's peak"))
    memory = target.zeros(target.accumulators * target.lanes)
    seconds = np.inf
    for _ in range(30):
        start = time.perf_counter()
        spin(memory.ctypes.data, rounds, 0, 0)
        seconds = min(seconds, time.perf_counter() - start)
    return 2 * memory.size * rounds / seconds


def _spin(target: Target) -> tuple[str, str]:
    module = ir.Module()
    emit = Emitter(module, "spin", 4, target)
    memory, rounds = emit.address(emit.function.args[0]), emit.function.args[1]
    places = [emit.advance(memory, i, target.vector_bytes) for i in range(target.accumulators)]
    sums = [Sum(emit.load(place)) for place in places]
    with emit.loop(rounds):
        for total in sums:
            total.set(total.get() * 0.75 + 0.75)
    for place, total in zip(places, sums, strict=True):
        emit.write(place, total.get().value)
    emit.builder.ret_void()
    return str(module), "spin"
