"""Finds where a formula switches between smooth pieces, and the edges along which it does."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import product
from math import prod

import numpy as np
from sympy import Expr, Symbol, factor_list, nsimplify, sympify

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import is_stepped, normal, partial, parts, replace, symbols_in
from pinnsweep.formulas.tape import Tape
from pinnsweep.geometry.exact.bodies import body_edges
from pinnsweep.geometry.exact.implicit import Implicit
from pinnsweep.geometry.exact.levels import Edge, Outline, Quadric
from pinnsweep.geometry.frame import Frame
from pinnsweep.support.errors import InputError

BRANCHES = 4096  # smooth pieces of one side of a comparison, at most


def switches(formula: Expr, coordinates: Sequence[str]) -> list[Expr]:
    """Return the tests of the coordinates alone at whose edges the formula jumps or has a kink."""
    known, found, seen = set(map(Symbol, coordinates)), {}, set()

    def visit(node: Expr) -> None:
        if node in seen:
            return
        seen.add(node)
        tests = [node] if node.func in f.TESTS else _own_switches(node)
        kept = [test for test in tests if test.args and known.issuperset(symbols_in(test))]
        found.update(dict.fromkeys(kept))
        for arg in () if kept and node.func in f.TESTS else node.args:
            visit(arg)

    visit(formula)
    return list(found)


def _own_switches(node: Expr) -> list[Expr]:
    if node.func in (f.absolute, f.sign, f.atan2):
        return [f.lt(node.args[0], f.ZERO)]
    if not (isinstance(node, f.Tabulated) and node.interpolant.method == "nearest"):
        return []
    if not (grid := node.interpolant.grid):
        # Any two of its values differ in one of these binary digits.
        cases = np.unique(node.interpolant.values)
        if len(cases) == 1:
            return []
        gap = np.diff(cases).min()
        digits = range(min(int(np.log2(np.ptp(cases) / gap)) + 2, 40))
        turns = (node - f.number(cases[0] - 0.382 * gap)) * f.number(np.pi / gap)
        return [f.lt(f.sin(turns * f.number(0.5**digit)), f.ZERO) for digit in digits]
    values, tests = node.interpolant.values.reshape([len(ticks) for ticks in grid]), []
    for axis, (arg, ticks) in enumerate(zip(node.args, grid, strict=True)):
        steps = np.diff(np.moveaxis(values, axis, 0), axis=0).reshape(len(ticks) - 1, -1)
        middles = (ticks[1:] + ticks[:-1])[steps.any(axis=1)] / 2
        tests += [f.lt(arg - f.number(middle), f.ZERO) for middle in middles]
    return tests


@lru_cache(64)
def _cell_walls(table: f.Tabulated, frame: Frame) -> Edge:
    """Return the walls between the cells of a scattered table that have different values."""
    from scipy.spatial import Voronoi

    if len(table.args) != 2:
        raise InputError(
            f"the nearest of the scattered points of '{table.label}' shapes a region or a place "
            "in three coordinates, where it cannot be integrated over. Give the table on a grid."
        )
    points, values = table.interpolant.points, table.interpolant.values
    far = list(product((-100, 101), repeat=2))  # these close every cell
    cells = Voronoi(np.vstack([table.interpolant.unit(points), far]))
    own = np.flatnonzero(cells.ridge_points.max(axis=1) < len(points))
    own = own[np.ptp(values[cells.ridge_points[own]], axis=1) > 0]
    ends = cells.vertices[np.array(cells.ridge_vertices)[own]] * np.ptp(points, axis=0)
    starts, stops = (ends + points.min(axis=0)).swapaxes(0, 1)
    return Outline.straight(frame, [frame.names.index(x.name) for x in table.args], starts, stops)


def on_surfaces(test: Expr, edges: Sequence[Edge], frame: Frame) -> list[Expr]:
    """Return copies of a test that reads the normal, one for each side of each face and edge."""
    normals, x = list(map(normal, frame.names)), list(map(Symbol, frame.names))
    if set(normals).isdisjoint(symbols_in(test)):
        return [test]
    gradients = [[f.number(i == axis) for i in range(len(x))] for axis in frame.walls]
    for level in {level: 0 for edge in edges for level in edge.levels(frame.low, frame.high)}:
        if isinstance(level, Implicit):
            gradients.append(level.slopes)
        elif isinstance(level, Quadric):
            gradients.append(list(level.slope + level.curvature @ (np.array(x) - level.anchor)))
    found = []
    for gradient, sign in product(gradients, (1, -1)):
        own = [sympify(slope) if i in frame.space else f.ZERO for i, slope in enumerate(gradient)]
        if (size := f.power(sum(slope**2 for slope in own), f.HALF)) != 0:
            found.append(
                replace(test, {n: sign * g / size for n, g in zip(normals, own, strict=True)})
            )
    return found


def edges_of(test: Expr, frame: Frame) -> list[Edge]:
    """Return smooth functions such that the test changes only where one of them is zero."""
    edges: list[Edge] = [_level(formula, frame) for formula in smooth_levels(test)]
    for node in parts(test):
        if f.is_indicator(node):
            axes = tuple(frame.names.index(x.name) for x in node.args)
            edges += body_edges(node.interpolant, frame, axes)
        elif is_stepped(node) and not node.interpolant.grid:
            edges.append(_cell_walls(node, frame))
    return edges


def smooth_levels(test: Expr) -> list[Expr]:
    """Return the level functions of a test's edges, except those of bodies."""
    found: dict[Expr, None] = {}
    for node in parts(test):
        for each in [node] if node.func in (f.lt, f.le) else _own_switches(node):
            for branch in _branches(each.args[0] - each.args[1]) if each.args else ():
                found.update(dict.fromkeys(_factors(branch)))
    return list(found)


@cache
def _branches(node: Expr) -> tuple[Expr, ...]:
    """Return smooth formulas, of which one equals this one at any point."""
    if not node.args:
        return (node,)
    if node.func is f.where:
        return tuple(dict.fromkeys(_branches(node.args[1]) + _branches(node.args[2])))
    if node.func is f.absolute:
        return tuple(sign * each for each in _branches(node.args[0]) for sign in (1, -1))
    if node.func in (f.sign, *f.TESTS) or is_stepped(node):
        return (f.ONE, -f.ONE if node.func is f.sign else f.ZERO)
    options = [_branches(arg) for arg in node.args]
    if prod(map(len, options)) > BRANCHES:
        raise InputError(
            f"one comparison has over {BRANCHES} cases from its abs, min, max and where. Write "
            "several comparisons, joined by 'and' and 'or'."
        )
    return tuple(dict.fromkeys(node.func(*args) for args in product(*options)))


def _factors(formula: Expr) -> Iterator[Expr]:
    """Yield simpler formulas with the same zeros and poles: sqrt(q) - 2 has those of q - 4."""
    constant, rest = formula.as_coeff_Add()
    factor, core = rest.as_coeff_Mul()
    if not symbols_in(formula):
        return
    if formula.is_Mul:
        for arg in formula.args:
            yield from _factors(arg)
    elif core.is_Pow and core.exp.is_Number:
        base, power, value = core.base, float(core.exp), -float(constant) / float(factor)
        root = abs(value) ** (1 / power) if value else 0.0
        signs = [1] * (value > 0) + [-1] * (power % 2 == (0 if value > 0 else 1))
        at_zero = bool(power < 0 or power % 1 or not value)
        for shift in [sign * root for sign in signs] + [0.0] * at_zero:
            yield from _factors(base - f.number(shift))
    elif core.func is f.atan2:
        angle, (y, x) = -float(constant) / float(factor), core.args
        sine, cosine = (round(value, 15) for value in (np.sin(angle), np.cos(angle)))
        yield from _factors(f.number(cosine) * y - f.number(sine) * x)
    elif len(lines := _linear_factors(formula)) > 1:
        for line in lines:
            yield from _factors(line)
    else:
        yield -formula if formula.could_extract_minus_sign() else formula
        for node in parts(formula):  # it may also change sign at a pole, or cease to be defined
            if node.is_Pow and node.exp.is_Number and (node.exp < 0 or float(node.exp) % 1):
                yield from _factors(node.base)
                # This is the formula where the root's base is zero.
                if node.exp > 0 and len(symbols_in(node.base)) == 1:
                    yield from _factors(replace(formula, {node: f.ZERO}))


def _linear_factors(formula: Expr) -> list[Expr]:
    """Return the factors of a quadratic such as x*y - x, whose zeros include a line of an axis."""
    x = symbols_in(formula)
    if _degree(formula) != 2 or all(partial(partial(formula, each), each) != 0 for each in x):
        return []
    return [factor for factor, _ in factor_list(nsimplify(formula, rational=True), *x)[1]]


@lru_cache(1024)
def _level(formula: Expr, frame: Frame) -> Quadric | Implicit:
    """Return the level function, as a quadric about its own centre if its degree allows."""
    if _degree(formula) > 2:
        return Implicit(frame, formula)
    symbols = list(map(Symbol, frame.names))
    slopes = [partial(formula, x) for x in symbols]
    tape = Tape.of([formula, *slopes, *(partial(slope, x) for slope in slopes for x in symbols)])

    def jet(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, *rest = map(float, tape(dict(zip(frame.names, point, strict=True))))
        rows = np.reshape(rest, (-1, len(symbols)))
        return value, rows[0], rows[1:]

    anchor, widths = np.clip(0, frame.low, frame.high), frame.high - frame.low
    _, slope, curvature = jet(anchor)
    step = np.linalg.lstsq(curvature * np.outer(widths, widths), -slope * widths, rcond=1e-13)[0]
    if abs(step).max() < 10:
        anchor = anchor + step * widths
    return Quadric(frame, anchor, *jet(anchor))


@cache
def _degree(node: Expr) -> float:
    if not node.args:
        return int(node.is_Symbol)
    if node.is_Add or node.is_Mul:
        return (max if node.is_Add else sum)(map(_degree, node.args))
    return 2 * _degree(node.base) if node.is_Pow and node.exp == 2 else np.inf
