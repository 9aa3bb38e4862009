"""Sizes and starting values of unknown constants, and the ranges of unknown functions."""

from dataclasses import replace

import numpy as np
from sympy import Symbol

from pinnsweep.formulas.calculus import partial, symbols_in
from pinnsweep.problem.likelihoods import measured
from pinnsweep.problem.model import Model, Rows, Unknown
from pinnsweep.problem.scales.measure import Scales, measure
from pinnsweep.problem.series import Series, SeriesAxis

NEGLIGIBLE_START = 1e-4  # of its suggested size: a constant that starts below this has no effect


def suggested_sizes(model: Model) -> dict[str, float]:
    """Return the size that balances the equations, for each linear unknown with no `scale`."""
    guessed = [
        name
        for name, unknown in model.unknowns.items()
        if unknown.start and not unknown.scale and _is_linear(name, model)
    ]
    if not guessed:
        return {}
    blank = replace(model, unknowns=model.unknowns | dict.fromkeys(guessed, Unknown(0.0)))
    sizes = measure(blank, sizes={}, offsets={}).sizes
    # A size of exactly 1 is what `measure` gives when nothing shows one.
    return {name: sizes[name] for name in guessed if sizes[name] != 1}


def _is_linear(name: str, model: Model) -> bool:
    """Return whether the unknown enters linearly. If not, as in 1/tau, 0 gives no size."""
    symbol = Symbol(name)
    return not any(symbol in symbols_in(partial(rule.residual, symbol)) for rule in model.rules)


def with_trainable_starts(model: Model) -> Model:
    """Give the suggested size to each constant that starts too small for training to move it."""
    unknowns = dict(model.unknowns)
    for name, size in suggested_sizes(model).items():
        start, _, positive = unknowns[name]
        if abs(start) < NEGLIGIBLE_START * size:
            unknowns[name] = Unknown(size if positive else start, size, positive)
    return replace(model, unknowns=unknowns)


def with_series(model: Model, automatic: Scales) -> Model:
    """Return the model with a basis for each unknown function, which no later scales change."""
    series = {}
    for name, function in model.functions.items():
        size, offset = automatic.sizes[name], automatic.offsets.get(name)
        usable = offset and (offset > 0 or not function.positive)
        level = function.start if function.start is not None else offset if usable else size
        arguments = tuple(_argument(x, model, automatic) for x in function.of)
        series[name] = Series(arguments, float(level or 0), size, function.positive)
    return replace(model, series=series)


def _argument(name: str, model: Model, scales: Scales) -> SeriesAxis:
    """Return the range of an argument. That of a field comes from its data, or else its scales."""
    domain = model.domain
    if name in domain.names:
        axis = domain.names.index(name)
        centre, half = float(domain.centre[axis]), float(domain.half[axis])
        return SeriesAxis(name, centre, half, is_periodic=axis in domain.periodic)
    centre = scales.offsets.get(name, 0.0)
    reaches = (
        float(np.abs(rule.source.training[measured(name).name] - centre).max())
        for rule in model.rules
        if isinstance(rule.source, Rows) and rule.likelihood.quantity == name
    )
    return SeriesAxis(name, centre, max(reaches, default=0) or scales.sizes[name], is_field=True)
