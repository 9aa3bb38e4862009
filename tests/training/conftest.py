"""Small runs, made without Hydra."""

from dataclasses import fields
from pathlib import Path

import pytest
import yaml

from pinnsweep.settings.schema import NetSettings, Settings, Stage
from pinnsweep.training.resolve import resolve

PROBLEMS = {
    "poisson": (Path(__file__).parents[2] / "conf/pde/poisson.yaml").read_text(),
    "heat": """
        domain: {x: [-1, 1], t: [-1, 1]}
        equations: {heat: u_t = u_xx/10}
        conditions: {ends: u = 0 on boundary, start: u = sin(pi*x) at t = -1}
        exact: {u: sin(pi*x)*exp(-pi^2*(t + 1)/10)}
        scaling: none
        loss_weights: {start: 3}
        points: 96
        boundary_points: 16
    """,
}


@pytest.fixture
def request_for():
    """Settings from flat keys. Each stage is an optimiser's name, or a `Stage`."""

    def make(pde="heat", *stages, steps=20, changes=None, **keys):
        net = {f.name: keys.pop(f.name) for f in fields(NetSettings) if f.name in keys}
        stages = [Stage(s, steps, None) if isinstance(s, str) else s for s in stages or ["adam"]]
        return Settings(
            pde,
            yaml.safe_load(PROBLEMS[pde]) | (changes or {}),
            net=NetSettings(**{"width": 8} | net),
            stages=tuple(stages),
            **{"dtype": "float64", "device": "cpu"} | keys,
        )

    return make


@pytest.fixture
def settings(request_for):
    return lambda *args, **keys: resolve(request_for(*args, **keys)).settings
