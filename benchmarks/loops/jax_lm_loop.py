"""The fastest Levenberg-Marquardt that we could write in JAX, taking the steps that ours takes.

Derivatives are carried forwards, as in `jax_loop`. The Jacobian is one reverse pass and an outer
product for each layer, with points as columns. XLA has no symmetric product, so the Gram matrix is
made of the tiles of one triangle: each number in `TILES` is tried, and the fastest is timed. It is
in float32 under a heavy damping, as ours is. Cholesky's factor is LAPACK's.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_solve

from benchmarks.cases import REPEATS, Array, Case, Start, Timing
from benchmarks.loops.jax_loop import Columns, Jet

TILES = (1, 3, 6)  # along a side
DAMPING, PROBE, CORRECTIONS, WORTHWHILE = 1e-2, 0.1, 8, 0.9  # the defaults of `optimizer=lm`
LEAST_DAMPING, MOST_DAMPING = 1e-15, 1e8  # of the trace; below the least, ours turns to a QR
SINGLE_FLOOR, REFINEMENTS = 1e-6, 2


class Problem:
    """The residuals of an MLP and their Jacobian, as functions of one flat vector."""

    def __init__(self, case: Case, start: Start) -> None:
        self.case, self.model = case, Columns(case)
        self.first, self.unravel = ravel_pytree(self.model.layers(start.parameters))
        self.source = case.equation.source(*start.inside.T)
        self.values, self.roots = case.equation.edge(*start.edges.T), np.sqrt(start.shares)
        x, stretches = self.model.inputs(start.inside), np.diag(self.model.stretch)
        slopes = [np.broadcast_to(row[:, None], x.shape) for row in stretches]
        self.parts = (
            (self.inner, [x, *slopes, 0 * x]),
            (self.edge, [self.model.inputs(start.edges)]),
        )

    def inner(self, jet: Jet) -> Array:
        u, *slopes, curvature = jet
        return (self.case.equation.operator(u, slopes, curvature) - self.source) / len(u) ** 0.5

    def edge(self, jet: Jet) -> Array:
        return self.roots * (jet[0] - self.values)

    def forward(self, w: Array, jet: Jet, nudges: list[Jet]) -> tuple[Jet, list[Jet]]:
        """Return the output's jet and each layer's operand. `nudges` add to the layers' outputs."""
        operands: list[Jet] = []
        for (matrix, bias), nudge in zip(self.unravel(w), nudges, strict=True):
            operands.append(self.model.tanh(jet) if operands else jet)
            jet = [matrix @ part + extra for part, extra in zip(operands[-1], nudge, strict=True)]
            jet[0] += bias
        return [part[0] for part in jet], operands

    def zeros(self, jet: Jet) -> list[Jet]:
        return [[jnp.zeros((m, part.shape[1])) for part in jet] for _, m in self.case.layers]

    def residuals(self, w: Array) -> Array:
        parts = [term(self.forward(w, jet, self.zeros(jet))[0]) for term, jet in self.parts]
        return jnp.concatenate(parts)

    def jacobian(self, w: Array) -> Array:
        """Return the transposed Jacobian."""

        def columns(term: Callable, jet: Jet) -> Array:
            def total(nudges: list[Jet]) -> tuple[Array, list[Jet]]:
                output, operands = self.forward(w, jet, nudges)
                return term(output).sum(), operands

            rows = []
            for slopes, operand in zip(
                *jax.grad(total, has_aux=True)(self.zeros(jet)), strict=True
            ):
                outer = sum(a[:, None] * b for a, b in zip(slopes, operand, strict=True))
                rows += outer.reshape(-1, outer.shape[2]), slopes[0]
            return jnp.concatenate(rows)

        return jnp.concatenate([columns(*part) for part in self.parts], axis=1)


@partial(jax.jit, static_argnums=(1, 2))
def gram(transposed: Array, tiles: int, dtype: str) -> Array:
    """Return the lower triangle of the smaller of J J^T and J^T J."""
    lines = (transposed.T if _is_wide(transposed) else transposed).astype(dtype)
    strips = jnp.array_split(lines, tiles)
    return jnp.block(
        [
            [
                a @ b.T if j <= i else jnp.zeros((len(a), len(b)), dtype)
                for j, b in enumerate(strips)
            ]
            for i, a in enumerate(strips)
        ]
    )


@partial(jax.jit, static_argnums=0)
def propose(problem: Problem, w: Array, r: Array, jt: Array, matrix: Array, damping: float) -> Any:
    """Return a move at this damping, and the residuals after it."""
    shifted = (matrix + damping * jnp.eye(len(matrix))).astype(matrix.dtype)
    root = jax.lax.linalg.cholesky(shifted, symmetrize_input=False)

    def divide(vector: Array) -> Array:
        return cho_solve((root, True), vector.astype(root.dtype)).astype(float)

    def again(move: Array, after: Array) -> Array:
        if _is_wide(jt):
            return solve(after - move @ jt)
        return move - divide(jt @ after + damping * move)

    def solve(r: Array) -> Array:
        move = -(jt @ divide(r)) if _is_wide(jt) else -divide(jt @ r)
        for _ in range(REFINEMENTS * (root.dtype == "float32")):
            move = again(move, r + move @ jt)
        return move

    def correct(state: tuple) -> tuple:
        count, _, move, after, best = state
        move = again(move, after)
        after = problem.residuals(w + move)
        loss, before = after @ after, best[1] @ best[1]
        best = jax.tree.map(lambda a, b: jnp.where(loss < before, a, b), (move, after), best)
        return count + 1, loss < WORTHWHILE * before, move, after, best

    move = solve(r)
    move += solve(2 / PROBE * ((problem.residuals(w + PROBE * move) - r) / PROBE - move @ jt)) / 2
    after = problem.residuals(w + move)
    state = 0, True, move, after, (move, after)
    return jax.lax.while_loop(lambda s: (s[0] < CORRECTIONS) & s[1], correct, state)[-1]


def train(case: Case, start: Start) -> Timing:
    jax.config.update("jax_enable_x64", True)
    problem, began = Problem(case, start), time.perf_counter()
    w, damping, jacobian = np.asarray(problem.first), DAMPING, jax.jit(problem.jacobian)
    r, jt = jax.jit(problem.residuals)(w), jacobian(w)
    dtypes = ("float64",) if _is_wide(jt) else ("float64", "float32")
    paces = {n: min(_timed(gram, jt, n, "float64") for _ in range(REPEATS)) for n in TILES}
    tiles = min(paces, key=paces.get)
    for dtype in dtypes:
        jax.block_until_ready(propose(problem, w, r, jt, gram(jt, tiles, dtype), damping))
    compilation = time.perf_counter() - began - REPEATS * sum(paces.values())

    began = time.perf_counter()
    for _ in range(case.steps):
        jt = jacobian(w)
        trace, loss = _loss(jt), _loss(r)
        damping = max(damping, LEAST_DAMPING * trace)
        matrix = gram(jt, tiles, dtypes[-1] if damping > SINGLE_FLOOR * trace else "float64")
        while damping < MOST_DAMPING * trace:
            move, after = propose(problem, w, r, jt, matrix, damping)
            if _loss(after) < loss:
                w, r, damping = w + np.asarray(move), after, damping / 3
                break
            damping *= 2
    seconds = time.perf_counter() - began

    u = jax.jit(problem.model.value)(problem.unravel(w), problem.model.inputs(start.test))
    trials = ", ".join(f"{n}: {1e3 * pace:.0f}" for n, pace in paces.items())
    note = f"loss {_loss(r):.3e}; ms for a Gram matrix, by tiles: {trials}"
    return Timing(seconds, start.error(np.asarray(u)), compilation, note)


def _is_wide(transposed: Array) -> bool:
    return transposed.shape[1] < len(transposed)


def _loss(r: Array) -> float:
    return float(np.vdot(flat := np.asarray(r), flat))


def _timed(function: Callable, *arguments: Array) -> float:
    began = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - began
