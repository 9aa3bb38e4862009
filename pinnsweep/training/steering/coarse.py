"""Measures a steady problem's fields by a coarse solve with local networks.

The scales that are estimated from a problem's formulas miss effects such as a lever arm or a
wavelength. They may be so wrong that a network collapses before its own solution can be measured.
"""

from functools import lru_cache

import numpy as np

from pinnsweep.local.amplification import DEGREES, mesher_of
from pinnsweep.local.equations import Formulation, obstacle
from pinnsweep.local.solver import Limits
from pinnsweep.local.steady import Steady
from pinnsweep.local.subdomains import Expansion
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.restatement import Extents
from pinnsweep.problem.validation import holds

# Limits of work, so that the result repeats on any machine.
MOST_FACTORS, MOST_WEIGHTS, MOST_BYTES = 30, 40_000, 3e8
AGREED = 1.5  # the factor by which a refinement may change a field's range
TOO_SMALL, TOO_LARGE = 5, 15  # an automatic size is replaced if it is off by these factors
FLAT = 1e-6  # a field that varies by less than this share of its automatic size keeps that size


@lru_cache(maxsize=8)
def coarse_extents(problem: Problem) -> Extents:
    """Return the fields' extents, if they can be measured and an automatic scale is far off."""
    model, scales = problem.model, problem.scales
    has_data = any(rule.kind == "data" for rule in model.rules)
    if problem.time is not None or problem.fixes_sizes or has_data or obstacle(problem):
        return {}
    extents, is_off = {}, False
    for name, (middle, half) in _measured(problem).items():
        offset, size = scales.offsets.get(name, 0.0), scales.sizes[name]
        is_off |= abs(middle - offset) + half > TOO_SMALL * size or TOO_LARGE * half < size
        # They are rounded, so that the last bits of the solve change nothing.
        half = size * 2 ** (round(4 * np.log2(half / size)) / 4)
        extents[name] = offset + half * round(4 * (middle - offset) / half) / 4, half
    return extents if is_off else {}


def _measured(problem: Problem) -> Extents:
    """Return the extents of the fields that vary, once a refinement leaves them much the same."""
    equations = Formulation(problem)
    mesher = mesher_of(equations, DEGREES[equations.inputs][1])
    solver = Steady(mesher, Limits(budget=MOST_WEIGHTS, memory=lambda: MOST_BYTES))
    before: dict[str, float] = {}
    for level in solver.levels(MOST_FACTORS):
        extents = _extents(problem, level.expansion)
        ratios = [half / before.get(name, np.inf) for name, (_, half) in extents.items()]
        if all(1 / AGREED < ratio < AGREED for ratio in ratios):
            return extents
        before = {name: half for name, (_, half) in extents.items()}
    return {}


def _extents(problem: Problem, expansion: Expansion) -> Extents:
    model, points, extents = problem.model, problem.model.interior.survey, {}
    found = expansion.quantities(model.domain.array(points))
    for name in model.own_fields:
        values = found[name][holds(name, points, model)]
        if (
            values.size
            and FLAT * problem.scales.sizes[name] < (half := np.ptp(values) / 2) < np.inf
        ):
            extents[name] = float(values.min() + half), float(half)
    return extents
