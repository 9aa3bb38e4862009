"""Values at points, integrals and peaks of known fields, against closed forms."""

from math import exp, pi, sqrt

import numpy as np
import pytest

from pinnsweep import InputError
from pinnsweep.problem.reading.content import read_model
from pinnsweep.quantities.fields import Fields
from pinnsweep.quantities.reading import QuantityReader
from pinnsweep.quantities.settling import estimated_error, has_settled

HOLE = {"hole": "(x - 1)^2 + (y - 0.5)^2 >= 0.09"}
NOTCH = {"notch": {"polygon": [[1, 0], [2, 0], [2, 0.5]], "keep": "outside"}}
PLANE, STRIP = {"x": [0, 2], "y": [0, 1]}, {"x": [0, 2], "t": [0, 1]}
CUBE = {"x": [0, 2], "y": [0, 1], "z": [0, 1]}


def square(x, wanted):
    """u is the sum of the squares of the coordinates."""
    by_order = (lambda k: (x**2).sum(axis=1), lambda k: 2 * x[:, k], lambda k: 2 + 0 * x[:, k])
    return {name: by_order[sum(n)](np.argmax(n)) for name, (_, n) in wanted.items()}


def formulas(text, domain, region=None, **more):
    content = {"domain": domain, "region": region, "equations": {"e": "u = 2"}} | more
    return QuantityReader(*read_model(content, "own.yaml")).read("q", text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("integral(k, rod)", 3 * 0.09 * pi),
        ("integral(k) in rest", 2 - 0.09 * pi),
        ("integral(k*u_n) between rod and rest", 3 * 4 * 0.09 * pi),
        ("integral(k*u_n) between rest and rod", -4 * 0.09 * pi),
        ("max(k*x, rod)", 3 * 1.3),
        ("max(k*x) in rest", 2),
        ("min(k*x) between rod and rest", 3 * 0.7),
    ],
)
def test_materials_and_interfaces_are_places(text, expected):
    materials = {"rest": {"where": HOLE["hole"], "k": 1}, "rod": {"k": 3}}
    assert found(text, PLANE, materials=materials)[0] == pytest.approx(expected, 1e-8)


def found(text, domain, region=None, fields=None, **more):
    formula = formulas(text, domain, region, **more)["q"]
    assert not formula.free
    return formula.find(fields or Fields(square), formula.model.domain.centre)


@pytest.mark.parametrize(
    ("text", "domain", "region", "expected", "tolerance"),
    [
        ("integral(u)", PLANE, None, 10 / 3, 1e-13),
        ("integral(1)", PLANE, HOLE, 2 - 0.09 * pi, 1e-11),
        ("integral(1, hole)", PLANE, HOLE, 0.6 * pi, 1e-11),
        ("integral(u_n) on hole", PLANE, HOLE, -4 * 0.09 * pi, 1e-11),
        ("integral(u_n, boundary)", PLANE, HOLE, 4 * (2 - 0.09 * pi), 1e-11),
        ("integral(u_n, box)", PLANE, HOLE, 8, 1e-13),
        ("integral(u_n) at x = 2 if y < 1/3", PLANE, None, 4 / 3, 1e-13),
        ("integral(u_n, boundary)", PLANE, NOTCH, 4 * 1.75, 1e-11),
        ("integral(u)/integral(1) at t = 0.5", STRIP, None, 4 / 3 + 0.25, 1e-13),
        ("integral(integral(u, x), t)", STRIP, None, 10 / 3, 1e-13),
        ("integral(u_n, boundary) at t = 1", STRIP, None, 4, 1e-13),
        ("integral(1) at t = 0.3", STRIP, {"front": "x <= 1 + t"}, 1.3, 1e-8),
        ("integral(u, x, 1, 0) at t = 0", STRIP, None, -1 / 3, 1e-13),
        ("integral((x - s)*u(s), s, 0, x) at x = 2", {"x": [0, 3]}, None, 16 / 12, 1e-13),
        ("u_xx + u_y at x = 1, y = 0.25", PLANE, None, 2.5, 1e-13),
        ("integral(where(0.4 < x < 0.4005, 2000, 0))", PLANE, None, 1, 1e-11),
        (
            "integral(where(s < x/7, 7, 0)*u(s), s, 0, x) at x = 2",
            {"x": [0, 3]},
            None,
            8 / 147,
            1e-12,
        ),
        ("integral(1, boundary)", CUBE | {"w": [0, 1]}, HOLE, 14 + 0.6 * pi - 0.36 * pi, 1e-3),
        ("integral(1, hole)", CUBE, HOLE, 0.6 * pi, 1e-11),
    ],
)
def test_an_integral_is_one_number(text, domain, region, expected, tolerance, monkeypatch):
    monkeypatch.setattr("pinnsweep.geometry.cubature.SCATTERED", 2**13)
    assert found(text, domain, region)[0] == pytest.approx(expected, rel=tolerance)


def test_an_integral_over_space_changes_with_time():
    mass, x = formulas("integral(u)", STRIP)["q"], np.array([[0, 0.5], [1, 1.0], [2, 0.5]])
    assert mass.free == {1}
    assert mass(Fields(square), x) == pytest.approx(8 / 3 + 2 * x[:, 1] ** 2)


@pytest.mark.parametrize(
    ("text", "domain", "expected"),
    [
        ("(u at x = 2, y = 1) - (u_x at x = 0.5, y = 0)", PLANE, 4),
        ("(u at x = 2) - (u at x = 1) at t = 0.5", STRIP, 3),
        ("(integral(u_n) at x = 2) / (max(u) at x = 0)", PLANE, 4),
        ("integral(u - (u at x = 2, y = 1))", PLANE, 10 / 3 - 10),
        ("(grad(u) at x = 2, y = 0.25)[y]", PLANE, 0.5),
    ],
)
def test_brackets_hold_a_place(text, domain, expected):
    assert found(text, domain)[0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("text", "frame", "other", "expected"),
    [
        ("integral(1)", "axisymmetric", "z", 3 * pi),
        ("integral(1, boundary)", "axisymmetric", "z", 12 * pi),
        ("integral(1, boundary)", "polar", "theta", 5),
        ("integral(1) at theta = 0.5", "polar", "theta", 1),
        ("integral(1) at r = 2", "polar", "theta", 2),
    ],
)
def test_integrals_have_the_measure_of_the_frame(text, frame, other, expected):
    assert found(text, {"r": [1, 2], other: [0, 1]}, frame=frame)[0] == pytest.approx(expected)


def test_a_vector_is_a_quantity_for_each_component():
    both, x = formulas("integral(grad(u))", PLANE), np.zeros((1, 2))
    values = {name: formula(Fields(square), x)[0] for name, formula in both.items()}
    assert values == pytest.approx({"q.x": 4, "q.y": 2})


FAR = sqrt(1.25)  # from the origin to the centre of the hole


@pytest.mark.parametrize(
    ("text", "domain", "region", "expected", "place"),
    [
        ("max(u)", PLANE, None, 5, [2, 1]),
        ("-2*min(u + 1)", PLANE, HOLE, -2, [0, 0]),
        ("max(u, hole)", PLANE, HOLE, (FAR + 0.3) ** 2, np.array([1, 0.5]) * (1 + 0.3 / FAR)),
        ("max(u_n) on hole", PLANE, HOLE, 2 * FAR - 0.6, np.array([1, 0.5]) * (1 - 0.3 / FAR)),
        ("min((x - 1.1)^2 + (y - 0.5)^2)", PLANE, HOLE, 0.04, [1.3, 0.5]),
        ("max(x - y)", PLANE, NOTCH, 1.5, [2, 0.5]),
        ("max(x*y) if x^2 + y^2 < 1", PLANE, None, 0.5, [sqrt(0.5)] * 2),
        ("max(where(x^2 + y^2 < 1, 3*x*y, 0))", PLANE, None, 1.5, [sqrt(0.5)] * 2),
        ("max(1 - 300*(x - y - 0.3)^2 - (x + y - 1)^2)", PLANE, None, 1, [0.65, 0.35]),
        (
            "max(sin(9*x)*sin(9*y) - ((x - 7*pi/18)^2 + (y - pi/6)^2)/1e3)",
            PLANE,
            None,
            1,
            [7 * pi / 18, pi / 6],
        ),
        ("max(u*exp(-x)) at t = 0", STRIP | {"x": [0, 3]}, None, 4 * exp(-2), [2]),
        ("min(integral((t - 0.4)^2 + x))", STRIP, None, 2, [0.4]),
        ("max(u, hole)", CUBE, HOLE, (FAR + 0.3) ** 2 + 1, [1 + 0.3 / FAR, 0.5 + 0.15 / FAR, 1]),
    ],
)
def test_a_peak_is_found_with_its_place(text, domain, region, expected, place):
    value, where = found(text, domain, region)
    assert value == pytest.approx(expected, rel=1e-7)
    assert list(where.values()) == pytest.approx(place, abs=1e-3)


def test_a_piecewise_solution_is_taken_box_by_box():
    """One subdomain in 1e10 of the area holds all of the integral, and the peak."""
    xs, ys = [0, 0.7, 0.70002, 2], [0, 0.3, 0.30001, 1]
    boxes = [[[xs[i], ys[j]], [xs[i + 1], ys[j + 1]]] for i in range(3) for j in range(3)]

    def spike(x, wanted):
        inside = ((boxes[4][0] <= x) & (x <= boxes[4][1])).all(axis=1)
        return {"u": np.where(inside, 1e10, 0.0)}

    fields = Fields(spike, subdomains=np.array(boxes))
    assert found("integral(u)", PLANE, fields=fields)[0] == pytest.approx(2, rel=1e-9)
    assert found("max(u)", PLANE, fields=fields)[0] == 1e10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u_n", "only on a boundary"),
        ("max(u_n)", "only on a boundary"),
        ("integral(u, hol)", "Did you mean 'hole'"),
        ("u on hole", "where to integrate"),
        ("u + hole", "is a place"),
        ("integral(u) if u > 1", "only the coordinates"),
        ("diff(integral(u, y), x)", "inside it"),
        ("diff(max(u), x)", "inside it"),
        ("max(grad(u))", "norm"),
        ("(u at x = 1, y = 0.5)", "selects no points"),
        ("v_x", "not a field"),
    ],
)
def test_a_formula_without_a_value_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        formulas(text, PLANE, HOLE)


RESIDUALS = [10.0**-k for k in range(1, 8)]


@pytest.mark.parametrize("ratio", [0.01, 0.1, 0.4, 0.6])
def test_the_estimate_holds_however_slowly_a_value_converges(ratio):
    values = [2 - ratio**k for k in range(1, 8)]
    assert 2 - values[-1] <= 3 * estimated_error(RESIDUALS, values) < 2


@pytest.mark.parametrize(
    "values", [[*range(1, 8)], [-(2.0**k) for k in range(7)], [1, 2, 3, 4, 5, 6, 6 + 1e-9]]
)
def test_a_value_that_keeps_growing_has_no_estimate_and_asks_for_no_more(values):
    assert estimated_error(RESIDUALS, values) == np.inf
    assert has_settled(RESIDUALS, values, 1e-12)
    assert not has_settled(RESIDUALS[:3], values[:3], 1e-3)
