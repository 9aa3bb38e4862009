"""Pictures of unknown functions, and the errors of laws, which are functions of the fields."""

from collections.abc import Callable

import numpy as np

from pinnsweep.formulas.tape import Points, evaluate
from pinnsweep.problem.model import Model, Rows
from pinnsweep.problem.validation import rms
from pinnsweep.scoring.canvas import SIDES
from pinnsweep.scoring.truth import mesh

BEYOND = 0.15  # a law is drawn past each end of its argument's range, by this share of the range

Solution = Callable[[Points], Points]  # from points, to every quantity there


def law_errors(model: Model, solution: Solution) -> dict[str, float]:
    """Return each law's relative error, at the values that its arguments take in the solution."""
    laws = {name: each.exact for name, each in model.functions.items() if each.exact is not None}
    found = model.interior.survey | solution(model.interior.survey) if laws else {}
    truths = {name: evaluate(formula, found) for name, formula in laws.items()}
    return {name: rms(found[name] - true) / (rms(true) or 1) for name, true in truths.items()}


def function_pictures(
    model: Model, solution: Solution, tail: np.ndarray, modes: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Return a picture of each unknown function, with keys that start `function.<name>/`.

    `modes` are those of the posterior, for the weights' tail.
    """
    arrays: dict[str, np.ndarray] = {}
    first = len(model.unknowns)
    tables = {rule.source for rule in model.rules if isinstance(rule.source, Rows)}
    places = [model.interior.survey, *(rows.survey for rows in tables)] if model.functions else []
    reached = [points | solution(points) for points in places]
    for name, series in model.series.items():
        function, own = model.functions[name], slice(first, first := first + series.count)
        axes = {}
        for x in function.of:
            low, high = _range(x, reached)
            ends = low - BEYOND * (high - low), high + BEYOND * (high - low)
            axes[x] = np.linspace(*model.domain.bounds.get(x, ends), SIDES[len(function.of)])
        basis = series.basis_at(points := mesh(axes))
        values, slopes = series.values(basis @ tail[own])
        layers = {"field": values}
        if modes is not None:
            layers["std"] = abs(slopes) * np.linalg.norm(basis @ modes[:, own].T, axis=1)
        if (exact := model.exact.get(name, function.exact)) is not None:
            held = dict(zip(model.domain.names, model.domain.centre, strict=True))
            layers["reference"] = evaluate(exact, points | held | points)
        shape = [len(axis) for axis in axes.values()]
        picture = {f"{kind}.{name}": layer.reshape(shape) for kind, layer in layers.items()}
        picture |= {"axes": np.array(function.of), **{f"axis.{x}": a for x, a in axes.items()}}
        if tables:
            picture["covered"] = np.array([_range(x, reached[1:]) for x in function.of])
        arrays |= {f"function.{name}/{key}": array for key, array in picture.items()}
    return arrays


def _range(name: str, reached: list[Points]) -> tuple[float, float]:
    values = np.concatenate([points[name] for points in reached])
    return float(values.min()), float(values.max())
