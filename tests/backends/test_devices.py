"""Which GPU can be used, which runs it gets and what they need of it, all without a GPU."""

import re
import weakref
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pinnsweep.backends.cuda import cards, driver
from pinnsweep.backends.traits import Card
from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.names import Ports
from pinnsweep.optimizers.damped import DampedSystem
from pinnsweep.optimizers.names import check, create
from pinnsweep.settings.schema import NetSettings, Settings, Stage
from pinnsweep.support import machine
from pinnsweep.support.errors import InputError
from pinnsweep.training import cost
from pinnsweep.training.resolve import resolve

HEAT = {
    "domain": {"x": [-1, 1], "t": [0, 1]},
    "equations": {"heat": "u_t = u_xx/10"},
    "conditions": {"ends": "u = 0 on boundary", "start": "u = sin(pi*x) at t = 0"},
}
LARGE = Card(0, "large", "", False, 8e10, 227 * 1024, 132, 6.7e13, 3.3e13)
LAPTOP = Card(0, "laptop", "", False, 4e9, 64 * 1024, 14, 2e12, 2e12 / 64)


def resolved(gpus, optimizer="adam", width=20, points=4000, dropout=0.0, **keys):
    net, dtype = NetSettings(width=width, depth=4, dropout=dropout), "float32"
    dtype = dtype if optimizer == "adam" else "float64"
    run = Settings("heat", HEAT, net=net, stages=(Stage(optimizer),), points=points, dtype=dtype)
    return resolve(replace(run, **keys), gpus)


@pytest.mark.parametrize(
    ("card", "choices", "engine", "device"),
    [
        (LARGE, {}, "fused", "cuda"),
        (LARGE, {"width": 256}, "torch", "cuda"),
        (LARGE._replace(shared_bytes=0), {}, "torch", "cuda"),
        (LARGE, {"engine": "native"}, "native", "cpu"),
        (LARGE, {"dropout": 0.1, "width": 256}, "torch", "cpu"),
        (LARGE, {"optimizer": "lm"}, "torch", "cuda"),
        (LAPTOP, {"optimizer": "lm"}, "native", "cpu"),  # it is slow in float64
        (LARGE, {"optimizer": "lm", "width": 4, "points": 100}, "native", "cpu"),
        (LARGE, {"points": 100, "boundary_points": 9, "max_seconds": 9}, "native", "cpu"),
        (LARGE, {"max_seconds": 9}, "fused", "cuda"),
    ],
)
def test_auto_takes_a_gpu_only_where_it_is_faster(card, choices, engine, device, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 16)
    settings = resolved([card], **choices).settings
    assert (settings.engine, settings.device) == (engine, device)


@pytest.mark.parametrize(
    ("gpus", "choices", "message"),
    [
        ([], {"device": "cuda"}, "device=cuda needs a GPU.*Use device=cpu"),
        ([], {"engine": "fused"}, "device=cuda needs a GPU"),
        ([LARGE] * 2, {"device": "cuda:2"}, "does not exist: the last GPU is cuda:1"),
        ([LARGE, Card(1, failure="it is hot")], {"device": "cuda:1"}, "as it is hot"),
        ([LARGE], {"device": "cuda", "engine": "native"}, "engine=native runs on the CPU"),
        ([LARGE], {"device": "cpu", "engine": "fused"}, "engine=fused runs on a GPU"),
        ([LARGE], {"engine": "fused", "optimizer": "lm"}, "only the steps of adam"),
        ([LAPTOP], {"engine": "fused", "width": 64}, "too large for the 64 kB"),
        ([LAPTOP], {"device": "cuda", "width": 256, "points": 10**5}, "GB of the GPU's 4.0"),
    ],
)
def test_a_gpu_that_cannot_serve_is_refused_with_the_cause(gpus, choices, message):
    with pytest.raises(InputError, match=message):
        resolved(gpus, **choices)


def test_a_run_is_checked_against_the_memory_of_its_own_device(monkeypatch):
    large = {"optimizer": "lm", "width": 40, "points": 20_000}
    monkeypatch.setattr(cost, "free_memory", lambda: 10**11)
    found = resolved([LARGE._replace(memory=3e9)], **large)
    assert found.settings.device == "cpu" and "GB of the GPU's 3.0" in found.notices[-1]
    monkeypatch.setattr(cost, "free_memory", lambda: 10**9)
    assert resolved([LARGE], device="cuda", **large).memory < 10**8


class Peak(TorchDispatchMode):
    """Counts the bytes of the tensors that are alive."""

    def __init__(self):
        super().__init__()
        self.alive, self.most = weakref.WeakSet(), 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.alive |= {t.untyped_storage() for t in tree_leaves(result) if torch.is_tensor(t)}
        self.most = max(self.most, sum(storage.nbytes() for storage in self.alive))
        return result


@pytest.mark.parametrize("shape", [(100, 100), (400, 100), (100, 300)])
def test_lms_estimate_covers_its_qr_on_a_device(shape):
    with Peak() as peak:
        system = DampedSystem(torch.randn(shape, dtype=torch.float64))
        for damping in (1.0, 1e-20):
            system.solver(damping)(torch.ones(shape[0], dtype=torch.float64))
    estimate = create(check(Stage("lm"))).gpu_memory(shape[1], shape[0])
    assert 0.7 * estimate < peak.most <= estimate


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (None, "driver is too old.*whl/cu126"),
        ("CUDA error: no kernel image is available for execution on the device", "whl/cu126"),
        ("CUDA error: out of memory\nSearch for it", r"^other programs have taken .*memory\)$"),
    ],
)
def test_a_gpu_that_fails_is_explained_and_others_are_not_touched(error, advice, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(error))
    monkeypatch.setattr(cards, "_compute", compute := Mock(side_effect=RuntimeError(error)))
    failed = cards.probe({1})[1]
    assert [call.args for call in compute.call_args_list] == [(1,)] * bool(error)
    with pytest.raises(InputError, match="cannot be used") as refusal:
        resolved([failed], device="cuda")
    assert failed.failure in str(refusal.value)
    assert failed.failure in resolved([failed]).notices[-1]
    assert re.search(advice, failed.failure)


@pytest.mark.gpu
def test_a_working_gpu_passes_the_probe():
    card = cards.probe({0})[0]
    assert not card.failure
    assert card.shared_bytes == driver.shared_bytes(torch.device("cuda:0")) >= 48 * 1024
    assert 1e12 < card.float32 >= card.float64


def test_a_module_that_draws_its_weights_on_a_gpu_follows_the_seed(monkeypatch, tmp_path):
    stream = torch.Generator()
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", stream.manual_seed)
    monkeypatch.setattr(torch.cuda, "get_rng_state_all", lambda: [stream.get_state()])
    monkeypatch.setattr(torch.cuda, "set_rng_state_all", lambda states: stream.set_state(states[0]))
    monkeypatch.setattr(torch, "gpu_stream", stream, raising=False)
    (tmp_path / "on_gpu.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self, inputs, outputs):\n"
        "        super().__init__(inputs, outputs)\n"
        "        self.weight.data.normal_(generator=torch.gpu_stream)\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    before, weights = stream.get_state(), []
    for seed in (1, 1, 2):
        with seeded(seed):
            weights.append(build(NetSettings("mine", "on_gpu.Net"), Ports(1, 1)).body.weight.item())
    assert weights[0] == weights[1] != weights[2]
    assert torch.equal(before, stream.get_state())
