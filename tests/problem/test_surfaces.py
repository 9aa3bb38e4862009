"""Surfaces and their normals, however they are written and in however many coordinates."""

import numpy as np
import pytest
from scipy import special, stats

from pinnsweep.formulas.parser import parse_test
from pinnsweep.formulas.scope import Scope
from pinnsweep.geometry.frame import Frame
from pinnsweep.geometry.shapes.margin import Margin
from pinnsweep.geometry.shapes.surfaces import trace

SQUARE = "domain: {x: [-1, 1], y: [-1, 1], t: [0, 1]}"


def cut(text, names="xy", low=-1):
    ones = np.ones(len(names))
    return Margin(Frame(tuple(names), low * ones, ones), parse_test(text, Scope(names)))


@pytest.mark.parametrize(
    "form",
    ["sign({}) >= 0", "({})^3 >= 0", "sqrt({}) >= 0", "1/({}) > 0", "sign({})*(2 + x) > 0.5"],
)
def test_normals_do_not_depend_on_how_a_cut_is_written(form):
    _, normals, shares = trace(cut(form.format("x + y")))
    np.testing.assert_allclose(normals, -(0.5**0.5), atol=1e-8)
    assert shares.sum() == pytest.approx(2**0.5, rel=0.01)
    x, normals, shares = trace(cut(form.format("x^2 + y^2 - 0.25")))
    np.testing.assert_allclose(normals, -2 * x, atol=1e-8)
    sectors, _ = np.histogram(np.arctan2(*x.T), 12, weights=shares)
    np.testing.assert_allclose(sectors, np.pi / 24, rtol=0.01)


def test_a_flat_margin_does_not_fill_a_small_hole():
    points = {"x": np.array([0.01, 0.01999, 0.02]), "y": np.zeros(3)}
    assert cut("(x^2 + y^2 - 0.02^2)^3 >= 0").keeps(points).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("n", "radius", "outward"), [(6, 1, 1), (9, 1, 1), (12, 1, 1), (10, 0.2, -1)]
)
def test_a_sphere_in_many_coordinates(n, radius, outward):
    names = "abcdefghjklm"[:n]
    squares = " + ".join(f"{name}^2" for name in names)
    x, normals, shares = trace(cut(f"{squares} {'<' if outward > 0 else '>'} {radius}^2", names))
    np.testing.assert_allclose(normals, outward * x / radius, atol=1e-12)
    assert len(np.unique(x, axis=0)) > 15_000
    area = 2 * np.pi ** (n / 2) / special.gamma(n / 2) * (radius / 2) ** (n - 1)
    assert shares.sum() == pytest.approx(area, rel=0.25)
    quintiles = 2 * stats.beta((n - 1) / 2, (n - 1) / 2).ppf(np.linspace(0, 1, 6)) - 1
    for direction in (np.eye(n)[0], np.ones(n) / n**0.5):
        slices, _ = np.histogram(normals @ direction, quintiles, weights=shares / shares.sum())
        np.testing.assert_allclose(slices, 0.2, atol=0.02)


def test_the_slanted_face_of_a_simplex():
    x, _, shares = trace(cut("a + b + c + d + e + f + g <= 1", "abcdefg", low=0))
    assert shares.sum() == pytest.approx(7**0.5 / 720, rel=0.15)
    np.testing.assert_allclose(np.average(x, 0, shares), 1 / 7, atol=0.01)
    np.testing.assert_allclose(np.average(x**2, 0, shares).mean(), 2 / 56, rtol=0.03)


@pytest.mark.parametrize(
    ("region", "relation", "refused"),
    [
        ("x^2 + y^2 <= 0.25", "u = diff(normal(x), x) + diff(normal(y), y) on cut", True),
        ("x^2 + y^2 >= 0.25", "diff(u_n, y) = 0 on boundary", True),
        ("y <= t*x", "diff(u_n, t) = 0 on cut", True),
        ("x^2 + y^2 >= 0.25", "u_nn + diff(u_n, t) = 0 on cut", False),
        ("x^2 + y^2 >= 0.25", "diff(u_n, y) = 0 on box", False),
        ("exp(x + y) <= 1", "diff(u_n, y) = 0 on cut", False),
    ],
)
def test_a_normal_is_differentiated_only_where_it_does_not_turn(
    load, refusal, region, relation, refused
):
    text = f"{SQUARE}\nregion: {{cut: {region}}}\nconditions: {{a: '{relation}'}}"
    if refused:
        assert "on 'cut', where the normal turns" in refusal(text)
    else:
        assert len(load(text).groups) == 1


@pytest.mark.parametrize(
    ("equation", "entry", "warning"),
    [
        ("u_t = u_xx", "ansatz: {u: x*(1 - x) + t*net}", "u_x differs by 2 "),
        ("u_t = u_xx", "ansatz: {u: sin(pi*x)*net}", "u_x differs by"),
        ("u_t = u_x", "ansatz: {u: x*(1 - x) + t*net}", "u_x differs by 2 "),
        ("u_t = -u_xxxx", "ansatz: {u: x^2*(1 - x)^2 + t*net}", "u_xxx differs by 24 "),
        ("u_t = u_xx", "exact: {u: x*(1 - x) - 2*t}", "u_x differs by 2 "),
        ("u_t = u_xx", "ansatz: {u: x^2*(1 - x)^2 + t*net}", None),
        ("u_t = -u_xxxx", "ansatz: {u: sin(400*pi*x) + t*net}", None),
    ],
)
def test_periodic_means_in_the_derivatives_too(load, equation, entry, warning):
    problem = load(
        f"domain: {{x: [0, 1], t: [0, 1]}}\nequations: {{a: {equation}}}\n{entry}\n"
        "conditions: {ring: periodic in x}"
    )
    found = [text for text in problem.warnings if "'periodic in x'" in text]
    assert [warning in text for text in found] == [True] * bool(warning)
