"""Mesh files as people make them: coarse, in other coordinates, and with data at their nodes."""

from math import pi

import meshio
import numpy as np
import pytest
from scipy.spatial import ConvexHull, Delaunay

import pinnsweep
from pinnsweep.problem import load_problem
from pinnsweep.problem.reading.content import read_model
from pinnsweep.support.errors import InputError
from pinnsweep.trained.predict import predict


@pytest.fixture
def plate(tmp_path):
    """A plate from (1, 0) to (3, 1), whose u is the first coordinate plus ten times the second."""
    x = np.stack(np.meshgrid(np.linspace(1, 3, 5), np.linspace(0, 1, 4)), -1).reshape(-1, 2)
    mesh = meshio.Mesh(np.c_[x, 0 * x[:, 0]], [("triangle", Delaunay(x).simplices)])
    mesh.point_data["u"] = x @ [1, 10]
    mesh.write(path := tmp_path / "plate.vtu")
    return str(path)


def rows(content):
    (rule,) = read_model(content, "mine.yaml")[0].rules
    return rule.source.training


@pytest.mark.parametrize(
    ("entry", "domain", "names"),
    [
        ({}, {}, "xy"),
        ({}, {"x": [2, 6], "z": [0, 2]}, "xz"),
        ({"coordinates": ["r", "z"]}, {}, "rz"),
        ({"coordinates": ["y", "x"]}, {}, "yx"),
        ({"coordinates": ["r", "z"]}, {"z": [0, 2], "r": [2, 6]}, "rz"),
    ],
)
def test_data_have_the_unit_and_the_coordinates_of_the_region(plate, entry, domain, names):
    region = {"plate": {"mesh": plate, "unit": 2, **entry}}
    found = rows({"domain": domain, "region": region, "data": {"nodes": plate}})
    first, second = (found[name] for name in names)
    assert found["measured(u)"] == pytest.approx((first + 10 * second) / 2)
    assert len(first) == 20


def test_the_constant_z_of_a_flat_mesh_is_not_taken_for_its_second_coordinate(plate):
    content = {"domain": {"r": [1, 3], "z": [0, 1]}}
    with pytest.raises(InputError, match=r"its z is constant.*\{r: x, z: y\}"):
        rows(content | {"data": {"nodes": {"file": plate, "columns": {"r": "x"}}}})
    found = rows(content | {"data": {"nodes": {"file": plate, "columns": {"r": "x", "z": "y"}}}})
    assert found["measured(u)"] == pytest.approx(found["r"] + 10 * found["z"])


def test_a_mesh_is_both_the_shape_and_the_data_of_a_problem(plate, tmp_path):
    content = {
        "region": {"plate": {"mesh": plate}},
        "equations": {"heat": "laplacian(u) = 0"},
        "conditions": {"flux": "u_n = normal(x) + 10*normal(y) on plate"},
        "data": {"nodes": plate},
        "exact": {"u": "x + 10*y"},
    }
    problem = load_problem(content, str(tmp_path / "mine.yaml"))
    assert problem.warnings == ()
    assert problem.mismatch == pytest.approx({"heat": 0, "flux": 0}, abs=1e-12)
    assert [len(sample.inputs) for sample in problem.draw(problem.sampling(), 0)] == [512, 128, 20]


def test_a_coarse_ball_is_round_although_some_of_its_facets_meet_sharply(shaped, tmp_path):
    x = np.random.default_rng(3).normal(size=(30, 3))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    meshio.Mesh(x, [("triangle", ConvexHull(x).simplices)]).write(path := tmp_path / "ball.vtu")
    shape = shaped({"ball": {"mesh": str(path)}}, {x: [-1.1, 1.1] for x in "xyz"})
    points = np.random.default_rng(0).uniform(-1, 1, (5000, 3))
    assert (shape.domain.in_shapes(points) == (np.linalg.norm(points, axis=1) < 1)).all()
    assert shape.measure(order=4) == pytest.approx(4 / 3 * pi, rel=1e-6)


def test_a_mesh_file_may_be_the_place_of_a_material(shaped, plate):
    materials = {"insert": {"where": {"mesh": plate, "unit": 0.25}, "k": 1}, "rest": {"k": 2}}
    shape = shaped({}, materials=materials)
    assert shape.measure("in insert") == pytest.approx(2 / 16)
    assert shape.measure("between insert and rest") == pytest.approx(6 / 4)


def test_the_points_of_predict_have_the_coordinates_of_the_region(plate, sharing_workers):
    problem = f"""
        region: {{plate: {{mesh: {plate}, coordinates: [b, a]}}}}
        equations: {{heat: u_aa + u_bb = 0}}
        conditions: {{rim: u = b + 10*a on plate}}"""
    with sharing_workers(turned=problem) as folder:
        (run,) = pinnsweep.sweep("pde=turned net=local subdomains=1x1")["run"]
        predict([run], plate, out=folder / "turned.csv")
    found = np.genfromtxt(folder / "turned.csv", delimiter=",", names=True, encoding="utf-8-sig")
    assert found["u"] == pytest.approx(meshio.read(plate).point_data["u"], abs=1e-6)
