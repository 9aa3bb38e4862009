"""Burgers by the recipe in DeepXDE's documentation, in float64. Prints its timing as JSON.

The recipe: 3x20 tanh with Glorot weights; 2,540 points inside, 80 on the ends and 160 at the
start; 15,000 steps of Adam, then L-BFGS with its defaults. It is scored on our own reference.
"""

import json
import os
import sys
import time

import numpy as np
from omegaconf import OmegaConf
from torch import Tensor

from benchmarks.cases import EQUATIONS, Timing
from benchmarks.measure import ROOT
from pinnsweep.problem import load_problem
from pinnsweep.scoring import truth_of

STEPS = 15_000  # of each optimiser


def train(seed: int, steps: int) -> Timing:
    os.environ["DDE_BACKEND"] = "pytorch"  # it is read on import
    import deepxde as dde

    dde.config.set_default_float("float64")
    dde.config.set_random_seed(seed)
    dde.optimizers.set_LBFGS_options(maxiter=steps)
    burgers = EQUATIONS["burgers"]

    def residual(x: Tensor, u: Tensor) -> Tensor:
        slopes = [dde.grad.jacobian(u, x, j=axis) for axis in (0, 1)]
        return burgers.operator(u, slopes, dde.grad.hessian(u, x, i=0, j=0))

    space, times = burgers.bounds
    box = dde.geometry.GeometryXTime(dde.geometry.Interval(*space), dde.geometry.TimeDomain(*times))
    conditions = [
        dde.icbc.DirichletBC(box, lambda x: 0, lambda x, there: there),
        dde.icbc.IC(box, lambda x: -np.sin(np.pi * x[:, :1]), lambda x, there: there),
    ]
    data = dde.data.TimePDE(box, residual, conditions, 2540, num_boundary=80, num_initial=160)
    model = dde.Model(data, dde.nn.FNN([2, 20, 20, 20, 1], "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-3, verbose=0)
    began = time.perf_counter()
    model.train(iterations=steps, verbose=0)
    model.compile("L-BFGS", verbose=0)
    model.train(verbose=0)
    seconds = time.perf_counter() - began

    file = ROOT / "conf/pde/burgers.yaml"
    truth = truth_of(load_problem(OmegaConf.to_container(OmegaConf.load(file)), str(file)))
    u = model.predict(np.column_stack([truth.points["x"], truth.points["t"]]))[:, 0]
    error = np.linalg.norm(u - truth.values["u"]) / np.linalg.norm(truth.values["u"])
    return Timing(seconds, float(error))


if __name__ == "__main__":
    print(json.dumps(train(0, int(sys.argv[1]) if sys.argv[1:] else STEPS)))
