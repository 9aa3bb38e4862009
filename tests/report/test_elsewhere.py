"""`predict --grid`, `--quantity` and `--out`, and `export`, held against closed forms."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.io import loadmat

import pinnsweep
from pinnsweep import InputError
from pinnsweep.cli import export, predict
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


def read(file):
    return pd.read_csv(file, dtype=str).map(float)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, sharing_workers):
    folder = tmp_path_factory.mktemp("elsewhere")
    with sharing_workers(plate=PLATE, decay=DECAY):
        quick = f"shape=1x8 optimizer=lm workers=1 points=100 outputs={folder}/outputs"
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
