"""Shapes from mesh files, against the measures of the smooth shapes that they stand for."""

import json
from math import pi, sin

import meshio
import numpy as np
import pytest

from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem import input_files, load_problem
from pinnsweep.problem.reading.content import read_model
from pinnsweep.problem.reading.files import TableFiles
from pinnsweep.problem.reading.region import read_body
from pinnsweep.problem.readout import Readout
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError
from pinnsweep.tables import read_table
from pinnsweep.tables.meshes import read_mesh


def rings(radii, sides=16, heights=None):
    """Points on circles about the z axis, and the quadrilaterals between neighbouring circles."""
    angles = 0.1 + 2 * pi * np.arange(sides) / sides
    heights = np.zeros(len(radii)) if heights is None else heights
    pairs = zip(radii, heights, strict=True)
    points = np.vstack(
        [np.c_[r * np.cos(angles), r * np.sin(angles), [z] * sides] for r, z in pairs]
    )
    here, ahead = np.arange(sides), np.roll(np.arange(sides), -1)
    band = np.c_[here, ahead, ahead + sides, here + sides]
    return points, np.vstack([band + k * sides for k in range(len(radii) - 1)])


def washer(path, binary=False):
    """Radii 1 and 3, of steel inside 2 and of brass outside. The rim's group has no name."""
    points, quads = rings([1, 2, 3])
    names = {"steel": [1, 2], "brass": [2, 2], "the bore": [3, 1]}
    tags = [np.repeat([1, 2], 16), np.repeat([3, 4], 16)]
    meshio.Mesh(
        points,
        [("quad", quads), ("line", np.vstack([quads[:16, :2], quads[16:, 2:]]))],
        point_data={"u": points[:, 0] ** 2},
        cell_data={"gmsh:physical": tags, "gmsh:geometrical": tags},
        field_data={name: np.array(key) for name, key in names.items()},
    ).write(path, "gmsh22" if path.suffix == ".msh" else None, binary=binary)
    return str(path)


def turned(radii, heights, sides=16):
    """The triangles of a closed surface of revolution."""
    points, quads = rings(radii, sides, heights)
    return points, np.vstack([quads[:, :3], quads[:, [0, 2, 3]]])


def saved(path, points, cells, kind="triangle", **options):
    meshio.Mesh(points, [(kind, cells)]).write(path, **options)
    return {"part": {"mesh": str(path)}}


TUBE = [1, 2, 2, 1, 1], [0, 0, 1, 1, 0]


@pytest.mark.parametrize("file", ["a.msh", "a.vtu", "a.vtk"])
def test_a_plane_mesh_is_smooth(shaped, tmp_path, file):
    shape = shaped({"part": {"mesh": washer(tmp_path / file, True), "unit": "1e-3"}}, {})
    assert shape.domain.names == ("x", "y")
    assert shape.domain.high == pytest.approx([3e-3, 3e-3])
    assert shape.measure(cells=3) == pytest.approx(8e-6 * pi, rel=1e-9)
    assert shape.measure("on part", 2) == pytest.approx(8e-3 * pi, rel=1e-9)
    assert shape.leak([-2e-3, 0], [1e-3, 2.5e-3]) < 1e-10
    assert not len(shape.domain.corners.x)


def test_named_curves_are_places_and_named_bodies_are_tests(shaped, tmp_path):
    shape = shaped({"part": {"mesh": washer(tmp_path / "a.msh", True)}}, {"t": [0, 1]})
    assert shape.measure("on the_bore") == pytest.approx(2 * pi)
    assert shape.measure("on curve_4") == pytest.approx(6 * pi)
    points = shape.place("on the_bore").survey
    assert np.allclose(points["normal(x)"], -points["x"]) and np.ptp(points["t"]) > 0.99
    steel, brass = (read_body(k, shape.scope, shape.domain, None) for k in ("steel", "brass"))
    assert shape.measure(shape.place().within(steel)) == pytest.approx(3 * pi)
    assert shape.measure(shape.place().edge(steel, brass), 2) == pytest.approx(4 * pi)
    assert evaluate(brass, {"x": np.array([1.999, 2.001]), "y": 0}).tolist() == [False, True]
    with pytest.raises(InputError, match="Did you mean 'steel'"):
        read_body("steal", shape.scope, shape.domain, None)
    square = read_body(
        {"polygon": [[0, 0], [3, 0], [3, 3], [0, 3]]}, shape.scope, shape.domain, None
    )
    assert shape.measure(shape.place().within(square)) == pytest.approx(2 * pi)


def test_a_rounded_point_of_the_boundary_is_in_the_body_beside_it(tmp_path):
    content = {
        "region": {"part": {"mesh": washer(tmp_path / "a.msh", True)}},
        "materials": {"steel": {"where": "steel", "k": 1}, "brass": {"k": 4}},
        "define": {"flux": "k + 1e-99*u"},
        "equations": {"heat": "div(k*grad(u)) = 1"},
        "conditions": {"edge": "u = 0 on boundary"},
    }
    readout = load_problem(content, str(tmp_path / "a.yaml")).readout
    readout = Readout.from_json(json.loads(json.dumps(readout.to_json())))
    x = rings([1, 1.9999999, 2.0000001, 3], 20)[0][:, :2]
    x[:20], x[60:] = x[:20].round(6), x[60:].round(6)
    found = readout.quantities(x, [-np.ones(80), np.ones(80)], [])
    assert (found["u"] > 0).tolist() == [False] * 40 + [True] * 40
    assert found["flux"].tolist() == [1] * 40 + [4] * 40


def test_facets_may_stay_flat_and_a_mesh_may_be_a_hole(shaped, tmp_path):
    entry = {"mesh": washer(tmp_path / "a.msh", True), "smooth": False, "keep": "outside"}
    shape = shaped({"part": entry}, {"x": [-4, 4], "y": [-4, 4]})
    assert shape.measure() == pytest.approx(64 - 8 * 8 * sin(pi / 8))
    assert len(shape.domain.corners.x) == 36


def test_second_order_nodes_lie_on_the_curve(shaped, tmp_path):
    points, quads = rings([1, 2, 3])
    first, second = quads[:16:2], quads[1:16:2]
    corners = np.c_[first[:, 0], second[:, 1], second[:, 1] + 32, first[:, 0] + 32]
    middles = np.c_[first[:, 1], second[:, 2], first[:, 1] + 32, first[:, 3]]
    region = saved(tmp_path / "a.vtu", points, np.c_[corners, middles], "quad8")
    assert shaped(region, {}).measure() == pytest.approx(8 * pi)


def test_a_fillet_meets_its_straight_sides_and_an_ellipse_has_no_corner(shaped, tmp_path):
    def outline(z):
        nodes = np.arange(len(z))
        points, cells = np.c_[z.real, z.imag, 0 * nodes], np.c_[nodes, np.roll(nodes, 1)]
        return shaped(saved(tmp_path / "a.vtu", points, cells, "line"), {})

    plate = outline(np.r_[0, 3, 2.5 + 1.5j + np.exp(0.5j * np.linspace(0, pi, 5)) / 2, 2j])
    assert plate.measure() == pytest.approx(5.75 + pi / 16)
    assert len(plate.domain.corners.x) == 3
    angles = np.arange(40) * pi / 20
    ellipse = outline(np.cos(angles) + 0.6j * np.sin(angles))
    assert ellipse.measure() == pytest.approx(0.6 * pi, rel=5e-5)  # the polygon is 4e-3 short
    assert not len(ellipse.domain.corners.x)


@pytest.mark.parametrize("binary", [True, False])
def test_an_stl_with_flipped_and_doubled_triangles(shaped, tmp_path, binary):
    points, cells = turned(*TUBE)
    cells[::3] = cells[::3, ::-1]
    shape = shaped(saved(tmp_path / "a.stl", points, np.r_[cells, cells[:9]], binary=binary), {})
    assert shape.measure(order=4) == pytest.approx(3 * pi, rel=1e-6)
    assert shape.measure("on boundary if z > 0.5", order=4) == pytest.approx(6 * pi, rel=1e-6)
    assert shape.leak([0.2, -0.5, 0.3], [1.9, 1.3, 1], 6) < 1e-7
    points = shape.place("on boundary if 0 < z < 1").survey
    radii = np.hypot(points["x"], points["y"])
    assert abs(radii - 1.5) == pytest.approx(0.5, abs=1e-6)
    assert points["normal(x)"] == pytest.approx(
        np.sign(radii - 1.5) * points["x"] / radii, abs=1e-5
    )


def test_an_stl_in_text_may_have_capitals_and_empty_lines(tmp_path):
    saved(path := tmp_path / "a.stl", *turned(*TUBE), binary=False)
    clean = read_mesh(path).points
    path.write_bytes(path.read_bytes().upper().replace(b"\n", b"\r\n \r\n"))
    assert (read_mesh(path).points == clean).all()


def test_a_solid_of_hexahedra(shaped, tmp_path):
    points, quads = rings([1, 2])
    cells = np.c_[quads, quads + len(points)]
    region = saved(tmp_path / "a.vtk", np.r_[points, points + np.eye(3)[2]], cells, "hexahedron")
    assert shaped(region, {}).measure(order=4) == pytest.approx(3 * pi)


def test_a_torus_is_no_quadric_and_is_nearly_smooth(shaped, tmp_path):
    angles = np.linspace(0, 2 * pi, 17)
    region = saved(tmp_path / "a.stl", *turned(2 + np.cos(angles), np.sin(angles), 20))
    shape = shaped(region, {})
    pieces = shape.place().quadrature([0, 0, 0], [3, 3, 1], 4)
    volume = 8 * sum(piece.weights.sum() for piece in pieces)
    assert volume == pytest.approx(4 * pi**2, rel=5e-3)  # the facets enclose 4% less


def test_a_run_keeps_its_shape(tmp_path):
    content = {"region": {"part": {"mesh": "a.msh"}}, "equations": {"e": "u_xx + u_yy = 0"}}
    content["conditions"] = {"held": "u = 1 on the_bore"}
    washer(tmp_path / "a.msh", True)
    file = str(tmp_path / "mine.yaml")
    assert input_files(content, file) == {"region.part": tmp_path / "a.msh"}
    problem = load_problem(content, file)
    assert any("on curve_4" in warning for warning in problem.warnings)
    (tmp_path / "a.msh").unlink()
    readout = Readout.from_json(json.loads(json.dumps(problem.readout.to_json())))
    x = np.array([[0.999, 0], [1, 0], [0, -3], [2.2, 2.2]])
    assert readout.inside(x).tolist() == [False, True, True, False]
    model, _ = read_model(content, TableFiles(content, file, problem.files.kept))
    assert model.domain.boundaries == ["part", "the_bore", "curve_4"]


def test_point_data_is_a_table(tmp_path):
    table = read_table(washer(tmp_path / "a.vtu", True), ["x", "y"], ["u"], unit=0.5)
    assert table["u"] == pytest.approx(4 * table["x"] ** 2)
    assert len(table["y"]) == 48


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unit": "mm"}, "such as 1e-3 for millimetres"),
        ({"smooth": "no"}, "false to keep all facets flat"),
        ({"coordinates": ["r"]}, "this mesh has 2"),
        ({"units": 1}, "Did you mean 'unit'"),
        ({"unit": 1e3}, "Check its `unit`"),
        ({"mesh": "b.msh"}, "no file 'b.msh'"),
    ],
)
def test_a_wrong_entry_is_refused(shaped, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        shaped({"part": {"mesh": washer(tmp_path / "a.msh", True), **change}})


def test_a_wrong_file_is_refused(shaped, tmp_path, monkeypatch, capsys):
    points, cells = turned(*TUBE)
    with pytest.raises(InputError, match=r"not closed: there is a gap at \(1\.\d+, 0\.\d+, 0\)"):
        shaped(saved(tmp_path / "a.stl", 1.1 * points, cells[1:]), {})
    for name in ("b.stl", "b.msh", "b.vtu", "b.txt"):
        (tmp_path / name).write_text("solid\nnothing here 1 2\n")
        with pytest.raises(InputError, match="damaged or of another format"):
            shaped({"part": {"mesh": str(tmp_path / name)}}, {})
    monkeypatch.setattr(limits, "MESH_BYTES", 100)
    with pytest.raises(InputError, match="the limit is"):
        shaped(saved(tmp_path / "a.stl", points, cells), {})
    assert capsys.readouterr().out == ""
