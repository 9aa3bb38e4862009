"""When a march ends, and how its passes tighten."""

from itertools import pairwise

import numpy as np
import pytest

from pinnsweep.local.marching import LEAST_TIGHTENING
from pinnsweep.local.settings import solver_of
from pinnsweep.local.solver import Limits
from pinnsweep.problem import load_problem


@pytest.fixture
def march(settings):
    def march(left, tolerance=1e-6):
        content = {
            "domain": {"x": [0, 1], "t": [0, 1]},
            "equations": {"heat": "u_t = u_xx"},
            "conditions": {
                "left": f"u = {left} at x = 0",
                "right": "u = 0 at x = 1",
                "start": "u = 0 at t = 0",
            },
        }
        chosen = settings(content, tolerance)
        return solver_of(chosen, load_problem(chosen.problem, chosen.problem_file), Limits())

    return march


@pytest.mark.parametrize(("left", "is_stalled"), [("t", True), ("where(t > 0.5, 1, 0)", False)])
def test_tiny_windows_after_a_jump_in_a_formula_are_no_stall(march, left, is_stalled):
    solver = march(left)
    solver.now.ends = [*np.linspace(0.02, 0.5, 25), *(0.5 + 1e-8 * 2.0 ** np.arange(12))]
    solver.now.boxes = list(solver.mesher.whole.cut(0, 1e-5))
    assert solver._is_stalled() == is_stalled


def test_passes_tighten_although_a_thin_layer_makes_a_field_vary_little(march, monkeypatch):
    solver, measured = march("t^3", tolerance=1e-12), np.array([1e-3])
    monkeypatch.setattr(solver, "measured_sizes", lambda _: measured.copy())
    passes = zip(range(3), solver.levels(500), strict=False)
    tolerances = [solver.now.tolerance for _ in passes]
    assert len(tolerances) == 3
    assert all(later <= earlier / LEAST_TIGHTENING for earlier, later in pairwise(tolerances))
