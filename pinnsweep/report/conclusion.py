"""The sentence that ends a table: what won, or which command would settle it."""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from pinnsweep.report import advice, statistics
from pinnsweep.report.comparison import Comparison, Row
from pinnsweep.report.wording import counted, decimal, listed, scientific
from pinnsweep.store.sweeps import Sweep

USEFUL_SEEDS = 10  # at the bare minimum, only rows that do not overlap at all can be told apart
VERIFY = "reference=auto"


@dataclass
class Conclusion:
    finding: str
    invitation: str = ""  # what to do next, leading to the commands
    commands: list[str] = field(default_factory=list)

    @property
    def sentence(self) -> str:
        return f"{self.finding} {self.invitation}".rstrip()


def conclude(comparison: Comparison, sweeps: Sequence[Sweep]) -> Conclusion:
    runs, best = comparison.runs, comparison.best
    problem = runs[0].job.problem
    sweeps = [sweep for sweep in sweeps if any(job.problem == problem for job in sweep.jobs)]
    if missing := {run.job.run for run in runs if not run.ended}:
        unfinished = [sweep for sweep in sweeps if any(job.run in missing for job in sweep.jobs)]
        return Conclusion(
            f"The sweep is unfinished, with results for {sum(run.ended for run in runs):,} of "
            f"{counted(len(runs), 'run')}, so it names no winner.",
            "To train the rest:",
            commands(unfinished),
        )
    if math.isinf(best.median):
        return Conclusion(
            "Nothing wins: every configuration diverged in at least half of its runs.",
            advice.for_divergence([run for run in runs if run.status == "diverged"]),
        )
    if not comparison.measure.is_evidence:
        return _unverified(comparison, sweeps)
    if len(comparison.rows) == 1:
        example = "net=mlp,local" if runs[0].is_local else "depth=2,3,4"
        return Conclusion(
            f"{best.label} reaches {_score(comparison, best)}.",
            f"To compare it with others, give a key several values, such as {example} seed=0,1,2.",
        )
    if len(limited := comparison.at_reference_limit) > 1:
        return Conclusion(
            f"No winner: the reference is too coarse to rank {listed([r.label for r in limited])}.",
            "Choose by seconds or weights, or give the problem a more accurate reference.",
        )
    if comparison.winner:
        return Conclusion(_win(comparison))
    seeds = len(best.scores)
    more = max(2 * seeds, statistics.seeds_needed(len(comparison.rows)), USEFUL_SEEDS)
    return Conclusion(
        _doubt(comparison),
        "To add seeds, keeping the finished runs:",
        commands(sweeps, seed=_seed_list({run.job.keys["seed"] for run in runs}, more)),
    )


def _unverified(comparison: Comparison, sweeps: Sequence[Sweep]) -> Conclusion:
    """Return the verdict of a table that has nothing to measure errors against."""
    best, noun = comparison.best, comparison.measure.noun
    estimates = [run.error_estimate for run in best.runs if run.error_estimate is not None]
    if len(comparison.rows) == 1 and len(estimates) == len(best.runs):
        return Conclusion(
            f"{best.label} has an estimated error of {scientific(max(estimates))}.",
            "That holds if the problem has one solution, which `pinnsweep solve` checks.",
        )
    if len(comparison.rows) == 1:
        finding = f"{best.label} reaches {_score(comparison, best)}. This is unverified"
    else:
        median = "a median of " * (len(best.scores) > 1) + comparison.measure.write(best.median)
        finding = (
            f"{best.label} has the lowest {noun}, {median}. This is unverified, and names no winner"
        )
    finding += f": a low {noun} can hide a large error."
    if all(map(_sought_a_reference, sweeps)):
        return Conclusion(
            finding, f"{VERIFY} found no reference, so give the problem `exact` or `reference`."
        )
    return Conclusion(
        finding,
        "To verify it against a computed reference, keeping the finished runs:",
        commands(sweeps, reference="auto"),
    )


def _sought_a_reference(sweep: Sweep) -> bool:
    """Return whether the sweep ran under `reference=auto`, which is a race's default."""
    typed = [word.lstrip("+") for word in sweep.command if key_of(word) == "reference"]
    return typed[-1] == VERIFY if typed else sweep.kind != "sweep"


def _score(comparison: Comparison, row: Row) -> str:
    measure = comparison.measure
    article = "a median" if len(row.scores) > 1 else "a" if measure.noun[0] in "rl" else "an"
    return f"{article} {measure.noun} of {measure.write(row.median)}"


def _win(comparison: Comparison) -> str:
    best, second = comparison.rows[:2]
    gap = comparison.against_best(second)
    margin = f"{decimal(gap, 2)}{' times' if comparison.measure.has_ratios else ''}"
    lead = "" if math.isnan(gap) else f", {margin} lower than that of {second.label}"
    return (
        f"{best.label} wins, with {_score(comparison, best)}{lead}. Its "
        f"{len(best.scores)} seeds tell it from every other configuration."
    )


def _doubt(comparison: Comparison) -> str:
    rows, seeds = comparison.rows, len(comparison.best.scores)
    opening = f"{counted(seeds, 'seed')} {'does' if seeds == 1 else 'do'} not settle which is best"
    if not comparison.tested:
        needed = statistics.seeds_needed(len(rows))
        return f"{opening}: it takes at least {needed} seeds to tell {len(rows):,} rows apart."
    tied = [row.label for row in rows if row.tied]
    beaten = len(rows) - 1 - len(tied)
    lead = f"beats {counted(beaten, 'other')}" if beaten else "has the lowest median"
    return f"{opening}: {comparison.best.label} {lead}, but cannot be told from {listed(tied)}."


def _seed_list(seeds: set[int], wanted: int) -> str:
    """Return an override's value with `wanted` seeds, the given ones among them."""
    first, last = min(seeds), max(seeds)
    wanted = max(wanted, len(seeds))
    if last < first + wanted:
        return f"range({first},{first + wanted})" if first else f"range({wanted})"
    return ",".join(map(str, [*sorted(seeds), *range(last + 1, last + 1 + wanted - len(seeds))]))


def key_of(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def command_line(arguments: Sequence[str]) -> str:
    """Return the command for a shell, with quotes around the values alone, as people type it."""
    words = []
    for argument in arguments:
        key, equals, value = argument.partition("=")
        plain = equals and re.fullmatch(r"[\w.+]+", key)
        words.append(f"{key}={shlex.quote(value)}" if plain else shlex.quote(argument))
    return " ".join(["pinnsweep", *words])


def commands(sweeps: Sequence[Sweep], **changed: str) -> list[str]:
    """Return the sweeps' commands without `cache` and `time_limit`, which could stall them."""
    dropped = {"cache", "time_limit", *changed}
    added = [f"{key}={value}" for key, value in changed.items()]
    lines = (
        command_line([*(word for word in sweep.command if key_of(word) not in dropped), *added])
        for sweep in sweeps
    )
    return list(dict.fromkeys(lines))
