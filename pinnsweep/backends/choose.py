"""Chooses the engine for a run, and makes its objective."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import torch
from torch import nn

from pinnsweep.backends.objective import Layout, Objective
from pinnsweep.backends.torch.checks import check_for_autograd, is_random
from pinnsweep.backends.torch.hosted import HOST_WEIGHTS, HostedObjective
from pinnsweep.backends.torch.objective import TorchObjective
from pinnsweep.backends.torch.stack import StackedObjective
from pinnsweep.backends.traits import BACKENDS, Card, candidates, compiles
from pinnsweep.compiler.graph import Untraceable
from pinnsweep.compiler.trace import Trace, trace
from pinnsweep.nets.build import accepted, build, seeded
from pinnsweep.nets.names import Ports, is_shipped, roughness
from pinnsweep.nets.piecewise import Rescaled
from pinnsweep.problem.terms import Group
from pinnsweep.settings.schema import NetSettings, Settings
from pinnsweep.support.errors import InputError
from pinnsweep.support.tasks import TaskPool


def choose(
    settings: Settings,
    ports: Ports,
    groups: Sequence[Group],
    card: Card | None = None,
    adam_only: bool = True,
) -> tuple[Settings, list[str]]:
    """Return the settings with an engine for this card, or else for the CPU, and notices."""
    net = settings.net
    orders = {wanted.orders for group in groups for wanted in group.derivatives.values()}
    order = max(map(sum, orders), default=0)
    notices = []
    if "activation" in accepted(net.target) and (warning := roughness(net.activation, order)):
        notices.append(warning)

    traced = _shared_trace(net, ports)
    if isinstance(traced, str):
        notices += check_for_autograd(net, ports, order)

    def obstacle(name: str) -> str | None:
        if BACKENDS[name].needs_trace and isinstance(traced, str):
            return traced
        if card and BACKENDS[name].in_blocks:
            return _obstacle_to_fusing(settings, ports, groups, card, adam_only)
        return None

    if not (able := candidates(settings.engine, on_gpu=card is not None)):
        place = "the CPU" if card else "a GPU"
        raise InputError(
            f"engine={settings.engine} runs on {place}, not on device={settings.device}. "
            "Leave one out."
        )
    engine = next((name for name in able if not obstacle(name)), None)
    if engine is None:
        raise InputError(
            f"engine={able[0]} cannot run net={net.name}: {obstacle(able[0])}. Use engine=auto."
        )
    if engine != able[0] and isinstance(traced, str):
        notices.append(f"net={net.name} trains on the slower {engine} engine: {traced}.")
    tf32 = settings.tf32 and card is not None and settings.dtype == "float32"
    return replace(settings, engine=engine, tf32=tf32 and not BACKENDS[engine].in_blocks), notices


def create(
    settings: Settings,
    ports: Ports,
    module: nn.Module,
    layout: Layout,
    groups: Sequence[Group],
    threads: int = 1,
    scoring: bool = False,
) -> Objective:
    """Return the objective for chosen settings. For `scoring` it is without dropout."""
    net, dtype = settings.net, settings.dtype
    common = (module, layout, groups, dtype, settings.device)
    is_small = layout.size <= HOST_WEIGHTS
    if compiles(settings) and (settings.engine != "torch" or (is_small and is_traced(net, ports))):
        from pinnsweep.backends.cpu.objective import NativeObjective

        traced = _trace_of(net, ports, module)
        parts = traced.graph, traced.tensors(module), layout, groups, dtype
        if scoring or settings.engine == "native":
            return NativeObjective(*parts, threads)
        if settings.engine == "fused":
            from pinnsweep.backends.cuda import driver
            from pinnsweep.backends.cuda.objective import FusedObjective, can_fuse

            room = driver.shared_bytes(torch.device(settings.device))
            if can_fuse(*parts, room):  # a cluster's card may be smaller than was planned for
                return FusedObjective(*parts, threads, device=settings.device, room=room)
        return HostedObjective(NativeObjective(*parts), traced, *common, tf32=settings.tf32)
    if scoring:
        return TorchObjective(*common)
    if is_traced(net, ports):
        return StackedObjective(_trace_of(net, ports, module), *common, tf32=settings.tf32)
    noise = settings.seed if is_noisy(net, ports) else None
    objective = TorchObjective(*common, noise=noise, tf32=settings.tf32)
    objective.pool = TaskPool(threads)
    return objective


def is_traced(net: NetSettings, ports: Ports) -> bool:
    return not isinstance(_shared_trace(net, ports), str)


@lru_cache(maxsize=256)
def common_trace(net: NetSettings, ports: Ports) -> Trace | None:
    """Return the trace, if the same trained weights make every seed's network that function."""
    if not isinstance(traced := _shared_trace(net, ports), Trace):
        return None
    with seeded(0):
        untrained = traced.tensors(build(net, ports))
    return traced if untrained.keys() <= traced.constants.keys() else None


def is_noisy(net: NetSettings, ports: Ports) -> bool:
    """Return whether the network draws random numbers while it trains, as dropout does."""
    return not is_traced(net, ports) and is_random(net, ports)


def precompile(objective: Objective, settings: Settings, ports: Ports, *parts: str) -> None:
    """Compile these parts of the objective, and the kernels that other shapes will need.

    Kernels are fused across layers, so depths 1, 2 and beyond each need a few of their own. If this
    run's had to be compiled, those of the other depths follow at once.
    """
    if not compiles(settings):
        return
    from pinnsweep.backends.cpu.linker import compilations

    before = compilations()
    objective.compile(*parts)
    if compilations() == before or not is_shipped(settings.net.target):
        return
    for depth in (1, 2, 3):
        net = replace(settings.net, width=8, depth=depth, widths=None)
        sibling = replace(settings, net=net, dtype=objective.dtype.name)
        with seeded(0):
            module = build(net, ports, sibling.dtype)
        layout = Layout.of(module, objective.layout.unknowns)
        create(sibling, ports, module, layout, objective.groups).compile(*parts)


def _obstacle_to_fusing(
    settings: Settings, ports: Ports, groups: Sequence[Group], card: Card, adam_only: bool
) -> str | None:
    from pinnsweep.backends.cuda.objective import can_fuse

    if not adam_only:
        return "it takes only the steps of adam and adamw"
    if not card.shared_bytes:
        return "NVRTC, which comes with torch, is missing or cannot compile for this GPU"
    with seeded(0):
        module = build(settings.net, ports, settings.dtype)
    traced, layout = (
        _trace_of(settings.net, ports, module),
        Layout.of(module, len(groups[0].unknowns)),
    )
    parts = traced.graph, traced.tensors(module), layout, groups, settings.dtype
    if can_fuse(*parts, card.shared_bytes):
        return None
    return f"it is too large for the {card.shared_bytes // 1024} kB of a thread block"


@lru_cache(maxsize=256)
def _shared_trace(net: NetSettings, ports: Ports) -> Trace | str | None:
    """Return one trace for all seeds, or the reason why the network cannot be traced.

    Return None if each seed needs its own trace, because the module computes with random constants,
    as in `2 * pi * self.B`.
    """
    try:
        with seeded(0):
            traced = trace(build(net, ports, "float64"), ports.inputs)
            shared = is_shipped(net.target) or traced.matches(build(net, ports, "float64"))
    except Untraceable as obstacle:
        return str(obstacle)
    return traced if shared else None


def _trace_of(net: NetSettings, ports: Ports, module: nn.Module) -> Trace:
    shared = _shared_trace(net, ports)
    is_plain = not isinstance(module, Rescaled)  # as the network is that was traced
    return shared if isinstance(shared, Trace) and is_plain else _own_trace(module, ports.inputs)


_own_trace = lru_cache(maxsize=1)(trace)  # a run makes several objectives, one after another
