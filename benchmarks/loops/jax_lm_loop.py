"""The fastest Levenberg-Marquardt that we could write in JAX, taking the steps that ours takes.

Derivatives are carried forwards, as in `jax_loop`, and the Jacobian is `vmap` of one point's
gradient. XLA has no symmetric product, so the Gram matrix is made of blocks of one triangle; each
number of blocks in `BLOCKS` is tried, and the fastest is timed. Cholesky's factor is LAPACK's.
"""

import time
from collections.abc import Callable
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import solve_triangular

from benchmarks.cases import REPEATS, Array, Case, Start, Timing
from benchmarks.loops.jax_loop import Rows

BLOCKS = (1, 4, 8)
DAMPING, PROBE, CORRECTIONS, WORTHWHILE = 1e-2, 0.1, 8, 0.9  # the defaults of `optimizer=lm`
LEAST_DAMPING, MOST_DAMPING = 1e-15, 1e8  # of the trace; below the least, ours turns to a QR


class Problem:
    """The residuals and their Jacobian, as functions of one flat vector."""

    def __init__(self, case: Case, start: Start) -> None:
        self.model, equation = Rows(case), case.equation
        self.first, self.unravel = ravel_pytree(self.model.layers(start.parameters))
        self.inside = self.model.inputs(start.inside), equation.source(*start.inside.T)
        values, roots = equation.edge(*start.edges.T), np.sqrt(start.shares)
        self.edges = self.model.inputs(start.edges), values, roots

    def inner(self, w: Array, x: Array, source: Array) -> Array:
        case = self.model.case
        u, *slopes, curvature = self.model.jet(self.unravel(w), x)
        return (case.equation.operator(u, slopes, curvature) - source) / case.points**0.5

    def edge(self, w: Array, x: Array, value: Array, root: Array) -> Array:
        return root * (self.model.value(self.unravel(w), x) - value)

    def residuals(self, w: Array) -> Array:
        return jnp.concatenate([self.inner(w, *self.inside), self.edge(w, *self.edges)])

    def jacobian(self, w: Array) -> Array:
        def rows(part: Callable, data: tuple) -> Array:
            alone = jax.grad(lambda w, point: part(w, *(entry[None] for entry in point))[0])
            return jax.vmap(alone, (None, 0))(w, data)

        return jnp.concatenate([rows(self.inner, self.inside), rows(self.edge, self.edges)])


def gram(jacobian: Array, blocks: int) -> Array:
    """Return the lower triangle of the smaller of J J^T and J^T J."""
    lines = jacobian if len(jacobian) < jacobian.shape[1] else jacobian.T
    side = len(lines)
    ends = pairwise(np.linspace(0, side, blocks + 1).astype(int))
    strips = [jnp.pad(lines[a:b] @ lines[:b].T, ((0, 0), (0, side - b))) for a, b in ends]
    return jnp.concatenate(strips)


def propose(problem: Problem, w: Array, r: Array, jacobian: Array, matrix: Array, damping: Array):
    """Return a move at this damping, and the residuals after it."""
    wide = len(jacobian) < jacobian.shape[1]
    root = jax.lax.linalg.cholesky(matrix + damping * jnp.eye(len(matrix)), symmetrize_input=False)

    def divide(vector: Array) -> Array:
        half = solve_triangular(root, vector, lower=True)
        return solve_triangular(root, half, lower=True, trans=1)

    def solve(r: Array) -> Array:
        return -(divide(r) @ jacobian) if wide else -divide(r @ jacobian)

    def correct(state: tuple) -> tuple:
        count, _, move, after, best = state
        if wide:
            move = solve(after - jacobian @ move)
        else:
            move -= divide(after @ jacobian + damping * move)
        after = problem.residuals(w + move)
        loss, before = after @ after, best[1] @ best[1]
        best = jax.tree.map(lambda a, b: jnp.where(loss < before, a, b), (move, after), best)
        return count + 1, loss < WORTHWHILE * before, move, after, best

    move = solve(r)
    curvature = 2 / PROBE * ((problem.residuals(w + PROBE * move) - r) / PROBE - jacobian @ move)
    move += solve(curvature) / 2
    after = problem.residuals(w + move)
    state = 0, True, move, after, (move, after)
    return jax.lax.while_loop(lambda s: (s[0] < CORRECTIONS) & s[1], correct, state)[-1]


def train(case: Case, start: Start) -> Timing:
    jax.config.update("jax_enable_x64", True)
    problem, began = Problem(case, start), time.perf_counter()
    w, damping = problem.first, DAMPING
    jacobian_of = jax.jit(problem.jacobian).lower(w).compile()
    r, jacobian = problem.residuals(w), jacobian_of(w)
    grams = {n: jax.jit(gram, static_argnums=1).lower(jacobian, n).compile() for n in BLOCKS}
    matrix = grams[1](jacobian)
    attempt = jax.jit(propose, static_argnums=0)
    jax.block_until_ready(attempt(problem, w, r, jacobian, matrix, damping))
    compilation = time.perf_counter() - began
    paces = {n: min(_timed(one, jacobian) for _ in range(REPEATS)) for n, one in grams.items()}
    gram_of = grams[min(paces, key=paces.get)]

    began = time.perf_counter()
    for _ in range(case.steps):
        jacobian = jacobian_of(w)
        matrix = gram_of(jacobian)
        trace, loss = float(np.asarray(matrix).trace()), _loss(r)
        damping = max(damping, LEAST_DAMPING * trace)
        while damping < MOST_DAMPING * trace:
            move, after = attempt(problem, w, r, jacobian, matrix, damping)
            if _loss(after) < loss:
                w, r, damping = np.add(w, move), after, damping / 3
                break
            damping *= 2
    seconds = time.perf_counter() - began

    u = problem.model.value(problem.unravel(w), problem.model.inputs(start.test))
    trials = ", ".join(f"{n} in {1e3 * pace:.0f} ms" for n, pace in paces.items())
    note = f"loss {_loss(r):.3e}; blocks of the Gram matrix: {trials}"
    return Timing(seconds, start.error(np.asarray(u)), compilation, note)


def _loss(r: Array) -> float:
    return float(np.square(np.asarray(r)).sum())


def _timed(function: Callable, *arguments: Array) -> float:
    began = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - began
