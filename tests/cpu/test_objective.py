"""The native objective against autograd, in the corners that the machinery itself has."""

import dataclasses

import numpy as np
import pytest
import sympy
import torch

from pinnsweep.backends.cpu import objective as native_module
from pinnsweep.backends.cpu.objective import NativeObjective
from pinnsweep.backends.cpu.target import host
from pinnsweep.backends.objective import AdamSteps, Layout
from pinnsweep.backends.torch.objective import TorchObjective
from pinnsweep.compiler.laplacian import find_laplacian
from pinnsweep.compiler.trace import trace
from pinnsweep.nets.build import build, seeded
from pinnsweep.nets.names import Ports
from pinnsweep.problem.terms import Derivative, Group, Sample, Term
from pinnsweep.settings.schema import NetSettings

u, u_x, u_xx, u_yy, u_xxy, v, f, k = sympy.symbols("u u_x u_xx u_yy u_xxy v f k")
ORDERS = {u: (0, 0), u_x: (1, 0), u_xx: (2, 0), u_yy: (0, 2), u_xxy: (2, 1)}


def group(*formulas, squared=True):
    known = {s: Derivative(0, orders) for s, orders in ORDERS.items()} | {v: Derivative(1, (0, 0))}
    used = {s: d for s, d in known.items() if any(formula.has(s) for formula in formulas)}
    terms = (Term(f"t{i}", "equation", x, 0.5 + i, squared) for i, x in enumerate(formulas))
    return Group("group", tuple(terms), used, (f,), (k,))


GROUPS = (group(u_xx + 3 * u_yy + k * u * u_x - f, v * u - 0.25), group(u - f))


def engines(groups=GROUPS, counts=(37, 3), dtype="float64", draws=1, threads=1, **net):
    with seeded(0):
        module = build(NetSettings(**{"width": 7, **net}), Ports(2, 2), dtype)
    traced, layout = trace(module, 2), Layout.of(module, 1)
    native = NativeObjective(traced.graph, traced.tensors(module), layout, groups, dtype, threads)
    autograd = TorchObjective(module, layout, groups, dtype)
    rng = np.random.default_rng(0)
    samples = [
        Sample(rng.uniform(-1, 1, (n * draws, 2)), rng.normal(size=(n * draws, 1))) for n in counts
    ]
    native.load(samples, draws)
    autograd.load(samples, draws)
    return native, autograd, layout.pack(module, [0.7], dtype)


def assert_close(found, expected, tolerance):
    assert np.abs(np.asarray(found) - expected).max() <= tolerance * np.abs(expected).max()


def assert_agree(native, autograd, w, tolerance=1e-10, jacobian=True):
    for pair in zip(native.values(w), autograd.values(w), strict=True):
        assert_close(*pair, tolerance)
    for pair in zip(native.loss_and_gradient(w), autograd.loss_and_gradient(w), strict=True):
        assert_close(*pair, tolerance)
    if jacobian:
        assert_close(native.jacobian(w), autograd.jacobian(w), tolerance)


@pytest.mark.parametrize(
    ("width", "points"), [(2, 1), (3, 8), (5, 9), (6, 50), (9, 17), (13, 57), (45, 130), (70, 201)]
)
def test_every_remainder_of_a_tile_or_block(width, points):
    assert_agree(*engines(counts=(points, points), width=width))


def test_float32_is_as_close_as_its_rounding_allows():
    assert_agree(*engines(dtype="float32", width=21), tolerance=2e-5)


@pytest.mark.long
@pytest.mark.parametrize(
    ("vector_bytes", "registers", "dtype", "tolerance"),
    [(16, 32, "float64", 1e-10), (64, 32, "float32", 2e-5)],
    ids=["neon", "avx512"],
)
def test_the_vectors_and_tiles_of_other_processors(
    monkeypatch, vector_bytes, registers, dtype, tolerance
):
    target = dataclasses.replace(host(dtype), vector_bytes=vector_bytes, registers=registers)
    monkeypatch.setattr(native_module, "host", lambda dtype: target)
    assert_agree(*engines(counts=(150, 20), dtype=dtype, width=19), tolerance)


def test_draws_and_point_weights():
    native, autograd, w = engines(draws=3)
    for engine in (native, autograd):
        engine.draw = 2
        engine.weigh([2.0, 0.5, 3.0], {1: np.linspace(0, 2, 37)})
    assert_agree(native, autograd, w)
    assert_close(native.term_gradients(w), autograd.term_gradients(w), 1e-10)
    native.draw = 3
    with pytest.raises(IndexError, match="not among 3 loaded"):
        native.values(w)


def test_terms_that_are_not_squared():
    groups = [group(sympy.log(1 + sympy.exp(u)) - f * u + sympy.atan(v), squared=False)]
    assert_agree(*engines(groups, [20]), jacobian=False)


@pytest.mark.parametrize(
    ("formulas", "ratios"),
    [
        ([u_xx + 3 * u_yy], {0: 1, 1: 3}),
        ([f * u_xx - 2 * f * u_yy + u], {0: 1, 1: -2}),
        ([u_xx + f * u_yy], {}),
        ([u_xx * u_yy], {}),
        ([u_xx + u_yy, u_xx - u_yy], {}),
        ([u_xx + u_yy, u_xx], {}),
        ([u_xx + u_yy + u_xxy], {}),
    ],
)
def test_second_derivatives_share_a_column_only_where_they_can(formulas, ratios):
    groups = [group(*formulas)]
    assert find_laplacian(groups[0], 2) == ratios
    assert_agree(*engines(groups, [5], depth=1))


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ({}, torch.optim.Adam),
        ({"clip": 0.1}, torch.optim.Adam),
        ({"weight_decay": 0.1}, torch.optim.Adam),
        ({"weight_decay": 0.1, "decoupled": True}, torch.optim.AdamW),
    ],
)
def test_compiled_adam_follows_torch(options, reference):
    native, autograd, w = engines(draws=4)
    weights, unknown = (torch.tensor(part, requires_grad=True) for part in (w[:-1], w[-1:]))
    decayed = {"params": [weights], "weight_decay": options.get("weight_decay", 0)}
    optimizer = reference([decayed, {"params": [unknown], "weight_decay": 0}], lr=0.01)
    expected = []
    for step in range(12):
        autograd.draw = step % 4
        loss, gradient = autograd.loss_and_gradient(torch.cat([weights, unknown]).detach().numpy())
        gradient *= min(1, options.get("clip", np.inf) / np.linalg.norm(gradient))
        weights.grad, unknown.grad = torch.tensor(gradient[:-1]), torch.tensor(gradient[-1:])
        optimizer.step()
        expected.append(loss)
    moments, losses = np.zeros((2, len(w))), []
    for done in (0, 6):
        steps = AdamSteps(done, np.full(6, 0.01), np.arange(done, done + 6) % 4, **options)
        losses += list(native.adam(w, *moments, steps))
    assert_close(losses, expected, 1e-10)
    assert_close(w, torch.cat([weights, unknown]).detach().numpy(), 1e-9)


@pytest.mark.parametrize("threads", [1, 2])
def test_adam_stops_at_the_first_loss_that_is_not_finite(threads):
    native, _, w = engines(counts=(3000, 3), dtype="float32", width=40, threads=threads)
    steps = AdamSteps(0, np.full(9, 1e30), np.zeros(9, int))
    losses = native.adam(w, np.zeros_like(w), np.zeros_like(w), steps)
    assert list(np.isfinite(losses)) == [True, False]
    assert np.isfinite(w).all()


def test_threads_change_no_bit():
    results = []
    for threads in (1, 3):
        native, autograd, w = engines(counts=(3000, 70), width=40, threads=threads)
        assert native._shards > threads
        assert_agree(native, autograd, w, jacobian=False)
        steps = AdamSteps(0, np.full(3, 0.01), np.zeros(3, int))
        losses = native.adam(w, np.zeros_like(w), np.zeros_like(w), steps)
        results.append([losses, w, native.loss_and_gradient(w)[1], native.jacobian(w)[::50]])
    for alone, shared in zip(*results, strict=True):
        assert np.array_equal(alone, shared)
