"""Sweeps written straight into a store, with whatever results a test needs."""

import hashlib
import math

import numpy as np
import pytest

from pinnsweep.settings.schema import Settings
from pinnsweep.store.records import Store
from pinnsweep.store.result import Artifacts, Result
from pinnsweep.store.stop_reasons import StopReason
from pinnsweep.store.sweeps import Job, Sweep

DEFAULT_KEYS = {
    "pde": "poisson",
    "net": "mlp",
    "depth": 3,
    "width": 32,
    "activation": "tanh",
    "optimizer": "adam",
    "steps": 5000,
}
HOSTILE = (
    r"""=a|b <img src=x onerror="document.title='ran'"> $\nope{$ \input{/no} *_[x]_* 100% α é 日"""
)


class Maker:
    """`add` plans one configuration's seeds and stores their results; `save` ends the sweep."""

    def __init__(self, root, name="demo", command=("-m",), hardware="Test CPU", expect=None):
        store = Store(root)
        self.sweep = Sweep(name, store.root / "sweeps" / name, store, list(command))
        self.sweep.expect, self.hardware = expect or {}, hardware
        self.source, self.statement = "", {}  # change them to edit a network, or the problem's file

    def add(self, errors, keys=None, first=0, problem="p", fit=False, each=None, **figures):
        """An error of infinity diverged, `None` is pending and "crash" crashed."""
        keys = {**DEFAULT_KEYS, **(keys or {})}
        artifacts = figures.pop("artifacts", None)
        for seed, error in enumerate(errors, first):
            run = hashlib.sha256(repr((keys, seed, problem, self.source)).encode()).hexdigest()[:16]
            self.sweep.jobs.append(Job({**keys, "seed": seed}, problem, run))
            if error is None:
                continue
            content = {"engine": "native", "device": "cpu", "weights": 2209, "seconds": 0.5}
            content |= {
                "status": "ok",
                "steps": 5000,
                "stopped": StopReason.FINISHED,
                "rel_l2": error,
            }
            content |= {**figures, **(each(seed) if each else {})}
            if error == "crash":
                content = {"status": "error", "stopped": "MemoryError"}
            elif math.isinf(error):
                content |= {"status": "diverged", "steps": 31, "rel_l2": None}
            table = {"file": "d.csv", "holdout": 0.2}
            statement = {"data": {"d": table}} if fit else {"equations": {HOSTILE: "u_xx = 1"}}
            steered = keys["optimizer"] == "auto"
            settings = Settings(keys["pde"], statement | self.statement, seed=seed, steered=steered)
            environment = {"torch": "2.13.0", "hardware": self.hardware}
            made = artifacts(seed) if artifacts else None
            self.sweep.store.put(run, settings, Result(**content), made, environment)
        return self

    def save(self, *swept):
        self.sweep.swept = list(swept)
        self.sweep.save()
        return self.sweep


@pytest.fixture
def maker(tmp_path, monkeypatch):
    """Makes sweeps in the `outputs` of a fresh working folder."""
    monkeypatch.chdir(tmp_path)
    return lambda root="outputs", **options: Maker(root, **options)


@pytest.fixture
def hostile():
    """A name that means something in every format."""
    return HOSTILE


@pytest.fixture
def around():
    """Errors that scatter about a median as seeds do."""
    random = np.random.default_rng(0)
    return lambda median, seeds: (median * np.exp(random.normal(0, 0.4, seeds))).tolist()


@pytest.fixture
def artifacts():
    """Artifacts over the given axes, in which every name is `name`."""

    def make(name, axes):
        steps, grid = np.arange(0, 100, 10), [np.linspace(0, 1, 9 + i) for i in range(len(axes))]
        truth = np.sin(sum(np.meshgrid(*grid, indexing="ij")))
        layer = {"kind": "linear", "width": 8, "weights": 16}
        return lambda seed: Artifacts(
            history={
                "step": steps,
                **dict.fromkeys(("loss", "rel_l2", f"term.{name}"), (1 + seed) / (1 + steps)),
                "layers.step": steps[::5],
                **{key: np.array([name, "out"]) for key in ("layers.name", "units.name")},
                **{k: np.full((2, 2), 0.1) for k in ("layers.gradient", "units.saturated")},
                "units.dead": np.zeros((2, 2)),
            },
            solution={
                "axes": np.array(axes),
                "held": np.array(f"{name} = 0.5"),
                **{f"axis.{axis}": values for axis, values in zip(axes, grid, strict=True)},
                f"field.{name}": truth * (1 + 0.01 * seed),
                f"reference.{name}": truth,
            },
            model={
                "layers": [
                    {**layer, "name": name, "inputs": []},
                    {**layer, "name": "out", "inputs": [name]},
                ]
            },
        )

    return make
