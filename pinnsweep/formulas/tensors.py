"""Vectors and matrices as arrays of formulas. They are split into components once read."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from sympy import Add, Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.complex_numbers import (
    PARTS,
    from_parts,
    is_complex,
    modulus,
    rectangular,
    squared_modulus,
)
from pinnsweep.support.errors import InputError

# An array has the same length along each index: the number of directions of the frame.
Value: TypeAlias = Expr | np.ndarray
HIGHEST_RANK = 3  # which the Laplacian of a matrix passes through


def rank(value: Value) -> int:
    return value.ndim if isinstance(value, np.ndarray) else 0


def kind(value: Value) -> str:
    return ("a scalar", "a vector", "a matrix", "a tensor of rank 3")[rank(value)]


def build(shape: Sequence[int], entry: Callable[..., Expr]) -> Value:
    """Return the value that has `entry(i, j, ...)` at each index. No shape gives a scalar."""
    if len(shape) > HIGHEST_RANK:
        raise InputError(
            f"this has {len(shape)} indices, and the limit is {HIGHEST_RANK}. Take a component."
        )
    result = np.empty(shape, object)
    for index in np.ndindex(*shape):
        result[index] = entry(*index)
    return result[()] if not shape else result


def at(value: Value, *index: int) -> Expr:
    """Return a component. A scalar is the same at every index."""
    return value[index] if rank(value) else value


def shape(value: Value) -> tuple[int, ...]:
    return value.shape if rank(value) else ()


def entries(value: Value) -> list[Expr]:
    return list(value.flat) if rank(value) else [value]


def each(function: Callable[..., Expr], *values: Value) -> Value:
    """Apply a function component by component. A scalar goes with every component."""
    common = max(map(shape, values), key=len)
    return build(common, lambda *index: function(*(at(value, *index) for value in values)))


def each_real(function: Callable[[Expr], Expr], value: Value) -> Value:
    """Apply a linear function, such as an integral, to each real component that is not zero."""

    def apply(entry: Expr) -> Expr:
        return from_parts(*(part if part == 0 else function(part) for part in rectangular(entry)))

    return each(apply, value)


def real_if_possible(value: Value) -> Value:
    """Return a value whose imaginary part cancels, as that of p*conj(p) does, as a real one."""
    pairs = {entry: rectangular(entry) for entry in entries(value)}
    return value if any(b != 0 for _, b in pairs.values()) else each(lambda a: pairs[a][0], value)


def alike(first: Value, second: Value, verb: str) -> None:
    """Refuse two values of different rank, unless one is the scalar 0, which has any rank."""
    low, high = sorted((first, second), key=rank)
    if rank(low) != rank(high) and not (rank(low) == 0 and low == 0):
        fix = (
            "Multiply the scalar by identity()"
            if (rank(low), rank(high)) == (0, 2)
            else "Write a vector as [a, b]"
            if rank(low) == 0
            else "Contract one with dot() or div()"
        )
        raise InputError(
            f"this {verb} {kind(first)} and {kind(second)}. {fix}, or take a component with []."
        )


def product(first: Value, second: Value) -> Value:
    if rank(first) and rank(second):
        raise InputError(
            f"'*' cannot multiply {kind(first)} by {kind(second)}. Write dot(a, b), cross(a, b) or "
            "outer(a, b)."
        )
    return each(lambda a, b: a * b, first, second)


def dot(first: Value, second: Value) -> Value:
    """Contract the last index of the first with the first index of the second."""
    if not (rank(first) and rank(second)):
        if any(not rank(value) and value == 0 for value in (first, second)):
            return f.ZERO
        raise InputError("dot takes vectors and matrices. Multiply by a scalar with '*'.")
    split = rank(first) - 1
    return build(
        first.shape[:-1] + second.shape[1:],
        lambda *i: Add(
            *(at(first, *i[:split], k) * at(second, k, *i[split:]) for k in range(len(second)))
        ),
    )


def outer(first: Value, second: Value) -> Value:
    split = rank(first)
    return build(
        shape(first) + shape(second), lambda *i: at(first, *i[:split]) * at(second, *i[split:])
    )


def norm(value: Value) -> Expr:
    return (
        f.power(Add(*map(squared_modulus, entries(value))), f.HALF)
        if rank(value)
        else modulus(value)
    )


def transpose(matrix: Value) -> Value:
    return _matrix(matrix).T


def symmetric(matrix: Value) -> Value:
    return each(lambda a, b: f.HALF * (a + b), matrix, transpose(matrix))


def trace(matrix: Value) -> Expr:
    return Add(*_matrix(matrix).diagonal())


def _matrix(value: Value) -> np.ndarray:
    if rank(value) != 2:
        raise InputError(f"this takes a matrix, such as grad(U), and is given {kind(value)}.")
    return value


def components(
    value: Value, directions: Sequence[str], is_split: bool = False
) -> Iterator[tuple[str, Expr]]:
    """Yield the suffix and the formula of each real component, as in '', '.x' or '.xy.re'."""
    is_split = is_split or any(map(is_complex, entries(value)))
    for index in np.ndindex(*shape(value)):
        own = [directions[i] for i in index]
        suffix = "." * bool(own) + ("_" * any(len(name) > 1 for name in own)).join(own)
        if is_split:
            names = (f"{suffix}.{part}" for part in PARTS)
            yield from zip(names, rectangular(at(value, *index)), strict=True)
        else:
            yield suffix, at(value, *index)
