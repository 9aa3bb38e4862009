"""`pinnsweep show RUN`: one run's settings, figures and sweeps."""

from collections.abc import Iterator

from pinnsweep.cli.arguments import Parser
from pinnsweep.report.formats import printable
from pinnsweep.report.labels import written
from pinnsweep.report.runs import Run
from pinnsweep.settings.declare import declared
from pinnsweep.store.records import Record
from pinnsweep.store.sweeps import Job, all_sweeps
from pinnsweep.trained.find import BEST, RUN_HELP, find_record


def run(words: list[str]) -> int:
    parser = Parser("show", "Show a stored run's settings, figures and sweeps.")
    parser.add_argument("run", nargs="?", default=BEST, metavar="RUN", help=RUN_HELP)
    lines = dict(_lines(find_record(**vars(parser.parse(words)))))
    width = 2 + max(map(len, lines))
    for name, text in lines.items():
        print(f"{printable(name):{width}}{printable(text)}")
    return 0


def _lines(record: Record) -> Iterator[tuple[str, str]]:
    settings, store = record.settings, record.store
    jobs = {s.name: job for s in all_sweeps(store) for job in s.jobs if job.run == record.run}
    answers = (j.answer for j in jobs.values() if j.answer and not j.answer.cause)
    job = Job({}, record.problem, answer=next(answers, None))
    is_fit = not settings.problem.get("equations")
    yield "run", record.run
    yield "pde", f"{settings.pde} ({settings.problem_file})"
    if constants := settings.problem.get("constants"):
        yield "constants", " ".join(f"{key}={written(value)}" for key, value in constants.items())
    net = settings.net
    shape = "-".join(map(str, net.widths)) if net.widths else f"{net.depth}x{net.width}"
    options = [f"net.{key}={written(value)}" for key, value in net.options.items()]
    yield "net", " ".join([net.name, shape, *_unusual(net, "depth", "width"), *options])
    stages = (
        " ".join([s.optimizer, f"steps={s.steps}", *_unusual(s, "steps")]) for s in settings.stages
    )
    if not net.is_local:
        yield "optimizer", f"{settings.optimizer}: {', then '.join(stages)}"
    yield (
        "settings",
        " ".join([f"seed={settings.seed}", *_unusual(settings, "seed", "engine", "device")]),
    )
    for name, value in Run(job, store, record.result, is_fit=is_fit).figures().items():
        if value not in (None, "") and name != "cached":
            yield name, f"{value:.4g}" if isinstance(value, float) else written(value)
    yield "sweeps", ", ".join(jobs) or "none"
    yield "folder", str(record.folder)


def _unusual(holder: object, *skipped: str) -> list[str]:
    """Return the settings that are not at their defaults, as users type them."""
    owner: type = type(holder)
    values = {key: getattr(holder, key) for key in declared(owner) if key not in skipped}
    usual = {key: (None, declared(owner)[key].default) for key in values}
    return [f"{key}={written(value)}" for key, value in values.items() if value not in usual[key]]
