"""A network of many inputs, which the native engine copies with one kernel."""

import numpy as np
import sympy

from pinnsweep.backends.choose import create
from pinnsweep.backends.objective import Layout
from pinnsweep.backends.torch.objective import TorchObjective
from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.names import Ports
from pinnsweep.problem.terms import Derivative, Group, Sample, Term
from pinnsweep.settings.schema import NetSettings, Settings


def test_many_inputs_give_autograds_gradient_in_a_short_program():
    inputs, points, draws = 300, 21, 3
    u, y = sympy.symbols("u y")
    groups = [
        Group("rows", (Term("rows", "data", u - y),), {u: Derivative(0, (0,) * inputs)}, (y,))
    ]
    settings = Settings(
        "rows", {}, net=NetSettings(width=9, depth=2), engine="native", device="cpu"
    )
    ports = Ports(inputs, 1, (), (tuple(range(inputs)),))
    with seeded(0):
        module = build(settings.net, ports)
    layout = Layout.of(module, 0)
    native = create(settings, ports, module, layout, groups)
    autograd = TorchObjective(module, layout, groups, "float64")
    rows = np.random.default_rng(0).normal(size=(points * draws, inputs + 1))
    for objective in (native, autograd):
        objective.load([Sample(rows[:, :-1], rows[:, -1:])], draws)
        objective.draw = 2
    w = layout.pack(module, (), "float32")
    for found, true in zip(native.loss_and_gradient(w), autograd.loss_and_gradient(w), strict=True):
        np.testing.assert_allclose(found, true, atol=1e-5)
    assert len(native.schedules[0].gradient()) < 20
