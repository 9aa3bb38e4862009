"""The shipped networks against their published definitions, written out again."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.names import Ports, check, roughness
from pinnsweep.nets.size import count, sized
from pinnsweep.settings.schema import KEYS, NetSettings
from pinnsweep.support.errors import InputError

TARGETS = {"mlp": "MLP", "modified": "ModifiedMLP", "resnet": "ResNet", "pirate": "PirateNet"}
TARGETS |= {"kan": "KAN"}
LINE = Ports(1, 1)
X = torch.linspace(-1, 1, 9)[:, None]


def settings(name="mlp", depth=2, width=6, **choices):
    target = f"pinnsweep.nets.{name}.{TARGETS[name]}"
    return NetSettings(name, target, width=width, depth=depth, **choices)


def made(net, ports=LINE, dtype="float32"):
    with seeded(3):
        return build(net, ports, dtype)


def layer(n=6):
    return nn.Sequential(nn.Linear(n, 6), nn.Tanh())


def mlp(x):
    return nn.Sequential(layer(1), layer())(x)


def modified(x):
    u, v, h = layer(1)(x), layer(1)(x), layer(1)(x)
    for _ in range(2):
        z = layer()(h)
        h = (1 - z) * u + z * v
    return h


def modified_as_coded(x):
    u, v, h = layer(1)(x), layer(1)(x), x
    for _ in range(2):
        z = layer(h.shape[1])(h)
        h = z * u + (1 - z) * v
    return h


def resnet(x):
    h = layer(1)(x)
    for _ in range(2):
        inner = layer()(h)
        h = h + nn.Linear(6, 6)(inner)
    return h


def pirate(x, a=0.3):
    x = layer(1)(x)
    u, v = layer()(x), layer()(x)
    for _ in range(2):
        f = layer()(x)
        g = layer()(f * u + (1 - f) * v)
        x = a * layer()(g * u + (1 - g) * v) + (1 - a) * x
    return x


@pytest.mark.parametrize(
    ("net", "definition"),
    [
        (settings("mlp"), mlp),
        (settings("modified"), modified),
        (settings("modified", options={"form": "code"}), modified_as_coded),
        (settings("resnet"), resnet),
        (settings("pirate"), pirate),
    ],
)
def test_formulas_and_the_order_of_drawing_weights_then_points(net, definition):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(3)
        hidden = definition(X)
        expected, points = nn.Linear(6, 1)(hidden), torch.rand(128, 1)
    with seeded(3):
        module = build(net, LINE)
        assert torch.equal(torch.rand(128, 1), points)
    for name, parameter in module.named_parameters():
        if name.endswith("share"):
            assert parameter == 0
            parameter.data.fill_(0.3)
    torch.testing.assert_close(module(X), expected)


@pytest.mark.parametrize("degree", [1, 2, 5])
def test_each_edge_of_a_kan_is_a_chebyshev_series(degree):
    module = made(settings("kan", options={"degree": degree}), dtype="float64")
    h = X.double().numpy()
    for linear in (*(layer.linear for layer in module.body.hidden), module.body.output):
        series = linear.weight.detach().numpy().reshape(linear.out_features, degree, -1)
        polynomials = np.polynomial.chebyshev.chebvander(np.tanh(h), degree)[..., 1:]
        h = np.einsum("pik,jki->pj", polynomials, series) + linear.bias.detach().numpy()
    np.testing.assert_allclose(module(X.double()).detach(), h, rtol=1e-12)


@pytest.mark.parametrize("name", TARGETS)
def test_adaptive_slopes_start_as_the_plain_function_and_count_in_a_budget(name):
    plain, adaptive = made(settings(name)), made(settings(name, adaptive=True))
    assert torch.equal(adaptive(X), plain(X))
    layers = sum(isinstance(module, nn.Tanh) for module in plain.modules())
    assert count(settings(name, adaptive=True), LINE) == count(settings(name), LINE) + layers
    five, six = (count(settings(name, width=width), LINE) for width in (5, 6))
    between = {"budget": (five + six) // 2 + 1}
    assert sized(settings(name, **between), LINE).width == 6
    assert sized(settings(name, adaptive=True, **between), LINE).width == 5


def test_each_layer_has_its_own_slope():
    module = made(settings(adaptive=True))
    first, second = module.body.hidden
    first.activation.scale.data.fill_(0.1)
    second.activation.scale.data.fill_(-0.05)
    hidden = torch.tanh(0.5 * second.linear(torch.tanh(2 * first.linear(X))))
    torch.testing.assert_close(module(X), module.body.output(hidden))


def test_slopes_need_an_activation_module():
    net = NetSettings("line", "torch.nn.Linear", {"in_features": 1, "out_features": 1})
    assert count(net, LINE) == 2
    with pytest.raises(InputError, match="net=line has no activation module"):
        count(replace(net, adaptive=True), LINE)


@pytest.mark.parametrize(
    ("net", "weights"),
    [
        (settings("mlp", 1, 640), 1921),
        (settings("mlp", 2, 45), 2206),
        (settings("mlp", 3, 32), 2209),
        (settings("mlp", 6, 20), 2161),
        (settings("mlp", 12, 14), 2353),
        (settings("modified", 3, 26), 2289),
        (settings("modified", 3, 26, options={"form": "code"}), 1587),
        (settings(widths=(40, 40, 20)), 80 + 1640 + 820 + 21),
        (settings("kan", widths=(4, 5), options={"degree": 4}), 20 + 85 + 21),
        (settings(activation="maxout"), 24 + 84 + 7),
        (settings(activation="prelu", layer_norm=True, factorize=True), 61 + 2 + 24 + 13),
        (settings("pirate", 1, embedding="fourier"), 5 * 42 + 1 + 7),  # needs no first layer
    ],
)
def test_weight_counts(net, weights):
    assert count(net, LINE) == weights


@pytest.mark.parametrize("embedding", ["none", "fourier"])
@pytest.mark.parametrize("name", TARGETS)
def test_a_budget_picks_the_nearest_of_all_widths(name, embedding):
    sizes = {w: count(settings(name, 1, w, embedding=embedding), LINE) for w in range(1, 41)}
    for budget in (1, 50, 77, 120):
        chosen = sized(settings(name, 1, budget=budget, embedding=embedding), LINE)
        assert chosen.budget is None
        assert chosen.width == min(sizes, key=lambda width: abs(sizes[width] - budget))


def test_periodic_inputs_repeat_exactly_under_fourier_features():
    module = made(settings(embedding="fourier"), Ports(2, 1, periods=((1, 0.7),)), "float64")
    x = torch.cat([X, X**2], dim=1).double()
    along, across = torch.tensor([[0, 0.7], [0.7, 0]], dtype=torch.float64)
    torch.testing.assert_close(module(x + along), module(x), rtol=0, atol=1e-14)
    assert not torch.allclose(module(x + across), module(x))


def test_fourier_frequencies_have_the_scale_and_are_saved_but_not_trained():
    module = made(settings(depth=1, width=1000, embedding="fourier", fourier_scale=5.0))
    frequencies = module.state_dict()["embedding.fourier.frequencies"]
    assert frequencies.std() == pytest.approx(5, rel=0.1)
    assert not list(module.embedding.parameters())


def test_an_output_ignores_the_inputs_that_it_may_not_read():
    module = made(settings(), Ports(2, 3, periods=((1, 2.0),), reads=((0, 1), (1,), (0, 1))))
    slopes = torch.autograd.functional.jacobian(module, torch.tensor([[0.3, 0.4]]))[0, :, 0]
    assert (slopes != 0).tolist() == [[True, True], [False, True], [True, True]]


def test_factorisation_starts_as_the_same_function():
    module = made(settings(width=200, factorize=True))
    torch.testing.assert_close(module(X), made(settings(width=200))(X))
    logs = module.body.hidden[1].linear.scale.detach().log()
    assert [logs.mean(), logs.std()] == pytest.approx([0.5, 0.1], abs=0.02)


def test_layer_norm_computes_what_torch_does():
    hidden = made(settings(layer_norm=True)).body.hidden[0]
    torch.testing.assert_close(hidden(X), nn.LayerNorm(6)(hidden.linear(X)).tanh())


@pytest.mark.parametrize("init", KEYS["init"].values.names)
def test_spread_of_the_starting_weights_in_either_precision(init):
    net, n, m = settings(widths=(200, 100), init=init), 200, 100
    variance = {
        "torch": 1 / (3 * n),
        "glorot": 2 / (n + m),
        "he": 2 / n,
        "lecun": 1 / n,
        "orthogonal": 1 / n,
        "siren": 2 / n,
    }[init]
    first, second = (part.linear for part in made(net).body.hidden)
    assert second.weight.detach().std() == pytest.approx(math.sqrt(variance), rel=0.03)
    assert second.bias.any() == (init in ("torch", "siren"))
    assert torch.equal(
        made(net, dtype="float64").body.hidden[1].linear.weight, second.weight.double()
    )
    if init == "orthogonal":
        torch.testing.assert_close(second.weight @ second.weight.T, torch.eye(m))
    if init == "siren":
        assert 29 < first.weight.abs().max() <= 30


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"activation": "tahn"}, "activation=tahn is not valid. Did you mean 'tanh'?"),
        ({"init": "xavier"}, "Choose from: glorot, he, lecun, orthogonal, siren, torch"),
        ({"embedding": True}, "embedding=True is not valid"),
        ({"width": 0}, "width=0 is not valid. Give a whole number from 1 to 65,536"),
        ({"width": 1_000_000}, "width=1000000 is not valid"),
        ({"depth": 2.5}, "depth=2.5 is not valid"),
        ({"widths": (4, 0)}, "width=0 is not valid"),
        ({"dropout": 1}, "dropout=1 is not valid. Give a number from 0 up to"),
        ({"fourier_scale": math.nan}, "fourier_scale=nan is not valid"),
        ({"factorize": "maybe"}, "Give true or false"),
        ({"budget": 100, "widths": (3, 4)}, "budget chooses the width, but shape lists"),
        ({"width": 65_000}, "at width 65000 and depth 2 has more than 50,000,000 weights"),
        ({"name": "kan", "options": {"degree": 0}}, "net.degree=0 is not valid. Give a whole"),
        ({"name": "kan", "dropout": 0.1}, "net=kan cannot take dropout"),
        ({"name": "resnet", "widths": (3, 4)}, "net=resnet cannot take an uneven shape"),
        ({"name": "modified", "options": {"form": "coed"}}, "net.form 'coed'. Did you mean 'code'"),
        (
            {"name": "modified", "options": {"from": "code"}},
            "no argument 'from'. Did you mean 'form'",
        ),
    ],
)
def test_bad_choices_are_refused_with_a_fix(choices, message):
    with pytest.raises(InputError, match=message):
        sized(settings(**choices), LINE)


def test_equal_networks_have_equal_settings():
    assert check(settings(fourier_scale=7)) == settings()
    assert check(settings(embedding="fourier", fourier_scale=7)).fourier_scale == 7
    assert check(settings(widths=(4, 4, 4))) == settings(depth=3, width=4)
    assert check(settings(activation="swish")) == settings(activation="silu")


@pytest.mark.parametrize(
    ("activation", "highest"), [("relu", 1), ("maxout", 1), ("selu", 1), ("elu", 2), ("gelu", 9)]
)
def test_the_warning_begins_above_the_order_that_an_activation_can_learn(activation, highest):
    warned = [order for order in range(10) if roughness(activation, order)]
    assert warned == list(range(highest + 1, 10))
