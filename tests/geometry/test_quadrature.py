"""The rules of cut boxes: the divergence theorem, true measures, and who owns a shared face."""

from dataclasses import replace
from math import gamma, pi, sqrt

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import ellipe, j0

from pinnsweep.formulas.parser import parse_formula

STAR = [[0.9, 0.1], [0.3, 0.3], [0.1, 1], [-0.2, 0.3], [-0.8, 0.3], [-0.3, -0.2], [0.2, -0.9]]
ELL = [[-1, -1], [1, -1], [1, 0], [0, 0], [0, 1], [-1, 1]]
PLANE = {
    "disc": "x^2 + y^2 <= 1",
    "holes": "(x - 0.3)^2 + y^2 >= 0.16 and (x + 0.2)^2 + (y - 0.3)^2 >= 0.09",
    "union": "x^2 + y^2 <= 0.5 or (x - 0.5)^2 + (y - 0.2)^2 <= 0.3 or x + 2*y < -1.2",
    "ellipses": "x^2 + x*y + 3*y^2 <= 0.8 and 4*(x - 0.4)^2 + y^2 >= 0.5",
    "hyperbola": "x^2 - 3*x*y - y^2 <= 0.1 and y >= x^2 - 0.9",
    "stadium": "abs(x) <= 0.5 and abs(y) <= 0.5 or sqrt((abs(x) - 0.5)^2 + y^2) <= 0.5",
    "notch": "x <= 0 or y <= 0",
    "polygon": {"star": {"polygon": STAR}},
    "mixed": {"ell": {"polygon": ELL}, "hole": "x^2 + y^2 >= 0.25", "cut": "x + y >= -1.5"},
    "overlap": {"a": {"polygon": STAR, "keep": "outside"}, "b": {"polygon": ELL}},
    "wavy": "y <= 0.5 + 0.3*sin(4*x) and x^2 + (y - 0.3)^2 >= 0.1",
    "wing": "abs(y) >= 0.2*sqrt(abs(x)) - 0.15*x - 0.1*x^2 or x < 0",
    "dome": "y <= sqrt(0.5 - x^2)",
    "crossed lines": "x*y - 0.5*x >= 0 or x*y + x^2 > 0.5",
    "squircle": "x^4 + y^4 <= 0.7",
    "flower": "sqrt(x^2 + y^2) <= 0.7 + 0.15*cos(3*atan2(y, x))",
}
SOLID = {
    "ball": "x^2 + y^2 + z^2 <= 1",
    "balls": "x^2 + y^2 + z^2 >= 0.3 and (x - 0.4)^2 + (y - 0.3)^2 + (z - 0.2)^2 >= 0.2",
    "capped": "x^2 + y^2 + z^2 <= 0.7 or x + y + 2*z <= -0.5",
    "pipes": "x^2 + y^2 >= 0.25 and y^2 + z^2 >= 0.09",
    "prism": {"star": {"polygon": STAR}, "ball": "x^2 + y^2 + z^2 >= 0.2", "top": "z <= 0.3"},
    "cone": "(x - 0.3*z)^2 + y^2 <= 0.2*(z + 1.2)^2",
    "step": "x^2 + y^2 <= 0.5 or z <= 0",
}


@pytest.fixture
def shaped(shared_shape):
    return shared_shape


def boxes(dimensions, count):
    rng = np.random.default_rng(dimensions)
    for _ in range(count):
        ends = rng.uniform(-1, 1, (2, dimensions))
        # Half of the faces lie on round numbers, where the shapes have tangents and corners.
        ends = np.where(rng.random(ends.shape) < 0.5, np.round(2 * ends) / 2, ends)
        if (ends[0] != ends[1]).all():
            yield ends.min(axis=0), ends.max(axis=0)


@pytest.mark.parametrize("name", PLANE)
def test_the_divergence_theorem_holds_in_a_plane(shaped, name):
    shape = shaped(PLANE[name])
    assert max(shape.leak(*box) for box in [([-1, -1], [1, 1]), *boxes(2, 12)]) < 1e-10


@pytest.mark.parametrize("name", SOLID)
def test_the_divergence_theorem_holds_in_three_coordinates(shaped, name):
    shape = shaped(SOLID[name], "xyz")
    assert max(shape.leak(*box, order=6) for box in boxes(3, 3)) < 1e-7


@pytest.mark.parametrize("cells", [1, 4])
@pytest.mark.parametrize(
    ("region", "area", "length"),
    [
        (PLANE["disc"], pi, 2 * pi),
        (PLANE["notch"], 3, 8),
        (PLANE["stadium"], 1 + pi / 4, 2 + pi),
        ({"ell": {"polygon": ELL}}, 3, 8),
        ("x^2 + 4*y^2 <= 1", pi / 2, 4 * ellipe(0.75)),
        ("abs(x) + abs(y) <= 1", 2, 4 * sqrt(2)),
        ("x^2 >= y^2", 2, 4 + 4 * sqrt(2)),
        ("(x - 0.13)^2 + (y - 0.21)^2 >= 1e-10", 4 - 1e-10 * pi, 8 + 2e-5 * pi),
        ("exp((x - 0.13)^2 + (y - 0.21)^2) >= exp(1e-4)", 4 - 1e-4 * pi, 8 + 2e-2 * pi),
        ("x^4 + y^4 <= 1", 4 * gamma(1.25) ** 2 / gamma(1.5), None),
    ],
)
def test_a_tiling_gives_the_true_measures(shaped, region, area, length, cells):
    shape = shaped(region)
    assert shape.measure("", cells) == pytest.approx(area, abs=1e-10)
    assert length is None or shape.measure("on boundary", cells) == pytest.approx(length, abs=1e-10)


def test_a_ball_has_its_volume_and_area(shaped):
    shape = shaped("(x - 0.1)^2 + y^2 + z^2 <= 0.64", "xyz")
    assert shape.measure(order=5) == pytest.approx(4 / 3 * pi * 0.8**3, rel=1e-8)
    assert shape.measure("on cut", order=5) == pytest.approx(4 * pi * 0.64, rel=1e-8)


@pytest.mark.parametrize("cells", [1, 2, 4])
@pytest.mark.parametrize(
    ("place", "measure"),
    [
        ("on box", 6),
        ("on cut", 2),
        ("on boundary if x = 0", 1),
        ("on boundary if x > 0", 3),
        ("on boundary if x >= 0", 4),
        ("at x = 0", 2),
        ("at x = 0.5", 1),
        ("at y = 1", 1),
        ("at x = -1 if y < 0.3", 1.3),
        ("at x = 0, y = 0", 1),
        ("at x = 0, y = 1", 1),
        ("if x^2 + y^2 < 0.25", 3 * pi / 16),
    ],
)
def test_each_part_of_a_place_is_in_one_box(shaped, place, measure, cells):
    assert shaped(PLANE["notch"]).measure(place, cells) == pytest.approx(measure, abs=1e-11)


@pytest.mark.parametrize(
    ("test", "length"),
    [("normal(x) < 0", 2 + pi / 2), ("normal(x) + normal(y) > 1.2", np.arccos(1.2 / sqrt(2)))],
)
def test_a_test_may_read_the_normal(shaped, test, length):
    shape = shaped("x^2 + y^2 >= 0.25")
    assert shape.measure(f"on boundary if {test}", 2) == pytest.approx(length, abs=1e-10)


def test_a_boundary_on_a_face_belongs_to_the_inner_box(shaped):
    shape = shaped(PLANE["notch"])
    for text in ("on cut", "at x = 0"):
        assert shape.place(text).quadrature([0, 0.2], [1, 1], 3) == []
        assert len(shape.place(text).quadrature([-1, 0.2], [0, 1], 3)) == 1
    (piece,) = shape.place("on cut").quadrature([-1, 0.2], [0, 1], 3)
    assert piece.normals.tolist() == [[1, 0]] * 3
    (face,) = shape.place().quadrature([0, -1], [0, 1], 3)
    assert face.weights.sum() == pytest.approx(1)
    assert shape.place().quadrature([-1, -1], [-1, 1], 3) == []


@pytest.mark.parametrize("name", ["notch", "holes", "mixed"])
def test_an_uncut_box_is_one_tensor_rule(shaped, name):
    (piece,) = shaped(PLANE[name]).place().quadrature([-0.9, -0.5], [-0.6, 0.5], 4)
    nodes = np.polynomial.legendre.leggauss(4)[0]
    assert np.unique(piece.x[:, 1]) == pytest.approx(nodes / 2)
    assert len(piece.x) == 16


def test_boxes_may_be_tiny(shaped):
    shape = shaped(PLANE["mixed"])
    for size in (1e-4, 1e-8):
        low = np.array([0.0, 0.5]) - size * np.array([0.6, 0.3])
        assert shape.leak(low, low + size) < 1e-14 / size
        weights = sum(q.weights.sum() for q in shape.place().quadrature(low, low + size, 5))
        assert weights / size**2 == pytest.approx(0.42, rel=1e-3)


def test_shapes_are_extruded_along_time(shaped):
    shape = shaped(PLANE["disc"], "xyt")
    assert shape.measure("on boundary", 2) == pytest.approx(4 * pi)
    assert shape.measure("at t = -1", 2) == pytest.approx(pi)
    pieces = shape.place("on boundary").quadrature([0, 0, 0.5], [1, 1, 0.5], 4)
    assert np.allclose(pieces[0].normals, pieces[0].x * [1, 1, 0])


def test_breaks_split_pieces_and_remove_nothing(shaped):
    shape = shaped(PLANE["disc"])
    formula = parse_formula("where(0.4 < x < 0.4005, 1000, 0) + abs(y - x)", shape.scope)
    breaks = shape.domain.switches(formula)
    assert len(breaks) == 2
    assert shape.measure(breaks=breaks) == pytest.approx(pi, abs=1e-10)
    for piece in shape.place().quadrature([-1, -1], [1, 1], 6, breaks):
        x, y = piece.x.T
        assert np.ptp(1.0 * (y > x)) == np.ptp(1.0 * ((x > 0.4) & (x < 0.4005))) == 0


@pytest.mark.parametrize("cells", [1, 4])
def test_parts_and_their_interfaces(shaped, cells):
    shape = shaped(PLANE["notch"])
    below, disc = shape.test("y < 0"), shape.test("x^2 + y^2 < 0.25")
    assert shape.measure(shape.place().within(below), cells) == pytest.approx(2)
    assert shape.measure(shape.place("on boundary").within(below), cells) == pytest.approx(5)
    assert shape.measure(shape.place().edge(below), cells) == pytest.approx(1)
    assert shape.measure(shape.place().edge(disc), cells) == pytest.approx(0.75 * pi)
    assert shape.measure(shape.place().edge(disc, below), cells) == pytest.approx(0.5 * pi)
    for piece in shape.place().edge(disc).quadrature([-1, -1], [1, 1], 3):
        assert np.allclose(piece.normals, 2 * piece.x)


@pytest.mark.parametrize(
    ("region", "angles"),
    [
        (PLANE["disc"], []),
        (PLANE["stadium"], []),
        (PLANE["notch"], [90] * 5 + [270]),
        ({"ell": {"polygon": ELL}}, [90] * 5 + [270]),
        ("x^2 + y^2 <= 1 and y >= 0.5", [60, 60]),
        ("abs(x) + abs(y) >= 0.5", [90] * 4 + [270] * 4),
    ],
)
def test_corners_come_with_their_angles(shaped, region, angles):
    corners = shaped(region).domain.corners
    assert sorted(np.degrees(corners.angles)) == pytest.approx(angles)
    if angles[-2:] == [90, 270]:
        assert corners.x[corners.angles.argmax()].tolist() == [0, 0]


def test_an_interface_has_kinks_at_its_ends(shaped):
    shape = shaped({})
    ends = shape.place().edge(shape.test("x < 0.13")).kinks(shape.domain.centre, 1e-3)
    assert sorted(ends.tolist()) == [[0.13, -1], [0.13, 1]]


def test_two_walls_may_cross(shaped):
    shape = shaped("(x^2 + y^2 - 0.64)*(y - 0.3*x - 0.2) >= 0")
    distance = 0.2 / sqrt(1.09)
    cap = 0.64 * np.arccos(distance / 0.8) - distance * sqrt(0.64 - distance**2)
    for cells in (1, 3, 8):
        assert shape.measure(cells=cells) == pytest.approx(1.6 - 2 * cap + 0.64 * pi, rel=1e-10)


@pytest.mark.parametrize("place", ["", "on boundary", "at x = -1"])
def test_many_boxes_need_few_tests_of_membership(shaped, monkeypatch, place):
    shape = shaped(PLANE["holes"])
    place, (holes,), calls = replace(shape.place(place).locus), shape.domain.shapes, []
    contains = holes.contains
    monkeypatch.setattr(holes, "contains", lambda x: calls.append(x) or contains(x))
    assert shape.measure(place, cells=20) == pytest.approx(shape.measure(place), rel=1e-10)
    assert 0 < len(calls) < 20**2 / 10


def test_an_edge_that_bounds_miss_in_the_whole_domain_is_found_in_small_boxes(shaped):
    half = brentq(lambda x: j0(7 * x) - 0.9, 0, 0.3)
    shape = shaped("besselj(0, 7*(x - 0.5)) >= 0.9")
    assert shape.measure(cells=16) == pytest.approx(4 * half, rel=1e-10)


def test_two_oblique_breaks_may_cross(shaped):
    shape = shaped({})
    breaks = [shape.test(text) for text in ("y < 0.5*x", "y < -0.5*x")]
    pieces = shape.place().quadrature([-1, -1], [0.6, 1], 4, breaks)
    total = sum(q.weights @ (abs(q.x[:, 1]) < 0.5 * abs(q.x[:, 0])) for q in pieces)
    assert total == pytest.approx(0.5 + 0.18, rel=1e-12)
