"""The network choices on offer, and their limits. Light enough for any command: no torch."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

from pinnsweep.settings.schema import NetSettings
from pinnsweep.support.errors import InputError, suggest

MAX_WIDTH = 65_536
MAX_DEPTH = 500
MAX_WEIGHTS = 50_000_000


@dataclass(frozen=True)
class Ports:
    """What a problem asks of a network."""

    inputs: int
    outputs: int
    periods: tuple[tuple[int, float], ...] = ()  # each periodic input, and its period
    reads: tuple[tuple[int, ...], ...] = ()  # for each output, its inputs; all by default


class Activation(NamedTuple):
    module: str  # the class, in nets.activations or else in torch.nn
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
INITS = ("torch", "glorot", "he", "lecun", "orthogonal", "siren")
EMBEDDINGS = ("none", "fourier")

_PIECEWISE_LINEAR = ("relu", "leaky_relu", "prelu", "maxout")
_ALIASES = {"swish": "silu"}


def is_shipped(target: str) -> bool:
    return target.startswith("pinnsweep.nets.")


def check(net: NetSettings) -> NetSettings:
    """Validated settings, in which whatever does not apply stands at its default."""
    activation = _ALIASES.get(str(net.activation), net.activation)
    for key, value, known in [
        ("activation", activation, ACTIVATIONS),
        ("init", net.init, INITS),
        ("embedding", net.embedding, EMBEDDINGS),
    ]:
        if str(value) not in known:
            raise InputError(f"Unknown {key} '{value}'. {suggest(str(value), known)}")
    for key in ("factorize", "layer_norm"):
        if not isinstance(getattr(net, key), bool):
            raise InputError(f"{key}={getattr(net, key)} is not valid: give true or false.")
    if not (_is_number(net.dropout) and 0 <= net.dropout < 1):
        raise InputError(f"dropout={net.dropout} is not valid: give a share from 0 to below 1.")
    if not (_is_number(net.fourier_scale) and 0 < net.fourier_scale < inf):
        raise InputError(f"fourier_scale={net.fourier_scale} is not valid: give a number above 0.")
    scale = net.fourier_scale if net.embedding == "fourier" else NetSettings.fourier_scale
    net = replace(
        net, activation=activation, dropout=float(net.dropout), fourier_scale=float(scale)
    )
    return _check_size(net)


def roughness(activation: str, order: int) -> str | None:
    """A warning, if the activation cannot learn terms with derivatives of this order."""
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


def _check_size(net: NetSettings) -> NetSettings:
    if net.widths:
        if net.budget is not None:
            raise InputError("budget chooses the width, but shape lists every width. Give one.")
        widths = tuple(_count("width", width, MAX_WIDTH) for width in net.widths)
        uneven = widths if len(set(widths)) > 1 else None
        net = replace(net, widths=uneven, width=max(widths), depth=len(widths))
    if net.budget is not None:
        budget = _count("budget", net.budget, MAX_WEIGHTS)
        net = replace(net, budget=budget, width=NetSettings.width)
    width, depth = _count("width", net.width, MAX_WIDTH), _count("depth", net.depth, MAX_DEPTH)
    return replace(net, width=width, depth=depth)


def _count(key: str, value: Any, limit: int) -> int:
    if not (_is_number(value) and 1 <= value <= limit and value == int(value)):
        raise InputError(f"{key}={value} is not valid: give a whole number from 1 to {limit:,}.")
    return int(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
