"""Turns LLVM modules into callable addresses, through object files kept in the user's cache.

Numba's own cache needs Numba imported, misses edits to callees and does not lock its index. Here a
file is named by all that decides its content, so a warm start only has to load it.
"""

import sys
from collections.abc import Callable
from functools import cache

import llvmlite
import llvmlite.binding as llvm

from pinnsweep.backends.cpu.target import Target
from pinnsweep.support.digest import code_digest, digest
from pinnsweep.support.files import cache_dir, cached_code

Build = Callable[[], tuple[str, str]]  # gives a module's text and the name of its entry point
_addresses: dict[tuple[Target, str], int] = {}
_compiled: list[str] = []


def link(target: Target, key: str, build: Build, notice: str) -> int:
    """Return the address of the function named by `key`, calling `build` if it is not cached."""
    if (target, key) not in _addresses:
        name = "pinnsweep_" + digest(full_key := f"{_version()}{target}{key}")

        def compile() -> bytes:
            if notice not in _compiled:
                print(f"Compiling {notice} (once; kept in {cache_dir('native')})", file=sys.stderr)
            _compiled.append(notice)
            return _compile(target, *build(), name)

        code = cached_code("native", full_key, compile)
        engine = _engine(target)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _addresses[target, key] = engine.get_function_address(name)
    return _addresses[target, key]


def compilations() -> int:
    """Return how many functions this process has had to compile."""
    return len(_compiled)


@cache
def _version() -> str:
    return f"{llvmlite.__version__} {llvm.get_process_triple()} {code_digest('backends/cpu')}"


@cache
def _engine(target: Target) -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())


def _compile(target: Target, text: str, entry: str, name: str) -> bytes:
    machine = target.machine()
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.get_function(entry).name = name
    # With all else private, what Numba adds for raising exceptions is seen to be unused.
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != name:
            symbol.linkage = "internal"
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    code: bytes = machine.emit_object(module)
    return code
