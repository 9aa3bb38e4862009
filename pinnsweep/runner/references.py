"""`reference=auto`: computes a `reference` for each problem that has nothing to score against.

A classical solver is used if one applies. Otherwise networks are trained like any other runs, and
one that `solve` would vouch for is written as a table. The store keeps each outcome under
`references/`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinnsweep.problem.outline import exact_fields, names, section, unscored
from pinnsweep.runner.calls import Call, Examination, FoundReference, Survey, Tabulation
from pinnsweep.runner.hashing import Hasher
from pinnsweep.runner.plan import Plan, Planner
from pinnsweep.runner.pool import Pool
from pinnsweep.runner.progress import say
from pinnsweep.runner.request import Request, build_request
from pinnsweep.settings import sources
from pinnsweep.settings.compose import JobConfig
from pinnsweep.settings.schema import DEFAULTS, SAMPLING_KEYS, Options, Settings
from pinnsweep.store.files import Damaged, encode, read_json, writing
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import Answer, best_of
from pinnsweep.support import machine, npz
from pinnsweep.support.digest import code_digest, digest
from pinnsweep.support.errors import InputError, about
from pinnsweep.support.files import replace_file

Jobs = list[tuple[Request, int]]

# Each network with its keys, and a seed that no sweep is likely to share with it.
NETWORKS: dict[str, dict[str, Any]] = {
    "local": {"tolerance": 1e-8, "seed": 1_000_000},
    "mlp": {"depth": 4, "width": 20, "seed": 1_000_001},
    "modified": {"depth": 3, "budget": 1300, "seed": 1_000_002},
}
ENOUGH = 1e-4  # if local networks reach this error, the other networks are not trained


def candidates(settings: Settings) -> Jobs:
    """Return the runs that may become this problem's reference. They inherit no other setting."""
    problem = {k: v for k, v in unscored(settings.problem).items() if k not in SAMPLING_KEYS}
    jobs = []
    for net, keys in NETWORKS.items():
        chosen = {"net": net, "optimizer": "auto"}
        groups = {group: dict(sources.shipped(f"{group}/{name}")) for group, name in chosen.items()}
        own = {key: groups["net"].pop(key) for key in DEFAULTS.keys() & groups["net"].keys()}
        tree = DEFAULTS | own | groups | keys | {"pde": problem, "init": "glorot"}
        files = dict.fromkeys(chosen, Path()) | {"pde": Path(settings.problem_file)}
        config = JobConfig(tree, chosen | {"pde": settings.pde}, files, {}, reads_seed=False)
        jobs.append((build_request(config), keys["seed"]))
    return jobs


class References:
    """Finds each problem's reference once. Without `train`, it only says what it would train."""

    def __init__(
        self,
        planner: Planner,
        pool: Pool,
        options: Options,
        train: Callable[[Plan], None] | None = None,
    ) -> None:
        self.by_default = False  # set it to act as `reference=auto` does, unless that is `off`
        self._planner, self._pool, self._options, self._train = planner, pool, options, train
        self._store, self._hasher = Store(options.outputs), Hasher()
        self._found: dict[str, FoundReference] = {}  # by the digest of the problem
        self._provided: dict[Request, Request] = {}
        self._own: set[str] = set()

    def provide(self, wanted: Sequence[tuple[Request, int]]) -> Jobs:
        """Return the jobs, with a `reference` in each problem that asks for one and can have it."""
        lacking: dict[str, list[Request]] = {}
        for request in dict.fromkeys(one for one, _ in wanted if one not in self._provided):
            self._provided[request] = self._without_auto(request)
            if self._needs_one(request.settings):
                problem = self._hasher.problem(self._provided[request].settings)
                lacking.setdefault(problem, []).append(request)
        self._find({key: group for key, group in lacking.items() if key not in self._found})
        for problem, requests in lacking.items():
            for request in requests:
                self._provided[request] = _with(request, self._found[problem].reference)
        return [(self._provided[request], seed) for request, seed in wanted]

    def _without_auto(self, request: Request) -> Request:
        problem = request.settings.problem
        if problem.get("reference") != "auto":
            return request
        rest = {key: value for key, value in problem.items() if key != "reference"}
        return replace(request, settings=replace(request.settings, problem=rest))

    def _needs_one(self, settings: Settings) -> bool:
        typed = self._options.reference
        asked = typed == "auto" or settings.problem.get("reference") == "auto"
        if typed == "off" or not (asked or self.by_default):
            return False
        if (own := _own_truth(settings.problem)) and asked and settings.pde not in self._own:
            self._own.add(settings.pde)
            say(
                f"pde={settings.pde} has its own `{own}`, which is used in place of reference=auto."
            )
        return not own

    def _find(self, lacking: dict[str, list[Request]]) -> None:
        """Fill in these references: from the store, from a solver, or from networks."""
        firsts = {problem: requests[0] for problem, requests in lacking.items()}
        jobs = {problem: candidates(one.settings) for problem, one in firsts.items()}
        files = {key: self._file(jobs[key], one.settings) for key, one in firsts.items()}
        stored = {key: found for key, file in files.items() if (found := self._recall(file))}
        new = [problem for problem in lacking if problem not in stored]
        # Bad input is refused before any time is spent on a reference.
        self._planner.resolve([_with(one, None) for problem in new for one in lacking[problem]])
        solved = self._map({key: Call("find_reference", jobs[key][0][0].settings) for key in new})
        fresh = {key: found for key, found in solved.items() if isinstance(found, FoundReference)}
        surveys = {key: found for key, found in solved.items() if isinstance(found, Survey)}
        if surveys and self._train:
            answers = self._best(surveys, jobs, {k: _scored(firsts[k].settings) for k in surveys})
            fresh |= {key: FoundReference.none(a.cause) for key, a in answers.items() if a.cause}
            tables = {
                key: Tabulation(answer, self._options.outputs, files[key].with_suffix(".npz"))
                for key, answer in answers.items()
                if not answer.cause
            }
            fresh |= self._map({key: Call("tabulate", work) for key, work in tables.items()})
        for problem, found in fresh.items():
            with writing(self._store.root):
                replace_file(files[problem], encode(found._asdict()))
        later = "will come from a network, trained first, if it can be vouched for"
        unfinished = FoundReference(
            None, "is missing: its runs did not finish" if self._train else later
        )
        for problem, request in firsts.items():
            found = self._found[problem] = (stored | fresh).get(problem, unfinished)
            ending = " Runs are ranked by residual." * (not found.reference and found.text != later)
            say(f"The reference for {_title(request)} {found.text}.{ending}")

    def _best(
        self, surveys: dict[str, Survey], jobs: dict[str, Jobs], scored: dict[str, list[str]]
    ) -> dict[str, Answer]:
        """Return each problem's best run. Local networks come first, and are usually enough.

        A problem is left out if the time ran out before any run could be vouched for.
        """
        best: dict[str, Answer] = {}
        for is_local in (True, False):
            wanted = [
                (key, job)
                for key, survey in surveys.items()
                for job in jobs[key]
                if job[0].settings.net.is_local == is_local and (survey.suits_local or not is_local)
                if not (key in best and (best[key].error <= ENOUGH or not best[key].is_posed))
            ]
            runs = self._trained([job for _, job in wanted])
            calls = {
                (key, run): Call(
                    "judge", Examination(run, self._options.outputs, surveys[key], scored[key])
                )
                for (key, _), run in zip(wanted, runs, strict=True)
                if self._store.ended(run)
            }
            for (key, _), answer in self._map(calls).items():
                best[key] = best_of([answer, best.get(key, answer)])
        late = {
            key for (key, _), run in zip(wanted, runs, strict=True) if not self._store.ended(run)
        }
        return {key: answer for key, answer in best.items() if not (answer.cause and key in late)}

    def _trained(self, jobs: Jobs) -> list[str]:
        """Train the jobs side by side, as far as the time allows, and return their runs."""
        with about("reference=auto"):
            plan = self._planner.plan(jobs)
        if plan.pending and self._train:
            say("No solver applies, so networks will solve for a reference, once.")
            self._train(plan)
        return [str(job.run) for job in plan.jobs]

    def _map(self, calls: dict[Any, Call]) -> dict[Any, Any]:
        found = self._pool.map(list(calls.values()), self._options.workers or machine.workers())
        return dict(zip(calls, found, strict=True))

    def _file(self, jobs: Jobs, settings: Settings) -> Path:
        requests = [self._hasher.request(request.settings) for request, _ in jobs]
        key = digest([requests, _scored(settings), code_digest("trained")])
        return self._store.root.absolute() / "references" / f"{key}.json"

    def _recall(self, file: Path) -> FoundReference | None:
        with suppress(Damaged, LookupError, TypeError):
            content = read_json(file)
            reference, table = content["reference"], file.with_suffix(".npz")
            has_table = "file" in (reference or {})
            if self._options.cache and (not has_table or npz.load(table)):
                moved = reference | {"file": str(table)} if has_table else reference
                return FoundReference(moved, content["text"], content["runs"])
        return None


def _own_truth(problem: dict[str, Any]) -> str | None:
    """Return the key that gives the problem's solution, if any. True constants do not count."""
    if problem.get("reference") not in (None, "auto"):
        return "reference"
    return "exact" if exact_fields(problem).keys() - section(problem, "unknowns").keys() else None


def _with(request: Request, reference: dict[str, Any] | None) -> Request:
    """Return the request with this reference. If there is none, `score` is dropped too."""
    dropped = ("reference",) if reference else ("reference", "score")
    problem = {k: v for k, v in request.settings.problem.items() if k not in dropped}
    problem |= {"reference": reference} if reference else {}
    return replace(request, settings=replace(request.settings, problem=problem))


def _scored(settings: Settings) -> list[str]:
    with suppress(InputError):  # loading the problem refuses it, in its own words
        return list(map(str, names(settings.problem.get("score"))))
    return []


def _title(request: Request) -> str:
    edits = (key for key in request.typed if key.startswith("pde.constants."))
    return " ".join([f"pde={request.settings.pde}", *(f"{k}={request.typed[k]}" for k in edits)])
