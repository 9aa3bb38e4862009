"""Modules as people write them: what is traced, what falls back, and what is refused."""

import math
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.nn import functional

from pinnsweep.compiler.graph import Untraceable
from pinnsweep.compiler.interpreter import JetProgram
from pinnsweep.compiler.jets import Jet
from pinnsweep.compiler.trace import trace
from pinnsweep.nets.build import seeded
from pinnsweep.nets.network import Network


class Body(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.first, self.inner, self.last = nn.Linear(2, 4), nn.Linear(4, 4), nn.Linear(4, 2)
        self.a, self.b = nn.Parameter(torch.tensor(0.5)), nn.Parameter(torch.randn(1, 4))
        self.frozen = nn.Parameter(torch.randn(4, 4), requires_grad=False)
        self.loose = torch.randn(4, 4)
        self.unused = nn.Linear(3, 3)
        self.closure = lambda h: torch.sin(self.a * h)
        self.middle = middle

    def forward(self, x):
        return self.last(self.middle(self, self.first(x), x))


def network(middle):
    with seeded(0):
        return Network(nn.Identity(), Body(middle))


def in_place(m, h, x):
    skip = h
    h += m.inner(torch.tanh(h))
    return h * skip


def unpacked(m, h, x):
    assert x.shape[1] == 2 and x.dim() == 2
    first, second = x.unbind(1)
    return torch.stack([first, second, *(h[:, i] * first for i in range(x.size(1)))], dim=-1)


def in_place_on_a_view(m, h, x):
    h[:, :2].mul_(2)
    return h


def without_gradient(m, h, x):
    with torch.no_grad():
        size = 1 + h * h
    return h / size


def assigned(m, h, x):
    h[:, 0] = x[:, 0]
    return h


TRACED = {
    "in place": in_place,
    "activation in place": lambda m, h, x: h + nn.ReLU(inplace=True)(h),
    "shapes": unpacked,
    "methods": lambda m, h, x: (-h).tanh().mul(2).add(h.square()).view(len(x), -1),
    "functional": lambda m, h, x: functional.gelu(h, approximate="tanh") + functional.elu(h, 0.3),
    "softplus": lambda m, h, x: nn.Softplus(beta=3)(h) + nn.LeakyReLU(0.2)(h),
    "closure": lambda m, h, x: m.closure(h),
    "scalars": lambda m, h, x: (1 - m.a) * h / math.pi + 2 / (1 + m.b**2) + h**3,
    "loose and frozen": lambda m, h, x: torch.sin(2 * math.pi * h @ m.loose) @ m.frozen.t(),
    "computed constant": lambda m, h, x: h @ (2 * m.loose).T + torch.tensor([1.0, 2.0, 3.0, 4.0]),
    "chunks": lambda m, h, x: torch.cat(h.chunk(2, dim=-1)[::-1], -1),
    "transposed": lambda m, h, x: h.T[[1, 0, 3, 2]].T,
    "padded": lambda m, h, x: torch.hstack([h[:, :3], torch.zeros(x.shape[0], 1)]),
    "outer product": lambda m, h, x: (x[:, :, None] * h[:, None, :2]).flatten(1),
    "own sums": lambda m, h, x: h * (x**2).sum(1, keepdim=True) + h.mean(-1)[:, None],
    "keywords": lambda m, h, x: torch.add(input=h, other=torch.tanh(input=h), alpha=0.5),
    "fused": lambda m, h, x: torch.addcmul(h, h, h.lerp(h.sin(), m.a), value=2),
    "asks for gradients": lambda m, h, x: h.requires_grad_(True),
    "scaled matrix": lambda m, h, x: h @ (m.a * m.inner.weight / 3),
    "scaled rows": lambda m, h, x: functional.linear(h, m.b.exp().T * m.inner.weight, m.inner.bias),
    "cast": lambda m, h, x: m.inner(h.float()).to(torch.float32),
}
UNTRACED = {
    "uses 'softmax'": lambda m, h, x: torch.softmax(h, dim=1),
    "uses 'detach'": lambda m, h, x: h * h.detach(),
    "uses dropout": lambda m, h, x: functional.dropout(h, 0.5, m.training),
    "branches on a tensor's value": lambda m, h, x: h if m.a > 0 else -h,
    "assigns to a slice": assigned,
    "matrix that is computed": lambda m, h, x: h @ m.inner.weight.tanh(),
    "sums over points": lambda m, h, x: h - h.mean(0),
    "first axis is not the points": lambda m, h, x: h + h.flip(0),
    "updates a view in place": in_place_on_a_view,
    "defines its own gradient": without_gradient,
    "gives other numbers": lambda m, h, x: h / len(x),
    "draws random numbers": lambda m, h, x: h + torch.randn(4),
    r"failed with TypeError.*test_trace.py, line \d+": lambda m, h, x: h * math.sin(m.a),
}


@pytest.mark.parametrize("name", TRACED)
def test_the_graph_computes_what_the_module_does(name, close):
    module = network(TRACED[name]).double()
    traced, x = trace(module, 2), torch.linspace(-1, 1, 18, dtype=torch.float64).view(9, 2)
    tensors = {name: torch.from_numpy(array) for name, array in traced.tensors(module).items()}
    stack = {name: t[None] for name, t in (dict(module.named_parameters()) | tensors).items()}
    with torch.no_grad():
        (found,) = JetProgram(traced.graph, Jet.covering([], 2))(stack, x[None])
        close(found[0].numpy(), module(x).numpy(), 1e-13)


@pytest.mark.parametrize("reason", UNTRACED)
def test_anything_else_has_a_one_line_reason(reason):
    with pytest.raises(Untraceable, match=reason) as caught:
        trace(network(UNTRACED[reason]), 2)
    assert "\n" not in str(caught.value)


def test_a_fault_behind_a_weight_that_starts_at_zero_is_found():
    module = network(lambda m, h, x: h + m.a**2 * in_place_on_a_view(m, m.inner(h), x))
    module.body.a.data.zero_()
    with pytest.raises(Untraceable, match="other numbers"):
        trace(module, 2)


def test_tracing_changes_neither_the_module_nor_the_random_stream():
    module = network(TRACED["computed constant"]).eval()
    before = torch.get_rng_state(), set(vars(module)), module.body.first.weight.clone()
    trace(module, 2)
    assert torch.equal(before[0], torch.get_rng_state())
    assert set(vars(module)) == before[1] and not module.training
    assert torch.equal(before[2], module.body.first.weight)


def test_counting_and_tracing_import_nothing_slow():
    code = """
import sys
from pinnsweep.settings.schema import NetSettings, Settings
from pinnsweep.backends.choose import choose
from pinnsweep.nets.names import Ports
from pinnsweep.nets.size import sized
net = sized(NetSettings(budget=300, embedding="fourier", factorize=True), Ports(1, 1))
assert choose(Settings("", {}, net=net), Ports(1, 1), [])[0].engine == "native"
assert not {"torch._dynamo", "sympy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
