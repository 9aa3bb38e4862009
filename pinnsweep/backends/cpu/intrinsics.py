"""What the Numba code needs beyond Python: raw addresses, calls through them, and the tiles."""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pinnsweep.backends.cpu.emitter import INT

# No reference counts and no exceptions, so that the object code needs nothing of Numba's to run.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled = numba.njit(**_OPTIONS, **_INNER)


def entry_point(function: Any, *callees: ir.Module) -> tuple[str, str]:
    """Compile a function of integers. Return the LLVM module and the function's name in it."""
    signature = types.int64(*[types.int64] * function.__code__.co_argcount)
    result = numba.cfunc(signature, **_OPTIONS)(function)
    module = binding.parse_assembly(result.inspect_llvm())
    for other in callees:
        other.triple, other.data_layout = module.triple, module.data_layout
        module.link_in(binding.parse_assembly(str(other)))
    return str(module), result.native_name


def view(dtype: np.dtype | str) -> Any:
    """Return an intrinsic that casts an address to a record or an array of `dtype`."""
    kind = numba.from_dtype(np.dtype(dtype))
    result = kind if isinstance(kind, types.Record) else types.CPointer(kind)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return intrinsic(lambda typing, address: (result(types.int64), generate))


def _call(typing: Any, address: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Call the function of four integers at `address`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [INT] * 4)
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.void(*[types.int64] * 5), generate


call: Any = intrinsic(_call)


def _fortran(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the routine at `address`. Numbers are passed by reference, and pointers as they are.

    An integer has 32 bits. It serves for a character too, on a little-endian processor.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        passed = []
        for value in cgutils.unpack_tuple(builder, args[1]):
            if value.type == INT:
                value = builder.trunc(value, ir.IntType(32))
            is_pointer = isinstance(value.type, ir.PointerType)
            passed.append(value if is_pointer else cgutils.alloca_once_value(builder, value))
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), passed)

    return types.void(types.int64, arguments), generate


fortran: Any = intrinsic(_fortran)


def linked_later(name: str) -> Any:
    """Return an intrinsic that passes a tuple of integers to a function given to `entry_point`.

    Numba optimises and compiles a callee again within each of its callers, which takes seconds for
    large ones. So it sees only an empty function, whose weak linkage lets the real one replace it.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [builder.extract_value(args[0], i) for i in range(len(signature.args[0]))]
        empty = ir.Function(
            builder.module, ir.FunctionType(ir.VoidType(), [INT] * len(values)), name
        )
        empty.linkage = "weak"
        ir.IRBuilder(empty.append_basic_block()).ret_void()
        builder.call(empty, values)

    return intrinsic(lambda typing, args: (types.void(args), generate))
