"""Makes the module that a run trains. Ours and the user's own take the same path."""

import inspect
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pinnsweep.nets.adaptive import add_slopes
from pinnsweep.nets.embeddings import embed
from pinnsweep.nets.initializers import initialize, trained_linears
from pinnsweep.nets.layers import Factorized, activation_class
from pinnsweep.nets.names import Ports, is_shipped
from pinnsweep.nets.network import Branches, Network
from pinnsweep.nets.source import explain, load_target
from pinnsweep.settings.schema import NetSettings
from pinnsweep.support.errors import InputError, suggest

# Choices that only the constructor can honour, and how each is typed.
_REQUESTS = {"widths": "an uneven shape", "layer_norm": "layer_norm", "dropout": "dropout"}


@contextmanager
def seeded(seed: int, only_torch: bool = False) -> Iterator[None]:
    """Start the global random streams that a module may draw from, and put them back afterwards.

    Our own modules draw `only_torch`, whose stream is by far the quickest to save.
    """
    with ExitStack() as restoring:
        restoring.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if not only_torch:
            restoring.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
            restoring.callback(random.setstate, random.getstate())
            np.random.seed(seed % 2**32)  # noqa: NPY002
            random.seed(seed)
        yield


def build(net: NetSettings, ports: Ports, dtype: str = "float32") -> nn.Module:
    """Return a new network in evaluation mode, with weights from torch's global stream."""
    with nullcontext() if is_shipped(net.target) else _seeded_gpus():
        return _branches(net, ports, dtype)


@contextmanager
def _seeded_gpus() -> Iterator[None]:
    """Seed the GPUs' generators like the CPU's, for a module that draws its weights on a GPU.

    Until CUDA is in use there are no states to put back, and torch only notes the seed.
    """
    states = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    torch.cuda.manual_seed_all(torch.initial_seed())
    try:
        yield
    finally:
        torch.cuda.set_rng_state_all(states)


def _branches(net: NetSettings, ports: Ports, dtype: str) -> nn.Module:
    if all(len(axes) == ports.inputs for axes in ports.reads):
        return _network(net, ports, dtype)
    networks = {}
    for axes in dict.fromkeys(ports.reads):
        periods = tuple((axes.index(axis), p) for axis, p in ports.periods if axis in axes)
        networks[axes] = _network(net, Ports(len(axes), ports.reads.count(axes), periods), dtype)
    return Branches(networks, ports.reads).eval()


def _network(net: NetSettings, ports: Ports, dtype: str) -> Network:
    embedding, features = embed(net, ports)
    example = example_points(3, ports.inputs).to(getattr(torch, dtype))
    failures = []
    for arguments in _attempts(net, features, ports.outputs):
        state = torch.get_rng_state()
        try:
            network = _assemble(embedding, _constructor(net.target)(**arguments), example)
            if network.foreign or net.options:  # otherwise it is built to fit
                _check_shape(network, example, ports)
            break
        except InputError:
            raise
        except Exception as error:
            failures.append(error)
            torch.set_rng_state(state)
    else:
        worst = max(failures, key=_progress)
        raise InputError(
            f"net={net.name} must map [points, {features}] to [points, {ports.outputs}] here, "
            f"but {net.target} failed with {explain(worst)}."
        ) from worst
    if (net.init != "torch" or net.factorize) and not trained_linears(network):
        raise InputError(
            f"net={net.name} has no trained nn.Linear layer, which is what init and factorize "
            "act on. Leave them out."
        )
    initialize(network, net.init, example)
    if net.factorize:
        _factorize(network)
    if net.adaptive:
        add_slopes(network, net.name, example.dtype)
    return network


def example_points(count: int, inputs: int) -> Tensor:
    """Return float64 points in [-1, 1] to try a module on, without using a global stream."""
    generator = torch.Generator().manual_seed(count)
    return 2 * torch.rand(count, inputs, generator=generator, dtype=torch.float64) - 1


def accepted(target: str) -> dict[str, inspect.Parameter]:
    """Return the arguments that the constructor names."""
    return {
        p.name: p for p in _signature(target) if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


_constructor = cache(load_target)


@cache
def _signature(target: str) -> tuple[inspect.Parameter, ...]:
    return tuple(inspect.signature(_constructor(target)).parameters.values())


def _attempts(net: NetSettings, inputs: int, outputs: int) -> Iterator[dict[str, Any]]:
    """Yield constructor arguments to try, with the activation as a name, a module or a class.

    The name comes first, since it fails loudly where a module or a class was expected.
    """
    named = accepted(net.target)
    for key, request in _REQUESTS.items():
        if getattr(net, key) and key not in named:
            raise InputError(
                f"net={net.name} cannot take {request}: {net.target} has no argument '{key}'. "
                "Leave it out, or choose net=mlp."
            )
    open_ended = any(p.kind == p.VAR_KEYWORD for p in _signature(net.target))
    for key in net.options:
        if key not in named and not open_ended:
            raise InputError(f"{net.target} has no argument '{key}'. {suggest(str(key), named)}")
    offered = {"inputs": inputs, "outputs": outputs, "width": net.width, "depth": net.depth}
    offered |= {key: getattr(net, key) for key in _REQUESTS if getattr(net, key) or key != "widths"}
    arguments = {key: value for key, value in offered.items() if key in named} | net.options
    for key, parameter in named.items():
        if parameter.default is parameter.empty and key not in (*arguments, "activation"):
            raise InputError(
                f"{net.target} needs the argument '{key}'. Give it in conf/net/{net.name}.yaml, "
                "or rename it to inputs, outputs, width, depth or activation, which are filled in."
            )
    if "activation" not in named:
        yield arguments
        return
    yield {"activation": net.activation, **arguments}
    if net.activation == "maxout":
        raise InputError(
            f"net={net.name} cannot take activation=maxout, which needs layers of twice the width. "
            "Choose another activation."
        )
    kind = activation_class(net.activation)
    for form in (kind(), kind, kind.__name__):
        yield {"activation": form, **arguments}


def _progress(error: Exception) -> bool:
    """Return whether an attempt failed for another reason than the form of the activation."""
    return not isinstance(error, TypeError | AttributeError | KeyError)


def _assemble(embedding: nn.Module, body: Any, example: Tensor) -> Network:
    if not isinstance(body, nn.Module):
        raise TypeError(f"it gives a {type(body).__name__}, not a torch.nn.Module")
    return Network(embedding, body).to(example).eval()  # it may have put itself on a GPU


def _check_shape(network: Network, example: Tensor, ports: Ports) -> None:
    with torch.no_grad():
        shape = network(example.clone()).shape
    if shape != (len(example), ports.outputs):
        raise ValueError(f"for {len(example)} points it gives the shape {list(shape)}")


def _factorize(root: nn.Module) -> None:
    """Factorise each trained `nn.Linear`. Shared layers stay shared, and subclasses are skipped."""
    factorized = cache(Factorized)
    for path, module in list(root.named_modules(remove_duplicate=False)):
        if type(module) is nn.Linear and module.weight.requires_grad:
            root.set_submodule(path, factorized(module).eval())
