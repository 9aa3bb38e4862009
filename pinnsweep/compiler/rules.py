"""Derives the forward and reverse kernels of a formula from the chain rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from pinnsweep.compiler.algebra import CONDITIONS, ZERO, Expr, adjoints, ordered, total, variable
from pinnsweep.compiler.jets import Entry, Jet
from pinnsweep.compiler.kernel import STASH, Kernel, Scalar, Write

RESULT, SEED, SHARE, LOSS = "result", "seed", "share", "loss"
_CHEAP = {"number", "variable", "sum", "mul", "where", "abs", "sign", *CONDITIONS}

Trained = tuple[Entry | Scalar, ...]  # the operands that need a gradient


@dataclass(frozen=True)
class Adjoint:
    """The name of the operand that receives the gradient with respect to operand `of`."""

    of: int


@dataclass(frozen=True)
class Accumulated:
    """The name of the gradient accumulated so far for operand `of`: its adjoint, or zeros."""

    of: int


class JetFormula(NamedTuple):
    """A formula, its jet, and the columns of that jet that later steps read."""

    value: Expr
    jet: Jet
    wanted: tuple[int, ...]


@cache
def _expand(chain: JetFormula) -> tuple[list[Expr], list[Expr]]:
    """Return the wanted columns, and the costly calls in them to save for the reverse pass."""
    jet = chain.jet.chain(chain.value)
    columns = [jet[column] for column in chain.wanted]
    return columns, [node for node in ordered(columns) if node.op not in _CHEAP]


def stash_size(chain: JetFormula) -> int:
    return len(_expand(chain)[1])


@cache
def forward(chain: JetFormula, summed: bool) -> Kernel:
    columns, costly = _expand(chain)
    pairs = zip(chain.wanted, columns, strict=True)
    stores = [Write(Entry(RESULT, c), column, RESULT if summed else None) for c, column in pairs]
    return Kernel(stores + [Write(Entry(STASH, c), call) for c, call in enumerate(costly)])


@cache
def reverse(chain: JetFormula, trained: Trained, per_point: bool) -> Kernel:
    columns, costly = _expand(chain)
    seeds = [variable(Entry(SEED, column)) for column in chain.wanted]
    return Kernel(_pull_back(columns, seeds, trained, len(chain.jet.columns), per_point), costly)


@cache
def term_values(terms: tuple[Expr, ...]) -> Kernel:
    return Kernel([Write(Entry(RESULT, t), term) for t, term in enumerate(terms)])


@cache
def loss(
    terms: tuple[Expr, ...], squared: tuple[bool, ...], trained: Trained, columns: int
) -> Kernel:
    parts = [term * term if square else term for term, square in zip(terms, squared, strict=True)]
    shares = [variable(Entry(SHARE, t)) for t in range(len(terms))]
    value = total((1.0, share * part) for share, part in zip(shares, parts, strict=True))
    return Kernel([Write(Scalar(LOSS), value), *_pull_back(parts, shares, trained, columns, False)])


@cache
def residual(term: Expr, number: int, trained: Trained, columns: int) -> Kernel:
    """Return the kernel that starts the reverse pass for one term's rows of the Jacobian."""
    return Kernel(
        _pull_back([term], [variable(Entry(SHARE, number)) ** 0.5], trained, columns, True)
    )


@cache
def point_products(columns: int) -> Kernel:
    """Return the kernel for per-point gradients of a matrix row. Operand 0 is the layer input."""
    pairs = ((variable(Entry(SEED, c)), variable(Entry(0, c))) for c in range(columns))
    return Kernel([Write(Entry(RESULT), total((1.0, a * b) for a, b in pairs), RESULT)])


def _pull_back(
    outputs: Sequence[Expr], seeds: Sequence[Expr], trained: Trained, columns: int, per_point: bool
) -> list[Write]:
    keys: list[Entry | Scalar] = []
    for key in trained:
        keys += [key] if isinstance(key, Scalar) else [Entry(key.name, c) for c in range(columns)]
    stores = []
    for key, value in zip(keys, adjoints(outputs, seeds, [variable(k) for k in keys]), strict=True):
        if isinstance(key, Entry):
            stores.append(Write(Entry(Adjoint(key.name), key.column), value, Accumulated(key.name)))
        elif per_point:
            stores.append(Write(Entry(Adjoint(key.name)), value, Accumulated(key.name)))
        elif value != ZERO:
            stores.append(Write(Scalar(Adjoint(key.name)), value))
    return stores
