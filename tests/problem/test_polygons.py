"""Polygons against areas, perimeters and winding numbers that are worked out here."""

import json

import numpy as np
import pytest

from pinnsweep.geometry.samplers import sobol
from pinnsweep.problem import input_files
from pinnsweep.problem.reading.content import read_model
from pinnsweep.problem.readout import Readout

SQUARE = {"x": [-1, 1], "y": [-1, 1]}
TRIANGLE = [[0, 0], [0.8, 0], [0, 0.6]]


def rectangle(left, bottom, right, top):
    return [[left, bottom], [right, bottom], [right, top], [left, top]]


def hole(corners):
    return {"polygon": corners, "keep": "outside"}


def star(rng, smallest, largest):
    """A concave polygon, anticlockwise around the origin."""
    corners = rng.integers(8, 40)
    angles = (np.arange(corners) + rng.uniform(0, 0.9, corners)) * 2 * np.pi / corners
    return (rng.uniform(smallest, largest, corners) * [np.cos(angles), np.sin(angles)]).T


def area(corners):
    x, y = corners.T
    return (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def encloses(corners, x):
    rays = (corners @ [1, 1j]) - (x @ [1, 1j])[:, None]
    return abs(np.angle(np.roll(rays, -1, axis=1) / rays).sum(axis=1)) > np.pi


def points(region, place, domain=SQUARE, count=2048, **conditions):
    """The points of a place, and their normals if it has any."""
    content = {"domain": domain, "region": region, "equations": {"here": f"u = 0 {place}"}}
    (rule,) = read_model(content | {"conditions": conditions}, "mine.yaml")[0].rules
    found = rule.source.draw(sobol, (0, 1), range(1), count)
    x, normals = np.split(np.transpose(list(found.values())), [len(domain)], axis=1)
    return x, normals


@pytest.mark.parametrize("seed", range(12))
def test_a_random_polygon_with_a_hole(seed):
    rng = np.random.default_rng(seed)
    size = 10 ** rng.uniform(-6, 4) * np.array([1, 10 ** rng.uniform(-2, 2)])
    centre = size * rng.uniform(-20, 20, 2)
    outer, inner = (centre + size * star(rng, *radii) for radii in ((0.6, 1), (0.1, 0.35)))

    def typed(corners):
        corners = corners[:: rng.choice([-1, 1])].tolist()
        return corners + corners[: rng.integers(2)]

    domain = dict(zip("xy", np.transpose([centre - size, centre + size]).tolist(), strict=True))
    region = {"wall": {"polygon": typed(outer)}, "core": hole(typed(inner))}
    model, _ = read_model({"domain": domain, "region": region}, "mine.yaml")
    share = model.interior.acceptance * model.interior.patches.shares.sum()
    assert share == pytest.approx((area(outer) - area(inner)) / (4 * size.prod()), abs=0.01)
    x, _ = points(region, "", domain)
    assert (encloses(outer, x) & ~encloses(inner, x)).all()

    for name, corners, outward in (("wall", outer, 1), ("core", inner, -1)):
        x, normals = points(region, f"on {name}", domain)
        sides = np.roll(corners, -1, axis=0) - corners
        lengths = np.hypot(*sides.T)
        along = np.clip(((x[:, None] - corners) * sides).sum(axis=2) / lengths**2, 0, 1)
        gaps = abs((corners + along[..., None] * sides - x[:, None]) / size).max(axis=2)
        edge = gaps.argmin(axis=1)
        assert gaps.min(axis=1).max() < 1e-11
        exact = outward * sides[:, ::-1] * [1, -1] / lengths[:, None]
        np.testing.assert_allclose(normals, exact[edge], atol=1e-12)
        arcs = np.cumsum(lengths)[edge] - lengths[edge] * (1 - along[np.arange(len(x)), edge])
        np.testing.assert_allclose(np.diff(np.sort(arcs)), lengths.sum() / len(x), rtol=1e-4)
        by_divergence = lengths.sum() * ((x - centre) * normals).sum(axis=1).mean() / 2
        assert outward * by_divergence == pytest.approx(area(corners - centre), rel=0.05)


def test_edges_on_the_box_count_once():
    domain, wedge = {"x": [0, 8], "y": [0, 6]}, {"wall": {"polygon": [[0, 0], [8, 0], [0, 6]]}}
    for place in ("on wall", "on boundary"):
        _, normals = points(wedge, place, domain, 2400)
        found, counts = np.unique(normals, axis=0, return_counts=True)
        np.testing.assert_allclose(found, [[-1, 0], [0, -1], [0.6, 0.8]])
        np.testing.assert_allclose(counts, [600, 800, 1000], atol=2)
    assert (points(wedge, "on box", domain)[0].min(axis=1) == 0).all()
    assert (points(wedge, "on wall if x = 0", domain)[1] == [-1, 0]).all()


@pytest.mark.parametrize("far", [1, 0.9999999, 5])
def test_a_notch_takes_its_part_of_the_faces_away(far):
    notch = {"notch": hole(rectangle(0, 0, far, far))}
    for place, share in (("on boundary", 0.25), ("on notch", 1), ("on box", 0)):
        x, normals = points(notch, place)
        assert not (x > 0).all(axis=1).any()
        assert (x >= 0).all(axis=1).mean() == pytest.approx(share, abs=0.002)
        assert (normals[(x >= 0).all(axis=1)].sum(axis=1) == 1).all()


def test_holes_under_one_name_and_holes_that_touch():
    left, right = rectangle(-0.5, 0, 0, 0.5), rectangle(0, 0, 0.5, 0.5)
    x, _ = points({"holes": hole([left, rectangle(0.25, 0, 0.5, 0.25)])}, "on holes")
    assert (x[:, 0] <= 0).mean() == pytest.approx(2 / 3, abs=0.002)
    x, normals = points({"left": hole(left), "right": hole(right)}, "on left")
    assert (x[:, 0] < 0).all()
    assert (normals[:, 0] == 1).mean() == pytest.approx(1 / 3, abs=0.002)


def test_a_prism_through_time():
    domain = {"t": [0, 5], "z": [0, 1], **SQUARE}
    region = {"wall": {"polygon": TRIANGLE, "coordinates": ["x", "y"]}}
    x, normals = points(region, "on wall", domain, 4096)
    assert not normals[:, :2].any()
    slanted = x[normals[:, 2] > 0]
    np.testing.assert_allclose(slanted[:, 2:] @ [0.6, 0.8], 0.48)
    cells, _ = np.histogramdd(slanted[:, :3], 2, [(0, 5), (0, 1), (0, 0.8)])
    np.testing.assert_allclose(cells, 4096 / 2.4 / 8, rtol=0.05)
    x, normals = points(region, "on boundary", domain)
    ends = normals[:, 1] != 0
    assert ends.mean() == pytest.approx(0.12 / (0.12 + 1.2), abs=0.01)
    assert encloses(np.array(TRIANGLE), x[ends, 2:]).all()


def test_beside_an_inequality_and_periodic_faces():
    region = {"strip": {"polygon": rectangle(-1, 0, 1, 0.8)}, "bite": "x^2 + y^2 >= 0.25"}
    x, _ = points(region, "on strip", ring="periodic in x")
    assert np.isin(x[:, 1], [0, 0.8]).all()
    assert (x[:, 1] == 0).mean() == pytest.approx(1 / 3, abs=0.01)
    assert (points(region, "on bite")[0][:, 1] >= 0).all()


def test_a_stored_run_knows_its_region_without_the_file(load, tmp_path):
    content = {
        "domain": SQUARE,
        "constants": {"h": 0.9},
        "region": {
            "wall": {"polygon": "wall.csv", "columns": {"x": "east"}},
            "gaps": hole(["gap.csv", rectangle(0.5, "-h/2", 0.6, -0.4)]),
            "bore": "(x + 0.5)^2 + y^2 >= 0.02",
        },
        "equations": {"a": "u_x = 1"},
    }
    wall = {"y": [-1, -1, 0.9, 0.9], "east": [-1, 1, 1, -1]}
    problem = load(content, wall=wall, gap=dict(zip("xy", np.transpose(TRIANGLE), strict=True)))
    files = input_files(content, str(tmp_path / "mine.yaml")).values()
    assert [file.name for file in files] == ["wall.csv", "gap.csv"]
    for file in files:
        file.unlink()
    stored = json.loads(json.dumps(problem.readout.to_json()))
    kept = [[-0.9, 0], [1, 0.9], [0.266666, 0.4], [-0.5, 0.141421]]
    cut = [[0, 0.95], [0.1, 0.1], [0.55, -0.42], [-0.5, 0.141], [1.1, 0]]
    inside = Readout.from_json(stored).inside(np.array(kept + cut))
    assert inside.tolist() == [True] * 4 + [False] * 5
    del stored["margins"], stored["polygons"]  # as in format 1
    assert Readout.from_json(stored).inside(np.array(cut)).tolist() == [True] * 4 + [False]


@pytest.mark.parametrize(
    ("entry", "idle"),
    [
        (hole(rectangle(2, 2, 3, 3)), True),
        ({"polygon": rectangle(-1, -1, 1000, 1000)}, True),
        ({"polygon": rectangle(-1, -1, 1, 1)}, False),
    ],
)
def test_a_polygon_that_cuts_nothing(entry, idle):
    model, _ = read_model({"domain": SQUARE, "region": {"wall": entry}}, "mine.yaml")
    assert model.idle_cuts == ("wall",) * idle


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{polygon: [[0, 0], [1, 1], [1, 0], [0, 1]]}", "touches itself at x = 0.5, y = 0.5"),
        ("{polygon: [[0, 0], [0.5, 0.5], [1, 1]]}", "encloses no area"),
        ("{polygon: [[0, 0], [1, 1], [0, 0]]}", "at least three corners"),
        ("{polygon: [(0, 0), (1, 0), (0, 1)]}", "two numbers in square brackets"),
        ("{polygon: [[0, 0], [1, 0, 0], [0, 1]]}", "corner 2 is '[1, 0, 0]'"),
        ("{polygon: [[0, 0], [1, x], [0, 1]]}", "it depends on x"),
        ("{polygon: [[2, 2], [3, 2], [2, 3]]}", "nothing is left of the box"),
        ("{polygon: absent.csv}", "there is no file 'absent.csv'"),
        ("{polygon: []}", "it has no corners"),
        (f"{{polygon: {TRIANGLE}, keep: out}}", "outside for a hole"),
        (f"{{polygon: {TRIANGLE}, coordinates: [x, t]}}", "'t' is not a coordinate of space"),
        ("outline.csv", "{polygon: outline.csv}"),
        (TRIANGLE, "{polygon: outline.csv}"),
    ],
)
def test_refusals(refusal, entry, message):
    box = "domain: {x: [0, 1], y: [0, 1], t: [0, 1]}"
    assert message in refusal(f"{box}\nequations: {{a: u = 1}}\nregion: {{wall: {entry}}}")
