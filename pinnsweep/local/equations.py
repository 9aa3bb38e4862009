"""A problem's terms with their slopes, and the continuity that they need between subdomains."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import partial, switches, symbols_in
from pinnsweep.formulas.tape import Points, Tape, count
from pinnsweep.geometry.places import Place
from pinnsweep.local.features import Orders
from pinnsweep.problem.lowering import Bundle
from pinnsweep.problem.model import Rows
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.readout import derivative_name, unknown_name
from pinnsweep.problem.terms import Derivative

MOST_COORDINATES = 3
HIGHEST_ORDER = 4


class Support(NamedTuple):
    """A part of the region, and the outputs whose equations hold there."""

    place: Place
    outputs: tuple[int, ...]


@dataclass(eq=False)
class Terms:
    """Formulas that share their points. The derivatives are by the network's inputs."""

    names: tuple[str, ...]
    formulas: tuple[Expr, ...]
    derivatives: tuple[Derivative, ...]
    source: Place | Rows
    columns: Callable[[Points], Points]  # gives the known functions that the formulas read
    unknowns: int = 0
    bounds: tuple[bool, ...] = ()  # for each formula, whether it is an inequality's violation
    pinned: tuple[tuple[int, float], ...] = ()  # the axes and values that the place fixes
    breaks: tuple[Expr, ...] = ()  # tests whose slanted or curved edges are jumps of the formulas
    # The axis and position of a slice to which the place is restricted.
    slice_at: tuple[int, float] | None = None

    @property
    def is_data(self) -> bool:
        return isinstance(self.source, Rows)

    @property
    def has_volume(self) -> bool:
        return isinstance(self.source, Place) and self.source.has_volume and not self.slice_at

    @cached_property
    def variables(self) -> list[str]:
        return [*map(derivative_name, self.derivatives), *map(unknown_name, range(self.unknowns))]

    @cached_property
    def orders(self) -> tuple[Orders, ...]:
        return tuple(sorted({derivative.orders for derivative in self.derivatives}))

    @cached_property
    def slopes(self) -> dict[tuple[int, int], Expr]:
        """Return each formula's derivative by each of the `variables`, unless it is zero."""
        pairs = product(enumerate(self.formulas), enumerate(self.variables))
        found = {(t, v): partial(formula, Symbol(name)) for (t, formula), (v, name) in pairs}
        return {key: slope for key, slope in found.items() if slope != 0}

    @cached_property
    def tapes(self) -> tuple[Tape, Tape]:
        """Return the tape of the formulas, and that of their slopes."""
        return Tape.of(self.formulas), Tape.of(list(self.slopes.values()))

    @cached_property
    def is_linear(self) -> bool:
        names = {symbol.name for slope in self.slopes.values() for symbol in symbols_in(slope)}
        return names.isdisjoint(self.variables)

    def governing(self) -> Iterator[tuple[int, Derivative]]:
        """Yield each equation's index with each derivative that appears in it."""
        for term, variable in self.slopes if self.has_volume else ():
            if variable < len(self.derivatives) and not (self.bounds and self.bounds[term]):
                yield term, self.derivatives[variable]


class Formulation:
    """All that the local solver knows of a problem.

    An output that ignores a coordinate gets the equation that it does not change along it.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.domain = problem, problem.model.domain
        self.inputs, self.outputs = len(problem.coordinates), problem.outputs
        self.lengths, self.start = np.array(problem.readout.lengths), np.array(problem.start)
        self.terms = [_terms_of(bundle) for bundle in problem.bundles]
        parts: dict[Expr, list[int]] = {}
        for output in range(self.outputs):
            parts.setdefault(self._test_of(output), []).append(output)
        interior = problem.model.interior
        self.supports = [
            Support(interior if test == 1 else interior.within(test), tuple(outputs))
            for test, outputs in parts.items()
        ]
        self.homes = {  # of each output: its support, and its position there
            output: (k, position)
            for k, support in enumerate(self.supports)
            for position, output in enumerate(support.outputs)
        }
        self.terms += [terms for support in self.supports for terms in self._constancy(support)]
        self.is_linear = all(terms.is_linear for terms in self.terms)
        self.jumps = [[self._jumps(o, k) for k in range(self.inputs)] for o in range(self.outputs)]

    def inputs_at(self, x: np.ndarray) -> np.ndarray:
        return (x - self.domain.centre) / self.lengths

    def by_support(self, values: np.ndarray) -> list[np.ndarray]:
        """Return the outputs' values, divided among the supports."""
        return [values[list(support.outputs)] for support in self.supports]

    def points(self, x: np.ndarray, normals: np.ndarray) -> Points:
        return self.domain.points(x) | self.domain.named_normals(normals)

    @cached_property
    def rest(self) -> np.ndarray:
        """Return each output's value in the state of rest, from which a solve starts.

        That is where the field is zero. It is the field's offset instead if the field's values lie
        far from zero, as in kelvin, if it has an ansatz, or if the problem's file fixes the scales.
        """
        model, scales = self.problem.model, self.problem.scales
        if self.problem.fixes_sizes:
            return np.zeros(self.outputs)
        zeros = np.array([-scales.offsets.get(k, 0) / scales.sizes[k] for k in model.fields])
        return np.where((abs(zeros) > 2) | [k in model.ansatz for k in model.fields], 0, zeros)

    def _test_of(self, output: int) -> Expr:
        """Return the test for the part of the region in which an output's equations hold."""
        tests = [
            bundle.rules[term].where.test
            for bundle, terms in zip(self.problem.bundles, self.terms, strict=True)
            for term, derivative in terms.governing()
            if derivative.output == output
        ]
        is_constant = len(self.problem.reads[output]) < self.inputs
        return reduce(f.any_of, dict.fromkeys(tests)) if tests and not is_constant else f.ONE

    def _constancy(self, support: Support) -> Iterator[Terms]:
        """Yield the equations that keep outputs constant along the coordinates they ignore."""
        ignored = tuple(
            Derivative(output, tuple(int(k == axis) for k in range(self.inputs)))
            for output, axis in product(support.outputs, range(self.inputs))
            if axis not in self.problem.reads[output]
        )
        if names := tuple(map(derivative_name, ignored)):
            yield Terms(names, tuple(map(Symbol, names)), ignored, support.place, lambda _: {})

    def _jumps(self, output: int, axis: int) -> tuple[Orders, ...]:
        """Return the derivatives that must be continuous across a face normal to the axis.

        If one jumped, a derivative in the equations would contain a delta function on that face.
        """
        held = {d.orders for t in self.terms for _, d in t.governing() if d.output == output}
        ranges = ([range(n + (k != axis)) for k, n in enumerate(orders)] for orders in held)
        return tuple(sorted({orders for each in ranges for orders in product(*each)}))


def obstacle(problem: Problem) -> str | None:
    """Return why local networks cannot take the problem, if they cannot."""
    model = problem.model.joined
    if problem.encoding:
        return "is a fit to a table of features"
    if (inputs := len(problem.coordinates)) > MOST_COORDINATES:
        return f"has {inputs} coordinates and parameters, and the limit is {MOST_COORDINATES}"
    if model.functions:
        return f"has an unknown function, {next(iter(model.functions))}, which needs a prior"
    if model.linked or not problem.least_squares:
        return "has a likelihood that is no plain sum of squares"
    orders = (sum(d.orders) for group in problem.groups for d in group.derivatives.values())
    if (order := max(orders, default=0)) > HIGHEST_ORDER:
        return f"has a derivative of order {order}, and the limit is {HIGHEST_ORDER}"
    inside = [r for r in model.rules if isinstance(r.source, Place) and r.source.has_volume]
    for rule in (rule for rule in inside if rule.governs):
        tested = (d for test in switches(rule.residual) for d in model.jets.used(test).values())
        if any(sum(derivative.orders) > 1 for derivative in tested):
            return f"has a contact, {rule.entry}, whose edge no subdomain could follow"
    equations = [model.jets.fields(rule.residual) for rule in inside if rule.governs]
    free = [name for name in model.own_fields if len(model.jets.reads[name]) == inputs]
    if bare := [name for name in free if not any(name in fields for fields in equations)]:
        return f"has no equation for {bare[0]}, so nothing joins its subdomains"
    if len(equations) < len(free):
        return "has more fields than equations, so its subdomains are not determined"
    return None


def _terms_of(bundle: Bundle) -> Terms:
    group = bundle.group
    names: Sequence[str] = [symbol.name for symbol in group.columns]

    def columns(points: Points) -> Points:
        found = bundle.precomputed(points) if names else np.empty((count(points), 0))
        return dict(zip(names, found.T, strict=True))

    domain = bundle.lowering.model.domain
    tests = (test for rule in bundle.rules for test in domain.switches(rule.residual))
    return Terms(
        tuple(term.name for term in group.terms),
        tuple(term.formula for term in group.terms),
        tuple(group.derivatives.values()),
        bundle.source,
        columns,
        len(group.unknowns),
        tuple(bool(rule.margins) for rule in bundle.rules),
        tuple(bundle.rules[0].where.at),
        tuple(dict.fromkeys(test for test in tests if len(symbols_in(test)) > 1)),
    )
