"""Counts weights, refuses networks that are too large, and finds the width for a budget."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from pinnsweep.nets.build import accepted, build, seeded
from pinnsweep.nets.names import Ports, check
from pinnsweep.settings.schema import MAX_WEIGHTS, MAX_WIDTH, NetSettings
from pinnsweep.support.errors import InputError

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)
_NEIGHBOURS = 4  # a count need not grow with every step in width: `pirate` may drop a layer


class TooLarge(InputError):
    """The network has more than `MAX_WEIGHTS` numbers."""


class _SizeLimit(TorchFunctionMode):
    """Stops a constructor before it allocates too much.

    The `meta` device would do, but most operations on it import torch's compiler: two seconds.
    """

    def __init__(self, refusal: str) -> None:
        super().__init__()
        self.refusal, self.left = refusal, MAX_WEIGHTS

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _FACTORIES and args:
            self.left -= prod(args[0] if isinstance(args[0], tuple | list) else args)
            if self.left < 0:
                raise TooLarge(self.refusal)
        return func(*args, **(kwargs or {}))


@lru_cache(maxsize=4096)
def count(net: NetSettings, ports: Ports) -> int:
    """Return the number of trained weights."""
    refusal = (
        f"net={net.name} at width {net.width} and depth {net.depth} has more than "
        f"{MAX_WEIGHTS:,} weights, which is the limit. Choose a smaller width or depth."
    )
    with seeded(0), _SizeLimit(refusal):
        module = build(replace(net, init="torch"), ports)
    return sum(p.numel() for p in module.parameters() if p.requires_grad)


@lru_cache(maxsize=4096)
def sized(net: NetSettings, ports: Ports) -> NetSettings:
    """Return settings that are known to build, with a width in place of any budget.

    Choices that the constructor does not name go back to their defaults, so that runs which differ
    in nothing else are trained once.
    """
    net, named = check(net), accepted(net.target)
    if net.budget is not None:
        if "width" not in named:
            raise InputError(
                f"budget chooses a width, but {net.target} has no argument 'width'. "
                "Add one, or leave budget out."
            )
        net = _nearest(replace(net, budget=None), ports, net.budget)
    net = replace(net, **{key: getattr(NetSettings, key) for key in ignored(net)})
    if not count(net, ports):
        raise InputError(f"{net.target} has no weights to train. Give it an nn.Parameter.")
    return net


def ignored(net: NetSettings) -> tuple[str, ...]:
    """Return the keys that this network's constructor does not take."""
    if net.is_local:
        return ()
    used = {*accepted(net.target), *(["width"] if net.embedding == "fourier" else [])}
    return tuple(key for key in ("width", "depth", "activation") if key not in used)


def _nearest(net: NetSettings, ports: Ports, budget: int) -> NetSettings:
    """Return the network whose weights are nearest the budget, and the narrower one in a tie.

    Widths that the module rejects are skipped.
    """
    failures: list[InputError] = []

    def weights(width: int) -> int | None:
        try:
            return count(replace(net, width=width), ports)
        except TooLarge:
            return 2 * MAX_WEIGHTS
        except InputError as error:
            failures.append(error)
            return None

    def reaches(width: int) -> bool:
        sizes = (weights(w) for w in range(width, width + _NEIGHBOURS))
        return next(filter(None, sizes), 0) >= budget

    high = 1
    while high < MAX_WIDTH and not reaches(high):
        high *= 2
    crossing = bisect_left(range(high), True, lo=high // 2 + 1, key=reaches)
    around = range(max(crossing - _NEIGHBOURS, 1), min(crossing + _NEIGHBOURS, MAX_WIDTH) + 1)
    misses = {width: abs(size - budget) for width in around if (size := weights(width))}
    if not misses:
        raise failures[0]
    return replace(net, width=min(misses, key=misses.__getitem__))
