"""What is known of networks and activations. Light enough for any command: no torch."""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from pinnsweep.settings.declare import validated
from pinnsweep.settings.schema import KEYS, NetSettings
from pinnsweep.support.errors import InputError


@dataclass(frozen=True)
class Ports:
    """What a problem asks of a network."""

    inputs: int
    outputs: int
    periods: tuple[tuple[int, float], ...] = ()  # each periodic input, and its period
    reads: tuple[tuple[int, ...], ...] = ()  # for each output, its inputs; all by default


class Activation(NamedTuple):
    module: str  # the class, in nets.layers or else in torch.nn
    jumps_at: float = inf  # the lowest derivative that is not continuous
    responsive: tuple[float, float] = (-inf, inf)  # outside, the slope is under 5% of its largest


ACTIVATIONS = {
    "tanh": Activation("Tanh", responsive=(-2.18, 2.18)),
    "sigmoid": Activation("Sigmoid", responsive=(-4.36, 4.36)),
    "sin": Activation("Sin"),
    "softplus": Activation("Softplus", responsive=(-2.95, inf)),
    "silu": Activation("SiLU", responsive=(-3.93, inf)),
    "gelu": Activation("GELU", responsive=(-2.28, inf)),
    "elu": Activation("ELU", 2, (-3.0, inf)),
    "selu": Activation("SELU", 1, (-3.0, inf)),
    "relu": Activation("ReLU", 1, (0.0, inf)),
    "leaky_relu": Activation("LeakyReLU", 1, (0.0, inf)),
    "prelu": Activation("PReLU", 1),
    "maxout": Activation("Maxout", 1),
}

_PIECEWISE_LINEAR = ("relu", "leaky_relu", "prelu", "maxout")


def is_shipped(target: str) -> bool:
    return target.startswith("pinnsweep.nets.")


def check(net: NetSettings) -> NetSettings:
    """Return validated settings, in which whatever does not apply stands at its default."""
    if net.widths:
        if net.budget is not None:
            raise InputError("budget chooses the width, but shape lists every width. Give one.")
        widths = tuple(KEYS["width"].read("width", width) for width in net.widths)
        uneven = widths if len(set(widths)) > 1 else None
        net = replace(net, widths=uneven, width=max(widths), depth=len(widths))
    net = validated(net)
    return net if net.budget is None else replace(net, width=NetSettings.width)


def roughness(activation: str, order: int) -> str | None:
    """Return a warning if the activation is too rough for derivatives of this order."""
    jumps_at = ACTIVATIONS[activation].jumps_at
    if order <= jumps_at:
        return None
    if activation in _PIECEWISE_LINEAR:
        cause = "it is piecewise linear, so its second derivative is zero almost everywhere"
    else:
        cause = f"its derivative of order {jumps_at} jumps at zero, where no point can see it"
    return (
        f"activation={activation} is not smooth enough for derivatives of order {order}: {cause}. "
        "The residual misses all bending at the kinks, so expect it not to learn; "
        "try tanh, sin, silu or gelu."
    )
