"""Triangles and tetrahedra that fit a region, against its areas and volumes."""

from math import factorial, pi

import numpy as np
import pytest

from pinnsweep.formulas.parser import parse_test
from pinnsweep.geometry.tetrahedra import tetrahedra
from pinnsweep.geometry.triangles import triangles
from pinnsweep.problem.reading.content import read_model

PLANE = {"x": [0, 2], "y": [0, 1]}
HOLE = "(x - 1)^2 + (y - 0.5)^2 >= 0.09"


def read(domain, **region):
    content = {"domain": domain, "region": region, "equations": {"e": "u = 1"}}
    model, scope = read_model(content, "own.yaml")
    return model.domain, scope


def sizes(nodes, cells):
    sides = nodes[cells[:, 1:]] - nodes[cells[:, :1]]
    return np.sqrt(abs(np.linalg.det(sides @ sides.swapaxes(1, 2)))) / factorial(sides.shape[1])


def rim(cells):
    """Return the faces that only one cell has."""
    faces = [np.delete(cells, k, axis=1) for k in range(cells.shape[1])]
    faces, counts = np.unique(np.sort(np.vstack(faces), axis=1), axis=0, return_counts=True)
    return faces[counts == 1]


@pytest.mark.parametrize(
    ("domain", "shape", "area", "perimeter", "tolerance"),
    [
        (PLANE, HOLE, 2 - 0.09 * pi, 6 + 0.6 * pi, 1e-3),
        (PLANE, "(x - 1)^2 + (y - 0.5)^2 >= 1e-4", 2 - 1e-4 * pi, 6 + 0.02 * pi, 1e-4),
        (PLANE, "x <= 1.23 or y <= 0.017", 1.23 + 0.77 * 0.017, 6, 1e-9),
        (PLANE, {"polygon": [[0, 0], [2, 0], [0.8, 0.9]]}, 0.9, 3.5 + 1.45**0.5, 1e-9),
        (PLANE | {"z": [0, 1]}, HOLE, 2 - 0.09 * pi, 6 + 0.6 * pi, 1e-3),
        ({"x": [0, 2], "t": [0, 1]}, "x <= 1 + t/2", 1.25, 3.5 + 1.25**0.5, 1e-2),
    ],
)
def test_triangles_fill_the_region(domain, shape, area, perimeter, tolerance):
    nodes, cells = triangles(read(domain, shape=shape)[0], 24)
    assert sizes(nodes, cells).sum() == pytest.approx(area, rel=tolerance)
    assert sizes(nodes, rim(cells)).sum() == pytest.approx(perimeter, rel=tolerance)


def test_triangles_follow_interfaces_and_small_subdomains():
    domain, scope = read(PLANE)
    xs, ys = [0, 0.7, 0.701, 2], [0, 0.3, 0.303, 1]
    boxes = [[[xs[i], ys[j]], [xs[i + 1], ys[j + 1]]] for i in range(3) for j in range(3)]
    nodes, cells = triangles(domain, 24, [parse_test("y < 0.3", scope)], np.array(boxes))
    is_lower = nodes[cells, 1] < 0.3
    assert (is_lower.all(axis=1) == is_lower.any(axis=1)).all()
    assert sizes(nodes, cells[is_lower[:, 0]]).sum() == pytest.approx(0.6, rel=1e-5)
    assert ((boxes[4][0] < nodes) & (nodes < boxes[4][1])).all(axis=1).sum() >= 16


@pytest.mark.parametrize(
    ("shape", "volume", "area"),
    [
        (HOLE, 2 - 0.09 * pi, 10 + 0.6 * pi - 0.18 * pi),
        ("(x - 1)^2 + (y - 0.5)^2 + (z - 0.5)^2 <= 0.2", 4 / 3 * pi * 0.2**1.5, 0.8 * pi),
    ],
)
def test_tetrahedra_fill_a_body(shape, volume, area):
    body, surface = tetrahedra(read(PLANE | {"z": [0, 1]}, shape=shape)[0], [0, 1, 2], 21)
    sides = body.nodes[body.cells[:, 1:]] - body.nodes[body.cells[:, :1]]
    assert np.linalg.det(sides).sum() / 6 == pytest.approx(volume, rel=1e-2)
    assert sizes(*surface).sum() == pytest.approx(area, rel=1e-2)
    assert sizes(body.nodes, rim(body.cells)).sum() == pytest.approx(area, rel=1e-2)


def test_a_flat_face_between_layers_keeps_its_edges():
    domain, _ = read(PLANE | {"z": [0, 1]}, end="x <= 1.234", floor="z >= 0.321")
    body, _ = tetrahedra(domain, [0, 1, 2], 10)
    assert sizes(*body).sum() == pytest.approx(1.234 * 0.679, rel=1e-4)
