"""The shares of saturated and dead units, and the list of layers."""

from dataclasses import fields

import numpy as np
import pytest
import torch

from pinnsweep.backends.choose import common_trace
from pinnsweep.backends.objective import Layout
from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.layers import activation_class
from pinnsweep.nets.names import ACTIVATIONS, Ports
from pinnsweep.nets.probe import layers, units
from pinnsweep.nets.size import count
from pinnsweep.settings.schema import NetSettings
from pinnsweep.settings.yaml_file import shipped
from pinnsweep.training.units import traced_units

X = np.linspace(-1, 1, 20)[:, None]


def measure(net, change=lambda weights: None):
    with seeded(0):
        module = build(net, Ports(1, 1))
    layout = Layout.of(module, 0)
    w = layout.pack(module, [], "float32")
    change(layout.unpack(w))
    return {name: tuple(row) for name, (row,) in units(module, [layout.unpack(w)], X).items()}


@pytest.mark.parametrize(
    ("activation", "shares"),
    [("tanh", (1.5 / 4, 2 / 4)), ("relu", (1.75 / 4, 2 / 4)), ("sin", (0, 1 / 4))],
)
def test_shares_of_units_that_are_set_on_purpose(activation, shares):
    def change(weights):
        weights["body.hidden.0.linear.weight"][:, 0] = [1, 1, 0, 4.2]
        weights["body.hidden.0.linear.bias"][:] = [0.5, -9, 0.5, 0]

    found = measure(NetSettings(width=4, depth=1, activation=activation), change)
    assert found == {"hidden.0": pytest.approx(shares)}


@pytest.mark.parametrize(
    "keys",
    [
        *({"activation": name} for name in ACTIVATIONS),
        *(shipped(f"net/{name}") for name in ("kan", "modified", "pirate", "resnet")),
        *({key: True} for key in ("layer_norm", "factorize", "adaptive")),
    ],
    ids=str,
)
def test_the_graph_of_a_shipped_network_has_the_shares_of_its_module(keys):
    own = {key: keys[key] for key in keys.keys() & {field.name for field in fields(NetSettings)}}
    net = NetSettings(width=6, depth=2, target=keys.get("_target_", NetSettings.target), **own)
    ports, x = Ports(2, 1, periods=((0, 2.0),)), np.c_[X, X[::-1] ** 2]
    layout = Layout.of(module := build(net, ports, "float64"), 0)
    weights = np.random.default_rng(0).normal(size=(3, layout.size)) * [[0.02], [1], [4]]
    expected = units(module, [*map(layout.unpack, weights)], x)
    found = traced_units(common_trace(net, ports), layout, weights, x)
    assert list(found) == list(expected) and np.any(list(expected.values()))
    np.testing.assert_equal(found, expected)


def test_twelve_narrow_layers_start_with_dead_units_at_the_far_end():
    dead = [share for _, share in measure(NetSettings(width=14, depth=12)).values()]
    assert len(dead) == 12 and dead[0] < 0.1 and dead[-1] > 0.9


@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name != "maxout"])
def test_beyond_the_responsive_range_the_slope_is_under_five_percent(name):
    z = torch.linspace(-12, 12, 24_000, requires_grad=True)
    slope = torch.autograd.grad(activation_class(name)()(z).sum(), z)[0].abs()
    live = z[slope > 0.05 * slope.max()].tolist()
    assert np.clip(ACTIVATIONS[name].responsive, -12, 12) == pytest.approx(
        [live[0], live[-1]], abs=0.03
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activated_layer_is_measured_and_listed(activation):
    choices = {"embedding": "fourier", "factorize": True, "layer_norm": True, "adaptive": True}
    net = NetSettings(width=6, depth=2, activation=activation, **choices)
    assert list(measure(net)) == ["hidden.0", "hidden.1"]
    listed = layers(net, Ports(1, 1))
    assert [(layer["kind"], layer["width"]) for layer in listed] == [
        ("input", 1),
        *[(activation, 6)] * 2,
        ("linear", 1),
    ]
    assert sum(layer["weights"] for layer in listed) == count(net, Ports(1, 1))


def test_skip_connections_are_listed_as_joins():
    net = NetSettings("resnet", "pinnsweep.nets.resnet.ResNet", width=3, depth=2)
    assert [(x["name"], x["weights"], x["inputs"]) for x in layers(net, Ports(1, 1))] == [
        ("input", 0, []),
        ("first", 6, ["input"]),
        ("blocks.0.0", 12, ["first"]),
        ("blocks.0.1", 12, ["blocks.0.0"]),
        ("join", 0, ["first", "blocks.0.1"]),
        ("blocks.1.0", 12, ["join"]),
        ("blocks.1.1", 12, ["blocks.1.0"]),
        ("join (2)", 0, ["join", "blocks.1.1"]),
        ("output", 4, ["join (2)"]),
    ]
