"""A problem joined to a network: the objective to train, and the scores of any weights.

Only `errors`, `scored` and `artifacts` look at the reference solution, and they only report.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import nn

from pinnsweep.backends.choose import common_trace, create, precompile
from pinnsweep.backends.objective import Layout, Objective
from pinnsweep.backends.traits import BACKENDS
from pinnsweep.geometry.places import SURVEY
from pinnsweep.nets import probe
from pinnsweep.nets.build import build
from pinnsweep.nets.local import Local
from pinnsweep.nets.names import Ports, is_shipped
from pinnsweep.nets.network import clone
from pinnsweep.nets.piecewise import Piecewise
from pinnsweep.optimizers.names import optimizer_class
from pinnsweep.problem import load_problem
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.restatement import Restatement
from pinnsweep.problem.terms import Group, Sample
from pinnsweep.problem.validation import Evaluator
from pinnsweep.quantities.fields import Fields, subdomains_of
from pinnsweep.quantities.reading import quantities_of
from pinnsweep.scoring import scorer_of
from pinnsweep.scoring.functions import function_pictures
from pinnsweep.scoring.quantities import quantity_scores
from pinnsweep.settings.schema import Settings
from pinnsweep.store.result import Artifacts, Result
from pinnsweep.training.evaluation import Evaluation
from pinnsweep.training.inheritance import Parent
from pinnsweep.training.resolve import ports_of
from pinnsweep.training.units import traced_units

# Those in use, for the runs of a stack to share.
_evaluations: WeakValueDictionary[Hashable, Evaluation] = WeakValueDictionary()


class Pinn:
    """A network with its problem. It is initialised from torch's global random stream."""

    def __init__(
        self,
        settings: Settings,
        threads: int = 1,
        problem: Problem | None = None,
        module: nn.Module | None = None,
    ) -> None:
        self.settings, self.threads = settings, threads
        self.problem = problem or load_problem(settings.problem, settings.problem_file)
        self.ports = ports_of(self.problem)
        self._unknowns: Sequence[float] = self.problem.start
        if module is None and settings.start_from:
            parent = Parent(settings)
            module, self._unknowns = parent.module(self.problem, settings.dtype), parent.unknowns()
        self.module = build(settings.net, self.ports, settings.dtype) if module is None else module
        self.layout = Layout.of(self.module, len(self.problem.start))
        self._parts = settings, self.ports, self.module, self.layout, threads
        self._evaluation = Evaluation(partial(_objective, *self._parts), self.problem.validation)
        self._trace = common_trace(settings.net, self.ports) if module is None else None
        if self._trace:
            key = self.problem, settings.net, settings.engine, settings.device, threads
            self._evaluation = _evaluations.setdefault(key, self._evaluation)

    @classmethod
    def around(cls, module: nn.Module, settings: Settings) -> "Pinn":
        """Return a `Pinn` that scores a finished module, which need not be traceable."""
        return cls(replace(settings, engine="torch", device="cpu"), module=module)

    @cached_property
    def objective(self) -> Objective:
        settings = self.settings
        least_squares = any(optimizer_class(s.optimizer).least_squares for s in settings.stages)
        jacobian = ["jacobian"] if least_squares or settings.balance == "ntk" else []
        return _objective(*self._parts, self.problem.groups, settings.dtype, "gradient", *jacobian)

    def start(self) -> np.ndarray:
        return self.layout.pack(self.module, self._unknowns, self.settings.dtype)

    def trained(self, w: np.ndarray) -> nn.Module:
        """Return a copy of the module with these weights, in float64."""
        module = clone(self.module).double()
        for name, values in self.layout.unpack(w.astype(float)).items():
            module.get_parameter(name).data = torch.from_numpy(values)
        return module

    def units(self, weights: np.ndarray, inputs: np.ndarray) -> dict[str, np.ndarray]:
        if self._trace and is_shipped(self.settings.net.target):
            return traced_units(self._trace, self.layout, weights, inputs)
        return probe.units(self.module, [*map(self.layout.unpack, weights)], inputs)

    def fresh_loss(self) -> Callable[[np.ndarray], float]:
        """Return a function that gives the problem's loss on fresh points and held-out rows."""
        return partial(_loss, self._fresh)

    def split_losses(self) -> dict[str, Callable[[np.ndarray], float]]:
        """Return the data's loss on training rows and on held-out rows, both without dropout."""
        losses: dict[str, Callable[[np.ndarray], float]] = {}
        # A traced network has no dropout, so the precision of training will do.
        is_traced = BACKENDS[self.settings.engine].needs_trace
        dtype = self.settings.dtype if is_traced else "float64"
        for name, samples in self.problem.validation.splits.items():
            objective = _objective(*self._parts, list(samples), dtype)
            objective.load(list(samples.values()))
            losses[f"data.{name}"] = partial(_loss, objective)
        return losses

    def fresh_terms(self, w: np.ndarray) -> np.ndarray:
        """Return each term's unweighted part of `fresh_loss`."""
        return self._fresh.term_losses(w.astype(float))

    def in_double(self, groups: Sequence[Group]) -> Objective:
        """Return another objective of this network, in float64 and without dropout."""
        return _objective(*self._parts, groups, "float64")

    def picture(self, w: np.ndarray) -> dict[str, np.ndarray]:
        subdomains = subdomains_of(self.module, self.problem.readout)
        return scorer_of(self.problem).picture(*self._network(w), subdomains)

    def function_pictures(self, w: np.ndarray, modes: np.ndarray | None) -> dict[str, np.ndarray]:
        network, tail = self._network(w)
        solution = partial(self.problem.validation.quantities, network, tail)
        own = None if modes is None else modes[:, self.layout.weights :]
        return function_pictures(self.problem.model, solution, tail, own)

    def errors(self, weights: np.ndarray) -> np.ndarray:
        """Return a quick estimate of `rel_l2` for each row, or NaN if there is no reference.

        It takes a few hundred points, and runs the network in the precision of training.
        """

        def networks(sample: Sample) -> list[np.ndarray]:
            objective = self._evaluation.probe(sample, self.settings.dtype)
            return [values.astype(float) for values in objective.values_for_each(weights)]

        tails = self._tail(weights.T)[..., None]
        return np.broadcast_to(scorer_of(self.problem).errors(networks, tails), len(weights))

    def residual(self, w: np.ndarray) -> float | None:
        return self.residual_and_fresh_loss(w)[0]

    def residual_and_fresh_loss(self, w: np.ndarray) -> tuple[float | None, float]:
        values = self._fresh.values(w.astype(float))
        return self.problem.validation.residual(values), self._fresh.loss_of(values)

    def term_residuals(self, w: np.ndarray) -> list[float]:
        return self.problem.validation.term_residuals(self._fresh.values(w.astype(float)))

    def landmarks(self, w: np.ndarray) -> dict[str, np.ndarray]:
        """Return each field's values at evenly spread points of the region where it is defined."""
        return self.problem.validation.landmarks(*self._network(w), SURVEY)

    def scored(self, result: Result, w: np.ndarray) -> Result:
        validation = self.problem.validation
        if any(term.kind == "data" for group in self.problem.groups for term in group.terms):
            values = self._fresh.values(w.astype(float))
            result = replace(result, equation_residual=validation.residual(values, with_data=False))
        result = replace(result, **scorer_of(self.problem).scores(*self._network(w)))
        if not quantities_of(self._whole):
            return replace(result, quantities={}, peaks={})
        scores = quantity_scores(self._whole, self._fields(w), result.quantities, result.estimates)
        scores["unknown_errors"] = result.unknown_errors | scores["unknown_errors"]
        return replace(result, **scores)

    def artifacts(
        self, w: np.ndarray, history: dict[str, np.ndarray], picture: bool = True
    ) -> Artifacts:
        """Return what is stored of a run. This moves `w` into the module, so call it last."""
        solution = self.picture(w) if picture else {}
        if picture and (quantities := quantities_of(self._whole)):
            fields = self._fields(w)
            canvas = scorer_of(self.problem).canvas(fields.subdomains)
            solution |= canvas.paint_peaks(quantities, fields)
        parameters = dict(self.module.named_parameters())
        for name, values in self.layout.unpack(w).items():
            parameters[name].data = torch.from_numpy(values)
        state = {name: tensor.cpu().numpy() for name, tensor in self.module.state_dict().items()}
        description: dict[str, Any] = {
            "ports": asdict(self.ports),
            "readout": self.problem.readout.to_json(),
            "dates": self.problem.files.dates,
        }
        if isinstance(self.module, Local):
            description["layers"] = self.module.layers()
        else:
            description["layers"] = probe.layers(self.settings.net, self.ports)
        if self.problem.encoding:
            description["features"] = asdict(self.problem.encoding)
        if isinstance(self.module, Piecewise):
            description["pieces"] = {"count": len(self.module.parts), "axis": self.module.axis}
        state["unknowns"] = self._tail(w)
        return Artifacts(history, solution, state, description, self.problem.files.kept)

    @property
    def _whole(self) -> Problem:
        return self.problem.whole if isinstance(self.problem, Restatement) else self.problem

    def _fields(self, w: np.ndarray) -> Fields:
        return Fields.of_module(self.problem, self.trained(w).eval(), self._tail(w).astype(float))

    @property
    def _fresh(self) -> Objective:
        return self._evaluation.fresh

    def _network(self, w: np.ndarray) -> tuple[Evaluator, np.ndarray]:
        w = w.astype(float)
        return lambda sample: self._evaluation.probe(sample).values(w), self._tail(w)

    def _tail(self, w: np.ndarray) -> np.ndarray:
        return w[self.layout.weights :]


def _objective(
    settings: Settings,
    ports: Ports,
    module: nn.Module,
    layout: Layout,
    threads: int,
    groups: Sequence[Group],
    dtype: str,
    *derivatives: str,
) -> Objective:
    """Return a compiled objective. Without `derivatives` it is for scoring."""
    settings = replace(settings, dtype=dtype)
    objective = create(settings, ports, module, layout, groups, threads, scoring=not derivatives)
    precompile(objective, settings, ports, "values", *derivatives)
    return objective


def _loss(objective: Objective, w: np.ndarray) -> float:
    return objective.loss(w.astype(objective.dtype))
