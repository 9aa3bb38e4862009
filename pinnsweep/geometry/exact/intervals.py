"""Interval arithmetic on tapes, and with it every zero of some formulas in a box."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np

from pinnsweep.formulas.tape import Tape, operation

MOST_BOXES = 20_000  # boxes at which the search stops dividing, as the zeros are then not isolated
_MONOTONE = {"exp", "erf", "erfc", "sinh", "tanh", "atan", "asinh", "sign"}
_RANGES = {"log": (0, np.inf), "acosh": (1, np.inf), "asin": (-1, 1), "acos": (-1, 1)}
_RANGES["atanh"] = (-1, 1)


class Interval:
    """Bounds on arrays of values. Both are NaN where the formula is nowhere defined."""

    def __init__(self, low: Any, high: Any = None) -> None:
        self.low, self.high = low, low if high is None else high

    def __add__(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def __mul__(self, other: Interval) -> Interval:
        ends = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return Interval(reduce(np.fmin, ends), reduce(np.fmax, ends))

    def holds(self, value: float, period: float = 0) -> Any:
        if period:
            value = value + period * np.ceil((self.low - value) / period)
        return (self.low <= value) & (value <= self.high)

    def through(self, function: Any, start: float = -np.inf, end: float = np.inf) -> Interval:
        """Apply a function that is monotone, and defined from `start` to `end`."""
        a, b = function(np.maximum(self.low, start)), function(np.minimum(self.high, end))
        return Interval(np.minimum(a, b), np.maximum(a, b))

    def reaching(self, where: Any, low: float, high: float) -> Interval:
        """Return the interval, widened to include `low` and `high` in the rows of `where`."""
        return Interval(
            np.where(where, np.minimum(self.low, low), self.low),
            np.where(where, np.maximum(self.high, high), self.high),
        )


def _call(side: float, name: str, *args: Any) -> Interval:
    """Return bounds on a function of intervals. `side` chooses the side of atan2's branch cut."""
    x, function, turn = args[0], operation(name), 2 * np.pi
    if name == "Pow":
        power = args[1]
        if isinstance(power, Interval):
            return _call(side, "exp", power * _call(side, "log", x))
        if power % 1:
            return x.through(lambda value: value**power, 0)
        ends = x.through(lambda value: value**power)
        if power > 0:
            return ends.reaching(x.holds(0), 0, 0)
        return ends.reaching(x.holds(0), -np.inf if power % 2 else np.inf, np.inf)
    if name in _MONOTONE or name in _RANGES:
        return x.through(function, *_RANGES.get(name, ()))
    if name in ("abs", "cosh"):
        return x.through(function).reaching(x.holds(0), function(0), function(0))
    if name in ("sin", "cos"):
        crest = np.pi / 2 * (name == "sin")
        ends = x.through(function).reaching(x.holds(crest, turn), 1, 1)
        return ends.reaching(x.holds(crest + np.pi, turn), -1, -1)
    if name == "tan":
        return x.through(function).reaching(x.holds(np.pi / 2, np.pi), -np.inf, np.inf)
    if name == "atan2":  # where it jumps, only one side is taken
        y, x = args
        jumps = y.holds(0) & (x.high < 0)
        ys = [np.where(jumps & (end * side <= 0), 0.0 * side, end) for end in (y.low, y.high)]
        angles = [function(a, b) for a in ys for b in (x.low, x.high)]
        ends = Interval(reduce(np.minimum, angles), reduce(np.maximum, angles))
        return ends.reaching(y.holds(0) & x.holds(0), -np.pi, np.pi)
    # Tables and Bessel functions are sampled, and their spread is doubled.
    options = [
        (a.low, (a.low + a.high) / 2, a.high) if isinstance(a, Interval) else (a,) for a in args
    ]
    values = [function(*each) for each in product(*options)]
    low, high = reduce(np.fmin, values), reduce(np.fmax, values)
    return Interval(low - (high - low) / 2, high + (high - low) / 2)


def is_sampled(tape: Tape) -> bool:
    """Return whether the tape has a function whose bounds are only estimated from samples."""
    return any(name in ("Table", "besselj", "besseli") for name, _ in tape.steps)


def may_vanish(tape: Tape, names: Sequence[str], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return, for each box, whether every formula of the tape may be zero in it."""
    values = {name: Interval(low[:, i], high[:, i]) for i, name in enumerate(names)}
    result = np.zeros(len(low), bool)
    for side in (1, -1) if any(name == "atan2" for name, _ in tape.steps) else (1,):
        with np.errstate(all="ignore"):
            found = tape.run(values, lambda v: Interval(np.float64(v)), partial(_call, side))
        result |= reduce(np.logical_and, [each.holds(0) for each in found])
    return result


def narrow_down(
    tape: Tape, names: Sequence[str], low: np.ndarray, high: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and the one size of small boxes that hold every common zero.

    The given boxes start at the rows of `low`, and have one size. Each is divided until its sides
    are under `least`.
    """
    size = high[0] - low[0]
    free = np.count_nonzero(size)
    parts = np.where(size > 0, (256, 32, 12)[free - 1], 1)
    while len(low) and len(low) <= MOST_BOXES and (size > least).any():
        size = size / parts
        offsets = np.indices(tuple(parts)).reshape(len(parts), -1).T * size
        low = (low[:, None] + offsets).reshape(-1, len(size))
        low = low[may_vanish(tape, names, low - size / 64, low + size * (65 / 64))]
        parts = np.where(size > least, (32, 6, 3)[free - 1], 1)
    return low + size / 2, size


def clusters(centres: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the low and high corners of each group of neighbouring boxes."""
    groups = np.zeros(len(centres), int)
    if not len(centres):
        return centres, centres
    for axis in [*range(centres.shape[1])] * 2:
        order = np.lexsort((centres[:, axis], groups))
        apart = (np.diff(centres[order, axis]) > 8 * size[axis]) | (np.diff(groups[order]) != 0)
        groups[order] = np.r_[0, np.cumsum(apart)]
    firsts = np.flatnonzero(np.r_[True, apart])
    low, high = (end.reduceat(centres[order], firsts) for end in (np.minimum, np.maximum))
    return low - size, high + size
