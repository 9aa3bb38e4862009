"""Warnings of what is probably a mistake, but may be intended. None changes training."""

from collections.abc import Iterator

import numpy as np
from sympy import Expr, Symbol

from pinnsweep.formulas.calculus import replace, symbols_in
from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem.checks.boundaries import unconstrained_faces
from pinnsweep.problem.checks.initial import few_initial_conditions
from pinnsweep.problem.checks.interfaces import lost_fluxes, unconstrained_interfaces
from pinnsweep.problem.checks.periodic import not_periodic
from pinnsweep.problem.checks.uniqueness import free_constants, zero_solution
from pinnsweep.problem.likelihoods import LearnedNoise
from pinnsweep.problem.model import Model, Rows
from pinnsweep.problem.scales.measure import Scales
from pinnsweep.problem.scales.scaler import RuleScaler
from pinnsweep.problem.scales.unknowns import suggested_sizes
from pinnsweep.support.errors import InputError

TOLERANCE = 1e-6  # of a term's scale
MOST = 1e3  # an unknown may start at this many times the size that balances the equations


def with_exact(formula: Expr, model: Model) -> Expr | None:
    """Return the formula's true value, if `exact` gives every symbol in it."""
    fields = {name: model.exact[name] for name in model.jets.reads if name in model.exact}
    truths = {Symbol(name): model.exact[name] for name in model.unknowns if name in model.exact}
    try:
        result = replace(model.jets.substitute(formula, fields), truths)
    except InputError:  # its derivatives are too long to write out, which scoring does not need
        return None
    left = (s for s in symbols_in(result) if s in model.jets.slopes or s.name in model.unknowns)
    return None if any(left) else result


def mismatches(model: Model, scales: Scales) -> dict[str, float]:
    """Return the worst scaled residual of `exact` in each equation and condition it covers."""
    found = {}
    for rule in model.rules:
        if rule.kind != "data" and (residual := with_exact(rule.residual, model)) is not None:
            values = abs(evaluate(residual, rule.source.survey))
            found[rule.name] = (
                float(values[np.isfinite(values)].max(initial=0)) / scales.terms[rule.name]
            )
    return found


def find_warnings(
    model: Model, used: Scales, scales: Scales, mismatch: dict[str, float]
) -> Iterator[str]:
    """Yield the warnings. `scales` are the automatic scales, and `used` those of training."""
    for rule in model.rules:
        if mismatch.get(rule.name, 0) > TOLERANCE:
            yield (
                f"`exact` does not satisfy {rule.subject}: it is off by "
                f"{mismatch[rule.name] * scales.terms[rule.name]:.2g}, where the term's scale is "
                f"{scales.terms[rule.name]:.2g}. Errors are measured against it, so check both."
            )
    for name, rule in model.linked.items():
        if isinstance(rule.likelihood, LearnedNoise) and rule.likelihood.hides_column:
            yield (
                f"{rule.subject}: 'noise: {name}' learns the noise, and ignores the table's column "
                f"of that name. If that holds the readings' deviations, write 'error: {name}'."
            )
    yield from not_periodic(model, scales)
    yield from wrongly_posed(model, scales)
    yield from _undefined_at_start(model, used)
    yield from _far_starts(model, used)
    for name in model.idle_cuts:
        yield (
            f"region.{name} cuts nothing off the box, or too little to find. Check it against the "
            "domain."
        )
    tables = [rule.source for rule in model.rules if isinstance(rule.source, Rows)]
    if len(tables) == len(model.rules) and all(rows.held is None for rows in tables):
        yield (
            "no rows are held out, so the fit is scored on the rows that it was trained on. Add "
            "'holdout: 0.2' to the data."
        )


def wrongly_posed(model: Model, scales: Scales) -> list[str]:
    """Return the warnings that the problem may have another solution than the one meant.

    `solve` vouches for no solution of such a problem. The verdict cannot replace these checks: a
    lost flux or a zero solution leaves the problem locally well posed, and a missing condition
    can change the solution only in a layer that no basis resolves.
    """
    with np.errstate(all="ignore"):
        missing, model = list(unconstrained_interfaces(model)), model.joined
        missing += [*few_initial_conditions(model, scales), *unconstrained_faces(model, scales)]
        missing += lost_fluxes(model, scales)
        # A missing condition may also admit zero or a constant, so it is reported alone.
        return missing or [*zero_solution(model, scales), *free_constants(model, scales)]


def _undefined_at_start(model: Model, scales: Scales) -> Iterator[str]:
    """Look for terms that are undefined for a new network's small outputs of either sign."""
    rest = scales.offsets | model.starts
    for rule in model.rules:
        scaler = RuleScaler(rule, model, rest)
        if scaler.fields & (model.ansatz.keys() | model.linked.keys()):
            continue
        for share in (0.1, -0.1):
            state = scaler.state({field: share * scales.sizes[field] for field in scaler.fields})
            if not np.isfinite(evaluate(rule.residual, state)).all():
                yield (
                    f"{rule.subject} is not finite for values that a new network may take, so "
                    "runs may diverge at once. Keep the field in range, with an ansatz such as "
                    "exp(net) or an offset under `scaling`."
                )
                break


def _far_starts(model: Model, used: Scales) -> Iterator[str]:
    """Warn of a constant that starts far above its size. It may end wrong with a small residual."""
    for name, size in suggested_sizes(model).items():
        start, _, positive = model.unknowns[name]
        if used.sizes[name] == abs(start) > MOST * size:
            yield (
                f"unknowns.{name} starts at {start:g}, but the equations suggest a size near "
                f"{size:.0e}. From so far off it may end wrong with a small residual. Start "
                f"it {'nearer' if positive else 'at 0'}, or give it a `scale` if the start is "
                "right."
            )
