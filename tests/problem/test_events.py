"""The times at which a forcing jumps or has a pulse."""

import pytest

from pinnsweep.formulas.events import stopping_times
from pinnsweep.formulas.parser import parse_formula
from pinnsweep.problem.reading.content import read_model
from pinnsweep.problem.reading.files import TableFiles


@pytest.mark.parametrize(
    ("forcing", "times"),
    [
        ("u", []),
        ("u*where(3*t - 0.1 < 0.5, 1, 0)", [0.2]),
        ("where(t > 0.3 and t < 0.3 + 1e-9, u, 0)", [0.3, 0.3 + 1e-9]),
        ("where(t - where(t > 0.4, 1, 0) > 0.4 - 1e-9, 1, 0)", [0.4 - 1e-9, 0.4]),
        ("where(t^2 - 0.62*t + 0.0961 < 1e-8, 1, 0)", [0.3099, 0.3101]),
    ],
)
def test_jumps_are_found_however_close(forcing, times):
    content = {"domain": {"t": [0, 1]}, "equations": {"e": "u = 1"}}
    _, scope = read_model(content, TableFiles(content, "mine.yaml"))
    found, _ = stopping_times([parse_formula(forcing, scope)], "t", (0.0, 1.0), 0)
    assert found.tolist() == pytest.approx(times, abs=1e-12)
