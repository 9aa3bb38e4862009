"""Which pictures a report holds. Large sweeps get details of their best and worst rows only."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from pinnsweep.report.comparison import Comparison, Row
from pinnsweep.report.contents import Report
from pinnsweep.report.figures import (
    convergence,
    curves,
    diagram,
    fit,
    overview,
    quantities,
    solution,
    style,
    surface,
    vectors,
)
from pinnsweep.report.figures.choice import Choice
from pinnsweep.report.figures.details import peak, peak_names, subdomains
from pinnsweep.report.quantities import Study
from pinnsweep.store.records import Record
from pinnsweep.store.result import Artifacts, Result

MOST_PROBLEMS = 12
MOST_DETAILS = 16  # rows with curves and solutions, over all problems
MOST_DIAGRAMS = 48
MOST_SEEDS = 20  # in one picture of curves or solutions


@dataclass
class Picture:
    name: str
    caption: str
    draw: Callable[[], Figure | None]  # None where the sweep has nothing of the kind
    subject: str = ""  # tells several of one name apart


@dataclass
class Detail:
    rank: int
    row: Row
    record: Record  # of the median seed, which the pictures show
    pictures: list[Picture]


def overviews(comparison: Comparison) -> list[Picture]:
    noun = comparison.measure.noun
    kinds = {
        "seeds": (f"Every seed's {noun}, by configuration.", overview.seeds),
        "costs": (f"The median {noun} against weights and against seconds.", overview.costs),
        "convergence": (
            "Training by step and by time: the median of the seeds, and their middle half shaded.",
            convergence.draw,
        ),
        "heat-map": (f"The median {noun} by width and depth.", overview.heat_map),
    }
    pictures = [Picture(name, text, partial(f, comparison)) for name, (text, f) in kinds.items()]
    return pictures if comparison.best.ended else []


def of_study(study: Study) -> Picture:
    caption = "Each quantity against the swept constant. Bars are estimated errors."
    return Picture("quantities", caption, partial(quantities.draw, study))


def details(comparison: Comparison, problems: int) -> Iterator[Detail]:
    """Yield the pictures of single rows, on a page that is shared by `problems` problems.

    The best and the worst rows get all pictures. Others get only a diagram, if their network is
    new.
    """
    rows, problems = [row for row in comparison.rows if row.ended], min(problems, MOST_PROBLEMS)
    quota = max(2, MOST_DETAILS // problems)
    worst = max(1, quota // 4)
    networks: set[tuple] = set()
    for index, row in enumerate(rows):
        in_full = index < quota - worst or index >= len(rows) - worst
        network = (row.weights, *(row.keys.get(key) for key in ("net", "depth", "activation")))
        if not in_full and (network in networks or len(networks) >= MOST_DIAGRAMS // problems):
            continue
        networks.add(network)
        records = _records(row, MOST_SEEDS if in_full else 1)
        if not records:
            continue
        layers = records[0].artifacts("model").model.get("layers", [])
        joined = any(layer["kind"] == "join" for layer in layers)
        caption = "The network." + " A circle joins layers by sums or products." * joined
        pictures = [Picture("network", caption, partial(diagram.draw, layers))]
        if in_full:
            pictures = [*_of_training(records), *pictures]
        yield Detail(index + 1, row, records[0], pictures)


def _records(row: Row, most: int) -> list[Record]:
    """Return the record of the seed with the median score, then the first few others."""
    middle = row.ended[np.argsort(row.scores, kind="stable")[(len(row.ended) - 1) // 2]]
    runs = [middle, *(run for run in row.ended if run is not middle)][:most]
    return [record for run in runs if (record := run.record())]


def _of_training(records: list[Record]) -> list[Picture]:
    artifacts: list[Artifacts] = [record.artifacts("history", "solution") for record in records]
    histories = [each.history for each in artifacts]
    solved = [
        a.solution for a, r in zip(artifacts, records, strict=True) if r.result.status == "ok"
    ]
    pictures = [
        Picture("training", "Loss and error in training.", partial(curves.training, histories)),
        Picture(
            "held-out",
            "Where the two curves part, the network overfits. Neither is measured with dropout.",
            partial(curves.held_out, histories),
        ),
        Picture(
            "layers",
            "Vanishing gradients or idle units can explain a network that stalls.",
            partial(curves.layers, histories[0]),
        ),
    ]
    if records[0].result.status == "ok":
        spread = f" The spread is the standard deviation of {len(solved)} seeds."
        caption = "The solution." + spread * (len(solved) > 1)
        pictures.insert(0, Picture("solution", caption, partial(solution.draw, solved)))
        caption = "Predictions beside the table's own values."
        pictures.insert(1, Picture("fit", caption, partial(fit.draw, solved[0])))
        pictures[2:2] = _of_shape(solved[0], records[0].result)
        for name in solution.function_names(solved[0])[::-1]:
            caption = f"The unknown function {name}. Dotted lines bound any data."
            draw = partial(solution.draw_function, name, solved)
            pictures.insert(1, Picture("function", caption, draw, name))
    return pictures


def _of_shape(shown: dict[str, np.ndarray], result: Result) -> Iterator[Picture]:
    for name in peak_names(shown):
        caption = f"The formula whose peak is {name}."
        yield Picture("peak", caption, partial(peak, name, shown, result), name)
    kinds = {
        "surface": ("The surface, from two opposite corners.", surface.draw),
        "vectors": ("An arrow's length is the root of the magnitude.", vectors.arrows),
        "deformed": ("The deformed shape.", vectors.deformed),
        "subdomains": ("The box around each subdomain, which has its own network.", subdomains),
    }
    yield from (Picture(name, text, partial(f, shown)) for name, (text, f) in kinds.items())


def files(report: Report, choice: Choice) -> Iterator[tuple[str, str, bytes]]:
    """Yield each chosen picture's name, a file name that is safe in any folder, and the file."""
    look = {} if choice.inches is None else style.printed(choice.inches)
    for name, picture in _named(report):
        if not choice.includes(picture.name):
            continue
        with style.styled(look):
            figure = picture.draw()
            contents = {end: style.saved(figure, end) for end in choice.file_types if figure}
        for end, content in contents.items():
            yield picture.name, f"{name}.{end}", content


def _named(report: Report) -> Iterator[tuple[str, Picture]]:
    comparisons = report.comparisons[:MOST_PROBLEMS]
    for number, comparison in enumerate(comparisons, 1):
        problem = f"problem{number}-" if len(comparisons) > 1 else ""
        yield from ((problem + picture.name, picture) for picture in overviews(comparison))
        for detail in details(comparison, len(comparisons)):
            row = re.sub(r"[^A-Za-z0-9]+", "_", detail.row.label)[:80]
            for each in detail.pictures:
                kind = f"{each.name}-{each.subject}".rstrip("-")
                yield f"{problem}{detail.rank}-{row}-{kind}", each
    for number, study in enumerate(report.studies, 1):
        yield f"quantities{number if len(report.studies) > 1 else ''}", of_study(study)
