"""The loss of a measurement under each likelihood, and its link from network outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import log, pi

import numpy as np
from sympy import Add, Expr, Symbol

from pinnsweep.formulas import functions as f
from pinnsweep.support import limits
from pinnsweep.support.errors import InputError


def output_name(field: str) -> str:
    return f"net({field})"


def measured(quantity: str) -> Symbol:
    return Symbol(f"measured({quantity})")


def stated_error(quantity: str) -> Symbol:
    return Symbol(f"error({quantity})")


@dataclass(frozen=True)
class Gaussian:
    """Least squares, for noise of one size everywhere. Equations and conditions use it too."""

    quantity: str = ""  # what was measured
    linked: str = ""  # the field that `link` builds, if any
    squared = True
    classifies = False

    def outputs(self) -> Sequence[str]:
        """Return the names of the network outputs that the field is built from."""
        return [output_name(self.linked)] if self.linked else []

    def link(self, scale: float) -> dict[str, Expr]:
        """Return the formulas of the field, and of any further quantities, from the outputs."""
        return {}

    def cost(self, residual: Expr, scale: float) -> Expr:
        """Return the term's formula, given the model's value minus the measured one."""
        return residual / f.number(scale)

    def nll(self, costs: np.ndarray, trained: np.ndarray, scale: float) -> np.ndarray:
        """Return each row's negative log-likelihood, from its cost and the training costs."""
        variance = max(float(np.mean(trained**2)), np.finfo(float).eps ** 2)
        return (costs**2 / variance + np.log(2 * pi * variance)) / 2 + log(scale)


@dataclass(frozen=True)
class KnownNoise(Gaussian):
    """Each reading has a stated deviation, and its residual is weighted by `typical` over that."""

    typical: float = 1.0  # the geometric mean, over the rows that `nll` judges

    def cost(self, residual: Expr, scale: float) -> Expr:
        return residual * f.number(self.typical / scale) / stated_error(self.quantity)

    def nll(self, costs: np.ndarray, trained: np.ndarray, scale: float) -> np.ndarray:
        return ((costs * scale / self.typical) ** 2 + log(2 * pi)) / 2 + log(self.typical)


@dataclass(frozen=True)
class LearnedNoise(Gaussian):
    """A second field, the linked one, is the standard deviation (Nix and Weigend 1994)."""

    hides_column: bool = False  # the table has a column with the name of that field
    squared = False

    def link(self, scale: float) -> dict[str, Expr]:
        return {self.linked: f.number(scale) * f.exp(Symbol(output_name(self.linked)))}

    def cost(self, residual: Expr, scale: float) -> Expr:
        deviation = Symbol(self.linked)
        return (residual / deviation) ** 2 / 2 + f.log(deviation / f.number(scale))

    def nll(self, costs: np.ndarray, trained: np.ndarray, scale: float) -> np.ndarray:
        return costs + log(2 * pi) / 2 + log(scale)


@dataclass(frozen=True)
class _Classifier(Gaussian):
    squared = False
    classifies = True

    def nll(self, costs: np.ndarray, trained: np.ndarray, scale: float) -> np.ndarray:
        return costs


@dataclass(frozen=True)
class Bernoulli(_Classifier):
    """The field is the probability of a 1. It and its cost are written so as not to overflow."""

    def link(self, scale: float) -> dict[str, Expr]:
        return {self.quantity: (1 + f.tanh(Symbol(output_name(self.quantity)) / 2)) / 2}

    def cost(self, residual: Expr, scale: float) -> Expr:
        logit = Symbol(output_name(self.quantity))
        size = f.absolute(logit)
        return size / 2 + (f.HALF - measured(self.quantity)) * logit + f.log(1 + f.exp(-size))


@dataclass(frozen=True)
class Categorical(_Classifier):
    """One output for each class. The field `c` is the likeliest, and `c.2` the chance of 2."""

    classes: tuple[int, ...] = ()

    def outputs(self) -> Sequence[str]:
        return [output_name(f"{self.quantity}.{label}") for label in self.classes]

    def link(self, scale: float) -> dict[str, Expr]:
        logits, top, total = self._softmax()
        likeliest = f.number(self.classes[-1])
        for label in reversed(self.classes[:-1]):
            likeliest = f.where(f.le(top, logits[label]), f.number(label), likeliest)
        chances = {f"{self.quantity}.{k}": f.exp(z - top) / total for k, z in logits.items()}
        return {self.quantity: likeliest, **chances}

    def cost(self, residual: Expr, scale: float) -> Expr:
        logits, top, total = self._softmax()
        given = measured(self.quantity)
        chosen = (
            f.where(f.lt(f.absolute(given - k), f.HALF), z, f.ZERO) for k, z in logits.items()
        )
        return top + f.log(total) - Add(*chosen)

    def _softmax(self) -> tuple[dict[int, Expr], Expr, Expr]:
        logits = dict(zip(self.classes, map(Symbol, self.outputs()), strict=True))
        top = f.largest(*logits.values())
        return logits, top, Add(*(f.exp(logit - top) for logit in logits.values()))


def _bernoulli(quantity: str, values: np.ndarray) -> Gaussian:
    if (others := values[(values != 0) & (values != 1)]).size:
        raise InputError(
            f"bernoulli needs 0 or 1 in '{quantity}', which has {others[0]:g}. Recode the column, "
            "or use 'likelihood: categorical'."
        )
    return Bernoulli(quantity, quantity)


def _categorical(quantity: str, values: np.ndarray) -> Gaussian:
    classes = np.unique(values)
    if not 2 <= len(classes) <= limits.CLASSES or (classes % 1).any():
        raise InputError(
            f"categorical needs 2 to {limits.CLASSES} different whole numbers in '{quantity}', "
            f"which has {len(classes)} values from {classes[0]:g} to {classes[-1]:g}. Number the "
            "classes 0, 1, 2."
        )
    return Categorical(quantity, quantity, tuple(map(int, classes)))


# From the measured quantity's name and its values.
LIKELIHOODS: dict[str, Callable[[str, np.ndarray], Gaussian]] = {
    "gaussian": lambda quantity, values: Gaussian(quantity),
    "bernoulli": _bernoulli,
    "categorical": _categorical,
}
