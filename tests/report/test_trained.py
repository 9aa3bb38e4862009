"""Real, short sweeps from Python, and their networks through `load` and `predict`."""

import io
import json
import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import pinnsweep
from pinnsweep import InputError
from pinnsweep.report.commands import report
from pinnsweep.trained.predict import predict

# Far from unit size, so that a scale left out of `load` cannot go unseen.
ROD = """
domain:
  x: [1000, 4000]
define:
  slope: u_x
unknowns:
  q: 1e-4
equations:
  bend: u_xx = 2*q
conditions:
  left: u = 300 at x = 1000
  right: u = 4800 at x = 4000
  tilt: u_x = 0.6 at x = 1000
exact:
  u: 3e-4*x^2
  q: 3e-4
"""
# Its frequencies are drawn from the seed, and are in no `state_dict`.
OWN = """
import numpy, torch

class Waves(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.rates, self.last = numpy.random.randn(1, 6), torch.nn.Linear(6, 1)

    def forward(self, x):
        return self.last(torch.sin(x @ torch.tensor(self.rates, dtype=x.dtype)))
"""
# As a notebook or a script calls it: with no __main__ guard, and more than once.
SCRIPT = """
import pinnsweep
rod = ["pde=rod", "optimizer=lm", "steps=40", "name=rod", "shape=2x8", "workers=1", "seed=0,1"]
pinnsweep.sweep(rod).to_json("rod.json")
pinnsweep.sweep("net=waves engine=torch steps=3 seed=5 name=own")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, sharing_workers):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "conf/pde").mkdir(parents=True)
    (folder / "conf/pde/rod.yaml").write_text(ROD)
    (folder / "conf/net").mkdir()
    (folder / "conf/net/waves.yaml").write_text("_target_: loaded_waves.Waves")
    (folder / "loaded_waves.py").write_text(OWN)
    (folder / "script.py").write_text(SCRIPT)
    subprocess.run([sys.executable, "script.py"], cwd=folder, check=True, timeout=600)
    with sharing_workers():
        classes = "pde=two_class optimizer=sgd steps=20 lr=1,1e38 name=classes shape=2x8 seed=0,1"
        pinnsweep.sweep(f"{classes} engine=torch workers=1 outputs={folder}/outputs")
    shutil.rmtree(folder / "conf")  # a stored run needs no problem file
    return folder


@pytest.fixture
def runs(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return pinnsweep.results("rod", "classes")


@pytest.fixture
def predicted(capsys, tmp_path):
    def run(names, table):
        (tmp_path / "points.csv").write_text(table)
        predict(list(names), str(tmp_path / "points.csv"))
        out, err = capsys.readouterr()
        return pd.read_csv(io.StringIO(out)), err

    return run


def test_sweep_returns_what_results_reads(runs):
    returned = pd.read_json("rod.json", dtype={"run": str})
    assert returned.run.tolist() == runs.run[:2].tolist()
    assert returned["unknown.q"].tolist() == pytest.approx([3e-4, 3e-4], rel=1e-2)


def test_sweep_raises_on_bad_input(runs):
    with pytest.raises(InputError, match="width"):
        pinnsweep.sweep(["widht=3"])


def test_a_loaded_network_is_in_the_problems_units_and_differentiable(runs):
    stream = torch.get_rng_state()
    solution = pinnsweep.load(runs.run[0])
    assert torch.equal(stream, torch.get_rng_state())
    assert (solution.coordinates, solution.fields) == (("x",), ("u", "slope"))
    assert solution.unknowns == pytest.approx({"q": runs["unknown.q"][0]})
    x = torch.linspace(1000, 4000, 2001, dtype=torch.float64)[:, None].requires_grad_()
    u, slope = solution(x).T
    exact = 3e-4 * x[:, 0] ** 2
    assert ((u - exact).norm() / exact.norm()).item() == pytest.approx(runs.rel_l2[0], rel=0.05)
    torch.testing.assert_close(torch.autograd.grad(u.sum(), x)[0][:, 0], slope)
    with torch.no_grad():
        assert solution(x.float()).dtype == torch.float32
        assert not solution(x).requires_grad
    with pytest.raises(InputError, match="with the columns x"):
        solution(torch.zeros(3, 2))


def test_a_users_network_is_loaded_as_it_was_trained_or_not_at_all(runs, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (run,) = pinnsweep.results("own").itertuples()
    solution, x = pinnsweep.load(run.run), torch.linspace(0, 1, 2001, dtype=torch.float64)[:, None]
    exact = torch.sin(4 * torch.pi * x)
    assert ((solution(x) - exact).norm() / exact.norm()).item() == pytest.approx(run.rel_l2)
    monkeypatch.setattr(type(solution.network.body), "forward", lambda m, x: x * m.last.bias)
    with pytest.raises(InputError, match=r"no longer gives the values .* train the run again"):
        pinnsweep.load(run.run)


def test_an_ensemble_gives_the_mean_and_spread_of_its_members(runs, predicted):
    table = "note;X\na;1500,5\nb;4000\nc;5000\n"
    (first, warning), (second, _) = (predicted([run], table) for run in runs.run[:2])
    assert list(first) == ["x", "u", "slope"]
    assert first.u[:2].tolist() == pytest.approx([3e-4 * 1500.5**2, 4800], rel=1e-2)
    assert "1 of 3 points lie outside the domain" in warning
    both, _ = predicted([",".join(runs.run[:2]), runs.run[0][:10]], table)
    np.testing.assert_allclose(both.u, (first.u + second.u) / 2)
    np.testing.assert_allclose(both["u.std"], abs(first.u - second.u) / 2**0.5, rtol=1e-4)


def test_an_ensemble_of_classifiers_names_a_class(runs, predicted):
    points = "x,y\n" + "".join(f"0.3,{y}\n" for y in np.linspace(-1, 1, 201))
    found, _ = predicted(runs.query("pde == 'two_class' and lr == 1").run, points)
    assert found.kind.tolist() == (found["kind.1"] > 0.5).tolist()
    assert "kind.std" not in found


def test_unusable_runs_are_refused(runs, predicted):
    with pytest.raises(InputError, match="diverged, so it has no trained network"):
        pinnsweep.load(runs.query("status == 'diverged'").run.iloc[0])
    with pytest.raises(InputError, match="solve different problems"):
        predicted(runs.query("status == 'ok'").run, "x,y\n1,1\n")
    with pytest.raises(InputError, match=r"points\.csv"):
        predicted(runs.run[:1], "y\n1\n")


@pytest.fixture
def copy(runs, tmp_path):
    return shutil.copytree(Path("outputs/runs", runs.run[0]), tmp_path / runs.run[0])


def test_loading_unpickles_nothing(copy, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.savez(copy / "arrays.npz", **{"state/unknowns": np.array([Trap()])})
    record = json.loads((copy / "record.json").read_text())
    record["checksums"]["arrays.npz"] = zlib.crc32((copy / "arrays.npz").read_bytes())
    (copy / "record.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"arrays in .* are damaged"):
        pinnsweep.load(copy)
    assert not (tmp_path / "ran").exists()


def test_a_record_cannot_call_a_library_function(copy, tmp_path):
    record = json.loads((copy / "record.json").read_text())
    record["settings"]["net"] |= {"target": "os.makedirs", "options": {"name": f"{tmp_path}/ran"}}
    (copy / "record.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"is not a torch\.nn\.Module"):
        pinnsweep.load(copy)
    assert not (tmp_path / "ran").exists()


def test_real_records_fill_the_page(runs):
    report(["rod"], out="rod.html")
    page = Path("rod.html").read_text("utf-8")
    kinds = ("seeds", "solution", "training", "layers", "network")
    assert [kind for kind in kinds if f'<figure class="{kind}">' not in page] == []
