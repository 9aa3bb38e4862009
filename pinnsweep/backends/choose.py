"""Chooses the engine and the device for a run, and makes its objective."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import torch
from torch import nn

from pinnsweep.backends.objective import Layout, Objective
from pinnsweep.backends.torch.checks import check_for_autograd, is_random
from pinnsweep.backends.torch.devices import cuda_failure, gpus, memory
from pinnsweep.backends.torch.objective import TorchObjective
from pinnsweep.backends.torch.stack import StackedObjective
from pinnsweep.backends.traits import BACKENDS, Demand, candidates, may_use_gpu
from pinnsweep.compiler.graph import Untraceable
from pinnsweep.compiler.trace import Trace, trace
from pinnsweep.nets.build import accepted, build, seeded
from pinnsweep.nets.names import Ports, is_shipped, roughness
from pinnsweep.nets.piecewise import Rescaled
from pinnsweep.problem.terms import Group
from pinnsweep.settings.schema import NetSettings, Settings
from pinnsweep.support.errors import InputError
from pinnsweep.support.tasks import TaskPool

_SURELY_FITS = 1e9  # bytes that any GPU has


def choose(
    settings: Settings, ports: Ports, groups: Sequence[Group], demand: Demand
) -> tuple[Settings, list[str]]:
    """Return the settings without `auto`, and notices."""
    net = settings.net
    orders = {wanted.orders for group in groups for wanted in group.derivatives.values()}
    order = max(map(sum, orders), default=0)
    notices = []
    if "activation" in accepted(net.target) and (warning := roughness(net.activation, order)):
        notices.append(warning)

    obstacle = _shared_trace(net, ports)
    if isinstance(obstacle, str):
        notices += check_for_autograd(net, ports, order)
    device = _device(settings, demand)
    if settings.device == "auto" and may_use_gpu(settings.engine) and gpus():
        notices.append(_reason(device, demand))
    able = [
        name for name, one in candidates(settings.engine).items() if one.on_gpu or device == "cpu"
    ]
    untraced = isinstance(obstacle, str)
    engine = next((name for name in able if not (untraced and BACKENDS[name].needs_trace)), None)
    if engine is None:
        raise InputError(
            f"engine={able[0]} cannot run net={net.name}: {obstacle}. Use engine=auto."
        )
    if engine != able[0]:
        notices.append(f"net={net.name} trains on the slower {engine} engine: {obstacle}.")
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
    """Return the objective for chosen settings. For `scoring` it is float64, without dropout."""
    net, dtype = settings.net, "float64" if scoring else settings.dtype
    common = (module, layout, groups, dtype, settings.device)
    match settings.engine:
        case "native":
            from pinnsweep.backends.cpu.objective import NativeObjective

            traced = _trace_of(net, ports, module)
            tensors = traced.tensors(module)
            return NativeObjective(traced.graph, tensors, layout, groups, dtype, threads)
        case "torch" if scoring:
            return TorchObjective(*common)
        case "torch" if isinstance(_shared_trace(net, ports), str):
            noise = settings.seed if is_noisy(net, ports) else None
            objective = TorchObjective(*common, noise=noise, tf32=settings.tf32)
            objective.pool = TaskPool(threads)
            return objective
    return StackedObjective(_trace_of(net, ports, module), *common, tf32=settings.tf32)


def is_noisy(net: NetSettings, ports: Ports) -> bool:
    """Return whether the network draws random numbers while it trains, as dropout does."""
    return isinstance(_shared_trace(net, ports), str) and is_random(net, ports)


def precompile(objective: Objective, settings: Settings, ports: Ports, *parts: str) -> None:
    """Compile these parts of the objective, so that no other shape will have to compile any.

    Kernels are fused across layers, so depths 1, 2 and beyond each need a few of their own. If
    this run's had to be compiled, those of the other depths follow at once.
    """
    if not BACKENDS[settings.engine].compiles:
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


def _reason(device: str, demand: Demand) -> str:
    if device == "cuda":
        return "device=auto: large runs train on the GPU, with the torch engine."
    if demand.large:
        return f"device=auto: large runs train on the CPU, as {_obstacle('cuda', demand)}."
    return "device=auto: small runs train on the CPU. Give device=cuda to use the GPU."


def _device(settings: Settings, demand: Demand) -> str:
    device = settings.device
    if device == "auto":
        large = may_use_gpu(settings.engine) and demand.large
        return "cuda" if large and gpus() and not _obstacle("cuda", demand) else "cpu"
    if device == "cpu":
        return device
    if not may_use_gpu(engine := settings.engine):
        raise InputError(f"engine={engine} runs on the CPU, not on device={device}. Leave one out.")
    if not gpus():
        cause = "none is visible" if torch.version.cuda else "this build of torch has no CUDA"
        raise InputError(f"device={device} needs a GPU, but {cause}. Use device=cpu.")
    if int(device.partition(":")[2] or 0) >= gpus():
        raise InputError(f"device={device} does not exist: the last GPU is cuda:{gpus() - 1}.")
    if obstacle := _obstacle(device, demand):
        raise InputError(f"device={device} cannot be used, as {obstacle}. Use device=cpu.")
    return device


def _obstacle(gpu: str, demand: Demand) -> str | None:
    """Return why a GPU that exists cannot train the run, if it cannot."""
    if failure := cuda_failure(gpu):
        return f"the GPU fails with this build of torch ({failure})"
    if demand.memory > _SURELY_FITS and demand.memory > (room := memory(torch.device(gpu))):
        return f"the optimiser needs {demand.memory / 1e9:,.1f} GB of the GPU's {room / 1e9:,.1f}"
    return None


@lru_cache(maxsize=256)
def _shared_trace(net: NetSettings, ports: Ports) -> Trace | str | None:
    """Return the trace that serves all seeds, or why there can be none at all.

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
    is_plain = not isinstance(module, Rescaled)  # as the network is that was traced
    return shared if isinstance(shared, Trace) and is_plain else _own_trace(module, ports.inputs)


_own_trace = lru_cache(maxsize=1)(trace)  # a run makes several objectives, one after another
