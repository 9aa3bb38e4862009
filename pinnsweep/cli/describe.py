"""`pinnsweep describe`: what a command would train."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tabulate import tabulate

from pinnsweep.cli.arguments import Parser
from pinnsweep.report.figures.choice import FILE_TYPES
from pinnsweep.report.formats import printable
from pinnsweep.report.labels import written
from pinnsweep.report.runs import shape
from pinnsweep.report.wording import counted
from pinnsweep.runner.calls import Call
from pinnsweep.runner.command import Command
from pinnsweep.runner.plan import Planner
from pinnsweep.runner.pool import Pool
from pinnsweep.runner.progress import say
from pinnsweep.runner.references import References
from pinnsweep.runner.request import Request, labels
from pinnsweep.settings.schema import Resolution, Settings
from pinnsweep.store.records import Store
from pinnsweep.support.errors import InputError
from pinnsweep.trained.writers import check_target, save

_SHOWN_ANYWAY = ("net", "shape", "width", "depth", "optimizer", "steps", "engine", "device", "seed")


def run(words: list[str], pool: Pool) -> int:
    parser = Parser("describe", "", reads_store=False)
    parser.add_argument("--figure", type=Path)
    flags, words = parser.parse_known_args(words)
    if figure := flags.figure:
        check_target(figure, [f".{end}" for end in FILE_TYPES], "--figure")
    command = Command(words)
    if command.is_search:
        raise InputError(
            "A search chooses its runs as it goes, so there is nothing to describe yet. "
            "Describe one trial's settings, without the experiment."
        )
    planner = Planner(Store(command.options.outputs), pool, command.options, bool(command.via))
    wanted = References(planner, pool, command.options).provide(command.grid())
    resolved = planner.resolve(list(dict.fromkeys(request for request, _ in wanted)))
    texts = pool.map([Call("describe", found.settings) for found in resolved.values()], 1)
    problems: dict[str, list[tuple[Request, Resolution]]] = {}
    for (request, found), text in zip(resolved.items(), texts, strict=True):
        heading = f"pde={found.settings.pde} ({found.settings.problem_file})"
        problems.setdefault(f"{heading}\n\n{text.rstrip()}", []).append((request, found))

    swept = [key for key in command.swept if key not in (*_SHOWN_ANYWAY, "pde")]
    seeds, configurations = len({seed for _, seed in wanted}), 0
    for text, members in problems.items():
        rows = dict.fromkeys(_row(request, found, swept) for request, found in members)
        configurations += len(rows)
        headers = ("net", "shape", "weights", *swept, "optimizer", "dtype", "engine", "device")
        print(f"{text}\n\n{tabulate(list(rows), headers, disable_numparse=True)}\n")
    print(f"{counted(configurations * seeds, 'run')}: ", end="")
    print(f"{counted(configurations, 'configuration')}, {counted(seeds, 'seed')}.", flush=True)
    for notice in dict.fromkeys(notice for one in resolved.values() for notice in one.notices):
        say(notice)
    if figure:
        (_, first), *_ = next(iter(problems.values()))
        _draw(pool.map([Call("sketch", first.settings)], 1)[0], figure)
        say(f"Wrote {figure}{', which shows the first problem' * (len(problems) > 1)}.")
    return 0


def _draw(sketch: dict[str, np.ndarray], file: Path) -> None:
    from pinnsweep.report.figures import places, style  # imports Matplotlib

    with style.styled():
        save(file, style.saved(places.draw(sketch), file.suffix[1:].lower()))


def _row(request: Request, found: Resolution, swept: Sequence[str]) -> tuple[str, ...]:
    settings, keys = found.settings, labels(request, found)
    network = (
        settings.net.name,
        shape(keys) or None,
        found.weights or "as refined",
        *(keys.get(key) for key in swept),
    )
    rest = (_stages(settings), settings.dtype, settings.engine, settings.device)
    rest = ("its own", settings.dtype, "local", "cpu") if settings.net.is_local else rest
    return tuple(printable(written(cell)) for cell in (*network, *rest))


def _stages(settings: Settings) -> str:
    return ", then ".join(f"{stage.optimizer} for {stage.steps} steps" for stage in settings.stages)
