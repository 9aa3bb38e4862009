"""A new kind of shape is one class. Nothing outside `geometry/` knows the kinds."""

import json
import re
import subprocess
import sys
from math import pi

import numpy as np
import pytest
from sympy import Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.geometry.exact.levels import Quadric
from pinnsweep.geometry.patches import Surface
from pinnsweep.geometry.shapes.base import Shape
from pinnsweep.geometry.shapes.kinds import KINDS
from pinnsweep.problem import load_problem
from pinnsweep.problem.readout import Readout
from pinnsweep.support.digest import PACKAGE
from pinnsweep.support.errors import InputError


class Disc(Shape):
    """A disc about the origin of the first two coordinates."""

    key, example = "disc", "{disc: 0.5}"

    def __init__(self, frame, name, radius):
        super().__init__(frame, name, radius)
        self.radius, self.axes = radius, [0, 1]

    @classmethod
    def read(cls, typed, frame, number):
        return number(typed.options["disc"])

    @classmethod
    def ranges(cls, typed, space):
        return {x: [-2, 2] for x in "xy"}

    @property
    def test(self):
        return f.le(Symbol("x") ** 2 + Symbol("y") ** 2, f.number(self.radius**2))

    def contains(self, x):
        return np.hypot(x[..., 0], x[..., 1]) <= self.radius

    def keeps(self, points):
        return np.hypot(points["x"], points["y"]) <= self.radius * (1 + 1e-9)

    @property
    def edges(self):
        return [Quadric(self.frame, np.zeros(2), -(self.radius**2), np.zeros(2), 2 * np.eye(2))]

    def patches(self, name):
        angles = np.linspace(0, 2 * pi, 512, endpoint=False)
        normals = np.c_[np.cos(angles), np.sin(angles)]
        surface = Surface(self.radius * normals, normals, np.full(512, 1 / 512))
        yield surface.swept(self.frame, self.axes)


@pytest.fixture
def disc():
    KINDS.append(Disc)
    yield {"plate": {"disc": "3/2"}}
    KINDS.remove(Disc)


def test_it_has_exact_rules_and_points(shaped, disc):
    shape = shaped(disc, {})
    assert shape.measure(cells=3) == pytest.approx(2.25 * pi, rel=1e-10)
    assert shape.measure("on plate if y > 0") == pytest.approx(1.5 * pi, rel=1e-10)
    assert shape.leak([0.3, -0.2], [1.7, 1.4]) < 1e-10
    points = shape.place("on boundary").survey
    assert points["normal(x)"] == pytest.approx(points["x"] / 1.5)


def test_it_is_a_region_and_a_material_of_a_stored_problem(disc, tmp_path):
    content = {
        "region": disc,
        "materials": {"core": {"where": {"disc": 0.5}, "k": 1}, "shell": {"k": 4}},
        "equations": {"heat": "div(k*grad(u)) = 1"},
        "conditions": {"edge": "u = 0 on plate"},
    }
    problem = load_problem(content, str(tmp_path / "disc.yaml"))
    assert problem.warnings == ()
    interface = next(rule.source.survey for rule in problem.model.rules if rule.derived)
    assert np.hypot(interface["x"], interface["y"]) == pytest.approx(0.5)
    readout = Readout.from_json(json.loads(json.dumps(problem.readout.to_json())))
    assert readout.inside(np.array([[1, 1], [0, 1.5], [1.1, 1.1]])).tolist() == [True, True, False]


def test_an_entry_of_no_kind_is_shown_every_kind(shaped, disc):
    with pytest.raises(InputError, match=r"no kind of shape.*polygon.*mesh.*\{disc: 0.5\}"):
        shaped({"plate": {"disk": 1}})


def test_no_other_package_names_a_kind():
    keys = "|".join(kind.key for kind in KINDS)
    naming = re.compile(
        rf"geometry\.(shapes\.(?!base|kinds)|exact|meshes)|formulas\.bodies"
        rf"|(\[|get\()\"({keys})\"|\"({keys})\" in |\.polygons\b"
    )
    files = [file.relative_to(PACKAGE) for file in PACKAGE.rglob("*.py")]
    others = (file for file in files if file.parts[0] not in ("geometry", "formulas"))
    assert not [file for file in others if naming.search((PACKAGE / file).read_text())]


def test_the_files_of_a_shape_are_found_without_sympy(tmp_path):
    (tmp_path / "a.msh").touch()
    script = (
        "import sys; from pinnsweep.problem import input_files, readout;"
        f"print(*input_files({{'region': {{'a': {{'mesh': 'a.msh'}}}}}}, {str(tmp_path / 'p')!r}),"
        "'sympy' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=PACKAGE.parent)
    assert printed.split() == ["region.a", "False"]
