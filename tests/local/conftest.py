"""Runs of local networks, made without Hydra."""

import pytest
import yaml

from pinnsweep.settings.schema import LOCAL, NetSettings, Settings
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import train


@pytest.fixture
def settings():
    def make(text, tolerance=1e-6, seed=0, max_seconds=0.0, **net):
        network = NetSettings("local", LOCAL, **{"width": 0, "activation": "sin"} | net)
        keys = {"tolerance": tolerance, "seed": seed, "max_seconds": max_seconds}
        content = yaml.safe_load(text) if isinstance(text, str) else text
        return resolve(Settings("own", content, net=network, dtype="float64", **keys)).settings

    return make


@pytest.fixture
def solved(settings):
    return lambda *args, **keys: train(settings(*args, **keys))[0]
