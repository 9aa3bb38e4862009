"""The places where an integrator must stop, or it might step over a jump or a short pulse.

However short a pulse is, some inner part of its formula, such as t - 5, changes sign in it. So the
parts are searched from the inside out, each with close samples around what the earlier ones showed.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import sympy
from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import partial, parts, symbols_in
from pinnsweep.formulas.tape import evaluate
from pinnsweep.support.errors import InputError

SAMPLES = 2**15
FEW_SAMPLES = 65  # are enough if every part is linear between its jumps
MOST = 5000  # sign changes of one part
_CLOSE = np.outer([-1, 1], 4.0 ** -np.arange(7, 25)).ravel()  # offsets, as shares of the span
_SIXTEENTHS = np.arange(16) / 16


def stopping_times(
    formulas: Sequence[Expr], time: str, span: tuple[float, float], longest_step: float
) -> tuple[np.ndarray, float]:
    """Return the times to stop at, and the largest share of a pulse that is lost to rounding.

    They are the forcing's jumps, and those zeros, extrema and inflections that lie close together.
    """
    forcing = dict.fromkeys(part for one in formulas for part in _forcing(one, Symbol(time)))
    if not forcing:
        return np.empty(0), 0.0
    edges, rows, turns, loss = _events(tuple(forcing), time, tuple(span))
    features = [rows]
    for found in turns:
        near = np.diff([span[0], *found, span[1]]) < 2 * longest_step
        features.append(found[near[:-1] | near[1:]])
    return np.union1d(edges, _distinct(np.concatenate(features))), loss


@lru_cache(4096)
def _forcing(formula: Expr, time: Symbol) -> tuple[Expr, ...]:
    """Return the parts of the formula that depend on the time alone, each after its own."""
    if time not in (symbols := symbols_in(formula)):
        return ()
    inner = dict.fromkeys(part for arg in formula.args for part in _forcing(arg, time))
    return (*inner, formula) if len(symbols) == 1 else tuple(inner)


@lru_cache(16)
def _events(
    forcing: tuple[Expr, ...], time: str, span: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], float]:
    """Return the jumps, the tables' rows, each smooth part's turns, and the loss to rounding."""
    symbol, (low, high) = Symbol(time), span
    even = np.linspace(low, high, FEW_SAMPLES if all(map(_is_linear, forcing)) else SAMPLES)
    samples = _merged(even, _around(np.array(span), span))
    jumps, rows, errors, turns = [np.empty(0)], [np.empty(0)], [np.empty(0)], []
    for part in forcing:
        if part.func in (f.lt, f.le, f.sign):
            found = _changes(part, time, samples, is_switch=True)
            jumps.append(found)
            errors.append(_jump_errors(part, symbol, found))
        elif part.func in f.TESTS or part.is_Symbol:
            found = np.zeros(int(part.is_Symbol and low < 0 < high))
        elif isinstance(part, f.Tabulated):
            knots = part.interpolant.points[:, 0]
            joints = (knots[1:] + knots[:-1]) / 2 if part.interpolant.method == "nearest" else knots
            found = joints[(low < joints) & (joints < high)]
            rows.append(found)
        else:
            slope = _slope(part, symbol)
            shapes = (part, slope, _slope(slope, symbol))
            found = _distinct(np.concatenate([_changes(one, time, samples) for one in shapes]))
            turns.append(found)
        samples = _merged(samples, _around(found, span))
    every, edges = np.concatenate(jumps), _distinct(np.concatenate(jumps))
    gaps = np.diff(edges, prepend=-np.inf, append=np.inf)
    nearest = np.minimum(gaps[:-1], gaps[1:])[edges.searchsorted(every, "right") - 1]
    outermost = set(forcing) - {inner for part in forcing for inner in part.args}
    steps = np.diff(samples), np.spacing(abs(samples[1:]))
    shares = [
        *np.concatenate(errors) / nearest,
        *(_rounding_loss(evaluate(part, {time: samples}), *steps) for part in outermost),
    ]
    return edges, np.concatenate(rows), turns, float(np.max([0, *shares]))


def _is_linear(part: Expr) -> bool:
    """Return whether the part is a test, or linear in its arguments."""
    if part.is_Mul:
        return sum(bool(symbols_in(factor)) for factor in part.args) == 1
    return bool(part.is_Symbol or part.is_Add or part.func in f.TESTS)


def _merged(samples: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Return the union in order. A stable sort is quick on samples that are in order already."""
    if not len(more):
        return samples
    both = np.sort(np.concatenate([samples, more]), kind="stable")
    return both[np.concatenate([[True], both[1:] != both[:-1]])]


def _rounding_loss(forcing: np.ndarray, steps: np.ndarray, rounding: np.ndarray) -> float:
    """Return the relative error in a forcing's integral that rounding of the times may cause."""
    values = forcing.astype(float)
    sizes = abs(values)
    if not 0 < (area := (sizes[1:] + sizes[:-1]) @ steps / 2) < np.inf:
        return 0.0  # a pole: either another factor cancels it, or the integrators stall
    return float(abs(np.diff(values)) @ rounding / area)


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
    """Return the times at which the formula changes sign, or a switch its value."""

    def side(times: np.ndarray) -> np.ndarray:
        values = evaluate(formula, {time: times})
        return np.subtract(values > 0, values < 0, dtype=np.int8)

    if not symbols_in(formula):
        return np.empty(0)
    sides = side(samples)
    if not is_switch:  # the tail of a pulse underflows to zero, which is no change of sign
        samples, sides = samples[sides != 0], sides[sides != 0]
    changed = np.flatnonzero(sides[1:] != sides[:-1])
    if len(changed) > MOST:
        raise InputError(f"its forcing turns or jumps more than {MOST:,} times")
    before, after, first = samples[changed], samples[changed + 1], sides[changed, None]
    rows, times = np.arange(len(changed)), np.empty((len(changed), 17))
    for _ in range(16 if len(changed) else 0):  # each step narrows the brackets by four bits
        times[:, :-1] = before[:, None] + (after - before)[:, None] * _SIXTEENTHS
        times[:, -1] = after
        differs = side(times[:, 1:]) != first
        differs[:, -1] = True
        last = differs.argmax(axis=1)
        before, after = times[rows, last], times[rows, last + 1]
    return after


def _distinct(times: np.ndarray) -> np.ndarray:
    """Return the times in order, without those that differ from the last only by rounding."""
    times = np.sort(times)
    return times[np.diff(times, prepend=-np.inf) > 64 * np.spacing(abs(times))]
