"""Known functions from tables, against the formulas that the tables were made of."""

import json
from itertools import product

import numpy as np
import pytest
import torch

from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem import input_files
from pinnsweep.problem.readout import Readout

BOX = {"x": [0, 2], "y": [300, 301]}


def problem(formula="D", domain=BOX, **options):
    define = {"D": {"file": "d.csv", **options}, "shown": f"u + {formula}"}
    return {"domain": domain, "define": define, "equations": {"fit": f"u = {formula}"}}


def values(loaded, points):
    return evaluate(loaded.model.defined["shown"], points | {"u": 0.0})


def cubic(x, y, c, orders=(0, 0)):
    for axis, order in enumerate(orders):
        c = np.polynomial.polynomial.polyder(c, order, axis=axis)
    return np.polynomial.polynomial.polyval2d(x, y - 300, c)


def layout(kind, rng):
    if kind == "scattered":
        return rng.uniform([0, 300], [2, 301], (300, 2)).T
    axes = (np.r_[low, rng.uniform(low, high, 6), high] for low, high in BOX.values())
    return rng.permutation(list(product(*axes))).T


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(["grid", "scattered"] * 2)))
def test_cubics_are_reproduced_with_their_derivatives(load, seed, kind):
    rng = np.random.default_rng(seed)
    c = rng.normal(size=(4, 4)) * (np.add.outer(range(4), range(4)) <= 3)
    (x, y), (px, py) = layout(kind, rng), layout("scattered", rng)
    loaded = load(problem("D + 2*D_x + 3*D_xy + D_yy"), d={"y": y, "D": cubic(x, y, c), "x": x})
    parts = {(0, 0): 1, (1, 0): 2, (1, 1): 3, (0, 2): 1}
    expected = sum(factor * cubic(px, py, c, orders) for orders, factor in parts.items())
    np.testing.assert_allclose(values(loaded, {"x": px, "y": py}), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["grid", "scattered"])
@pytest.mark.parametrize("method", ["cubic", "linear", "nearest"])
def test_it_passes_through_the_table(load, kind, method):
    x, y = layout(kind, rng := np.random.default_rng(0))
    table = {"x": x, "y": y, "D": rng.normal(size=len(x))}
    loaded = load(problem(interpolation=method), d=table)
    np.testing.assert_allclose(values(loaded, table), table["D"], atol=1e-7)


@pytest.mark.parametrize(("method", "rows"), [("linear", 200), ("cubic", 3100)])
def test_scattered_points_keep_a_plane_past_their_hull(load, method, rows):
    x, y = np.random.default_rng(0).uniform([0, 300], [2, 301], (rows, 2)).T
    loaded = load(problem("D + D_x", interpolation=method), d={"x": x, "y": y, "D": 3 * x - y})
    corners = {"x": np.array([0, 2.0]), "y": np.array([300, 301.0])}
    np.testing.assert_allclose(values(loaded, corners), [-297, -292], atol=1e-4)


def test_between_the_points_of_a_line(load):
    table = {"x": [2, 0, 0.5], "k": [4, 0, 1]}
    points = {"x": np.array([0.2, 0.3, 1.2, 1.3]), "y": np.full(4, 300.0)}
    for method, expected in (("linear", 2 * points["x"]), ("nearest", [0, 1, 1, 4])):
        loaded = load(problem(interpolation=method, columns={"D": "k"}), d=table)
        np.testing.assert_allclose(values(loaded, points), expected)


def test_a_stored_readout_needs_no_file_and_is_differentiable(load, tmp_path):
    x = np.linspace(0, 2, 50)
    content = problem("D", {"x": [0, 2]})
    stored = json.dumps(load(content, d={"x": x, "D": np.sin(x)}).readout.to_json())
    assert input_files(content, str(tmp_path / "mine.yaml")) == {"define.D": tmp_path / "d.csv"}
    (tmp_path / "d.csv").unlink()
    points = torch.tensor([[0.31], [1.7]], dtype=torch.float64, requires_grad=True)
    found = Readout.from_json(json.loads(stored)).evaluate(lambda x: x, points, [])
    (slope,) = torch.autograd.grad((table := found["shown"] - found["u"]).sum(), points)
    torch.testing.assert_close(table, points[:, 0].sin(), atol=1e-6, rtol=0)
    torch.testing.assert_close(slope, points.cos(), atol=1e-5, rtol=0)


def test_a_table_need_only_cover_the_places_that_use_it(load, refusal):
    content = {"domain": BOX, "define": {"D": {"file": "d.csv"}}}
    table = {"x": [0, 0.5, 1], "y": [300] * 3, "D": [1, 2, 3]}
    assert load(content | {"equations": {"inlet": "u = D at y = 300 if x < 1"}}, d=table)
    message = refusal(content | {"equations": {"inlet": "u = D if x < 1"}}, d=table)
    assert "does not cover equations.inlet: it has y from 300 to 300" in message


LINE = {"x": np.linspace(0, 2, 9), "D": np.arange(9)}
HALF = dict(
    zip("xyD", np.random.default_rng(0).uniform([0, 300, 0], [1, 301, 1], (99, 3)).T, strict=True)
)


@pytest.mark.parametrize(
    ("content", "table", "cause"),
    [
        (problem(), LINE | {"x": LINE["x"] * 0.99}, "it has x from 0 to 1.98"),
        (problem(), HALF, "it has no point near x = 1.9"),
        (problem(), LINE | {"y": 300 + LINE["x"] / 2}, "along one line"),
        (problem(), {"x": [0, 1, 1, 2], "D": [0, 1, 2, 3]}, "two values at x = 1"),
        (problem(), {"x": [0, 2], "k": [0, 1]}, "no column 'D'"),
        (problem(), {"T": [0, 2], "D": [0, 1]}, "no column named after a coordinate"),
        (problem(), LINE | {"D": np.where(LINE["x"] < 1, 1, 100)}, "swings to -"),
        (problem(interpolation="qubic"), LINE, "Did you mean 'cubic'?"),
        (problem("D_xxx"), LINE, "order 3 of the table 'D'"),
        (problem("D_xx", interpolation="linear"), LINE, "order 2 of the table 'D'"),
        (problem() | {"define": {"D": "d.csv"}}, LINE, "{file: d.csv}"),
    ],
)
def test_it_is_refused(refusal, content, table, cause):
    assert cause in refusal(content, d=table)
