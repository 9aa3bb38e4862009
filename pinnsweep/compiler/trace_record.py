"""Records a module's operations with `torch.fx`, running each on example points as it goes.

Stock `torch.fx` knows no shapes, and reads `h += f(h)` as making a new tensor. With examples a
module may unpack, loop over and test shapes, and updates in place are recorded as such.
"""

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from pinnsweep.compiler.graph import Untraceable

_SHAPE_ATTRIBUTES = ("shape", "size", "dim", "ndim", "numel", "dtype", "device", "is_cuda")


def record(module: nn.Module, points: Tensor) -> fx.Graph:
    """Return the module's operations. Constants become its attributes, so pass a copy.

    Each node's `meta` holds its `example` result, its submodule as `scope`, and whether it is
    `stored` in the module as a parameter or buffer.
    """
    with torch.no_grad():
        return _Recorder(module, points).trace(module)


def _in_place(method: str) -> Callable[[Any, Any], Any]:
    return lambda proxy, other: getattr(proxy, method)(other)


class _Proxy(fx.Proxy):
    __array_ufunc__ = None  # so that NumPy leaves `np.sqrt(2) * h` to the proxy

    def __getattr__(self, name: str) -> Any:
        if name in _SHAPE_ATTRIBUTES:
            return getattr(self.node.meta["example"], name)
        return super().__getattr__(name)

    def __len__(self) -> int:
        return len(self.node.meta["example"])

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))  # type: ignore[index]

    def __bool__(self) -> bool:
        raise Untraceable("it branches on a tensor's value")

    def __setitem__(self, index: Any, value: Any) -> None:
        raise Untraceable("it assigns to a slice of a tensor")

    __iadd__, __isub__ = _in_place("add_"), _in_place("sub_")
    __imul__, __itruediv__ = _in_place("mul_"), _in_place("div_")


class _Recorder(fx.Tracer):
    def __init__(self, module: nn.Module, points: Tensor) -> None:
        super().__init__(autowrap_modules=())  # type: ignore[arg-type]
        self._points = points
        self._stored = dict(module.named_parameters()) | dict(module.named_buffers())

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return False

    def path_of_module(self, mod: nn.Module) -> str:
        try:
            return super().path_of_module(mod)
        except NameError:  # made on the spot, as in nn.Tanh()(x)
            return self.scope.module_path

    def create_arg(self, a: Any) -> Any:
        return super().create_arg(a.item() if isinstance(a, np.generic) else a)

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)

    def create_node(self, *args: Any, **kwargs: Any) -> fx.Node:
        node = super().create_node(*args, **kwargs)
        node.meta["scope"] = self.scope.module_path
        node.meta["stored"] = node.op == "get_attr" and node.target in self._stored
        node.meta["example"] = self._run(node)
        return node

    def _run(self, node: fx.Node) -> Any:
        if node.op == "placeholder":
            return self._points.clone()
        if node.op == "get_attr":
            name = str(node.target)
            return self._stored[name] if name in self._stored else attrgetter(name)(self.root)
        if node.op == "output":
            return None
        return call(node, lambda argument: argument.meta["example"])


def call(node: fx.Node, value: Callable[[fx.Node], Any]) -> Any:
    """Run a recorded function or method, replacing each node in its arguments by its `value`."""
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), value)
    if callable(node.target):
        return node.target(*args, **kwargs)
    return getattr(args[0], node.target)(*args[1:], **kwargs)
