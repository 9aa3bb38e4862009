"""The fused CUDA kernel against the native engine: on a GPU, and with its source run on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from pinnsweep.backends import traits
from pinnsweep.backends.cpu.objective import NativeObjective
from pinnsweep.backends.cuda import objective as fused_module
from pinnsweep.backends.cuda import source
from pinnsweep.backends.cuda.objective import FusedObjective, FusedStack, can_fuse
from pinnsweep.backends.objective import AdamCall, AdamSteps
from pinnsweep.compiler.trace import trace
from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.names import ACTIVATIONS, Ports
from pinnsweep.settings.schema import NetSettings
from pinnsweep.settings.yaml_file import shipped

ROOM = 99 * 1024


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda":
        return "cuda"
    request.getfixturevalue("emulator")
    return "cpu"


class Tangled(nn.Module):
    """Has a layer that is used twice, a transposed matrix, a frozen layer and a trained slope."""

    def __init__(self):
        super().__init__()
        self.first, self.twice = nn.Linear(2, 9), nn.Linear(9, 9)
        self.frozen, self.gate = nn.Linear(9, 5).requires_grad_(False), nn.Linear(9, 1)
        self.slope, self.last = nn.Parameter(torch.ones(1)), nn.Parameter(torch.randn(7, 2))

    def forward(self, x):
        h = torch.tanh(self.twice(torch.sin(self.slope * self.first(x))))
        h = h + self.twice(h) * torch.sigmoid(self.gate(h))
        return torch.cat([nn.functional.softplus(self.frozen(h)), x], dim=1) @ self.last


def network(name="mlp", **choices):
    net = NetSettings(
        name, shipped(f"net/{name}")["_target_"], **{"width": 7, "depth": 2} | choices
    )
    return build(net, Ports(2, 2))


@pytest.fixture
def calls(bench):
    """Return the same call of Adam for the fused objective and for the native one."""

    def make(device, module=network, seed=0, rate=0.01, steps=3, room=ROOM, **options):
        recipe, dtype = options.pop("recipe", {}), options.pop("dtype", "float64")
        with seeded(seed):
            case = bench(module(), draws=3, seed=seed, **options)
        traced, w = trace(case.module, 2), case.w.astype(dtype)
        common = traced.graph, traced.tensors(case.module), case.layout, case.groups, dtype
        plan = AdamSteps(4, np.full(steps, rate), (np.arange(steps) + seed) % 3, **recipe)
        found = []
        for one in (FusedObjective(*common, device=device, room=room), NativeObjective(*common)):
            one.load(case.samples, 3)
            one.weigh([1.0 + seed, 0.5, 2.0], {0: np.linspace(0, 1 + seed, one.counts[0])})
            found.append(AdamCall(one, w.copy(), 0.1 * w, 0.01 + w * w, plan))
        return found

    return make


def alone(call):
    return [call.objective.adam(*call[1:]), *call.state]


def assert_agree(fused, native, close, tolerance=1e-10):
    for found, expected in zip(alone(fused), alone(native), strict=True):
        close(found, expected, tolerance)


@pytest.mark.parametrize(
    ("module", "options"),
    [
        (Tangled, {"counts": (70, 3)}),
        (
            lambda: network("pirate", embedding="fourier", adaptive=True, depth=1),
            {"counts": (9, 5)},
        ),
        (lambda: network(width=37, activation="gelu"), {"counts": (21, 17), "order": 4}),
    ],
    ids=["tangled", "pirate", "wide"],
)
def test_steps_are_the_native_engines(module, options, device, calls, close):
    assert_agree(*calls(device, module, **options), close)


def test_single_precision_agrees_to_its_rounding(device, calls, close):
    options = {"dtype": "float32", "counts": (128, 2)}
    assert_agree(*calls(device, lambda: network(width=32, depth=3), **options), close, 2e-5)


@pytest.mark.parametrize(
    "recipe",
    [
        {"clip": 0.1, "weight_decay": 0.1},
        {"clip": 1e9, "weight_decay": 0.1, "decoupled": True, "beta1": 0.0, "eps": 0.1},
    ],
)
def test_clipping_and_decay(recipe, device, calls, close):
    assert_agree(*calls(device, recipe=recipe), close)


def test_a_large_run_is_shared_among_blocks(device, calls, close, monkeypatch):
    monkeypatch.setattr(traits, "_SHARD_WORK", 1)
    pairs = [calls(device, seed=seed, steps=2 + seed, counts=(200, 3)) for seed in range(2)]
    stacked = [fused for fused, _ in pairs]
    assert stacked[0].objective.blocks((200, 3)) == 3
    for losses, (fused, native) in zip(FusedStack(stacked).adam(stacked), pairs, strict=True):
        close(losses, alone(native)[0])
        close(fused.w, native.w)


def test_a_run_has_the_same_bits_in_any_stack_and_beside_one_that_diverges(
    device, calls, monkeypatch
):
    plans = [(0, 0.01, 5), (1, 1e200, 5), (2, 0.02, 2)]
    expected = [alone(calls(device, network, *plan)[0]) for plan in plans]
    stacked = [calls(device, network, *plan)[0] for plan in plans]
    monkeypatch.setattr(fused_module, "_LAUNCH_STEPS", 2)
    losses = FusedStack(stacked).adam(stacked)
    np.testing.assert_equal([[a, *b.state] for a, b in zip(losses, stacked, strict=True)], expected)
    assert list(np.isfinite(losses[1])) == [True, False]
    assert np.isfinite(stacked[1].w).all()


def test_new_points_and_weights_reach_the_device(device, calls, close):
    pair = calls(device)
    assert_agree(*pair, close)
    for call in pair:
        call.objective.weigh([3.0, 0.0, 1.0])
    assert_agree(*pair, close)
    for call in pair:
        call.objective.load(calls(device, seed=5)[0].objective._samples, 3)
    assert_agree(*pair, close)
    with pytest.raises(IndexError):
        alone(pair[0]._replace(steps=replace(pair[0].steps, draws=np.array([0, 1, 3]))))


def test_the_order_of_threads_changes_no_bit_unless_barriers_are_left_out(
    emulator, calls, monkeypatch
):
    def both_ways(**options):
        ends = []
        for emulator.backwards in (False, True):
            ends.append(np.hstack(alone(calls("cpu", steps=1, recipe={"clip": 0.1}, **options)[0])))
        return np.array_equal(*ends) and np.isfinite(ends).all()

    assert both_ways(module=Tangled, counts=(70, 3))
    monkeypatch.setattr(source, "_with_barriers", lambda phases, _: (p.code for p in phases))
    assert not both_ways(room=ROOM - 1)


def test_tiles_shrink_to_fit_and_a_network_that_cannot_is_known(calls, bench):
    sizes = []
    for room in (227_000, 99_000, 48_000):
        fused = calls("cpu", lambda: network(width=24), room=room, counts=(64, 3))[0].objective
        sizes.append(fused.source((64, 3)).shared_bytes)
        assert room / 3 < sizes[-1] <= room
    for width, fits in ((48, True), (96, False)):
        case = bench(network(width=width))
        common = trace(case.module, 2).graph, {}, case.layout, case.groups, "float64"
        assert can_fuse(*common, ROOM) == fits


@pytest.mark.gpu
def test_every_activation_compiles_and_agrees(calls, close):
    class Every(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.ModuleList(network(activation=name, depth=1) for name in ACTIVATIONS)

        def forward(self, x):
            return sum(part(x) for part in self.parts)

    assert_agree(*calls("cuda", Every), close)
