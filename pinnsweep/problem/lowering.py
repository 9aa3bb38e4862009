"""Turns rules in the user's units into the engines' terms, by substitution.

A field becomes its scaled network output, its ansatz, its likelihood's link or a choice among its
pieces. A derivative by a coordinate becomes one by the network's input. An unknown constant becomes
one entry of the weight vector, and an unknown function a series whose coefficients are further
entries.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import log, prod

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.formulas.calculus import bounded, replace, symbols_in
from pinnsweep.formulas.tape import Points, Tape, count
from pinnsweep.geometry.places import Place
from pinnsweep.problem.checks.mistakes import require_finite
from pinnsweep.problem.guards import guard
from pinnsweep.problem.hoisting import Hoister
from pinnsweep.problem.likelihoods import output_name
from pinnsweep.problem.model import Model, Rows, Rule
from pinnsweep.problem.readout import Readout, derivative_name, unknown_name
from pinnsweep.problem.scales.measure import Scales
from pinnsweep.problem.terms import Derivative, Group, Sample, Term
from pinnsweep.support.errors import about


@dataclass(frozen=True, eq=False)
class Bundle:
    """A group of terms, with its rules and the formulas of its precomputed columns."""

    group: Group
    rules: tuple[Rule, ...]
    columns: Tape
    lowering: "Lowering"

    @property
    def source(self) -> Place | Rows:
        return self.rules[0].source

    def sample(self, points: Points) -> Sample:
        return Sample(self.lowering.inputs(points), self.precomputed(points))

    def precomputed(self, points: Points) -> np.ndarray:
        columns = np.empty((count(points), len(self.group.columns)))
        for position, column in enumerate(self.columns(points)):
            columns[:, position] = column
        if not np.isfinite(columns).all():
            for rule in self.rules:
                self.lowering.check(rule, points)
            columns[~np.isfinite(columns)] = 0  # only in branches that are not taken there
        return columns


class Lowering:
    def __init__(self, model: Model, scales: Scales) -> None:
        self.model, self.scales = model, scales
        self.outputs: list[str] = []
        self.quantities: dict[str, Expr] = {}  # fields and class probabilities, from the outputs
        for field in model.network_fields:
            self._link(field)
        for field, own in model.pieces.items():
            *first, last = own
            self.quantities[field] = self.quantities[last]
            for piece in reversed(first):
                branches = self.quantities[piece], self.quantities[field]
                self.quantities[field] = f.where(own[piece], *branches)
        self.tail = tuple(Symbol(unknown_name(i)) for i in range(len(model.unknowns)))
        self.unknowns: dict[str, Expr] = {}
        self.start: tuple[float, ...] = ()
        for weight, (name, unknown) in zip(self.tail, model.unknowns.items(), strict=True):
            size = scales.sizes[name]
            self.unknowns[name] = f.number(size) * (f.exp(weight) if unknown.positive else weight)
            self.start += (log(unknown.start / size) if unknown.positive else unknown.start / size,)
        for name in model.functions:
            self._expand(name)
        self.derivatives: dict[Symbol, Derivative] = {}
        self._lengths = np.array(list(scales.inputs.values()))

    def _link(self, field: str) -> None:
        """Add a field's network outputs, and its formula in terms of them."""
        model, scales = self.model, self.scales
        rule = model.linked.get(field)
        names = rule.likelihood.outputs() if rule else [output_name(field)]
        hidden = model.auxiliary.get(field)
        inputs = hidden.inputs if hidden else model.jets.reads[field]
        output, *_ = [model.jets.add(name, inputs) for name in names]
        self.outputs += names
        if rule:
            self.quantities |= rule.likelihood.link(scales.terms[rule.name])
        elif field in model.ansatz:
            scaled = f.number(scales.sizes[output.name]) * output
            self.quantities[field] = replace(model.ansatz[field], {output: scaled})
        else:
            offset, size = scales.offsets.get(field, 0), scales.sizes[field]
            self.quantities[field] = f.number(offset) + f.number(size) * output

    def _expand(self, name: str) -> None:
        """Add an unknown function's coefficients to the weight vector, after the constants."""
        series, first = self.model.series[name], len(self.tail)
        own = tuple(Symbol(unknown_name(first + i)) for i in range(series.count))
        self.tail, self.start = self.tail + own, self.start + (0.0,) * len(own)
        arguments = {x.name: x for x in self.model.jets.coordinates} | self.quantities
        self.quantities[name] = series.formula(arguments, own)

    def __call__(self, formula: Expr) -> Expr:
        """Return the formula in terms of network derivatives, unknowns' weights and the point."""
        formula = self.model.jets.substitute(formula, self.quantities)
        replacements = {Symbol(name): value for name, value in self.unknowns.items()}
        replacements |= self.model.widened
        for symbol, (output, orders) in self.model.jets.used(formula).items():
            derivative = Derivative(self.outputs.index(output), orders)
            engines = Symbol(derivative_name(derivative))
            self.derivatives[engines] = derivative
            replacements[symbol] = engines / f.number(prod(self._lengths**orders))
        return bounded(replace(formula, replacements))

    def used(self, formulas: Sequence[Expr]) -> dict[Symbol, Derivative]:
        symbols = {symbol for formula in formulas for symbol in symbols_in(formula)}
        return {
            s: d for s, d in sorted(self.derivatives.items(), key=lambda p: p[1]) if s in symbols
        }

    def inputs(self, points: Points) -> np.ndarray:
        return (self.model.domain.array(points) - self.model.domain.centre) / self._lengths

    def check(self, rule: Rule, points: Points) -> None:
        """Refuse a rule that is not finite at these points, whatever the network does."""
        with about(rule.subject):
            formula = self.model.jets.substitute(rule.residual, self.model.ansatz)
            require_finite(formula, points, self.model.domain)

    def bundles(self, weights: Mapping[str, float]) -> Iterator[Bundle]:
        together: dict[object, list[Rule]] = {}
        for rule in self.model.rules:
            self.check(rule, rule.source.survey)
            together.setdefault((rule.kind, rule.source), []).append(rule)
        for rules in together.values():
            costs = []
            for rule in rules:
                with about(rule.subject):
                    costs.append(
                        self(rule.likelihood.cost(rule.residual, self.scales.terms[rule.name]))
                    )
            hoist = Hoister([*self.derivatives, *self.tail])
            terms = tuple(
                Term(
                    rule.name,
                    rule.kind,
                    hoist.guarded(cost, rule.source.survey),
                    weights[rule.name],
                    rule.likelihood.squared,
                )
                for rule, cost in zip(rules, costs, strict=True)
            )
            used = self.used([term.formula for term in terms])
            group = Group(rules[0].name, terms, used, tuple(hoist.columns.values()), self.tail)
            yield Bundle(group, tuple(rules), Tape.of(list(hoist.columns)), self)

    def readout(self) -> Readout:
        model, domain = self.model, self.model.domain
        formulas, fields = {}, {k: self.quantities[k] for k in model.own_fields if not model.linked}
        for name, formula in (fields | self.quantities | model.defined).items():
            if name not in model.auxiliary and name not in model.wholes:
                with about(f"define.{name}"):
                    lowered = self(formula)
                    formulas[name] = guard(lowered, symbols_in(lowered))
        unknowns = {k: formula for k, formula in self.unknowns.items() if k not in model.auxiliary}
        return Readout(
            coordinates=domain.names,
            bounds=tuple(domain.bounds.values()),
            lengths=tuple(self._lengths.tolist()),
            periods=tuple(
                (i, float(2 * domain.half[i] / self._lengths[i])) for i in domain.periodic
            ),
            reads=tuple(model.jets.reads[output] for output in self.outputs),
            derivatives=tuple(self.used(list(formulas.values())).values()),
            names=tuple(formulas),
            formulas=Tape.of(list(formulas.values())),
            unknowns=tuple(unknowns),
            unknown_formulas=Tape.of(list(unknowns.values())),
            layouts=tuple((name, tuple(own.items())) for name, own in model.layouts.items()),
            region=domain.stored(),
        )
