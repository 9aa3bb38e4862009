"""Chooses the engine and the device for a run, and makes its objective."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import torch
from torch import nn

from pinnsweep.backends.objective import Layout, Objective
from pinnsweep.backends.torch.checks import check_for_autograd, is_random
from pinnsweep.backends.torch.devices import cuda_fails, gpus
from pinnsweep.backends.torch.objective import TorchObjective
from pinnsweep.backends.torch.stack import StackedObjective
from pinnsweep.compiler.graph import Untraceable
from pinnsweep.compiler.jets import Jet
from pinnsweep.compiler.trace import Trace, trace
from pinnsweep.nets.build import accepted, build, seeded
from pinnsweep.nets.names import Ports, is_shipped, roughness
from pinnsweep.nets.size import count
from pinnsweep.problem.terms import Group
from pinnsweep.settings.schema import NetSettings, Settings
from pinnsweep.support.errors import InputError

# Operations in a step from which a GPU is chosen: some milliseconds of a core's time, against the
# one or so that a GPU should need just to go through a step's kernels. An estimate, not measured.
_GPU_FROM = 2e8

_CUDA_FAILS = "torch cannot use the GPU; check that the driver suits this build of torch"


def choose(
    settings: Settings, ports: Ports, groups: Sequence[Group], points: int
) -> tuple[Settings, list[str]]:
    """The settings without `auto`, and notices. `points` counts those of one step."""
    net = settings.net
    orders = {wanted.orders for group in groups for wanted in group.derivatives.values()}
    order = max(map(sum, orders), default=0)
    notices = []
    if "activation" in accepted(net.target) and (warning := roughness(net.activation, order)):
        notices.append(warning)

    obstacle = _shared_trace(net, ports)
    if isinstance(obstacle, str):
        notices += check_for_autograd(net, ports, order)
        _check_untraced(settings, ports, obstacle)

    work = 6 * count(net, ports) * points * len(Jet.covering(orders, ports.inputs).columns)
    device = _device(settings, work)
    if settings.device == "auto" and settings.engine != "native" and gpus():
        notices.append(_reason(device, work))
    engine = "native" if device == "cpu" and settings.engine != "torch" else "torch"
    if engine == "native" and isinstance(obstacle, str):
        engine = "torch"
        notices.append(f"net={net.name} trains on the slower torch engine: {obstacle}.")
    tf32 = settings.tf32 and device != "cpu" and settings.dtype == "float32"
    return replace(settings, engine=engine, device=device, tf32=tf32), notices


def create(
    settings: Settings,
    ports: Ports,
    module: nn.Module,
    layout: Layout,
    groups: Sequence[Group],
    threads: int = 1,
    scoring: bool = False,
) -> Objective:
    """The objective for chosen settings. For `scoring` it is in float64 and has no dropout."""
    net, dtype = settings.net, "float64" if scoring else settings.dtype
    if settings.engine == "native":
        from pinnsweep.backends.cpu.objective import NativeObjective

        traced = _trace_of(net, ports, module)
        return NativeObjective(traced.graph, traced.tensors(module), layout, groups, dtype, threads)
    if scoring:
        return TorchObjective(module, layout, groups, dtype, settings.device)
    if isinstance(_shared_trace(net, ports), str):
        noise = settings.seed if is_random(net, ports) else None
        return TorchObjective(module, layout, groups, dtype, settings.device, noise, settings.tf32)
    traced = _trace_of(net, ports, module)
    return StackedObjective(traced, module, layout, groups, dtype, settings.device, settings.tf32)


def precompile(objective: Objective, settings: Settings, ports: Ports, *parts: str) -> None:
    """`objective.compile(*parts)`, so that no other shape of this network will compile anything.

    Kernels are fused across layers, so depths 1, 2 and beyond each need a few of their own. If
    this run's had to be compiled, those of the other depths follow at once.
    """
    if settings.engine != "native":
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


def _check_untraced(settings: Settings, ports: Ports, obstacle: str) -> None:
    net = settings.net
    if settings.engine == "native":
        raise InputError(f"engine=native cannot run net={net.name}: {obstacle}. Use engine=auto.")
    searching = [stage.optimizer for stage in settings.stages if stage.lr is None]
    if searching and is_random(net, ports):
        raise InputError(
            f"{searching[0]} compares losses, but with dropout or other noise in net={net.name} "
            "they change at random. Use optimizer=adam, or dropout=0."
        )


def _reason(device: str, work: float) -> str:
    if device == "cuda":
        return "device=auto: large runs train on the GPU, with the torch engine."
    if work >= _GPU_FROM:
        return f"device=auto: large runs train on the CPU, because {_CUDA_FAILS}."
    return "device=auto: small runs train on the CPU. Give device=cuda to use the GPU."


def _device(settings: Settings, work: float) -> str:
    device = settings.device
    if device == "auto":
        large = settings.engine != "native" and work >= _GPU_FROM
        return "cuda" if large and gpus() and not cuda_fails() else "cpu"
    if device == "cpu":
        return device
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", device)):
        raise InputError(f"Unknown device '{device}'. Choose from: auto, cpu, cuda, cuda:N.")
    if settings.engine == "native":
        raise InputError(f"engine=native runs on the CPU, not on device={device}. Leave one out.")
    if not gpus():
        cause = "none is visible" if torch.version.cuda else "this build of torch has no CUDA"
        raise InputError(f"device={device} needs a GPU, but {cause}. Use device=cpu.")
    if int(match[1] or 0) >= gpus():
        raise InputError(f"device={device} does not exist: the last GPU is cuda:{gpus() - 1}.")
    if cuda_fails():
        raise InputError(f"device={device}: {_CUDA_FAILS}, or use device=cpu.")
    return device


@lru_cache(maxsize=256)
def _shared_trace(net: NetSettings, ports: Ports) -> Trace | str | None:
    """The trace that serves all seeds, or why there can be none at all.

    None stands for a module that bakes random constants into its trace, as with `2 * pi * self.B`.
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
    return shared if isinstance(shared, Trace) else _own_trace(module, ports.inputs)


_own_trace = lru_cache(maxsize=1)(trace)  # a run makes several objectives, one after another
