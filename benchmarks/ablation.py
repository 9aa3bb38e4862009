"""What `solve` loses without each rule of `optimizer=auto`.

Each problem is solved once. Where local networks win, no rule can cost anything. Elsewhere the
winner is trained again for the same processor time, with each rule switched off in turn. Its error
then competes with that of the local networks, as it does in `solve`.

With `--alone`, the MLP that the manual recommends takes the winner's place, and has no rival.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from math import inf
from pathlib import Path
from pkgutil import resolve_name
from time import process_time
from typing import Any
from unittest.mock import patch

from benchmarks.auto import NETWORK
from benchmarks.measure import heading, table
from benchmarks.solve import link_problems, problem_names, solved
from pinnsweep.runner.command import Command
from pinnsweep.settings.schema import Settings
from pinnsweep.store.records import Store
from pinnsweep.store.result import Result
from pinnsweep.store.sweeps import open_sweep
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import train

STEERING, STOPPING = "pinnsweep.training.steering", "pinnsweep.training.stopping"
# For each rule, the name of a function or a constant, and what takes its place.
RULES: dict[str, tuple[str, Any]] = {
    "rescaling restarts": (f"{STEERING}.rescaling.Rescaling.act", lambda *_: None),
    "coarse scales": (f"{STEERING}.driver._coarse_extents", lambda _: {}),
    "equilibration": ("pinnsweep.problem.restatement.equilibrated", lambda model: model),
    "condition weights": ("pinnsweep.problem.restatement.condition_factors", lambda _: {}),
    "time windows": (f"{STEERING}.controllers.Controller.reject", lambda *_: False),
    "window deadlines": (f"{STOPPING}.Deadline.act", lambda *_: None),
    "noise floor": (f"{STEERING}.noise.NoiseFloor.act", lambda *_: None),
    "penalty continuation": ("pinnsweep.training.trainer.Trainer._may_continue", lambda *_: False),
    "growth of points": ("pinnsweep.training.resampling.OVERFIT", inf),
}


@contextmanager
def idle_rules() -> Iterator[set[str]]:
    """Yield the rules that have changed nothing so far, which need not be switched off."""
    idle = {name for name, (_, neutral) in RULES.items() if callable(neutral)}

    def watched(name: str, real: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **keys: Any) -> Any:
            was_idle = name in idle
            idle.discard(name)  # a hook acts by raising
            found = real(*args, **keys)
            if was_idle and _is_same(found, RULES[name][1](*args, **keys)):
                idle.add(name)
            return found

        return call

    with ExitStack() as stack:
        for name in idle:
            target = RULES[name][0]
            stack.enter_context(patch(target, watched(name, resolve_name(target))))
        yield idle


def _is_same(found: Any, neutral: Any) -> bool:
    if isinstance(found, dict):  # factors of 1 change nothing
        return all(value == 1 for value in found.values())
    return bool(getattr(found, "rules", found) == getattr(neutral, "rules", neutral))


def error_of(result: Result) -> float:
    """Return the true error of the fields and the unknowns, or else the residual."""
    known = [result.centered_l2, *result.unknown_errors.values()]
    return max((error for error in known if error is not None), default=result.residual or inf)


def costs(settings: Settings, of_local: float, rules: list[str]) -> dict[str, float]:
    """Return the factor by which the loss of each rule that acts raises the least error."""

    def error() -> float:
        return min(error_of(train(settings, clock=process_time)[0]), of_local)

    with idle_rules() as idle:
        usual = error()
    found = {}
    for name in (name for name in rules if name not in idle):
        with patch(*RULES[name]):
            found[name] = error() / usual
    return found


def alone(name: str, work: Path, rules: list[str]) -> dict[str, float]:
    with chdir(work):
        ((request, _),) = Command([f"pde={name}", *NETWORK, "max_seconds=60"]).grid()
        return costs(resolve(request.settings).settings, inf, rules)


def ablate(outputs: Path, rules: list[str]) -> dict[str, float]:
    """Return the costs for the one solve in a store, unless local networks won or nothing did."""
    store, sweep = Store(outputs), open_sweep(None, outputs)
    records = {job.run: record for job in sweep.jobs if (record := store.get(str(job.run)))}
    (answer,) = sweep.answers
    if answer.cause or records[answer.run].settings.net.is_local:
        return {}
    local = [error_of(r.result) for r in records.values() if r.settings.net.is_local]
    return costs(records[answer.run].settings, min(local, default=inf), rules)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="folders of further problem files")
    parser.add_argument("--problem", action="append", help="only this one; may be repeated")
    parser.add_argument("--rule", action="append", choices=RULES, help="likewise")
    parser.add_argument("--alone", action="store_true", help="train one MLP, in place of solve")
    options = parser.parse_args(arguments)
    heading("The error without a rule, over the error with it")
    rules, found = options.rule or list(RULES), {}
    for name in options.problem or problem_names(options.folders):
        with tempfile.TemporaryDirectory() as work:
            link_problems(options.folders, Path(work))
            if options.alone:
                found[name] = alone(name, Path(work), rules)
            elif solved(name, Path(work)).returncode == 0:
                found[name] = ablate(Path(work, "outputs"), rules)
    rows = []
    for rule in rules:
        acts = {name: each[rule] for name, each in found.items() if rule in each}
        worst = max(acts, key=acts.__getitem__, default="")
        cost = f"{acts.get(worst, 1):.2g}"
        rows.append({"rule": rule, "tried on": str(len(acts)), "worst cost": cost, "on": worst})
    table(rows)


if __name__ == "__main__":
    main()
