"""The processor and precision that machine code is made for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import llvmlite.binding as llvm
import numpy as np

LINE = 64  # bytes in a cache line, and in the widest vector


@dataclass(frozen=True)
class Target:
    cpu: str
    features: str
    dtype: str
    vector_bytes: int
    registers: int

    @cached_property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @cached_property
    def lanes(self) -> int:
        return self.vector_bytes // self.itemsize

    @property
    def accumulators(self) -> int:
        """Return how many vector registers a tile may use for its sums."""
        return self.registers * 3 // 4

    def lacks(self, feature: str) -> bool:
        """Return whether this is an x86 processor without the feature. Others list no such."""
        return f"-{feature}" in self.features.split(",")

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        family = llvm.Target.from_triple(llvm.get_process_triple())
        return family.create_target_machine(self.cpu, self.features, opt=3, jit=True)

    def zeros(self, size: int) -> np.ndarray:
        """Return a flat array of zeros that is aligned to a cache line."""
        room = np.zeros(size + LINE // self.itemsize, self.dtype)
        start = -room.ctypes.data % LINE // self.itemsize
        return room[start : start + size]


@cache
def host(dtype: str) -> Target:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system; the name then implies them
        features = ""
    present = features.split(",")
    size = 64 if "+avx512f" in present else 32 if "+avx" in present else 16
    registers = 16 if llvm.get_process_triple().startswith("x86") and size < 64 else 32
    return Target(llvm.get_host_cpu_name(), features, dtype, size, registers)
