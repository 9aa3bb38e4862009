"""The places where an integrator must stop, or it might step over a jump or a short pulse.

However short a pulse is, some inner part of its formula, such as t - 5, changes sign in it. So the
parts are searched from the inside out, each with close samples around what the earlier ones showed.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy
from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import partial, parts, symbols_in
from pinnsweep.formulas.tape import evaluate
from pinnsweep.support.errors import InputError

SAMPLES = 2**15
MOST = 5000  # sign changes of one part
_CLOSE = np.outer([-1, 1], 4.0 ** -np.arange(7, 25)).ravel()  # offsets, as shares of the span


def stopping_times(
    formulas: Sequence[Expr], time: str, span: tuple[float, float], longest_step: float
) -> tuple[np.ndarray, float]:
    """Return the times to stop at, and the largest share of a pulse that is lost to rounding.

    They are the forcing's jumps, and those zeros, extrema and inflections that lie close together.
    """
    symbol, (low, high) = Symbol(time), span
    forcing = dict.fromkeys(p for one in formulas for p in parts(one) if symbols_in(p) == (symbol,))
    samples = np.unique([*np.linspace(low, high, SAMPLES), *_around(np.array(span), span)])
    jumps, features, errors = [np.empty(0)], [np.empty(0)], [np.empty(0)]
    for part in forcing:
        if part.func in (f.lt, f.le, f.sign):
            found = _changes(part, time, samples, is_switch=True)
            jumps.append(found)
            errors.append(_jump_errors(part, symbol, found))
        elif part.func in f.TESTS or part.is_Symbol:
            found = np.zeros(int(part.is_Symbol and low < 0 < high))
        elif isinstance(part, f.Tabulated):
            rows = part.interpolant.points[:, 0]
            joints = (rows[1:] + rows[:-1]) / 2 if part.interpolant.method == "nearest" else rows
            found = joints[(low < joints) & (joints < high)]
            features.append(found)
        else:
            slope = _slope(part, symbol)
            shapes = (part, slope, _slope(slope, symbol))
            found = _distinct(np.concatenate([_changes(one, time, samples) for one in shapes]))
            near = np.diff([low, *found, high]) < 2 * longest_step
            features.append(found[near[:-1] | near[1:]])
        samples = np.union1d(samples, _around(found, span))
    every, edges = np.concatenate(jumps), _distinct(np.concatenate(jumps))
    gaps = np.diff(edges, prepend=-np.inf, append=np.inf)
    nearest = np.minimum(gaps[:-1], gaps[1:])[edges.searchsorted(every, "right") - 1]
    outermost = forcing.keys() - {inner for part in forcing for inner in part.args}
    shares = [
        *np.concatenate(errors) / nearest,
        *(_rounding_loss(p, time, samples) for p in outermost),
    ]
    return np.union1d(edges, _distinct(np.concatenate(features))), float(np.max([0, *shares]))


def _rounding_loss(forcing: Expr, time: str, samples: np.ndarray) -> float:
    """Return the relative error in a forcing's integral that rounding of the times may cause."""
    values = evaluate(forcing, {time: samples}).astype(float)
    if not 0 < (area := np.trapezoid(abs(values), samples)) < np.inf:
        return 0.0  # a pole: either another factor cancels it, or the integrators stall
    return float(abs(np.diff(values)) @ np.spacing(abs(samples[1:])) / area)


def _jump_errors(switch: Expr, time: Symbol, jumps: np.ndarray) -> np.ndarray:
    """Return how far rounding, of the time and of the compared values, may have moved each jump."""
    left, right = (*switch.args, f.ZERO)[:2]
    size, slope = (
        abs(evaluate(one, {time.name: jumps})) for one in (left, _slope(left - right, time))
    )
    return np.spacing(abs(jumps)) + np.nan_to_num(np.spacing(size) / slope, posinf=0)


def thresholds(formulas: Sequence[Expr], states: Sequence[Symbol], time: str) -> list[Expr]:
    """Return the formulas of the state that change sign where a jump or a pulse may lie."""

    def inner(part: Expr) -> Iterator[Expr]:
        if part.func in (f.lt, f.le):
            yield from parts(sympy.Add(part.args[0], -part.args[1]))
        elif part.is_Function and part.func not in (f.sin, f.cos, f.where, *f.TESTS):
            yield from parts(part.args[-1])
        elif part.is_Pow and part.args[1].is_negative:
            yield from parts(part.args[0])

    found = (one for formula in formulas for part in parts(formula) for one in inner(part))
    return [
        one
        for one in dict.fromkeys(found)
        if (one.is_Add or one.is_Symbol or one.func in (f.sin, f.cos))
        and (symbols := set(symbols_in(one)) - {Symbol(time)})
        and symbols <= set(states)
    ]


def _slope(formula: Expr, time: Symbol) -> Expr:
    try:
        return partial(formula, time)
    except InputError:  # a table with no such derivative; its rows are stopping times anyway
        return f.ZERO


def _around(times: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    return np.append(times, times[:, None] + _CLOSE * (span[1] - span[0])).clip(*span)


def _changes(formula: Expr, time: str, samples: np.ndarray, is_switch: bool = False) -> np.ndarray:
    """Return the times at which the formula changes sign, or a switch its value, by bisection."""

    def side(times: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.sign(evaluate(formula, {time: times}).astype(float)))

    sides = side(samples)
    if not is_switch:  # the tail of a pulse underflows to zero, which is no change of sign
        samples, sides = samples[sides != 0], sides[sides != 0]
    changed = np.flatnonzero(np.diff(sides))
    if len(changed) > MOST:
        raise InputError(f"its forcing turns or jumps more than {MOST:,} times")
    before, after = samples[changed], samples[changed + 1]
    for _ in range(64 if len(changed) else 0):
        middle = (before + after) / 2
        same = side(middle) == sides[changed]
        before, after = np.where(same, middle, before), np.where(same, after, middle)
    return after


def _distinct(times: np.ndarray) -> np.ndarray:
    """Return the times in order, without those that differ from the last only by rounding."""
    times = np.sort(times)
    return times[np.diff(times, prepend=-np.inf) > 64 * np.spacing(abs(times))]
