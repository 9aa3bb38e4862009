"""Local networks against NGSolve's hp elements: the processor time to one error, on one core.

Both start from the shape, so NGSolve's time includes its mesh. It gets the lowest order that
reaches the error. The truth is NGSolve at a high order. Local networks get their usual settings.
"""

import argparse
import gc
import time
from collections.abc import Sequence
from statistics import geometric_mean

import numpy as np

from benchmarks.loops import ngsolve_parts
from benchmarks.measure import ROOT, heading, table, verdict
from pinnsweep.local.settings import solver_of
from pinnsweep.local.solver import Limits
from pinnsweep.problem import load_problem
from pinnsweep.settings.schema import LOCAL, NetSettings, Settings
from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.support.machine import keeping_memory
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import one_thread

RACED = ("cantilever", "perforated", "heat_sink", "echo", "cylinder", "girder")
OTHERS, WARM_UP = ("hanger", "step", "notch"), "notch"
LONGEST = 60  # seconds


def centered(found: Sequence[np.ndarray], true: Sequence[np.ndarray]) -> float:
    pairs = zip(found, true, strict=True)
    return max(float(np.sqrt(np.mean((a - b) ** 2)) / b.std()) for a, b in pairs)


def elements(name: str, order: int, x: np.ndarray) -> tuple[float, list[np.ndarray]]:
    began = time.process_time()
    mesh, fields = getattr(ngsolve_parts, name)(order)
    seconds, points = time.process_time() - began, mesh(*x.T)
    found = points["nr"] >= 0  # a curved mesh of low order misses a few
    return seconds, [
        np.where(found, f(np.where(found, points, points[found][0])).ravel(), np.nan)
        for f in fields
    ]


def race(name: str) -> dict[str, float]:
    files = (ROOT / folder / f"{name}.yaml" for folder in ("conf/pde", "benchmarks/parts"))
    file = next(file for file in files if file.exists())
    content = read_yaml(file)[1]
    net = NetSettings("local", LOCAL, width=0, activation="sin")
    settings = resolve(Settings(name, content, str(file), net, max_seconds=LONGEST)).settings
    problem = load_problem(content, str(file))
    x, is_solid = problem.model.domain.array(problem.model.interior.survey), name == "girder"
    target, highest = (1e-2, 7) if is_solid else (1e-4, 9)
    true = elements(name, highest, x)[1]
    for order in range(2, highest):
        rival, found = elements(name, order, x)
        if (
            centered([np.where(np.isnan(a), b, a) for a, b in zip(found, true, strict=True)], true)
            <= target
        ):
            break
    began, error = time.process_time(), np.inf
    solver = solver_of(settings, problem, Limits())
    seconds = time.process_time() - began
    while error > target and not solver.end and seconds < LONGEST:
        began = time.process_time()
        solver.advance()
        seconds += time.process_time() - began
        if solver.best:
            values = solver.best.expansion.quantities(x)
            error = centered([values[field] for field in problem.model.own_fields], true)
    estimate = solver.best.estimate if solver.best else np.inf
    ours = {"local, s": seconds, "its error": error, "its estimate": estimate}
    return {"error": target, "NGSolve, s": rival, "order": order, **ours, "ratio": seconds / rival}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=[*RACED, *OTHERS])
    heading("Local networks against finite elements", "ngsolve")
    with one_thread(), keeping_memory():
        race(WARM_UP)  # loads the libraries of both
        gc.freeze()  # as a sweep's workers do
        rows = {name: race(name) for name in parser.parse_args(arguments).problems}
    table([{"problem": k} | {c: f"{v:.2g}" for c, v in row.items()} for k, row in rows.items()])
    if set(RACED) <= rows.keys():
        ratio = geometric_mean(rows[name]["ratio"] for name in RACED)
        verdict("Times NGSolve's time, as a geometric mean of the first six", ratio, at_most=5)


if __name__ == "__main__":
    main()
