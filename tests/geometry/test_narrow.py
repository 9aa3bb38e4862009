"""What a formula states is found, however narrow it is."""

from math import pi

import numpy as np
import pytest

from pinnsweep.formulas.tape import evaluate
from pinnsweep.geometry.samplers import sobol

UNIT = {"x": [0, 1], "y": [0, 1]}
WIRE = "(x - 0.13)^2 + (y - 0.21)^2 >= 5e-4^2"


@pytest.mark.parametrize(
    ("formula", "region", "value"),
    [
        ("where(0.4 < x < 0.42, 51, 1)", {}, 2),
        ("where(abs(y - 0.3) < 5e-8, 1e7, 0)*x", {}, 0.5),
        ("where(0 < x - y < 1e-4, 1e4, 0)", {}, 1 - 5e-5),
        ("where((x - 0.3)^2 + (y - 0.6)^2 < 1e-8, 1e8, 0)", {}, pi),
        ("abs(x - y)", {}, 1 / 3),
        ("x^2 + y^2", "x^2 + y^2 <= 1", pi / 8),
        ("1", "x <= 0.5 or y <= 0.5", 0.75),
        ("1/sqrt(x^2 + y^2)", "x^2 + y^2 <= 1", pi / 2),
    ],
)
def test_known_integrals(shaped, formula, region, value):
    model = shaped(region, UNIT, constants={"Q": f"integral({formula})"}).model
    assert model.constants["Q"] == pytest.approx(value, rel=1e-8)


@pytest.mark.parametrize(
    ("region", "axes"),
    [
        (WIRE, "xy"),
        (f"{WIRE} and (x + 0.5)^2 + y^2 >= 0.1", "xy"),
        ("(x - 0.13)^4 + (y - 0.21)^4 >= 5e-4^4", "xyt"),
        ("abs(x - 0.13) >= 1e-4 or abs(y - 0.21) >= 1e-4", "xy"),
        ("(x - 0.13)^2 + (y - 0.21)^2 + z^2 >= 5e-4^2", "xyz"),
    ],
)
def test_a_tiny_hole_gets_points(shaped, region, axes):
    shape = shaped(region, axes)
    points = shape.place("on boundary").draw(sobol, (0,), range(1), 200)
    inward = np.array([0.13 - points["x"], 0.21 - points["y"]])
    on_hole = np.hypot(*inward) < 1e-3
    assert 6 <= on_hole.sum() <= 40
    assert ((inward * [points["normal(x)"], points["normal(y)"]]).sum(axis=0)[on_hole] > 0).all()
    assert not shape.model.idle_cuts


def test_both_sides_of_a_thin_slit_get_points(shaped):
    points = shaped("abs(x - 0.13) >= 1e-5 or y <= 0").place("on cut").survey
    assert (points["normal(x)"] == 1).mean() == pytest.approx(0.5, abs=0.2)
    assert (points["normal(x)"] == -1).mean() == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("place", ["if 0.4 < x < 0.40001", "on boundary if 0.4 < x < 0.40001"])
def test_a_narrow_place_gets_points(shaped, place):
    points = shaped({}).place(place).survey
    assert ((points["x"] > 0.4) & (points["x"] < 0.40001)).all()
    assert np.ptp(points["y"]) > 1.9


def test_the_cells_of_a_scattered_table_are_pieces(shaped, tmp_path):
    rng = np.random.default_rng(0)
    x, y = np.c_[rng.uniform(-1, 1, (2, 30)), [[-1, -1, 1, 1], [-1, 1, -1, 1]]]
    np.savez(tmp_path / "k.npz", x=x, y=y, k=rng.random(len(x)))
    shape = shaped({}, define={"k": {"file": str(tmp_path / "k.npz"), "interpolation": "nearest"}})
    k = shape.model.tables["k"]
    pieces = shape.place().quadrature([-1, -1], [1, 1], 4, shape.domain.switches(k))
    assert sum(piece.weights.sum() for piece in pieces) == pytest.approx(4)
    assert not any(np.ptp(evaluate(k, shape.domain.points(piece.x))) for piece in pieces)


def test_a_table_may_shape_the_region(shaped, tmp_path):
    x, y = (each.ravel() for each in np.meshgrid(*[np.linspace(-1, 1, 9)] * 2))
    np.savez(tmp_path / "r.npz", x=x, y=y, r=x**2 + y**2)
    shape = shaped("r <= 0.6", define={"r": {"file": str(tmp_path / "r.npz")}})
    assert shape.measure(cells=2) == pytest.approx(0.6 * pi, rel=1e-3)
