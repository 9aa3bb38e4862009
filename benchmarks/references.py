"""Holds `reference=auto` to its stated accuracy, on problems whose solution is known.

    python -m benchmarks.references [FOLDER] [--only NAME] [--file-accuracy NAME=1e-5]

Each built-in problem, and each in FOLDER, loses its `exact` and `reference`. These then measure the
automatic reference. It exits 1 if an error is over 10 times the stated accuracy.
"""

import argparse
import json
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree

import pinnsweep
from pinnsweep.formulas.tape import Points, evaluate, select
from pinnsweep.problem import load_problem
from pinnsweep.problem.outline import unscored
from pinnsweep.problem.problem import Problem
from pinnsweep.runner.command import Command
from pinnsweep.runner.pool import Pool
from pinnsweep.runner.request import Request
from pinnsweep.runner.session import Session
from pinnsweep.scoring import truth_of
from pinnsweep.settings import sources
from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.support.errors import InputError

ALLOWED = 10  # times the stated accuracy


def request_for(name: str, folder: Path | None) -> Request:
    if not folder or not (file := folder / f"{name}.yaml").is_file():
        return Command([f"pde={name}"]).grid()[0][0]
    ((request, _),) = Command([]).grid()
    problem = {"pde": name, "problem": read_yaml(file)[1], "problem_file": str(file)}
    return replace(request, settings=replace(request.settings, **problem))


def compared(own: Problem, found: Problem, run: str, outputs: str) -> tuple[Points, Points]:
    """Return the true values and the automatic reference's, at the same points."""
    domain, truth, automatic = own.model.domain, truth_of(own), truth_of(found)
    if run:
        solution = pinnsweep.load(run, outputs)
        columns = solution(torch.from_numpy(domain.array(truth.points))).detach().numpy().T
        return truth.values, dict(zip(solution.fields, columns, strict=True))
    if not truth.table:
        exact = {name: evaluate(truth.formulas[name], automatic.points) for name in truth.values}
        return exact, automatic.values
    gaps, rows = KDTree(domain.array(automatic.points)).query(domain.array(truth.points))
    shared = gaps < 1e-12 * domain.half.min()
    return select(truth.values, shared), select(automatic.values, rows[shared])


def measure(request: Request, session: Session, outputs: str) -> tuple[str, float, float]:
    """Return where the reference comes from, its stated accuracy and its true error."""
    settings, file = request.settings, request.settings.problem_file
    own = load_problem(settings.problem, file)
    bare = replace(request, settings=replace(settings, problem=unscored(settings.problem)))
    ((provided, _),) = session.references.provide([(bare, 0)])
    if not (entry := provided.settings.problem.get("reference")):
        return "none", np.nan, np.nan
    found, run = load_problem(provided.settings.problem, file), ""
    source, stated = entry.get("solver", "a network"), truth_of(found).accuracy or np.nan
    if "file" in entry:
        run = json.loads(Path(entry["file"]).with_suffix(".json").read_bytes())["runs"][0]
    if not truth_of(own).values or entry == settings.problem.get("reference"):
        return source, stated, np.nan  # there is nothing independent to measure it by
    true, values = compared(own, found, run, outputs)
    squares = (np.nanmean((values[k] - v) ** 2) / np.nanmean(v**2) for k, v in true.items())
    return source, stated, float(np.sqrt(max(squares)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path, help="a folder of further problems")
    parser.add_argument("--only", action="append", metavar="NAME", help="just this problem")
    parser.add_argument(
        "--file-accuracy",
        action="append",
        default=[],
        metavar="NAME=ERROR",
        help="the error of this problem's own table, below which it can show nothing",
    )
    parser.add_argument("--outputs", default="outputs", help="the store that keeps the runs")
    options = parser.parse_args()
    floors = {k: float(v) for k, _, v in (one.partition("=") for one in options.file_accuracy)}
    further = sorted(file.stem for file in options.folder.glob("*.yaml")) if options.folder else []
    missed = 0
    print(f"{'problem':18}{'reference':14}{'stated':>9}{'true':>9}")
    with closing(Pool()) as pool:
        session = Session(Command(["reference=auto", f"outputs={options.outputs}"]), pool)
        for name in options.only or [*sources.choices("pde"), *further]:
            try:
                request = request_for(name, options.folder)
                source, stated, error = measure(request, session, options.outputs)
            except InputError as refusal:
                print(f"{name:18}refused: {refusal}", flush=True)
                continue
            is_over = error > ALLOWED * max(stated, floors.get(name, 0))
            missed += is_over
            figures = f"{stated:9.0e}{error:9.0e}".replace("nan", "  -")
            print(f"{name:18}{source:14}{figures}{'  too confident' * is_over}", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
