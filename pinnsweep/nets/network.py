"""Wrappers around an architecture, which let a user's module run without changes to its code."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from types import CellType, FunctionType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from pinnsweep.nets.layers import normalize
from pinnsweep.nets.names import is_shipped
from pinnsweep.support.errors import InputError

_Module = TypeVar("_Module", bound=nn.Module)
_REGISTRIES = frozenset(vars(nn.Module()))  # the attributes in which torch keeps what it knows


class Network(nn.Module):
    """Maps [points, inputs] to [points, outputs]: the embeddings, then the architecture."""

    def __init__(self, embedding: nn.Module, body: nn.Module) -> None:
        super().__init__()
        self.embedding, self.body = embedding, body
        self.foreign = not is_shipped(type(body).__module__)
        if self.foreign:
            _register_plain_tensors(body)

    def forward(self, x: Tensor) -> Tensor:
        if not self.foreign:
            return self.body(self.embedding(x))
        # The fused attention kernels have no second derivative.
        with sdpa_kernel(SDPBackend.MATH), _Compatibility(x.dtype, x.device, self.training):
            y = self.body(self.embedding(x))
        if isinstance(y, tuple | list | dict | None):
            raise ValueError(f"forward returns {type(y).__name__}, not one tensor")
        return y.reshape(x.shape[0], -1) if y.dim() < 2 else y  # a module may end in squeeze()


class Branches(nn.Module):
    """A network for each set of inputs, where some fields depend on fewer coordinates."""

    def __init__(self, networks: dict[tuple[int, ...], Network], reads: Sequence[tuple]) -> None:
        super().__init__()
        self.parts, self.axes = nn.ModuleList(networks.values()), list(networks)
        made = [i for axes in networks for i, read in enumerate(reads) if read == axes]
        self.order = [made.index(i) for i in range(len(reads))]

    def forward(self, x: Tensor) -> Tensor:
        pairs = zip(self.parts, self.axes, strict=True)
        return torch.cat([part(x[:, list(axes)]) for part, axes in pairs], dim=1)[:, self.order]


def clone(module: _Module) -> _Module:
    """Return a deep copy, in which `self.f = lambda x: self.a * x` reads the copy's own `a`.

    Results that a module keeps from its last call, as `weight_norm` does, lose their history: torch
    refuses to copy it.
    """
    parts = [part for each in module.modules() for part in _contents(vars(each))]
    results = [t for t in parts if isinstance(t, Tensor) and not t.is_leaf]
    copies: dict[int, Any] = {id(t): t.detach().clone() for t in results}
    copy = deepcopy(module, copies)
    for each in copy.modules():
        _rebound(vars(each), copies)
    return copy


def _rebound(value: Any, copies: dict[int, Any]) -> Any:
    """Return the value with functions that read copies. Lists and dicts are changed in place.

    `deepcopy` shares functions, and from Python 3.14 on does not look for them in its memo.
    """
    if not any(isinstance(part, FunctionType) for part in _contents(value)):
        return value
    if isinstance(value, FunctionType):
        return _reading_copies(value, copies)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_rebound(part, copies) for part in value)
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        value[key] = _rebound(value[key], copies)
    return value


def _reading_copies(f: FunctionType, copies: dict[int, Any]) -> FunctionType:
    enclosed = [cell.cell_contents for cell in f.__closure__ or ()]
    defaults, keywords = f.__defaults__ or (), f.__kwdefaults__ or {}
    if not any(id(part) in copies for part in (*enclosed, *defaults, *keywords.values())):
        return f
    cells = tuple(CellType(copies.get(id(part), part)) for part in enclosed)
    defaults = tuple(copies.get(id(part), part) for part in defaults)
    rebound = FunctionType(f.__code__, f.__globals__, f.__name__, defaults, cells)
    rebound.__kwdefaults__ = {name: copies.get(id(part), part) for name, part in keywords.items()}
    return rebound


def _unregistered(module: nn.Module) -> Iterator[tuple[str, Any]]:
    """Yield the values that a module holds without registering them, with each attribute's name."""
    for name, value in vars(module).items():
        if name not in _REGISTRIES:
            yield from ((name, part) for part in _contents(value))


def _contents(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _contents(part)
    else:
        yield value


def _register_plain_tensors(body: nn.Module) -> None:
    """Make buffers of plain tensor attributes, so that they are converted, moved and saved.

    Weights that would silently never be trained are refused.
    """
    known = set(body.parameters())
    for module in body.modules():
        if isinstance(module, torch.jit.ScriptModule):
            raise InputError(
                f"{type(body).__name__} holds a TorchScript module, which can be neither traced "
                "nor copied. Leave out torch.jit."
            )
        for name, part in list(_unregistered(module)):
            holder, where = getattr(module, name), f"{type(module).__name__}.{name}"
            weights = part.parameters() if isinstance(part, nn.Module) else [part]
            if any(isinstance(w, nn.Parameter) and w not in known for w in weights):
                what = "Module" if isinstance(part, nn.Module) else "Parameter"
                kind = "Dict" if isinstance(holder, dict) else "List"
                raise InputError(
                    f"{where} keeps weights in a plain {kind.lower()}, where torch does not find "
                    f"them. Use nn.{what}{kind}."
                )
            if part is holder and isinstance(part, Tensor):
                if part.requires_grad and part.is_leaf:
                    raise InputError(
                        f"{where} requires a gradient, but torch trains only parameters. "
                        "Wrap it in nn.Parameter."
                    )
                delattr(module, name)
                module.register_buffer(name, part.detach())


class _Compatibility(TorchFunctionMode):
    """Gives a user's module a layer norm with right derivatives, and the run's type and device.

    Scoring is always in float64, and may be on a GPU, yet modules say `x.float()` and make float32
    tensors on the CPU as they run. It is without dropout, yet `F.dropout(h, p)` is always on.
    """

    def __init__(self, dtype: torch.dtype, device: torch.device, training: bool) -> None:
        super().__init__()
        self.widens, self.device, self.training = dtype == torch.float64, device, training

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is functional.dropout and not self.training:
            return args[0]
        func = normalize if func is functional.layer_norm else func
        result = func(*map(self._fitted, args), **(kwargs or {}))
        if func in (Tensor.float, Tensor.to, Tensor.type) and self._is_narrow(result):
            return args[0].to(self.device, torch.float64)
        return self._fitted(result)

    def _is_narrow(self, value: Any) -> bool:
        return self.widens and isinstance(value, Tensor) and value.dtype == torch.float32

    def _fitted(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._fitted, value))
        if isinstance(value, Tensor) and value.device != self.device:
            value = value.to(self.device)
        return value.double() if self._is_narrow(value) else value
