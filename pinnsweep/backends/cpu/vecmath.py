"""Elementary functions on whole vectors, without branches. A NaN always passes through.

Those that activations need are accurate to a few units in the last place (`erf`: of 1). The rest
are rare, and go to the C library one lane at a time.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numpy.polynomial import chebyshev

from pinnsweep.backends.cpu.emitter import AS_WRITTEN, Vector


class _Precision(NamedTuple):
    exp_terms: int
    sin_terms: int
    log_terms: int
    erf_degree: int
    exp_limit: float  # past it, exp is zero or infinite


_PRECISIONS = {"float32": _Precision(7, 7, 8, 9, 105), "float64": _Precision(13, 11, 17, 20, 750)}
# What float64 leaves over of ln 2 and pi.
_LN2_REST, _PI_REST = 2.3190468138462996e-17, 1.2246467991473532e-16
# tanh(x) = x P(x^2) / Q(x^2) on [-9, 9]: a minimax fit whose relative error is 2.1e-8.
_TANH_P = (1, 1.3383980095e-1, 3.4989959095e-3, 2.0661260351e-5, 1.3419818146e-8)
_TANH_Q = (1, 4.6717301011e-1, 2.5890205055e-2, 3.2910381560e-4, 7.8047281704e-7)


def apply(name: str, x: Vector, *others: Vector) -> Vector:
    """Apply `where`, a condition, or any function in `DERIVATIVES` other than Bessel's."""
    emit = x.emit
    if name in _FUNCTIONS:
        with emit.allowing(AS_WRITTEN):
            return _FUNCTIONS[name](x, *others)
    symbol = name.removeprefix("libm_") + "f" * (emit.target.dtype == "float32")
    lanes = zip(*map(emit.unpack, (x, *others)), strict=True)
    return Vector(emit, emit.pack([emit.call(symbol, emit.real, args) for args in lanes]))


def _precision(x: Vector) -> _Precision:
    return _PRECISIONS[x.emit.target.dtype]


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    result = x.emit.vector(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _clamp(x: Vector, limit: float) -> Vector:
    x = x.compare(">", limit).choose(limit, x)
    return x.compare("<", -limit).choose(-limit, x)


def _rounded(x: Vector) -> Vector:
    """Return the nearest whole number. Without SSE4.1, `rint` is a library call for each lane."""
    if not x.emit.target.lacks("sse4.1"):
        return x.intrinsic("rint")
    large = x.emit.vector(2.0 ** np.finfo(x.emit.target.dtype).nmant).intrinsic("copysign", x)
    return (x + large) - large


def _remainder(x: Vector, count: Vector, unit: float, rest: float) -> Vector:
    """Return x - count * (unit + rest), avoiding the cancellation of a rounded product.

    Without FMA, `fma` is a library call for each lane. The unit is then taken off in parts that are
    short enough for exact products (Cody and Waite 1980).
    """
    target = x.emit.target
    if not target.lacks("fma"):
        head = float(np.dtype(target.dtype).type(unit))
        return count.intrinsic("fma", head - unit - rest, count.intrinsic("fma", -head, x))
    bits = np.finfo(target.dtype).nmant // 2 - 2
    for scale in (2.0**bits, 4.0**bits, 8.0**bits):
        part = round(unit * scale) / scale
        x, unit = x - count * part, unit - part
    return x - count * (unit + rest)


def _power_of_two(k: Vector) -> Vector:
    """Return 2^k. Adding a large number puts k in the low bits, which shift into the exponent."""
    builder, info = k.emit.builder, np.finfo(k.emit.target.dtype)
    lanes = k.emit.target.lanes
    integers = ir.VectorType(ir.IntType(info.bits), lanes)
    bits = builder.bitcast((k + (2.0**info.nmant + info.maxexp - 1)).value, integers)
    shifted = builder.shl(bits, integers([info.nmant] * lanes))
    return Vector(k.emit, builder.bitcast(shifted, k.emit.vector_type))


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """Return k and p such that exp(x) = 2^k (1 + p)."""
    k = _rounded(x * (1 / math.log(2)))
    r = _remainder(x, k, math.log(2), _LN2_REST)
    series = [1 / math.factorial(n) for n in range(2, _precision(x).exp_terms + 1)]
    return k, r + r * r * _polynomial(r, series)


def _exp(x: Vector) -> Vector:
    k, p = _exp_parts(_clamp(x, _precision(x).exp_limit))
    half = _rounded(k * 0.5)  # two factors reach infinity and the subnormals
    return (p + 1) * _power_of_two(half) * _power_of_two(k - half)


def _moderate_expm1(x: Vector) -> Vector:
    k, p = _exp_parts(_clamp(x, 40))
    scale = _power_of_two(k)
    return scale * p + (scale - 1)


def _tanh(x: Vector) -> Vector:
    if x.emit.target.dtype == "float64":
        e = _moderate_expm1(x + x)
        return e / (e + 2)
    x = _clamp(x, 9)
    square = x * x
    p, q = ([c / _TANH_Q[-1] for c in side] for side in (_TANH_P, _TANH_Q))  # saves a product
    return x * _polynomial(square, p) / _polynomial(square, q)


def _sine(x: Vector, half_turns: float) -> Vector:
    """Return sin(x + half_turns * pi), by the Taylor series about the nearest zero."""
    k = _rounded(x * (1 / math.pi) + half_turns)
    r = _remainder(x, k - half_turns, math.pi, _PI_REST)
    odd = (k - 2 * _rounded(k * 0.5)).intrinsic("fabs")
    r = _clamp(r, 2) * (1 - 2 * odd)  # only an x too large to have a phase is clamped
    series = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, _precision(x).sin_terms)]
    square = r * r
    return r + r * square * _polynomial(square, series)


def _softplus(x: Vector) -> Vector:
    """Return max(x, 0) + log(1 + e), where e = exp(-|x|), using 2 atanh(e / (2 + e))."""
    e = _exp(-x.intrinsic("fabs"))
    s = e / (e + 2)
    series = [2 / (2 * n + 1) for n in range(_precision(x).log_terms)]
    return x.compare("<", 0).choose(0, x) + s * _polynomial(s * s, series)


def _erf(x: Vector) -> Vector:
    """Return 1 - exp(-x^2) g, with g a polynomial in (2 - 5 |x| / 3) / (2 + |x|) for |x| <= 6."""
    nodes, degree = chebyshev.chebpts2(200), _precision(x).erf_degree
    goal = np.array([math.erfc(s) * math.exp(s * s) for s in 2 * (1 - nodes) / (nodes + 5 / 3)])
    fit = chebyshev.chebfit(nodes, goal, degree)
    fit += chebyshev.chebfit(nodes, goal - chebyshev.chebval(nodes, fit), degree)  # its rounding
    size = _clamp(x, 6).intrinsic("fabs")
    t = (2 - size * (5 / 3)) / (size + 2)
    g = _polynomial(t, chebyshev.cheb2poly(fit).tolist())
    return (1 - _exp(-size * size) * g).intrinsic("copysign", x)


def _logic(name: str) -> Callable[..., Vector]:
    def combine(*sides: Vector) -> Vector:
        emit = sides[0].emit
        return Vector(emit, getattr(emit.builder, name)(*(side.value for side in sides)))

    return combine


_FUNCTIONS: dict[str, Callable[..., Vector]] = {
    "reciprocal": lambda x: 1 / x,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "abs": lambda x: x.intrinsic("fabs"),
    "sign": lambda x: x.compare(">", 0).choose(1, x.compare("<", 0).choose(-1, x)),
    "exp": _exp,
    "expm1": lambda x: x.compare(">", 40).choose(_exp(x), _moderate_expm1(x)),
    "tanh": _tanh,
    "sigmoid": lambda x: 1 / (_exp(-x) + 1),
    "softplus": _softplus,
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 0.5),
    "erf": _erf,
    "lt": lambda a, b: a.compare("<", b),
    "le": lambda a, b: a.compare("<=", b),
    "logical_and": _logic("and_"),
    "logical_or": _logic("or_"),
    "logical_not": _logic("not_"),
    "where": Vector.choose,
}
