"""Compares solutions, and measures their sizes, on one fixed set of points."""

from functools import lru_cache
from math import inf

import numpy as np

from pinnsweep.formulas.tape import Tape
from pinnsweep.geometry.samplers import sobol
from pinnsweep.local.equations import Formulation
from pinnsweep.local.subdomains import Expansion
from pinnsweep.problem.readout import derivative_name, unknown_name
from pinnsweep.problem.terms import Derivative
from pinnsweep.problem.validation import holds, rms

POINTS = 4096
FLAT = 1e-7  # a field that varies by less than this share of its size is a constant


class Comparer:
    def __init__(self, equations: Formulation) -> None:
        self._equations, problem, model = equations, equations.problem, equations.problem.model
        self._points = model.interior.draw(sobol, (3, 0), range(1), POINTS)
        self.x = model.domain.array(self._points)
        self._masks = {name: holds(name, self._points, model) for name in model.own_fields}
        self._supported = [support.place.accepts(self._points) for support in equations.supports]
        lowering = problem.bundles[0].lowering
        formulas = [lowering(model.quantities[name]) for name in self._masks]
        self._fields = Tape.of(formulas)
        outputs = (Derivative(k, (0,) * equations.inputs) for k in range(equations.outputs))
        self._wanted = list(dict.fromkeys([*outputs, *lowering.used(formulas).values()]))
        self._derivatives = lru_cache(2)(lambda each: each.derivatives(self.x, self._wanted))

    def sizes(self, expansion: Expansion, sizes: np.ndarray) -> np.ndarray:
        """Return each output's standard deviation, or 1 for an output that is constant.

        One that cannot be measured keeps its entry in `sizes`.
        """
        found, outputs = sizes.copy(), self._derivatives(expansion)
        for output, (support, _) in self._equations.homes.items():
            if (rows := self._supported[support]).any():
                variation = outputs[output][rows].std()
                found[output] = variation if variation > FLAT else 1
        return np.where(np.isfinite(found), found, sizes)

    def changes(
        self, before: Expansion, after: Expansion, within: np.ndarray | bool = True
    ) -> dict[str, float]:
        """Return each field's change over its variation, and each unknown's relative change.

        `within` is a mask of the points.
        """
        problem, found = self._equations.problem, {}
        fields = zip(self._masks.items(), self._values(before), self._values(after), strict=True)
        for (name, mask), old, new in fields:
            if (rows := mask & within).any():
                values = new[rows]
                variation, size = float(values.std()), max(rms(values), problem.scales.sizes[name])
                scale = variation if variation > FLAT * size else size
                found[name] = rms(values - old[rows]) / scale
        earlier = problem.readout.constants(before.tail)
        for name, value in problem.readout.constants(after.tail).items():
            least = FLAT * problem.scales.sizes[name]
            found[name] = abs(value - earlier[name]) / max(abs(value), least)
        return {name: change if np.isfinite(change) else inf for name, change in found.items()}

    def _values(self, expansion: Expansion) -> list[np.ndarray]:
        state = dict(
            zip(map(derivative_name, self._wanted), self._derivatives(expansion), strict=True)
        )
        state |= {unknown_name(k): weight for k, weight in enumerate(expansion.tail)}
        return [np.broadcast_to(each, len(self.x)) for each in self._fields(self._points | state)]
