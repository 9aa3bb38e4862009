"""`start_from`: reuses a stored run's network as the same function under a new problem's scales.

The weights are copied as they are. Where the two problems scale their inputs or fields differently,
fixed affine maps around the network make up the difference.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from math import log
from pathlib import Path

import numpy as np
import torch
from torch import nn

from pinnsweep.nets.names import Ports
from pinnsweep.nets.piecewise import Piecewise, Rescaled, restored
from pinnsweep.problem import load_problem
from pinnsweep.problem.problem import Problem
from pinnsweep.problem.readout import Readout
from pinnsweep.problem.restatement import Restatement
from pinnsweep.settings.declare import declared
from pinnsweep.settings.schema import NetSettings, Settings
from pinnsweep.store.records import read_record
from pinnsweep.support.errors import InputError

_POINTS = 256
_SAME = 1e-6  # of a field's largest value

Affine = np.ndarray  # two rows: the factors, then what is added


class Parent:
    """The run named by `start_from`, and the maps that adapt it to the new problem."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.record = read_record(Path(settings.parent_folder))
        self.stored = self.record.artifacts("state", "model")
        self.readout = Readout.from_json(self.stored.model["readout"])
        self.whole = load_problem(settings.problem, settings.problem_file)

    def check(self) -> list[str]:
        """Refuse a network that does not fit. Return a notice for each field that cannot match."""
        if self.record.settings.net.is_local:
            raise InputError(
                f"start_from={self.record.run} names local networks, which cannot be trained "
                "further by an optimiser. Repeat that run with a lower tolerance instead."
            )
        if cause := next(self._obstacles(), None):
            raise InputError(f"start_from={self.record.run} does not fit: {cause}.")
        x, own = torch.from_numpy(self._points()), self.whole.readout
        module = self.module(self.whole, "float64").eval()
        theirs = self.readout.evaluate(self._network(), x, self.stored.state["unknowns"])
        ours = own.evaluate(module, x, self.unknowns())
        return [
            f"{field} does not start exactly as in run {self.record.run}, since its ansatz or its "
            "data differ. The weights are carried over all the same."
            for field in self.whole.model.own_fields
            if (ours[field] - theirs[field]).nan_to_num(0, 0, 0).abs().max()
            > _SAME * theirs[field].nan_to_num(0, 0, 0).abs().max()
        ]

    def module(self, problem: Problem, dtype: str) -> nn.Module:
        """Return the network to train on the whole problem, or on a restatement of it."""
        network, before, after = self._network(), self._inputs(), self._outputs()
        if isinstance(network, Piecewise):
            part = network.parts[0]
            assert isinstance(part, Rescaled)
            network = part.network
            before, after = _then(before, part.before.numpy()), _then(part.after.numpy(), after)
        if isinstance(problem, Restatement):
            inputs, outputs = map(_inverse, problem.frame())
            before, after = _then(inputs, before), _then(after, outputs)
        if not all(np.allclose(one.T, (1, 0), 0, 1e-13) for one in (before, after)):
            network = Rescaled(network, torch.from_numpy(before), torch.from_numpy(after))
        return network.to(getattr(torch, dtype)).train()

    def unknowns(self) -> list[float]:
        """Return the starting unknowns, with the values that the parent had recovered."""
        tail, model = self.stored.state["unknowns"], self.whole.model
        values = self.readout.constants(tail)
        alike = (
            len(tail) == len(self.whole.start)
            and self.readout.unknowns == self.whole.readout.unknowns
        )
        start = tail.tolist() if alike else list(self.whole.start)
        for position, (name, unknown) in enumerate(model.unknowns.items()):
            if name in values:
                ratio = values[name] / self.whole.scales.sizes[name]
                if not unknown.positive:
                    start[position] = ratio
                else:
                    start[position] = log(ratio) if ratio > 0 else self.whole.start[position]
        return start

    def _obstacles(self) -> Iterator[str]:
        theirs, ours, pde = self.readout, self.whole.readout, f"pde={self.settings.pde}"
        if (count := self.stored.model.get("pieces", {"count": 1})["count"]) > 1:
            yield f"it has {count} time windows. Start from a run with windows=1"
        if self.settings.windows not in (1, "auto"):
            yield f"it is one network, and not {self.settings.windows} windows. Leave windows out"
        fields = self.whole.model.own_fields
        features = self.whole.encoding and json.loads(json.dumps(asdict(self.whole.encoding)))
        if self.stored.model.get("features") != (features or None):
            yield f"{pde} encodes its features otherwise. Start from a run on the same rows"
        if (theirs.coordinates, theirs.reads) != (ours.coordinates, ours.reads) or fields != tuple(
            name for name in theirs.names if name in fields
        ):
            yield (
                f"it maps {_signature(theirs)}, and {pde} maps {_signature(ours)}. Start from a "
                "run with the same coordinates and fields, in the same order"
            )
        if theirs.outputs != ours.outputs:
            yield f"{pde} has other unknown functions. Start from a run with the same ones"
        stretch = self._inputs()[0]
        if theirs.periods != ours.periods or any(
            abs(stretch[i] - 1) > 1e-12 for i, _ in ours.periods
        ):
            yield f"{pde} has other periods. Start from a run with the same periodic coordinates"
        old, new = self.record.settings.net, self.settings.net
        if replace(new, name=old.name, init=old.init) != old:
            keys = [key for key in declared(NetSettings) if getattr(old, key) != getattr(new, key)]
            words = [f"net={old.name}", *(f"{key}={getattr(old, key)}" for key in keys)]
            words += [f"shape={'-'.join(map(str, old.widths))}"] if old.widths else []
            words += [f"net.{k}={v}" for k, v in old.options.items() if new.options.get(k) != v]
            yield (
                f"its network has {' '.join(words)}. Type that, or leave out all the network's "
                "keys to take it as it is"
            )

    def _network(self) -> nn.Module:
        own, stored = self.readout, self.stored
        ports = Ports(len(own.coordinates), own.outputs, own.periods, own.reads)
        return restored(self.record.settings, ports, stored.state, stored.model.get("pieces"))

    def _points(self) -> np.ndarray:
        low, high = np.transpose(self.whole.readout.bounds)
        return np.random.default_rng(0).uniform(low, high, (_POINTS, len(low)))

    def _inputs(self) -> Affine:
        """Return the map from the inputs of this problem's network to those of the parent's."""
        ours, theirs = (
            np.stack([one.lengths, np.mean(one.bounds, axis=1)])
            for one in (self.whole.readout, self.readout)
        )
        return _then(ours, _inverse(theirs))

    def _outputs(self) -> Affine:
        """Return the map from the parent's outputs to those that give this problem its fields.

        It is fitted to the two readouts, since the parent's problem file may have changed.
        """
        model, x, pairs = self.whole.model, self._points(), []
        tails = self.stored.state["unknowns"].astype(float), self.unknowns()
        for field in model.network_fields:
            if field in model.linked:
                pairs += [(1.0, 0.0)] * len(model.linked[field].likelihood.outputs())
            elif field in model.auxiliary:
                pairs.append((1.0, 0.0))
            else:
                readouts = zip((self.readout, self.whole.readout), tails, strict=True)
                theirs, ours = (_response(*one, x, field, len(pairs)) for one in readouts)
                finite = np.isfinite(theirs + ours).all(axis=0)
                (slope, rest), (own_slope, own_rest) = theirs[:, finite], ours[:, finite]
                norm = own_slope @ own_slope
                fit = own_slope @ slope, own_slope @ (rest - own_rest)
                pairs.append((fit[0] / norm, fit[1] / norm) if norm else (1.0, 0.0))
        return np.array(pairs).T.copy()


def as_part(module: nn.Module, ports: Ports) -> Rescaled:
    """Return the module as a `Rescaled`, with identity maps if it has none."""
    if isinstance(module, Rescaled):
        return module
    maps = (
        torch.eye(2, 1, dtype=torch.float64).repeat(1, n) for n in (ports.inputs, ports.outputs)
    )
    return Rescaled(module, *maps)


def _response(readout: Readout, tail: object, x: np.ndarray, field: str, output: int) -> Affine:
    """Return the field's change as the output goes from 0 to 1, and its value at 0."""

    def at(value: float) -> np.ndarray:
        chosen = (d.output == output and not any(d.orders) for d in readout.derivatives)
        with np.errstate(all="ignore"):
            return readout.quantities(x, [np.full(len(x), value * c) for c in chosen], tail)[field]

    return np.stack([at(1.0) - at(0.0), at(0.0)])


def _then(first: Affine, second: Affine) -> Affine:
    return np.stack([first[0] * second[0], first[1] * second[0] + second[1]])


def _inverse(affine: Affine) -> Affine:
    return np.stack([1 / affine[0], -affine[1] / affine[0]])


def _signature(readout: Readout) -> str:
    return f"({', '.join(readout.coordinates)}) to ({', '.join(readout.names)})"
