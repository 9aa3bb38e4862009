"""Measure one core's peak rate of multiply-adds, which the engine's rate is compared with."""

import time
from functools import partial

import numpy as np
from llvmlite import ir

from pinnsweep.backends.cpu.emitter import Accumulator, Emitter
from pinnsweep.backends.cpu.linker import link
from pinnsweep.backends.cpu.runtime import Function
from pinnsweep.backends.cpu.target import Target, host


def peak_flops(dtype: str) -> float:
    """The most operations a second that one core does, timed on multiply-adds in registers."""
    target, rounds = host(dtype), 2_000_000
    spin = Function(link(target, "peak", partial(_spin, target), "a test of the processor's peak"))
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
    sums = [Accumulator(emit.load(place)) for place in places]
    with emit.loop(rounds):
        for total in sums:
            total.set(total.get() * 0.75 + 0.75)
    for place, total in zip(places, sums, strict=True):
        emit.write(place, total.get().value)
    emit.builder.ret_void()
    return str(module), "spin"
