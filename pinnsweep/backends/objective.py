"""The interface between engines and optimisers: a loss over a flat weight vector."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pinnsweep.backends.arrays import Array
from pinnsweep.problem.terms import Group, Sample
from pinnsweep.support.tasks import TaskPool

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Layout:
    """The weight vector: the trained parameters in the module's order, then the unknowns."""

    shapes: dict[str, tuple[int, ...]]
    slices: dict[str, slice]
    weights: int
    unknowns: int

    @classmethod
    def of(cls, module: nn.Module, unknowns: int) -> Layout:
        shapes = {n: tuple(p.shape) for n, p in module.named_parameters() if p.requires_grad}
        slices, end = {}, 0
        for name, shape in shapes.items():
            slices[name] = slice(end, end := end + prod(shape))
        return cls(shapes, slices, end, unknowns)

    @property
    def size(self) -> int:
        return self.weights + self.unknowns

    def pack(self, module: nn.Module, unknowns: Sequence[float], dtype: str) -> np.ndarray:
        """Return a new vector of the module's current parameters and the given unknowns."""
        parameters = dict(module.named_parameters())
        parts = [parameters[name].detach().cpu().numpy().ravel() for name in self.shapes]
        return np.concatenate([*parts, np.asarray(unknowns, float)]).astype(dtype)

    def unpack(self, w: np.ndarray) -> dict[str, np.ndarray]:
        """Return views of `w` by parameter name."""
        return {name: w[self.slices[name]].reshape(shape) for name, shape in self.shapes.items()}


@dataclass(slots=True)
class AdamSteps:
    """A stretch of Adam steps, for an engine that can take them without returning to Python.

    Step i has the gradient g of draw `draws[i]`, shrunk to norm `clip` if that is positive and
    exceeded. Decay spares the unknowns: it is `w *= 1 - rate * weight_decay` if `decoupled`, and
    otherwise `g += weight_decay * w` after clipping. The update is `torch.optim.Adam`'s.
    """

    done: int  # steps that the moments have already seen
    rates: np.ndarray
    draws: np.ndarray
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    clip: float = 0.0
    weight_decay: float = 0.0
    decoupled: bool = False

    @property
    def recipe(self) -> tuple[float, ...]:
        """Return what the runs of one stack have in common."""
        return self.decoupled, self.beta1, self.beta2, self.eps, self.clip, self.weight_decay


class AdamCall(NamedTuple):
    """A deferred call of `Objective.adam`, so that a stack of runs can step together."""

    objective: Any  # an `Objective`, of the kind that the stack takes
    w: np.ndarray
    mean: np.ndarray
    square: np.ndarray
    steps: AdamSteps

    @property
    def state(self) -> tuple[np.ndarray, ...]:
        return self.w, self.mean, self.square


class Objective(ABC):
    """loss(w) = sum over terms of term weight * mean over points of (point weight * formula^2).

    Terms that are not `squared` enter with the plain formula. Terms are numbered through the
    groups in order. Vectors go in and come out as NumPy arrays of `dtype`, and every array that
    comes out is the caller's to keep. Given weights from `place`, the methods that optimisers
    call return arrays of that kind instead: `loss_and_gradient`, `residuals` and `jacobian`.
    So an optimiser is written once, with `backends/arrays.py` and an `Algebra`.

    Results depend on neither earlier calls nor the number of threads. A value that is not finite
    is returned, never raised.
    """

    def __init__(self, layout: Layout, groups: Sequence[Group], dtype: str) -> None:
        self.layout = layout
        self.groups = tuple(groups)
        self.dtype = np.dtype(dtype)
        self.terms = tuple(term for group in groups for term in group.terms)
        self.term_weights = np.array([term.weight for term in self.terms], float)
        self.point_weights: dict[int, np.ndarray] = {}
        self.counts: tuple[int, ...] = ()  # points in one draw, for each term
        self.draw = 0
        self.step = 0  # set by the training loop; seeds dropout's masks
        self.pool = TaskPool()  # the run's threads, which an optimiser's algebra may use too

    def compile(self, *parts: str) -> None:  # noqa: B027
        """Make `values`, `gradient` or `jacobian` ready now, rather than at its first use."""

    def place(self, array: np.ndarray) -> Array:
        """Return the array where optimisers should compute: itself, or a copy on a device."""
        return array

    def load(self, samples: Sequence[Sample], draws: int = 1) -> None:
        """Set each group's points, select the first draw and clear the point weights.

        Each sample holds `draws` equally large sets one after another; `self.draw` picks one.
        """
        self.counts = tuple(
            len(sample.inputs) // draws
            for group, sample in zip(self.groups, samples, strict=True)
            for _ in group.terms
        )
        self.draw = 0
        self.point_weights = {}

    def weigh(self, terms: np.ndarray, points: Mapping[int, np.ndarray] | None = None) -> None:
        """Replace the weight of every term, and the point weights by term number (default 1)."""
        self.term_weights = np.array(terms, float)
        self.point_weights = dict(points or {})

    def shares(self, term: int) -> np.ndarray:
        """Return the factor by which each point of a term enters the loss."""
        count = self.counts[term]
        return self.point_weights.get(term, np.ones(count)) * (self.term_weights[term] / count)

    @abstractmethod
    def values(self, w: np.ndarray) -> list[np.ndarray]:
        """Return each term's unweighted value at each of its points."""

    @abstractmethod
    def loss_and_gradient(self, w: Array) -> tuple[float, Array]: ...

    @abstractmethod
    def jacobian(self, w: Array) -> Array:
        """Return the Jacobian of `residuals`, as [residuals, weights] in either memory order."""

    def recycle(self, jacobian: Array) -> None:  # noqa: B027
        """Take back a Jacobian that the caller has done with. Its memory may serve the next one."""

    def loss(self, w: np.ndarray) -> float:
        return self.loss_of(self.values(w))

    def loss_of(self, values: Sequence[np.ndarray]) -> float:
        pairs = enumerate(zip(self.terms, values, strict=True))
        return float(sum(self.shares(i) @ (v * v if t.squared else v) for i, (t, v) in pairs))

    def values_for_each(self, weights: np.ndarray) -> list[np.ndarray]:
        """Return each term's `values` for each row of weights, as [rows, points]."""
        return [np.array(rows) for rows in zip(*map(self.values, weights), strict=True)]

    def term_losses(self, w: np.ndarray) -> np.ndarray:
        """Return each term's unweighted mean square, or its mean if it is not `squared`.

        Given rows of weights, it returns [terms, rows].
        """
        pairs = zip(
            self.terms, (self.values if w.ndim == 1 else self.values_for_each)(w), strict=True
        )
        return np.array([(v * v if t.squared else v).mean(axis=-1, dtype=float) for t, v in pairs])

    def term_gradients(self, w: np.ndarray) -> np.ndarray:
        """Return each term's gradient as a row, with point weights but no term weight."""
        terms, points = self.term_weights, self.point_weights
        try:
            rows = []
            for alone in np.eye(len(terms)):
                self.weigh(alone, points)
                rows.append(self.loss_and_gradient(w)[1])
            return np.stack(rows)
        finally:
            self.weigh(terms, points)

    def residuals(self, w: Array) -> Array:
        """Return the vector whose squares sum to the loss. Every term must be `squared`."""
        parts = [np.sqrt(self.shares(i)) * v for i, v in enumerate(self.values(w))]
        return np.concatenate(parts).astype(self.dtype, copy=False)

    def adam(
        self, w: np.ndarray, mean: np.ndarray, square: np.ndarray, steps: AdamSteps
    ) -> np.ndarray | None:
        """Take the steps in place and return the loss before each, or None if this engine cannot.

        It stops, before updating, at the first loss that is not finite, which is then the last.
        """
        return None
