"""An unknown that starts many powers of ten from its size ends wrong, with a small residual."""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Symbol

from pinnsweep.problem.formulas.calculus import partial, symbols_in
from pinnsweep.problem.model import Model, Unknown
from pinnsweep.problem.scales.measure import Scales, measure

# Of a start to the size that balances the equations. Small terms are often meant to be small.
LEAST, MOST = 1e-4, 1e3


def far_starts(model: Model, used: Scales) -> Iterator[str]:
    """Compare each unknown's start with the size that it would get if it started at 0."""
    guessed = {
        name: unknown.start
        for name, unknown in model.unknowns.items()
        if not unknown.scale and used.sizes[name] == abs(unknown.start) and _is_linear(name, model)
    }
    if not guessed:
        return
    blank = replace(model, unknowns=model.unknowns | dict.fromkeys(guessed, Unknown(0.0)))
    sizes = measure(blank, sizes={}, offsets={}).sizes
    for name, start in guessed.items():
        # A size of exactly 1 is what `measure` gives when nothing shows one.
        if sizes[name] != 1 and not LEAST <= abs(start) / sizes[name] <= MOST:
            yield (
                f"unknowns.{name} starts at {start:g}, but the equations suggest a size near "
                f"{sizes[name]:.0e}. From so far off it may end wrong with a small residual. Start "
                f"it {'nearer' if model.unknowns[name].positive else 'at 0'}, or give it a `scale` "
                "if the start is right."
            )


def _is_linear(name: str, model: Model) -> bool:
    """Return whether the unknown enters linearly. If not, as in 1/tau, 0 gives no size."""
    symbol = Symbol(name)
    return not any(symbol in symbols_in(partial(rule.residual, symbol)) for rule in model.rules)
