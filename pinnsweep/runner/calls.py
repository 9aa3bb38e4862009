"""What the command and its workers send each other."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pinnsweep.settings.schema import Options, Resolution, Settings
from pinnsweep.support.errors import InputError

if TYPE_CHECKING:  # it imports NumPy, which would delay the start of the fork server
    from pinnsweep.store.sweeps import Answer


class Call(NamedTuple):
    """A function of the worker module, by name, and its argument."""

    function: str
    argument: Any
    device: str = "cpu"  # on which it trains


class Failure(NamedTuple):
    """A call that raised, or whose worker died. `error` is set for the project's own exceptions."""

    cause: str
    traceback: str = ""
    error: Exception | None = None


class Notice(str):
    """What a worker wrote to standard error, in the middle of a call."""


class InputsChanged(InputError):
    """A run would be stored under the hash of files that are no longer the ones it reads."""


class Tabulation(NamedTuple):
    """A request to write a verified run as a table, which becomes its problem's reference."""

    answer: "Answer"
    outputs: str
    table: Path


class FoundReference(NamedTuple):
    """What `reference=auto` has found for a problem."""

    reference: dict[str, Any] | None  # the entry for its file
    text: str  # follows "The reference for pde=NAME"
    runs: Sequence[str] = ()  # the runs that a table was made from

    @classmethod
    def none(cls, cause: str) -> "FoundReference":
        return cls(None, f"cannot be had: {cause}")


class Pending(NamedTuple):
    """A run to train. The seeds of a configuration share one `resolution`."""

    run: str
    seed: int
    resolution: Resolution

    @property
    def settings(self) -> Settings:
        return replace(self.resolution.settings, seed=self.seed)


class Assignment(NamedTuple):
    """One run, or several to be trained as a stack."""

    runs: tuple[Pending, ...]
    outputs: str
    checkpoint_seconds: float = Options.checkpoint_seconds
    again: bool = False  # train even a run that is stored
    threads: int = 1
    failures: int = 0

    @property
    def seconds(self) -> float:
        return sum(pending.resolution.seconds for pending in self.runs)


class TimedAssignment(NamedTuple):
    """One run's time slice in a `solve`, until `time.monotonic` reads `end`."""

    assignment: Assignment
    end: float
    last: bool


class Outcome(NamedTuple):
    """The stored run that a time slice has ended in."""

    run: str
    max_seconds: float = 0.0  # if it was cut short
    covered: float | None = None  # the share of the span that was trained, if not all
    delay: float = 0.0  # seconds of compiling, which were added to the slice


class Survey(NamedTuple):
    """What `solve` learns about a problem before it trains."""

    coordinates: int
    wavenumbers: dict[str, float]  # of the coordinates that the problem gives no scale
    integrable: bool = False  # a classical integrator solves it
    doubt: str = ""  # why no solution could be vouched for, if so
    suits_local: bool = True  # local networks can be used for it
    # Other starting scales, as each field's offset and size.
    starts: Sequence[dict[str, tuple[float, float]]] = ()


class Examination(NamedTuple):
    """A stored run to judge."""

    run: str
    outputs: str
    survey: Survey
    quantities: Sequence[str] = ()  # to judge besides the fields and the problem's `score`
