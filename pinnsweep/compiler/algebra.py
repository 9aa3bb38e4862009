"""Small expression graphs that can be differentiated, forwards and in reverse.

Chain rules are derived here rather than typed in. The native engine turns the result into machine
code and stacks evaluate it with torch. Equal expressions compare equal, so shared parts are
computed once, and their order depends on nothing but their content, so rounding is repeatable.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from hashlib import blake2b
from typing import Any

from pinnsweep.formulas.derivatives import DERIVATIVES

Scaled = tuple[float, "Expr"]


class Expr:
    """A node whose `op` is `number`, `variable`, `sum`, `mul` or the name of a function.

    `detail` is the number, the variable's key, or the coefficient of each argument of a sum.
    """

    __slots__ = ("args", "detail", "digest", "op")

    def __init__(self, op: str, args: tuple[Expr, ...] = (), detail: Any = None) -> None:
        self.op, self.args, self.detail = op, args, detail
        content = f"{op}{detail!r}".encode() + b"".join(arg.digest for arg in args)
        self.digest: bytes = blake2b(content, digest_size=16).digest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.digest == other.digest

    def __repr__(self) -> str:
        if self.op == "sum":
            parts = zip(self.detail, self.args, strict=True)
            return "(" + " + ".join(f"{c:g}*{arg}" for c, arg in parts) + ")"
        return f"{self.op}({', '.join(map(repr, self.args))})" if self.args else str(self.detail)

    def __add__(self, other: Expr | float) -> Expr:
        return total([(1.0, self), (1.0, lift(other))])

    def __sub__(self, other: Expr | float) -> Expr:
        return total([(1.0, self), (-1.0, lift(other))])

    def __rsub__(self, other: float) -> Expr:
        return lift(other) - self

    def __neg__(self) -> Expr:
        return total([(-1.0, self)])

    def __mul__(self, other: Expr | float) -> Expr:
        (a, x), (b, y) = _split(self), _split(lift(other))
        if ONE in (x, y):
            return total([(a * b, y if x == ONE else x)])
        return total([(a * b, Expr("mul", (x, y) if x.digest < y.digest else (y, x)))])

    def __truediv__(self, other: Expr | float) -> Expr:
        return self * call("reciprocal", other)

    def __rtruediv__(self, other: float) -> Expr:
        return lift(other) / self

    def __pow__(self, power: Expr | float) -> Expr:
        if isinstance(power, Expr) or 2 * power % 1 or abs(power) > 64:
            return call("pow", self, power)
        if power < 0:
            return call("reciprocal", self) ** -power
        if power % 1:
            return call("sqrt", self) * self ** (power - 0.5)
        if power < 2:
            return self if power else ONE
        half = self ** (power // 2)
        return half * half * self ** (power % 2)

    __radd__ = __add__
    __rmul__ = __mul__


ZERO, ONE = Expr("number", detail=0.0), Expr("number", detail=1.0)


def variable(key: Hashable) -> Expr:
    """Return an input variable. The `repr` of `key` must identify it."""
    return Expr("variable", detail=key)


def lift(value: Expr | float) -> Expr:
    return value if isinstance(value, Expr) else Expr("number", detail=float(value) + 0.0)


def call(name: str, *args: Expr | float) -> Expr:
    lifted = tuple(map(lift, args))
    if name == "where" and lifted[1] == lifted[2]:
        return lifted[1]
    return Expr(name, lifted)


def _split(expr: Expr) -> Scaled:
    if expr.op == "number":
        return expr.detail, ONE
    if expr.op == "sum" and len(expr.args) == 1:
        return expr.detail[0], expr.args[0]
    return 1.0, expr


def total(parts: Iterable[Scaled]) -> Expr:
    """Return the linear combination of the parts, with like terms collected."""
    collected: dict[Expr, float] = {}
    for coefficient, part in parts:
        factor, core = _split(part)
        collected[core] = collected.get(core, 0.0) + coefficient * factor
    cores = sorted((core for core, c in collected.items() if c), key=lambda core: core.digest)
    if cores in ([], [ONE]):
        return lift(collected.get(ONE, 0.0))
    if len(cores) == 1 and collected[cores[0]] == 1:
        return cores[0]
    return Expr("sum", tuple(cores), tuple(collected[core] for core in cores))


# Comparisons and logic give conditions, which only `where` and further logic may read.
CONDITIONS = ("lt", "le", "logical_and", "logical_or", "logical_not")


def _chain(node: Expr, position: int, change: Expr) -> Expr:
    """Return `change` times the partial derivative of `node` by its argument at `position`."""
    if change == ZERO or node.op in CONDITIONS or (node.op, position) == ("where", 0):
        return ZERO
    if node.op == "sum":
        return change * node.detail[position]
    if node.op == "mul":
        return change * node.args[1 - position]
    if node.op == "where":
        return call("where", node.args[0], *((change, 0) if position == 1 else (0, change)))
    return change * DERIVATIVES[node.op](call, node, *node.args)[position]


def ordered(outputs: Iterable[Expr], known: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """Return the nodes in topological order, leaving out the arguments of `known` nodes."""
    done: dict[Expr, None] = {}
    pending = [(output, False) for output in reversed(list(outputs))]
    while pending:
        node, entered = pending.pop()
        if node in done:
            continue
        if entered or (known and known(node)):
            done[node] = None
        else:
            pending += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return list(done)


class ForwardMode:
    """Forward-mode differentiation along one direction, given each variable's derivative."""

    def __init__(self, change: Callable[[Any], Expr]) -> None:
        self._change = change
        self._parts: dict[Expr, list[Scaled]] = {}

    def __call__(self, expr: Expr) -> Expr:
        for node in ordered([expr], self._parts.__contains__):
            if node not in self._parts:
                self._parts[node] = self._differentiate(node)
        return total(self._parts[expr])

    def _differentiate(self, node: Expr) -> list[Scaled]:
        if node.op == "variable":
            return [(1.0, self._change(node.detail))]
        if node.op == "sum":  # kept flat, so that repeated product rules collect into Leibniz's
            terms = zip(node.detail, node.args, strict=True)
            return [(c * factor, part) for c, arg in terms for factor, part in self._parts[arg]]
        changes = (total(self._parts[arg]) for arg in node.args)
        return [(1.0, _chain(node, i, change)) for i, change in enumerate(changes)]


def adjoints(outputs: Sequence[Expr], seeds: Sequence[Expr], inputs: Sequence[Expr]) -> list[Expr]:
    """Return the derivative of sum(seed * output) by each input, by reverse mode."""
    nodes = ordered(outputs)
    active = set(inputs)
    for node in nodes:
        if any(arg in active for arg in node.args):
            active.add(node)
    received: dict[Expr, list[Scaled]] = {node: [] for node in (*nodes, *inputs)}
    for output, seed in zip(outputs, seeds, strict=True):
        received[output].append((1.0, seed))
    for node in reversed(nodes):
        adjoint = total(received[node])
        for position, arg in enumerate(node.args):
            if arg in active:
                received[arg].append((1.0, _chain(node, position, adjoint)))
    return [total(received[node]) for node in inputs]


def evaluate(
    outputs: Sequence[Expr],
    known: Mapping[Expr, Any],
    number: Callable[[float], Any],
    function: Callable[..., Any],
) -> list[Any]:
    """Compute the outputs with any type that has `+`, `-` and `*`, among itself and with floats.

    `known` holds the variables, and any other node whose value is at hand. `number(x)` makes a
    value of that type, and `function(name, *values)` applies a function.
    """
    values: dict[Expr, Any] = {}
    for node in ordered(outputs, known.__contains__):
        if node in known or node.op == "variable":
            values[node] = known[node]
        elif node.op == "number":
            values[node] = number(node.detail)
        elif node.op == "sum":
            values[node] = _combine(node, values)
        elif node.op == "mul":
            values[node] = reduce(operator.mul, (values[arg] for arg in node.args))
        else:
            values[node] = function(node.op, *(values[arg] for arg in node.args))
    return [values[output] for output in outputs]


def _combine(node: Expr, values: Mapping[Expr, Any]) -> Any:
    """Return a sum's value. It starts with an unscaled term, so the rest become multiply-adds."""
    parts = zip(node.detail, node.args, strict=True)
    result = None
    for c, arg in sorted(parts, key=lambda p: (p[1] != ONE, p[0] != 1, p[1].op == "mul")):
        if arg == ONE or result is None:
            result = c if arg == ONE else values[arg] if c == 1 else values[arg] * c
        elif abs(c) == 1:
            result = result + values[arg] if c == 1 else result - values[arg]
        else:
            result = result + values[arg] * c
    return result
