"""The user's own module: finding, building and hashing it, and choosing its engine."""

import subprocess
import sys
import uuid
from dataclasses import replace

import numpy as np
import pytest
import sympy
import torch

from pinnsweep.backends import choose as choose_module
from pinnsweep.backends.choose import choose, create
from pinnsweep.backends.objective import Layout
from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.names import Ports
from pinnsweep.nets.network import clone
from pinnsweep.nets.size import count, sized
from pinnsweep.nets.source import source_files
from pinnsweep.problem.terms import Derivative, Group, Sample, Term
from pinnsweep.settings.schema import NetSettings, Settings
from pinnsweep.support.errors import InputError

LINE, X = Ports(1, 1), torch.linspace(-1, 1, 5)[:, None]
u, u_xx = sympy.symbols("u u_xx")
BENDING = [Group("g", (Term("t", "equation", u_xx),), {u_xx: Derivative(0, (2,))})]
VALUES = [Group("g", (Term("t", "probe", u),), {u: Derivative(0, (0,))})]
TEMPLATE = """\
import random, numpy, torch
from torch import nn

class Net(nn.Module):
    def __init__(self, {arguments}):
        super().__init__()
        self.first, self.last = nn.Linear(1, {width}), nn.Linear({width}, 1)
        self.part = {part}

    def forward(self, x):
        h = self.first(x)
        return self.last({middle})
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(middle="h.tanh()", part="None", arguments="", **choices):
        name, width = f"net_{uuid.uuid4().hex}", "width" if "width" in arguments else 4
        text = TEMPLATE.format(middle=middle, part=part, arguments=arguments, width=width)
        (tmp_path / f"{name}.py").write_text(text)
        return NetSettings("mine", f"{name}.Net", **choices)

    return write


def chosen(net, **choices):
    settings = Settings("p", {}, net=sized(net, LINE), device="cpu", **choices)
    return choose(settings, LINE, BENDING)


@pytest.mark.parametrize(
    "part",
    ["activation", "activation()", "getattr(torch, activation)", "nn.Sequential(activation)"],
)
def test_the_activation_comes_in_the_form_that_the_module_uses(part, own):
    with seeded(0):
        module = build(own("self.part(h)", part, "activation", activation="sin"), LINE)
    torch.testing.assert_close(module(X), module.body.last(module.body.first(X).sin()))
    with seeded(0):
        assert torch.equal(module.body.first.weight, torch.nn.Linear(1, 4).weight)


def test_choices_that_the_constructor_does_not_name_are_dropped(own):
    net = own(arguments="width", width=9, depth=7, activation="relu")
    assert sized(net, LINE) == replace(net, depth=3, activation="tanh")
    assert chosen(net)[1] == []


def test_a_budget_passes_over_widths_that_the_module_rejects(own):
    net = own("h.view(-1, self.part // 2, 2).flatten(1)", "width", "width", budget=47)
    assert sized(net, LINE).width == 16


def test_factorisation_and_initialisers_reach_its_linear_layers(own):
    net = own("self.part(self.part(h))", "nn.Linear(4, 4)", factorize=True, init="glorot")
    assert count(net, LINE) == 33 + 9
    assert not build(net, LINE).body.part.bias.any()


@pytest.mark.parametrize(
    ("middle", "part"),
    [
        ("torch.sin(h @ self.part)", "torch.randn(4, 4)"),
        ("torch.sin(h @ (2 * self.part))", "torch.randn(4, 4)"),
        ("torch.sin(h * self.part)", "random.random() + numpy.random.rand()"),
    ],
)
def test_each_seed_keeps_its_own_random_constants_on_the_native_engine(middle, part, own):
    settings, notices = chosen(own(middle, part), dtype="float64")
    assert (settings.engine, notices) == ("native", [])
    for seed in (1, 2):
        with seeded(seed):
            module = build(settings.net, LINE, "float64")
        layout = Layout.of(module, 0)
        objective = create(settings, LINE, module, layout, VALUES)
        objective.load([Sample(X.double().numpy(), np.empty((5, 0)))])
        (found,) = objective.values(layout.pack(module, [], "float64"))
        np.testing.assert_allclose(found, module(X.double()).detach()[:, 0], rtol=1e-12)


@pytest.mark.parametrize(
    "middle",
    [
        "numpy.sqrt(2) * h.tanh() / numpy.float32(3) + numpy.int64(1)",
        "torch.stack([h.sin(), h.tanh(), torch.ones_like(h)]).mean(0)",
        "torch.stack([h.sin(), h.tanh()], -1).prod(-1) * h.prod(1, keepdim=True)",
        "h.tanh() * self.part.exp() / self.part.exp().sum()",
        "torch.special.expit(h).index_select(1, torch.tensor([1, 0])).tile(1, 2)",
        "h ** torch.tensor(3.0)",
    ],
)
def test_other_spellings_of_sums_products_and_constants_are_native(middle, own):
    net = own(middle, "nn.Parameter(torch.randn(4))")
    settings, notices = chosen(net, dtype="float64")
    assert (settings.engine, notices) == ("native", [])
    module = build(settings.net, LINE, "float64")
    layout, found = Layout.of(module, 0), []
    for engine in ("native", "torch"):
        objective = create(replace(settings, engine=engine), LINE, module, layout, BENDING)
        objective.load([Sample(X.double().numpy(), np.empty((5, 0)))])
        found.append(np.append(*objective.loss_and_gradient(layout.pack(module, [], "float64"))))
    np.testing.assert_allclose(*found, rtol=1e-9, atol=1e-14)


def test_a_shape_is_traced_once_for_all_seeds(own, monkeypatch):
    settings, _ = chosen(own("h @ self.part", "torch.randn(4, 4)"))
    monkeypatch.setattr(choose_module, "trace", None)
    monkeypatch.setattr(choose_module, "_own_trace", None)
    module = build(settings.net, LINE)
    create(replace(settings, seed=5), LINE, module, Layout.of(module, 0), VALUES)


def test_an_operation_without_a_kernel_falls_back_unless_native_is_demanded(own):
    net, reason = own("h.softmax(1)"), "it uses 'softmax', which has no kernel"
    settings, notices = chosen(net)
    assert settings.engine == "torch"
    assert notices == [f"net=mine trains on the slower torch engine: {reason}."]
    assert chosen(net, engine="torch")[1] == []
    with pytest.raises(InputError, match=f"cannot run net=mine: {reason}. Use engine=auto"):
        chosen(net, engine="native")


@pytest.mark.parametrize("engine", ["auto", "native", "torch"])
@pytest.mark.parametrize(
    ("middle", "part"),
    [
        ("self.part(h)", "nn.BatchNorm1d(4)"),
        ("h / x.abs().max()", "None"),
        ("h + self.part * h.mean(0)", "nn.Parameter(torch.zeros(1))"),
        ("self.part(h.cumsum(0))", "nn.Dropout()"),
    ],
)
def test_a_module_that_couples_points_is_refused(middle, part, engine, own):
    with pytest.raises(InputError, match=r"net=mine couples points.*Use LayerNorm"):
        chosen(own(middle, part), engine=engine)


@pytest.mark.filterwarnings("ignore:.*torch.jit.* is deprecated")
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ({"middle": "oops"}, r"NameError: name 'oops' is not defined \(net_\w+.py, line 12\)"),
        ({"middle": "h +"}, r"Importing net_\w+ for _target_ failed: SyntaxError"),
        ({"middle": "h[:1]"}, r"must map \[points, 1\] to \[points, 1\].*the shape \[1, 1\]"),
        ({"middle": "torch.tensor(h.numpy())"}, "cannot be differentiated as the problem needs"),
        ({"part": "[nn.Linear(4, 4)]"}, "Net.part keeps weights in a plain list.*nn.ModuleList"),
        ({"part": "{'a': [nn.Linear(4, 4)]}"}, "keeps weights in a plain dict.*nn.ModuleDict"),
        ({"part": "[nn.Parameter(torch.ones(4))]"}, "in a plain list.*nn.ParameterList"),
        ({"part": "torch.ones(4, requires_grad=True)"}, "Net.part .* Wrap it in nn.Parameter"),
        ({"part": "torch.jit.trace(nn.Tanh(), torch.ones(1))"}, "holds a TorchScript module"),
        ({"middle": "h), (h"}, "forward returns tuple, not one tensor"),
        (
            {"part": "nn.utils.spectral_norm(nn.Linear(4, 4))", "middle": "self.part(h)"},
            "changes its own state at each call",
        ),
        (
            {"part": "self.requires_grad_(False).training", "factorize": True},
            "has no trained nn.Linear layer, which is what init and factorize act on",
        ),
        ({"part": "torch.zeros(10**6, 10**6)"}, "more than 50,000,000 weights"),
        ({"arguments": "hidden"}, "needs the argument 'hidden'. Give it in conf/net/mine.yaml"),
        ({"budget": 100}, "has no argument 'width'. Add one, or leave budget out"),
        (
            {"part": "activation()", "arguments": "activation", "activation": "maxout"},
            "cannot take activation=maxout, which needs layers of twice the width",
        ),
        ({"dropout": 0.1}, "net=mine cannot take dropout"),
        ({"embedding": "fourier"}, r"must map \[points, 32\]"),
    ],
)
def test_mistakes_are_named_before_training(code, message, own):
    with pytest.raises(InputError, match=message) as caught:
        chosen(own(**code))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("Net", "write it as my_module.MyNet"),
        ("nowhere.Net", "cannot find the module 'nowhere'. Put nowhere.py in the working folder"),
        ("{}.Nett", "has no class 'Nett'. Did you mean 'Net'?"),
    ],
)
def test_a_target_that_is_not_there(target, message, own):
    module = own().target.removesuffix(".Net")
    with pytest.raises(InputError, match=message):
        sized(NetSettings(target=target.format(module)), LINE)


def test_sources_are_the_module_and_the_local_code_that_it_imports(own, tmp_path):
    files = {
        "models/__init__.py": "raise SystemExit('never run')",
        "models/deep.py": "import os, numpy, torch.nn, helper\nfrom . import blocks\nimport absent",
        "models/blocks.py": "def f():\n    from .parts.gate import Gate",
        "models/parts/gate.py": "import models.deep",
        "helper.py": "not Python (",
        "unrelated.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = source_files("models.deep.Net").values()
    assert set(found) == {tmp_path / name for name in files if name != "unrelated.py"}
    assert source_files(NetSettings.target) == {}
    code = (
        "import sys, pinnsweep.nets.source as s, pinnsweep.runner.schedule\n"
        "s.source_files('models.deep.Net'); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("middle", "part", "engine", "warned"),
    [
        ("self.part(h)", "nn.LayerNorm(4)", "native", False),
        ("nn.functional.layer_norm(h, (4,)).softmax(1)", "None", "torch", False),
        ("self.part(h).relu()", "nn.Dropout()", "torch", False),
        ("self.part(h)", "nn.GroupNorm(1, 4)", "torch", False),
        (
            "self.part(h[:, None])[:, 0]",
            "nn.TransformerEncoderLayer(4, 2, 8, 0, 'gelu', batch_first=True)",
            "torch",
            False,
        ),
        ("h * h.detach()", "None", "torch", True),
    ],
)
def test_derivatives_that_autograd_gets_wrong_are_mended_or_warned_of(
    middle, part, engine, warned, own
):
    settings, notices = chosen(own(middle, part))
    assert settings.engine == engine
    assert any("differ from finite differences" in notice for notice in notices) == warned


def test_a_rough_activation_is_warned_of_with_the_reason():
    (notice,) = chosen(NetSettings(width=2, activation="relu"))[1]
    assert "activation=relu is not smooth enough for derivatives of order 2" in notice
    assert "second derivative is zero almost everywhere" in notice


def test_dropout_trains_with_masks_and_scores_without():
    settings, notices = chosen(NetSettings(width=2, dropout=0.5))
    assert notices == ["net=mlp trains on the slower torch engine: it uses dropout."]
    module = build(settings.net, LINE)
    arguments = settings, LINE, module, Layout.of(module, 0), VALUES
    assert create(*arguments).module.training
    assert not create(*arguments, scoring=True).module.training


def test_an_output_that_is_squeezed_keeps_its_axes_even_for_one_point(own):
    net = own("h).squeeze(")
    assert chosen(net)[0].engine == "native"
    assert [build(net, LINE)(x).shape for x in (X, X[:1])] == [(5, 1), (1, 1)]


def test_the_activation_may_be_looked_up_in_torch_nn(own):
    net = own("self.part(h)", "getattr(nn, activation)()", "activation", activation="silu")
    assert isinstance(build(net, LINE).body.part, torch.nn.SiLU)


@pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
def test_a_module_that_keeps_results_between_calls_can_still_be_copied(own):
    module = build(own("self.part(h)", "nn.utils.weight_norm(nn.Linear(4, 4))"), LINE)
    module.body.history = [module(X)]
    assert torch.equal(clone(module)(X), module(X))


def test_tensors_that_a_module_makes_or_hides_follow_it_to_another_device(own):
    middle = "torch.cat([h[:, 1:], torch.ones(len(x), 1)], 1) * self.part[0]"
    module = build(own(middle, "[torch.randn(4)]"), LINE).to("meta")
    assert module(X.to("meta")).is_meta


@pytest.mark.parametrize(
    "part",
    [
        "[lambda h: h * self.last.bias]",
        "(lambda h: h * self.last.bias,)",
        "{0: lambda h, layer=self.last: h * layer.bias}",
        "[lambda h, *, bias=self.last.bias: h * bias]",
    ],
)
def test_a_copy_trains_the_weights_that_its_lambdas_read(part, own):
    module = clone(build(own("self.part[0](h)", part), LINE))
    module.body.last.bias.data.zero_()
    assert not module(X).any()


def test_functional_dropout_is_off_for_scoring(own):
    module = build(own("nn.functional.dropout(h, 0.5)"), LINE)
    assert torch.equal(module(X), module.body.last(module.body.first(X)))
    with seeded(0):
        assert not torch.equal(module.train()(X), module.eval()(X))
