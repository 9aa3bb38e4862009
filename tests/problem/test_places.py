"""Points lie where they should, as evenly as they should, with the right normals."""

import numpy as np
import pytest
from scipy.special import ellipeinc
from scipy.stats import qmc

from pinnsweep.geometry.samplers import sobol_integers
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError

SQUARE = {"x": [-1, 1], "y": [-1, 1]}
SAMPLERS = ["sobol", "random", "lhs", "grid"]


@pytest.fixture
def points(load, term_values):
    """A place's points and normals, read back from the terms that an engine would get."""

    def points(place, domain=SQUARE, region=None, count=2000, sampler="sobol", **conditions):
        walls = [name for name in domain if name != "t"] * place.startswith(("on", "at x = 1"))
        rules = {"here": f"u = 0 {place}", **{x: f"u = -normal({x}) {place}" for x in walls}}
        content = {"domain": domain, "region": region, "equations": rules, "scaling": "none"}
        problem = load(content | {"conditions": conditions})
        (sample,) = problem.draw(problem.sampling(count, count, sampler), seed=3)
        values = term_values(problem, [sample], lambda inputs, *_: 0 * inputs[:, 0])
        low, high = np.array(list(domain.values())).T
        x = (low + high) / 2 + (high - low) / 2 * sample.inputs
        return x, np.array([values[name] for name in walls]).T

    return points


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_l_shape(points, sampler):
    notch = {"notch": "x <= 0 or y <= 0"}
    inside, _ = points("", region=notch, sampler=sampler)
    assert not (inside > 0).all(axis=1).any()
    np.testing.assert_allclose(inside.mean(axis=0), -1 / 6, atol=0.04)

    x, normals = points("on boundary", region=notch, sampler=sampler)
    sides = [(0, -1, -1, 2), (1, -1, -1, 2), (0, 1, 1, 1), (1, 1, 1, 1), (0, 0, 1, 1), (1, 0, 1, 1)]
    counted = 0
    for axis, position, outward, length in sides:
        on_side = x[:, axis] == position
        assert on_side.mean() == pytest.approx(
            length / 8, abs=0.03 if sampler == "random" else 0.015
        )
        assert (normals[on_side] == outward * np.eye(2)[axis]).all()
        counted += on_side.sum()
    assert counted == len(x)


def test_an_ellipse_is_even_in_arc_length(points):
    domain = {"x": [-3, 3], "y": [-1, 1]}
    x, normals = points("on rim", domain, {"rim": "x^2/9 + y^2 <= 1"}, count=512)
    np.testing.assert_allclose(x[:, 0] ** 2 / 9 + x[:, 1] ** 2, 1, atol=1e-12)
    gradient = x / [9, 1]
    np.testing.assert_allclose(normals, gradient / np.hypot(*gradient.T)[:, None], atol=1e-12)
    arcs = np.sort(3 * ellipeinc(np.arctan2(x[:, 0] / 3, x[:, 1]), 8 / 9))
    perimeter = 12 * ellipeinc(np.pi / 2, 8 / 9)
    assert np.diff(arcs).max() < 2.2 * perimeter / 512
    assert np.ptp(arcs - np.arange(512) * perimeter / 512) < 0.01 * perimeter


def test_a_small_hole_points_inwards_and_lasts_through_time(points):
    domain = {**SQUARE, "t": [0, 5]}
    x, normals = points("on hole", domain, {"hole": "(x - 0.3)^2 + y^2 >= 0.01^2"})
    np.testing.assert_allclose(normals, ([0.3, 0] - x[:, :2]) / 0.01, atol=1e-9)
    angles = np.arctan2(*normals.T)
    cells, *_ = np.histogram2d(angles, x[:, 2], bins=5, range=[(-np.pi, np.pi), (0, 5)])
    np.testing.assert_allclose(cells, 80, rtol=0.1)


def test_a_sphere_is_even_in_area(points):
    cube = {**SQUARE, "z": [-1, 1]}
    x, normals = points("on boundary", cube, {"ball": "x^2 + y^2 + z^2 < 1"}, count=4000)
    np.testing.assert_allclose(normals, x, atol=1e-12)
    for direction in ([1, 0, 0], np.ones(3) / 3**0.5):  # Archimedes: equal slices, equal areas
        np.testing.assert_allclose(np.histogram(x @ direction, 5, (-1, 1))[0], 800, rtol=0.05)


def test_a_diagonal_edge_is_counted_once(points):
    x, normals = points("on boundary", {"x": [0, 1], "y": [0, 1]}, {"slope": "x + y <= 1"})
    slanted = (x > 0).all(axis=1)
    assert slanted.mean() == pytest.approx(2**0.5 / (2 + 2**0.5), abs=0.005)
    np.testing.assert_allclose(normals[slanted], 0.5**0.5)


def test_a_moving_end(points):
    x, normals = points("on front", {"x": [0, 2], "t": [0, 1]}, {"front": "x <= 1 + t^2/2"})
    np.testing.assert_allclose(x[:, 0], 1 + x[:, 1] ** 2 / 2)
    assert (normals == 1).all()


def test_a_cut_is_tight_along_a_face_too(points):
    half = {"x": [-1, 1], "y": [0, 1]}
    x, _ = points("on half", half, {"half": "y >= 0 and x^2 + y^2 <= 1"})
    assert 0.2 < (x[:, 1] == 0).mean() < 0.4


def test_box_and_periodic_faces(points):
    x, _ = points("on box", region={"hole": "x^2 + y^2 > 0.25"})
    assert (abs(x).max(axis=1) == 1).all()
    x, _ = points("on boundary", ring="periodic in x")
    assert (abs(x[:, 1]) == 1).all()
    x, _ = points("on boundary", {"x": [0, 1], "t": [0, 1]})
    assert np.isin(x[:, 0], [0, 1]).all()


def test_an_inflow_boundary(points):
    x, _ = points("on boundary if normal(x) < 0 and y > 0", region={"disc": "x^2 + y^2 < 1"})
    assert (np.sign(x) == [-1, 1]).all()


def test_a_thin_place_refuses_too_many_points(load):
    problem = load({"domain": SQUARE, "equations": {"a": "u = 0 if abs(x - y) < 0.002"}})
    with pytest.raises(InputError, match="too thin to draw 1,000,000 points"):
        problem.sampling(points=10**6)


def test_parts_of_edges_and_points(points):
    x, normals = points("at x = 1 if 0.2 < y < 0.201")
    assert len(x) == 2000
    assert (normals == [1, 0]).all()
    np.testing.assert_allclose([x[:, 1].min(), x[:, 1].max()], [0.2, 0.201], atol=1e-5)
    np.testing.assert_allclose(points("at x = 0.1 + 0.2, y = -1")[0], [[0.3, -1]])
    x, normals = points("on boundary", {"x": [0, 1]}, {"gap": "abs(x - 0.5) >= 0.25"})
    pairs = sorted(zip(x[:, 0].round(12), normals[:, 0], strict=True))
    assert pairs == [(0, -1), (0.25, 1), (0.75, -1), (1, 1)]


def test_sobol_is_the_published_sequence():
    ours = sobol_integers(1024, limits.COORDINATES) / 2**32
    theirs = qmc.Sobol(limits.COORDINATES, scramble=False).random(1024)
    assert sorted(map(tuple, ours)) == sorted(map(tuple, theirs))


def test_latin_hypercube_and_grid(points):
    x, _ = points("", count=50, sampler="lhs")
    assert (np.sort((x + 1) // 0.04, axis=0) == np.arange(50)[:, None]).all()
    x, _ = points("", count=100, sampler="grid")
    np.testing.assert_allclose(np.unique(x), np.linspace(-0.9, 0.9, 10))


MIXED = """
domain: {x: [0, 1], y: [0, 1]}
region: {corner: x + y < 1.2}
equations: {inside: u_xx = y}
conditions: {edge: u = x on boundary, pin: 'u = 0 at x = 0, y = 0'}
data: {rows: rows.csv}
"""
ROWS = {"x": np.linspace(0, 0.5, 10), "y": np.zeros(10), "u": np.arange(10.0)}


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("batch", [0, 3])
def test_draws_do_not_depend_on_how_they_are_asked_for(load, sampler, batch):
    problem = load(MIXED, rows=ROWS)
    sampling = problem.sampling(5, 7, sampler, resample=2, batch=batch)
    together = problem.draw(sampling, seed=1, first=2, draws=40)
    apart = zip(*(problem.draw(sampling, 1, first) for first in range(2, 42)), strict=True)
    for whole, parts, count in zip(together, apart, problem.counts(sampling), strict=True):
        assert len(whole.inputs) == 40 * count
        np.testing.assert_array_equal(whole.inputs, np.concatenate([p.inputs for p in parts]))
        np.testing.assert_array_equal(whole.columns, np.concatenate([p.columns for p in parts]))
    assert (together[0].inputs.sum(axis=1) < 0.4).all()
    if sampler != "grid":
        distinct = len(np.unique(together[0].inputs, axis=0))
        assert distinct == 5 * (20 if batch else 40)
        assert not np.isin(problem.draw(sampling, 2, 2)[0].inputs, together[0].inputs).any()


def test_a_pass_of_minibatches_takes_each_row_once(load):
    problem = load(MIXED, rows=ROWS)
    passes = problem.draw(problem.sampling(batch=2), 0, draws=10)[-1].inputs[:, 0].reshape(2, 10)
    np.testing.assert_allclose(np.sort(passes), [2 * ROWS["x"] - 1] * 2)
    assert (passes[0] != passes[1]).any()


def test_adaptive_points_must_be_redrawn(load):
    problem = load("{domain: {x: [-1, 1]}, equations: {a: u_x = 1}, conditions: {b: u = 0 on box}}")
    with pytest.raises(InputError, match="Set resample=250"):
        problem.sampling(sampler="adaptive", resample=0)


def test_settings_that_do_not_apply_are_dropped(load):
    problem = load("{domain: {x: [-1, 1]}, equations: {a: u_x = 1}, conditions: {b: u = 0 on box}}")
    assert problem.sampling(None, 9, "grid", 5, 16) == problem.sampling(sampler="grid")
    fit = load("{domain: {x: [0, 1]}, data: {rows: rows.csv}}", rows=ROWS)
    assert fit.sampling(5, 5, "lhs", 5, 10) == fit.sampling()
