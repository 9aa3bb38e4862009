"""Checks, before training, that autograd gives the right derivatives of an untraced module."""

from functools import lru_cache

import torch
from torch import Tensor, nn

from pinnsweep.compiler.trace import disturbed
from pinnsweep.nets.build import build, example_points, seeded
from pinnsweep.nets.names import Ports
from pinnsweep.nets.source import explain
from pinnsweep.problem.autograd import gradients
from pinnsweep.settings.schema import NetSettings
from pinnsweep.support.errors import InputError

_POINTS = 32
_STEP = 1e-6


@lru_cache(maxsize=256)
def check_for_autograd(net: NetSettings, ports: Ports, order: int) -> tuple[str, ...]:
    """Refuse a module that couples points or cannot be differentiated, and return warnings."""
    module, x = _example(net, ports), example_points(_POINTS, ports.inputs)
    try:
        coupled = _couples_points(module, x)
        changing = not _equal(_values(module, x), _values(module, x))
        with torch.enable_grad():
            correct = _differentiates_correctly(module, x, order)
    except Exception as error:
        raise InputError(
            f"net={net.name} cannot be differentiated as the problem needs: {explain(error)}."
        ) from error
    if changing:
        raise InputError(
            f"net={net.name} changes its own state at each call, as spectral_norm does, so its "
            "loss would not follow from its weights. Keep such updates out of forward."
        )
    if coupled:
        raise InputError(
            f"net={net.name} couples points: its value at one depends on the others in the batch, "
            "as with BatchNorm, which makes its derivatives wrong. Use LayerNorm or fixed scales."
        )
    warning = (
        f"Autograd's derivatives of net={net.name} differ from finite differences, so it may train "
        "on a wrong residual. Look for detach, no_grad or a custom backward."
    )
    return () if correct else (warning,)


@lru_cache(maxsize=256)
def is_random(net: NetSettings, ports: Ports) -> bool:
    """Return whether the module draws random numbers while it trains, as dropout does."""
    module = _example(net, ports)
    with seeded(0):
        before = torch.get_rng_state()
        module(example_points(_POINTS, ports.inputs))
        return not torch.equal(before, torch.get_rng_state())


def _example(net: NetSettings, ports: Ports) -> nn.Module:
    with seeded(0):
        return disturbed(build(net, ports, "float64"))


@torch.no_grad()
def _values(module: nn.Module, x: Tensor) -> Tensor:
    with seeded(0):
        return module(x.clone())


def _equal(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, rtol=1e-10, atol=1e-12, equal_nan=True)


def _couples_points(module: nn.Module, x: Tensor) -> bool:
    """Return whether moving half of the points changes the values at the others."""
    for moved in (slice(0, None, 2), slice(1, None, 2)):
        other, kept = x.clone(), torch.ones(len(x), dtype=torch.bool)
        other[moved], kept[moved] = 0.5 * x[moved] + 0.1, False
        if not _equal(_values(module, x)[kept], _values(module, other)[kept]):
            return True
    return False


def _differentiates_correctly(module: nn.Module, x: Tensor, order: int) -> bool:
    """Compare each derivative along a diagonal with finite differences of the one before.

    One order more than the terms use stands in for their gradient by the weights.
    """
    centre = _derivatives(module, x, order + 1 if order else 0)
    torch.stack(centre[: order + 1]).sum().backward()
    ahead, behind = (_derivatives(module, x + shift, order) for shift in (_STEP, -_STEP))
    for found, after, before in zip(centre[1:], ahead, behind, strict=False):
        expected = (after - before) / (2 * _STEP)
        size = expected.abs().median() + after.abs().median()
        if (found - expected).abs().median() > 1e-5 * size:  # medians, as a kink may lie between
            return False
    return True


def _derivatives(module: nn.Module, x: Tensor, order: int) -> list[Tensor]:
    x = x.detach().requires_grad_()
    with seeded(0):
        found = [module(x.clone()).sum(dim=1)]
    for _ in range(order):
        found.append(gradients(found[-1].sum(), [x], create_graph=True)[0].sum(dim=1))
    return found
