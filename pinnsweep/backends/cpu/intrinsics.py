"""What the Numba code needs beyond Python: raw addresses, calls through them, and the tiles."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pinnsweep.backends.cpu import tiles
from pinnsweep.backends.cpu.emitter import INT
from pinnsweep.backends.cpu.target import Target

# No reference counts and no exceptions, so that the object code needs nothing of Numba's to run.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled = numba.njit(**_OPTIONS, **_INNER)


def entry_point(function: Any) -> tuple[str, str]:
    """Compile a function of integers. Return the LLVM module and the function's name in it."""
    signature = types.int64(*[types.int64] * function.__code__.co_argcount)
    result = numba.cfunc(signature, **_OPTIONS)(function)
    return result.inspect_llvm(), result.native_name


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


def tiled(target: Target, tile: tiles.Tile, shapes: Sequence[tuple[int, int]]) -> Any:
    """Return an intrinsic that calls a tile, given the tuple (height, width, *arguments)."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [builder.extract_value(args[0], i) for i in range(len(signature.args[0]))]
        tiles.call_by_shape(builder, target, tile, shapes, values)

    return intrinsic(lambda typing, args: (types.void(args), generate))
