"""The parts of the region in which fields are smooth.

They are cut by the materials, and by each `where` or `nearest` table that makes a formula jump
under a derivative. Separate pieces of one material are separate parts where their edges tell them
apart, since a field may differ widely between the two sides of a thin film.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce

import numpy as np
from sympy import Expr

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import is_stepped, symbols_in
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tape import Points, count, evaluate, select
from pinnsweep.geometry.closure import closed_at_boundary, points_on
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.locate import PlaceFinder
from pinnsweep.geometry.places import BESIDE, SURVEY, Place
from pinnsweep.problem.model import Rule, Subregion
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError

SLIVER = 1e-10  # of the box's volume: a smaller piece is a rounding error
LEAST_JUMP = 1e-6  # of a formula's usual size


def find_parts(rules: Sequence[Rule], scope: Scope, finder: PlaceFinder) -> list[Subregion]:
    """Return the parts, or none if there are no materials and nothing jumps under a derivative."""
    materials = {name: scope.material(name) for name in scope.materials}
    typed = [material.typed for material in materials.values()]
    jumping = _jumping_switches(rules, typed, finder)
    if not (materials or jumping):
        return []
    switches = [*dict.fromkeys(node for nodes in jumping.values() for node in nodes)]
    levels = [*dict.fromkeys(g for node in (*typed, *switches) for g in Domain.levels(node))]
    breaks = [*typed, *(f.lt(level, f.ZERO) for level in levels)]
    breaks += [test for node in switches for test in finder.domain.switches(node)]
    points = sample_pieces(finder.interior, breaks)
    assert points is not None
    inside = {name: evaluate(material.test, points) for name, material in materials.items()}
    states = {node: evaluate(node, points) for node in switches}
    alike: dict[tuple[str, tuple[tuple[Expr, Expr], ...]], list[int]] = {}
    for row in range(count(points)):
        name = next((name for name in materials if inside[name][row]), "")
        state = {node: f.number(values[row]) for node, values in states.items()}
        needed = _needed(list(jumping), state, materials[name].values if name else {})
        alike.setdefault((name, tuple(needed.items())), []).append(row)
    if len(alike) > limits.MATERIALS:
        raise InputError(
            f"the jumps under derivatives cut the region into {len(alike)} materials, and the "
            f"limit is {limits.MATERIALS}. Join some, or give a table 'interpolation: linear'."
        )
    order = ["", *materials]
    found, split = [], []
    for (name, pairs), rows in sorted(alike.items(), key=lambda item: order.index(item[0][0])):
        own = closed_at_boundary(reduce(f.all_of, (_takes(*pair) for pair in pairs), f.ONE), finder)
        test = f.all_of(materials[name].test, own) if name else own
        values = dict(pairs) | (materials[name].values if name else {})
        found.append(Subregion(name, name, test, values, finder.domain.spell(points, rows[0])))
        for side, row in _separate(levels, points, rows):
            inner = finder.domain.spell(points, rows[row])
            split.append(
                found[-1]._replace(
                    test=f.all_of(test, closed_at_boundary(side, finder)), point=inner
                )
            )
    _refuse_seams(found, finder)
    is_open = len(split) <= limits.MATERIALS and not _seam(split, finder)
    return _named(split if is_open else found)


def _refuse_seams(found: Sequence[Subregion], finder: PlaceFinder) -> None:
    if x := _seam(found, finder):
        raise InputError(
            f"the materials differ at the two ends of {x}, which is periodic, and an interface "
            f"cannot lie there. Shift the range of {x}, so that both ends are in one material."
        )


def _seam(found: Sequence[Subregion], finder: PlaceFinder) -> str | None:
    """Return a periodic coordinate at whose ends different parts meet, if there is one."""
    domain = finder.domain
    for axis in domain.periodic:
        x, step = domain.names[axis], BESIDE * domain.slack[axis]
        positions = domain.low[axis] + step, domain.high[axis] - step
        ends = [finder.interior.survey | {x: np.full(SURVEY, end)} for end in positions]
        inside = domain.inside(ends[0]) & domain.inside(ends[1])
        for part in found:
            if (evaluate(part.test, ends[0]) != evaluate(part.test, ends[1]))[inside].any():
                return x
    return None


def _named(found: list[Subregion]) -> list[Subregion]:
    times, seen = Counter(part.material for part in found), Counter[str]()
    for i, part in enumerate(found):
        seen[part.material] += 1
        if times[part.material] > 1 or not part.material:
            found[i] = part._replace(name=f"{part.material or 'part'}#{seen[part.material]}")
    return found


def sample_pieces(place: Place, breaks: Sequence[Expr] = ()) -> Points | None:
    """Return a point in each smooth piece of a volume, in the order of their coordinates."""
    domain = place.domain
    least = SLIVER * np.prod(2 * domain.half)
    pieces = place.quadrature(domain.low, domain.high, 3, breaks)
    x = [piece.x[piece.weights.argmax()] for piece in pieces if piece.weights.sum() > least]
    return domain.points(np.unique(x, axis=0)) if x else None


def _jumping_switches(
    rules: Sequence[Rule], known: Sequence[Expr], finder: PlaceFinder
) -> dict[Expr, list[Expr]]:
    """Return each formula that is differentiated across a fixed jump, with its switches."""
    domain, found = finder.domain, dict[Expr, list[Expr]]()
    for rule in rules:
        if rule.volume and not rule.margins:
            for formula, along in (mark.args for mark in rule.jumps):
                axis = domain.names.index(along.name)
                for node in _fixed_switches(formula, known, domain) if axis in domain.space else ():
                    with suppress(
                        InputError
                    ):  # past the limits of exact edges, it is refused later
                        if _jumps(formula, node, axis, rule.volume, finder):
                            found.setdefault(formula, []).append(node)
    return found


def _fixed_switches(formula: Expr, known: Sequence[Expr], domain: Domain) -> list[Expr]:
    """Return the largest tests, signs and stepped tables that depend on the position alone."""
    fixed, found, seen = set(domain.names) - {"t"}, [], set(known)

    def visit(node: Expr) -> None:
        if node not in seen:
            seen.add(node)
            is_switch = node.func in (*f.TESTS, f.sign) or is_stepped(node)
            if is_switch and fixed.issuperset(map(str, symbols_in(node))):
                found.append(node)
            else:
                for arg in node.args:
                    visit(arg)

    visit(formula)
    return found


def _jumps(formula: Expr, switch: Expr, axis: int, place: Place, finder: PlaceFinder) -> bool:
    """Return whether the formula jumps at the switch, along this axis and inside the place."""
    domain, rng = finder.domain, np.random.default_rng(0)
    for test in domain.switches(switch):
        if surface := points_on(finder.interior.edge(test)):
            x, normals = (np.tile(each, (8, 1)) for each in surface)
            sides = [domain.points(x + side * domain.slack * normals) for side in (4, -4)]
            elsewhere = select(place.survey, rng.integers(count(place.survey), size=len(x)))
            others = (s.name for s in symbols_in(formula) if s.name not in domain.names)
            state = {name: 10 ** rng.uniform(-2, 4, len(x)) for name in others}
            a, b, usual = (evaluate(formula, points | state) for points in (*sides, elsewhere))
            with np.errstate(invalid="ignore"):
                differs = abs(a - b) > LEAST_JUMP * (abs(a) + abs(b) + abs(usual))
            differs &= evaluate(switch, sides[0]) != evaluate(switch, sides[1])
            differs &= (abs(normals[:, axis]) > 1e-9) & place.accepts(sides[0])
            if (differs & place.accepts(sides[1])).any():
                return True
    return False


def _needed(
    formulas: Sequence[Expr], state: Mapping[Expr, Expr], known: Mapping[Expr, Expr]
) -> dict[Expr, Expr]:
    """Return the values of the switches, except those in branches that are not taken."""
    found, seen = {}, set()

    def visit(node: Expr) -> None:
        if node in state:
            found[node] = state[node]
        elif node not in seen:
            seen.add(node)
            args = node.args
            if node.func is f.where and (holds := {**state, **known}.get(args[0])) is not None:
                args = args[0], args[1 if holds else 2]
            for arg in args:
                visit(arg)

    for formula in formulas:
        visit(formula)
    return found


def _takes(switch: Expr, value: Expr) -> Expr:
    """Return the test that the switch has this value."""
    if switch.func is f.sign:
        switch, value = f.lt(switch.args[0], f.ZERO), value < 0
    if switch.func in f.TESTS:
        return switch if value else f.negation(switch)
    margin = 1e-9 * abs(value)
    return f.all_of(f.le(value - margin, switch), f.le(switch, value + margin))


def _separate(
    levels: Sequence[Expr], points: Points, rows: list[int]
) -> Iterator[tuple[Expr, int]]:
    """Yield a test for each connected component of these rows, and the index of one row in it.

    Two points are neighbours if at most one level function differs in sign between them. If the
    signs cannot tell the components apart, they stay one part.
    """
    from scipy.sparse.csgraph import connected_components

    values = np.array([evaluate(level, points) for level in levels]).reshape(
        len(levels), count(points)
    )
    signs = np.where(values < 0, -1, 1)
    distinct, signs = np.unique(signs * signs[:, :1], axis=0)[:, rows], signs[:, rows]
    number, labels = connected_components(len(distinct) - distinct.T @ distinct <= 2)
    tests = []
    for own in (labels == label for label in range(number)):
        first = int(own.argmax())
        kept = np.flatnonzero(
            ~np.ptp(signs[:, own], axis=1).astype(bool) & np.ptp(signs, axis=1).astype(bool)
        )
        if (signs[kept][:, ~own] == signs[kept, first, None]).all(axis=0).any():
            yield f.ONE, 0
            return
        # Each side is closed, with room for rounding, so that it has its points on an interface.
        sides = (
            f.le(f.number(-1e-13 * abs(values[k]).max()), int(signs[k, first]) * levels[k])
            for k in kept.tolist()
        )
        tests.append((reduce(f.all_of, sides, f.ONE), first))
    yield from tests
