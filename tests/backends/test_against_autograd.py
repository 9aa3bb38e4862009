"""Both users of a traced graph, the native engine and the stack, against autograd in float64."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch import nn

from pinnsweep.backends.cpu.objective import NativeObjective
from pinnsweep.backends.objective import AdamSteps
from pinnsweep.backends.torch.objective import TorchObjective
from pinnsweep.backends.torch.stack import StackedObjective
from pinnsweep.compiler.trace import trace
from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.names import ACTIVATIONS, Ports
from pinnsweep.settings.schema import KEYS, NetSettings

TARGETS = {
    path.stem: yaml.safe_load(path.read_text())["_target_"]
    for path in sorted((Path(__file__).parents[2] / "conf" / "net").glob("*.yaml"))
    if path.stem != "local"  # it has a solver of its own, and no engine runs it
}
PLAIN, PERIODIC = Ports(2, 2), Ports(2, 2, periods=((0, 2.0),))
SHIPPED = {
    **{name: ({"target": target}, PLAIN) for name, target in TARGETS.items()},
    **{name: ({"activation": name}, PLAIN) for name in ACTIVATIONS},
    **{
        f"embedding={name}": ({"embedding": name}, PLAIN) for name in KEYS["embedding"].values.names
    },
    **{
        f"periodic+{name}": ({"embedding": name}, PERIODIC)
        for name in KEYS["embedding"].values.names
    },
    "modified, code": ({"target": TARGETS["modified"], "options": {"form": "code"}}, PLAIN),
    "uneven": ({"widths": (9, 1, 5)}, PLAIN),
    "factorize": ({"factorize": True}, PLAIN),
    "adaptive": ({"adaptive": True}, PLAIN),
    "kan, all": ({"target": TARGETS["kan"], "options": {"degree": 4}, "adaptive": True}, PERIODIC),
    "layer_norm": ({"layer_norm": True}, PLAIN),
    "fewer inputs": ({}, Ports(2, 2, reads=((0,), (0, 1)))),
    "pirate, all": (
        {"target": TARGETS["pirate"], "embedding": "fourier", "factorize": True, "width": 6},
        PERIODIC,
    ),
}


def hold_against_autograd(case, close):
    module, w = case.module, case.w
    traced = trace(module, 2)
    autograd = case.objective(TorchObjective, module)
    native = case.objective(NativeObjective, traced.graph, traced.tensors(module))
    loss, gradient = autograd.loss_and_gradient(w)
    for found, expected in zip(native.values(w), autograd.values(w), strict=True):
        close(found, expected)
    close(native.loss_and_gradient(w)[0], loss)
    close(native.loss_and_gradient(w)[1], gradient)
    kept, spent = native.jacobian(w), native.jacobian(w)
    spent[:] = np.nan
    native.recycle(spent)
    assert np.array_equal(native.jacobian(w), kept)
    assert not np.shares_memory(native.jacobian(w), spent)
    close(kept, autograd.jacobian(w))

    # Without momentum, the first moment after one step is the gradient itself.
    mean, step = np.zeros_like(w), AdamSteps(0, np.ones(1), np.zeros(1, int), beta1=0.0)
    stacked = case.objective(StackedObjective, traced, module)
    close(stacked.adam(w.copy(), mean, np.zeros_like(w), step), [loss])
    close(mean, gradient)


@pytest.mark.parametrize("name", SHIPPED)
def test_everything_shipped_up_to_fourth_derivatives(name, bench, close):
    choices, ports = SHIPPED[name]
    rng = random.Random(name)
    net = NetSettings(**{"width": rng.choice([3, 5, 7, 13]), "depth": 2, **choices})
    with seeded(0):
        module = build(net, ports)
    counts = rng.choice([7, 17, 33, 61]), rng.choice([1, 2, 9])
    hold_against_autograd(bench(module, order=4, counts=counts), close)


class Composed(nn.Module):
    """A random program, whose steps read any earlier values and share a few layers."""

    WIDTH = 5

    def __init__(self, seed):
        super().__init__()
        rng, n = random.Random(seed), self.WIDTH
        self.first, self.last = nn.Linear(2, n), nn.Linear(2 * n, 2)
        self.shared = nn.ModuleList([nn.Linear(n, n), nn.Linear(n, n, bias=False)])
        self.matrix = nn.Parameter(torch.randn(n, n) / n)
        self.scalar, self.vector = nn.Parameter(torch.tensor(0.3)), nn.Parameter(torch.rand(n))
        self.register_buffer("fixed", torch.randn(n))
        self.program = [
            (rng.choice(list(self.STEPS)), rng.randrange(max(0, i - 2), i), rng.randrange(i))
            for i in range(1, 8)
        ]

    STEPS = {  # noqa: RUF012
        "layer": lambda m, a, b, x: torch.tanh(m.shared[0](a)),
        "layer again": lambda m, a, b, x: torch.sin(m.shared[0](b) + m.shared[1](a)),
        "bare linear": lambda m, a, b, x: m.shared[1](a),
        "tied": lambda m, a, b, x: torch.sigmoid(a @ m.matrix) @ m.matrix.T,
        "sum": lambda m, a, b, x: a + b,
        "product": lambda m, a, b, x: a * b,
        "square": lambda m, a, b, x: a * a - b,
        "quotient": lambda m, a, b, x: a / (2 + b**2),
        "gate": lambda m, a, b, x: m.scalar * a + (1 - m.scalar) * b,
        "weights": lambda m, a, b, x: a * torch.exp(m.vector) + m.fixed * m.vector[2],
        "splice": lambda m, a, b, x: torch.cat([b[:, 3:], a[:, :3]], dim=1),
        "repeats": lambda m, a, b, x: a[:, [4, 0, 0, 2, 4]],
        "column": lambda m, a, b, x: a * b[:, 1:2] + x[:, :1],
        "inputs": lambda m, a, b, x: torch.cat([x, a[:, 1:3], torch.ones_like(x[:, :1])], dim=1),
    }

    def forward(self, x):
        values = [torch.tanh(self.first(x))]
        for step, a, b in self.program:
            values.append(self.STEPS[step](self, values[a], values[b], x))
        return self.last(torch.cat([values[-1], values[-2] + values[-3]], dim=1))


@pytest.mark.parametrize("seed", range(12))
def test_randomly_composed_modules(seed, bench, close):
    with seeded(seed):
        module = Composed(seed)
    order, counts = (4 if seed % 4 == 0 else 2), (3 + 5 * seed, 1 + seed % 3)
    hold_against_autograd(bench(module, order, counts, seed=seed), close)
