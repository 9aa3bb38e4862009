"""The linear algebra of Levenberg-Marquardt: one Jacobian, solved at several dampings."""

from collections.abc import Callable
from functools import cached_property

from pinnsweep.backends.arrays import Array, cast, double, namespace, norm
from pinnsweep.optimizers.algebra.base import Algebra, Solve
from pinnsweep.optimizers.algebra.choose import algebra_of

# Dampings, as shares of the trace, below which they drown in the rounding of a Gram matrix.
GRAM_FLOOR = 1e-15
SINGLE_FLOOR = 1e-6  # in float32, where a refinement then gains about two digits
SINGLE_SIDE = 512  # a smaller Gram matrix saves less in float32 than its refinement costs
SINGLE_RANGE = (1e-20, 1e30)  # traces for which float32 neither underflows nor overflows
REFINED = 1e-6  # the relative error at which a float32 solution is refined enough
REFINEMENTS = 5


class DampedSystem:
    """Finds the v that minimises |J v + r|^2 + damping |v|^2.

    The quick way is a Cholesky factor of the smaller of J J^T and J^T J. That squares J's condition
    number, which would stop the loss near 1e-18, so the least dampings use a QR of J instead.
    Under a heavy damping a large J^T J is formed in float32, and its solutions refined in float64.
    """

    def __init__(self, jacobian: Array, algebra: Algebra | None = None) -> None:
        self.jacobian, self.algebra = jacobian, algebra or algebra_of(jacobian)
        self.wide = jacobian.shape[0] < jacobian.shape[1]
        self.trace = self.algebra.squared_norm(jacobian)
        self._known: tuple[Array, Array] | None = None
        self._tall = jacobian.T if self.wide else jacobian
        large = not self.wide and jacobian.shape[1] >= SINGLE_SIDE
        self._single = large and SINGLE_RANGE[0] < self.trace < SINGLE_RANGE[1]

    def times(self, v: Array) -> Array:
        return self.algebra.times(self.jacobian, v)

    def transposed_times(self, r: Array) -> Array:
        return self.algebra.times(self.jacobian.T, r)

    def gradient(self, r: Array) -> Array:
        """Return J^T r. It is kept for the first `r`, with which every damping begins."""
        self._known = self._known or (r, self.transposed_times(r))
        return self._known[1] if r is self._known[0] else self.transposed_times(r)

    def solver(self, damping: float) -> "Solver":
        if self._single and damping > SINGLE_FLOOR * self.trace:
            root = self.algebra.cholesky(self._single_gram, damping)
            if root is not None:
                return _RefiningSolver(self, damping, root)
        return self.double_solver(damping)

    def double_solver(self, damping: float) -> "Solver":
        """Return a solver that works in float64, as all later ones then do."""
        self._single = False
        self.__dict__.pop("_single_gram", None)
        large = damping > GRAM_FLOOR * self.trace
        if not large or (root := self.algebra.cholesky(self._gram, damping)) is None:
            return Solver(self, self._qr(damping))
        if self.wide:
            return Solver(self, lambda r: -self.transposed_times(_divide(self.algebra, root, r)))
        return _NormalSolver(self, damping, root)

    @cached_property
    def _gram(self) -> Array:
        return self.algebra.gram(self._tall)

    @cached_property
    def _single_gram(self) -> Array:
        return self.algebra.gram(cast(self._tall, namespace(self._tall).float32))

    @cached_property
    def _qr(self) -> Callable[[float], Solve]:
        return self.algebra.damped_qr(self._tall, self.wide)


class Solver:
    """The function from r to v at one damping."""

    def __init__(self, system: DampedSystem, solve: Solve) -> None:
        self.system, self._solve = system, solve

    def __call__(self, r: Array) -> Array:
        return self._solve(r)

    def again(self, v: Array, after: Array) -> Array:
        """Return the solution for r = after - J v, which includes all that J failed to foresee."""
        return self(after - self.system.times(v))


class _NormalSolver(Solver):
    """Solves with a Cholesky factor of J^T J + damping I."""

    def __init__(self, system: DampedSystem, damping: float, root: Array) -> None:
        self.system, self.damping, self.root = system, damping, root

    def __call__(self, r: Array) -> Array:
        return -_divide(self.system.algebra, self.root, self.system.gradient(r))

    def again(self, v: Array, after: Array) -> Array:
        """Solve for the change in v. That reads J once, and mends the factor's rounding too."""
        slope = self.system.transposed_times(after) + self.damping * v
        return v - _divide(self.system.algebra, self.root, slope)


class _RefiningSolver(_NormalSolver):
    """Refines the solutions of a float32 factor, and turns to float64 if they do not settle."""

    _fallback: Solver | None = None

    def __call__(self, r: Array) -> Array:
        if not self._fallback:
            v = super().__call__(r)
            size = last = norm(v)
            for _ in range(REFINEMENTS):
                v, before = super().again(v, r + self.system.times(v)), v
                change = norm(v - before)
                if change * change <= REFINED * size * last:  # the next would be change^2 / last
                    return v
                last = change
            self._fallback = self.system.double_solver(self.damping)
        return self._fallback(r)

    def again(self, v: Array, after: Array) -> Array:
        return self._fallback.again(v, after) if self._fallback else super().again(v, after)


def _divide(algebra: Algebra, root: Array, vector: Array) -> Array:
    """Return (R^T R)^-1 times the vector, in float64."""
    half = algebra.solve_upper(root, cast(vector, root.dtype), transposed=True)
    return double(algebra.solve_upper(root, half))
