"""Sizes for fields and terms, so that the network and the loss see numbers near 1.

A field is `offset + size * output`. Its offset is the middle of the values that conditions and data
state. Its size is the one that balances the forcing of the rules in which it is the only field. A
field with no such forcing gets its size from the fields that it is coupled to. Each term is then
divided by its largest part. Nothing here reads `exact` or `reference`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import replace as substitute
from pinnsweep.formulas.functions import ZERO
from pinnsweep.problem.likelihoods import output_name
from pinnsweep.problem.model import Model, Rule
from pinnsweep.problem.scales import constraints
from pinnsweep.problem.scales.offsets import find_offsets
from pinnsweep.problem.scales.scaler import RuleScaler, Sizes
from pinnsweep.problem.scales.sizes import find_sizes

NEGLIGIBLE = 0.01  # an offset below this share of the size is dropped


@dataclass(frozen=True)
class Scales:
    inputs: dict[str, float]  # the network sees (coordinate - centre) / this
    offsets: dict[str, float]
    sizes: dict[str, float]  # of fields, of unknowns, and of the outputs that an ansatz reads
    terms: dict[str, float]


def measure(model: Model, sizes: Sizes, offsets: Sizes) -> Scales:
    """Return the automatic scales, keeping the sizes and offsets that are given."""
    if model.pieces:
        return _measure_pieces(model, sizes, offsets)
    typed = [rule for rule in model.rules if not (rule.likelihood.classifies or rule.margins)]
    rules = [*typed, *_implied(model)]
    starts = model.starts
    usual = {name: unknown.scale or abs(unknown.start) for name, unknown in model.unknowns.items()}
    for name, function in model.functions.items():
        usual[name] = function.scale or abs(function.start or 0)
        starts |= {} if function.start is None else {name: function.start}
    given = {name: size for name, size in usual.items() if size} | dict.fromkeys(model.linked, 1.0)
    with np.errstate(all="ignore"):
        middles = find_offsets(model, [RuleScaler(rule, model, starts) for rule in rules])
        middles |= {name: starts[name] for name in model.functions if name in starts}
        rest = {**starts, **middles, **offsets}
        scalers = [RuleScaler(rule, model, rest) for rule in rules]
        found = find_sizes(model, scalers, {**given, **sizes})
        found = constraints.auxiliary_sizes(model, rest, found, {**given, **sizes})
        for pair in model.complex_parts.values():  # its phase is arbitrary, so its parts are alike
            if set(pair) <= set(model.fields) - sizes.keys():
                found |= dict.fromkeys(pair, max(found[part] for part in pair))
        terms = {scaler.rule.name: scaler.magnitude(found) for scaler in scalers[: len(typed)]}
        terms |= constraints.inequality_scales(model, rest, found)
        middles |= constraints.feasible_offsets(model, rest, found)
        for field, formula in model.ansatz.items():
            scaler, output = (
                RuleScaler(_everywhere(formula, model), model, rest),
                output_name(field),
            )
            found[output] = scaler.solve(output, found, found[field]) or 1.0
    return Scales(
        dict(zip(model.domain.names, model.domain.half.tolist(), strict=True)),
        {**{k: v for k, v in middles.items() if abs(v) > NEGLIGIBLE * found[k]}, **offsets},
        found,
        {rule.name: terms.get(rule.name, 1.0) for rule in model.rules},
    )


def _measure_pieces(model: Model, sizes: Sizes, offsets: Sizes) -> Scales:
    """Give each piece the scales of its whole field, and measure the terms on interfaces."""
    given = ({model.wholes.get(k, k): v for k, v in own.items()} for own in (sizes, offsets))
    whole = measure(model.joined, *given)
    names = model.wholes | {output_name(k): output_name(v) for k, v in model.wholes.items()}
    found, middles = (
        {piece: own[name] for piece, name in names.items() if name in own} | own
        for own in (whole.sizes, whole.offsets)
    )
    rest = model.starts | middles
    with np.errstate(all="ignore"):
        terms = {
            rule.name: whole.terms.get(rule.name, 1.0)
            if rule.where.beyond is None or rule.margins
            else RuleScaler(rule, model, rest).magnitude(found)
            for rule in model.rules
        }
    return Scales(whole.inputs, middles, found, terms)


def unscaled(model: Model, automatic: Scales) -> Scales:
    """Return scales that leave the equations as typed. Inputs are still mapped to [-1, 1]."""
    sizes = dict.fromkeys(automatic.sizes, 1.0)
    sizes |= {name: unknown.scale for name, unknown in model.unknowns.items() if unknown.scale}
    return replace(automatic, offsets={}, sizes=sizes, terms=dict.fromkeys(automatic.terms, 1.0))


def _implied(model: Model) -> Iterable[Rule]:
    """Return the conditions that an ansatz implies, so that they too inform the scales."""
    for field, formula in model.ansatz.items():
        residual = Symbol(field) - substitute(formula, {Symbol(output_name(field)): ZERO})
        yield _everywhere(residual, model)


def _everywhere(residual: Expr, model: Model) -> Rule:
    return Rule("ansatz", "condition", "ansatz", "", residual, model.interior)
