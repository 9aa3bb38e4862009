"""The vector functions against mpmath, in units of the last place."""

import ctypes
import platform

import mpmath
import numpy as np
import pytest
from llvmlite import ir

from pinnsweep.backends.cpu import vecmath
from pinnsweep.backends.cpu.emitter import Emitter
from pinnsweep.backends.cpu.linker import link
from pinnsweep.backends.cpu.target import Target, host

EXACT = {
    "tanh": mpmath.tanh,
    "exp": mpmath.exp,
    "expm1": mpmath.expm1,
    "sin": mpmath.sin,
    "cos": mpmath.cos,
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "erf": mpmath.erf,
    "atan": mpmath.atan,
}
DTYPES = ["float32", "float64"]


def compute(name, x, dtype, target=None, code=None):
    target = target or host(dtype)

    def build():
        emit = Emitter(module := ir.Module(), "map", 2, target)
        start, count = emit.function.args
        with emit.loop(count) as i:
            place = emit.advance(emit.address(start), i, target.vector_bytes)
            emit.write(place, vecmath.apply(name, emit.load(place)).value)
        emit.builder.ret_void()
        return str(module), "map"

    if code is not None:
        code.append(build()[0])

    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)
    vectors = len(x) // target.lanes + 1
    values = target.zeros(vectors * target.lanes)
    values[: len(x)] = x
    signature(link(target, f"test {name}", build, "a test"))(values.ctypes.data, vectors)
    return values[: len(x)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", EXACT)
def test_error_is_a_few_units_in_the_last_place(name, dtype):
    rng = np.random.default_rng(0)
    sizes = np.concatenate([rng.uniform(0, 10, 1000), 10 ** rng.uniform(-12, 1.9, 500)])
    x = (sizes * rng.choice([-1, 1], len(sizes))).astype(dtype)
    with mpmath.workdps(30):
        exact = np.array([float(EXACT[name](mpmath.mpf(float(value)))) for value in x])
    unit = np.spacing(np.ones_like(x) if name == "erf" else np.abs(exact).astype(dtype))
    assert np.max(np.abs(compute(name, x, dtype) - exact) / unit) <= 6


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("tanh", -1, 1),
        ("exp", 0, np.inf),
        ("expm1", -1, np.inf),
        ("sigmoid", 0, 1),
        ("softplus", 0, 1e30),
        ("erf", -1, 1),
    ],
)
def test_limits_are_reached_and_nan_passes_through(name, low, high, dtype):
    found = compute(name, np.array([-1e30, 1e30, np.nan]), dtype)
    np.testing.assert_allclose(found, [low, high, np.nan], rtol=3 * np.finfo(dtype).eps)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors all have FMA")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["tanh", "exp", "sin"])
def test_a_processor_without_fma_is_as_accurate_and_calls_no_library(name, dtype):
    old, code = Target("x86-64", "-fma,-sse4.1,-avx", dtype, 16, 16), []
    x = np.random.default_rng(0).uniform(-80, 80, 2000).astype(dtype)
    found, expected = compute(name, x, dtype, old, code), compute(name, x, dtype)
    assert np.max(np.abs(found - expected) / np.spacing(np.abs(expected))) <= 6
    assert "llvm.fma" not in code[0] and "llvm.rint" not in code[0]
