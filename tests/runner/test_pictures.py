"""Pictures and mesh files on the true shape, of a solution that is known."""

from math import pi
from pathlib import Path

import meshio
import numpy as np
import pytest

from pinnsweep.cli import describe, predict
from pinnsweep.problem import load_problem
from pinnsweep.report.contents import Report
from pinnsweep.report.figures import details, gallery, places, solution, style, surface, vectors
from pinnsweep.report.figures.choice import Choice
from pinnsweep.scoring.sketch import sketch_of
from pinnsweep.trained import fitted

# The flow around a cylinder, whose speed peaks at 2 on top of it.
FLOW = """\
domain: {x: [0, 1], y: [0, 1]}
region: {hole: x^2 + y^2 >= 0.04}
define: {V: grad(u), speed: norm(V)}
equations: {flow: laplacian(u) = 0}
conditions: {far: u = x*(1 + 0.04/(x^2 + y^2)) on box, wall: u_n = 0 on hole}
quantities: {top: max(speed)}
"""
BLOCK = """\
domain: {x: [0, 1], y: [0, 1], z: [0, 1]}
region: {cut: x + z <= 1.5}
define: {V: grad(u)}
equations: {flow: laplacian(u) = 0}
conditions: {all: u = x*y + z on boundary}
quantities: {top: max(u)}
"""


@pytest.fixture
def solved(sweep):
    def solved(text):
        Path("conf/pde").mkdir(parents=True, exist_ok=True)
        Path("conf/pde/part.yaml").write_text(text)
        found = sweep("pde=part", "net=local", "tolerance=1e-2").sweep
        return found, found.store.get(found.jobs[0].run)

    return solved


def test_a_plane_solution_is_drawn_and_written_on_its_shape(solved, tmp_path, monkeypatch):
    monkeypatch.setitem(fitted.CELLS, 2, 40)
    sweep, record = solved(FLOW)
    picture = record.artifacts("solution").solution
    with style.styled():
        speed = solution.draw([picture]).axes[1].collections[0]
        assert speed.norm.vmax == pytest.approx(2, rel=2e-3)
        arrows = vectors.arrows(picture).axes[0].collections[1]
        z = (arrows.X + 1j * arrows.Y)[shown := ~arrows.Umask]
        angles = np.arctan2(arrows.V, arrows.U)[shown]
        assert angles == pytest.approx(-np.angle(1 - 0.04 / z**2), abs=0.05)
        assert abs(z).min() > 0.2
        boxes = details.subdomains(picture).axes[0].collections[1]
        assert len(boxes.get_paths()) == record.result.subdomains
        assert details.peak("top", picture, record.result).get_suptitle().startswith("top = ")
    assert not Choice().includes("deformed")
    (detail,) = gallery.details(Report([sweep]).comparisons[0], 1)
    assert {"peak", "vectors", "deformed", "subdomains"} <= {p.name for p in detail.pictures}

    out = tmp_path / "u.vtu"
    words = [record.run, "--outputs", str(sweep.store.root), "--out", str(out)]
    assert predict.run([*words, "--quantity", "W=2*V"]) == 0
    mesh = meshio.read(out)
    corners = mesh.points[mesh.cells_dict["triangle"], :2]
    area = np.linalg.det(corners[:, 1:] - corners[:, :1]).sum() / 2
    assert area == pytest.approx(1 - 0.01 * pi, rel=1e-4)
    true = 1 - 0.04 / (mesh.points[:, 0] + 1j * mesh.points[:, 1]) ** 2
    expected = np.column_stack([true.real, -true.imag, 0 * true.real])
    assert abs(mesh.point_data["V"] - expected).max() < 0.02
    assert np.allclose(mesh.point_data["W"], 2 * mesh.point_data["V"])


def test_a_body_is_drawn_by_its_surface(solved):
    _, record = solved(BLOCK)
    picture = record.artifacts("solution").solution
    x, y, z = picture["surface/nodes"].T
    assert np.allclose(picture["surface/field.u"], x * y + z, atol=1e-3)
    assert (np.min([x, y, z, 1 - x, 1 - y, 1 - z, 1.5 - x - z], axis=0) < 1e-5).all()
    with style.styled():
        assert surface.draw(picture).axes[0].get_title("left") == "u"
        assert "times V" in vectors.deformed(picture).axes[0].get_title("left")
        title = details.peak("top", picture, record.result).axes[0].get_title("left")
    assert float(title.removeprefix("top = ").split()[0]) == pytest.approx(1.5)


@pytest.mark.parametrize("names", ["x", "xy", "xt", "xyt", "xyz"])
def test_each_place_has_its_colour(names, monkeypatch):
    monkeypatch.setattr("pinnsweep.scoring.sketch.CELLS", {2: 8, 3: 4})
    conditions = {"a": "u = 0 at x = 0", "b": "u_n = 1 at x = 1", "c": "u = 1 at x = 1"}
    content = {"domain": {x: [0, 1] for x in names}, "equations": {"e": "u_xxx = 0"}}
    sketch = sketch_of(load_problem(content | {"conditions": conditions}, "own.yaml").model)
    assert [np.unique(sketch[f"points.{k}"][:, 0]).tolist() for k in (0, 1)] == [[0], [1]]
    with style.styled():
        (legend,) = places.draw(sketch).legends
    assert [text.get_text() for text in legend.texts] == ["a", "b, c"]


def test_describe_saves_the_figure(workplace, sharing_workers, tmp_path):
    with sharing_workers():
        assert describe.run(["pde=heat", "--figure", str(tmp_path / "a.png")], workplace[1]) == 0
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
