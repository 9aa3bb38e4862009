"""Save the weights and points that pinnsweep starts seed 0 from, for the rivals to start from too.

It takes a folder and the names of cases, and prints the core's multiply-add peak as JSON.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from omegaconf import OmegaConf

from benchmarks.cases import CASES, LM_CASES, Case, Start
from benchmarks.loops.plain_loop import Network
from benchmarks.measure import ROOT
from benchmarks.peak import peak_flops
from pinnsweep.problem import load_problem
from pinnsweep.scoring import truth_of


def start_of(case: Case) -> Start:
    file = ROOT / "conf" / "pde" / f"{case.pde}.yaml"
    problem = load_problem(OmegaConf.to_container(OmegaConf.load(file)), str(file))
    torch.manual_seed(0)
    parameters = torch.nn.utils.parameters_to_vector(Network(case).parameters()).detach().numpy()
    samples = problem.draw(problem.sampling(case.points, case.boundary_points), seed=0)
    inside, *edges = (s.inputs / case.equation.stretch + case.equation.middle for s in samples)
    condition = np.repeat(range(len(edges)), [len(points) for points in edges])
    test = np.column_stack([truth_of(problem).points[name] for name in problem.coordinates])
    reference = truth_of(problem).values["u"]
    return Start(parameters, inside, np.concatenate(edges), condition, test, reference)


if __name__ == "__main__":
    folder, *names = sys.argv[1:]
    cases = CASES | LM_CASES
    for name in names:
        np.savez(Path(folder, f"{name}.npz"), **start_of(cases[name])._asdict())
    dtypes = sorted({cases[name].dtype for name in names})
    print(json.dumps({dtype: peak_flops(dtype) for dtype in dtypes}))
