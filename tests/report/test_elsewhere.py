"""`predict --grid`, `--quantity` and `--out`, and `export`, held against closed forms."""

import io
from math import pi

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.io import loadmat

import pinnsweep
from pinnsweep import InputError
from pinnsweep.cli import export, predict
from pinnsweep.problem.reading.files import TableFiles
from pinnsweep.settings.schema import Settings
from pinnsweep.trained.quantities import Quantity
from pinnsweep.trained.writers import write

PLATE = """
domain: {x: [0, 2], y: [0, 1]}
region:
  hole: (x - 1)^2 + (y - 0.5)^2 >= 0.09
fields: T
constants: {k: 3}
define:
  φ: -k*T_x
equations:
  laplace: T_xx + T_yy = 0
conditions:
  edge: T = 300 + x^2 - y^2 on boundary
"""
DECAY = """
domain: {t: [100, 104]}
equations:
  decay: u_t = -u
conditions:
  start: u = 50 at t = 100
"""
HOLE = {"hole": "(x - 1)^2 + (y - 0.5)^2 >= 0.09"}
NOTCH = {"notch": {"polygon": [[1, 0], [2, 0], [2, 0.5]], "keep": "outside"}}
PLANE, STRIP = {"x": [0, 2], "y": [0, 1]}, {"x": [0, 2], "t": [0, 1]}
CUBE = {"x": [0, 2], "y": [0, 1], "z": [0, 1]}


class Square:
    """u is the sum of the squares of the coordinates."""

    unknowns = {}  # noqa: RUF012

    def __call__(self, x):
        return (x**2).sum(dim=1, keepdim=True)


def read(file):
    return pd.read_csv(file, dtype=str).map(float)


def quantity(text, domain, region=None):
    content = {"domain": domain, "region": region, "equations": {"e": "u_xx = 2"}}
    return Quantity(
        text, Settings("own", content, "own.yaml"), ["u"], TableFiles(content, "own.yaml")
    )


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
def test_an_integral_is_one_number(text, domain, region, expected, tolerance):
    found = quantity(text, domain, region)
    assert not found.varies
    centre = np.mean(list(domain.values()), axis=1)[None]
    assert found(Square(), centre) == pytest.approx([expected], rel=tolerance)


def test_an_integral_over_space_changes_with_time():
    mass, x = quantity("integral(u)", STRIP), np.array([[0, 0.5], [1, 1.0], [2, 0.5]])
    assert mass.varies == [1]
    assert mass(Square(), x) == pytest.approx(8 / 3 + 2 * x[:, 1] ** 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u_n", "only on a boundary"),
        ("integral(u, hol)", "Did you mean 'hole'"),
        ("u on hole", "where to integrate"),
        ("diff(integral(u, y), x)", "inside it"),
        ("v_x", "not a field"),
    ],
)
def test_a_formula_without_a_value_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        quantity(text, PLANE, HOLE)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    (folder / "conf/pde").mkdir(parents=True)
    (folder / "conf/pde/plate.yaml").write_text(PLATE)
    (folder / "conf/pde/decay.yaml").write_text(DECAY)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        quick = "shape=1x8 optimizer=lm engine=torch workers=1 points=100"
        pinnsweep.sweep(f"pde=plate steps=60 name=plate {quick}")
        pinnsweep.sweep(f"pde=decay steps=20 windows=3 name=decay {quick}")
    return folder


@pytest.fixture
def predicted(trained, monkeypatch, capsys):
    monkeypatch.chdir(trained)

    def run(*words):
        assert predict.run(list(words)) == 0
        printed = capsys.readouterr().out
        return read(io.StringIO(printed)) if printed else None

    return run


def test_a_grid_leaves_out_the_hole_and_takes_quantities(predicted):
    table = predicted("plate", "--grid", "5", "--quantity", "q=-k*T_x", "--quantity", "b=φ_x")
    assert list(table) == ["x", "y", "T", "φ", "q", "b"]
    assert len(table) == 25 - 3
    assert table.q.tolist() == pytest.approx(table["φ"].tolist(), abs=1e-11)
    assert table.q.tolist() == pytest.approx((-6 * table.x).tolist(), abs=0.1)
    assert table.b.tolist() == pytest.approx([-6] * 22, abs=0.5)


def test_numbers_need_no_points(predicted):
    table = predicted("plate", "--quantity", "heat=integral(-k*T_n) at x = 2")
    assert table.to_dict("list") == {"heat": [pytest.approx(-12, rel=1e-2)]}
    with pytest.raises(InputError, match="changes with x and y"):
        predicted("plate", "--quantity", "q=T_x")


def test_every_format_holds_the_same_values(predicted, tmp_path):
    import meshio

    table = predicted("plate", "--grid", "5")
    for suffix in ("csv", "npz", "mat", "vtu"):
        predicted("plate", "--grid", "5", "--out", str(tmp_path / f"a.{suffix}"))
    assert read(tmp_path / "a.csv").equals(table)
    with np.load(tmp_path / "a.npz") as arrays:
        assert pd.DataFrame(dict(arrays)).equals(table)
    assert (loadmat(tmp_path / "a.mat")["phi"][:, 0] == table["φ"]).all()
    mesh = meshio.read(tmp_path / "a.vtu")
    assert (mesh.point_data["φ"] == table["φ"]).all()
    x, y, _ = mesh.points[mesh.cells_dict["quad"]].T
    assert (x * np.roll(y, -1, 0) - y * np.roll(x, -1, 0)).sum(0).tolist() == [2 / 8] * 8


def test_names_that_matlab_would_merge_stay_apart(tmp_path):
    write(tmp_path / "a.mat", {"u.std": np.ones(1), "u_std": np.zeros(1)}, ["u_std"], None)
    found = loadmat(tmp_path / "a.mat")
    assert (found["u_std"].item(), found["u_std_"].item()) == (0, 1)


def test_out_must_name_a_new_file_of_a_known_format(predicted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("t\n100\n")
    for out, message in (("t.csv", "overwrite"), ("t.xyz", "no known format"), (".", "--outputs")):
        with pytest.raises(InputError, match=message):
            predicted("decay", "t.csv", "--out", out)


@pytest.mark.filterwarnings("ignore:.*outside the domain")  # some points lie in the hole
@pytest.mark.parametrize("sweep", ["plate", "decay"])
def test_onnx_gives_the_same_values_at_any_batch_size(predicted, tmp_path, sweep):
    import onnxruntime

    assert export.run([sweep, "--out", str(tmp_path / "a.onnx")]) == 0
    session, solution = onnxruntime.InferenceSession(tmp_path / "a.onnx"), pinnsweep.load(sweep)
    low, high = np.array(solution.readout.bounds).T
    for size in (1, 2, 8, 1000):
        points = np.random.default_rng(size).uniform(low, high, (size, len(low)))
        expected = solution(torch.from_numpy(points)).detach().numpy()
        assert session.run(None, {"points": points})[0] == pytest.approx(expected, abs=1e-9)
